"""Networks of subsystems."""

import numpy as np
import pytest
import z3

import lyapswitch as ls
from large_models import NAMES, N, assert_motions_converge, certify, ring
from lyapswitch.backends import smtlib
from lyapswitch.core.errors import InputError
from lyapswitch.core.questions.problem import EXAMPLES


@pytest.mark.parametrize(
    ("rows", "time", "least"),
    [
        (["1", *(f"sqrt(1 + x{i})" for i in range(N))], "continuous", 0.6),
        (["0", *(f"min(0.6*x{i}, 0.3 - 0.2*x{i + 1})" for i in range(N - 1)), f"0.6*x{N - 1}"], "discrete", 0.25),
    ],
)
def test_a_long_cascade_that_loses_nothing_keeps_a_wide_region(rows, time, least):
    """Pools in a canal, and the cells of a road that may congest. Each row is what flows into a cell."""
    rows = [f"{a} - {b} + {int(time == 'discrete')}*{x}" for a, b, x in zip(rows, rows[1:], NAMES, strict=False)]
    keys = {"time": time, "goal": "region", "domain": {"box": dict.fromkeys(NAMES, (-0.8, 0.8))}}
    problem = ring("-me", **keys).replace(modes={"m": {"dynamics": rows}}, subsystems=[[x] for x in NAMES])
    assert certify(problem).certificate.reaches.min() > least


def test_a_switched_network_and_its_split():
    def rows(gain):
        pairs = [(f"v{i}", f"-sin(p{i}) - v{i} + {gain}*p{(i + 1) % 5}*v{i}") for i in range(5)]
        return {"dynamics": [row for pair in pairs for row in pair]}

    states = [f"{letter}{i}" for i in range(5) for letter in "pv"]
    domain, modes = {"box": {name: [-2, 2] for name in states}}, {"a": rows(0.3), "b": rows(-0.3)}
    problem = ls.Problem(states=states, domain=domain, modes=modes, switching="arbitrary")
    certificate = certify(problem).certificate
    assert list(certificate.slices) == [(f"p{i}", f"v{i}") for i in range(5)]
    assert_motions_converge(certificate, 30)
    x = np.random.default_rng(0).uniform(-2, 2, (100_000, 10))
    assert certificate.contains("a", x).mean() == pytest.approx(certificate.share, rel=0.15)
    assert np.allclose(certificate.function("a")(x[:9]), certificate.value("a", x[:9]))
    with pytest.raises(InputError, match="'v4' is missing"):
        problem.replace(subsystems=[[name] for name in states[:-1]])
    with pytest.raises(InputError, match="given twice"):
        problem.replace(subsystems=[[name] for name in [*states, "p0"]])


@pytest.mark.parametrize(("field", "goal"), [("-me + next^2", "region"), ("-me + next/2", "domain")])
def test_a_given_split_is_used_and_exported(field, goal):
    certificate = certify(ring(field, 3, goal=goal, subsystems=[["x2"], ["x0"], ["x1"]])).certificate
    assert list(certificate.slices) == [("x2",), ("x0",), ("x1",)]
    for script in smtlib.export(certificate.system, certificate.exported(), "ring").split("(reset)"):
        solver = z3.Solver()
        solver.from_string(script)
        assert solver.check() == z3.unsat


def test_the_cascade_example_and_its_picture():
    result = certify(ls.load(EXAMPLES / "large/cascade10.yaml"))
    assert result.certificate.share > 0.5 and result.plot().axes
    assert_motions_converge(result.certificate, 10)


def test_a_diffusion_fills_its_box():
    """Its neighbours use up 99% of each cell's own rate of decay."""
    rows = [f"50*(x{i - 1 + N * (not i)} - 2*x{i} + x{(i + 1) % N}) - x{i} - x{i}^3" for i in range(N)]
    assert certify(ring("-me").replace(modes={"m": {"dynamics": rows}})).certificate.share > 0.9
