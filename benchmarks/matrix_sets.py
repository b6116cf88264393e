"""Sets of matrices whose growth rates come up in practice. The constants are invented, but for Daubechies' filters."""

import math

import numpy as np
from scipy import linalg

import lyapswitch as ls


def switched(matrices, time="discrete", **keys):
    states, modes = [f"x{i}" for i in range(len(matrices[0]))], {f"m{k}": {"A": A} for k, A in enumerate(matrices)}
    return ls.Problem(**{"states": states, "time": time, "modes": modes, "switching": "arbitrary"} | keys)


def wavelet(order):
    """The pair whose radius gives the Hölder exponent of Daubechies' wavelet of that order."""
    roots = np.roots([math.comb(order - 1 + k, k) for k in reversed(range(order))])
    zeros = [min(np.roots([1, 4 * y - 2, 1]), key=abs) for y in roots]
    mask = np.poly(zeros).real
    mask, rows = np.pad(2 * mask / mask.sum(), order), np.arange(order - 1)
    return switched([mask[order + 2 * rows[:, None] - rows + shift] for shift in (0, 1)])


def leslie(ages):
    """A population by age, in a good year, a barren year and a deadly one."""
    random = np.random.default_rng(0)
    births, survival = random.uniform(0, 0.6, (3, ages)), random.uniform(0.6, 0.95, (3, ages - 1))
    return switched([np.diag(s, -1) + np.outer(np.eye(ages)[0], b) for b, s in zip(births, survival, strict=True)])


def dropouts(n):
    """A regulator that holds its last input when a packet is lost, at most twice in a row."""
    random = np.random.default_rng(0)
    A, B = linalg.expm(0.2 * random.standard_normal((n, n))), 0.2 * random.standard_normal((n, 2))
    P = linalg.solve_discrete_are(A, B, np.eye(n), np.eye(2))
    K = -np.linalg.solve(np.eye(2) + B.T @ P @ B, B.T @ P @ A)
    sent, lost = np.block([[A + B @ K, 0 * B], [K, np.zeros((2, 2))]]), np.block([[A, B], [0 * K, np.eye(2)]])
    return switched([sent], modes={"sent": {"A": sent}, "lost": {"A": lost, "dwell": [1, 2]}})


def gossip(count):
    """The disagreement of agents on a ring, who average in pairs with each neighbour, in either of two orders."""
    basis, pair = linalg.null_space(np.ones((1, count))), np.kron(np.eye(count // 2), [[0.7, 0.3], [0.3, 0.7]])
    other = np.roll(pair, 1, axis=(0, 1))
    return switched([basis.T @ W @ basis for W in (pair @ other, other @ other @ pair)])


def graphs(count):
    """The adjacency matrices of three sparse directed graphs."""
    return switched(list(1.0 * (np.random.default_rng(0).random((3, count, count)) < 2.5 / count)))


def compartments(count):
    """A drug that passes between compartments, at rates that switch freely."""
    rates = np.random.default_rng(0).uniform(0, 1, (2, count, count)) ** 4
    return switched([R - np.diag(R.sum(axis=1) + R.sum(axis=0)) / 2 - 0.3 * np.eye(count) for R in rates], "continuous")


def stiff(dwell):
    """A slow resonance behind a fast actuator, whose gain switches."""
    loops = [[[0, 1, 0], [-1, -0.1, 1], [-300 * k, -60, -300]] for k in (0.2, 4)]
    return switched(np.array(loops), "continuous", dwell=dwell)
