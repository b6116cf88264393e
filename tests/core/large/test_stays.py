"""The bounds on a stay in a mode, against exact arithmetic. Each is tried where it is only just claimed."""

from fractions import Fraction

import numpy as np
import pytest
from flint import arb, arb_mat

import lyapswitch as ls
from lyapswitch.core.arithmetic.matrices import Enclosure
from lyapswitch.core.model.lure import lure_form
from lyapswitch.core.questions.large.sectors import Sectors
from lyapswitch.core.questions.large.stays import Stay

SPREAD = Fraction(1, 64)
exactly = np.vectorize(Fraction)


def form(random):
    root = np.eye(2) + 0.3 * random.standard_normal((2, 2))
    return root.T @ root


def stay_of(A, P, time, least=0.0, most=np.inf, spread=SPREAD):
    """A stay in the mode A·y + k·(y1, 0), where k may be anywhere within the spread."""
    rows = [f"({a})*x + ({b})*y" for a, b in exactly(A)]
    modes, ranges = {"m": {"dynamics": [rows[0] + " + k*y", rows[1]]}}, {"k": [-float(spread), float(spread)]}
    system = ls.Problem(states=["x", "y"], time=time, modes=modes, parameters=ranges, domain={"ball": 1}).system
    sectors = Sectors(np.ones(1), np.zeros(1), np.array([float(spread)]), np.array([min(20.0, 1 / float(spread))]))
    return Stay(
        lure_form(system, system.modes["m"].field), sectors, Enclosure.exact(P), time == "discrete", least, most
    )


def is_positive(M):
    """Sylvester's test, for fractions or balls."""
    return M[0, 0] > 0 and 4 * M[0, 0] * M[1, 1] - (M[0, 1] + M[1, 0]) ** 2 > 0


def largest_scale(stay, reset, target):
    """About the largest multiple of the target's form under which the stay is said to contract."""
    low, high = 1e-5, 1e1
    for _ in range(11):
        middle = np.sqrt(low * high)
        holds = stay.contracts(Enclosure.exact(reset), Enclosure.exact(middle * target))
        low, high = (middle, high) if holds else (low, middle)
    assert low > 1e-5
    return low * target


@pytest.mark.parametrize("time", ["continuous", "discrete"])
@pytest.mark.parametrize("seed", range(4))
def test_no_member_of_the_sector_outgrows_the_rate(time, seed):
    random = np.random.default_rng(seed)
    A, P = 0.5 * random.standard_normal((2, 2)), form(random)
    rate, P = stay_of(A, P, time).rate, exactly(P)
    slacks = []
    for k in (-SPREAD, SPREAD):
        M = exactly(A) + np.array([[0, k], [0, 0]])
        for claimed in (rate, rate - 0.2):
            if time == "discrete":
                factor = Fraction(str((2 * arb(claimed)).exp().lower().fmpq()))
                slacks.append(is_positive(factor * P - M.T @ P @ M))
            else:
                slacks.append(is_positive(2 * Fraction(claimed) * P - M.T @ P - P @ M))
    assert slacks[0] and slacks[2] and not (slacks[1] and slacks[3])


@pytest.mark.parametrize("seed", range(4))
def test_every_sequence_of_steps_contracts_when_that_is_claimed(seed):
    random = np.random.default_rng(seed)
    A, reset, P = 0.7 * random.standard_normal((2, 2)), random.standard_normal((2, 2)), form(random)
    target = exactly(largest_scale(stay_of(A, P, "discrete", 2, 4), reset, form(random)))
    products = [exactly(np.eye(2))]
    for steps in range(1, 5):
        products = [(exactly(A) + np.array([[0, k], [0, 0]])) @ M for M in products for k in (-SPREAD, SPREAD)]
        for M in products if steps >= 2 else ():
            assert is_positive(exactly(P) - (exactly(reset) @ M).T @ target @ exactly(reset) @ M)


@pytest.mark.parametrize(("seed", "spread"), [(0, SPREAD), (1, SPREAD), (0, Fraction(1, 2**30))])
def test_every_length_of_a_stay_contracts_when_that_is_claimed(seed, spread):
    random = np.random.default_rng(seed)
    A, reset, P = np.array([[0, 3], [-2, 0]]) + 0.3 * random.standard_normal((2, 2)), np.diag([1.0, 0.2]), form(random)
    target = largest_scale(stay_of(A, P, "continuous", 0.5, 1.75, spread), reset, form(random))
    reset, P, target = (arb_mat(matrix.tolist()) for matrix in (reset, P, target))
    for k in (-spread, spread):
        field = arb_mat(A.tolist()) + arb_mat([[0, float(k)], [0, 0]])
        for time in np.linspace(0.5, 1.75, 201):
            M = reset * (field * time).exp()
            assert is_positive(P - M.transpose() * target * M)
