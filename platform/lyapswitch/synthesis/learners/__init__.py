"""Learners, which fit functions to conditions at sample points."""
