"""Stability proofs for switched systems, and a switched optimizer for PyTorch."""
