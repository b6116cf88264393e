"""Formulas, always as a union of conjunctions of atoms, and exact reasoning on their linear structure."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple, NoReturn

from lyapswitch.core.deadline import check_time
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr, Op, combine, linear_form, never_negative, substitute, walk

MAX_CASES = 512
MAX_PAIRS = 8 * MAX_CASES
MAX_ATOMS = 512
MAX_SPLITS = 24
MAX_ELIMINATION_ROWS = 200
Relation = Literal["<", "<=", "=="]


class Atom(NamedTuple):
    """`expr < 0`, `expr <= 0` or `expr == 0`. Proofs read `<` as `<=`, which only enlarges the set."""

    expr: Expr
    relation: Relation = "<="


Conjunction = tuple[Atom, ...]
Formula = tuple[Conjunction, ...]
ALWAYS: Formula = ((),)
NEVER: Formula = ()


def compare(expr: Expr, relation: Relation) -> Formula:
    """`expr relation 0`. Unless there are too many, each abs is split into its two cases so that atoms are smooth."""
    try:
        return _split(expr, relation, itertools.count(1))
    except InputError:
        return ((Atom(expr, relation),),)


def _split(expr: Expr, relation: Relation, splits: Iterator[int]) -> Formula:
    constant, terms = linear_form(expr)
    if not terms:
        return ALWAYS if {"<": constant < 0, "<=": constant <= 0, "==": constant == 0}[relation] else NEVER
    kinks = [term for term in terms if term.op is Op.ABS and term.free]
    if not kinks:
        lead = next(iter(terms.values()))
        return ((Atom(combine([(1 / (lead if relation == "==" else abs(lead)), expr)]), relation),),)
    if next(splits) > MAX_SPLITS:
        _too_large()
    unions = [kink for kink in kinks if terms[kink] < 0]  # these first, or their cases would multiply
    kink = walk(unions or kinks)[-1]  # one that is inside no other of them
    weight, inner = terms[kink], kink.args[0]
    cases = [_split(expr - weight * kink + sign * weight * inner, relation, splits) for sign in (1, -1)]
    if relation == "==":
        return either([both([cases[0], compare(-inner, "<=")]), both([cases[1], compare(inner, "<=")])])
    return both(cases) if weight > 0 else either(cases)


def _too_large() -> NoReturn:
    raise InputError(
        f"a condition is past the limit of {MAX_CASES} cases of {MAX_ATOMS} comparisons, its `or`s multiplied out"
    )


def either(formulas: Iterable[Formula]) -> Formula:
    """The union."""
    cases: dict[Conjunction, None] = {}
    for case in itertools.chain.from_iterable(formulas):
        cases[case] = None
        if len(cases) > MAX_CASES or len(case) > MAX_ATOMS:
            _too_large()
    return ALWAYS if () in cases else tuple(cases)


def both(formulas: Iterable[Formula]) -> Formula:
    """The intersection, less the cases that contradict themselves."""
    result = ALWAYS
    for formula in formulas:
        if result == ALWAYS or formula == ALWAYS:
            result = formula if result == ALWAYS else result
            continue
        if len(result) * len(formula) > MAX_PAIRS:
            _too_large()
        joined = (left + right for left in result for right in formula)
        result = either((_tidy(case),) for case in joined if not contradictory(case))
    return result


_negated = functools.lru_cache(maxsize=4096)(Expr.__neg__)
_never_negative = functools.lru_cache(maxsize=4096)(never_negative)


@functools.lru_cache(maxsize=4096)
def oriented(expr: Expr) -> tuple[Expr, int]:
    """The one expression that stands for both `expr` and `−expr`, and the sign that turns it into `expr`."""
    return (expr, 1) if next(iter(linear_form(expr)[1].values()), 1) > 0 else (-expr, -1)


def _tidy(atoms: Conjunction) -> Conjunction:
    """Drop repeats, and write `e <= 0 and -e <= 0` as the surface that it is."""
    kept: dict[Atom, None] = {}
    for atom in atoms:
        if atom.relation == "<=" and (mirror := Atom(_negated(atom.expr))) in kept:
            del kept[mirror]
            atom = Atom(oriented(atom.expr)[0], "==")
        kept[atom] = None
    surfaces = {expr for atom in kept if atom.relation == "==" for expr in (atom.expr, _negated(atom.expr))}
    return tuple(atom for atom in kept if atom.relation != "<=" or atom.expr not in surfaces)


def closure(formula: Formula) -> Formula:
    """The formula with every `<` read as `<=`."""
    return either((closed(case),) for case in formula)


def closed(case: Conjunction) -> Conjunction:
    return _tidy(tuple(Atom(expr) if relation == "<" else Atom(expr, relation) for expr, relation in case))


def for_some_values(formula: Formula, n: int) -> Formula:
    """At least the values of the first n variables at which the formula holds for some values of the others."""
    return either((tuple(atom for atom in case if not atom.expr.free >> n),) for case in formula)


def without(formula: Formula, removed: Formula) -> Formula:
    """The points of `formula` that are not in `removed`, cut by the first atom that fails so that cases stay few."""
    for case in removed:
        outside = tuple((*case[:k], failure) for k, atom in enumerate(case) for failure in _failures(atom))
        formula = either((own,) if contradictory(own + case) else both([(own,), outside]) for own in formula)
    return formula


def _failures(atom: Atom) -> list[Atom]:
    expr, relation = atom
    if relation == "==":
        return [Atom(_negated(expr), "<"), Atom(expr, "<")]
    return [Atom(_negated(expr), "<=" if relation == "<" else "<")]


def at(formula: Formula, point: Sequence[Expr] | Mapping[int, Expr]) -> Formula:
    """The formula with the first variables replaced by `point`."""
    values = point if isinstance(point, Mapping) else dict(enumerate(point))
    try:
        return either(
            both(compare(substitute([expr], values)[0], relation) for expr, relation in case) for case in formula
        )
    except ZeroDivisionError:
        raise InputError("a `where` divides by zero at the point where a reset or a step lands") from None


_Weights = frozenset[tuple[Expr, int]]
_Rows = dict[_Weights, tuple[Fraction, bool]]  # Σ weight · term + constant is at most, or if strict under, zero


def _row(weights: Mapping[Expr, int], constant: Fraction) -> tuple[_Weights, Fraction]:
    """Scaled so that parallel rows have equal weights."""
    common = math.gcd(*weights.values()) or 1
    return frozenset((term, w // common) for term, w in weights.items() if w), constant / common


@functools.lru_cache(maxsize=4096)
def _row_of(expr: Expr) -> tuple[_Weights, Fraction]:
    constant, terms = linear_form(expr)
    scale = math.lcm(*(weight.denominator for weight in terms.values()))
    return _row({term: int(weight * scale) for term, weight in terms.items()}, constant * scale)


def _keep(rows: _Rows, weights: _Weights, constant: Fraction, strict: bool) -> None:
    if weights not in rows or rows[weights] < (constant, strict):
        rows[weights] = constant, strict


def contradictory(atoms: Iterable[Atom]) -> bool:
    """True only if no point satisfies the atoms: Fourier–Motzkin elimination, with each nonlinear term an unknown."""
    check_time()
    rows: _Rows = {}
    terms: dict[Expr, None] = {}
    for expr, relation in atoms:
        terms |= dict.fromkeys(expr.args if expr.op is Op.SUM else [expr])
        for side in (expr, _negated(expr)) if relation == "==" else (expr,):
            _keep(rows, *_row_of(side), relation == "<")
    for term in terms:
        if _never_negative(term):
            _keep(rows, frozenset([(term, -1)]), Fraction(0), False)
        taken = [(row, *rows.pop(weights)) for weights in list(rows) if term in (row := dict(weights))]
        above, below = ([row for row in taken if sign * row[0][term] > 0] for sign in (1, -1))
        if len(rows) + len(above) * len(below) > MAX_ELIMINATION_ROWS:
            continue  # dropping rows only enlarges the set
        for (row, c, strict), (other, d, other_strict) in itertools.product(above, below):
            p, q = -other[term], row[term]
            summed = {key: p * row.get(key, 0) + q * other.get(key, 0) for key in row | other}
            _keep(rows, *_row(summed, p * c + q * d), strict or other_strict)
    constant, strict = rows.get(frozenset(), (Fraction(0), False))
    return constant > 0 or (constant == 0 and strict)
