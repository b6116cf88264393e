"""Witnesses that a system does not converge: searches propose them, and separate checks confirm them."""

from lyapswitch.refutation.search import Depth, find_witness
from lyapswitch.refutation.witness import Witness

__all__ = ["Depth", "Witness", "find_witness"]
