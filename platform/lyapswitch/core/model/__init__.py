"""Switched systems, the sets in their state space, and the reader of problem files."""
