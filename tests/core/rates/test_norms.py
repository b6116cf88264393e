"""The lemmas behind a norm certificate, against exact or much more precise arithmetic."""

import itertools
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from flint import arb, arb_mat, ctx
from scipy.optimize import linprog

import lyapswitch as ls
from lyapswitch.core.rates import graph
from lyapswitch.core.rates.graph import Arc
from lyapswitch.core.rates.matrices import corners
from lyapswitch.core.rates.norms import Combination, Ellipsoids, Polytopes, excess
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.synthesis.rates.gauge import inside

exact = np.vectorize(Fraction, otypes=[object])


def planar_norm(vertices, point):
    """Exactly: the least Σ|c| over all pairs of vertices."""
    pairs = [(u, v, u[0] * v[1] - u[1] * v[0]) for u, v in itertools.combinations(vertices, 2)]
    x, y = point
    return min((abs(x * v[1] - y * v[0]) + abs(u[0] * y - u[1] * x)) / abs(area) for u, v, area in pairs if area)


@pytest.mark.parametrize("flow", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_a_polytopes_gain_is_never_below_the_exact_one(seed, flow):
    random = np.random.default_rng(seed)
    units = 10.0 ** random.integers(-4, 5, 2)
    vertices, matrix = random.normal(size=(5, 2)) * units, random.normal(size=(2, 2)) * units[:, None] / units
    step = Fraction(1, 1024)
    images = vertices @ matrix.T
    indices, weights = inside(vertices, vertices + float(step) * images if flow else images, 0.0)[1]
    if flow:
        indices, weights = np.column_stack([indices, range(5)]), np.column_stack([weights, [-1] * 5]) / float(step)
    wrong = weights * (1 - 10.0 ** -random.integers(1, 17))  # a certificate's weights are not trusted
    rows = exact(vertices)
    if flow:  # the logarithmic norm is the limit of this quotient
        truth = (
            max(
                (planar_norm(rows, v + step**5 * exact(matrix) @ v) - planar_norm(rows, v))
                for v in rows
                if planar_norm(rows, v) == 1
            )
            / step**5
        )
    else:
        truth = max(planar_norm(rows, exact(matrix) @ v) for v in rows)
    gain = Polytopes([vertices], [Combination(indices, wrong)]).gain(0, Arc(0, 0, arb_mat(matrix.tolist()), flow))
    assert truth <= Fraction(gain) < 1e30


@pytest.mark.parametrize("imaginary", [0, 1j])
def test_the_simplex_method_tells_inside_from_outside(imaginary):
    random = np.random.default_rng(0)
    vertices = random.normal(size=(30, 4)) + imaginary * random.normal(size=(30, 4))
    weights = random.normal(size=(50, 30)) ** 9 * (1 + imaginary)
    points = weights / np.abs(weights).sum(axis=1, keepdims=True) @ vertices
    held, (indices, found) = inside(vertices, points, 1.001)
    assert held.all() and np.allclose(
        (found[:, :, None] * np.vstack([vertices, vertices.conj()])[indices]).sum(1), points
    )
    farthest = vertices[[np.linalg.norm(vertices, axis=1).argmax()]]
    assert not inside(vertices, farthest * (1 + 1e-9), 1.0)[0].any()


def test_the_simplex_method_agrees_with_a_linear_programme():
    random = np.random.default_rng(1)
    vertices, points = random.normal(size=(12, 6)) * random.random((12, 1)), random.normal(size=(80, 6))
    norms = np.array([linprog(np.ones(24), A_eq=np.vstack([vertices, -vertices]).T, b_eq=p).fun for p in points])
    assert inside(vertices, points, norms * 1.00001)[0].all() and not inside(vertices, points, norms * 0.99999)[0].any()


@pytest.mark.parametrize("flow", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_an_ellipsoids_gain_is_tight_and_never_below_the_true_one(seed, flow):
    factor, matrix = np.random.default_rng(seed).normal(size=(2, 4, 4))
    with ctx.workprec(200), mpmath.workdps(60):
        gain = Ellipsoids([factor]).gain(0, Arc(0, 0, arb_mat(matrix.tolist()), flow))
        moved = mpmath.matrix(factor.tolist()) * mpmath.matrix(matrix.tolist()) * mpmath.matrix(factor.tolist()) ** -1
        truth = max(mpmath.eigsy((moved + moved.T) / 2)[0]) if flow else max(mpmath.svd(moved, compute_uv=False))
        assert truth <= gain <= truth + 1e-11 * (1 + abs(truth))


@pytest.mark.parametrize(("coupling", "holds"), [(0.04, True), (0.11, False)])
def test_what_one_block_spills_into_another_counts(coupling, holds):
    arc = Arc(0, 0, arb_mat([[0.9, coupling], [coupling, 0.9]]))
    assert (excess([Ellipsoids([np.eye(1)])] * 2, [arc]) < 0) == holds


@pytest.mark.parametrize("seed", range(6))
def test_the_control_points_hold_the_flow_between_them(seed):
    field = arb_mat(np.random.default_rng(seed).normal(size=(3, 3)).tolist())
    with ctx.workprec(200):
        points = list(graph._control_points(field, arb(0.25), arb(1), 0.5))
        for piece, s in itertools.product((0, 1), (arb(1) / 7, arb(1) / 2, arb(9) / 10)):
            weights = [(1 - s) ** 3, 3 * s * (1 - s) ** 2, 3 * s**2 * (1 - s), s**3]
            hull = sum((point * w for point, w in zip(points[3 * piece :], weights, strict=False)), arb_mat(3, 3))
            assert hull.contains((field * (0.25 + (piece + s) / 2)).exp())
            assert max(entry.rad() for entry in hull.entries()) < 0.5


def test_the_control_points_of_a_stiff_flow_stay_tight_over_long_pieces():
    field = arb_mat([[0, 1, 0], [-1, -0.1, 1], [-600, -60, -300]])
    with ctx.workprec(200):
        points, within = list(graph._control_points(field, arb(0.5), arb(0.125), 0.125)), arb(0.125)
        for s in (arb(k) / 64 for k in range(1, 64)):
            weights = [(1 - s) ** 3, 3 * s * (1 - s) ** 2, 3 * s**2 * (1 - s), s**3]
            hull = sum((point * w for point, w in zip(points, weights, strict=True)), arb_mat(3, 3))
            assert hull.contains((field * (0.5 + within * s)).exp())
            assert max(entry.rad() for entry in hull.entries()) < 1e-3
            assert graph._flows_within(field, within).contains((field * within * s**3).exp())


@pytest.mark.parametrize("entry", ["k/m", "k*m - m", "sin(3*k)", "k*k - k", "k/(k + m)", "exp(-m)*k"])
def test_the_corners_hold_every_value_of_the_parameters(entry):
    parameters = {"k": [0, 1], "m": [1, 2]}
    system = ls.Problem(states=["x"], parameters=parameters, domain={"ball": 1}, modes={"a": {"A": [[entry]]}}).system
    values = [approximate(matrix[0][0]) for matrix in corners(system, system.modes["a"].field)]
    k, m = np.meshgrid(np.linspace(0, 1, 301), np.linspace(1, 2, 301))
    truth = eval(entry, {"k": k, "m": m, "sin": np.sin, "exp": np.exp})
    assert min(values) - 1e-15 <= truth.min() and truth.max() <= max(values) + 1e-15
    if entry in ("k/m", "k*m - m", "exp(-m)*k"):  # affine in monotone terms of one parameter each
        assert (min(values), max(values)) == pytest.approx((truth.min(), truth.max()))
