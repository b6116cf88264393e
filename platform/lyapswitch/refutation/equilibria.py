"""Other equilibria, and in discrete time periodic points."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.arithmetic.tape import Tape
from lyapswitch.expressions.calculus import jacobian
from lyapswitch.expressions.conditions import Condition, both
from lyapswitch.expressions.exact import is_zero
from lyapswitch.expressions.graph import substitute
from lyapswitch.refutation.boundaries import away, exactly, holding, within
from lyapswitch.refutation.claim import Claim, Effort, Leg, lawful, switch_of, written
from lyapswitch.refutation.tangent import Tangent
from lyapswitch.systems.parts import Vector
from lyapswitch.systems.problem import Problem, satisfied

SMALLEST = 1e-7  # the nearest start to x*, as a share of the domain
MAX_MOVES, MAX_EXACT_MOVES = 200, 6


class Move(NamedTuple):
    """What must hold at a point, and where the point goes. The image of a reset is no state: a step follows at once."""

    condition: Condition
    image: Vector
    is_step: bool = True


def moves(problem: Problem, legs: Sequence[Leg]) -> list[Move]:
    """One turn of a cycle in discrete time."""
    found: list[Move] = []
    for leg in legs:
        found += [Move(problem.modes[leg.mode].where, problem.modes[leg.mode].field)] * int(leg.duration)
        if switch := switch_of(problem, leg):
            found.append(Move(switch.guard, switch.reset or problem.y, is_step=False))
    return found


def starts(problem: Problem, count: int, random: np.random.Generator) -> np.ndarray:
    """Rows all over the domain, and at every scale down to a tiny one; some lie on the axes."""
    axes = np.vstack([np.diag(side) * share for side in problem.domain.inner_box for share in (0.3, 0.9)])
    shrunk = problem.domain.sample(count, random) * np.geomspace(1, SMALLEST, count)[:, None]
    return np.vstack([axes, problem.domain.sample(count, random), shrunk])


def fixed_points(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    problem = tangent.problem
    for period in range(1, 4 + effort.scale if problem.discrete else 2):
        for name in problem.modes:
            if effort.over:
                return
            legs = (Leg(name, float(period)),)
            yield from refined(tangent, legs, starts(problem, 16 * problem.n * effort.scale, effort.random))


@functools.lru_cache(maxsize=256)
def _tape(image: Vector) -> Tape:
    return Tape([*image, *jacobian(image, len(image))])


def refined(tangent: Tangent, legs: tuple[Leg, ...], y: np.ndarray) -> Iterator[Claim]:
    """Claims for the points that Newton's method reaches from the rows of y."""
    problem, n, scale = tangent.problem, tangent.problem.n, tangent.problem.domain.scale
    turn, found = moves(problem, legs), [np.zeros((0, n))]
    tapes = [_tape(move.image) for move in turn[:MAX_MOVES]]
    for _ in range(40):
        end, slopes = y, np.eye(n)
        for tape in tapes:
            values = tape(end)
            end, slopes = values[:, :n], values[:, n:].reshape(-1, n, n) @ slopes
        gap, slopes = end - problem.discrete * y, np.nan_to_num(slopes) - problem.discrete * np.eye(n)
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
    points = points[problem.domain.contains(points * (1 - 1e-6))]
    points = points[satisfied(turn[0].condition, problem.points(points), 1e-6 * np.abs(points).max(axis=1, initial=0))]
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
    problem = tangent.problem
    if not claim.point or not lawful(problem, claim.legs) or sum(leg.duration for leg in claim.legs) > MAX_MOVES:
        return False
    turn = moves(problem, claim.legs)
    if not problem.discrete and (len(turn) != 1 or claim.legs[0].switch is not None):
        return False
    turn = [move._replace(condition=both([move.condition, within(tangent.atlas.walls)])) for move in turn]
    outside = away(problem, tangent.rests)
    return _exact(problem, turn, outside, claim.exact) or _enclosed(problem, turn, outside, claim.start)


def _exact(problem: Problem, turn: list[Move], outside: Condition, start: Vector) -> bool:
    if len(turn) > MAX_EXACT_MOVES:
        return False
    y, distant = start, False
    try:
        for condition, image, is_step in turn:
            if not exactly(condition, y):
                return False
            y = tuple(substitute(image, dict(enumerate(y))))
            distant = distant or (is_step and exactly(outside, y if problem.discrete else start))
    except ZeroDivisionError:
        return False
    gaps = [end - int(problem.discrete) * part for end, part in zip(y, start, strict=True)]
    return distant and all(map(is_zero, gaps))


def _enclosed(problem: Problem, turn: list[Move], outside: Condition, guess: list[float]) -> bool:
    from lyapswitch.refutation import balls

    def equations(start: list[Any]) -> tuple[list[Any], Any]:
        y, slopes, own = start, balls.identity(problem.n), int(problem.discrete)
        for move in turn:
            y, local = balls.linearised(move.image, y)
            slopes = local * slopes
        return [end - own * part for end, part in zip(y, start, strict=True)], slopes - balls.identity(problem.n) * own

    with balls.precision():
        if (y := balls.root(equations, guess)) is None:
            return False
        distant = False
        for condition, image, is_step in turn:
            if not holding(condition, functools.partial(balls.sign, point=y)):
                return False
            y = [balls.value(part, y) for part in image] if problem.discrete else y
            distant = distant or (is_step and bool(holding(outside, functools.partial(balls.sign, point=y))))
        return distant
