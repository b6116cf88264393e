"""What the reason of a result tells the user to try."""

import pytest

import lyapswitch as ls
from lyapswitch.synthesis.stability.advice import clock_state
from small_models import certify, model, single


def test_a_refutation_names_a_weaker_question():
    assert "`dwell: minimize`" in certify(ls.load("linear_pair_arbitrary")).reason
    assert "`goal: region`" in certify(ls.load("van_der_pol").replace(goal=None)).reason
    agreeing = certify(single({"a": "b - a", "b": "a - b"})).reason
    assert "`converge`" in agreeing and "`goal: region`" not in agreeing


def test_a_clock_among_the_states_is_told_to_become_a_dwell_time():
    modes = {"m": {"dynamics": ["x", 1], "where": "t <= 1"}}
    sample = {"from": "m", "to": "m", "when": "t >= 1", "reset": {"x": "x/2", "t": 0}}
    box = {"x": [-1, 1], "t": [0, 1]}
    question = ls.Problem(states=list(box), domain={"box": box}, modes=modes, switching=[sample]).question
    assert "`dwell: [least, most]`" in clock_state(question) and not clock_state(model("bouncing_ball").question)


def test_advice_for_a_homogeneous_system_changes_no_distance():
    flower = single({"x": "(1.5*sign(x*y) - 0.1)*x + 2.5*y", "y": "-2.5*x - (1.5*sign(x*y) + 0.1)*y"}, goal="domain")
    reason = certify(flower, candidate="quadratic").reason
    assert "a mode for each side" in reason and "`exclude`" not in reason and "`goal: region`" not in reason


def test_a_point_far_from_the_equilibrium_is_told_where_that_is():
    result = certify(single({"x": "0.4 - x"}, {"x": [-1, 1]}, equilibrium=[0]))
    assert result.certificate.bound > 0 and "equilibrium at about x = 0.4" in result.reason


@pytest.mark.parametrize(("time", "own"), [("continuous", -1), ("discrete", 0.5)])
def test_a_side_that_motions_cross_next_to_the_equilibrium_is_named(time, own):
    dynamics = {"x": f"{own}*x + 0.1*y", "y": f"{own}*y"}
    result = certify(single(dynamics, {"x": [0, 1], "y": [-1, 1]}, time=time))
    assert result.verdict == "undecided" and "side in x, " in result.reason and not result.rounds
    assert certify(single(dynamics, {"x": [0, 1], "y": [0, 1]}, time=time)).verdict == "certified"
