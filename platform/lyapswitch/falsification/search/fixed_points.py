"""Looking for other equilibria, and in discrete time for periodic points, by Newton's method."""

import functools
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.expressions.graph import Vector
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.falsification.confirm.equilibria import MAX_MOVES, moves
from lyapswitch.falsification.confirm.tangent import Tangent
from lyapswitch.falsification.confirm.witness_data import Claim, Leg, written
from lyapswitch.falsification.search.effort import Effort

SMALLEST = 1e-7  # the nearest start to x*, as a share of the domain


def starts(system: System, count: int, random: np.random.Generator) -> np.ndarray:
    """Rows all over the domain, and at every scale down to a tiny one; some lie on the axes."""
    axes = np.vstack([np.diag(side) * share for side in system.domain.inner_box for share in (0.3, 0.9)])
    shrunk = system.domain.sample(count, random) * np.geomspace(1, SMALLEST, count)[:, None]
    return np.vstack([axes, system.domain.sample(count, random), shrunk])


def fixed_points(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    system = tangent.system
    for period in range(1, 4 + effort.scale if system.discrete else 2):
        for name in system.modes:
            if effort.over:
                return
            legs = (Leg(name, float(period)),)
            yield from refined(tangent, legs, starts(system, 16 * system.n * effort.scale, effort.random))


@functools.lru_cache(maxsize=256)
def _tape(image: Vector) -> Tape:
    return Tape([*image, *jacobian(image, len(image))])


def refined(tangent: Tangent, legs: tuple[Leg, ...], y: np.ndarray) -> Iterator[Claim]:
    """Claims for the points that Newton's method reaches from the rows of y."""
    system, n, scale = tangent.system, tangent.system.n, tangent.system.domain.scale
    turn, found = moves(system, legs), [np.zeros((0, n))]
    tapes = [_tape(move.image) for move in turn[:MAX_MOVES]]
    for _ in range(40):
        end, slopes = y, np.eye(n)
        for tape in tapes:
            values = tape(end)
            end, slopes = values[:, :n], values[:, n:].reshape(-1, n, n) @ slopes
        gap, slopes = end - system.discrete * y, np.nan_to_num(slopes) - system.discrete * np.eye(n)
        nudge = (1e-14 * np.abs(slopes).max(axis=2, keepdims=True) + 1e-100) * np.eye(n)  # so that none is singular
        try:
            step = np.linalg.solve(slopes + nudge, gap[..., None])[..., 0]
        except np.linalg.LinAlgError:
            step = (np.linalg.pinv(slopes) @ gap[..., None])[..., 0]
        length = np.abs(step / scale).max(axis=1)
        y = y - step * np.minimum(1, 0.5 / length)[:, None]
        size = np.abs(y / scale).max(axis=1)
        alive = (size > 1e-3 * SMALLEST) & (size < 3) & np.isfinite(length)
        done = alive & (length <= 1e-7 * size)
        found.append(y[done])
        if not len(y := y[alive & ~done]):
            break
    points = np.vstack(found)
    points = points[system.domain.contains(points * (1 - 1e-6))]
    points = points[satisfied(turn[0].condition, system.points(points), 1e-6 * np.abs(points).max(axis=1, initial=0))]
    kind = "periodic point" if len(turn) > 1 else "equilibrium"
    sizes = np.abs(points / scale).max(axis=1, keepdims=True, initial=0)
    distinct = np.unique(np.hstack([-np.log(sizes), points / scale / sizes]).round(3), axis=0, return_index=True)[1]
    for point in points[distinct[:6]]:
        yield Claim(kind, legs, written(point))
        for unit, text in ((1.0, ""), (np.pi, "*pi")):  # for a point on a boundary, or one of a continuum
            short = [Fraction(part / unit).limit_denominator(1000) for part in point.tolist()]
            yield Claim(kind, legs, tuple(f"{part}{text}" for part in short))
