"""What a witness asserts, and the rules of switching that every assertion must keep."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from lyapswitch.core import documents
from lyapswitch.core.expressions.graph import Expr, Vector
from lyapswitch.core.expressions.parser import Parser
from lyapswitch.core.model.system import Switch, System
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


def lawful(system: System, legs: Sequence[Leg]) -> bool:
    """Whether the legs make a closed walk over the switches, and each lasts for the dwell time."""
    if any(not leg.duration > 0 or (system.discrete and (leg.duration % 1 or leg.surface)) for leg in legs):
        return False
    if any(leg.switch is not None and leg.switch >= len(system.switches) for leg in legs):
        return False
    if len(legs) == 1 and legs[0].switch is None:
        return True
    for leg, following in zip(legs, [*legs[1:], legs[0]], strict=True):
        switch = switch_of(system, leg)
        if switch is None or system.dwell is None or (switch.source, switch.target) != (leg.mode, following.mode):
            return False
        if not bounds(system.dwell - Fraction(leg.duration))[1] <= 0:
            return False
    return True
