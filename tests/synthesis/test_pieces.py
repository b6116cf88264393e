"""Regions that are level sets of a maximum of quadrics. Two states stand in for five, to be quick."""

from dataclasses import replace

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.synthesis.learners import piecewise_growth, polynomial_growth
from lyapswitch.synthesis.learners.nearest_step import Constraints, nearest_step
from lyapswitch.synthesis.stability import maxima

BOX = {"box": {"x": [-3, 3], "v": [-3, 3]}}
VAN_DER_POL = {"dynamics": {"x": "-v", "v": "x + (x^2 - 1)*v"}}
PLANT = {"dynamics": {"x": "x + 0.1*v", "v": "v + 0.1*u"}}


@pytest.fixture(autouse=True)
def few_rounds_in_two_states(monkeypatch):
    monkeypatch.setattr(piecewise_growth, "FEWEST_STATES", 2)
    monkeypatch.setattr(polynomial_growth, "DEGREES", ())  # as from five states
    monkeypatch.setattr(maxima, "WINDOW", 15)
    monkeypatch.setattr(maxima, "WORTH_ANOTHER", np.inf)


def test_a_maximum_beats_a_quadratic_and_stays_inside_the_limit_cycle(tmp_path):
    problem = ls.Problem(states=["x", "v"], domain=BOX, goal="region", modes={"only": VAN_DER_POL})
    quadratic = ls.certify(problem, candidate="quadratic", workers=0).certificate
    ls.certify(problem, workers=0).certificate.save(tmp_path / "certificate.json")
    certificate = ls.Certificate.load(tmp_path / "certificate.json")
    assert "maximum" in str(certificate.family)
    assert certificate.bound == 0
    assert 1.2 * quadratic.volume < certificate.volume < 13.8  # the area inside the limit cycle is 13.7
    assert certificate.check(workers=0).verdict == "certified"
    assert replace(certificate, level=100 * certificate.level).check(workers=0).verdict == "refuted"
    symbolic, point = certificate.function("only").to_sympy(), {"x": 1.2, "v": -0.7}
    value = symbolic.subs({symbol: point[symbol.name] for symbol in symbolic.free_symbols})
    assert float(value) == pytest.approx(certificate.value("only", [list(point.values())])[0])


def test_the_set_does_not_burst_through_a_limit_cycle_that_depends_on_a_parameter():
    modes = {"only": {"dynamics": {"x": "-v", "v": "x + m*(x^2 - 1)*v"}}}
    problem = ls.Problem(
        states=["x", "v"], parameters={"m": [0.8, 1.2]}, domain={"ball": 3}, goal="region", modes=modes
    )
    quadratic = ls.certify(problem, candidate="quadratic", workers=0).certificate
    certificate = ls.certify(problem, workers=0).certificate
    assert "maximum" in str(certificate.family)
    assert 1.15 * quadratic.volume < certificate.volume < 13.8


def test_a_design_grows_the_region_of_a_fixed_feedback():
    keys = {"states": ["x", "v"], "time": "discrete", "inputs": {"u": [-1, 1]}, "domain": BOX, "goal": "region"}
    certificate = ls.certify(ls.Problem(**keys, modes={"only": PLANT}), workers=0).certificate
    assert "maximum" in str(certificate.family)
    starts = np.random.default_rng(0).uniform(-3, 3, (300, 2))
    starts = starts[certificate.contains("only", starts)]
    for start in starts[np.argsort(-certificate.value("only", starts))[:5]]:
        states = ls.simulate(certificate.problem, start, duration=1000).states
        assert certificate.contains("only", states).all()
        assert np.abs(states[-1]).max() < 1e-2


def test_a_saturation_gives_the_pieces_a_deadzone(tmp_path):
    modes = {"only": {"dynamics": {"x": "v", "v": "-sat(2*x + 2*v, -1, 1)"}}}
    problem = ls.Problem(states=["x", "v"], domain=BOX, goal="region", modes=modes)
    ls.certify(problem, workers=0).certificate.save(tmp_path / "certificate.json")
    certificate = ls.Certificate.load(tmp_path / "certificate.json")
    assert certificate.family.functions[0].zones.tolist() == [[1, 1, -0.5, 0.5]]
    assert certificate.check(workers=0).verdict == "certified"
    points = np.random.default_rng(0).uniform(-3, 3, (4000, 2))
    x, v = points.T
    inside, stops = certificate.contains("only", points), np.abs(x + v * np.abs(v) / 2) < 3  # under full braking
    assert stops[inside].all()
    assert inside.sum() > 0.85 * stops.sum()


def test_the_nearest_step_is_the_projection_on_the_constraints():
    vectors = np.array([[1, 0], [0, 1], [0, 1], [1, 1]], np.float32)
    rows = Constraints(np.array([0.0, -1, -9]), np.array([1, 2, 1]), np.array([0, 0, 1, 1]), vectors)
    multipliers = np.zeros(3)
    step = nearest_step(np.array([[1.0, 2], [3, 1]]), rows, multipliers, 0.0, 10.0, np.random.default_rng(0))
    assert step == pytest.approx(np.array([[0, 1], [3, 0]]), abs=1e-5)
    assert multipliers == pytest.approx([1, 1, 0], abs=1e-5)
