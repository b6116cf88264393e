"""A proved region: which states lie in it, how large it is, and what is claimed of it."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS, Formula
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.model.sets import may_hold, satisfied
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.question import Proof
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.reporting.timing import timing

if TYPE_CHECKING:
    from lyapswitch.reporting.measure import Excess, Measure

SHARE_SAMPLES = 50_000
MOST_LISTED = 8  # modes or states in a summary


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"


def span(low: float, high: float) -> str:
    """To about three digits of its width."""
    places = 2 - math.floor(math.log10(high - low or 1.0))
    return f"from {round(low, places) + 0.0:.12g} to {round(high, places) + 0.0:.12g}"


def listed(items: list[str]) -> str:
    return ", ".join(
        items if len(items) <= MOST_LISTED else [*items[:MOST_LISTED], f"and {len(items) - MOST_LISTED} more"]
    )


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

    def _every_trajectory(self, fate: str) -> str:
        """A claim of stability, as a sentence. What must converge is named if it is not every state."""
        system, part = self.system, self.system.projection
        fate = f"has {listed(list(part.asked))} tend to zero" if part and fate.startswith("converges") else fate
        if system.is_global:
            return f"Every trajectory, from any state, {fate}. The system is homogeneous, so the claim is global."
        if not part or part.whole.n == system.n:
            return f"Every trajectory that starts in the region stays in the domain and {fate}."
        within = (
            f"The domain and the region are taken in {listed(list(system.states))}: the rest of the state may drift."
        )
        return f"Every trajectory that starts in the region {fate}. {within}"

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
            "volume": None if self.system.is_global else self.volume,
            "dwell": self.dwell,
            "candidate": self.candidate,
        }

    def describe(self) -> list[str]:
        """The lines of a summary."""
        modes, whole = self.system.modes.values(), "the domain"
        if any(mode.where != ALWAYS for mode in modes):
            whole += " where its mode may be active"
        if len(modes) > 1 and self.by_mode:
            shares = [f"{percent(share)} in '{mode}'" for mode, share in self.shares.items()]
            alike = len(shares) == len(modes) and len(set(map(percent, self.shares.values()))) == 1
            whole += ", in every mode" if alike else f", at the least: {listed(shares)}"
        lines = [self.claim()]
        if not self.system.is_global:
            lines.append(f"The region covers {percent(self.share)} of {whole}.")
        if not self.system.is_global and self.volume:
            reach = listed([f"{state} {span(*ends)}" for state, ends in self.extent.items()])
            lines.append(f"Its volume is about {self.volume:.3g}, and it reaches in {reach}.")
        return [*lines, *self.assumptions(), f"{self.functions_name}: {self.candidate}."]

    def assumptions(self) -> list[str]:
        """What the claim assumes of the switching, if anything."""
        return timing(self.system, self.family.assignment.dwell)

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

    @cached_property
    def _uniform(self) -> np.ndarray:
        return self.system.domain.sample(SHARE_SAMPLES, np.random.default_rng(0))

    def _excess(self, modes: Iterable[str]) -> Excess:
        """By how much the highest V, of those modes that may be active at a row, is over the level."""
        wheres: dict[Expr, list[Formula]] = {}
        for name in modes:
            wheres.setdefault(self._value(name), []).append(self.system.modes[name].where)
        tape = Tape(list(wheres))

        def excess(y: np.ndarray) -> np.ndarray:
            active = np.column_stack(
                [np.any([satisfied(where, y) for where in own], axis=0) for own in wheres.values()]
            )
            highest = np.where(active, np.nan_to_num(tape(y), nan=np.inf), -np.inf).max(axis=1)
            return np.where(active.any(axis=1) & self.system.domain.contains(y), highest - self.level, np.inf)

        return excess

    def _measure(self, modes: Iterable[str]) -> Measure:
        from lyapswitch.reporting.measure import measure

        return measure(self._excess(modes), self.system.domain, self._uniform)

    @cached_property
    def _whole(self) -> Measure:
        return self._measure(self.system.modes)

    @property
    def volume(self) -> float:
        """About the volume of the states that lie in the region in every mode that may be active there."""
        with np.errstate(over="ignore"):
            return math.inf if self.system.is_global else float(np.exp(self._whole.log_volume))

    @cached_property
    def extent(self) -> dict[str, tuple[float, float]]:
        """For each state, about the least and the greatest value that it has in the set that `volume` measures."""
        from lyapswitch.reporting.measure import extent

        if self.system.is_global:
            return dict.fromkeys(self.system.states, (-math.inf, math.inf))
        ends = extent(self._excess(self.system.modes), self._whole.points) + self.system.centre
        return {state: (low, high) for state, low, high in zip(self.system.states, *ends.tolist(), strict=True)}

    @cached_property
    def shares(self) -> dict[str, float]:
        """For each mode, about the region's share of the part of the domain where it may be active."""
        from lyapswitch.reporting.measure import log_volume_of

        modes, shares = self.system.modes, {}
        alike = {(self._value(name), mode.where): name for name, mode in modes.items()}
        for (value, where), name in alike.items():
            if active := satisfied(where, self._uniform).mean():
                part = self._whole if len(alike) == 1 else self._measure([name])
                shares[value, where] = min(1.0, math.exp(part.log_volume - log_volume_of(self.system.domain)) / active)
        keys = {name: (self._value(name), mode.where) for name, mode in modes.items()}
        return {name: float(shares[key]) for name, key in keys.items() if key in shares}

    @property
    def share(self) -> float:
        """The least of `shares`."""
        return min(self.shares.values(), default=0.0)
