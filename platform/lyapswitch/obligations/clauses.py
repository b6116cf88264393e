"""The conditions of the theorem in docs/proofs.md, before any function is chosen."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lyapswitch.expressions.conditions import ALWAYS, Condition, both, closure
from lyapswitch.expressions.graph import ONE, ZERO, Expr, substitute
from lyapswitch.obligations.places import Place, edge, leaves
from lyapswitch.systems.parts import Vector
from lyapswitch.systems.problem import Problem


class Location(NamedTuple):
    """A mode and, with a dwell time in discrete time, the steps still to be made before the next switch."""

    mode: str
    wait: int = 0


class Term(NamedTuple):
    """Function number `function` at `point` (the states, then the clock), or its rate along `direction`."""

    function: int
    point: Vector
    direction: Vector | None = None


@dataclass(frozen=True)
class Clause:
    """plus − minus < 0 on `place`. A side that is None is zero or, in a clause about a level, that level.

    `now` is V at the present state. Clauses that differ only in their names are equal.
    """

    condition: str = field(compare=False)
    mode: str = field(compare=False)
    place: Place
    plus: Term | None
    minus: Term | None
    now: Term
    target: str | None = field(default=None, compare=False)


class Move(NamedTuple):
    """A step or a switch. `states` are the states that it passes through, the last being where it lands."""

    condition: str
    source: Location
    target: Location
    allowed: Condition
    states: tuple[Vector, ...]


def locations(problem: Problem, dwell: Expr) -> list[Location]:
    steps = max(1, int(dwell.rational or 0)) if problem.discrete else 1
    return [Location(mode, wait) for mode in problem.modes for wait in range(steps)]


class Layout:
    """Which function serves each location. `clocked`: they depend on the time since the last switch."""

    def __init__(
        self, problem: Problem, dwell: Expr, assignment: Mapping[Location, int], clocked: bool = False
    ) -> None:
        if clocked and (problem.discrete or dwell is ZERO):
            raise ValueError("a function can have a clock only under a dwell time in continuous time")
        self.problem, self.dwell, self.clocked = problem, dwell, clocked
        self.assignment = {location: assignment[location] for location in locations(problem, dwell)}
        self.count = max(self.assignment.values()) + 1
        self._any_time = problem.clock if clocked else ONE
        self._where = {name: closure(mode.where) for name, mode in problem.modes.items()}
        self._moves = list(self._steps_and_switches())

    def _term(self, location: Location, y: Vector, clock: Expr = ONE, direction: Vector | None = None) -> Term:
        return Term(self.assignment[location], (*y, clock if self.clocked else ONE), direction)

    def _active(self, location: Location) -> Condition:
        """Where the state can be. A discrete step may land outside `where`, which is tested only before the next."""
        return ALWAYS if self.problem.discrete else self._where[location.mode]

    def _steps_and_switches(self) -> Iterator[Move]:
        problem, longest = self.problem, max(location.wait for location in self.assignment)
        for location in self.assignment if problem.discrete else ():
            mode, target = problem.modes[location.mode], Location(location.mode, max(location.wait - 1, 0))
            yield Move("decrease", location, target, self._where[mode.name], (mode.field,))
        for switch in filter(problem.allowed, problem.switches):
            source, target = Location(switch.source), Location(switch.target, longest)
            functions = {self.assignment[location] for location in (source, target, Location(switch.target))}
            if switch.reset is None and len(functions) == 1 and not self.clocked:
                continue  # V does not change, and in discrete time the step that follows is the target's own
            states = [switch.reset] if switch.reset else []
            if problem.discrete:
                states.append(
                    tuple(substitute(problem.modes[switch.target].field, dict(enumerate(switch.reset or ()))))
                )
            yield Move("switch", source, target, both([problem.allowed(switch), self._active(source)]), tuple(states))

    def _sites(self, condition: str, places: Iterable[Place], above: bool = True) -> Iterator[Clause]:
        """V is above (or else below) zero or a level, wherever in those places the state can be."""
        for location in self.assignment:
            now = self._term(location, self.problem.y, self._any_time)
            for place in (case for whole in places for case in whole.cases(self._active(location))):
                yield Clause(condition, location.mode, place, None if above else now, now if above else None, now)

    def _landing(self, move: Move) -> Term:
        return self._term(move.target, move.states[-1] if move.states else self.problem.y, ZERO)

    def decay(self, inner: Expr, outer: Expr | None = None) -> list[Clause]:
        """Positive, decrease and switch, between those radii."""
        problem, shell = self.problem, Place(inner=inner, outer=outer)
        clauses = list(self._sites("positive", [shell]))
        for location in () if problem.discrete else self.assignment:
            for clock, speed in [(ONE, ZERO), *([(problem.clock, ONE / self.dwell)] if self.clocked else [])]:
                now = self._term(location, problem.y, clock)
                rate = now._replace(direction=(*problem.modes[location.mode].field, speed))
                for place in shell.cases(self._active(location)):
                    clauses.append(Clause("decrease", location.mode, place, rate, None, now))
        for move in self._moves:
            now, target = self._term(move.source, problem.y), move.target.mode if move.condition == "switch" else None
            for place in shell.cases(move.allowed):
                clauses.append(Clause(move.condition, move.source.mode, place, self._landing(move), now, now, target))
        return list(dict.fromkeys(clauses))

    def barriers(self) -> list[Clause]:
        """V is above the region's level on the edge of the domain, and wherever a move would leave it."""
        clauses = list(self._sites("edge", edge(self.problem)))
        for move in self._moves:
            now = self._term(move.source, self.problem.y)
            for start in Place().cases(move.allowed):
                for place in (case for state in move.states for case in start.cases(leaves(self.problem, state))):
                    clauses.append(Clause("stay", move.source.mode, place, None, now, now))
        return list(dict.fromkeys(clauses))

    def reach(self, hole: Expr) -> list[Clause]:
        """V is below the inner level in the hole, and after any move from it."""
        clauses = list(self._sites("hole", [Place(outer=hole)], above=False))
        for move in self._moves:
            now = self._term(move.source, self.problem.y)
            for place in Place(outer=hole).cases(move.allowed) if move.states else ():
                clauses.append(Clause("hole", move.source.mode, place, self._landing(move), None, now))
        return list(dict.fromkeys(clauses))

    def starts(self) -> list[Clause]:
        """V is above the region's level wherever a motion can start."""
        now = {name: self._term(Location(name), self.problem.y) for name in self._where}
        return [
            Clause("empty", name, place, None, now[name], now[name])
            for name, where in self._where.items()
            for place in Place().cases(where)
        ]

    def beyond(self, radius: Expr) -> list[Clause]:
        """V is above the inner level outside the ball of that radius."""
        return list(dict.fromkeys(self._sites("bound", [Place(inner=radius)])))
