"""Obligations on the system alone: its terms are defined, and it rests at the equilibrium."""

from collections.abc import Iterable

from lyapswitch.expressions.conditions import (
    ALWAYS,
    Atom,
    Condition,
    closure,
    contradictory,
)
from lyapswitch.expressions.graph import ONE, Expr, substitute
from lyapswitch.expressions.parser import Requirement
from lyapswitch.obligations.obligation import Obligation
from lyapswitch.obligations.places import Place
from lyapswitch.systems.parts import Vector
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


def moved(needs: Iterable[Requirement], image: Vector) -> list[Requirement]:
    """The requirements at the point where a reset or a step lands."""
    return [need._replace(expr=substitute([need.expr], dict(enumerate(image)))[0]) for need in needs]


def defined_after_resets(problem: Problem) -> dict[Obligation, Requirement]:
    """What is read where a reset lands, perhaps outside the domain: the target's `where`, and its step."""
    obligations: dict[Obligation, Requirement] = {}
    for switch in problem.switches:
        if switch.reset:
            target = problem.modes[switch.target]
            obligations |= defined(problem, moved(target.where_requirements, switch.reset), closure(switch.guard))
            if problem.discrete:
                obligations |= defined(problem, moved(target.requirements, switch.reset), problem.allowed(switch))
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
