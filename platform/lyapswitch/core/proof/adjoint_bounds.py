"""Bounds on linear forms of the state at all times, for a matrix with bounded inputs. See docs/large-systems.md.

They rest on an identity that holds for any adjoint path λ, so nothing that chooses the path need be exact.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lyapswitch.core.arithmetic.matrices import Enclosure
from lyapswitch.core.deadline import check_time

MAX_PIECES = 5000
DEFECT = 1e-4  # of one piece of the path, relative to its start
FADED = 1e-4  # the same, at which the path ends
# From the control points of a cubic on [0, 1]: those of its derivative, and of itself and its integral as quartics.
SLOPE = np.array([[-3, 3, 0, 0], [-1, -1, 2, 0], [0, -2, 1, 1], [0, 0, -3, 3]], float)
RAISED = np.array([[4, 0, 0, 0], [1, 3, 0, 0], [0, 2, 2, 0], [0, 0, 3, 1], [0, 0, 0, 4]]) / 4
INTEGRAL = np.tril(np.ones((5, 4)), -1) / 4


class Inclusion(NamedTuple):
    """The rate, or the next state, is A·y plus a blend of the G·u, for `inputs` (G, the box of u). y is in `box`."""

    A: Enclosure
    inputs: list[tuple[Enclosure, np.ndarray]]
    box: np.ndarray
    discrete: bool


def _support(rows: Enclosure, box: np.ndarray) -> np.ndarray:
    """Upper bounds of −row·y and of row·y on the box, as two rows."""
    return (rows @ Enclosure.between(box)).ends[..., 0] * [[-1.0], [1.0]]


def _sum(*terms: np.ndarray) -> np.ndarray:
    return functools.reduce(lambda a, b: np.nextafter(a + b, math.inf), terms)


def _mixed(weights: np.ndarray, supports: np.ndarray) -> Enclosure:
    """Combinations of the four control points' supports, with both signs in each row."""
    return Enclosure.exact(weights) @ Enclosure.exact(np.hstack(list(supports.reshape(2, 4, -1))))


def _pieces(inclusion: Inclusion, path: np.ndarray, scale: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    """Lengths and control points of a path that nearly solves λ′ = λA, or λ⁺ = λA. Each starts where the last ends."""
    A, size = inclusion.A.middle, np.abs(path) @ scale
    values = np.linalg.eigvals(np.nan_to_num(A))
    if not (np.abs(values) - 1 if inclusion.discrete else values.real).max() < 0:
        return  # it would never fade
    speed = (np.abs(A) @ scale / scale).max()
    step = 1.0 if inclusion.discrete or not speed < math.inf else 2.0 ** math.floor(-math.log2(speed))
    flow = functools.cache(lambda h: A if inclusion.discrete else (inclusion.A * h).exp().middle)
    for _ in range(MAX_PIECES):
        check_time()
        if not FADED < (np.abs(path) @ scale / size).max() < FADED**-2:
            return
        end = path @ flow(step)
        if inclusion.discrete:
            yield step, np.array([path, path := end])
            continue
        points = np.array([path, path + path @ A * (step / 3), end - end @ A * (step / 3), end])
        defect = (np.abs(step * points[1] @ A - np.tensordot(SLOPE[1], points, 1)) @ scale / size).max()
        if defect < DEFECT:
            yield step, points
            path = end
        step *= 2 if defect < DEFECT / 20 else 1 if defect < DEFECT else 0.5


def support_bounds(
    inclusion: Inclusion, rows: Enclosure, start: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Times from 0, and the low and the high ends of each row·y from each time to the next; the last hold for ever.

    They hold for motions from the box `start`, while the inclusion does. `scale` only guides the choice of the path.
    """
    (A, inputs, box, discrete), (m, n), path = inclusion, rows.middle.shape, rows.middle
    total, times, found = _support(rows - Enclosure.exact(path), box), [0.0], []

    def forced(points: Enclosure) -> np.ndarray:
        return np.max([_support(points @ G, ends) for G, ends in inputs], axis=0)

    for step, points in _pieces(inclusion, path, scale):
        if discrete:
            now, then = map(Enclosure.exact, points)
            found.append(_sum(total, _support(now, start)))
            total = _sum(total, forced(now), _support(now @ A - then, box))
        else:
            every = Enclosure.exact(points.reshape(4 * m, n))
            slopes = (Enclosure.exact(SLOPE) @ every.reshape(4, m * n)).reshape(4 * m, n)
            gains = _sum(np.nextafter(forced(every) * step, math.inf), _support(every @ A * step - slopes, box))
            free, gained = _mixed(RAISED, _support(every, start)), _mixed(INTEGRAL, gains)
            found.append(_sum(total, (free + gained).ends[1].max(axis=0).reshape(2, m)))
            total = _sum(total, gained[-1].ends[1].reshape(2, m))
        times.append(times[-1] + step)
        path = points[-1]
    found.append(_sum(total, _support(Enclosure.exact(path), box)))
    return np.array(times), np.stack(found, axis=1) * np.array([-1.0, 1.0])[:, None, None]
