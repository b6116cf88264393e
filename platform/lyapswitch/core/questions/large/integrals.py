"""The integrals of nonlinear terms that a Lur'e-Postnikov function has, and quadratic bounds on them."""

from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, number, substitute
from lyapswitch.core.expressions.integration import NoIntegralError, Z, integral
from lyapswitch.core.functions.storage import stored_array
from lyapswitch.core.model.lure import Lure
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.parts import Local, local, small_system

NEAR = Fraction(1, 64)  # of the reach: within it, the bound on an integral follows from one on its integrand


class Integrand(NamedTuple):
    """A channel that reads one port z and no parameter: φ(z) − φ(0), and its integral from 0."""

    channel: int
    port: int
    change: Expr
    primitive: Expr

    def less(self, tangent: float, z: Expr = Z) -> list[Expr]:
        """v = φ(z) − φ(0) − tangent · z, and its integral Ψ."""
        line = Z * Fraction(tangent)
        return substitute([self.change - line, self.primitive - line * Z / 2], {0: z})


def integrands(lure: Lure) -> list[Integrand]:
    """The channels whose integrals have a closed form."""
    found = []
    for channel, (function, ports) in enumerate(lure.channels):
        with suppress(NoIntegralError):
            if len(ports) == 1:
                primitive, (start,) = integral(function), substitute([function], {0: ZERO})
                found.append(Integrand(channel, ports[0], function - start, primitive - start * Z))
    return found


class Integrals(NamedTuple):
    """For each integrand, with the v and Ψ of its tangent: |Ψ − ratio · z·v| ≤ error · z² within its reach."""

    tangents: np.ndarray
    ratios: np.ndarray
    errors: np.ndarray

    @staticmethod
    def decode(count: int, data: Any) -> Integrals:
        if not count:
            return Integrals(*np.zeros((3, 0)))
        if not isinstance(data, dict):
            raise InputError("'integrals' must be a mapping")
        found = Integrals(*(stored_array(data.get(key), key, count) for key in Integrals._fields))
        if found.errors.min() <= 0 or found.ratios.min() < 0 or found.ratios.max() > 0.5:
            raise InputError("'errors' must be positive, and 'ratios' from 0 to 0.5")
        return found

    def obligations(self, terms: list[Integrand], reaches: np.ndarray) -> list[Local]:
        """Near zero |v| ≤ error · |z| is enough, since no ratio is over 1/2. The variable is z over its reach."""
        small, found = small_system((-ONE,), (ONE,), ()), []
        for term, tangent, ratio, error in zip(terms, *self, strict=True):
            z = Z * Fraction(reaches[term.port])
            (v, whole), allowed = term.less(tangent, z), z * Fraction(error)
            gap, near = whole - z * v * Fraction(ratio), number(NEAR)
            parts = [(v * v - allowed * allowed, ClosedSet(inner=ZERO, outer=near))]
            parts += [(side - allowed * z, ClosedSet(inner=near)) for side in (gap, -gap)]
            found.append(local(small, [Obligation("integral", "", *part) for part in parts]))
        return found
