"""Systems and circumstances in which a wrong answer is easy to give."""

import dataclasses
import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import clarabel
import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.rounding import downward, upward

FAULTS = Path(__file__).parents[1] / "faults"


def certify(problem, **settings):
    return ls.certify(problem, workers=0, **settings)


def by_hand(problem, tmp_path, level):
    """The certificate |y|² ≤ level."""
    family = {
        "functions": [{"kind": "quadratic", "weights": np.eye(len(problem.states)).tolist()}],
        "modes": {name: [0] for name in problem.modes},
    }
    numbers = {"level": level, "inner_level": 2e-4, "hole": 0.01, "bound": 0, "local": {"radius": 0.02, **family}}
    header = {"format": "lyapswitch certificate", "format_version": 1, "problem": problem.source}
    (tmp_path / "certificate.json").write_text(json.dumps(header | family | numbers))
    return ls.Certificate.load(tmp_path / "certificate.json")


@pytest.mark.parametrize("name", ["corner", "two_tanks"])
def test_a_corner_at_which_no_mode_can_flow_is_not_certified(name, tmp_path):
    problem = ls.load(FAULTS / f"{name}.yaml")
    result = certify(problem)
    assert result.verdict == "undecided" and "x = 0.5, y = 0.5" in result.reason
    checked = by_hand(problem, tmp_path, 0.9).check(workers=0)
    assert checked.verdict == "refuted"
    assert "exit" in {found.condition for found in checked.counterexamples}


@pytest.mark.parametrize("way_out", [{"to": "drain", "reset": {"x": 0, "y": 0}}, {"to": "free"}])
def test_a_switch_at_the_point_where_switches_accumulate_is_no_way_out(way_out):
    problem = ls.load(FAULTS / "two_tanks.yaml")
    exits = [{"from": name, "when": "x <= 0.5 and y <= 0.5"} | way_out for name in ("fill1", "fill2")]
    problem = problem.replace(
        modes=problem.source["modes"] | {"free": {"dynamics": ["-x", "-y"]}},
        switching=problem.source["switching"] + exits,
    )
    assert certify(problem).verdict == "undecided"


def test_a_certificate_with_an_empty_region_is_refused(tmp_path):
    problem = ls.Problem(states=["x"], domain={"ball": 1}, modes={"far": {"dynamics": ["-x"], "where": "x >= 2"}})
    result = by_hand(problem, tmp_path, 0.9).check(workers=0)
    assert result.verdict == "refuted" and "empty" in result.reason
    assert certify(problem).verdict == "undecided"


@pytest.mark.parametrize(("shift", "defined"), [(3.5, True), (1.5, False)])
def test_verify_reads_the_step_where_a_reset_lands_outside_the_domain(shift, defined):
    problem = ls.Problem(
        time="discrete",
        states=["x"],
        domain={"ball": 1},
        modes={"m": {"dynamics": [f"0.1*x*sqrt(x + {shift})"]}},
        switching=[{"from": "m", "to": "m", "reset": {"x": "3*x"}}],
    )
    if defined:
        assert ls.verify(problem, {"m": "x^2"}, workers=0).verdict == "holds"
    else:
        with pytest.raises(ls.InputError, match="undefined"):
            ls.verify(problem, {"m": "x^2"}, workers=0)


def test_the_local_part_of_another_problem_is_refused():
    def certificate(rate):
        return certify(ls.Problem(states=["x"], domain={"ball": 1}, modes={"m": {"dynamics": [rate]}})).certificate

    bounded, converging = certificate("-x + 0.01*sign(x)"), certificate("-x")
    assert bounded.bound > 0
    with pytest.raises(ls.InputError, match="another problem"):
        dataclasses.replace(bounded, local=converging.local).check(workers=0)


def test_a_guard_that_reads_only_a_parameter_gets_a_verdict():
    result = certify(ls.load(FAULTS / "guard_on_parameter.yaml"))
    assert result.verdict == "refuted" and result.witness.replay()


AFTER_HIGHS = """
import highspy, lyapswitch as ls
solver = highspy.Highs()
solver.setOptionValue("output_flag", False)
solver.setOptionValue("threads", 3)
solver.addVar(0, 1)
solver.run()
assert ls.certify(ls.load("linear_pair"), workers=0, candidate="quadratic").verdict == "certified"
"""


def test_an_earlier_solve_with_other_threads_does_not_matter():
    subprocess.run([sys.executable, "-c", AFTER_HIGHS], check=True)


def test_a_solver_that_fails_is_named_and_does_not_pass_for_infeasibility(monkeypatch):
    settings = clarabel.DefaultSettings()
    settings.max_iter = 1
    monkeypatch.setattr(clarabel, "DefaultSettings", lambda: settings)
    result = certify(ls.load("impulsive").replace(dwell=2), candidate="quadratic")
    assert "solver failed" in set(result.to_pandas().outcome)
    assert result.verdict == "certified" or "Clarabel ended with" in result.reason


def test_a_programme_that_is_too_large_is_not_built():
    result = certify(ls.load(FAULTS / "dwell_32_states.yaml").replace(dwell=10), candidate="quadratic", timeout=30)
    assert result.verdict == "certified" or "too large" in result.reason or "time limit" in result.reason


def test_printed_claims_are_rounded_outward():
    assert (upward(1.4136, 3), downward(1.4136, 3), upward(Fraction(1, 10)), upward(0.1)) == (
        "1.42",
        "1.41",
        "0.1",
        "0.1001",
    )
    for value in np.random.default_rng(0).standard_normal(200) * 10.0 ** np.linspace(-30, 30, 200):
        assert Fraction(downward(value)) <= Fraction(value) <= Fraction(upward(value))
    result = certify(ls.Problem(states=["x"], domain={"ball": 3}, modes={"m": {"dynamics": ["1.4136*sign(x) - x"]}}))
    for text in (result.summary(), " ".join(text.get_text().replace("\n", " ") for text in result.plot().texts)):
        assert float(text.split("within ")[1].split()[0]) >= result.certificate.bound
