"""The algebra of conditions against evaluation in exact arithmetic, and elimination against an SMT solver."""

import itertools
import operator
import random
from fractions import Fraction

import pytest
import z3

from lyapswitch.core.documents import wrap
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.exact import interpret
from lyapswitch.core.expressions.formulas import ALWAYS, NEVER, Atom, at, both, closure, contradictory, either, without
from lyapswitch.core.expressions.graph import Op, combine, number, variable, walk
from lyapswitch.core.expressions.parser import Parser

X, Y, Z = map(variable, range(3))
SIGNS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, ">": operator.gt, ">=": operator.ge}
GRID = list(itertools.product(map(Fraction, ["-2", "-1", "-1/2", "0", "1", "2"]), repeat=2))
TERMS = {
    "x": lambda x, y: x,
    "y": lambda x, y: y,
    "x + y": lambda x, y: x + y,
    "1": lambda x, y: 1,
    "-1": lambda x, y: -1,
    "0": lambda x, y: 0,
    "x*y": lambda x, y: x * y,
    "x^2": lambda x, y: x**2,
    "abs(x)": lambda x, y: abs(x),
    "abs(abs(y) - 1)": lambda x, y: abs(abs(y) - 1),
    "min(x, 2*y)": lambda x, y: min(x, 2 * y),
    "max(0, y)": lambda x, y: max(0, y),
}


def parse(text):
    return Parser({"x": X, "y": Y, "z": Z}).condition(wrap(text, "test"))


def points_of(condition):
    def meets(atom, point):
        return SIGNS[atom.relation](interpret(atom.expr, None, Fraction, lambda node: point[node.data]), 0)

    return {point for point in GRID if any(all(meets(atom, point) for atom in case) for case in condition)}


def draw(rng, depth):
    """A condition's text, and the points that meet it."""
    if depth == 0:
        (left, right), sign = rng.sample(list(TERMS), 2), rng.choice(list(SIGNS))
        return f"{left} {sign} {right}", {p for p in GRID if SIGNS[sign](TERMS[left](*p), TERMS[right](*p))}
    (a, in_a), (b, in_b) = draw(rng, depth - 1), draw(rng, 0)
    return (f"({a}) and {b}", in_a & in_b) if rng.random() < 0.5 else (f"({a}) or {b}", in_a | in_b)


@pytest.mark.parametrize("seed", range(40))
def test_each_operation_gives_exactly_its_set(seed):
    rng = random.Random(seed)
    (first, in_a), (second, in_b) = draw(rng, seed % 3), draw(rng, 0)
    a, b = parse(first), parse(second)
    assert (points_of(a), points_of(b)) == (in_a, in_b)
    assert points_of(both([a, b])) == in_a & in_b
    assert points_of(either([a, b])) == in_a | in_b
    assert points_of(without(a, b)) == in_a - in_b
    assert points_of(closure(a)) >= in_a
    assert points_of(at(a, [Y, X])) == {(y, x) for x, y in in_a}
    assert at(a, [number(1), number(0)]) == (ALWAYS if (1, 0) in in_a else NEVER)


def test_elimination_agrees_with_an_smt_solver():
    rng, reals, verdicts = random.Random(0), z3.Reals("x y z"), []
    for _ in range(250):
        solver, atoms = z3.SolverFor("QF_LRA"), []
        for _ in range(rng.randint(2, 6)):
            *weights, constant = (rng.choice([-3, -1, 0, 0, 1, 2]) for _ in range(4))
            relation, scale = rng.choice(["<", "<", "<=", "<=", "=="]), Fraction(1, rng.randint(1, 7))
            atoms.append(Atom(combine(zip(weights, (X, Y, Z), strict=True), constant) * scale, relation))
            solver.add(SIGNS[relation](sum(map(operator.mul, weights, reals, strict=True)) + constant, 0))
        verdicts.append(contradictory(atoms))
        assert verdicts[-1] == (solver.check() == z3.unsat)
    assert 50 < sum(verdicts) < 200


def test_strictness_and_signs_of_terms():
    assert parse("x < 0 and x >= 0") == parse("x^2 + abs(y) < z and z <= 0") == NEVER
    assert parse("x <= 0 and x >= 0") == parse("x == 0")
    assert NEVER not in (parse("x*y < z and z <= 0"), parse("x^3 < z <= 0"), parse("0 < x < 1e-300"))


def test_and_binds_tighter_than_or():
    assert points_of(parse("x > 1 or x < 0 and y > 1")) == {(x, y) for x, y in GRID if x > 1 or (x < 0 and y > 1)}


def test_kinks_are_split_while_that_is_cheap_and_the_set_is_the_same_either_way():
    (case,) = parse("max(x, y, x + y, x - y, y - x, 2*x + y, x + 2*y, -x) <= 1")
    assert len(case) == 8 and not any(node.op is Op.ABS for node in walk(atom.expr for atom in case))
    nested = parse("abs(" * 40 + "x" + " - 1)" * 40 + " <= 0.25")
    assert len(nested) == 1 and points_of(nested) == {(x, y) for x, y in GRID if x in (-2, 0, 2)}


def test_a_point_at_which_a_condition_divides_by_zero_is_bad_input():
    with pytest.raises(InputError, match="divides by zero"):
        at(parse("1/(x - 5) <= 1"), [number(5)])
