"""What a bound on the reachable states says to its reader. Its region is a box."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from lyapswitch.core.expressions.graph import ZERO, Expr, greatest, number
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.large.tubes import TubeProof
from lyapswitch.reporting.large import StructuredRegion
from lyapswitch.reporting.measure import log_volume_of
from lyapswitch.reporting.safety import SafetyClaim


class TubeRegion(SafetyClaim, TubeProof):
    """V is the greatest square of a state's distance from the box's middle, over its half-width."""

    stability: StructuredRegion | None
    level, by_mode, functions_name = 1.0, False, "Proof"

    def theorem(self) -> str:
        first = "The motions are first enclosed in zonotopes, step by step. " if self.transient else ""
        return first + (
            "Write each mode as one matrix and a remainder, which is bounded while the states keep within some limits. "
            "Suppose that the bounds which then follow, on all that is reachable from the region at each time, lie "
            "strictly within those limits. Then no motion ever reaches the limits, so the bounds hold, and they are "
            "compared with the question's sets."
        )

    @property
    def time_bound(self) -> float | None:
        return self.time

    @property
    def candidate(self) -> str:
        parts = ["a flowpipe" if self.transient else "", self.method if self.limits is not None else ""]
        parts.append(self.stability.method if self.stability else "")
        return ", then ".join(filter(None, parts))

    @cached_property
    def family(self) -> Family:  # type: ignore[override]
        """It holds the dwell time, and no function."""
        return Family(FunctionAssignment.shared(self.system, self.system.dwell or ZERO), [])

    def _value(self, mode: str) -> Expr:
        self.system.mode(mode)
        sides = zip(self.system.y, *(map(number, ends) for ends in self.start), strict=True)
        return greatest([((2 * y - low - high) / (high - low)) ** 2 for y, low, high in sides])

    def contains(self, mode: str, x: Any) -> np.ndarray:
        y = self.system.deviations(x)
        inside = ((self.start[0] <= y) & (y <= self.start[1])).all(axis=1)
        return inside & self.system.domain.contains(y) & self._admits(mode, x)

    @cached_property
    def extent(self) -> dict[str, tuple[float, float]]:
        ends = self.start.clip(*self.system.domain.box) + self.system.centre
        return {state: (low, high) for state, low, high in zip(self.system.states, *ends.tolist(), strict=True)}

    @property
    def _log_volume(self) -> float:
        return sum(math.log(high - low or math.ulp(0)) for low, high in self.extent.values())

    @property
    def volume(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self._log_volume))

    @cached_property
    def shares(self) -> dict[str, float]:
        return dict.fromkeys(self.system.modes, math.exp(min(self._log_volume - log_volume_of(self.system.domain), 0)))
