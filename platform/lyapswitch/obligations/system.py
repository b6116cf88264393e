"""Obligations on the system alone: its terms are defined, and it cannot get stuck."""

import functools
from collections.abc import Iterable, Iterator, Sequence

from lyapswitch.expressions.calculus import derivative
from lyapswitch.expressions.conditions import (
    ALWAYS,
    NEVER,
    Atom,
    Condition,
    Conjunction,
    at,
    both,
    closure,
    compare,
    contradictory,
    either,
    without,
)
from lyapswitch.expressions.exact import is_zero, is_zero_on
from lyapswitch.expressions.graph import ONE, ZERO, Expr, Op, linear_form, walk
from lyapswitch.expressions.parser import Requirement
from lyapswitch.obligations.obligation import Obligation
from lyapswitch.obligations.places import Place, inside
from lyapswitch.systems.parts import Mode, Switch
from lyapswitch.systems.problem import Problem


def defined(problem: Problem, needs: Iterable[Requirement], where: Condition = ALWAYS) -> dict[Obligation, Requirement]:
    """For each requirement that its linear structure does not settle, the obligation that it never fails."""
    limits, obligations = problem.limits, {}
    for need in needs:
        box = [Atom(gap) for v, low, high in limits if v.free & need.expr.free for gap in (low - v, v - high)]
        failure = Atom(need.expr, {"nonzero": "==", "positive": "<=", "nonnegative": "<"}[need.kind])  # type: ignore[arg-type]
        for case in where:
            if not contradictory([failure, *case, *box]):
                quantity, atoms = (ONE, (failure, *case)) if need.kind == "nonzero" else (-need.expr, case)
                obligations[Obligation("defined", "", quantity, Place(atoms))] = need
    return obligations


def definedness(problem: Problem) -> dict[Obligation, Requirement]:
    """Conditions are defined all over the domain, dynamics in their mode's `where`, and resets in their guard."""
    obligations = defined(problem, problem.requirements)
    for mode in problem.modes.values():
        obligations |= defined(problem, mode.requirements, closure(mode.where))
    for switch in problem.switches:
        obligations |= defined(problem, switch.requirements, closure(switch.guard))
    return obligations


def rest(problem: Problem, radius: Expr) -> list[Obligation]:
    """A mode or a reset that is not shown to rest at the equilibrium cannot act within that distance of it."""
    ball, obligations = Place(outer=radius), []
    for mode in problem.modes.values():
        if not problem.rests(mode.field):
            obligations += [Obligation("rest", mode.name, ONE, place) for place in ball.cases(closure(mode.where))]
    for switch in problem.switches:
        if switch.reset and not problem.rests(switch.reset):
            places = ball.cases(problem.allowed(switch))
            obligations += [Obligation("rest", switch.source, ONE, place, switch.target) for place in places]
    return obligations


def exits(problem: Problem, dwell: Expr) -> list[Obligation]:
    """Every way out of a mode's `where` meets an allowed switch. A dwell time may forbid any, so then none counts."""
    waits = dwell is not ZERO and not (problem.discrete and dwell is ONE)
    obligations: list[Obligation] = []
    for mode in problem.modes.values():
        if mode.where != ALWAYS:
            switches = [switch for switch in problem.switches if switch.source == mode.name and not waits]
            obligations += (_steps_out if problem.discrete else _flows_out)(problem, mode, switches)
    return obligations


def _sure(problem: Problem, allowed: Condition) -> Condition:
    """A parameter with a range may change just before a switch is needed, so a case that reads one is no help."""
    return tuple(case for case in allowed if not any(atom.expr.free >> problem.n for atom in case))


@functools.lru_cache(maxsize=8)
def _complement(cases: Condition) -> Condition:
    return without(ALWAYS, cases)


def _steps_out(problem: Problem, mode: Mode, switches: Sequence[Switch]) -> Iterator[Obligation]:
    """No step lands in the domain where the mode cannot step again and no switch is allowed."""

    def order(case: Conjunction) -> list[int]:
        """The same for each mode of a piecewise system, which then share the work."""
        return [atom.expr.key for atom in case]

    where = closure(mode.where)
    cases = {*where, *(case for switch in switches for case in _sure(problem, problem.allowed(switch)))}
    nowhere = _complement(tuple(sorted(cases, key=order)))
    start = Place(inside(problem, mode.field), inner=ZERO if problem.rests(mode.field) else None)
    for place in start.cases(both([where, at(nowhere, mode.field)])):
        yield Obligation("exit", mode.name, ONE, place)


def _flows_out(problem: Problem, mode: Mode, switches: Sequence[Switch]) -> Iterator[Obligation]:
    """On each wall, the field points inward wherever no switch would let the motion go on."""
    where = closure(mode.where)
    interiors = tuple(tuple(Atom(a.expr, "<") for a in case) for case in where if all(a.relation != "==" for a in case))
    for case in where:
        near = [s for s in switches if any(not contradictory(case + other) for other in problem.allowed(s))]
        for atom in case:
            outward = _rate(atom.expr, mode)
            if _invariant(mode, atom.expr, outward):
                continue
            wall = (Atom(atom.expr, "=="), *(other for other in case if other is not atom))
            relief = sorted((way for switch in near for way in _ways_on(problem, switch, atom)), key=len)
            through_rest = problem.rests(mode.field) and problem.rests((atom.expr,))
            for place in Place(inner=ZERO if through_rest else None).cases(without((wall,), (*relief, *interiors))):
                yield Obligation("exit", mode.name, ONE if atom.relation == "==" else outward, place)


def _ways_on(problem: Problem, switch: Switch, wall: Atom) -> Condition:
    """Where the switch is a way on from the wall: it jumps, or its target reaches beyond, runs along or turns back."""
    if switch.reset:
        return _sure(problem, problem.allowed(switch))
    target = problem.modes[switch.target]
    below, above = Atom(wall.expr, "<"), Atom(-wall.expr, "<")
    ways = []
    for case in closure(target.where):
        reaches_below, reaches_above = (not contradictory([*case, side]) for side in (below, above))
        motion = ALWAYS
        if not (reaches_above or (reaches_below and wall.relation == "==")):
            outward = _rate(wall.expr, target)
            if not _invariant(target, wall.expr, outward):
                motion = compare(outward, "<") if reaches_below else NEVER
        ways.append(both([_sure(problem, closure(switch.guard)), (case,), motion]))
    return either(ways)


def _rate(wall: Expr, mode: Mode) -> Expr:
    return derivative([wall], dict(enumerate(mode.field)))[0]


def _invariant(mode: Mode, wall: Expr, outward: Expr) -> bool:
    """Whether no trajectory crosses the wall: it is conserved, or is a plane that a Lipschitz field lies in."""
    if is_zero(outward) and not any(node.op in (Op.ABS, Op.POWER) for node in walk([wall])):
        return True
    terms = linear_form(wall)[1]
    if any(term.op is not Op.VARIABLE for term in terms) or any(node.op is Op.POWER for node in walk(mode.field)):
        return False
    return is_zero_on(outward, wall)
