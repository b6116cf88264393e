"""Moving points into a set by Newton steps, compiled. It proves nothing."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lyapswitch.core.arithmetic.kernels import compiled, inlined, kernel
from lyapswitch.simulation.flow import evaluate

NEWTON_STEPS = 8
PROBE = 1e-7  # the step of finite differences, and the distance that counts as arrival, beside the point's size

type Shell = tuple[np.ndarray, np.ndarray, float, float]  # a box, a norm's matrix, and the least and greatest length
type Where = tuple[Any, np.ndarray, Shell, np.ndarray]  # atoms, which are surfaces, a shell, and room for `_arrives`


@inlined
def _length(matrix: np.ndarray, point: np.ndarray) -> float:
    square = 0.0
    for i in range(len(matrix)):
        part = 0.0
        for j in range(len(matrix)):
            part += matrix[i, j] * point[j]
        square += part * part
    return math.sqrt(square)


@inlined
def _confine(shell: Shell, point: np.ndarray) -> None:
    box, matrix, inner, outer = shell
    length = _length(matrix, point) + 1e-300
    factor = min(max(length, inner), outer) / length
    for i in range(len(point)):
        point[i] = min(max(point[i] * (factor if i < len(matrix) else 1.0), box[0, i]), box[1, i])


@compiled
def _arrives(atoms: Any, surfaces: np.ndarray, shell: Shell, point: np.ndarray, values: np.ndarray) -> bool:
    """`values` has room for the atoms at the point, and then for their slopes along each variable that they read."""
    box, used = shell[0], atoms[5]
    for _ in range(NEWTON_STEPS + 1):
        evaluate(atoms, point, values, 0)
        inside, size = True, 0.0
        for k in range(len(surfaces)):
            inside &= values[0, k] == 0 or (values[0, k] < 0 and not surfaces[k])
        if inside:
            return True
        for i in range(len(shell[1])):
            size += (point[i] / max(box[1, i] - box[0, i], 1e-300)) ** 2
        probe = PROBE * min(max(math.sqrt(size), 1e-9), 1.0)
        for j in range(len(used)):
            i, start = used[j], point[used[j]]
            point[i] += probe * (box[1, i] - box[0, i])
            evaluate(atoms, point, values, 1 + j)
            point[i] = start
        worst, farthest, steepest = -1, probe, 1.0
        for k in range(len(surfaces)):
            square = 1e-300
            for j in range(len(used)):
                values[1 + j, k] = (values[1 + j, k] - values[0, k]) / probe
                square += values[1 + j, k] ** 2
            distance = (abs(values[0, k]) if surfaces[k] else values[0, k]) / math.sqrt(square)
            if math.isnan(distance):
                return False
            if distance > farthest:
                worst, farthest, steepest = k, distance, math.sqrt(square)
        if worst < 0:
            return True
        for j in range(len(used)):
            i, step = used[j], values[1 + j, worst] / steepest * (values[0, worst] / steepest)
            point[i] -= 0.0 if math.isnan(step) else min(max(step, -0.5), 0.5) * (box[1, i] - box[0, i])
        _confine(shell, point)
    return False


@compiled
def move_inside(where: Where, point: np.ndarray) -> bool:
    """Move the point in place, towards the farthest atom that fails. Says whether it is then in the set."""
    atoms, surfaces, shell, values = where
    _, matrix, inner, outer = shell
    _confine(shell, point)
    arrived = not len(surfaces) or _arrives(atoms, surfaces, shell, point, values)
    return arrived and inner <= outer and _length(matrix, point) >= inner * (1 - 1e-9)


@kernel
def settle(digest: int) -> Callable[..., Any]:
    def settle(where: Where, points: np.ndarray, inside: np.ndarray) -> None:
        """`move_inside` for each row."""
        for row in range(len(points) + 0 * digest):
            inside[row] = move_inside(where, points[row])

    return settle
