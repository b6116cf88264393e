"""What a certificate of safety or reachability says to its reader."""

from typing import Any

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr, Op, apply, number
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.safety import SafetyProof
from lyapswitch.core.rounding import upward
from lyapswitch.reporting.region import Region
from lyapswitch.reporting.stability import RegionOfAttraction


class SafeRegion(Region, SafetyProof):
    """Where convergence is asked too, `bound`, `ultimate` and `equilibrium` are those of the proof of stability."""

    stability: RegionOfAttraction | None
    functions_name = "Functions"

    @property
    def family(self) -> Family:  # type: ignore[override]
        return self.barrier or self._converging().family

    @property
    def level(self) -> float:  # type: ignore[override]
        return 0.0 if self.barrier else self._converging().level

    def _converging(self) -> RegionOfAttraction:
        if self.stability is None:
            raise InputError("this problem does not ask for convergence; give it a `goal`")
        return self.stability

    @property
    def bound(self) -> float | None:
        return self.stability.bound if self.stability else None

    @property
    def equilibrium(self) -> np.ndarray:
        return self._converging().equilibrium

    @property
    def ultimate(self) -> dict[str, tuple[float, float]]:
        return self._converging().ultimate

    @property
    def time_bound(self) -> float | None:
        """The most time, or steps, that a motion takes to reach `target`, or else to enter `remain` for good.

        It holds from `initial` or, with none, from the whole region. None if neither set is given.
        """
        return self.arrival.time if self.arrival else None

    def _value(self, mode: str) -> Expr:
        """The largest of the functions that bound the region."""
        value = super()._value(mode)
        others = [fence.assignment.starts[str(mode)].present.value(fence.functions) for fence in self.fences]
        if self.barrier and self.stability and not self.approach:
            others.append(self.stability._value(mode) - number(self.stability.level))
        for other in others:
            value = (value + other + apply(Op.ABS, value - other)) / 2
        return value

    def contains(self, mode: str, x: Any) -> np.ndarray:
        """Which rows, started in that mode, lie in the region. If it has a `dwell`, a stay starts then."""
        inside = super().contains(mode, x)
        return inside & self.stability.contains(mode, x) if self.stability and not self.approach else inside

    def claim(self) -> str:
        question, fates = self.question, []
        held = "The region holds every initial state of the domain. " if question.initial else ""
        if self.stability and question.title == "stability" and (question.confined or not self.approach):
            return held + self.stability.claim()
        if question.confined and question.title != "reach":
            fates.append("stays in the domain")
        if question.unsafe is not None:
            fates.append("never meets the unsafe set")
        if question.target is not None:
            early = question.confined and question.title == "reach"
            fates.append("reaches the target" + (" before it can leave the domain" if early else ""))
        if question.remain is not None:
            fates.append(
                "ends up in `remain` for good" if question.target is None else "stays in `remain` from then on"
            )
        if self.stability:
            fates.append(self.stability.claim().partition("domain and ")[2].removesuffix(".") or "converges")
        listed = " and ".join(filter(None, [", ".join(fates[:-1]), fates[-1]]))
        return f"{held}Every trajectory that starts in the region {listed}."

    def assumptions(self) -> list[str]:
        lines = []
        if self.arrival:
            time = (
                f"{self.arrival.time:.0f} steps" if self.system.discrete else f"a time of {upward(self.arrival.time)}"
            )
            origin = "the initial set" if self.question.initial else "the region"
            lines.append(f"From {origin} it arrives within {time}.")
        if not self.question.confined and self.barrier:
            lines.append("This lasts only until a trajectory leaves the domain, which it may do (`outside: ignore`).")
        return lines + super().assumptions()

    @property
    def candidate(self) -> str:
        parts = {
            "barrier": self.barrier,
            "fences": " and ".join(map(str, self.fences)),
            "core": self.core,
            "ranking": self.arrival and self.arrival.family,
            "approach": self.approach and self.approach.family,
            "Lyapunov": self.stability and self.stability.candidate,
        }
        return ", ".join(f"{name}: {part}" for name, part in parts.items() if part)

    def columns(self) -> dict[str, Any]:
        own = super().columns() | {"time_bound": self.time_bound}
        return (self.stability.columns() if self.stability else {}) | own
