"""Obligations on the system alone: its terms are defined, and it cannot get stuck."""

from collections.abc import Iterable, Iterator

from lyapswitch.expressions.calculus import derivative
from lyapswitch.expressions.conditions import (
    ALWAYS,
    NEVER,
    Atom,
    Condition,
    at,
    both,
    closure,
    contradictory,
    either,
    without,
)
from lyapswitch.expressions.exact import is_zero
from lyapswitch.expressions.graph import ONE, ZERO, Expr, Op, linear_form, substitute, walk
from lyapswitch.expressions.parser import Requirement
from lyapswitch.obligations.obligation import Obligation
from lyapswitch.obligations.places import Place, inside
from lyapswitch.systems.parts import Mode
from lyapswitch.systems.problem import Problem


def defined(problem: Problem, needs: Iterable[Requirement], where: Condition = ALWAYS) -> dict[Obligation, Requirement]:
    """For each requirement that its linear structure does not settle, the obligation that it never fails."""
    ranges = [(problem.names[name], low, high) for name, (low, high) in problem.ranges.items()]
    limits = [*zip(problem.y, problem.domain.low, problem.domain.high, strict=True), *ranges]
    obligations = {}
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
            allowed = [problem.allowed(switch) for switch in problem.switches if switch.source == mode.name]
            # A parameter with a range may change just before the switch is needed, so a case that reads one is no help.
            sure = [case for cases in allowed for case in cases if not any(a.expr.free >> problem.n for a in case)]
            relief = NEVER if waits else tuple(sure)
            obligations += (_steps_out if problem.discrete else _flows_out)(problem, mode, relief)
    return obligations


def _steps_out(problem: Problem, mode: Mode, relief: Condition) -> Iterator[Obligation]:
    where = closure(mode.where)
    nowhere = without(ALWAYS, either([where, relief]))
    start = Place(inside(problem, mode.field), inner=ZERO if problem.rests(mode.field) else None)
    for place in start.cases(both([where, at(nowhere, mode.field)])):
        yield Obligation("exit", mode.name, ONE, place)


def _flows_out(problem: Problem, mode: Mode, relief: Condition) -> Iterator[Obligation]:
    where = closure(mode.where)
    interiors = tuple(tuple(Atom(a.expr, "<") for a in case) for case in where if all(a.relation != "==" for a in case))
    for case in where:
        for atom in case:
            (outward,) = derivative([atom.expr], dict(enumerate(mode.field)))
            if _invariant(mode, atom.expr, outward):
                continue
            wall = (Atom(atom.expr, "=="), *(other for other in case if other is not atom))
            through_rest = problem.rests(mode.field) and problem.rests((atom.expr,))
            for place in Place(inner=ZERO if through_rest else None).cases(without((wall,), relief + interiors)):
                yield Obligation("exit", mode.name, ONE if atom.relation == "==" else outward, place)


def _invariant(mode: Mode, wall: Expr, outward: Expr) -> bool:
    """Whether the wall is a plane along which a Lipschitz field lies, so that no trajectory crosses it."""
    terms = linear_form(wall)[1]
    if any(term.op is not Op.VARIABLE for term in terms) or any(node.op is Op.POWER for node in walk(mode.field)):
        return False
    pivot, weight = next(iter(terms.items()))
    try:
        return is_zero(substitute([outward], {pivot.data: pivot - wall / weight})[0])
    except ZeroDivisionError:
        return False
