"""Other equilibria, and in discrete time periodic points."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.formulas import Formula, both
from lyapswitch.core.expressions.graph import Vector, substitute
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.falsification.boundaries import away, exactly, holding, within
from lyapswitch.falsification.claim import Claim, Effort, Leg, lawful, switch_of, written
from lyapswitch.falsification.tangent import Tangent

SMALLEST = 1e-7  # the nearest start to x*, as a share of the domain
MAX_MOVES, MAX_EXACT_MOVES = 200, 6


class Move(NamedTuple):
    """What must hold at a point, and where the point goes. The image of a reset is no state: a step follows at once."""

    condition: Formula
    image: Vector
    is_step: bool = True


def moves(system: System, legs: Sequence[Leg]) -> list[Move]:
    """One turn of a cycle in discrete time."""
    found: list[Move] = []
    for leg in legs:
        found += [Move(system.modes[leg.mode].where, system.modes[leg.mode].field)] * int(leg.duration)
        if switch := switch_of(system, leg):
            found.append(Move(switch.guard, switch.reset or system.y, is_step=False))
    return found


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


def confirm(tangent: Tangent, claim: Claim) -> bool:
    """The point is exactly fixed, or Krawczyk's test encloses one that is; and each move from it is allowed."""
    system = tangent.system
    if not claim.point or not lawful(system, claim.legs) or sum(leg.duration for leg in claim.legs) > MAX_MOVES:
        return False
    turn = moves(system, claim.legs)
    if not system.discrete and (len(turn) != 1 or claim.legs[0].switch is not None):
        return False
    turn = [move._replace(condition=both([move.condition, within(tangent.atlas.walls)])) for move in turn]
    outside = away(tangent.system, tangent.harmless)
    return _exact(system, turn, outside, claim.exact) or _enclosed(system, turn, outside, claim.start)


def _exact(system: System, turn: list[Move], outside: Formula, start: Vector) -> bool:
    if len(turn) > MAX_EXACT_MOVES:
        return False
    y, distant = start, False
    try:
        for condition, image, is_step in turn:
            if not exactly(condition, y):
                return False
            y = tuple(substitute(image, dict(enumerate(y))))
            distant = distant or (is_step and exactly(outside, y if system.discrete else start))
    except ZeroDivisionError:
        return False
    gaps = [end - int(system.discrete) * part for end, part in zip(y, start, strict=True)]
    return distant and all(map(is_zero, gaps))


def _enclosed(system: System, turn: list[Move], outside: Formula, guess: list[float]) -> bool:
    from lyapswitch.falsification import balls

    def equations(start: list[Any]) -> tuple[list[Any], Any]:
        y, slopes, own = start, balls.identity(system.n), int(system.discrete)
        for move in turn:
            y, local = balls.linearised(move.image, y)
            slopes = local * slopes
        return [end - own * part for end, part in zip(y, start, strict=True)], slopes - balls.identity(system.n) * own

    with balls.precision():
        if (y := balls.root(equations, guess)) is None:
            return False
        distant = False
        for condition, image, is_step in turn:
            if not holding(condition, functools.partial(balls.sign, point=y)):
                return False
            y = [balls.value(part, y) for part in image] if system.discrete else y
            distant = distant or (is_step and bool(holding(outside, functools.partial(balls.sign, point=y))))
        return distant
