"""Systems on which a careless reading of the stability theorems would claim too much."""

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.model.norm import Norm
from lyapswitch.core.model.sets import may_hold, satisfied
from lyapswitch.core.proof.crossings import without_return_crossings
from lyapswitch.core.proof.walls import outflow, outleaps

HALF_BOX = {"box": {"x": [-1, 1], "y": [0, 1]}}


def problem(modes, domain=None, **keys):
    """Each mode is its dynamics, and then its `where` if it has one."""
    modes = {name: dict(zip(("dynamics", "where"), parts, strict=False)) for name, parts in modes.items()}
    keys = {"switching": "arbitrary"} | keys if len(modes) > 1 else keys
    return ls.Problem(states=["x", "y"], domain=domain or {"ball": 1}, modes=modes, **keys)


@pytest.mark.parametrize(("p", "converges"), [(1, True), ([-1, 1], False)])
def test_a_surface_that_moves_leaves_the_state_behind(p, converges):
    """If p flips fast, x stays near 0 and y settles near 0.27. On any one surface, y decays."""
    dynamics = ["-200*sign(x + p*y)", "-y + 3*(x + p*y)^2/(0.05 + y) - 20*y^3"]
    relay = problem({"m": [dynamics]}, HALF_BOX, parameters={"p": p})
    assert bool(relay.question.sliding) == converges


def test_a_surface_that_is_only_crossed_has_no_equilibrium():
    modes = {"right": [["0.05 - x", "-y"], "x >= 0"], "left": [["1", "-y"], "x <= 0"]}
    question = problem(modes, equilibrium=[0, 0.01]).question
    assert question.sliding is None and question.system is question.typed


def test_a_relay_that_does_not_act_on_its_surface_has_an_equilibrium_but_no_sliding_motion():
    question = problem({"m": [["y", "-sign(x - 0.3) - y"]]}, equilibrium=[0.301, 0]).question
    assert question.sliding is None and question.system.centre.tolist() == [0.3, 0]


def test_a_pole_is_no_equilibrium():
    modes = {"a": [["1 - x", "(1 - x)/(y - 2)"]], "b": [["1 - x", "2 - y"]]}
    with pytest.raises(ls.InputError, match="undefined"):
        ls.certify(problem(modes, equilibrium=[0.9, 1.9]), workers=0)


def needs_a_condition(system, point):
    """Whether the first switch does at that point, for some value of the one parameter."""
    rows = np.array([[*point, p] for p in np.linspace(-1, 1, 21)])
    return satisfied(without_return_crossings(system, system.switches[0]), rows).any()


@pytest.mark.parametrize(("low", "needed"), [("p", True), ("p - 2", False)])
def test_a_parameter_may_change_between_a_switch_and_the_flow_after_it(low, needed):
    modes = {"i": [["-1", "0"], "x <= 0"], "j": [[low, "1"], "x >= 0"]}
    switching = [{"from": "i", "to": "j", "when": "p <= -0.5"}, {"from": "j", "to": "i"}]
    system = problem(modes, switching=switching, parameters={"p": [-1, 1]}).system
    assert needs_a_condition(system, [0, 0.5]) == needed


def test_a_parameter_may_take_turns_to_keep_the_state_inside_two_walls():
    modes = {
        "i": [["-1", "-1"], "x <= 0 and y <= 0"],
        "j": [["p^2 - 0.1 + 2*p", "p^2 - 0.1 - 2*p"], "x >= 0 and y >= 0"],
    }
    assert needs_a_condition(problem(modes, parameters={"p": [-1, 1]}).system, [0, 0])


@pytest.mark.parametrize(("where", "spared"), [("y >= 0.5", True), ("y >= 0", False)])
def test_a_wall_is_spared_at_the_equilibrium_only_if_no_mode_leaves_it(where, spared):
    modes = {"resting": [["-x", "x - y"]], "pushing": [["1", "0"], where]}
    system = problem(modes, HALF_BOX).question.system
    parts = list(outflow(system, system.modes["resting"].field, ((),)))
    assert any(part.inner is not None for part in parts) == spared


@pytest.mark.parametrize(
    "term", ["1e-200*1e-200*sin(y)", "(y/1000)^100*(y/1000)^20*cos(y)", "(1e3*y + 1)^100*(1e3*y + 1)^9 + sin(y)"]
)
def test_a_number_beyond_the_range_of_doubles_hides_no_step_out_of_the_domain(term):
    system = problem({"m": [[f"x + 0.5 + {term}", "0"]]}, HALF_BOX, time="discrete").system
    assert (0, 1) in [part.near for part in outleaps(system, system.modes["m"].field, ((),))]


@pytest.mark.parametrize("scale", [1e-100, 1.0, 1e170])
def test_a_ball_in_any_norm_lies_within_its_reach(scale):
    assert (Norm(scale * np.eye(2)).reach(scale / 2, np.array([[-1.0, -1.0], [1.0, 1.0]])) >= 0.5).all()


def test_a_disturbance_in_a_ball_whose_edge_no_motion_crosses():
    disturbed = problem({"m": [["d - x", "-y"]]}, parameters={"d": [-0.1, 0.1]})
    low, high = ls.certify(disturbed, workers=0).certificate.ultimate["x"]
    assert -0.15 < low <= -0.1 and 0.1 <= high < 0.15


def test_a_point_within_rounding_of_a_wall_may_be_on_either_side():
    modes = {"a": [["-x", "-y"], "x + y <= 0.3"], "b": [["-x", "-y"], "x + y >= 0.3"]}
    points = np.array([[0.1, 0.2], [0.1, 0.21]])
    found = [may_hold(mode.where, points).tolist() for mode in problem(modes).modes.values()]
    assert found == [[True, False], [True, True]]
