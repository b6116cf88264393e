"""The expansions' identities, in ball arithmetic: each unknown is the whole of [0, 1]."""

import functools
import itertools
import random
from fractions import Fraction
from types import SimpleNamespace

import pytest
from flint import arb, ctx, fmpq

from lyapswitch.core.documents import wrap
from lyapswitch.core.expressions.exact import interpret, is_zero
from lyapswitch.core.expressions.expansion import Expansion, NoExpansionError
from lyapswitch.core.expressions.graph import Op, dot, variable
from lyapswitch.core.expressions.parser import Parser

X, Y, P, R = map(variable, range(4))
SMOOTH = [
    "sin(x + 2*y)",
    "cos(x - 1) * y",
    "exp(p*x) - 1",
    "log(2 + x*y + y)",
    "tanh(3*x + 0.5)",
    "tanh(x)*tanh(y)",
    "tan(x)",
    "1/(p + x)",
    "(1 + x)^2.5 - (2 - y)^(-1/3)",
    "abs(x - 0.05) + abs(1 + y)",
    "(1 + x + y)^7 - 1",
    "(x + 2)*(y - 3) + 6",
    "sin(exp(x) - cos(y))",
    "1 - cos(x)",
]
KINKED = ["abs(x) + y", "abs(x*y)^0.75 - x^2", "sqrt(x^2 + y^2)", "exp(abs(x)) - 1", "min(x, y)*cos(y)"]


@pytest.fixture(autouse=True)
def precise():
    with ctx.workprec(200):
        yield


def parse(text):
    return Parser({"x": X, "y": Y, "p": P}).expression(wrap(text, "test"))


def ball(value):
    return arb(fmpq(*Fraction(value).as_integer_ratio()))


def value_at(expr, *point):
    functions = {name: getattr(arb, name) for name in ("exp", "log", "sin", "cos", "tanh")}

    def leaf(node):
        return arb(0.5, 0.5) if node.op is Op.UNKNOWN else ball(point[node.data])

    return interpret(expr, SimpleNamespace(pi=arb.pi(), **functions), ball, leaf)


def draw_points(seed):
    rng = random.Random(seed)
    for size in (0.2, 0.2, 0.2, 0.02, 0.02, 1e-3, 1e-6):
        yield Fraction(rng.uniform(-size, size)), Fraction(rng.uniform(-size, size)), Fraction(rng.uniform(1, 2)), size


def assert_encloses(wide, true, tolerance):
    assert wide.overlaps(true) and wide.rad() < tolerance and true.rad() < 1e-40


@pytest.mark.parametrize("text", SMOOTH)
def test_secant(text):
    expansion, expr = Expansion(2, R), parse(text)
    secant = expansion.secant(expr)
    rebuilt = expansion.origin(expr) + dot(list(secant.values()), list(map(variable, secant)))
    for *point, size in draw_points(text):
        assert_encloses(value_at(rebuilt, *point), value_at(expr, *point), 1000 * size**4)


@pytest.mark.parametrize("text", SMOOTH + KINKED)
@pytest.mark.parametrize("centred", [False, True])
def test_leading_form(text, centred):
    expansion, expr = Expansion(2, R), parse(text)
    expr = expr - expansion.origin(expr) if centred else expr
    order, form = expansion.leading(expr)
    assert order > 0 or not centred
    for x, y, p, size in draw_points(text):
        r = Fraction(size)
        scaled = value_at(form, x / r, y / r, p, r) * ball(r) ** ball(order)
        assert_encloses(scaled, value_at(expr, x, y, p), 1000 * size**4)


@pytest.mark.parametrize(("left", "right"), list(itertools.pairwise(SMOOTH)))
def test_matrix_form(left, right):
    expansion = Expansion(2, R)
    a, b = (parse(text) - expansion.origin(parse(text)) for text in (left, right))
    expr = parse("2 + sin(y)") * (parse("exp(x)") * (a * b) - 3 * X * Y) + P * (Y * b)
    matrix = expansion.matrix(expr)
    assert matrix[0][1] is matrix[1][0]
    rebuilt = dot([X, Y], [dot(row, [X, Y]) for row in matrix])
    for *point, size in draw_points(left):
        assert_encloses(value_at(rebuilt, *point), value_at(expr, *point), 1e4 * size**5)


@pytest.mark.parametrize(
    "text", ["x", "x^2 + 1e-20", "x^2 + 1e-20*y", "x*abs(y)", "x*(x + 1e-20)", "x*log(1 + y^2) + x*sqrt(y^2)"]
)
def test_no_matrix_unless_it_vanishes_twice(text):
    expansion = Expansion(2, R)
    with pytest.raises(NoExpansionError):
        expansion.matrix(parse(text))


@pytest.mark.parametrize(("text", "order"), [("x^2*y - y^3", 3), ("abs(x)^0.5*y", 1.5), ("sqrt(x^2 + p*y^2)", 1)])
def test_a_homogeneous_expression_has_no_radius(text, order):
    found, form = Expansion(2, R).leading(parse(text))
    assert found == order and not form.free & R.free


def test_shared_and_deep_graphs_are_expanded_once():
    shared = functools.reduce(lambda e, _: e * e, range(40), parse("cos(x)"))
    deep = functools.reduce(lambda e, _: e * parse("cos(y)"), range(3000), X * X)
    assert Expansion(2, R).leading(shared - 1)[0] == 1
    assert Expansion(2, R).matrix(deep)[0][0].free == 0b10


@pytest.mark.parametrize(
    ("text", "zero"),
    [
        ("(x + 1)^2 - x^2 - 2*x - 1", True),
        ("1/(1 + x^2) + x^2/(1 + x^2) - 1", True),
        ("sqrt(8) - 2*sqrt(2)", True),
        ("sqrt(x^2) - x", False),
        ("abs(x) - x", False),
        ("max(x - 5, 0)", False),
        ("1e-300*x", False),
        ("exp(-exp(exp(100)))", False),
        ("tanh(100) - 1", False),
        ("abs(cos(1e-200) - 1) - (cos(1e-200) - 1)", False),
    ],
)
def test_zero_is_never_a_matter_of_tolerance(text, zero):
    assert is_zero(parse(text)) == zero
