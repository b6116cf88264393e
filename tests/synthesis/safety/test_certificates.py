"""Safety and reachability: either side of known limits, and certificates that must not check."""

import dataclasses
import json
import math
from fractions import Fraction

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.deadline import OutOfTimeError
from lyapswitch.core.expressions.graph import ZERO, Op, apply, variable
from lyapswitch.core.functions import storage
from lyapswitch.core.functions.offset import Offset
from lyapswitch.core.functions.polynomial import Quadratic
from lyapswitch.core.functions.symbolic import Symbolic
from lyapswitch.core.proof.assignment import FunctionAssignment, Location
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.falsification import RunWitness
from lyapswitch.falsification.confirm.courses import UNSAFE, Course, Stretch
from lyapswitch.synthesis.safety import completion
from safety_models import (
    BRAKING,
    FRICTION,
    HALTING,
    HEATER,
    LOSSLESS,
    MODELS,
    PENDULUM,
    SLIDING,
    SPRING,
    TIMED,
    answer,
    ball,
    line,
    reopened,
)

LIMITS = {  # a system, a condition on its peak, and values just under and over that peak
    "overshoot": (SPRING, "x >= {}", 0.862, 0.88),  # 0.8635
    "lossless": (LOSSLESS, "x >= {}", 0.999, 1.002),
    "elastic": (ball(1), "h >= {}", 1, 1.02),
    "steps": (line("0.5*x + 0.5", "x == 0", time="discrete"), "x >= {}", 0.999, 1.01),
    "range": (line("d - x", "x == 0", parameters={"d": [-1, 0.5]}), "x >= {}", 0.495, 0.505),
    "guards": (HEATER, "T >= {}", 21, 21.02),
    "timers": (TIMED, "x >= {}", 0.78, 0.83),  # 0.5 / (1 - 1/e) = 0.791
    "sign": (FRICTION, "x <= {}", -0.795, -0.85),  # -0.80006
    "sliding": (SLIDING, "x >= {}", 0.49, 1.05),  # it slides to 0.5
    "a flow that stands still": (BRAKING | {"target": "v <= 0.1"}, "s >= {}", 1.99, 2.1),
    "a step that stands still": (HALTING, "x >= {}", 1.29, 1.32),
}


@pytest.mark.parametrize("name", LIMITS)
def test_either_side_of_a_known_limit(name, tmp_path):
    keys, condition, met, missed = LIMITS[name]
    refuted, certified = (answer(keys | {"unsafe": condition.format(value)}) for value in (met, missed))
    assert (refuted.verdict, certified.verdict) == ("refuted", "certified")
    witness, certificate = reopened(refuted, tmp_path), reopened(certified, tmp_path)
    assert abs(witness.trajectory.states[-1, 0]) >= abs(met) - 1e-6
    # Neither answer carries over to the other side.
    assert not RunWitness(certified.problem, witness.course).replay()
    data = json.loads(certificate.to_json())
    (tmp_path / "moved.json").write_text(json.dumps(data | {"problem": refuted.problem.source}))
    assert ls.Certificate.load(tmp_path / "moved.json").check(workers=0).verdict != "certified"


@pytest.mark.parametrize(
    "name", ["barr1", "barr3", "two_rooms", "high_order8", "reach_remain_second_order", "backlash"]
)
def test_the_bundled_problems_are_certified(name):
    assert ls.certify(ls.load(EXAMPLES / f"safety/{name}.yaml"), workers=0).verdict == "certified"


def test_a_fence_that_jumps_is_not_conserved(tmp_path):
    data = json.loads(
        answer(line("-1", "-0.6 <= x <= -0.5", unsafe="x >= 0.5", outside="ignore")).certificate.to_json()
    )
    data["problem"] = ls.Problem(**line("1", "-0.6 <= x <= -0.5", unsafe="x >= 0.5", outside="ignore")).source

    def functions(expr, constant):
        return [storage.encode(Offset(Symbolic(expr), np.zeros(1), constant, 1))]

    u = variable(0) - Fraction(1, 4)
    data["barrier"]["functions"] = functions(ZERO, -1.0)
    data["fences"] = [{"functions": functions(apply(Op.ATAN, u) + apply(Op.ATAN, u**-1), -1.0)}]
    (tmp_path / "certificate.json").write_text(json.dumps(data))
    result = ls.Certificate.load(tmp_path / "certificate.json").check(workers=0)
    assert result.verdict == "undecided" and "barrier" in result.reason


def test_fences_turn_a_corner_and_each_is_needed(tmp_path):
    certificate = reopened(ls.certify(ls.load(EXAMPLES / "safety/converter_startup.yaml"), workers=0), tmp_path)
    assert certificate.contains("on", [[0, 0], [2, 12]]).all()
    assert not certificate.contains("off", [[2.5, 1], [2, 14]]).any()
    assert not certificate.fences or dataclasses.replace(certificate, fences=()).check(workers=0).verdict == "refuted"


@pytest.mark.parametrize(
    ("keys", "slowest"),
    [
        (line("-x", "abs(x) <= 1", target="abs(x) <= 0.1"), math.log(10)),
        (line("1", "-1 <= x <= 0", target="x >= 1"), 2),  # it leaves the domain afterwards
        (line("0.5*x", "abs(x) <= 1", target="abs(x) <= 0.1", time="discrete"), 4),
        (HEATER | {"target": "19 <= T <= 21", "remain": "19 <= T <= 21"}, math.log(14 / 11)),
        (ball(0.8) | {"remain": "h <= 0.2"}, 2.3),  # the resets pile up inside
    ],
)
def test_the_time_bound_holds_and_cannot_be_lowered_past_the_truth(keys, slowest, tmp_path):
    certificate = reopened(answer(keys), tmp_path)
    assert slowest <= certificate.time_bound < 8 * slowest
    hasty = certificate.arrival._replace(time=float(math.ceil(slowest) - 1 if "time" in keys else 0.99 * slowest))
    assert dataclasses.replace(certificate, arrival=hasty).check(workers=0).verdict == "refuted"


@pytest.mark.parametrize(
    "keys",
    [
        line("1", "-1 <= x <= 0", unsafe="x <= -1.5", outside="ignore"),
        line("-0.9*x", "1 <= x <= 1.01", unsafe="-0.85 <= x <= -0.8", time="discrete"),  # each step leaps over it
        line("-2.5*x", "1 <= x <= 1.1", unsafe="x >= 1.5", outside="ignore", time="discrete"),  # it has left by then
        ball(0.8) | {"unsafe": "h >= 1.2"},
        SPRING | {"unsafe": "x >= 1", "goal": "region"},
    ],
)
def test_safe_by_the_letter(keys, tmp_path):
    result = answer(keys)
    reopened(result, tmp_path)
    assert result.verdict == "certified" and ("outside: ignore" in result.summary()) == ("outside" in keys)


@pytest.mark.parametrize(
    ("keys", "wrong"),
    [
        (HEATER | {"unsafe": "T > 21"}, "refuted"),  # it only touches
        (line("-x", "x == 1", unsafe="x <= 0"), "refuted"),  # it only tends to it
        (
            line("-x", "x == 1", target="abs(x) <= 0.1", switching=[{"from": "only", "to": "only", "reset": ["-x"]}]),
            "certified",  # the reset may repeat for ever in no time
        ),
        (line({"only": {"dynamics": ["1"], "where": "x <= 1"}}, "x == 0", unsafe="x >= 1.5"), "certified"),  # stuck
        (line("-x - x^2", "-1.2 <= x <= 0", outside="ignore"), "certified"),
    ],
)
def test_borderline_systems_do_not_get_the_wrong_verdict(keys, wrong):
    assert answer(keys, candidate="quadratic").verdict != wrong


def test_with_no_initial_set_the_region_is_large():
    certificate = answer(
        {key: value for key, value in SPRING.items() if key != "initial"} | {"unsafe": "x >= 0.85"}
    ).certificate
    assert 0.22 < certificate.share < 0.3 and certificate.extent["x"][1] < 0.85


def test_a_region_of_attraction_holds_the_initial_set(tmp_path):
    certificate = reopened(answer(PENDULUM | {"initial": "abs(s) <= 0.3 and abs(v) <= 2.5"}), tmp_path)
    assert certificate.bound == 0 and not certificate.equilibrium.any()
    assert certificate.contains("only", [[0.3, 2.5], [-0.3, -2.5], [-0.3, 2.5]]).all()
    assert answer(PENDULUM | {"initial": "abs(s) <= 0.3 and abs(v) <= 3.5"}).verdict == "refuted"


def test_the_least_dwell_time_for_safety():
    keys = line("-x", "x == 0", unsafe="x >= 1", switching=[{"from": "only", "to": "only", "reset": ["x + 0.5"]}])
    assert math.log(2) < answer(keys | {"dwell": "minimize"}).certificate.dwell < 1.5


def test_a_disturbed_linear_system_gets_a_quadratic_barrier():
    result = ls.certify(ls.load(MODELS / "quarter_car.yaml"), candidate="quadratic", workers=0)
    assert result.verdict == "certified"


@pytest.mark.parametrize("target", ["0.5 <= x <= 1 and y >= 0.5", "x > 1"])
def test_a_target_that_ends_at_a_wall_does_not_close_that_wall(target):
    keys = {"states": ["x", "y"], "domain": {"box": {"x": [-1, 1], "y": [-1, 1]}}, "target": target}
    keys |= {"modes": {"only": {"dynamics": ["1", "-y"]}}, "initial": "x == 0 and y == 0"}  # it leaves at (1, 0)
    certificate = answer(keys | {"outside": "ignore"}).certificate
    confined = dataclasses.replace(certificate.question, confined=True)
    found = dataclasses.replace(certificate, question=confined).check(workers=0).counterexamples
    assert any(one.condition == "edge" for one in found)


def test_a_first_stay_is_not_cut_short_when_its_least_time_is_yet_to_be_found():
    modes = {"wait": {"dynamics": ["-x"]}, "kick": {"dynamics": ["1"], "dwell": [0.5, 0.5]}}
    keys = line(modes, {"wait": "x == 1"}, switching="arbitrary", unsafe="x >= 1.4")
    course = Course(UNSAFE, "wait", ("1",), (Stretch(0, Fraction("0.45")),))
    replays = [RunWitness(ls.Problem(**keys, dwell=dwell), course).replay() for dwell in (0, 2, "minimize")]
    assert replays == [True, False, False]


def test_a_start_is_in_the_region_only_if_each_mode_that_may_step_first_converges():
    modes = {"a": {"dynamics": ["0.1*x"]}, "b": {"dynamics": ["0.2*x"]}}
    keys = line(modes, "abs(x) <= 0.3", time="discrete", switching="arbitrary", unsafe="x >= 1.9", goal="region")
    found = answer(keys, candidate="quadratic").certificate
    apart = FunctionAssignment(found.system, ZERO, {Location("a"): 0, Location("b"): 1}, relaxed=True)
    family = Family(apart, [Quadratic(np.array([[weight]])) for weight in (1.0, 4.0)])
    stability = dataclasses.replace(found.stability, family=family, level=0.4)
    found = dataclasses.replace(found, stability=stability, approach=None)
    assert found.contains("a", [[0.3], [0.33]]).tolist() == [True, False]


def test_remain_under_brief_forced_stays():
    modes = {name: {"dynamics": [f"{u} - x"], "dwell": [0.05, 0.05]} for name, u in (("on", 2), ("off", 0))}
    keys = {"domain": {"box": {"x": [-1, 3]}}, "initial": "-0.5 <= x <= 0", "remain": "0.8 <= x <= 1.2"}
    certificate = ls.certify(
        ls.Problem(states=["x"], modes=modes, switching="arbitrary", **keys), workers=0
    ).certificate
    assert certificate.time_bound > 2


def test_remain_under_outages_and_a_disturbance():
    modes = {
        "up": {"dynamics": ["v", "d - 2*x - 3*v"], "dwell": [3, np.inf]},
        "down": {"dynamics": ["v", "d + x/2"], "dwell": [0.1, 0.5]},
    }
    keys = {"parameters": {"d": [-0.1, 0.1]}, "domain": {"ball": 3}, "switching": "arbitrary", "remain": "abs(x) <= 1"}
    problem = ls.Problem(states=["x", "v"], modes=modes, initial={"up": "abs(x) <= 1.2 and abs(v) <= 0.3"}, **keys)
    assert ls.certify(problem, workers=0, timeout=30).certificate.time_bound > 0.5


def test_a_time_bound_is_kept_if_the_search_for_a_shorter_one_runs_out_of_time(monkeypatch, tmp_path):
    ranked, cut = completion.Completion._ranked, []

    def hurried(self, *arguments):
        if arguments[-1] is None:
            return ranked(self, *arguments)
        cut.append(arguments[0])
        raise OutOfTimeError

    monkeypatch.setattr(completion, "LOOSE", 0)
    monkeypatch.setattr(completion.Completion, "_ranked", hurried)
    certificate = reopened(answer(line("-x", "0.9 <= x <= 1", target="x <= 0.5")), tmp_path)
    assert cut and certificate.time_bound >= math.log(2)
