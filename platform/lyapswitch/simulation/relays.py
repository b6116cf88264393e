"""The field of a mode that reads `sign`, on each side of the surfaces on which it jumps, and along them."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import NEVER, Formula, both, compare
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, linear_form, number, substitute, variable
from lyapswitch.core.model.system import System

Sides = tuple[tuple[str, int], ...]  # for each sign: 1 or −1, or 0 while the state sticks to its surface or slides


def surface_of(argument: Expr) -> tuple[Expr, int]:
    """The surface on which a sign jumps, scaled as conditions are, and the side of it on which the sign is 1."""
    lead = next(iter(linear_form(argument)[1].values()), Fraction(1))
    return argument / lead, 1 if lead > 0 else -1


def filippov(one: Vector, other: Vector, surface: Expr) -> tuple[Vector, Expr, Expr]:
    """The blend of two fields that slides along the surface, and the rate at which each field alone crosses it."""
    a, b = (derivative([surface], dict(enumerate(field)))[0] for field in (one, other))
    return tuple((b * f - a * g) / (b - a) for f, g in zip(one, other, strict=True)), a, b


def regime(system: System, field: Vector, sides: Sides) -> tuple[Vector, Formula, list[Expr]]:
    """The field with its signs on those sides, the condition under which that lasts, and the surfaces held at zero.

    Along a surface it is Filippov's blend of the two sides, which lasts while the blend's weight is in [−1, 1].
    """
    fixed = {system.names[name].data: number(side) for name, side in sides if side}
    arguments = substitute([system.signs[name] for name, _ in sides], fixed)
    field = tuple(substitute(field, fixed))
    held = {system.names[name].data: g for (name, side), g in zip(sides, arguments, strict=True) if not side}
    for index in held:
        above, below = (substitute(field, {index: end}) for end in (ONE, -ONE))
        field = tuple((a + b + (a - b) * variable(index)) / 2 for a, b in zip(above, below, strict=True))
    weights = _equivalent_control(derivative(list(held.values()), dict(enumerate(field))), list(held))
    if weights is None:
        return field, NEVER, []
    gaps = [-side * g for (_, side), g in zip(sides, arguments, strict=True) if side]
    gaps = substitute(gaps, weights) + [side * weight - 1 for weight in weights.values() for side in (1, -1)]
    condition = both(compare(gap, "<=") for gap in gaps)
    return tuple(substitute(field, weights)), condition, list(held.values())


def _equivalent_control(rates: Sequence[Expr], unknowns: Sequence[int]) -> Mapping[int, Expr] | None:
    """The values of those variables at which the rates are zero, by elimination. None unless the rates are affine."""
    mask, solved = sum(1 << index for index in unknowns), dict[int, Expr]()
    for rate, index in zip(rates, unknowns, strict=True):
        (rate,) = substitute([rate], solved)
        (slope,) = derivative([rate], {index: ONE})
        if slope is ZERO or slope.free & mask:
            return None
        value = -substitute([rate], {index: ZERO})[0] / slope
        solved = dict(zip(solved, substitute(list(solved.values()), {index: value}), strict=True)) | {index: value}
    return solved
