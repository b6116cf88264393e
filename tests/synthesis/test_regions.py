"""`goal: region`: a region is always there, whatever the units and the number of states."""

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.expressions.graph import variable
from lyapswitch.core.functions.polynomial import Polynomial
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.synthesis.learners.cloud import Cloud
from lyapswitch.synthesis.learners.examples import Rows
from lyapswitch.synthesis.learners.feedback import Feedback, Law
from lyapswitch.synthesis.learners.joint import Batch, Joint, Networks, Quadratics
from lyapswitch.synthesis.learners.monomials import Polynomials
from lyapswitch.synthesis.stability.growing import Growth


def quadratic(problem):
    return ls.certify(problem, candidate="quadratic", workers=0).certificate


def test_units_do_not_change_the_region():
    scaled, plain = (
        quadratic(ls.load(EXAMPLES / "engineering/mixed_units.yaml")),
        quadratic(ls.load("van_der_pol_stiff")),
    )
    assert scaled.bound == 0
    assert scaled.share == pytest.approx(plain.share, rel=0.1)


def test_a_saturated_loop_has_a_region():
    certificate = quadratic(ls.load(EXAMPLES / "engineering/anti_windup.yaml"))
    assert certificate.bound == 0
    assert 0.3 < certificate.share < 0.77  # the share that converges in simulation


@pytest.mark.parametrize(
    ("name", "least", "true"), [("engineering/star", 0.2, 0.237), ("textbook/toggle_switch", 0.5, 1.0)]
)
def test_polynomials_nearly_fill_a_region_that_is_far_from_an_ellipse(name, least, true, monkeypatch):
    monkeypatch.setattr(Growth, "widenings", lambda growth, shape: ())  # no networks
    certificate = ls.certify(ls.load(EXAMPLES / f"{name}.yaml"), workers=0).certificate
    assert isinstance(certificate.family.functions[0], Polynomial)
    assert certificate.bound == 0 and least < certificate.share < true


@pytest.fixture
def one_round(monkeypatch):
    grow = Growth.grow
    monkeypatch.setattr(Growth, "grow", lambda growth, learner, label, rounds=1: grow(growth, learner, label, 1))


def test_the_region_of_an_ultimate_bound_is_grown(one_round):
    problem = ls.Problem(
        states=["x", "v"],
        parameters={"d": [-0.1, 0.1]},
        domain={"box": {"x": [-2, 2], "v": [-2, 2]}},
        modes={"m": {"dynamics": ["v", "2*sin(x) + sat(-4*x - 2.9*v, -1, 1) + d"]}},
        goal="region",
    )
    certificate = ls.certify(problem, workers=0).certificate
    assert certificate.share > 0.1 and 0.05 <= certificate.ultimate["x"][1] < 0.06
    assert not certificate.contains("m", [[0.467, 0]])[0]  # there the wind outweighs the torque
    assert certificate.check(workers=0).verdict == "certified"


def test_a_region_with_a_clock_is_grown(one_round):
    problem = ls.load(EXAMPLES / "applications/sampled_pendulum.yaml")
    plain, grown = (ls.certify(problem.replace(goal=goal), workers=0).certificate for goal in ("domain", "region"))
    assert grown.bound == 0 and grown.share > 1.2 * plain.share


def test_a_clocked_polynomial_keeps_its_values_when_the_basis_changes():
    random = np.random.default_rng(0)
    form = Polynomials(random.standard_normal((2, 2)), 4, clocked=True)
    parameters, y, s = random.standard_normal(form.size), random.standard_normal((5, 2)), random.random((5, 1))
    expected = Tape([form.function(parameters).value(tuple(map(variable, range(3))))])(np.hstack([y, s]))[:, 0]
    form.basis[:] = random.standard_normal((2, 2))
    z = np.hstack([y @ form.basis.T, s])
    assert form.centred(parameters, np.ones(5), z, 0 * z, jacobian=False) == pytest.approx(expected)


def test_the_cloud_measures_a_tiny_skewed_set():
    random, states = np.random.default_rng(0), list("abcdef")
    system = ls.Problem(states=states, domain={"ball": 1}, modes={"m": {"A": -np.eye(6)}}).system
    basis = np.diag(np.geomspace(10, 1000, 6)) @ np.linalg.qr(random.standard_normal((6, 6)))[0]
    cloud = Cloud.following(system, lambda rows: ((rows[:, :6] @ basis.T) ** 2).sum(axis=1)[:, None], basis / 3, random)
    assert cloud.volume() == pytest.approx(np.pi**3 / 6 / abs(np.linalg.det(basis)), rel=0.1)


@pytest.mark.parametrize("form", [Quadratics(np.eye(2)), Networks(np.eye(2), False, (4, 4))])
@pytest.mark.parametrize("moved", ["shift", "turn"])
def test_the_gradient_of_functions_and_feedback_matches_differences(form, moved):
    random, count = np.random.default_rng(0), 30
    law = Law.linear(np.array([0.1]), np.zeros((1, 2))).widened(3, np.eye(2), random)
    model = Joint(form, 1, Feedback((law,), {"m": 0}, slice(2, 3), np.array([[-np.inf], [np.inf]]), np.ones(1)))
    theta = random.standard_normal((1, form.size + model.feedback.parameters.size))
    point, direction = random.standard_normal((2, count, 2, 3))
    rows = Rows(np.zeros((count, 2), int), np.ones((count, 2)), point, direction * (moved == "turn"), np.ones(count))
    batch = Batch.plain(rows, 1)._replace(law=np.zeros(count, int), **{moved: random.standard_normal((count, 1, 3))})
    values, residuals = model.evaluator(batch), random.standard_normal(count)
    expected = [residuals @ (values(theta + h) - values(theta - h)) / 2e-6 for h in 1e-6 * np.eye(theta.size)]
    assert model.normal_equations(theta, batch, residuals)[1][0] == pytest.approx(expected, rel=1e-3, abs=1e-3)
