import dataclasses
from fractions import Fraction

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.checking.kinds.large import FiniteStepCertificate
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.questions.large.finite_steps import Directions
from lyapswitch.core.questions.problem import EXAMPLES

FLOWER = ls.load(EXAMPLES / "engineering/slow_flower.yaml")


def level(problem, steps=512):
    return FiniteStepCertificate(problem.question, ZERO, 1.0, steps).highest_level()


def test_the_slow_flower_converges_and_keeps_to_its_domain(tmp_path):
    ls.certify(FLOWER, workers=0).certificate.save(tmp_path / "flower.json")
    certificate = ls.Certificate.load(tmp_path / "flower.json")
    assert certificate.bound == 0 and certificate.check(workers=0).verdict == "certified"
    angles = np.linspace(0, 2 * np.pi, 2000)
    x = np.sqrt(certificate.level) * np.array([np.cos(angles), np.sin(angles)])
    side, top, largest = np.array([[1, 0.01], [-0.05, 0.997]]), np.array([[1, 0.05], [-0.01, 0.998]]), 0
    for _ in range(300):
        x = np.where(abs(x[0]) >= abs(x[1]), side @ x, top @ x)
        largest = max(largest, abs(x).max())
    assert 0.6 < largest < 1
    for wrong in ({"level": 1.0}, {"steps": 40}):
        assert dataclasses.replace(certificate, **wrong).check(workers=0).verdict != "certified"


def test_every_exact_motion_falls_before_it_rises_past_the_bound():
    bound = Fraction(Directions(FLOWER.system, np.ones(2)).overshoot(512))
    side, top = np.array([[1000, 10], [-50, 997]], object), np.array([[1000, 50], [-10, 998]], object)
    for start in [(1, 1), (1, -1), *np.random.default_rng(0).integers(-999, 1000, (20, 2)).tolist()]:
        x, rises = np.array(start, object), []
        while not rises or rises[-1] >= 1:
            x = (side if abs(x[0]) >= abs(x[1]) else top) @ x
            rises.append(Fraction(x @ x, (start[0] ** 2 + start[1] ** 2) * 1000 ** (2 * len(rises) + 2)))
        assert len(rises) <= 512 and max(rises) <= bound


@pytest.mark.parametrize(("gain", "stable"), [(1.99, True), (2.0, False), (2.01, False)])
def test_either_side_of_the_limit(gain, stable):
    modes = {
        "left": {"A": [[-0.5, 0], [0, 0.1]], "where": "x <= 0"},
        "right": {"A": [[-gain, 0], [0, 0.1]], "where": "x >= 0"},
    }
    problem = ls.Problem(time="discrete", states=["x", "y"], modes=modes, switching="arbitrary")
    assert bool(level(problem, 32)) == stable


def test_growth_along_a_boundary_alone_is_not_missed():
    modes = {"rest": {"A": [[0.5, 0], [0, 0.5]]}, "line": {"A": [[1.1, 0], [0, 1.1]], "where": "3*x == y"}}
    assert not level(ls.Problem(time="discrete", states=["x", "y"], modes=modes, switching="arbitrary"), 32)
