"""Witnesses that a system does not converge: searches propose them, and separate checks confirm them."""

from lyapswitch.falsification.rate_witness import RateWitness
from lyapswitch.falsification.runs import RunWitness
from lyapswitch.falsification.schedule import Depth, find_witness
from lyapswitch.falsification.witness import Evidence, Observation, Witness

__all__ = ["Depth", "Evidence", "Observation", "RateWitness", "RunWitness", "Witness", "find_witness"]
