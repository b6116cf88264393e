"""Multipliers for several inequalities at once. Any that are not negative are sound, so this only decides the speed.

Take the query's failure to first order: the quantity is not negative, and no constraint is positive. If no point of the
box meets all of that, the residuals at the point that comes nearest, by least squares, are multipliers that show it.
"""

import numpy as np

from lyapswitch.core.arithmetic.kernels import compiled, inlined
from lyapswitch.core.arithmetic.simd import Lanes, advance, at_least, at_most, spread, where
from lyapswitch.core.taylor.models import LINEAR, QUADRATIC, TINY, terms

MOST = 63  # outputs
NEWTON_STEPS = 5
CURVED = 0.15  # the share of a model's second-order terms that is counted as error
WALLS, DAMPING = 1.0, 1e-3  # the weights of leaving the box and of a step, beside an inequality's


@inlined
def residual(model: Lanes, sign: float, point: Lanes, n: int) -> tuple[Lanes, Lanes]:
    """By how much sign · value seems to be positive at the point, and the weight of its square."""
    m = terms(n)
    value = model[0]
    for i in range(n):
        value += model[1 + i] * point[i]
    return sign * value - model[m] - CURVED * model[m + QUADRATIC], 1.0 / (model[m + LINEAR] * model[m + LINEAR] + TINY)


@compiled
def nearest_point(memory: Lanes, outputs: np.ndarray, live: int, n: int, point: Lanes) -> None:
    """Newton's steps on the squared residuals of the outputs in the bit mask `live`.

    `point` has room for terms(n) + n rows.
    """
    gradient, matrix = advance(point, n), advance(point, 2 * n)
    for i in range(n):
        point[i] = spread(0.0)
    for _ in range(NEWTON_STEPS):
        row = 0
        for i in range(n):
            beyond = point[i] - at_most(at_least(point[i], -1.0), 1.0)
            gradient[i] = WALLS * beyond
            for j in range(i, n):
                matrix[row] = where(abs(beyond) > 0.0, WALLS, spread(DAMPING)) if j == i else spread(0.0)
                row += 1
        for k in range(min(len(outputs), MOST)):
            if not live >> k & 1:
                continue
            model, sign, row = advance(memory, outputs[k]), 1.0 if k else -1.0, 0
            excess, weight = residual(model, sign, point, n)
            weight, excess = where(excess > 0.0, weight, 0.0), sign * excess
            for i in range(n):
                slope = weight * model[1 + i]
                gradient[i] += slope * excess
                for j in range(i, n):
                    matrix[row] += slope * model[1 + j]
                    row += 1
        _solve(matrix, gradient, n)
        for i in range(n):
            point[i] -= gradient[i]


@inlined
def _solve(matrix: Lanes, vector: Lanes, n: int) -> None:
    """In place, for a positive definite matrix whose upper triangle is stored by rows."""
    row = 0
    for i in range(n):
        matrix[row], target = 1.0 / matrix[row], row + n - i
        for j in range(1, n - i):
            ratio = matrix[row + j] * matrix[row]
            vector[i + j] -= ratio * vector[i]
            for k in range(j, n - i):
                matrix[target] -= ratio * matrix[row + k]
                target += 1
        row += n - i
    for i in range(n - 1, -1, -1):
        row -= n - i
        for j in range(1, n - i):
            vector[i] -= matrix[row + j] * vector[i + j]
        vector[i] *= matrix[row]
