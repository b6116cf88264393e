"""A proved region: which states lie in it, how large it is, and what is claimed of it."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.question import Proof
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.reporting.timing import timing

SHARE_SAMPLES = 50_000
MOST_LISTED = 8  # modes in a summary


class Region(Proof):
    """The states of the domain at which a mode may be active and its function of `family` is at most `level`."""

    family: Family
    level: float

    @abstractmethod
    def claim(self) -> str:
        """What is proved of every motion from the region, in one sentence."""

    def columns(self) -> dict[str, Any]:
        """Its entries in the summary table."""
        return {"share": self.share, "shares": self.shares, "dwell": self.dwell, "candidate": self.candidate}

    def describe(self) -> list[str]:
        """The lines of a summary."""
        modes, whole = self.system.modes.values(), "the domain"
        if any(mode.where != ALWAYS for mode in modes):
            whole += " where its mode may be active"
        if len(modes) > 1:
            shares = [f"{share:.0%} in '{mode}'" for mode, share in self.shares.items()]
            whole += ", at the least: " + ", ".join(
                shares if len(shares) <= MOST_LISTED else [*shares[:MOST_LISTED], "..."]
            )
        lines = [self.claim(), f"The region covers {self.share:.0%} of {whole}."]
        return [*lines, *self.assumptions(), f"Lyapunov functions: {self.candidate}."]

    def assumptions(self) -> list[str]:
        """What the claim assumes of the switching, if anything."""
        return timing(self.system, self.family.assignment.dwell)

    @cached_property
    def problem(self) -> Problem:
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
        return self._under_level(self._value(mode), y) & satisfied(self.system.mode(mode).where, y)

    @cached_property
    def shares(self) -> dict[str, float]:
        """For each mode, the region's share of the part of the domain where it may be active, from uniform samples."""
        y, modes = self.system.domain.sample(SHARE_SAMPLES, np.random.default_rng(0)), self.system.modes
        under = {value: self._under_level(value, y) for value in set(map(self._value, modes))}
        inside = {name: under[self._value(name)][satisfied(mode.where, y)] for name, mode in modes.items()}
        return {name: float(flags.mean()) for name, flags in inside.items() if len(flags)}

    @property
    def share(self) -> float:
        """The least of `shares`."""
        return min(self.shares.values(), default=0.0)
