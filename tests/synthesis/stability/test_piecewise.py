"""Piecewise Lyapunov functions, with conditions only on the walls that are crossed."""

import json

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.expressions.graph import ONE, ZERO
from lyapswitch.core.functions.symbolic import Symbolic
from lyapswitch.core.proof.assignment import FunctionAssignment, Location
from lyapswitch.core.proof.family import Family
from lyapswitch.core.proof.prover import Prover
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.questions.stability import decay
from small_models import certify, converges, model


@pytest.mark.parametrize(("growth", "stable"), [(1.4, True), (1.61, False)])
def test_a_flower_needs_a_switch_condition_only_where_it_is_crossed(growth, stable):
    problem = model("flower")
    modes = json.loads(json.dumps(problem.source["modes"]).replace("1.4", str(growth)))
    assert converges(problem.replace(modes=modes)) == stable


def flower_with_a_stem(growth):
    modes = {
        "odd": {"dynamics": [f"{growth}*x + 2.5*y", "-2.5*x - 1.6*y", "x - z"], "where": "x*y >= 0"},
        "even": {"dynamics": ["-1.6*x + 2.5*y", f"-2.5*x + {growth}*y", "y - 2*z"], "where": "x*y <= 0"},
    }
    return ls.Problem(states=["x", "y", "z"], modes=modes, switching="arbitrary")


def test_functions_agree_on_walls_to_which_a_motion_may_keep(proved, reloaded):
    certificate = proved(flower_with_a_stem(1.5))  # it is unstable from 1.6
    assert certificate.bound == 0 and certificate.family.assignment.joined
    assert reloaded(certificate, problem=flower_with_a_stem(1.601).source).check(workers=0).verdict == "refuted"


@pytest.mark.parametrize(("growth", "stable"), [(-0.02, True), (0.001, False)])
def test_functions_that_agree_must_also_fall_as_the_state_slides(growth, stable):
    """On y = 0 the blend is x' = growth * x, though each function falls along its own mode."""
    above = {"dynamics": [f"{growth}*x - y", "-2*x - 3*y"], "where": "y >= 0"}
    below = {"dynamics": [f"{growth}*x + y", "2*x - 3*y"], "where": "y <= 0"}
    domain = {"box": {"x": [0, 1], "y": [-1, 1]}}
    system = ls.Problem(states=["x", "y"], domain=domain, modes={"a": above, "b": below}, switching="arbitrary").system
    (x, y), serves = system.y, {Location("a"): 0, Location("b"): 1}
    family = Family(
        FunctionAssignment(system, ZERO, serves, relaxed=True, joined=True),
        [Symbolic(x * x + side * x * y / 100 + y * y) for side in (1, -1)],
    )
    obligations = family.obligations(decay(family.assignment, ONE / 100))
    failures = Prover(system, LocalSearcher()).failures(obligations)
    assert {failure.obligation.condition for failure in failures} == (set() if stable else {"decrease"})
    assert all(abs(failure.points[:, 1]).max() < 1e-6 for failure in failures)


def test_a_flower_may_be_written_with_absolute_values():
    modes = {
        "side": {"A": [[-0.1, 1], [-5, -0.1]], "where": "abs(x) >= abs(y)"},
        "top": {"A": [[-0.1, 5], [-1, -0.1]], "where": "abs(x) <= abs(y)"},
    }
    problem = ls.Problem(states=["x", "y"], modes=modes, switching="arbitrary")
    assert len(problem.modes["side"].where) == 2 and converges(problem)


def test_relaxed_conditions_still_hold_sliding_modes_together(reloaded, proved):
    certificate = proved(model("flower"))
    sliding = ls.load("sliding_unstable").source["modes"]
    for where in ("x2 >= 0", "x2 <= 0"):
        assert any(mode["where"] == where for mode in sliding.values())
    functions = [{"kind": "quadratic", "weights": [[2, s], [s, 1.5]]} for s in (1.5, -1.5)]
    family = {"functions": functions, "modes": {"above": [0], "below": [1]}, "relaxed": True}
    changes = {"problem": ls.load("sliding_unstable").source, "local": family | {"radius": 0.5}, "norm": None}
    result = reloaded(certificate, **family, **changes).check(workers=0)
    assert "switch" in {found.condition for found in result.counterexamples}


def test_a_piecewise_map_has_the_functions_of_the_modes_that_step_next(proved):
    modes = {
        "right": {"A": [[-0.1, -2], [0.3, 0]], "where": "x >= 0"},
        "left": {"A": [[0.1, -0.3], [1.4, 0.1]], "where": "x <= 0"},
    }
    problem = ls.Problem(time="discrete", states=["x", "y"], domain={"ball": 1}, modes=modes, switching="arbitrary")
    result = certify(problem)
    starts = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    assert result.verdict != "undecided"
    for start in starts[result.certificate.contains("right", starts)] if result.certificate else ():
        assert ls.simulate(problem, start, "right", duration=3000).ended == "converged"
