"""The conditions on barriers and ranking functions. docs/safety.md has the lemmas that they serve."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.formulas import ALWAYS, Atom, Conjunction, Formula, both, closed, contradictory
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, Vector, apply, substitute
from lyapswitch.core.expressions.polynomials import is_polynomial
from lyapswitch.core.model.sets import ClosedSet, inside
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import Flow, FunctionAssignment, Move, Site
from lyapswitch.core.proof.boundary import outward_rate
from lyapswitch.core.proof.conditions import Condition, Obligation, Premise, Term
from lyapswitch.core.proof.continuation import continuation
from lyapswitch.core.proof.family import Family
from lyapswitch.core.proof.walls import outflow, outleaps

Part = Site | Flow | Move
WHOLE = ClosedSet()


def _possible(system: System, case: Conjunction) -> bool:
    """False only if no state of the domain meets the case, its strict inequalities read as they are written."""
    limits = [Atom(gap) for value, low, high in system.limits[system.n :] for gap in (low - value, value - high)]
    return not contradictory([*case, *inside(system, system.y), *limits])


def _after(case: Conjunction, image: Vector) -> Conjunction:
    values = substitute([atom.expr for atom in case], dict(enumerate(image)))
    return tuple(atom._replace(expr=value) for atom, value in zip(case, values, strict=True))


@dataclass(frozen=True, eq=False)
class Scope:
    """The states that matter to a claim: those at which `formula` holds and each of the `bounds` is at most zero."""

    assignment: FunctionAssignment
    formula: Formula = ALWAYS
    bounds: tuple[Callable[[Part], Expr], ...] = ()

    @property
    def system(self) -> System:
        return self.assignment.system

    def within(self, family: Family, sign: int = 1) -> Scope:
        """The part in which the family's functions are at most zero, or with the sign −1 at least zero."""
        return replace(self, bounds=(*self.bounds, lambda part: sign * part.present.value(family.functions)))

    def within_all(self, families: Iterable[Family]) -> Scope:
        return functools.reduce(Scope.within, families, self)

    def where(self, formula: Formula) -> Scope:
        return replace(self, formula=both([self.formula, formula]))

    def cases(self, part: Part) -> list[Conjunction]:
        """Where the part is allowed and `formula` holds."""
        return [case for case in both([part.allowed, self.formula]) if _possible(self.system, case)]

    def conditions(
        self, name: str, part: Part, terms: Sequence[Term], offset: Expr | int = 0, level: str = ""
    ) -> list[Condition]:
        """Σ terms + offset < 0 in the scope; with a `level`, only where the unknown function is `<=` or `==` zero.

        Of a move, this is asked only where it keeps to the domain and lands where `formula` holds.
        """
        cases = self.cases(part)
        if isinstance(part, Move) and part.images:
            stays = tuple(atom for image in part.images for atom in inside(self.system, image))
            landings = [_after(case, part.images[-1]) + stays for case in self.formula]
            cases = [case + landing for case in cases for landing in landings if _possible(self.system, case + landing)]
        return [self.condition(name, part, WHOLE, case, terms, ONE * offset, level) for case in cases]

    def condition(
        self,
        name: str,
        part: Part,
        base: ClosedSet,
        case: Conjunction,
        terms: Sequence[Term],
        offset: Expr = ZERO,
        level: str = "",
    ) -> Condition:
        """The same on the closure of one case, within `base`."""
        (where,) = base.cases((closed(case) + tuple(Atom(bound(part)) for bound in self.bounds),))
        premises = (Premise((part.present,), relation="==" if level == "==" else "<="),) if level else ()
        target = part.target if isinstance(part, Move) else None
        return Condition(name, part.mode, where, part.present, tuple(terms), offset, target, premises)


def signed(name: str, scope: Scope, sites: Iterable[Part], sign: int, offset: Expr | int = 0) -> list[Condition]:
    """sign · B + offset < 0 at those sites, all over the scope."""
    return [c for site in sites for c in scope.conditions(name, site, [site.present.times(sign)], offset)]


def stands_still(part: Flow | Move) -> bool:
    """Whether it is a flow or a step that changes neither the state, nor its clock, nor the function."""
    if isinstance(part, Flow):
        return part.rate.direction is not None and all(speed is ZERO for speed in part.rate.direction)
    return part.target is None and part.landing == part.present


def invariance(scope: Scope) -> list[Condition]:
    """B falls along each flow where it is zero, and is negative after each move from where it is not positive."""
    assignment, conditions = scope.assignment, []
    for flow in assignment.flows:
        if not stands_still(flow):
            conditions += scope.conditions("barrier", flow, [flow.rate], level="==")
    for move in assignment.moves:
        if not stands_still(move):
            name = "step" if move.target is None else "switch"
            conditions += scope.conditions(name, move, [move.landing], level="<=")
    return conditions


def unless_conserved(family: Family, conditions: Iterable[Condition]) -> list[Obligation]:
    """The obligations of a fence, less those of each flow and move that exact algebra shows to leave it unchanged.

    Only a polynomial is spared: algebra overlooks the poles at which a function such as atan(x) + atan(1/x) jumps.
    """

    def conserves(condition: Condition) -> bool:
        of_invariance = bool(condition.premises)  # the others, on the initial set, are asked at every level
        if not of_invariance or family.functions[condition.present.function].opaque:
            return False
        (ahead,) = condition.terms
        value = condition.present.value(family.functions)
        return is_polynomial(value) and is_zero(ahead.value(family.functions) - (ZERO if ahead.direction else value))

    return family.obligations(condition for condition in conditions if not conserves(condition))


def confinement(scope: Scope) -> list[Condition]:
    """B is positive wherever a flow or a move may leave the domain.

    A mode's `where` may hold a motion back from a wall. The scope never does, even if one of its cases ends there.
    """
    system, conditions = scope.system, []
    for flow in scope.assignment.flows:
        for case in scope.formula:
            for side in outflow(system, flow.field, flow.allowed, case):
                conditions.append(scope.condition("edge", flow, side, case, [-flow.present]))
    for move in scope.assignment.moves:
        for part in (part for image in move.images for part in outleaps(system, image, tuple(scope.cases(move)))):
            conditions.append(scope.condition("stay", move, part, (), [-move.present]))
    return conditions


def enclosure(whole: Scope, sides: Conjunction) -> Iterator[Condition]:
    """Where B ≤ 0, no flow and no move leaves the set that these inequalities bound.

    A side needs no condition if the mode's `where` ends there, or if exact algebra shows that it is never crossed.
    """
    system, scope = whole.system, whole.where((sides,))
    for flow, side in itertools.product(scope.assignment.flows, sides):
        rate = outward_rate(replace(system.modes[flow.mode], field=flow.field), side)
        if rate is not None and not all(contradictory([Atom(-side.expr, "<"), *case]) for case in flow.allowed):
            for case in scope.cases(flow):
                yield scope.condition("remain", flow, WHOLE, (Atom(side.expr, "=="), *case), (), rate, "<=")
    for move in scope.assignment.moves:
        for case, side in itertools.product(scope.cases(move), _after(sides, move.images[-1]) if move.images else ()):
            if _possible(system, (Atom(-side.expr, "<"), *case)):
                yield scope.condition("remain", move, WHOLE, case, (), side.expr, "<=")


def lasting(scope: Scope) -> list[Condition]:
    """Every motion goes on. In continuous time each obligation concerns one state, so it is needed only where B ≤ 0."""
    assignment, system, conditions = scope.assignment, scope.system, []
    for needed in continuation(system, assignment.dwell):
        sites = [site for site in assignment.sites if site.mode == needed.mode]
        read = needed.quantity.free | sum({atom.expr.free & system.clock.free for atom in needed.where.atoms})
        if system.discrete or not sites or needed.where.inner is not None or read & system.clock.free:
            present = assignment.sites[0].present
            conditions.append(Condition(needed.condition, needed.mode, needed.where, present, (), needed.quantity))
            continue
        for site in sites:
            for case in scope.formula:
                conditions.append(
                    scope.condition(needed.condition, site, needed.where, case, (), needed.quantity, "<=")
                )
    return conditions


def ranking(scope: Scope, rate: Expr) -> list[Condition]:
    """In the scope W is above 1, shrinks at that exponential rate, and falls at each switch that changes it."""
    assignment = scope.assignment
    conditions = signed("positive", scope, assignment.sites, -1, 1)
    for flow in assignment.flows:
        conditions += scope.conditions("progress", flow, [flow.rate, flow.present.times(rate)])
    factor = apply(Op.EXP, -rate) if scope.system.discrete else ONE
    for move in assignment.moves:
        conditions += scope.conditions("progress", move, [move.landing, move.present.times(-factor)])
    return list(dict.fromkeys(conditions))
