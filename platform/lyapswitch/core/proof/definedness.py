"""Obligations that each term of a system is defined wherever it is read."""

from collections.abc import Iterable

from lyapswitch.core.expressions.formulas import ALWAYS, Atom, Formula, Relation, closure, contradictory
from lyapswitch.core.expressions.graph import ONE, Vector
from lyapswitch.core.expressions.parser import Requirement
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation

FAILURES: dict[str, Relation] = {"nonzero": "==", "positive": "<=", "nonnegative": "<"}


def defined(system: System, needs: Iterable[Requirement], where: Formula = ALWAYS) -> dict[Obligation, Requirement]:
    """For each requirement that its linear structure does not settle, the obligation that it never fails."""
    limits, obligations = system.limits, {}
    for need in needs:
        box = [Atom(gap) for v, low, high in limits if v.free & need.expr.free for gap in (low - v, v - high)]
        failure = Atom(need.expr, FAILURES[need.kind])
        for case in where:
            if not contradictory([failure, *case, *box]):
                quantity, atoms = (ONE, (failure, *case)) if need.kind == "nonzero" else (-need.expr, case)
                obligations[Obligation("defined", "", quantity, ClosedSet(atoms), literal=True)] = need
    return obligations


def _in_pieces(system: System, needs: Iterable[Requirement], where: Formula) -> dict[Obligation, Requirement]:
    obligations: dict[Obligation, Requirement] = {}
    for need in needs:
        for there, (value,) in system.pieces((need.expr,), where):
            obligations |= defined(system, [need._replace(expr=value)], there)
    return obligations


def definedness(system: System) -> dict[Obligation, Requirement]:
    """Conditions are defined all over the domain, dynamics in their mode's `where`, and resets in their guard."""
    obligations = defined(system, system.requirements)
    for mode in system.modes.values():
        obligations |= _in_pieces(system, mode.requirements, closure(mode.where))
    for switch in system.switches:
        obligations |= _in_pieces(system, switch.requirements, closure(switch.guard))
    return obligations


def defined_after_resets(system: System) -> dict[Obligation, Requirement]:
    """What is read where a reset lands, perhaps outside the domain: the target's `where`, and its step."""
    obligations: dict[Obligation, Requirement] = {}
    for switch in system.switches:
        if switch.reset:
            target = system.modes[switch.target]
            obligations |= defined(system, moved(target.where_requirements, switch.reset), closure(switch.guard))
            if system.discrete:
                obligations |= defined(system, moved(target.requirements, switch.reset), system.allowed(switch))
    return obligations


def moved(needs: Iterable[Requirement], image: Vector) -> list[Requirement]:
    """The requirements at the point where a reset or a step lands."""
    return [need.at(dict(enumerate(image))) for need in needs]
