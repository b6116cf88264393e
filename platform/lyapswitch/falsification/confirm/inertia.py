"""Growth of a large product of matrices, shown in doubles with proved errors, where long numbers would be slow."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import linalg

from lyapswitch.core.arithmetic.matrices import Enclosure
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.taylor.tape import bounds
from lyapswitch.falsification.confirm.tangent import Matrix, Tangent, floats
from lyapswitch.falsification.confirm.witness_data import Leg


def _enclosed(matrix: Matrix) -> Enclosure:
    found = Enclosure.rounded(floats(matrix))
    for i, row in enumerate(matrix):
        for j, entry in enumerate(row):
            if entry.rational is None:
                low, high = bounds(entry)
                found.middle[i, j], found.radius[i, j] = low, 2 * (high - low)
    return found


def turn(tangent: Tangent, legs: Sequence[Leg], durations: Sequence[Expr]) -> Enclosure:
    """The matrix of one turn of the cycle."""
    identity = product = Enclosure.exact(np.eye(tangent.system.n))
    for leg, duration in zip(legs, durations, strict=True):
        field, time = _enclosed(tangent.fields[leg.mode]), _enclosed([[duration]])
        times = Enclosure(identity.middle * time.middle, identity.middle * time.radius)
        product = (field ** int(leg.duration) if tangent.system.discrete else (field @ times).exp()) @ product
        if leg.switch is not None and tangent.system.switches[leg.switch].reset:
            product = _enclosed(tangent.resets[leg.switch]) @ product
    return product


def expands(M: Enclosure) -> bool:
    """True only if the spectral radius is over 1, by a form V with V(M·y) > ρ² V(y) for y ≠ 0, where ρ ≥ 1.

    If V is positive at some y, it then grows geometrically along the powers of M.
    """
    radius = np.abs(np.linalg.eigvals(M.middle)).max()
    for share in (0.5, 0.83) if radius > 1 else ():  # ρ must keep clear of every eigenvalue
        rho = radius**share
        with warnings.catch_warnings(action="ignore"):
            form = linalg.solve_discrete_lyapunov(M.middle.T / rho, -np.eye(len(M)))
        P = Enclosure.exact(form + form.T)
        if (M.T @ P @ M - P * max(1.0, rho * rho)).positive() and (-P).surely_not_positive():
            return True
    return False
