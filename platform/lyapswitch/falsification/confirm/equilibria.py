"""Other equilibria, and in discrete time periodic points."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from flint import arb, arb_mat

from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.formulas import Formula, both
from lyapswitch.core.expressions.graph import Vector, substitute
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.falsification.confirm import balls
from lyapswitch.falsification.confirm.boundaries import away, exactly, holding, within
from lyapswitch.falsification.confirm.tangent import Tangent
from lyapswitch.falsification.confirm.witness_data import Claim, Leg, admissible, switch_of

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


def confirm(tangent: Tangent, claim: Claim) -> bool:
    """The point is exactly fixed, or Krawczyk's test encloses one that is; and each move from it is allowed."""
    system = tangent.system
    if not claim.point or not admissible(system, claim.legs) or sum(leg.duration for leg in claim.legs) > MAX_MOVES:
        return False
    turn = moves(system, claim.legs)
    if not system.discrete and (len(turn) != 1 or claim.legs[0].switch is not None):
        return False
    turn = [move._replace(condition=both([move.condition, within(system.domain.walls(system.y))])) for move in turn]
    outside = away(tangent.system, tangent.excluded)
    return is_fixed(system, turn, outside, claim.exact)


def is_fixed(system: System, turn: list[Move], outside: Formula, point: Vector) -> bool:
    """True only if the turn fixes the point, or one close by, and one of its states meets `outside`."""
    return _exact(system, turn, outside, point) or _enclosed(system, turn, outside, list(map(approximate, point)))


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
    def equations(start: list[arb]) -> tuple[list[arb], arb_mat]:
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
