import mpmath
import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.expressions.integration import NoIntegralError, integral
from lyapswitch.core.taylor.tape import Tape


def function(text):
    keys = {"states": ["z"], "domain": {"ball": 2}, "parameters": {"k": [1, 2]}}
    return ls.Problem(modes={"m": {"dynamics": [text]}}, **keys).question.statement.system.modes["m"].field[0]


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("sin(2*z + 1) - pi*cos(0.5 - z)", lambda z: mpmath.sin(2 * z + 1) - mpmath.pi * mpmath.cos(0.5 - z)),
        ("tanh(-3*z) + exp(pi*z)/7 + 2", lambda z: mpmath.tanh(-3 * z) + mpmath.exp(mpmath.pi * z) / 7 + 2),
        ("(z - 1)^3*(z + 2) - atan(z/2 + 1)", lambda z: (z - 1) ** 3 * (z + 2) - mpmath.atan(z / 2 + 1)),
        ("sat(2*z, -1, 1.5)", lambda z: min(max(2 * z, -1), 1.5)),
    ],
)
def test_an_integral_agrees_with_quadrature(text, exact):
    for end in (-1.5, 0.25, 2.0):
        value, error = Tape([integral(function(text))]).enclose(np.array([[end]]))
        with mpmath.workdps(25):
            kinks = [kink for kink in (-0.5, 0.75) if 0 < kink / end < 1]
            assert abs(mpmath.quad(exact, [0, *kinks, end]) - value.item()) <= error.item() < 1e-10


@pytest.mark.parametrize("text", ["sin(z^2)", "z*sin(z)", "k*sin(z)", "1/(z + 3)", "abs(abs(z) - 1)", "sqrt(z + 3)"])
def test_other_functions_have_none(text):
    with pytest.raises(NoIntegralError):
        integral(function(text))
