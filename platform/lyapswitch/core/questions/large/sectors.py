"""Sector bounds on a mode's nonlinear terms, and the matrix inequalities that follow from them."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.arithmetic.matrices import Enclosure, ceiling
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ONE, ZERO, number, substitute, total
from lyapswitch.core.functions.storage import stored_array
from lyapswitch.core.model.lure import Lure
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.parts import Local, local, small_system

NEAR = number(Fraction(1, 256))  # of the reach: the ball in which a sector is proved in polar form


class Sectors(NamedTuple):
    """While each argument has |z_j| ≤ reach_j, a channel's w = φ(z) − φ(0) − Σ slope_j z_j has w² ≤ Σ (spread_j z_j)².

    The first three have an entry for each row of C. `multipliers` has the S-procedure's weight for each channel.
    """

    reaches: np.ndarray
    slopes: np.ndarray
    spreads: np.ndarray
    multipliers: np.ndarray

    @staticmethod
    def decode(lure: Lure, data: Any) -> Sectors:
        if not lure.channels:
            return Sectors(*np.zeros((4, 0)))
        if not isinstance(data, dict):
            raise InputError("'sectors' must have an entry for each mode that is not linear")
        sizes = [len(lure.C)] * 3 + [len(lure.channels)]
        found = Sectors(*(stored_array(data.get(key), key, k) for key, k in zip(Sectors._fields, sizes, strict=True)))
        if min(found.reaches.min(), found.spreads.min(), found.multipliers.min()) <= 0:
            raise InputError("'reaches', 'spreads' and 'multipliers' must be positive")
        return found

    def obligations(self, system: System, lure: Lure, mode: str) -> list[Local]:
        """Each channel keeps to its sector. Its variables are its arguments over their reaches."""
        found = []
        for function, ports in lure.channels:
            small = small_system((-ONE,) * len(ports), (ONE,) * len(ports), tuple(system.ranges.values()))
            z = [v * Fraction(self.reaches[j]) for v, j in zip(small.y, ports, strict=True)]
            value, start = (substitute([function], dict(enumerate(point)))[0] for point in (z, [ZERO] * len(z)))
            w = value - start - total(part * Fraction(self.slopes[j]) for part, j in zip(z, ports, strict=True))
            allowed = total((part * Fraction(self.spreads[j])) ** 2 for part, j in zip(z, ports, strict=True))
            shells = ClosedSet(inner=ZERO, outer=NEAR), ClosedSet(inner=NEAR)
            found.append(local(small, [Obligation("sector", mode, w * w - allowed, shell) for shell in shells]))
        return found

    def nominal(self, lure: Lure) -> Enclosure:
        """The Â with f(y) = Â·y + B·w."""
        if not lure.channels:
            return lure.A
        return lure.A + lure.B @ Enclosure.exact(lure.owners * self.slopes) @ lure.C

    def _allowance(self, lure: Lure) -> Enclosure:
        """The form in y that is at least Σ multiplier · w²."""
        scaled = lure.C * self.spreads[:, None]
        return (scaled.T * (self.multipliers @ lure.owners)) @ scaled

    def change(self, lure: Lure, P: Enclosure, discrete: bool) -> Enclosure:
        """A form in (y, w) that is at least dV/dt, or V after a step, for V = yᵀPy."""
        A = self.nominal(lure)
        PA = P @ A
        top = A.T @ PA if discrete else PA + PA.T
        if not lure.channels:
            return top
        PB, weights = P @ lure.B, Enclosure.exact(np.diag(self.multipliers))
        side, corner = (A.T @ PB, lure.B.T @ PB - weights) if discrete else (PB, -weights)
        return Enclosure.block([[top + self._allowance(lure), side], [side.T, corner]])

    def disturbance(self, lure: Lure, P: Enclosure) -> float:
        """A δ² with V(B·w) ≤ δ² V(y)."""
        if not lure.channels:
            return 0.0
        weights = Enclosure.exact(np.diag(self.multipliers))
        return ceiling(lure.B.T @ P @ lure.B, weights) * ceiling(self._allowance(lure), P)
