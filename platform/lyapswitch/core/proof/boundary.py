"""In continuous time, a motion that meets the boundary of its mode's invariant flows on, switches or slides."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.formulas import (
    Atom,
    Conjunction,
    Formula,
    both,
    closure,
    compare,
    contradictory,
    either,
    for_some_values,
    oriented,
    without,
)
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, walk
from lyapswitch.core.expressions.planes import is_zero_on
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import Mode, Switch, System
from lyapswitch.core.proof.conditions import Obligation

type Cell = Mapping[Expr, int]  # the points at which each of these surfaces has that sign


class _UnknownSignError(Exception):
    """The answer differs within the cell, which must be cut along this surface."""

    def __init__(self, surface: Expr) -> None:
        self.surface = surface


def _holding(formula: Formula, cell: Cell) -> Iterator[Conjunction]:
    """The cases of a closed formula that hold all over the cell. Each of the others holds nowhere in it."""
    for case in formula:
        unknown = None
        for atom in case:
            surface, sign = oriented(atom.expr)
            if surface not in cell:
                unknown = unknown or surface
            elif sign * cell[surface] > 0 or (atom.relation == "==" and cell[surface]):
                break
        else:
            if unknown:
                raise _UnknownSignError(unknown)
            yield case


def _holds(formula: Formula, cell: Cell) -> bool:
    return next(_holding(formula, cell), None) is not None


def _atoms(cell: Cell) -> Conjunction:
    return tuple(Atom(-sign * surface, "<") if sign else Atom(surface, "==") for surface, sign in cell.items())


def _covered(points: Conjunction, cases: Iterable[Conjunction]) -> bool:
    """Whether one of the cases is shown to hold at each of the points."""
    try:
        return not without((points,), tuple(dict.fromkeys(cases)))
    except InputError:  # what is left has too many cases
        return False


def _reachable(start: str, successors: Callable[[str], Iterable[str]]) -> list[str]:
    found = [start]
    for name in found:
        found += [target for target in dict.fromkeys(successors(name)) if target not in found]
    return found


class Boundary:
    """Cuts the walls of each mode into cells, in each of which the same modes are active and switches allowed."""

    def __init__(self, system: System, switches: Mapping[str, Sequence[Switch]]) -> None:
        self.system, self.switches = system, switches
        self.where = {name: closure(mode.where) for name, mode in system.modes.items()}

    def obligations(self, mode: Mode) -> Iterator[Obligation]:
        if self.system.arbitrary and all(self.switches.values()) and self._all_covered:
            return
        walls = dict.fromkeys(oriented(atom.expr)[0] for case in self.where[mode.name] for atom in case)
        cells: list[Cell] = [{wall: 0} for wall in walls]
        while cells:
            cell = cells.pop()
            try:
                yield from self._in_cell(mode, cell)
            except _UnknownSignError as unknown:
                parts = [{**cell, unknown.surface: sign} for sign in (-1, 0, 1)]
                cells += [part for part in parts if not contradictory(_atoms(part))]

    @functools.cached_property
    def _all_covered(self) -> bool:
        return _covered((), [case for where in self.where.values() for case in where])

    def _in_cell(self, mode: Mode, cell: Cell) -> list[Obligation]:
        """The mode flows on, or a switch leads away, or the modes that may switch in a cycle carry the motion on."""
        if not _holds(self.where[mode.name], cell) or any(not rates for rates in self._own_flows(mode.name, cell)):
            return []

        @functools.cache
        def possible(name: str) -> list[str]:
            return [s.target for s in self.switches[name] if not s.reset and _holds(self._possible(s), cell)]

        @functools.cache
        def sure(name: str) -> list[Switch]:
            return [s for s in self.switches[name] if not s.reset and self._allowed(s, cell)]

        def partners(name: str) -> list[str]:
            return [s.target for s in sure(name) if not s.resets_others]

        onward = _reachable(mode.name, possible)
        cycle = [name for name in onward if mode.name in _reachable(name, possible)]
        if len(cycle) == 1 and any(
            (s.reset or s.target != mode.name) and self._allowed(s, cell) for s in self.switches[mode.name]
        ):
            return []
        reached = [name for name in _reachable(mode.name, lambda own: (s.target for s in sure(own))) if name in cycle]
        ways = [rates for name in reached for rates in self._own_flows(name, cell)]
        mutual = [name for name in _reachable(mode.name, partners) if mode.name in _reachable(name, partners)]
        if len(mutual) > 1 and all(ways) and (sliding := self._sliding(mutual, cell)) is not None:
            ways.insert(0, sliding)
        return self._one_of(ways, mode, cell)

    def _allowed(self, switch: Switch, cell: Cell) -> bool:
        return _holds(self.system.surely_allowed(switch), cell)

    def _possible(self, switch: Switch) -> Formula:
        """At least where the switch is allowed for some values of the parameters."""
        return for_some_values(self.system.allowed(switch), self.system.n)

    def _walls(self, name: str, cell: Cell) -> list[list[Atom]]:
        """For each case of the mode's `where` that holds in the cell, the walls on which the cell lies."""
        return [[a for a in case if not cell[oriented(a.expr)[0]]] for case in _holding(self.where[name], cell)]

    def _own_flows(self, name: str, cell: Cell) -> list[list[Expr]]:
        """Lists of quantities. The mode flows on from a point at which all those of one list are negative."""
        return [self._outward([name], walls) for walls in self._walls(name, cell)]

    def _sliding(self, modes: Sequence[str], cell: Cell) -> list[Expr] | None:
        """The same for the modes together, if they fill the space round the cell up to the walls that they share."""
        first, *others = [walls for name in modes for walls in self._walls(name, cell)]
        shared = [wall for wall in first if all(wall in walls for walls in others)]
        nearby = [atom for atom in _atoms(cell) if atom.relation == "<"]
        cases = [case for name in modes for case in _holding(self.where[name], cell)]
        return self._outward(modes, shared) if _covered((*nearby, *shared), cases) else None

    def _outward(self, modes: Sequence[str], walls: Sequence[Atom]) -> list[Expr]:
        rates = [outward_rate(self.system.modes[name], wall) for name in modes for wall in walls]
        return [rate for rate in rates if rate is not None]

    def _one_of(self, ways: Sequence[Sequence[Expr]], mode: Mode, cell: Cell) -> list[Obligation]:
        """The first way holds wherever in the cell all the others fail."""
        if not all(ways):
            return []
        system, (first, *others) = self.system, ways
        blocked = [either(compare(-rate, "<=") for rate in way) for way in others]
        stays = system.rests(mode.field) and system.rests(tuple(g for g, sign in cell.items() if not sign))
        parts = ClosedSet(inner=ZERO if stays else None).cases(both([(_atoms(cell),), *blocked]))
        pieces = [piece for rate in first for piece in system.pieces((rate,))]
        return [
            Obligation("exit", mode.name, rate, where)
            for part in parts
            for there, (rate,) in pieces
            for where in part.cases(there)
            if not contradictory([*where.atoms, Atom(-rate)])  # the verifier would read the cell as closed
        ]


@functools.lru_cache(maxsize=1024)
def outward_rate(mode: Mode, wall: Atom) -> Expr | None:
    """A quantity that is negative where the mode's flow leaves the wall inward; None if no trajectory crosses it."""
    rate = derivative([wall.expr], dict(enumerate(mode.field)))[0]
    if is_zero(rate) and not any(node.op in (Op.ABS, Op.POWER) for node in walk([wall.expr])):
        return None  # the wall's function is conserved
    lipschitz = not any(node.op is Op.POWER for node in walk(mode.field))
    if lipschitz and is_zero_on(rate, wall.expr):
        return None
    return ONE if wall.relation == "==" else rate
