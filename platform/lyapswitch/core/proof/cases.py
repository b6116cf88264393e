"""A condition on a maximum of functions, as an obligation for each choice of the pieces that attain it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.formulas import Atom, Conjunction
from lyapswitch.core.expressions.graph import ONE, Expr, total
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.maximum import Maximum
from lyapswitch.core.proof.conditions import Condition, Obligation, Term


class Case(NamedTuple):
    """At each point, some case's `atoms` hold, the term is the least of its `values`, and V is its `height`."""

    values: list[Expr]
    atoms: Conjunction = ()
    height: Expr | None = None


def by_cases(condition: Condition, functions: Sequence[Function]) -> list[Obligation]:
    """In each case the condition fails only where all its sums are ≥ 0."""
    obligations = []
    for number, cases in enumerate(itertools.product(*(cases_of(term, functions) for term in condition.terms))):
        check_time()
        sums = [total([condition.offset, *values]) for values in itertools.product(*(case.values for case in cases))]
        quantity = sums.pop(number % len(sums))  # any will do, and a piece's own change is the quickest to prove
        atoms = [*(atom for case in cases for atom in case.atoms), *(Atom(-value) for value in sums)]
        known = {(term.function, term.point): case.height for term, case in zip(condition.terms, cases, strict=True)}
        for terms, offset, relation in condition.premises:
            if relation == "<=" and len(terms) == 1 and terms[0].weight is ONE and not terms[0].direction:
                first, *others = _heights(terms[0], functions)  # the first, a quadratic form, gives the boxes' axes
                height = known.get((terms[0].function, terms[0].point))
                atoms += [Atom(piece + offset) for piece in (*(others if height is None else [height]), first)]
            else:
                atoms.append(Atom(total([offset, *(term.value(functions) for term in terms)]), relation))
        (where,) = condition.where.cases((tuple(atoms),))
        obligations.append(
            Obligation(condition.name, condition.mode, quantity, where, condition.target, True, condition.strict)
        )
    return obligations


def _heights(term: Term, functions: Sequence[Function]) -> list[Expr]:
    """The pieces of a `Maximum` at the point. Any other function is its own one piece."""
    function = functions[term.function]
    return function.heights(term.point) if isinstance(function, Maximum) else [function.value(term.point)]


def cases_of(term: Term, functions: Sequence[Function]) -> list[Case]:
    """Along a motion, a maximum changes at almost every time at the rate of a piece that attains it."""
    function = functions[term.function]
    if not isinstance(function, Maximum):
        return [Case([term.value(functions)])]
    if not term.direction and term.weight.rational is not None:
        values = [term.weight * height for height in function.heights(term.point)]
        return [Case([value]) for value in values] if term.weight.rational > 0 else [Case(values)]
    cases = []
    for cell in function.cells:
        heights, inside = function.heights(term.point, cell), function.inside(term.point, cell)
        values = function.rates(term.point, term.direction, cell) if term.direction else heights
        for value, own in zip(values, heights, strict=True):
            others = (Atom(other - own) for other in heights if other is not own)
            cases.append(Case([term.weight * value], (*inside, *others), own))
    return cases
