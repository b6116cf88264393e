"""What a certificate of stability says to its reader."""

from functools import cached_property
from typing import Any

import numpy as np

from lyapswitch.core.questions.stability import StabilityProof
from lyapswitch.reporting.region import Region


class RegionOfAttraction(Region, StabilityProof):
    def contains(self, mode: str, x: Any) -> np.ndarray:
        return self._admits(mode, x) if self.system.is_global else super().contains(mode, x)

    @cached_property
    def shares(self) -> dict[str, float]:
        return dict.fromkeys(self.system.modes, 1.0) if self.system.is_global else super().shares

    @cached_property
    def ultimate(self) -> dict[str, tuple[float, float]]:
        """For each state, an interval in its own units in which every motion from the region is proved to end up."""
        from lyapswitch.reporting.intervals import intervals

        return intervals(self.system, None if self.local else self.boxes[-1])

    def _fate(self) -> str:
        """What every motion from the region does in the end."""
        from lyapswitch.core.rounding import upward
        from lyapswitch.reporting.wording import convergence, ending

        if self.local:
            return convergence(self.question)
        return f"{ending(self.ultimate)}: within {upward(self.bound)} of the equilibrium"

    def claim(self) -> str:
        from lyapswitch.reporting.wording import every_trajectory

        return every_trajectory(self.system, self._fate())

    def columns(self) -> dict[str, Any]:
        return {"bound": self.bound} | super().columns()
