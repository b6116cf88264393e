"""By how much a quadratic can grow over one stay in a mode, and the switch that ends it.

Lengths are in the norm |y| = √V. The few operations on scalars here are in floating point, and ROUNDING covers them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from lyapswitch.core.arithmetic.matrices import Enclosure, ceiling, padded
from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.graph import Expr, Op, apply, number
from lyapswitch.core.model.lure import Lure
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.large.sectors import Sectors
from lyapswitch.core.taylor.tape import bounds

ROUNDING = 1 + 1e-10
GRIDS = (8, 64, 512, 4096)  # the numbers of pieces into which a range of stays is cut, in turn


def above(op: Op, argument: float) -> float:
    """An upper bound of the exponential or the logarithm, by the verifier's own arithmetic."""
    value = bounds(apply(op, number(argument)))[1] if math.isfinite(argument) else math.inf
    return math.inf if math.isnan(value) else value


def window(system: System, mode: str, wait: Expr) -> tuple[float, float]:
    """Doubles that hold the length of every stay in the mode. With no `dwell` of its own, the first may be shorter."""
    least, most = system.stay(mode, wait)
    return max(bounds(least)[0], float(system.discrete)), math.inf if most is None else bounds(most)[1]


def gain(matrix: Enclosure, start: Enclosure, end: Enclosure) -> float:
    """An upper bound of |matrix · y| in the form `end`, over |y| in the form `start`."""
    check_time()
    return math.sqrt(abs(ceiling(matrix.T @ end @ matrix, start)))


@dataclass(eq=False)
class Stay:
    """A stay of a length from `least` to `most` in a mode whose function is yᵀPy, while its sectors hold."""

    lure: Lure
    sectors: Sectors
    P: Enclosure
    discrete: bool
    least: float
    most: float

    @cached_property
    def _change(self) -> Enclosure:
        return self.sectors.change(self.lure, self.P, self.discrete)

    @cached_property
    def fall(self) -> Enclosure:
        """A form that is positive definite only if V decreases."""
        return padded(self.P, len(self._change)) - self._change if self.discrete else -self._change

    @cached_property
    def decays(self) -> bool:
        return self.fall.positive()

    @cached_property
    def rate(self) -> float:
        """A β with |y(t)| ≤ exp(β t) |y(0)|, which also holds for the nominal flow."""
        bound = ceiling(self._change, self.P)
        return above(Op.LOG, abs(bound)) / 2 if self.discrete else bound / 2

    def _growth(self, time: float) -> float:
        return above(Op.EXP, self.rate * time) if time else 1.0

    @property
    def peak(self) -> float:
        """An upper bound of |y| during the stay, over its value at the start."""
        if self.decays:
            return 1.0
        return max(self._growth(self.most), 1.0) * ROUNDING if self.most < math.inf else math.inf

    def contracts(self, reset: Enclosure, target: Enclosure) -> bool:
        """Whether, after every stay and that reset, the form `target` is below V at the start by a fixed factor."""
        if not self.peak < math.inf:
            return False
        longest = self.least if self.decays else self.most  # if V decreases, a longer stay only starts lower
        jump = gain(reset, self.P, target)
        if jump * self.peak * ROUNDING < 1 or not longest:
            return jump * ROUNDING < 1
        worst = max(self._growth(self.least), self._growth(longest))
        if jump * worst * ROUNDING < 1:
            return True
        size = math.sqrt(self.sectors.disturbance(self.lure, self.P))
        drift = size and jump * size * longest * worst / (self._growth(1.0) if self.discrete else 1.0)
        for nominal, between in self._nominal_gains(reset, target, longest):
            if (nominal * (1 + between) + drift) * ROUNDING < 1:
                return True
            if not nominal + drift < 1:
                break
        return False

    def _nominal_gains(self, reset: Enclosure, target: Enclosure, longest: float) -> Iterator[tuple[float, float]]:
        """On ever finer grids of stays: the nominal flow's largest gain, and the share more that may lie between."""
        A = self.sectors.nominal(self.lure)

        def largest(first: Enclosure, step: Enclosure, count: int) -> float:
            return max(gain(matrix, self.P, target) for matrix in _powers(reset @ first, step, count))

        if self.discrete:
            yield largest(A ** int(self.least), A, int(longest - self.least) + 1), 0.0
        elif longest == self.least:
            yield largest((A * longest).exp(), A, 1), 0.0
        else:
            bend = gain(A @ A, self.P, self.P)
            for pieces in GRIDS:
                h = (longest - self.least) / pieces * ROUNDING
                nominal = largest((A * self.least).exp(), (A * h).exp(), pieces + 1)
                yield nominal, h * h / 8 * bend * max(self._growth(h), 1.0)


def _powers(first: Enclosure, step: Enclosure, count: int) -> Iterator[Enclosure]:
    """first · step^k for each k below `count`, by short chains of products, which keep the radii small."""
    if count == 1:
        yield first
        return
    square = step @ step
    yield from _powers(first, square, (count + 1) // 2)
    yield from _powers(first @ step, square, count // 2)
