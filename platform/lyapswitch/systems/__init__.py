"""Switched systems: their parts, their files and their simulation."""
