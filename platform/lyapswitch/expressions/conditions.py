"""Conditions, always as a union of conjunctions of atoms, and exact reasoning on their linear structure."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

from lyapswitch.errors import InputError
from lyapswitch.expressions.graph import Expr, Op, combine, linear_form, never_negative, substitute

MAX_CASES = 512
MAX_ELIMINATION_ROWS = 400
Relation = Literal["<", "<=", "=="]


class Atom(NamedTuple):
    """`expr < 0`, `expr <= 0` or `expr == 0`. Proofs read `<` as `<=`, which only enlarges the set."""

    expr: Expr
    relation: Relation = "<="


Conjunction = tuple[Atom, ...]
Condition = tuple[Conjunction, ...]
ALWAYS: Condition = ((),)
NEVER: Condition = ()


def compare(expr: Expr, relation: Relation) -> Condition:
    """`expr relation 0`, with each outermost abs split into its two cases so that the atoms are smooth."""
    constant, terms = linear_form(expr)
    if not terms:
        return ALWAYS if {"<": constant < 0, "<=": constant <= 0, "==": constant == 0}[relation] else NEVER
    kinks = [term for term in terms if term.op is Op.ABS and term.free]
    if not kinks or len(kinks) > 4:
        lead = next(iter(terms.values()))
        return ((Atom(combine([(1 / (lead if relation == "==" else abs(lead)), expr)]), relation),),)
    kink, weight = kinks[0], terms[kinks[0]]
    inner = kink.args[0]
    cases = [compare(combine([(1, expr), (-weight, kink), (sign * weight, inner)]), relation) for sign in (1, -1)]
    if relation == "==":
        return either([both([cases[0], compare(-inner, "<=")]), both([cases[1], compare(inner, "<=")])])
    return both(cases) if weight > 0 else either(cases)


def either(conditions: Iterable[Condition]) -> Condition:
    cases = tuple(dict.fromkeys(itertools.chain.from_iterable(conditions)))
    if len(cases) > MAX_CASES:
        raise InputError(f"a condition has more than the limit of {MAX_CASES} cases once its `or`s are multiplied out")
    return ALWAYS if () in cases else cases


def both(conditions: Iterable[Condition]) -> Condition:
    """The intersection, less the cases that contradict themselves."""
    result = ALWAYS
    for condition in conditions:
        if result == ALWAYS or condition == ALWAYS:
            result = condition if result == ALWAYS else result
            continue
        joined = (_tidy(left + right) for left in result for right in condition)
        result = either((case,) for case in joined if not contradictory(case))
    return result


def _tidy(atoms: Conjunction) -> Conjunction:
    """Drop repeats, and write `e <= 0 and -e <= 0` as the surface that it is."""
    kept: dict[Atom, None] = {}
    for atom in atoms:
        if atom.relation == "<=" and (mirror := Atom(-atom.expr)) in kept:
            del kept[mirror]
            atom = Atom(atom.expr if next(iter(linear_form(atom.expr)[1].values())) > 0 else mirror.expr, "==")
        kept[atom] = None
    surfaces = {expr for atom in kept if atom.relation == "==" for expr in (atom.expr, -atom.expr)}
    return tuple(atom for atom in kept if atom.relation != "<=" or atom.expr not in surfaces)


def closure(condition: Condition) -> Condition:
    """The condition with every `<` read as `<=`."""
    return either(
        (_tidy(tuple(Atom(expr) if relation == "<" else Atom(expr, relation) for expr, relation in case)),)
        for case in condition
    )


def without(condition: Condition, removed: Condition) -> Condition:
    """The points of `condition` that are not in `removed`."""
    for case in removed:
        failures = [Atom(-expr, "<=" if relation == "<" else "<") for expr, relation in case]
        failures += [Atom(expr, "<") for expr, relation in case if relation == "=="]
        outside = tuple((atom,) for atom in failures)
        condition = either((own,) if contradictory(own + case) else both([(own,), outside]) for own in condition)
    return condition


def at(condition: Condition, point: Sequence[Expr] | Mapping[int, Expr]) -> Condition:
    """The condition with the first variables replaced by `point`."""
    values = point if isinstance(point, Mapping) else dict(enumerate(point))
    return either(
        both(compare(substitute([expr], values)[0], relation) for expr, relation in case) for case in condition
    )


def contradictory(atoms: Iterable[Atom]) -> bool:
    """True only if no point satisfies the atoms: Fourier–Motzkin elimination, with each nonlinear term an unknown."""
    rows: list[tuple[Fraction, dict[Expr, Fraction], bool]] = []
    for expr, relation in atoms:
        rows += [(*linear_form(side), relation == "<") for side in ([expr, -expr] if relation == "==" else [expr])]
    terms = list(dict.fromkeys(term for _, row, _ in rows for term in row))
    rows += [(Fraction(0), {term: Fraction(-1)}, False) for term in terms if never_negative(term)]
    for term in terms:
        above = [row for row in rows if row[1].get(term, 0) > 0]
        below = [row for row in rows if row[1].get(term, 0) < 0]
        rows = [row for row in rows if not row[1].get(term)]
        if len(rows) + len(above) * len(below) > MAX_ELIMINATION_ROWS:
            continue
        for (c, row, strict), (d, other, other_strict) in itertools.product(above, below):
            scale = -row[term] / other[term]
            summed = {key: row.get(key, 0) + scale * other.get(key, 0) for key in row | other}
            rows.append((c + scale * d, summed, strict or other_strict))
    return any(constant > 0 or (constant == 0 and strict) for constant, _, strict in rows)
