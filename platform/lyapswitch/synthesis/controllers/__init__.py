"""Designing a controller for a plant that has `inputs` and none."""
