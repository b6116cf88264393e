"""Taylor models, as the search computes them, against mpmath. The oracle shares no code with the product."""

import itertools
import math
import operator
import random
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from mpmath import mpf

from lyapswitch.core.arithmetic.elementary import ERROR
from lyapswitch.core.arithmetic.simd import ALIGNMENT, WIDTH
from lyapswitch.core.documents import wrap
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.graph import ONE, Op, apply, number, total, variable
from lyapswitch.core.expressions.parser import Parser
from lyapswitch.core.functions.network import Network
from lyapswitch.core.functions.polynomial import Polynomial, Quadratic
from lyapswitch.core.taylor import branching
from lyapswitch.core.taylor.tape import Tape, bounds

BOXES = 16
X, Y, Z = map(variable, range(3))


@pytest.fixture(autouse=True)
def precise():
    with mpmath.workprec(500):
        yield


def parse(text):
    return Parser({"x": X, "y": Y, "z": Z}).expression(wrap(text, "test"))


def models(expr, boxes, beside=()):
    """The rows of the model over each box, read from the search's memory after a batch."""
    tape, rows = Tape([expr, *beside], boxes=True), []
    n, ends = tape.sides, boxes[:, :, tape.variables].reshape(len(boxes), -1)
    for first in range(0, len(boxes), WIDTH):
        batch, stack, memory = ends[first : first + WIDTH], np.zeros((8 * WIDTH, 2 * n + 2)), tape.memory()
        stack[: len(batch), : 2 * n] = batch[::-1]
        fixed = *tape.program, tape.kept, tape.outputs, np.ones(len(tape.outputs), bool), memory, np.ones(n)
        branching.explore(*fixed, stack, len(batch), 1, np.zeros(4, np.int64), np.zeros((branching.CELLS, n + 1)))
        start = -memory.ctypes.data % ALIGNMENT // 8 + tape.outputs[0] * WIDTH
        rows += list(memory[start : start + WIDTH * ((n + 1) * (n + 2) // 2 + 1)].reshape(-1, WIDTH).T[: len(batch)])
    return tape.variables, np.array(rows)


def held(expr, truth, boxes, rng, strict=False, beside=()):
    """Assert that each finite model holds the truth, at corners and within. Returns how many were finite.

    `truth` raises ArithmeticError where it is undefined; if `strict`, the model must then not be finite.
    """
    variables, rows = models(expr, boxes, beside)
    finite = np.isfinite(rows).all(axis=1)
    for (low, high), (*coefficients, remainder) in zip(boxes[finite].tolist(), rows[finite].tolist(), strict=True):
        for trial in range(6):
            inner = [-1, -0.5, 0.5, 1, rng.uniform(-1, 1), 0]
            e = [(-1) ** trial if trial < 2 else rng.choice(inner) for _ in low]
            point = [(mpf(a) * (1 - mpf(t)) + mpf(b) * (1 + mpf(t))) / 2 for a, b, t in zip(low, high, e, strict=True)]
            monomials = itertools.combinations_with_replacement([mpf(1), *(mpf(e[i]) for i in variables)], 2)
            polynomial = mpmath.fdot(coefficients, [a * b for a, b in monomials])
            try:
                value = truth(*point)
            except ArithmeticError:
                assert not strict, (low, high)
                continue
            assert abs(value - polynomial) <= remainder, (low, high, e)
    return int(finite.sum())


def draw_boxes(rng, n, wild):
    """Sides from zero width to 1e300, centred anywhere from zero and the subnormals to 1e300."""

    def side():
        span = rng.choice([(-2, 1), (-12, 3), (-322, 300), (2.7, 2.9)]) if wild else (-1.5, 0.5)
        centre = rng.choice([1, 1, 1, -1, -1, 0]) * 10 ** rng.uniform(*span)
        widths = [0, abs(centre) * 10 ** rng.uniform(-17, 0), 10 ** rng.uniform(-4, 0.5), 10 ** rng.uniform(*span)]
        radius = rng.choice([*widths, abs(centre)])
        return centre - radius, centre + radius

    return np.array([[side() for _ in range(n)] for _ in range(BOXES)]).transpose(0, 2, 1)


def real(function, condition):
    def checked(x):
        if not condition(x):
            raise ArithmeticError
        return function(x)

    return checked


def power(p):
    p = Fraction(p)
    return real(lambda x: max(x, mpf(0)) ** (mpf(p.numerator) / p.denominator), lambda x: p > 0 or x > 0)


exp, log = real(mpmath.exp, lambda x: x < 1e4), real(mpmath.log, lambda x: x > 0)
FUNCTIONS = {
    "exp({})": exp,
    "log({})": log,
    "sin({})": mpmath.sin,
    "cos({})": mpmath.cos,
    "tan({})": mpmath.tan,
    "tanh({})": mpmath.tanh,
    "atan({})": mpmath.atan,
    "abs({})": abs,
    "1/({})": lambda x: 1 / x,
    "({})^2": lambda x: x**2,
    "({})^7": lambda x: x**7,
    "({})^-3": lambda x: x**-3,
    "sqrt({})": power("1/2"),
    **{f"({{}})^({p})": power(p) for p in ("1/3", "5/2", "-1/2", "-7/3", "199/2", "1/1000")},
}
UNWRITTEN = {"SECH2": lambda x: mpmath.sech(x) ** 2, "ERF": mpmath.erf}  # no text names these
BINARY = {
    "({}) + ({})": operator.add,
    "({}) - ({})": operator.sub,
    "({}) * ({})": operator.mul,
    "({}) / ({})": operator.truediv,
    "min({}, {})": min,
    "max({}, {})": max,
}


@pytest.mark.parametrize("form", [*FUNCTIONS, *UNWRITTEN])
def test_each_function(form):
    rng = random.Random(form)
    if form in UNWRITTEN:
        make, function = lambda text: apply(Op[form], parse(text)), UNWRITTEN[form]
    else:
        make, function = lambda text: parse(form.format(text)), FUNCTIONS[form]
    plain = sum(held(make("x"), function, draw_boxes(rng, 1, k % 2), rng, strict=True) for k in range(12))
    curved = make("x*y + x^3/3 + 1"), lambda x, y: function(x * y + x**3 / 3 + 1)
    assert plain > 40
    assert sum(held(*curved, draw_boxes(rng, 2, False), rng, strict=True) for _ in range(4)) > 20


@pytest.mark.parametrize("form", BINARY)
def test_each_operator(form):
    rng, expr = random.Random(form), parse(form.format("x/3", "0.1*y"))
    boxes = (draw_boxes(rng, 2, k % 2) for k in range(16))
    assert sum(held(expr, lambda x, y: BINARY[form](x / 3, y / 10), box, rng, strict=True) for box in boxes) > 100


def draw_expression(rng, depth):
    """Its text, and the function that the text means."""
    if depth == 0:
        text = rng.choice([*"xyzxyzxyz", "pi", "0.1", "3", "1e-30", "12345.678"])
        if text in "xyz":
            return text, lambda *point: point["xyz".index(text)]
        return text, lambda *point: +mpmath.pi if text == "pi" else mpf(text)
    forms = BINARY if rng.random() < 0.55 else FUNCTIONS
    form = rng.choice(list(forms))
    parts = [draw_expression(rng, rng.randrange(depth) if k else depth - 1) for k in range(form.count("{}"))]
    return form.format(*(text for text, _ in parts)), lambda *point: forms[form](*(part(*point) for _, part in parts))


@pytest.mark.parametrize("seed", range(4))
def test_compound_expressions(seed):
    rng, finite = random.Random(seed), 0
    for k in range(40):
        text, truth = draw_expression(rng, rng.randint(2, 5))
        try:
            expr = parse(text)
        except InputError:
            continue
        finite += held(expr, truth, draw_boxes(rng, 3, k % 4 == 0), rng)
    assert finite > 200


@pytest.mark.parametrize("form", [form for form in FUNCTIONS if "199" not in form])
def test_derivatives(form):
    rng, function = random.Random(form), FUNCTIONS[form]
    (rate,) = derivative([parse(form.format("x^2 + 0.3"))], {0: Y})
    boxes = draw_boxes(rng, 2, False)
    assert held(rate, lambda x, y: y * slope(lambda t: function((x + t) ** 2 + mpf("0.3"))), boxes, rng) > 5


def slope(function):
    step = mpf(2) ** -120
    return (function(step) - function(-step)) / (2 * step)


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("x + 0.1", lambda x, y: x + mpf("0.1")),
        ("1e-400*x*y", lambda x, y: mpf("1e-400") * x * y),
        ("1e-320*x + 1e300*y", lambda x, y: mpf("1e-320") * x + mpf("1e300") * y),
        ("(x*y)*(x*y)*1e300", lambda x, y: (x * y) ** 2 * mpf("1e300")),
        ("exp(-x*x)*y^2", lambda x, y: exp(-x * x) * y**2),
        ("(x + 1e16)*y - 1e16*y", lambda x, y: x * y),
    ],
)
def test_underflow_overflow_and_cancellation(text, truth):
    rng = random.Random(text)
    with mpmath.workprec(2500):
        assert sum(held(parse(text), truth, draw_boxes(rng, 2, True), rng, strict=True) for _ in range(8)) > 40


@pytest.mark.parametrize(
    ("hidden", "clocked", "gain"), [([16], 0, 1), ([18, 17], 0, 1), ([6, 5], 0, 1), ([4, 4, 3], 1, 1), ([8], 1, 30)]
)
def test_networks_and_their_rates(hidden, clocked, gain):
    rng, normal = random.Random(len(hidden)), np.random.default_rng(gain).standard_normal
    sizes = [2 + clocked, *hidden, 1]
    weights = [gain * normal((rows, columns)) for columns, rows in itertools.pairwise(sizes)]
    biases = [normal(rows) for rows in sizes[1:]]

    def perceptron(signal):
        for layer, bias in zip(weights, biases, strict=True):
            sums = [mpmath.fdot(row, signal) + b for row, b in zip(layer.tolist(), bias.tolist(), strict=True)]
            signal = list(map(mpmath.tanh, sums))
        return sums[0]

    def value(x, y, s):
        return perceptron([x, y, s]) - perceptron([0, 0, s])

    check_function(Network(weights, biases, 2), value, rng)


def check_function(function, value, rng):
    def rate(x, y, s):
        return slope(lambda t: value(x + t * y, y - t * (mpmath.sin(x) + y / 10), s + t / 3))

    field = (Y, parse("-sin(x) - y/10"), ONE / 3)
    for expr, truth in ((function.value((X, Y, Z)), value), (function.rate((X, Y, Z), field), rate)):
        assert held(expr, truth, draw_boxes(rng, 3, False), rng) == BOXES
        assert held(expr, truth, draw_boxes(rng, 3, True), rng) > 2


def draw_circuit(rng, n, signs):
    """Nodes that share their arguments, and the function that gives their exact values at a point."""
    steps = []
    for count in range(n, n + rng.randint(2, 7)):
        steps.append((rng.choice("**++|"), rng.randrange(count), count - 1, Fraction(rng.choice(signs), 2)))

    def values(point, absolute=abs):
        nodes = list(point)
        for kind, i, j, w in steps:
            a, b = nodes[i], nodes[j]
            nodes.append(a * b if kind == "*" else a * w + b if kind == "+" else absolute(b + w) + a)
        return nodes[n:]

    return values(map(variable, range(n)), lambda node: apply(Op.ABS, node)), values


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_refined_remainders_at_every_corner_in_exact_arithmetic(n):
    """With no cancellation a remainder is reached at a corner, so any term that is left out shows."""
    rng, reached = random.Random(n), 0
    for trial in range(40):
        nodes, values = draw_circuit(rng, n, [1, 3] if trial % 2 else [-3, -1, 1, 2])
        root, anchor = rng.randrange(len(nodes)), total(map(variable, range(n)))
        radii = np.array([[10 ** rng.uniform(-2, 0.5) for _ in range(n)] for _ in range(3)])
        centres = np.array([[rng.choice([0, 1, -0.25]) for _ in range(n)] for _ in range(3)])
        boxes = np.stack([centres - radii, centres + radii], axis=1)
        for (low, high), row in zip(boxes, models(nodes[root], boxes, [*nodes, anchor])[1], strict=True):
            *coefficients, remainder = map(Fraction, row)
            for e in [*itertools.product((-1, 1), repeat=n), *([rng.choice([0, 0.5, -1]) for _ in low] for _ in "ab")]:
                e = list(map(Fraction, e))
                point = [
                    (Fraction(a) * (1 - t) + Fraction(b) * (1 + t)) / 2 for a, b, t in zip(low, high, e, strict=True)
                ]
                monomials = map(math.prod, itertools.combinations_with_replacement([1, *e], 2))
                error = abs(values(point)[root] - sum(map(operator.mul, coefficients, monomials, strict=True)))
                assert error <= remainder
                reached += error > remainder * Fraction(99, 100)
    assert reached > 20


@pytest.mark.parametrize(
    ("text", "most"), [("(abs(x) + y)*5 - sin(z)*abs(x)*5", 0.02), ("(x*y + z)*(x + z) - (x + z)*x*y", 1e-5)]
)
def test_errors_that_cancel_are_not_counted(text, most):
    assert models(parse(text), np.array([[[-1, -1, 1.5], [1, 1, 1.6]]]))[1][0, -1] < most


@pytest.mark.parametrize(("n", "kept"), [(13, True), (64, False)])
def test_many_variables(n, kept):
    def value(*y, sin=mpmath.sin):
        return sum(sin(y[i] * y[i - 1] + y[i - 2]) * (y[i - 3] * y[i - 4] + sin(y[i] + 1)) for i in range(n))

    rng, expr = random.Random(n), value(*map(variable, range(n)), sin=lambda node: apply(Op.SIN, node))
    assert Tape([expr], boxes=True).kept == kept
    assert held(expr, value, draw_boxes(rng, n, False)[:2], rng) == 2


def test_quadratics_and_their_rates():
    (a, b), (c, d) = matrix = [[1.1, -0.3], [0.7, 2.9]]
    check_function(
        Quadratic(np.array(matrix)), lambda x, y, s: x * (a * x + b * y) + y * (c * x + d * y), random.Random(0)
    )


def test_polynomials_and_their_rates():
    def value(x, y, s):
        u, v = x + 0.3 * y, 2 * y
        return 1.5 * u**2 - 0.7 * u * v**3 * (1 - s) ** 2

    powers = np.array([[2, 0, 0, 0], [1, 3, 2, 0]])
    function = Polynomial(np.array([[1, 0.3], [0, 2]]), powers, np.zeros((2, 2)), np.array([1.5, -0.7]))
    check_function(function, value, random.Random(0))


@pytest.mark.parametrize("form", FUNCTIONS)
def test_the_remainder_is_of_third_order(form):
    radii = 0.002 * 0.5 ** np.arange(2)
    remainders = models(parse(form.format("x")), 0.9 + np.array([-radii, radii]).T[:, :, None])[1][:, -1]
    assert remainders[0] < 1e-6
    assert remainders[1] < remainders[0] / 7 + 1e-10


@pytest.mark.parametrize(
    ("name", "sample", "scale"),
    [
        ("exp", lambda rng: rng.uniform(-200, 680), lambda x, true: true),
        ("log", lambda rng: 10 ** rng.uniform(-80, 290), lambda x, true: 1 + abs(true)),
        ("log", lambda rng: rng.uniform(0.5, 2), lambda x, true: 1),
        ("sin", lambda rng: 10 ** rng.uniform(-3, 9), lambda x, true: 1 + x),
        ("cos", lambda rng: -(10 ** rng.uniform(-3, 9)), lambda x, true: 1 - x),
    ],
)
def test_the_polynomials_err_by_under_a_sixteenth_of_the_allowance(name, sample, scale):
    rng = random.Random(name)
    points = [sample(rng) for _ in range(600)]
    values, errors = Tape([parse(f"{name}(x)")]).enclose(np.array(points)[:, None])
    for x, value, error in zip(points, values[:, 0].tolist(), errors[:, 0].tolist(), strict=True):
        true = getattr(mpmath, name)(x)
        assert abs(true - value) <= min(error, ERROR / 16 * scale(x, true))


def test_erf_at_points_and_over_boxes():
    rng, erf = random.Random(0), apply(Op.ERF, X)
    points = [rng.uniform(-7, 7) for _ in range(2000)]
    values, errors = Tape([erf]).enclose(np.array(points)[:, None])
    for x, value, error in zip(points, values[:, 0].tolist(), errors[:, 0].tolist(), strict=True):
        assert abs(mpmath.erf(x) - value) <= min(error, ERROR / 4 if abs(x) < 5 else ERROR)  # further out, 1 cuts it
    boxes = np.array([[[c - r], [c + r]] for c in np.linspace(-8, 8, 65) for r in (1e-6, 1e-3, 0.03, 0.3, 1, 2, 5)])
    assert held(erf, mpmath.erf, boxes, rng) == len(boxes)
    assert models(erf, np.array([[[0.898], [0.902]]]))[1][0, -1] < 1e-8


@pytest.mark.parametrize("text", ["log(x)", "1/(x + 1)", "x^(-1/2)", "exp(-800*x)", "tanh(log(x))", "sin(exp(-800*x))"])
def test_nothing_is_known_where_a_term_is_undefined_or_overflows(text):
    assert np.isnan(Tape([parse(text)])(np.array([[-1.0], [np.nan], [np.inf]]))).all()


def test_constants_are_rounded_outward():
    truths = {
        "0.1": mpf(1) / 10,
        "-1/3": mpf(-1) / 3,
        "pi": +mpmath.pi,
        "1e-400": mpf("1e-400"),
        "2^0.5": power(0.5)(2),
    }
    for text, true in truths.items():
        low, high = bounds(parse(text))
        assert low < true < high < low + 1e-11
    assert bounds(number(0.75)) == (0.75, 0.75)
