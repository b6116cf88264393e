"""Which function serves each mode, and the ways in which a motion can change the function's value.

A question builds its conditions from the `sites`, `flows` and `moves` listed here. So guards, invariants, resets and
dwell times are handled once, for every question.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from lyapswitch.core.deadline import check_time
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS, Formula, at, both, closure
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, substitute, unknown
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import Switch, System
from lyapswitch.core.proof.conditions import Condition, Term


class Location(NamedTuple):
    """A mode and, with a dwell time in discrete time, the steps still to be made before the next switch."""

    mode: str
    wait: int = 0


class Site(NamedTuple):
    """The state may be in `mode` wherever `allowed` holds. `present` is V there."""

    mode: str
    allowed: Formula
    present: Term


class Flow(NamedTuple):
    """The state may flow in `mode` wherever `allowed` holds. `rate` is dV/dt there."""

    mode: str
    allowed: Formula
    present: Term
    rate: Term


class Move(NamedTuple):
    """A discrete step of `mode`, or a switch from it to `target`, which may be made wherever `allowed` holds.

    `images` are the values that the state passes through, the last being where it lands. `landing` is V there.
    """

    mode: str
    allowed: Formula
    present: Term
    landing: Term
    images: tuple[Vector, ...]
    target: str | None = None


def locations(system: System, dwell: Expr) -> list[Location]:
    steps = max(1, int(dwell.rational or 0)) if system.discrete else 1
    return [Location(mode, wait) for mode in system.modes for wait in range(steps)]


class FunctionAssignment:
    """`serves` has the number of each location's function. If `clocked`, they read the time since the last switch."""

    def __init__(self, system: System, dwell: Expr, serves: Mapping[Location, int], clocked: bool = False) -> None:
        if clocked and (system.discrete or dwell is ZERO):
            raise InputError("a function has a clock, but there is no dwell time in continuous time")
        self.system, self.dwell, self.clocked = system, dwell, clocked
        self.serves = {location: serves[location] for location in locations(system, dwell)}
        self.count = max(self.serves.values()) + 1
        self._where = {name: closure(mode.where) for name, mode in system.modes.items()}

    def _term(self, location: Location, clock: Expr = ONE, y: Vector | None = None) -> Term:
        return Term(self.serves[location], (*(y or self.system.y), clock if self.clocked else ONE))

    def _active(self, mode: str) -> Formula:
        """Where the state can be. A discrete step may land outside `where`, which is tested only before the next."""
        return ALWAYS if self.system.discrete else self._where[mode]

    @cached_property
    def starts(self) -> dict[str, Site]:
        """For each mode, where a motion may start in it. It may then switch at once, whatever the dwell time."""
        return {mode: Site(mode, where, self._term(Location(mode))) for mode, where in self._where.items()}

    @cached_property
    def sites(self) -> list[Site]:
        """Every state in which a motion can be, at any reading of the clock."""
        return [Site(own.mode, self._active(own.mode), self._term(own, self.system.clock)) for own in self.serves]

    @cached_property
    def flows(self) -> list[Flow]:
        """In continuous time: each mode once its dwell time is over and, with a clock, before that."""
        clocks = [(ONE, ZERO), (self.system.clock, ONE / self.dwell)] if self.clocked else [(ONE, ZERO)]
        flows = []
        for location in () if self.system.discrete else self.serves:
            for clock, speed in clocks:
                present, mode = self._term(location, clock), self.system.modes[location.mode]
                for there, field in self.system.pieces(mode.field, self._where[mode.name], convex=True):
                    flows.append(Flow(mode.name, there, present, present._replace(direction=(*field, speed))))
        return flows

    @cached_property
    def moves(self) -> list[Move]:
        """The steps in discrete time, and the switches that may change V."""
        return [*self._steps(), *self._switches()]

    def _steps(self) -> Iterator[Move]:
        for location in self.serves if self.system.discrete else ():
            mode = self.system.modes[location.mode]
            for there, image in self.system.pieces(mode.field, self._where[mode.name]):
                landing = self._term(Location(mode.name, max(location.wait - 1, 0)), y=image)
                yield Move(mode.name, there, self._term(location), landing, (image,))

    def _switches(self) -> Iterator[Move]:
        system, longest = self.system, max(location.wait for location in self.serves)
        for switch in filter(system.allowed, system.switches):
            source, target = Location(switch.source), Location(switch.target, longest)
            functions = {self.serves[location] for location in (source, target, Location(switch.target))}
            if switch.reset is None and len(functions) == 1 and not self.clocked:
                continue  # V does not change, and in discrete time the step that follows is the target's own
            check_time()
            for allowed, images in self._passages(switch):
                landing = self._term(target, ZERO, images[-1] if images else None)
                yield Move(switch.source, allowed, self._term(source), landing, images, switch.target)

    def _passages(self, switch: Switch) -> Iterator[tuple[Formula, tuple[Vector, ...]]]:
        """Where a switch may be taken, and the values that the state then passes through."""
        system = self.system
        for allowed, reset in system.pieces(
            switch.reset or (), both([system.allowed(switch), self._active(switch.source)])
        ):
            first = (reset,) if reset else ()
            if not system.discrete:
                yield allowed, first
                continue
            values = dict(enumerate(reset))
            for sign in system.signs_in(switch.reset or ()):  # the step reads it at another point than the reset does
                values[system.names[sign].data] = 2 * unknown() - 1
            for there, image in system.pieces(system.modes[switch.target].field):
                yield both([allowed, at(there, values)]), (*first, tuple(substitute(image, values)))


def conditions_at(
    name: str, part: Site | Flow | Move, sets: Iterable[ClosedSet], terms: Sequence[Term], offset: Expr = ZERO
) -> list[Condition]:
    """Σ terms + offset < 0, wherever in those sets the site, flow or move is allowed."""
    target = part.target if isinstance(part, Move) else None
    cases = [case for whole in sets for case in whole.cases(part.allowed)]
    return [Condition(name, part.mode, case, part.present, tuple(terms), offset, target) for case in cases]
