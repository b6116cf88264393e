"""Simulating a switched system in floating point. Nothing here is a proof."""
