"""Homogeneous systems: those whose motions, scaled by any positive number, are motions again."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction

from lyapswitch.core.expressions.expansion import NoExpansionError
from lyapswitch.core.expressions.graph import ZERO, Expr
from lyapswitch.core.model.system import System


def degree(system: System, expr: Expr) -> Fraction | None:
    """The k for which e(r·y) = r^k e(y) for all r > 0. None if there is not shown to be one."""
    try:
        order, rest = system.expansion.leading(expr)
    except NoExpansionError:
        return None
    return None if rest.free & system.radius.free else order


def inhomogeneity(system: System) -> str | None:
    """The first part of the system that is not shown to be homogeneous about the origin, or None if all are.

    A field of a degree other than one runs faster or slower on a scaled motion, so it will not do if time is counted.
    """

    def degrees(parts: Iterable[Expr]) -> set[Fraction | None]:
        return {degree(system, part) for part in parts if part is not ZERO}

    counted = system.discrete or system.timed or system.dwell is not ZERO
    for name, mode in system.modes.items():
        found = degrees(mode.field)
        if None in found or len(found) > 1 or None in degrees(need.expr for need in mode.requirements):
            return f"the terms of the dynamics of '{name}' are not all of one degree"
        if counted and found - {1}:
            return f"the dynamics of '{name}' are not of degree one, as they must be with steps or dwell times"
        if None in degrees(atom.expr for case in mode.where for atom in case):
            return f"the `where` of '{name}' is not a cone"
    for switch in system.switches:
        if degrees(switch.reset or ()) - {1} or None in degrees(need.expr for need in switch.requirements):
            return f"the reset from '{switch.source}' to '{switch.target}' is not of degree one"
        if None in degrees(atom.expr for case in switch.guard for atom in case):
            return f"the guard from '{switch.source}' to '{switch.target}' is not a cone"
    for name, argument in system.signs.items():
        if degree(system, argument) is None:
            return f"the argument of `{name}` is not homogeneous"
    for need in system.requirements:
        if degree(system, need.expr) is None:
            return f"`{need.text}` is not homogeneous"
    return None
