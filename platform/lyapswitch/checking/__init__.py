"""Proof with no learning, of a certificate or of given functions."""
