"""Vectors of doubles in compiled code, and the elementary functions with their errors."""
