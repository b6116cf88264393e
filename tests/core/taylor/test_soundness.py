"""The bounds against exact arithmetic, and the search against violations that are planted where it is weakest."""

import itertools
import random
from fractions import Fraction

import numba
import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.arithmetic.simd import ALIGNMENT, WIDTH, advance, bits, vectors
from lyapswitch.core.documents import wrap
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ONE, ZERO, Op, affine, apply, number, substitute, total, variable
from lyapswitch.core.expressions.parser import Parser
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.coverage import Query, Search
from lyapswitch.core.proof.prover import Prover, Status
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.taylor.bounds import highest, negative, tighten, trimming
from lyapswitch.core.taylor.closing import TRIMS, scratch, trim

REGISTER = 32
PROVED = None  # a proved obligation has no outcome


@numba.njit
def _bound_and_tighten(buffer, sign, equality, n):
    """Registers: a model, a constraint, the tightened model, scratch, and the model's bound."""
    memory = vectors(buffer)
    tighten(advance(memory, 2 * REGISTER), memory, advance(memory, REGISTER), equality, n)
    memory[4 * REGISTER] = highest(memory, sign, n, advance(memory, 3 * REGISTER))


def bound_and_tighten(model, constraint, sign, equality, n):
    """Each model is (lanes, coefficients and then the remainder)."""
    buffer = np.zeros((5 * REGISTER + 1) * WIDTH)
    registers = buffer[-buffer.ctypes.data % ALIGNMENT // 8 :][: 5 * REGISTER * WIDTH].reshape(5, REGISTER, WIDTH)
    for register, rows in zip(registers, (model.T, constraint.T), strict=False):
        register[: len(rows) + 2] = [*rows, abs(rows[1 : n + 1]).sum(axis=0), abs(rows[n + 1 : -1]).sum(axis=0)]
    _bound_and_tighten(buffer, sign, equality, n)
    return registers[4, 0], registers[2, : model.shape[1]].T


def draw_models(rng, n):
    shape = (WIDTH, (n + 1) * (n + 2) // 2 + 1)
    rows = rng.standard_normal(shape) * 10.0 ** rng.integers(-1, 2, shape) * (rng.random(shape) < 0.8)
    rows[:, -1] = abs(rows[:, -1]) * rng.choice([0, 0.01], WIDTH)
    return rows * 10.0 ** rng.choice([0, 0, 0, 20, -20], (WIDTH, 1))


def monomials(e):
    return [a * b for a, b in itertools.combinations_with_replacement([1, *e], 2)]


def exactly(row, e):
    return sum(Fraction(c) * m for c, m in zip(row[:-1], monomials(map(Fraction, e)), strict=True))


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_highest_is_above_the_maximum(n):
    rng = np.random.default_rng(n)
    grid = np.array(list(itertools.product(np.linspace(-1, 1, {1: 257, 2: 65, 3: 17, 4: 9}[n]), repeat=n)))
    table = np.array(np.broadcast_arrays(*monomials(grid.T)))
    for sign in (1.0, -1.0) * (240 // WIDTH):
        rows = draw_models(rng, n)
        for row, bound in zip(rows.tolist(), bound_and_tighten(rows, rows, sign, False, n)[0].tolist(), strict=True):
            best = int(sign) * exactly(row, grid[np.argmax(sign * (row[:-1] @ table))]) + Fraction(row[-1])
            assert best <= bound
            assert n > 1 or bound <= best + 1e-3 * np.abs(row).sum()


@pytest.mark.parametrize(("n", "equality"), [(1, False), (2, False), (2, True), (3, False), (3, True)])
def test_a_tightened_model_is_above_the_model_wherever_the_constraint_may_hold(n, equality):
    rng, moved = np.random.default_rng(n), 0
    for _ in range(320 // WIDTH):
        rows, constraints, points = draw_models(rng, n), draw_models(rng, n), rng.uniform(-1, 1, (WIDTH, n))
        constraints[:, 0] = 0
        for row, e in zip(constraints, points, strict=True):  # at the limit of the constraint, or well within it
            within = 0 if equality else rng.choice([0, abs(row).sum() / 4])
            row[0] = rng.choice([-0.99, 0.99]) * row[-1] - float(exactly(row, e)) - within
        tightened = bound_and_tighten(rows, constraints, 1.0, equality, n)[1]
        for row, constraint, out, e in zip(rows, constraints, tightened, points, strict=True):
            level = exactly(constraint, e)
            if (abs(level) if equality else level) <= constraint[-1]:
                assert exactly(row, e) + Fraction(row[-1]) <= exactly(out, e) + Fraction(out[-1])
                moved += out[0] != row[0]
    assert moved > 25


@numba.njit
def _trimmed(buffer, sign, n, boxes):
    memory = vectors(buffer)
    trimming(memory, sign, n, advance(memory, REGISTER), scratch(memory, n, TRIMS))
    for lane in range(WIDTH):
        trim(boxes[lane], memory, lane, n)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_a_slice_is_trimmed_off_only_where_the_value_is_negative(n):
    """Each model is made to reach zero at a point, which must then stay in the box."""
    rng, close = np.random.default_rng(n), 0
    for sign in (1, -1) * 40:
        rows, points = draw_models(rng, n), rng.choice([-1, 1, *rng.uniform(-1, 1, 3)], (WIDTH, n))
        rows[:, 0], rows[::2, 1 + n : -1] = 0, 0
        for row, e in zip(rows, points, strict=True):
            row[0] = np.nextafter(float(-sign * Fraction(row[-1]) - exactly(row, e)), sign * np.inf)
        buffer = np.zeros(10 * REGISTER * WIDTH)
        model = buffer[-buffer.ctypes.data % ALIGNMENT // 8 :][: REGISTER * WIDTH].reshape(REGISTER, WIDTH)
        model[: rows.shape[1] + 2] = [
            *rows.T,
            abs(rows[:, 1 : n + 1]).sum(axis=1),
            abs(rows[:, n + 1 : -1]).sum(axis=1),
        ]
        low = rng.standard_normal((WIDTH, n)) * rng.choice([1, 1e9], (WIDTH, n))
        before = np.hstack([low, low + rng.random((WIDTH, n))])
        after = before.copy()
        _trimmed(buffer, float(sign), n, after)
        for lane, i in itertools.product(range(WIDTH), range(n)):
            (a, b), t = map(Fraction, before[lane, i::n]), Fraction(points[lane, i])
            x, (low, high) = (a * (1 - t) + b * (1 + t)) / 2, after[lane, i::n].tolist()
            assert a <= low <= x <= high <= b
            close += abs(t) < 1 and min(x - low, high - x) < 1e-4 * (b - a)
    assert close > 10


PROBLEM = ls.Problem(
    states=["x", "y"],
    parameters={"p": [1, 2]},
    domain={"box": {"x": [-1, 2], "y": [-2, 1]}},
    modes={"only": {"A": [[-1, 0], [0, -1]]}},
)


def parse(text):
    return Parser(PROBLEM.question.system.names).expression(wrap(text, "test"))


def prover():
    return Prover(PROBLEM.question.system, LocalSearcher())


def decide(quantity, *atoms, budget=200_000, **shell):
    failures = prover().failures([Obligation("test", "", quantity, ClosedSet(atoms, **shell))], budget)
    return failures[0].status if failures else PROVED


@pytest.mark.parametrize("relation", [None, "<=", "=="])
@pytest.mark.parametrize("seed", range(12))
def test_a_maximum_of_exactly_zero_is_never_proved_and_one_just_under_is(seed, relation):
    rng = random.Random(seed)
    point = {0: number(Fraction(rng.choice([-100, 200, rng.randint(-99, 199)]), 100)), 1: number(rng.uniform(-2, 1))}

    def vanishing():
        a, b = (rng.randint(1, 9) * rng.choice([-1, 1]) * y / 5 for y in PROBLEM.question.system.y)
        term = apply(rng.choice([Op.SIN, Op.TANH, Op.EXP, Op.ABS]), a * b / 4) + a + b
        return term - substitute([term], point)[0]

    wall = vanishing()
    quantity = -total(vanishing() ** 2 for _ in range(2))
    atoms = [Atom(wall, relation)] if relation else []
    quantity += wall * {None: 0, "<=": 2, "==": rng.choice([-2, 2])}[relation]
    assert decide(quantity, *atoms) is not PROVED
    assert decide(quantity - Fraction(1, 1000), *atoms) is PROVED


@pytest.mark.parametrize("seed", range(12))
def test_a_maximum_of_zero_in_a_corner_of_many_inequalities_is_never_proved_and_one_just_under_soon_is(seed):
    """The quantity is a positive sum of three curved walls that meet at one point. Two more pass through it."""
    rng, names = random.Random(seed), PROBLEM.question.system.names
    offsets = [names[name] - number(rng.uniform(low, low + 1)) for name, low in (("x", 0), ("y", -1), ("p", 1))]

    def wall():
        slope = total(rng.randint(-9, 9) * offset for offset in offsets) / 9
        return slope + apply(Op.SIN, rng.choice(offsets)) * rng.choice(offsets) / 9

    walls = [wall() for _ in range(5)]
    quantity, atoms = total(rng.randint(1, 30) * wall for wall in walls[2:]), list(map(Atom, walls))
    assert decide(quantity, *atoms, budget=20_000) is not PROVED
    assert decide(quantity - Fraction(1, 1000), *atoms, budget=5000) is PROVED


@pytest.mark.parametrize("width", ["1e-6", "1e-10", "1e-14", "1e-30"])
def test_a_violation_too_thin_to_sample(width):
    spike = parse(f"2*exp(-((x - 0.3)^2 + (y + 0.7)^2) / {width}^2) - 1")
    assert decide(spike) is Status.VIOLATED if float(width) > 1e-12 else decide(spike) is not PROVED


@pytest.mark.parametrize(
    "text",
    [
        "log(x) - 100",
        "-1/x^2",
        "tanh(log(x + 0.999999)) - 2",
        "sin(1/(x - 0.3)) - 2",
        "-exp(1000*x)",
        "exp(800*x) - 2*exp(800*x + y)*exp(-y)",
        "1e-320*x^2 - 1e-330",
        "1e300*(x*1e-200)*(y*1e-100) - 1",
        "p - 2",
        "1 - p",
        "x - 2",
        "-2 - y",
    ],
)
def test_what_is_undefined_overflows_or_fails_only_on_the_edge_is_never_proved(text):
    assert decide(parse(text)) is not PROVED


def test_a_set_of_one_point_is_not_empty():
    touching = [Atom(parse("(x - 1)^2 + y^2 - 0.25")), Atom(parse("x^2 + y^2 - 0.25"))]
    assert decide(ONE, *touching) is not PROVED
    assert decide(ONE, touching[0], Atom(parse("x^2 + y^2 - 0.2499"))) is PROVED
    assert decide(ONE, Atom(parse("x - 0.3"), "=="), Atom(parse("y - x"), "==")) is not PROVED


def test_a_proof_is_not_reused_for_another_set():
    shared, quantity = prover(), parse("x - 0.5")
    small = ClosedSet(outer=parse("0.4"))
    assert not shared.failures([Obligation("test", "", quantity, small)])
    assert not shared.failures([Obligation("test", "", quantity, ClosedSet(face=(0, 0)))])
    for place in (ClosedSet(outer=parse("0.6")), ClosedSet(face=(0, 1)), ClosedSet(), ClosedSet(inner=parse("0.4"))):
        for _ in range(2):
            assert shared.failures([Obligation("test", "", quantity, small), Obligation("test", "", quantity, place)])


@pytest.mark.parametrize("seed", range(8))
def test_a_violating_set_with_sharp_corners_gives_a_sure_point(seed):
    rng, y = np.random.default_rng(seed), list(map(variable, range(6)))
    normals, centre = rng.standard_normal((14, 6)), rng.uniform(-0.5, 0.5, 6)
    quantity, *walls = (affine(normal, y, -0.1 - normal @ centre) for normal in normals)
    search = Search(Query(-quantity, tuple(map(Atom, walls)), np.array([[[-1.0] * 6, [1.0] * 6]])))
    LocalSearcher().advance(search, 100_000)
    points = np.array([values for values, sure in search.findings if sure])
    assert len(points) and ((points - centre) @ normals.T <= 0.1).all()


def test_reported_points_violate():
    quantity, wall = parse("sin(3*x)*y - 0.5"), parse("x + y")
    for relation in ("<=", "=="):
        (failure,) = prover().failures([Obligation("test", "", -quantity - 1, ClosedSet((Atom(wall, relation),)))])
        x, y = failure.points[:, :2].T
        assert failure.status is Status.VIOLATED and len(x)
        assert (np.sin(3 * x) * y <= -0.5).all() and (x + y <= (0.05 if relation == "==" else 0)).all()


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("-x^2 - y^2", True),
        ("-x*sin(x) - p*y^2 + x^2*y/4", True),
        ("-x^2", False),
        ("-(x - y)^2", False),
        ("1e-20*x^2 - x^4 - y^2", False),
        ("1e-20*x - x^2 - y^2", False),
        ("1e-20 - x^2 - y^2", False),
        ("-x^2 - y^2 + 2.0000001*x*y", False),
        ("-x^2 - y^2 + x^3/2", False),
        ("-x^2 - (2 - p)*y^2", False),
        ("1e-10*abs(x) - x^2 - y^2", False),
        ("1e-10*abs(x)^1.5 - x^2 - y^2", False),
    ],
)
def test_proofs_that_reach_the_origin(text, holds):
    assert (decide(parse(text), inner=ZERO) is PROVED) == holds


@pytest.mark.parametrize(("margin", "status"), [("1e-7", Status.VIOLATED), ("-1e-7", PROVED)])
def test_a_thin_cone_is_decided_on_the_sphere(margin, status):
    """The quantity is within 1e-7 of zero everywhere, so a search of the whole shell would take millions of boxes."""
    quantity = parse(f"(x^2 + y^2)^2 - x^4 - 2*x^2*y^2 - y^4 - 1e-5*(x - 0.3*y)^2*(x^2 + y^2) + {margin}*(x^4 + y^4)")
    judge = prover()
    failures = judge.failures([Obligation("test", "", quantity, ClosedSet(inner=number(0.01)))])
    assert [failure.status for failure in failures] == [status] * (status is not PROVED)
    for x, y, *_ in failures[0].points if failures else ():
        assert 1e-5 * (x - 0.3 * y) ** 2 * (x * x + y * y) <= 1e-7 * (x**4 + y**4) and x * x + y * y >= 1e-4
    assert judge.boxes < 50_000


@numba.njit
def _negative(buffer, n):
    memory = vectors(buffer)
    return bits(negative(memory, n, advance(memory, REGISTER)))


@pytest.mark.parametrize("n", [3, 4, 5])
def test_a_polynomial_is_called_negative_only_below_its_exact_maximum(n):
    """Each polynomial is made to take the value `top` at a point of the box, and a concave one peaks there."""
    rng, upper, sharp = np.random.default_rng(n), np.triu_indices(n + 1), 0
    for trial in range(40):
        buffer, top = np.zeros((2 * REGISTER + 1) * WIDTH), [1e-17, -1e-3][trial % 2]
        model = buffer[-buffer.ctypes.data % ALIGNMENT // 8 :][: REGISTER * WIDTH].reshape(REGISTER, WIDTH)
        peaks = rng.uniform(-1, 1, (WIDTH, n))
        for lane, peak in enumerate(peaks):
            root = rng.standard_normal((n + 2, n)) @ np.column_stack([-peak, np.eye(n)])
            form = -root.T @ (root * np.append(np.ones(n + 1), 1 if trial % 4 < 2 else -3)[:, None])
            row = np.append((2 * form - np.diag(np.diag(form)))[upper], 0.0)
            row[0] += top
            model[: len(row) + 2, lane] = [*row, abs(row[1 : n + 1]).sum(), abs(row[n + 1 :]).sum()]
        proved = _negative(buffer, n)
        for lane in (lane for lane in range(WIDTH) if proved >> lane & 1):
            points = [peaks[lane], *itertools.product((-1, 1), repeat=n)]
            assert all(exactly(model[: len(row), lane], point) < 0 for point in points)
            sharp += 1
    assert sharp >= 0.9 * 10 * WIDTH  # ten trials are concave and negative, and the guess of the peak is not exact
