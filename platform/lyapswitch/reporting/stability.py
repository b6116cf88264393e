"""What a certificate of stability says to its reader."""

from typing import Any

from lyapswitch.core.questions.stability import StabilityProof
from lyapswitch.core.rounding import upward
from lyapswitch.reporting.region import Region


class RegionOfAttraction(Region, StabilityProof):
    def claim(self) -> str:
        fate = f"ends up within {upward(self.bound)} of" if self.bound else "converges to"
        return f"Every trajectory that starts in the region stays in the domain and {fate} the equilibrium."

    def columns(self) -> dict[str, Any]:
        return {"bound": self.bound} | super().columns()
