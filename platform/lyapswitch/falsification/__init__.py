"""Witnesses that a system does not converge: searches propose them, and separate checks confirm them."""

from lyapswitch.falsification.schedule import Depth, find_witness
from lyapswitch.falsification.witness import Evidence, Observation, Witness

__all__ = ["Depth", "Evidence", "Observation", "Witness", "find_witness"]
