"""Rigorous arithmetic on expressions: Taylor models over many boxes at once, compiled by Numba."""
