"""Homogeneous systems: those whose motions, scaled by any positive number, are motions again."""

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.expansion import NoExpansionError
from lyapswitch.core.expressions.graph import ZERO, Expr, number
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape

MOST_BALANCED = 12  # states
LEAST_IMBALANCE = 1.37  # decades between the states' sizes, under which a ball will do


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


def balanced(system: System) -> System:
    """A global system, with a box that suits the units of its states in place of the unit ball, if that does not.

    Any domain round the origin gives the same claim. The sides are the powers of ten with which the couplings between
    the states are most nearly of one size, by least squares in their logarithms.
    """
    n, modes = system.n, list(system.modes.values())
    if n > MOST_BALANCED or any(degree(system, part) != 1 for part in system.motions if part is not ZERO):
        return system
    unit, axes = np.eye(n + len(modes)), system.points(np.eye(n))  # the unknowns: the sides, and each mode's speed
    images = [(mode.field, unit[n + k] * (not system.discrete)) for k, mode in enumerate(modes)]
    images += [(reset, 0 * unit[0]) for reset in dict.fromkeys(switch.reset for switch in system.switches) if reset]
    rows, sizes = [0 * unit[0]], [1.0]
    for image, speed in images:
        values, errors = Tape(image).enclose(axes)
        for j, i in np.argwhere(np.abs(values) > 100 * errors):
            rows.append(unit[i] - unit[j] + speed)
            sizes.append(abs(values[j, i]))
    logarithms = np.linalg.lstsq(np.array(rows), np.log10(sizes))[0][:n]
    if np.ptp(logarithms) < LEAST_IMBALANCE:
        return system
    powers = np.floor(logarithms - logarithms.mean() + 0.4871).clip(-6, 6)  # no simple ratio lands on a tie
    sides = tuple(number(Fraction(10) ** int(power)) for power in powers)
    return replace(system, domain=Domain(tuple(-side for side in sides), sides))
