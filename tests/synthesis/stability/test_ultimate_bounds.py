"""Ultimate bounds, where the state does not converge to a point."""

import dataclasses

import pytest

from small_models import certify, model, single


@pytest.mark.parametrize(
    ("name", "state", "true", "allowed"),
    [
        ("thermostat", "T", (19, 21), (18.9, 21.1)),
        ("boost", "v", (23.984, 24.016), (23.95, 24.05)),
        ("suspension", "x", (-0.0205, 0.0205), (-0.032, 0.032)),
        ("friction", "x", (-0.005, 0.005), (-0.0075, 0.0075)),
        ("bouncing_ball", "h", (0, 0), (-0.01, 0.01)),
    ],
)
def test_an_ultimate_bound_holds_the_true_set_and_little_more(name, state, true, allowed, proved):
    certificate = proved(model(name))
    low, high = certificate.ultimate[state]
    assert allowed[0] <= low <= true[0] and true[1] <= high <= allowed[1]
    half = tuple(tuple(end / 2 for end in ends) for ends in certificate.boxes[-1])
    greedy = dataclasses.replace(certificate, box=half, refinements=())
    assert name == "bouncing_ball" or greedy.check(workers=0).verdict == "refuted"


def test_each_refinement_is_checked(proved):
    certificate = proved(single({"x": "d - x"}, parameters={"d": [-0.1, 0.2]}))
    assert certificate.ultimate["x"] == pytest.approx((-0.1, 0.2), abs=0.005)
    *earlier, last = certificate.refinements
    for box in (((-0.099,), last.box[1]), (last.box[0], (0.199,))):
        false = dataclasses.replace(certificate, refinements=(*earlier, last._replace(box=box)))
        assert false.check(workers=0).verdict == "refuted"


def test_an_equilibrium_that_a_disturbance_shifts_refutes_only_a_given_exclude():
    problem, own = single({"x": "d - x"}, parameters={"d": [-0.1, 0.2]}), {"m": "x^2"}
    result = certify(problem, candidate=own)
    assert result.verdict == "undecided" and "an ultimate bound only" in result.reason
    assert certify(problem.replace(exclude=0.05), candidate=own).verdict == "refuted"


def test_a_small_dead_zone_gets_a_bound(proved):
    problem = single({"x": "sat(x, -0.05, 0.05) - x"})
    low, high = proved(problem).ultimate["x"]
    assert -0.055 < low <= -0.05 and 0.05 <= high < 0.055
    assert certify(problem.replace(goal="domain")).verdict == "refuted"
    assert certify(single({"x": "sat(x, -0.5, 0.5) - x"})).verdict == "refuted"


def test_a_thermostat_with_a_least_time_is_bounded_and_never_refuted(proved):
    low, high = proved(model("thermostat").replace(dwell=120)).ultimate["T"]
    assert 18.9 < low <= 19 and 21 <= high < 21.1
    stuck = certify(model("thermostat").replace(dwell=600))
    assert stuck.verdict == "undecided" and "A dwell time may forbid" in stuck.reason


@pytest.mark.parametrize(("kick", "least"), [(0.5, 0), (3, 2)])
def test_the_least_dwell_time_under_a_disturbance(kick, least, proved):
    """A kick of 3 outgrows one step of 1/2, and not two."""
    switching = [{"from": "m", "to": "m", "reset": {"x": f"{kick}*x"}}]
    keys = {"time": "discrete", "parameters": {"d": [-0.01, 0.01]}, "switching": switching, "dwell": "minimize"}
    certificate = proved(single({"x": "x/2 + d"}, **keys))
    assert certificate.dwell == least and 0.02 <= certificate.bound < 0.5


def test_the_bound_of_a_region_leaves_out_other_equilibria(proved):
    problem = single({"x": "d - sin(x) - 0.001*x"}, 15, parameters={"d": [-0.01, 0.01]}, goal="region")
    certificate = proved(problem, candidate="quadratic")
    assert certificate.bound < 0.011 and certificate.contains("m", [[3], [3.14]]).tolist() == [True, False]


def test_a_barrier_may_hold_an_equilibrium_that_lies_within_the_bound(proved):
    keys = {"parameters": {"d": [0, 0.1]}, "initial": "0.25 <= x <= 0.35", "unsafe": "x >= 0.6", "goal": "region"}
    assert 0.1 <= proved(single({"x": "d - x"}, **keys)).bound < 0.11
