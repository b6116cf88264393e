"""Resets that leave some states unmoved, and samplers."""

import pytest

import lyapswitch as ls
from lyapswitch.core.expressions.graph import ONE, ZERO, variable
from lyapswitch.core.functions.symbolic import Symbolic
from lyapswitch.core.proof.assignment import FunctionAssignment, Location
from lyapswitch.core.proof.family import Family
from lyapswitch.core.proof.prover import Prover
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.questions.stability import decay
from small_models import certify, converges, model


def test_a_reset_element_converges(proved):
    assert proved(model("reset_control")).bound == 0
    assert proved(model("reset_control").replace(goal="region"), candidate="quadratic").bound == 0


def test_an_idle_reset_is_no_way_on_from_a_wall():
    modes = {"m": {"dynamics": ["-x", "-y"], "where": "x >= 0.5"}}
    switching = [{"from": "m", "to": "m", "reset": {"y": 0}}]
    result = certify(ls.Problem(states=["x", "y"], domain={"ball": 1}, modes=modes, switching=switching))
    assert result.verdict == "undecided"


@pytest.mark.parametrize(("restitution", "stable"), [(0.6, True), (1.5, False)])
def test_a_stop_away_from_the_equilibrium_may_leave_a_state_unmoved(restitution, stable):
    problem = ls.Problem(
        states=["x", "v"],
        domain={"box": {"x": [-0.1, 0.1], "v": [-2, 2]}},
        modes={"free": {"dynamics": ["v", "-400*x - 2*v"], "where": "x <= 0.02"}},
        switching=[{"from": "free", "to": "free", "when": "x >= 0.02 and v >= 0", "reset": {"v": f"-{restitution}*v"}}],
    )
    assert converges(problem) == stable


def sampler(most):
    hold = {"dynamics": ["v", "u", 0], "dwell": [0, most]}
    reset = {"from": "hold", "to": "hold", "reset": {"u": "-2*p - 3*v"}}
    return ls.Problem(states=["p", "v", "u"], modes={"hold": hold}, switching=[reset])


def test_a_sampler_may_fire_again_at_once(proved, reloaded):
    certificate = proved(sampler(0.5))  # even intervals are unstable from 2/3
    assert certificate.bound == 0 and certify(sampler(0.68)).verdict == "refuted"
    assert reloaded(certificate, problem=sampler(0.68).source).check(workers=0).verdict == "refuted"


def test_a_level_spares_a_sample_only_where_the_sampled_state_is_above_it():
    system = sampler(0.5).question.system
    assignment = FunctionAssignment(system, ZERO, {Location("hold"): 0}, clocked=True, relaxed=True)
    early, late = (c.under(ONE) for c in decay(assignment, ZERO) if c.name == "switch" and c.strict)
    assert not early.premises
    assert [-term for term in late.premises[0].terms] == [late.terms[-1]]


@pytest.mark.parametrize(("dip", "holds"), [(0, True), (1, False)])
def test_a_sample_must_not_raise_the_function_early_in_a_stay(dip, holds):
    problem = sampler(0.5)
    system, (p, v, u), s = problem.question.system, problem.question.system.y, variable(3)
    function = Symbolic((1 + 20 * s * s + (1 - 2 * dip) * s) * (p * p + v * v + (u + 2 * p + 3 * v) ** 2), timed=True)
    assignment = FunctionAssignment(system, ZERO, {Location("hold"): 0}, clocked=True, relaxed=True)
    at_samples = [condition for condition in decay(assignment, ZERO) if condition.name == "switch"]
    failures = Prover(system, LocalSearcher()).failures(Family(assignment, [function]).obligations(at_samples))
    assert (not failures) == holds
