"""Looking for a witness, the cheap kinds first."""

from __future__ import annotations

import itertools
import time
from fractions import Fraction

import numpy as np

from lyapswitch.arithmetic.tape import bounds
from lyapswitch.refutation import growth
from lyapswitch.refutation.tangent import Tangent
from lyapswitch.refutation.witness import Witness, held
from lyapswitch.systems.problem import Problem


def find_witness(
    problem: Problem, *, seed: int, deadline: float, thorough: bool, exhaustive: bool = False
) -> Witness | None:
    """A confirmed witness, or None, which proves nothing. `deadline` is a reading of `time.monotonic`."""
    random = np.random.default_rng(seed)
    settings = _settings(problem, random)
    with np.errstate(all="ignore"):
        rates = growth.screen(problem, settings)
        for row in np.argsort(-rates)[:3]:
            if rates[row] <= 0 or time.monotonic() > deadline:
                break
            parameters = _exact(problem, settings[row])
            for claim in growth.linearisations(Tangent(held(problem, parameters))):
                if (witness := Witness(problem, claim, parameters)).replay():
                    return witness
    return None


def _settings(problem: Problem, random: np.random.Generator) -> np.ndarray:
    """Rows of values for the parameters that have a range: corners, the middle, and some between."""
    count = len(problem.ranges)
    if not count:
        return np.zeros((1, 0))
    corners = list(itertools.product((0.0, 1.0), repeat=count)) if count <= 5 else random.integers(2, size=(32, count))
    between = (random.permuted(np.tile(np.arange(1, 32), (count, 1)), axis=1) / 32).T
    low, high = problem.box[:, problem.n : problem.n + count]
    return low + (high - low) * np.vstack([corners, np.full((1, count), 0.5), between])


def _exact(problem: Problem, values: np.ndarray) -> dict[str, str]:
    """Short numbers next to those values, and surely within the ranges."""
    texts = {}
    for (name, (low, high)), value in zip(problem.ranges.items(), values.tolist(), strict=True):
        least = Fraction(bounds(low)[1]) if low.rational is None else low.rational
        most = Fraction(bounds(high)[0]) if high.rational is None else high.rational
        short = f"{value:.12g}" if abs(value) > (most - least) * 1e-12 else "0"
        texts[name] = short if least <= Fraction(short) <= most else str(min(max(Fraction(short), least), most))
    return texts
