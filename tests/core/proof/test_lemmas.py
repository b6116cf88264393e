"""Each lemma implies its obligation: where the obligation is false, no lemma can be proved."""

import random
from fractions import Fraction

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.documents import wrap
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ZERO, affine, dot, number
from lyapswitch.core.expressions.parser import Parser
from lyapswitch.core.model.sets import ClosedSet, edge
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.coverage import Search
from lyapswitch.core.proof.lemmas import Translator
from lyapswitch.distributed.dispatch import Dispatcher

MODES = {"only": {"A": -np.eye(3)}}
BALL = ls.Problem(states=["x", "y", "z"], domain={"ball": 1}, modes=MODES)
BOX = BALL.replace(domain={"box": {"x": [-1, 2], "y": [-0.5, 1], "z": [-1, 1]}})
HOLE = ClosedSet(inner=number(0.125))


def parse(text):
    return Parser(BALL.question.system.names).expression(wrap(text, "test"))


def proved(query):
    search = Search(query)
    Dispatcher(workers=0).advance(search, 50_000)
    return search.proved


def by_lemma(quantity, place, problem=BALL):
    return any(
        all(map(proved, lemma))
        for lemma in Translator(problem.question.system).lemmas(Obligation("test", "", quantity, place))
    )


def draw_form(seed):
    root = np.random.default_rng(seed).standard_normal((3, 3))
    matrix = root @ root.T + 0.1 * np.eye(3)
    return matrix, dot(BALL.question.system.y, [affine(row, BALL.question.system.y) for row in matrix])


@pytest.mark.parametrize("seed", range(6))
def test_definiteness_turns_at_the_eigenvalue(seed):
    matrix, form = draw_form(seed)
    least, square = np.linalg.eigvalsh(matrix)[0], dot(BALL.question.system.y, BALL.question.system.y)
    assert by_lemma(number(least * 0.9999) * square - form, HOLE)
    assert not by_lemma(number(least * 1.0001) * square - form, HOLE)
    assert not by_lemma(-form, ClosedSet())  # it is zero at the origin


@pytest.mark.parametrize("seed", range(6))
def test_the_s_procedure_turns_at_the_true_level(seed):
    matrix, form = draw_form(seed)
    least, _, most = np.linalg.eigvalsh(matrix)
    on_face = 1 / np.linalg.inv(matrix)[0, 0]
    for factor in (0.999, 1.001):
        assert by_lemma(number(least * factor) - form, edge(BALL.question.system)[0]) == (factor < 1)
        assert by_lemma(number(on_face * factor) - form, edge(BOX.question.system)[0], BOX) == (factor < 1)
        assert by_lemma(form - number(most * factor / 4), ClosedSet(outer=number(0.5))) == (factor > 1)


@pytest.mark.parametrize(
    ("quantity", "atom"),
    [
        ("0.1 - x^2 - y^2 - z^2", "x^2 + y^2 + z^2 - 0.25"),  # false at the origin, which is in the set
        ("0.5 - x^2 - y^2 - z^2", "(x^2 + y^2 + z^2)/100 - 1"),
        ("x^2 + y^2 + z^2 - 0.5", "1e-3 - x^2 - y^2 - z^2"),
    ],
)
def test_the_multiplier_has_the_right_sign(quantity, atom):
    assert not by_lemma(parse(quantity), ClosedSet((Atom(parse(atom)),)))


@pytest.mark.parametrize(
    "term", ["x^3", "x*y*z*5", "x*(exp(x) - 1)/1.72", "x^2*y^2*3", "-x*sin(y)*2", "x*x*cos(z)", "x*log(1 + 0.7*x)"]
)
def test_matrices_that_depend_on_the_state(term):
    square = dot(BALL.question.system.y, BALL.question.system.y)
    assert by_lemma(parse(term) / 10 - square, HOLE)
    assert not by_lemma(parse(term) * Fraction(14, 10) - square, HOLE)


@pytest.mark.parametrize("seed", range(12))
def test_the_polar_form_covers_every_direction_and_radius(seed):
    rng = random.Random(seed)
    problem = (BOX, BALL)[seed % 2]
    point = np.array([rng.choice([-1, 1]) * rng.uniform(0.1, 0.2) for _ in range(3)])
    point[seed // 2 % 3] = (-0.49, 0.95)[seed // 6]
    offset = [y - number(value) for y, value in zip(problem.question.system.y, point.tolist(), strict=True)]
    quantity, reach = (
        -dot(problem.question.system.y, problem.question.system.y) * dot(offset, offset),
        np.linalg.norm(point),
    )
    for outer, holds in ((None, False), (number(reach * 1.0001), False), (number(reach * 0.7), True)):
        query = Translator(problem.question.system).direct(
            Obligation("test", "", quantity, ClosedSet(inner=ZERO, outer=outer))
        )
        assert query.polar and proved(query) == holds


def test_one_sphere_stands_for_all_only_if_the_set_is_a_cone():
    quantity = parse("x*abs(x) - (y^2 + z^2)/100")
    assert by_lemma(quantity, HOLE.cases(((Atom(parse("x")),),))[0])
    assert not by_lemma(quantity, HOLE.cases(((Atom(parse("x - 0.5")),),))[0])
    assert not by_lemma(quantity, HOLE.cases(((Atom(parse("x^2 - 0.25")), Atom(parse("0.01 - x"))),))[0])
