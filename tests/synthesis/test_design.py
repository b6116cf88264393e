"""Designed controllers: each certificate is an ordinary one of the closed loop, and simulated runs agree with it."""

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.synthesis.checkpoint import Checkpoint
from lyapswitch.synthesis.controllers import stabilising
from lyapswitch.synthesis.controllers.plant import Plant
from lyapswitch.synthesis.controllers.set_points import set_point
from lyapswitch.synthesis.stability import growing

BOX = {"box": {"x": [-2, 2], "v": [-2, 2]}}


def plant(acceleration, limits=(-1, 1), **keys):
    modes = {"only": {"dynamics": {"x": "v", "v": acceleration}}}
    inputs = {"u": limits if limits == "free" else list(limits)}
    return ls.Problem(**{"states": ["x", "v"], "inputs": inputs, "domain": BOX, "modes": modes} | keys)


def design(problem, **options):
    result = ls.certify(problem, workers=0, **options)
    assert result.verdict == "certified", result.summary()
    return result


def starts(certificate, mode, count=4):
    system = certificate.problem.system
    points = system.domain.sample(2000, np.random.default_rng(0))
    points = points[certificate.contains(mode, points)]
    return points[np.argsort(-certificate.value(mode, points))[:count]]


def test_saturated_linear_feedback_grows_to_near_the_controllable_set_and_not_past_it(tmp_path):
    """x' = x + u with |u| ≤ 1 can be brought back exactly from |x| < 1."""
    problem = ls.Problem(
        states=["x"],
        inputs={"u": [-1, 1]},
        domain={"ball": 3},
        goal="region",
        modes={"m": {"dynamics": {"x": "x + u"}}},
    )
    result = design(problem, candidate="quadratic")
    assert result.certificate.contains("m", [[0.85], [-0.85], [1.001], [-1.001]]).tolist() == [True, True, False, False]
    assert "The controller is u = -" in result.summary()
    result.certificate.save(tmp_path / "certificate.json")
    assert ls.Certificate.load(tmp_path / "certificate.json").check(workers=0).verdict == "certified"


def test_a_network_outgrows_linear_feedback_and_a_checkpoint_keeps_it(tmp_path, monkeypatch):
    monkeypatch.setattr(growing, "ENOUGH", 0.62)
    problem, checkpoint = ls.load(EXAMPLES / "control/double_integrator.yaml"), Checkpoint(tmp_path, {}, every=0)
    lines = []
    certificate = design(problem, checkpoint=checkpoint, progress=lines.append).certificate
    assert certificate.bound == 0
    assert 620 < certificate.volume < 730  # no controller exceeds 719
    assert sum("growing the region" in line for line in lines) > 1
    assert certificate.check(workers=0).verdict == "certified"
    for start in starts(certificate, "plant"):
        assert np.abs(ls.simulate(certificate.problem, start, duration=400).states[-1]).max() < 0.05
    monkeypatch.setattr(stabilising, "RegionLearner", None)
    assert design(problem, checkpoint=Checkpoint(tmp_path, {})).certificate.share == certificate.share


def test_the_input_at_rest_is_solved_for():
    problem = plant("u - 3*sin(x) - 0.1*v", (-8, 8), equilibrium={"x": "pi/3", "v": 0}, goal="domain")
    certificate = design(problem).certificate
    assert certificate.bound == 0
    assert certificate.controller("only")([[np.pi / 3, 0]]).item() == pytest.approx(3 * np.sin(np.pi / 3))


def test_an_equilibrium_with_few_digits_is_moved_to_one_that_can_be_held():
    """No input holds v = 1.414, and training about that point would see V rise next to it."""
    modes = {"only": {"dynamics": {"x": "v^2 - 2 + 0.5*x", "v": "u"}}}
    domain = {"box": {"x": [-1, 1], "v": [0.5, 2.5]}}
    problem = plant("u", modes=modes, equilibrium=[0, 1.414], domain=domain, goal="region")
    point = Plant(problem, set_point(problem.question, np.random.default_rng(0)))
    assert point.holds("only")
    assert point.system.centre == pytest.approx([0, 1.414], abs=1e-3)


def test_with_no_goal_a_region_is_grown_where_no_regulator_serves_the_domain(monkeypatch):
    monkeypatch.setattr(growing, "ENOUGH", 0.3)
    modes = {"m": {"dynamics": {"x": "x + u"}}}
    result = design(ls.Problem(states=["x"], inputs={"u": [-1, 1]}, domain={"ball": 3}, modes=modes))
    assert result.certificate.contains("m", [[0.9], [1.001]]).tolist() == [True, False]
    assert "in the region alone" in result.reason


def test_in_discrete_time():
    certificate = design(ls.load(EXAMPLES / "control/discrete_pendulum_small.yaml"), candidate="quadratic").certificate
    assert certificate.bound == 0
    for start in starts(certificate, "plant"):
        assert np.abs(ls.simulate(certificate.problem, start, duration=1000).states[-1]).max() < 1e-3


def test_one_controller_serves_every_value_of_a_parameter():
    problem = plant("a*x + b*u", "free", parameters={"a": [-3, 3], "b": [0.1, 2]})
    assert design(problem).certificate.bound == 0


def test_each_mode_of_a_switched_plant_gets_its_own_law():
    modes = {name: {"dynamics": {"x": "v", "v": f"x + {gain}*u"}} for name, gain in (("ahead", 1), ("astern", -2))}
    certificate = design(plant("u", "free", modes=modes, switching="arbitrary")).certificate
    assert certificate.controller("ahead")([[1, 0]]).item() < 0 < certificate.controller("astern")([[1, 0]]).item()


def test_the_gains_rise_until_they_serve_the_whole_domain():
    assert design(plant("u + 30*x^3", "free")).certificate.bound == 0


def test_a_linearisation_that_cannot_be_stabilised_is_named_and_not_refuted():
    modes = {"only": {"dynamics": {"x": "0.5*x", "v": "u"}}}
    result = ls.certify(plant("u", modes=modes, goal="region"), workers=0)
    assert result.verdict == "undecided"
    assert "cannot be stabilised: no input moves its eigenvalue 0.5" in result.reason


def test_a_closed_loop_that_fails_does_not_refute_the_plant():
    result = ls.certify(plant("4*x + u", (-0.1, 0.1), goal="domain"), workers=0, timeout=2)
    assert result.verdict == "undecided"
    assert result.witness is None


@pytest.mark.parametrize("name", ["control_obstacle", "reach_avoid_control_obstacle", "stable_avoid_control"])
def test_safety_questions(name):
    assert design(ls.load(EXAMPLES / f"safety/{name}.yaml")).certificate.check(workers=0).verdict == "certified"


def test_a_target_away_from_the_origin_is_reached_without_overshoot():
    sets = {"initial": "-1.1 <= x <= -0.9 and -0.1 <= v <= 0.1", "target": "(x - 1)^2 + v^2 <= 0.04"}
    certificate = design(plant("u - 0.3*x", unsafe="x >= 1.5", **sets)).certificate
    run = ls.simulate(certificate.problem, [-1, 0], duration=certificate.time_bound)
    assert np.hypot(run.states[:, 0] - 1, run.states[:, 1]).min() < 0.2


def test_a_disturbed_plant_gets_a_bound_and_nearly_all_that_can_be_held(monkeypatch):
    """From |x| = 0.9 the input cannot outweigh the worst disturbance."""
    monkeypatch.setattr(growing, "ENOUGH", 0.25)
    keys = {"parameters": {"d": [-0.1, 0.1]}, "modes": {"m": {"dynamics": {"x": "x + u + d"}}}}
    result = design(ls.Problem(states=["x"], inputs={"u": [-1, 1]}, domain={"ball": 3}, **keys))
    certificate = result.certificate
    assert certificate.contains("m", [[0.75], [0.901]]).tolist() == [True, False] and certificate.check(workers=0)
    assert 0 < certificate.bound < 0.15 and "in the region alone" in result.reason
    assert abs(certificate.controller()([[0.01]])[0, 0]) < 0.5
