"""A proved region: which states lie in it, how large it is, and what is claimed of it."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.model.sets import may_hold, satisfied
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.question import Proof
from lyapswitch.core.taylor.tape import Tape, approximate

if TYPE_CHECKING:
    from lyapswitch.reporting.measure import Estimates, Excess


class Region(Proof):
    """The states of the domain at which a mode may be active and its function of `family` is at most `level`."""

    family: Family
    level: float
    functions_name = "Lyapunov functions"
    has_picture = True
    by_mode = True  # whether the region may differ from mode to mode

    @abstractmethod
    def claim(self) -> str:
        """What is proved of every motion from the region, in one sentence."""

    @property
    def unbounded(self) -> bool:
        """Whether the claim is of every state, however far from the equilibrium."""
        return self.system.is_global

    @property
    def equilibrium(self) -> np.ndarray:
        """The point that the proof is about: the true equilibrium, if one lies close to that of the problem."""
        part, centre = self.system.projection, self.system.centre
        return Tape(part.inverse)(centre[None])[0] if part else centre.copy()

    def columns(self) -> dict[str, Any]:
        """Its entries in the summary table."""
        return {
            "share": self.share,
            "shares": self.shares,
            "volume": None if self.unbounded else self.volume,
            "dwell": self.dwell,
            "candidate": self.candidate,
        }

    def describe(self) -> list[str]:
        """The lines of a summary."""
        from lyapswitch.reporting import wording

        lines = [self.claim()]
        if not self.system.is_global:
            lines.append(wording.coverage(self.system, self.shares, self.by_mode))
        if not self.unbounded and self.volume:
            lines.append(wording.size(self.volume, self.extent))
        return [*lines, *self.assumptions(), f"{self.functions_name}: {self.candidate}."]

    def assumptions(self) -> list[str]:
        """What the claim assumes of the switching, if anything."""
        from lyapswitch.reporting import wording

        return wording.timing(self.system, self.family.assignment.dwell)

    @cached_property
    def problem(self) -> Problem:
        """The problem that it answers."""
        return Problem(self.question)

    @property
    def candidate(self) -> str:
        """The kind and number of the functions."""
        return str(self.family)

    @property
    def dwell(self) -> float | None:
        """The least time between switches that the proof assumes; None if the problem sets none."""
        stated = "dwell" in self.question.statement.source and not (self.system.timed and self.system.dwell)
        return approximate(self.family.assignment.dwell) if stated else None

    def switching_law(self, mode: str, x: Any) -> np.ndarray:
        """For each row of an (N, n) array, the name of the mode to take next if `mode` is the present one.

        Raises:
            InputError: for a bad argument, or a problem that does not have `switching: design`.
        """
        raise InputError("the problem does not have `switching: design`, so there is no switching law")

    def _value(self, mode: str) -> Expr:
        return self.family.assignment.starts[self.system.mode(mode).name].present.value(self.family.functions)

    def _under_level(self, value: Expr, y: np.ndarray) -> np.ndarray:
        values, errors = Tape([value]).enclose(y)
        return (values[:, 0] + errors[:, 0] <= self.level) & self.system.domain.contains(y)

    def value(self, mode: str, x: Any) -> np.ndarray:
        """V at the rows of an (N, n) array, as a motion starts in that mode. Raises InputError for a bad argument."""
        return Tape([self._value(mode)])(self.system.deviations(x))[:, 0]

    def contains(self, mode: str, x: Any) -> np.ndarray:
        """Which rows, started in that mode, lie in the region. If it has a `dwell`, a stay starts then."""
        y = self.system.deviations(x)
        inside = self._under_level(self._value(mode), y) & self._admits(mode, x)
        if self.system.discrete and self.family.assignment.relaxed:  # any mode that is active may make the first step
            for name, other in self.system.modes.items():
                inside &= self._under_level(self._value(name), y) | ~may_hold(other.where, y)
        return inside

    def _admits(self, mode: str, x: Any) -> np.ndarray:
        return self.system.admits(x) & satisfied(self.system.mode(mode).where, self.system.deviations(x))

    def _excess(self, modes: Iterable[str]) -> Excess:
        """By how much the highest V, of those modes that may be active at a row, is over the level."""
        from lyapswitch.reporting.measure import over_level

        return over_level(self.system, {name: self._value(name) for name in modes}, self.level)

    @cached_property
    def _estimates(self) -> Estimates:
        from lyapswitch.reporting.measure import Estimates

        return Estimates(self.system, self._excess)

    @property
    def volume(self) -> float:
        """About the volume of the states that lie in the region in every mode that may be active there."""
        return math.inf if self.unbounded else self._estimates.volume

    @cached_property
    def extent(self) -> dict[str, tuple[float, float]]:
        """For each state, about the least and the greatest value that it has in the set that `volume` measures."""
        if self.unbounded:
            return dict.fromkeys(self.system.states, (-math.inf, math.inf))
        return self._estimates.extent()

    @cached_property
    def shares(self) -> dict[str, float]:
        """For each mode, about the region's share of the part of the domain where it may be active."""
        return self._estimates.shares({name: self._value(name) for name in self.system.modes})

    @property
    def share(self) -> float:
        """The least of `shares`."""
        return min(self.shares.values(), default=0.0)
