"""Deciding conditions at a point that lies on a switching surface, where rounding alone could never settle them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from lyapswitch.core.expressions.calculus import derivative, jacobian
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.formulas import Atom, Conjunction, Formula, both, compare, either, oriented
from lyapswitch.core.expressions.graph import Expr, Vector, dot, substitute
from lyapswitch.core.expressions.planes import is_plane, is_zero_on
from lyapswitch.core.model.system import Switch, System
from lyapswitch.core.taylor.tape import Tape, bounds

NEAR = 1e-5  # a surface is met if it is this near, relative to the state


def tied(expr: Expr, surface: Expr | None) -> bool:
    """True only if the expression is zero all over the surface."""
    if surface is None:
        return False
    return oriented(expr)[0] is oriented(surface)[0] or is_zero_on(expr, surface)


def after(switch: Switch | None, expr: Expr) -> Expr:
    """The expression at the point where the switch lands."""
    return substitute([expr], dict(enumerate(switch.reset)))[0] if switch and switch.reset else expr


def surface_met(
    system: System, switch: Switch, y: Sequence[float], form: Callable[[Expr], Expr] = lambda expr: expr
) -> Expr | None:
    """The boundary of the switch or of its source's `where` that passes through y, a plane if there is a choice."""
    cases = (*system.allowed(switch), *system.modes[switch.source].where)
    surfaces = list(dict.fromkeys(atom.expr for case in cases for atom in case))
    forms = [form(surface) for surface in surfaces]
    row = Tape([*forms, *jacobian(forms, system.n)])(np.array([y]))[0]
    scale = system.domain.scale
    reach = np.abs(row[len(forms) :].reshape(-1, system.n)) @ scale * np.abs(y / scale).max()
    met = [g for g, gap, size in zip(surfaces, row[: len(forms)], reach, strict=True) if abs(gap) < NEAR * size]
    return max(met, key=is_plane, default=None)


def holding(
    condition: Formula, sign: Callable[[Expr], int], surface: Expr | None = None, crossing: bool = False
) -> list[Conjunction]:
    """The cases that surely hold at a point of the surface. `sign` is 0 when in doubt.

    A strict inequality fails on its own boundary, unless `crossing` says that the instant spent there is of no account.
    """

    def sure(atom: Atom) -> bool:
        if atom.relation != "==" and sign(atom.expr) < 0:
            return True
        return (crossing or atom.relation != "<") and tied(atom.expr, surface)

    return [case for case in condition if all(map(sure, case))]


def exactly(condition: Formula, point: Vector) -> bool:
    """True only if the condition holds at a point that is known exactly."""

    def sure(atom: Atom) -> bool:
        (value,) = substitute([atom.expr], dict(enumerate(point)))
        return (atom.relation != "==" and bounds(value)[1] < 0) or (atom.relation != "<" and is_zero(value))

    return any(all(map(sure, case)) for case in condition)


def off_surface(condition: Formula, surface: Expr, crossing: bool = False) -> Formula:
    """What is left to show of the condition at a point of the surface. `crossing` is as for `holding`."""

    def settled(atom: Atom) -> bool:
        return (crossing or atom.relation != "<") and tied(atom.expr, surface)

    return either((tuple(atom for atom in case if not settled(atom)),) for case in condition)


def forced_out(where: Formula, field: Vector, surface: Expr) -> Formula:
    """The points of the surface from which the flow cannot keep to `where`: each case fails, or is left at once."""

    def fails(atom: Atom) -> Formula:
        excess = derivative([atom.expr], dict(enumerate(field)))[0] if tied(atom.expr, surface) else atom.expr
        return compare(-excess, "<")

    return both(either(map(fails, case)) for case in where)


def within(walls: Iterable[Expr]) -> Formula:
    return (tuple(map(Atom, walls)),)


def away(system: System, radius: Expr) -> Formula:
    """Outside the ball of that radius round x*."""
    return ((Atom(radius**2 - dot(system.y, system.y), "<"),),)
