"""A certificate of an upper bound on the growth rate, as users hold it."""

import math
import pkgutil
from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from lyapswitch.checking.certificate import Certificate
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ZERO, Expr
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.questions.growth_rate import GrowthRate, LyapunovProof, NormProof, RateProof
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.rounding import downward, upward
from lyapswitch.core.taylor.tape import approximate, bounds
from lyapswitch.reporting.wording import timing


class RateCertificate(Certificate, RateProof):
    """No motion from the region grows faster than `rate`."""

    has_picture = False

    @cached_property
    def problem(self) -> Problem:
        return Problem(self.question.stability)

    @property
    def dwell(self) -> float | None:
        return approximate(self.system.dwell or ZERO) if self.system.dwell is not ZERO else None

    @cached_property
    def shares(self) -> dict[str, float]:
        return dict.fromkeys(self.system.modes, 1.0) if self.unbounded else super().shares

    def contains(self, mode: str, x: Any) -> np.ndarray:
        if self.unbounded:
            return satisfied(self.system.mode(mode).where, self.system.deviations(x))
        return super().contains(mode, x)

    def columns(self) -> dict[str, Any]:
        return super().columns() | {"rate": self.rate}

    def assumptions(self) -> list[str]:
        return timing(self.system, self.system.dwell or ZERO)

    def _envelope(self) -> str:
        rate = upward(self.rate, 10)
        return f"{rate}^k" if self.system.discrete else f"exp({rate} t)"


class NormCertificate(RateCertificate, NormProof):
    """For a linear system. Its region is every state, and it has no `value` and no `overshoot`."""

    overshoot, unbounded = None, True

    def claim(self) -> str:
        return f"No trajectory's distance from the equilibrium outgrows a constant times {self._envelope()}."

    def describe(self) -> list[str]:
        return [self.claim(), *self.assumptions(), f"Norm: {self.candidate}."]

    @property
    def candidate(self) -> str:
        return str(self.norms[0]) if len(self.norms) == 1 else f"a sum over {len(self.norms)} invariant blocks"

    def _value(self, mode: str) -> Expr:
        raise InputError("this certificate is a norm, given by its unit ball in `norms`, and has no formula")


class OvershootCertificate(RateCertificate):
    """It also bounds the `overshoot`."""

    overshoot: float

    @property
    @abstractmethod
    def _confined(self) -> bool:
        """Whether motions from the region are proved to stay in the domain."""

    def claim(self) -> str:
        bound = f"|x − x*| ≤ {upward(self.overshoot)} · {self._envelope()} · |x(0) − x*|"
        if self._confined:
            return f"Every trajectory that starts in the region stays in the domain, and has {bound}."
        if self.question.scales:
            return f"Every trajectory has {bound}."
        if self.system.is_global:
            return f"Every trajectory has {bound} while |x − x*| ≤ {downward(bounds(self.system.domain.inradius)[0])}."
        return f"Every trajectory has {bound} until it leaves the domain."

    def columns(self) -> dict[str, Any]:
        return super().columns() | {"overshoot": self.overshoot}

    def settling_time(self, fraction: float = 0.02) -> float:
        """A time, or a number of steps, from which |x − x*| is at most that fraction of what it was at the start.

        It holds for every motion from the region. It is infinite if decay is not proved.

        Raises:
            InputError: unless the fraction is between 0 and 1.
        """
        if not 0 < fraction < 1:
            raise InputError(f"the fraction must be between 0 and 1, not {fraction!r}")
        exponent = math.log(self.rate) if self.system.discrete else self.rate
        if exponent >= 0 or not (self._confined or self.question.scales):
            return math.inf
        time = (math.log(self.overshoot) - math.log(fraction)) / -exponent * (1 + 1e-12)
        return math.ceil(time) if self.system.discrete else time


class LyapunovCertificate(OvershootCertificate, LyapunovProof):
    """For any system of few states."""

    @property
    def _confined(self) -> bool:
        return self.level is not None

    @property
    def unbounded(self) -> bool:
        return self.level is None and self.question.scales

    def describe(self) -> list[str]:
        if self.level is None:
            return [self.claim(), *self.assumptions(), f"Lyapunov functions: {self.candidate}."]
        return super().describe()

    def _under_level(self, value: Expr, y: np.ndarray) -> np.ndarray:
        if self.level is None:
            return self.system.domain.contains(y)
        return super()._under_level(value, y) & (np.linalg.norm(y, axis=1) < (self.radius or math.inf))

    def _excess(self, modes: Iterable[str]) -> Callable[[np.ndarray], np.ndarray]:
        if self.level is None:
            active = tuple(case for name in modes for case in self.system.modes[name].where)
            return lambda y: np.where(self.system.domain.contains(y) & satisfied(active, y), -1.0, np.inf)
        excess = super()._excess(modes)
        return lambda y: np.where(np.linalg.norm(y, axis=1) < (self.radius or math.inf), excess(y), np.inf)


def decode(question: GrowthRate, data: dict[str, Any]) -> RateCertificate:
    """The certificate from the values of its file. Raises InputError if they are malformed; it proves nothing."""
    if "stability" in data:
        return pkgutil.resolve_name("lyapswitch.checking.kinds.decay:DecayCertificate").decode(question, data)
    return NormCertificate.decode(question, data) if "norms" in data else LyapunovCertificate.decode(question, data)
