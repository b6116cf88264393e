"""Enclosures of matrices, against exact arithmetic."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest

from lyapswitch.core.arithmetic.matrices import Enclosure, ceiling, inverse_root

exact = np.vectorize(Fraction, otypes=[object])


def holds(enclosure, matrix):
    return (abs(exact(enclosure.middle) - matrix) <= exact(enclosure.radius)).all()


def is_positive(matrix):
    matrix = matrix + matrix.T
    while len(matrix):
        if matrix[0, 0] <= 0:
            return False
        matrix = matrix[1:, 1:] - np.outer(matrix[0, 1:], matrix[0, 1:]) / matrix[0, 0]
    return True


@pytest.mark.parametrize("seed", range(6))
def test_operations_hold_the_exact_result_for_any_member(seed):
    random = np.random.default_rng(seed)
    a, b = random.standard_normal((2, 7, 7)) * 10.0 ** random.integers(-30 * seed, 1 + 9 * seed, (2, 7, 7))
    first, second = Enclosure(a, np.abs(a) * 1e-3 * (seed % 2)), Enclosure.rounded(b)
    x, y = (exact(m.middle) + exact(m.radius) * random.choice([-1, 1], (7, 7)) for m in (first, second))
    assert holds(first + second, x + y) and holds(first - second, x - y) and holds(first * b, x * exact(b))
    assert holds(first @ second, x @ y) and holds(second.T @ first, y.T @ x) and holds(second**3, y @ y @ y)
    assert (exact(first.row_squares()) >= (x * x).sum(axis=1)).all() and first.norm() >= abs(x).sum(axis=0).max()


@pytest.mark.parametrize("size", [1e-9, 0.3, 8.0])
def test_the_exponential_is_enclosed_tightly(size):
    matrix = np.random.default_rng(0).standard_normal((5, 5)) * size
    found = Enclosure.exact(matrix).exp()
    with mpmath.workdps(60):
        true = mpmath.expm(mpmath.matrix(matrix.tolist()))
        assert holds(found, np.array([[Fraction(str(entry)) for entry in row] for row in true.tolist()]))
    assert found.radius.max() < 1e-9 * np.abs(found.middle).max()


@pytest.mark.parametrize("huge", [1e300, 1e308])
def test_a_huge_matrix_in_a_stack_gives_no_false_exponential(huge):
    stack = np.zeros((2, 3, 3))
    stack[0, 0, 0], stack[1, :2, 2] = 100, huge
    with np.errstate(all="ignore"):
        assert not Enclosure.exact(stack).exp().ends[1, 0, 0, 0] < np.exp(100)


def test_definiteness_is_never_claimed_wrongly_and_seldom_missed():
    random = np.random.default_rng(0)
    for least in [*np.linspace(-3e-16, 3e-16, 41), -1e-10, 1e-10]:
        turn, units = np.linalg.qr(random.standard_normal((6, 6)))[0], 10.0 ** random.integers(-9, 9, 6)
        matrix = (turn * [least, 1, 1, 1, 1, 1]) @ turn.T * np.outer(units, units)
        truth, enclosure = is_positive(exact(matrix)), Enclosure.exact(matrix)
        assert enclosure.positive() == (truth and least == 1e-10)
        assert not (truth and enclosure.surely_not_positive())
    assert not Enclosure(np.eye(2), np.full((2, 2), 0.6)).positive()
    with np.errstate(all="ignore"):
        assert not any(Enclosure.exact([[1, bad], [bad, 1]]).positive() for bad in (np.nan, np.inf))


@pytest.mark.parametrize("seed", range(4))
def test_bounds_on_eigenvalues_and_on_reach_are_true_and_tight(seed):
    form, root = np.random.default_rng(seed).standard_normal((2, 6, 6))
    metric = root @ root.T
    bound = Fraction(ceiling(Enclosure.exact(form), Enclosure.exact(metric)))
    assert is_positive(bound * exact(metric) - exact(form))
    assert not is_positive((bound - abs(bound) / 1000) * exact(metric) - exact(form))
    Z = exact(inverse_root(Enclosure.exact(metric)).middle)
    assert is_positive(Z.T @ exact(metric) @ Z - np.eye(6, dtype=int))
    assert inverse_root(Enclosure.exact(-metric)) is None
