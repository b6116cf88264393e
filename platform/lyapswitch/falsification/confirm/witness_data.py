"""What a witness asserts, and the rules of switching that every assertion must keep."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lyapswitch.core import documents
from lyapswitch.core.expressions.graph import ZERO, Expr, Vector, number, total
from lyapswitch.core.expressions.parser import Parser
from lyapswitch.core.model.system import Average, Switch, System
from lyapswitch.core.taylor.tape import approximate, bounds


class Leg(NamedTuple):
    """A stay in a mode, and the index in `system.switches` of the switch that ends it, if one does.

    `duration` counts steps in discrete time. With `surface`, the stay ends on the boundary that it meets at about then.
    """

    mode: str
    duration: float = 0.0
    switch: int | None = None
    surface: bool = False


class Claim(NamedTuple):
    """`point` is y = x − x*, or a direction from x*, as constant expressions."""

    kind: str
    legs: tuple[Leg, ...]
    point: tuple[str, ...] = ()

    @property
    def exact(self) -> Vector:
        return tuple(map(constant, self.point))

    @property
    def start(self) -> list[float]:
        return [approximate(part) for part in self.exact]


def constant(text: str) -> Expr:
    return Parser({}).expression(documents.wrap(text, "witness"))


def written(values: Iterable[float]) -> tuple[str, ...]:
    return tuple(repr(float(value)) for value in values)


def switch_of(system: System, leg: Leg) -> Switch | None:
    return None if leg.switch is None else system.switches[leg.switch]


def exact_duration(system: System, leg: Leg) -> Expr:
    """The leg's duration, or the end of its mode's own limits that this is a rounding of."""
    for end in filter(None, system.modes[leg.mode].stay or ()):
        low, high = bounds(end)
        if low <= leg.duration <= high:
            return end
    return number(leg.duration)


def _at_most(one: Expr, other: Expr) -> bool:
    return bounds(one - other)[1] <= 0


def _keeps_average(average: Average, durations: Sequence[Expr]) -> bool:
    """Whether no stretch of the repeated cycle has too many switches. Whole turns must only add to the allowance."""
    spare = [duration - average.time for duration in durations]
    stretches = (part for k in range(len(spare)) for part in itertools.accumulate(spare[k:] + spare[:k]))
    return _at_most(ZERO, total(spare)) and all(_at_most((1 - average.burst) * average.time, s) for s in stretches)


def admissible(system: System, legs: Sequence[Leg], durations: Sequence[Expr] = ()) -> bool:
    """Whether the legs make a closed walk over the switches that keeps every rule on their times.

    `durations` are by default the legs' own. That of a leg that ends on a surface is only a guess, so the caller must
    hold the true one to `system.dwell`, and there may be no other rule on it.
    """
    if any(not 0 < leg.duration < math.inf or (system.discrete and (leg.duration % 1 or leg.surface)) for leg in legs):
        return False
    durations = durations or [number(leg.duration) for leg in legs]
    if any(leg.switch is not None and leg.switch >= len(system.switches) for leg in legs):
        return False
    if len(legs) == 1 and legs[0].switch is None:
        return system.stay(legs[0].mode).most is None
    for leg, following, duration in zip(legs, [*legs[1:], legs[0]], durations, strict=True):
        switch, (least, most) = switch_of(system, leg), system.stay(leg.mode)
        if switch is None or system.dwell is None or (switch.source, switch.target) != (leg.mode, following.mode):
            return False
        if not _at_most(least, duration) or (most is not None and not _at_most(duration, most)):
            return False
        if leg.surface and (system.average or system.modes[leg.mode].stay):
            return False
    return system.average is None or _keeps_average(system.average, durations)
