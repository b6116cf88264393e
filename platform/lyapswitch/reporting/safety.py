"""What a certificate of safety or reachability says to its reader."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr, greatest, number
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.safety import Safety, SafetyProof
from lyapswitch.core.rounding import upward
from lyapswitch.reporting.region import Region
from lyapswitch.reporting.stability import RegionOfAttraction

if TYPE_CHECKING:
    from lyapswitch.core.questions.switching.question import SwitchingDesign


HOLDS_INITIAL = "The region holds every initial state of the domain. "


def fates(question: Safety | SwitchingDesign, confined: bool, ending: str | None) -> str:
    """All that every motion is proved to do, with its `ending` if convergence is asked."""
    only_reach, phrases = question.title == "reach", []
    if confined and not only_reach:
        phrases.append("stays in the domain")
    if question.unsafe is not None:
        phrases.append("never meets the unsafe set")
    if question.target is not None:
        early = confined and only_reach
        phrases.append("reaches the target before it can leave the domain" if early else "reaches the target")
    if question.remain is not None:
        phrases.append("ends up in `remain` for good" if question.target is None else "stays in `remain` from then on")
    *others, last = [*phrases, ending] if ending else phrases
    return f"{', '.join(others)} and {last}" if others else last


def arrival(system: System, origin: str, time: float) -> str:
    within = f"{time:.0f} steps" if system.discrete else f"a time of {upward(time)}"
    return f"From {origin} it arrives within {within}."


class SafetyClaim(Region):
    """Where convergence is asked too, `bound`, `ultimate` and `equilibrium` are those of the proof of stability."""

    question: Safety
    stability: Any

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
    @abstractmethod
    def time_bound(self) -> float | None:
        """The most time, or steps, that a motion takes to reach `target`, or else to enter `remain` for good.

        It holds from `initial` or, with none, from the whole region. None if neither set is given.
        """

    @property
    def _may_leave(self) -> bool:
        """Whether a motion from the region may leave the domain."""
        return not self.question.confined

    def claim(self) -> str:
        question, stability = self.question, self.stability
        held = HOLDS_INITIAL if question.initial else ""
        if stability and question.title == "stability" and not self._may_leave:
            return held + stability.claim()
        fate = fates(question, question.confined, stability._fate() if stability else None)
        return f"{held}Every trajectory that starts in the region {fate}."

    def assumptions(self) -> list[str]:
        lines = []
        if self.time_bound is not None:
            origin = "the initial set" if self.question.initial else "the region"
            lines.append(arrival(self.system, origin, self.time_bound))
        if self._may_leave:
            lines.append("This lasts only until a trajectory leaves the domain, which it may do (`outside: ignore`).")
        return lines + super().assumptions()

    def columns(self) -> dict[str, Any]:
        own = super().columns() | {"time_bound": self.time_bound}
        return (self.stability.columns() if self.stability else {}) | own


class SafeRegion(SafetyClaim, SafetyProof):
    """The region of a barrier and its fences, of a proof of stability, or of both."""

    stability: RegionOfAttraction | None
    functions_name = "Functions"

    @property
    def time_bound(self) -> float | None:
        return self.arrival.time if self.arrival else None

    @property
    def _may_leave(self) -> bool:
        return super()._may_leave and (self.question.title != "stability" or self.approach is not None)

    @property
    def family(self) -> Family:  # type: ignore[override]
        return self.barrier or self._converging().family

    @property
    def level(self) -> float:  # type: ignore[override]
        return 0.0 if self.barrier else self._converging().level

    def _value(self, mode: str) -> Expr:
        return greatest(self._bounding(mode))

    def _bounding(self, mode: str) -> list[Expr]:
        """The functions that bound the region."""
        values = [super()._value(mode)]
        values += [fence.assignment.starts[str(mode)].present.value(fence.functions) for fence in self.fences]
        if self.barrier and self.stability and not self.approach:
            values.append(self.stability._value(mode) - number(self.stability.level))
        return values

    def contains(self, mode: str, x: Any) -> np.ndarray:
        """Which rows, started in that mode, lie in the region. If it has a `dwell`, a stay starts then."""
        inside = super().contains(mode, x)
        return inside & self.stability.contains(mode, x) if self.stability and not self.approach else inside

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
