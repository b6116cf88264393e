"""What a certificate with a switching law says to its reader."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ZERO, Expr, greatest
from lyapswitch.core.questions.switching.levels import LevelLaw
from lyapswitch.core.questions.switching.proof import SwitchingProof
from lyapswitch.core.questions.switching.table import TableLaw
from lyapswitch.core.taylor.tape import approximate, bounds
from lyapswitch.reporting.intervals import intervals
from lyapswitch.reporting.region import Region
from lyapswitch.reporting.safety import HOLDS_INITIAL, arrival, fates
from lyapswitch.reporting.wording import convergence, ending

if TYPE_CHECKING:
    from lyapswitch.exporters.laws import SwitchingLaw
    from lyapswitch.reporting.measure import Excess

TABLE = (
    "Cut the domain into cells, and give some of them a mode. Suppose that every motion from such a cell, for one hold "
    "of its mode, breaks no demand and ends in such a cell again. Then under the law no motion from them ever breaks "
    "one. If each hold also meets the goal or ends in a cell of lower rank, then every motion meets the goal."
)
FUNCTIONS = (
    "Suppose that, wherever V lies between the inner level and the level, the mode that the law takes lowers V, and "
    "that no motion can leave the domain where V is at most the level. Then under the law every motion from that "
    "sublevel set stays in the domain and ends up under the inner level. If the inner level is zero, it converges."
)


class ControlledRegion(Region, SwitchingProof):
    """The region is the same in every mode, since the law may switch at time zero."""

    functions_name = "Switching law"
    by_mode = False

    @property
    def level(self) -> float:  # type: ignore[override]
        return self.design.level if isinstance(self.design, LevelLaw) else 0.0

    @property
    def hold(self) -> float:
        """The time, or the steps, after which the law is asked again. 0 if it is followed at every instant."""
        return approximate(self.design.hold)

    @property
    def dwell(self) -> float | None:
        return approximate(self.system.dwell or ZERO) if "dwell" in self.question.statement.source else None

    @property
    def candidate(self) -> str:
        return str(self.design)

    @property
    def equilibrium(self) -> np.ndarray:
        self._require_stability()
        return self.system.centre.copy()

    @property
    def bound(self) -> float | None:
        """Motions end up within this distance of the equilibrium: 0 if they converge, and None if that is not asked."""
        if not self.question.converges or not self.design.ultimate:
            return 0.0 if self.question.converges else None
        return math.hypot(*np.abs(self.design.ultimate).max(axis=0)) * (1 + 1e-14)

    @property
    def ultimate(self) -> dict[str, tuple[float, float]]:
        """For each state, an interval in its own units in which every motion from the region is proved to end up."""
        self._require_stability()
        return intervals(self.system, self.design.ultimate)

    def _require_stability(self) -> None:
        if not self.question.converges:
            raise InputError("this problem does not ask for convergence; give it a `goal`")

    @property
    def time_bound(self) -> float | None:
        """The most time, or steps, that a table takes to lead a motion to `target`, or else into `remain`."""
        if not isinstance(self.design, TableLaw) or (self.question.target, self.question.remain) == (None, None):
            return None
        return bounds(self.design.hold * int(self.design.ranks.max()))[1]

    def claim(self) -> str:
        if self.system.is_global:
            return "Under the switching law, every trajectory converges to the equilibrium, wherever it starts."
        end = None
        if stability := self.question.stability:
            end = ending(self.ultimate) if self.bound else convergence(stability)
        held, fate = "" if self.question.initial is None else HOLDS_INITIAL, fates(self.question, True, end)
        return f"{held}Under the switching law, every trajectory that starts in the region {fate}."

    @property
    def timing(self) -> str:
        """When the law is to be asked, in a sentence."""
        if self.design.hold is ZERO:
            return "The law is followed at every instant, and may slide."
        if self.system.discrete:
            when = f"every {self.hold:.0f} steps" if self.hold > 1 else "at every step"
            return f"The law is asked at the start, and {when}."
        return f"The law is asked at the start, and after each hold of {self.hold:.12g}."

    def assumptions(self) -> list[str]:
        if self.time_bound is None:
            return [self.timing]
        return [self.timing, arrival(self.system, "the region", self.time_bound)]

    def columns(self) -> dict[str, Any]:
        return {"bound": self.bound, "time_bound": self.time_bound} | super().columns()

    @cached_property
    def law(self) -> SwitchingLaw:
        """The law, from rows of states to the numbers of modes, with the exports that `function` has."""
        from lyapswitch.exporters.laws import SwitchingLaw

        return SwitchingLaw(self.design, self.timing)

    def switching_law(self, mode: str, x: Any) -> np.ndarray:
        return np.array([*self.system.modes, self.system.mode(mode).name])[self.law(x)]

    def theorem(self) -> str:
        return TABLE if isinstance(self.design, TableLaw) else FUNCTIONS

    def _excess(self, modes: Iterable[str]) -> Excess:
        if isinstance(self.design, LevelLaw):
            return super()._excess(modes)
        return lambda y: self.value(next(iter(self.system.modes)), y + self.system.centre)

    @cached_property
    def shares(self) -> dict[str, float]:
        return dict.fromkeys(self.system.modes, self._estimates.share(self._estimates.common))

    def _value(self, mode: str) -> Expr:
        self.system.mode(mode)
        if not isinstance(self.design, LevelLaw):
            raise InputError("this law is a table, and no function stands behind it; see `law` and `contains`")
        return -greatest([-value for value in self.design.values])

    def value(self, mode: str, x: Any) -> np.ndarray:
        """V at the rows of an (N, n) array. For a table it is −1 in the region, and 1 outside it."""
        if isinstance(self.design, LevelLaw):
            return super().value(mode, x)
        return np.where(self.contains(mode, x), -1.0, 1.0)

    def contains(self, mode: str, x: Any) -> np.ndarray:
        y, mode = self.system.deviations(x), self.system.mode(mode).name
        if isinstance(self.design, TableLaw):
            return self.design.contains(y)
        return self.system.admits(x) if self.system.is_global else self._under_level(self._value(mode), y)
