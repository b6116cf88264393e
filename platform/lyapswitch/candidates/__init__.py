"""Candidate Lyapunov functions."""
