"""Which function serves each mode, and the ways in which a motion can change the function's value.

A question builds its conditions from the `sites`, `flows` and `moves` listed here. So guards, invariants, resets and
dwell times are handled once, for every question.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Self

from lyapswitch.core.deadline import check_time
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS, Formula, at, both, closure, without
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, substitute, unknown
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import Switch, System
from lyapswitch.core.proof.conditions import Condition, Term
from lyapswitch.core.proof.timers import Clock, clock, counter
from lyapswitch.core.proof.walls import outflow, outleaps


class Location(NamedTuple):
    """A mode and, with dwell times in discrete time, the count of its `Counter`."""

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

    @property
    def field(self) -> Vector:
        return (self.rate.direction or ())[:-1]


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
    may_idle: bool = False  # whether it is one at which V need only not rise


def locations(system: System, dwell: Expr) -> list[Location]:
    return [Location(mode, wait) for mode in system.modes for wait in range(counter(system, dwell, mode).size)]


def may_relax(system: System, dwell: Expr) -> bool:
    """In discrete time, the state alone must decide which modes may step, and some mode always may."""
    if dwell is not ZERO or system.timed:
        return False
    cases = tuple(case for mode in system.modes.values() for case in closure(mode.where))
    return not system.discrete or (system.arbitrary and not without(ALWAYS, cases))


def _may_idle(system: System, switch: Switch) -> bool:
    """Whether it is a sampler or, with no timers, a reset that only damps some states."""
    from lyapswitch.core.proof.idle_resets import damped_states, sampled_states

    return bool((sampled_states if system.timed else damped_states)(system, switch))


def may_join(system: System, dwell: Expr) -> bool:
    return system.arbitrary and not system.discrete and may_relax(system, dwell)


class FunctionAssignment:
    """`serves` has the number of each location's function; by default that of its mode at a wait of 0.

    If `clocked`, the functions of the modes in `clocks` read them. The others are read at 1, and their conditions
    allow a stay of any length. The clock of a mode in `unlimited` does not expire.

    If `relaxed`, a switch against a crossing needs no condition, and a reset that only damps some states may leave V
    as it is; in discrete time, a state has the functions of the modes that may step next. With timers, it only
    lets a sampler leave V as it is.

    A relaxed assignment of a piecewise system may instead be `joined`: the functions agree where their modes meet.
    """

    def __init__(
        self,
        system: System,
        dwell: Expr,
        serves: Mapping[Location, int],
        clocked: bool = False,
        unlimited: Collection[str] = (),
        relaxed: bool = False,
        joined: bool = False,
    ) -> None:
        if joined and not (relaxed and may_join(system, dwell)):
            raise InputError("functions can be joined only if they are relaxed, in a piecewise system that flows")
        samplers = (system.timed and _may_idle(system, switch) for switch in system.switches)
        if relaxed and not (may_relax(system, dwell) or any(samplers)):
            raise InputError("conditions can be relaxed only with no dwell time and, for steps, in a piecewise system")
        self.relaxed, self.joined = relaxed, joined
        if clocked and (system.discrete or (dwell is ZERO and not system.timed)):
            raise InputError("a function has a clock, but there is no dwell time in continuous time")
        self.system, self.dwell, self.clocked = system, dwell, clocked
        self.unlimited = [mode for mode in system.modes if mode in unlimited]
        self.serves = {own: serves.get(own, serves[Location(own.mode)]) for own in locations(system, dwell)}
        self.count = max(self.serves.values()) + 1
        self._where = {name: closure(mode.where) for name, mode in system.modes.items()}
        self._counters = {mode: counter(system, dwell, mode) for mode in system.modes}
        self.clocks: dict[str, Clock] = {}
        if clocked:
            for (mode, _), function in self.serves.items():
                shared = list(self.serves.values()).count(function) > 1
                own = clock(system, dwell, mode, mode in unlimited)
                if own and not (shared and own.opens is ZERO):  # modes that can chatter gain nothing from a clock
                    self.clocks[mode] = own

    @classmethod
    def shared(cls, system: System, dwell: Expr, relaxed: bool = False) -> Self:
        """One function serves every mode."""
        return cls(system, dwell, dict.fromkeys(locations(system, dwell), 0), relaxed=relaxed)

    def _term(self, location: Location, reading: Expr = ONE, y: Vector | None = None) -> Term:
        return Term(self.serves[location], (*(y or self.system.y), reading if location.mode in self.clocks else ONE))

    def _active(self, mode: str) -> Formula:
        """Where the state can be. A discrete step may land outside `where`, which is tested only before the next."""
        return ALWAYS if self.system.discrete and not self.relaxed else self._where[mode]

    @cached_property
    def starts(self) -> dict[str, Site]:
        """For each mode, where a motion may start in it: as a stay begins if it has limits, else free to switch."""
        starts = {}
        for mode, where in self._where.items():
            reading = self.clocks[mode].start if mode in self.clocks else ONE
            starts[mode] = Site(mode, where, self._term(Location(mode, self._counters[mode].start), reading))
        return starts

    @cached_property
    def sites(self) -> list[Site]:
        """Every state in which a motion can be, at any reading of the clock."""
        return [Site(own.mode, self._active(own.mode), self._term(own, self.system.clock)) for own in self.serves]

    @cached_property
    def flows(self) -> list[Flow]:
        """In continuous time: each mode with its clock standing still, unless that expires, and with it running."""
        if self.system.discrete:
            return []
        flows = []
        for location in self.serves:
            mode, own = self.system.modes[location.mode], self.clocks.get(location.mode)
            readings = [] if own and own.expires else [(ONE, ZERO)]
            readings += [(self.system.clock, ONE / own.span)] if own else []
            for reading, speed in readings:
                present = self._term(location, reading)
                for there, field in self.system.pieces(mode.field, self._where[mode.name], convex=True):
                    flows.append(Flow(mode.name, there, present, present._replace(direction=(*field, speed))))
        return [*flows, *self._slides()] if self.joined else flows

    def _slides(self) -> Iterator[Flow]:
        """Each mode's field, with the function of each other mode, where a motion may stay on a wall between them."""
        from lyapswitch.core.proof.crossings import along_walls

        for name, other in itertools.permutations(self.system.modes, 2):
            if self.serves[Location(name)] != self.serves[Location(other)]:
                present, along = self._term(Location(other)), along_walls(self.system, name, other)
                for there, field in self.system.pieces(self.system.modes[name].field, along, convex=True):
                    yield Flow(name, there, present, present._replace(direction=(*field, ZERO)))

    @cached_property
    def moves(self) -> list[Move]:
        """The steps in discrete time, and the switches that may change V."""
        if not self.system.discrete:
            return list(self._switches())
        return list(self._steps_between_cells()) if self.relaxed else [*self._steps(), *self._switches()]

    @cached_property
    def departures(self) -> list[tuple[Flow | Move, list[ClosedSet]]]:
        """Each flow and move, with the parts of the domain from which it is allowed and may take a motion out."""
        system, found = self.system, list[tuple[Flow | Move, list[ClosedSet]]]()
        for flow in self.flows:
            found.append((flow, list(outflow(system, flow.field, flow.allowed))))
        for move in self.moves:
            found.append((move, [part for image in move.images for part in outleaps(system, image, move.allowed)]))
        return found

    def _steps_between_cells(self) -> Iterator[Move]:
        for name, mode in self.system.modes.items():
            for there, image in self.system.pieces(mode.field, self._where[name]):
                for target, where in self._where.items():
                    allowed, landing = both([there, at(where, image)]), self._term(Location(target), y=image)
                    present = self._term(Location(name))
                    yield Move(name, allowed, present, landing, (image,), None if target == name else target)

    def _steps(self) -> Iterator[Move]:
        for location in self.serves:
            mode, wait = self.system.modes[location.mode], self._counters[location.mode].stepped(location.wait)
            if wait is not None:
                for there, image in self.system.pieces(mode.field, self._where[mode.name]):
                    landing = self._term(Location(mode.name, wait), y=image)
                    yield Move(mode.name, there, self._term(location), landing, (image,))

    def _switches(self) -> Iterator[Move]:
        for switch in filter(self.system.allowed, self.system.switches):
            own = self.clocks.get(switch.source)
            before = own.opens + (1 - own.opens) * self.system.clock if own else ONE
            after = before - own.cost if own and own.cost else ZERO
            for wait in range(self._counters[switch.source].opens + 1):
                source = Location(switch.source, wait)
                target = Location(switch.target, self._counters[switch.target].entered(wait))
                if switch.reset is None and self._changes_nothing(source, target):
                    continue
                check_time()
                may_idle = self.joined or (self.relaxed and _may_idle(self.system, switch))
                for allowed, images in self._passages(switch):
                    landing = self._term(target, after, images[-1] if images else None)
                    present = self._term(source, before)
                    yield Move(switch.source, allowed, present, landing, images, switch.target, may_idle)

    def _changes_nothing(self, source: Location, target: Location) -> bool:
        """Whether V stays as it is at a switch. In discrete time, the step that follows must be among the target's."""
        if source.mode in self.clocks or target.mode in self.clocks or self.serves[source] != self.serves[target]:
            return False
        own = self._counters[target.mode]
        wait = int(own.expires)
        return all(self.serves[Location(target.mode, k)] == self.serves[source] for k in (wait, own.stepped(wait) or 0))

    def _passages(self, switch: Switch) -> Iterator[tuple[Formula, tuple[Vector, ...]]]:
        """Where a switch may be taken, and the values that the state then passes through."""
        system = self.system
        if self.relaxed and not (self.joined or switch.reset or system.timed):
            from lyapswitch.core.proof.crossings import without_return_crossings

            yield without_return_crossings(system, switch), ()
            return
        possible = both([system.allowed(switch), self._active(switch.source)])
        for allowed, reset in system.pieces(switch.reset or (), possible):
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
