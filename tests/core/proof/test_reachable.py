"""Ranges over boxes, across kinks."""

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.proof.reachable import Boxes, Ranges
from lyapswitch.core.taylor.tape import Tape


def field(text):
    problem = ls.Problem(states=["x", "y"], domain={"ball": 9}, modes={"m": {"dynamics": [text, "-y"]}})
    return problem.question.typed.modes["m"].field[:1]


@pytest.mark.parametrize(
    "text",
    [
        "abs(x) - abs(y - x)",
        "sat(3*x + y, -1, 1) - 2*x",
        "relu(relu(x - y) - 2*relu(y))*y",
        "abs(x*1e-20)*1e20 + abs(-y)",
        "sqrt(abs(x)) - x",
        "min(x, y^2) - max(abs(x), sin(y))",
    ],
)
def test_ranges_hold_every_value_across_a_kink(text):
    roots, random = field(text), np.random.default_rng(0)
    centres, radii = random.choice([-0.5, 0, 0, 0.3], (300, 2)), 10 ** random.uniform(-18, 0, (300, 2))
    low, high = Ranges(roots, 2, 2)(Boxes(centres - radii, centres + radii))
    for shares in random.uniform(-1.5, 1.5, (40, 300, 2)).clip(-1, 1):
        values, errors = Tape(roots).enclose(centres + shares * radii)
        assert not ((values + errors < low) | (values - errors > high)).any()
    assert np.isfinite(low).mean() > 0.4


def test_slopes_that_cancel_narrow_the_range_across_a_kink():
    low, high = Ranges(field("relu(x) + 10*tanh(y) - 10*y"), 2, 2)(Boxes(*np.array([[[-0.01, -0.1]], [[0.01, 0.1]]])))
    assert high - low < 0.1
