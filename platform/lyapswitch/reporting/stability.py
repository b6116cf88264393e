"""What a certificate of stability says to its reader."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from lyapswitch.core.expressions.graph import number
from lyapswitch.core.questions.stability import Stability, StabilityProof
from lyapswitch.core.rounding import downward, upward
from lyapswitch.core.taylor.tape import bounds
from lyapswitch.reporting.region import Region, listed


def interval(low: float, high: float) -> str:
    """Rounded outward, with enough digits to show its width."""
    size = max(abs(low), abs(high))
    digits = min(12, 3 + math.ceil(math.log10(size / (high - low)))) if high > low else 6
    return f"[{downward(low, max(digits, 3))}, {upward(high, max(digits, 3))}]"


def destination(question: Stability) -> str:
    """The equilibrium in words, with its place if that is not what the user typed."""
    system, kind = question.system, "sliding equilibrium" if question.sliding else "equilibrium"
    typed = question.typed.origin == system.origin and "equilibrium" in question.statement.source
    if typed or system.projection or not system.centre.any():
        return f"the {kind}"
    point = listed([f"{state} = {x:.7g}" for state, x in zip(system.states, system.centre, strict=True)])
    return f"the true {kind}, which is at about {point}"


class RegionOfAttraction(Region, StabilityProof):
    def contains(self, mode: str, x: Any) -> np.ndarray:
        return self._admits(mode, x) if self.system.is_global else super().contains(mode, x)

    @cached_property
    def shares(self) -> dict[str, float]:
        return dict.fromkeys(self.system.modes, 1.0) if self.system.is_global else super().shares

    @cached_property
    def ultimate(self) -> dict[str, tuple[float, float]]:
        """For each state, an interval in its own units in which every motion from the region is proved to end up."""
        lows, highs = [(0.0,) * self.system.n] * 2 if self.local else self.boxes[-1]
        ends = zip(self.system.states, self.system.origin, lows, highs, strict=True)
        return {state: (bounds(x + number(low))[0], bounds(x + number(high))[1]) for state, x, low, high in ends}

    def claim(self) -> str:
        if not self.local:
            intervals = listed([f"{state} in {interval(*ends)}" for state, ends in self.ultimate.items()])
            return self._every_trajectory(f"ends up with {intervals}: within {upward(self.bound)} of the equilibrium")
        return self._every_trajectory(f"converges to {destination(self.question)}")

    def columns(self) -> dict[str, Any]:
        return {"bound": self.bound} | super().columns()
