"""Where a motion can leave the domain. A wall limits a region only there."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import Atom, Conjunction, Formula, closed, compare, contradictory
from lyapswitch.core.expressions.graph import ZERO, Expr, Op, Vector, fold, substitute, walk
from lyapswitch.core.model.sets import ClosedSet, edge, leaves, may_hold
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import bounds

Range = tuple[Fraction | float, Fraction | float]  # exact ends, or infinities


def outflow(system: System, field: Vector, allowed: Formula, among: Conjunction = ()) -> Iterator[ClosedSet]:
    """The parts of the domain's edge through which the field may carry a motion out, while `allowed` holds.

    A part is left out if none of its points meets `among`, whose strict inequalities are read as they are written.
    """
    for wall, side in zip(system.domain.walls(system.y), edge(system), strict=True):
        cases = [case for case in allowed if not contradictory([*closed(case), Atom(-wall, "<")])]
        cases = [case for case in cases if not among or not contradictory([*closed(case), *among, Atom(wall, "==")])]
        rate = derivative([wall], dict(enumerate(field)))[0]
        if side.face and is_lipschitz([rate]):
            state, end = side.face
            limit = (system.domain.high if end else system.domain.low)[state]
            if _never_positive_on_face(system, rate, state, limit):
                continue  # Nagumo's condition
            if limit is ZERO and _holds_the_origin(system):
                side = ClosedSet((Atom(wall, "=="),), inner=ZERO)
        outward = compare(-rate, "<=")
        yield from side.cases(tuple(case + part for case in cases for part in outward))


def outleaps(system: System, image: Vector, allowed: Formula) -> Iterator[ClosedSet]:
    """The parts of the domain from which a move that is allowed may land outside it."""
    walls = system.domain.walls
    for before, wall, beyond, side in zip(
        walls(system.y), walls(image), leaves(system, image), edge(system), strict=True
    ):
        if _range(system, wall)[1] > 0:
            cases = [case for case in allowed if not contradictory([*closed(case), Atom(-wall, "<")])]
            outward = Atom(before - wall)  # this follows, but boxes are slow to see it where the move is short
            yield from ClosedSet((outward, *beyond), near=side.face).cases(tuple(cases))


def keeps_to_its_box(system: System) -> bool:
    """Whether the system only flows, and Nagumo's condition holds on every side of its box, in every mode."""
    if system.discrete or system.domain.radius is not None or any(switch.reset for switch in system.switches):
        return False
    return all(
        is_lipschitz([rate]) and _never_positive_on_face(system, side * rate, state, ends[state])
        for mode in system.modes.values()
        for state, rate in enumerate(mode.field)
        for side, ends in ((-1, system.domain.low), (1, system.domain.high))
    )


def never_positive(system: System, expr: Expr) -> bool:
    """Whether exact interval arithmetic shows it to be at most zero all over the domain, for all parameters."""
    return upper_bound(system, expr) <= 0


def upper_bound(system: System, expr: Expr) -> Fraction | float:
    """One that holds all over the domain, for all parameters. It may be infinite."""
    return _range(system, expr)[1]


def is_lipschitz(exprs: Iterable[Expr]) -> bool:
    """Whether they are locally Lipschitz wherever they are defined."""
    return not any(node.op is Op.POWER and node.free and 0 < node.data < 1 for node in walk(exprs))


def _holds_the_origin(system: System) -> bool:
    """Whether no motion flows away from the origin: each mode is inactive there, or Lipschitz and at rest."""
    active = [mode for mode in system.modes.values() if may_hold(mode.where, np.zeros((1, system.n)))[0]]
    return all(is_lipschitz(mode.field) and system.rests(mode.field) for mode in active)


def _never_positive_on_face(system: System, expr: Expr, state: int, limit: Expr) -> bool:
    try:
        return _range(system, substitute([expr], {state: limit})[0])[1] <= 0
    except ZeroDivisionError:
        return False


def _range(system: System, expr: Expr) -> Range:
    """Interval arithmetic over the domain's box and the parameters' ranges. It is exact, so zero stays zero."""
    limits = {x: (_constant(low)[0], _constant(high)[1]) for x, low, high in system.limits}

    def rule(node: Expr, args: list[Range]) -> Range:
        if not node.free:
            return _constant(node) if node.op is not Op.AFFINE else (-math.inf, math.inf)
        if node.op is Op.SUM:
            terms = [_times((weight, weight), arg) for weight, arg in zip(node.data[1], args, strict=True)]
            lows, highs = zip((node.data[0], node.data[0]), *terms, strict=True)
            return -math.inf if -math.inf in lows else sum(lows), math.inf if math.inf in highs else sum(highs)
        if node.op is Op.PRODUCT:
            low, high = _times(*args)
            return max(low, 0) if node.args[0] is node.args[1] else low, high
        if node.op is Op.RECIPROCAL and args[0][0] > 0:
            return 0, 1 / args[0][0]
        if node.op is Op.VARIABLE and node in limits:
            return limits[node]
        return 0 if node.op in (Op.ABS, Op.EXP, Op.POWER) else -math.inf, math.inf

    return fold([expr], rule)[0]


def _constant(value: Expr) -> Range:
    if value.rational is not None:
        return value.rational, value.rational
    low, high = bounds(value)
    return (Fraction(low), Fraction(high)) if math.isfinite(high - low) else (-math.inf, math.inf)


def _times(left: Range, right: Range) -> Range:
    def product(a: Fraction | float, b: Fraction | float) -> Fraction | float:
        if not (a and b):
            return 0
        if math.inf in (abs(a), abs(b)):  # as a double, the other factor might be zero
            return math.inf if (a > 0) == (b > 0) else -math.inf
        return a * b

    products = [product(a, b) for a in left for b in right]
    return min(products), max(products)
