"""Safety and reachability: either side of known limits, each kind of witness, and certificates that must not check."""

import contextlib
import dataclasses
import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.cli import main
from lyapswitch.core.expressions.graph import ZERO, Op, apply, variable
from lyapswitch.core.functions import storage
from lyapswitch.core.functions.offset import Offset
from lyapswitch.core.functions.polynomial import Quadratic
from lyapswitch.core.functions.symbolic import Symbolic
from lyapswitch.core.proof.assignment import FunctionAssignment, Location
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.falsification import RunWitness
from lyapswitch.falsification.confirm.courses import EXIT, RESTING, UNSAFE, Course, Stretch
from lyapswitch.surveys.survey import survey

MODELS = Path(__file__).parents[2] / "benchmarks/certifier/safety_models"
SPRING = {
    "states": ["x", "v"],
    "domain": {"ball": 2},
    "modes": {"only": {"dynamics": ["v", "-x - 0.2*v"]}},
    "initial": "abs(x) <= 0.01 and 0.99 <= v <= 1",
}
HEATER = {
    "states": ["T"],
    "domain": {"box": {"T": [15, 25]}},
    "modes": {"on": {"dynamics": ["30 - T"], "where": "T <= 21"}, "off": {"dynamics": ["10 - T"], "where": "T >= 19"}},
    "switching": [{"from": "on", "to": "off", "when": "T >= 21"}, {"from": "off", "to": "on", "when": "T <= 19"}],
    "initial": {"on": "16 <= T <= 17"},
}
PENDULUM = {
    "states": ["s", "v"],
    "domain": {"box": {"s": [-4, 4], "v": [-4, 4]}},
    "modes": {"only": {"dynamics": ["v", "-sin(s) - 0.5*v"]}},
}


def line(field, initial, **keys):
    modes = field if isinstance(field, dict) else {"only": {"dynamics": [field]}}
    return {"states": ["x"], "domain": {"box": {"x": [-2, 2]}}, "modes": modes, "initial": initial, **keys}


def ball(bounce):
    return {
        "states": ["h", "v"],
        "domain": {"box": {"h": [0, 3], "v": [-10, 10]}},
        "modes": {"fly": {"dynamics": ["v", "-9.81"], "where": "h >= 0"}},
        "switching": [{"from": "fly", "to": "fly", "when": "h <= 0 and v <= 0", "reset": {"v": f"-{bounce}*v"}}],
        "initial": "0.9 <= h <= 1 and v == 0",
    }


TIMED = line(
    {"up": {"dynamics": ["1"], "dwell": [0.2, 0.5]}, "down": {"dynamics": ["-x"], "dwell": [1, 2]}},
    {"up": "x == 0"},
    switching="arbitrary",
)
SLIDING = {
    "states": ["x", "y"],
    "domain": {"ball": 3},
    "modes": {
        "above": {"dynamics": ["1 - x", "-1"], "where": "y >= 0"},
        "below": {"dynamics": ["-x", "1"], "where": "y <= 0"},
    },
    "switching": "arbitrary",
    "initial": "x == 0 and y == 0.1",
}
FRICTION = SPRING | {"modes": {"only": {"dynamics": ["v", "-x - 0.1*sign(v)"]}}, "initial": "x == 1 and v == 0.01"}
LOSSLESS = SPRING | {"modes": {"only": {"dynamics": ["v", "-x"]}}}
BRAKING = {
    "states": ["s", "v"],
    "domain": {"box": {"s": [-1, 4], "v": [-1, 3]}},
    "modes": {"brake": {"dynamics": ["v", "-1"], "where": "v >= 0"}, "stopped": {"dynamics": ["0", "0"]}},
    "switching": [{"from": "brake", "to": "stopped", "when": "v <= 0"}],
    "initial": {"brake": "s == 0 and 1 <= v <= 2"},
}
HALTING = line(
    {"count": {"dynamics": ["x + 0.3"], "where": "x <= 1"}, "halt": {"dynamics": ["x"], "where": "x >= 1"}},
    {"count": "0 <= x <= 0.5"},
    time="discrete",
    switching=[{"from": "count", "to": "halt"}],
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


def answer(keys, **settings):
    return ls.certify(ls.Problem(**keys), workers=0, timeout=120, **settings)


def reopened(result, tmp_path):
    """The certificate or the witness, saved, loaded and proved again."""
    (result.certificate or result.witness).save(tmp_path / "saved.json")
    if result.certificate:
        found = ls.Certificate.load(tmp_path / "saved.json")
        assert found.check(workers=0).verdict == "certified"
    else:
        found = ls.Witness.load(tmp_path / "saved.json")
        assert found.replay() and found.description == result.witness.description
    return found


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
    ("keys", "kind"),
    [
        (line("1", "-1 <= x <= 0", unsafe="x <= -1.5"), "exit run"),
        (line("1", "-2 <= x <= 0", unsafe="x >= 2", outside="ignore"), "unsafe run"),
        (line("x + 0.1", "x == 0", unsafe="x == 0.7", outside="ignore", time="discrete"), "unsafe run"),
        (SPRING | {"unsafe": "x == 0.5"}, "unsafe run"),
        (ball(1.05) | {"unsafe": "h >= 1.3"}, "unsafe run"),
        (HEATER | {"target": "T >= 20", "remain": "T >= 19.5"}, "departing run"),
        (line("x - x^3", "abs(x) <= 0.1", target="abs(x) >= 0.5"), "initial equilibrium"),
        (line("x - x^3", "0.1 <= x <= 0.2", remain="x >= 1.2"), "trapped run"),
        (line("x - x^3", "0.1 <= x <= 0.2"), "trapped run"),
        (LOSSLESS | {"target": "x^2 + v^2 <= 0.25"}, "trapped run"),
        (HEATER | {"target": "T >= 22"}, "trapped run"),
        (line("x - x^3", "abs(x) <= 0.1"), "linearisation"),
    ],
)
def test_each_kind_of_witness(keys, kind, tmp_path):
    witness = reopened(answer(keys), tmp_path)
    assert witness.kind == kind and np.isfinite(witness.trajectory.states).all()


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


@pytest.mark.parametrize(
    ("keys", "course"),
    [
        (SPRING | {"unsafe": "x >= 0.85"}, Course(UNSAFE, "only", ("0", "1.1"), (Stretch(None, Fraction("1.4")),))),
        (line("1", "x == 0", target="x >= 1"), Course(EXIT, "only", ("0",), (Stretch(None, Fraction(3)),))),
        (line("x", "x == 0", unsafe="x >= 1"), Course(RESTING, "only", ("0",), (Stretch(None, Fraction(0)),))),
        (HEATER | {"unsafe": "T >= 22"}, Course(UNSAFE, "on", ("17",), (Stretch(None, Fraction(1)),))),
        (
            HEATER | {"unsafe": "T <= 15.9"},
            Course(UNSAFE, "on", ("16",), (Stretch(1, Fraction("0.1")),)),
        ),
        (TIMED | {"unsafe": "x >= 0.9"}, Course(UNSAFE, "up", ("0",), (Stretch(None, Fraction(1)),))),
        (
            TIMED | {"unsafe": "x >= 0.9"},
            Course(
                UNSAFE,
                "up",
                ("0",),
                tuple(map(Stretch, (None, 0, 1), map(Fraction, ("0.5", "0.01", "0.5")), strict=True)),
            ),
        ),
        (
            line("d - x", "x == 0", parameters={"d": [0, 0.5]}, unsafe="x >= 0.6"),
            Course(UNSAFE, "only", ("0",), (Stretch(None, Fraction(3), ("1",)),)),
        ),
        (
            FRICTION | {"unsafe": "x <= -1"},
            Course(UNSAFE, "only", ("1", "0.01"), (Stretch(None, Fraction(3), ("1",)),)),
        ),
        (
            SPRING | {"domain": {"box": {"x": [-2, 0.5], "v": [-2, 2]}}, "unsafe": "x <= -0.3", "outside": "ignore"},
            Course(UNSAFE, "only", ("0", "1"), (Stretch(None, Fraction("4.5")),)),
        ),
    ],
    ids=["start", "arrived", "rest", "where", "guard", "most", "least", "range", "sign", "came back"],
)
def test_a_run_that_breaks_a_rule_is_no_witness(keys, course):
    assert not RunWitness(ls.Problem(**keys), course).replay()


@pytest.mark.parametrize(
    ("where", "slides"),
    [("x >= 0", True), ("x >= 0 or y <= -0.5", True), ("x >= -2", False), ("x >= 0 or y >= -0.5", False)],
)
def test_a_run_slides_only_if_both_modes_are_forced_to(where, slides):
    """A mode that may go on past the wall can never switch back, so y stays where it is."""
    problem = ls.Problem(
        states=["x", "y"],
        domain={"ball": 2},
        modes={"a": {"dynamics": [1, 1], "where": "x <= 0"}, "b": {"dynamics": ["-1 - x", 0], "where": where}},
        switching=[{"from": source, "to": target, "when": "x >= 0"} for source, target in ("ab", "ba")],
        initial={"a": "x == 0 and y == 0"},
        unsafe="y >= 0.3",
    )
    course = Course(UNSAFE, "a", ("0", "0"), (Stretch(None, Fraction(1), partner="b"),))
    assert RunWitness(problem, course).replay() == slides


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


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"outside": "never"}, "outside"),
        ({"initial": {"onn": "T <= 17"}}, "unknown mode 'onn'"),
        ({"initial": {"on": "T >= 22"}}, "no state of the domain"),
        ({"initial": "14 <= T <= 17"}, "reaches outside the domain"),
        ({"initial": "16 <= T <= 17 or 30 <= T <= 31"}, "reaches outside the domain"),
        ({"initial": "16 <= T <= 17 or (T - 3)^2 <= 1"}, "reaches outside the domain"),
        ({"initial": "16 <= T <= 17 or (T + 3000)^4 <= 1"}, "reaches outside the domain"),
        ({"initial": "(T - 17)^2 * (T - 40)^2 <= 100"}, "reaches outside the domain"),
        ({"parameters": {"p": [1, 2]}, "unsafe": "T >= 22*p"}, "a parameter with a range"),
        ({"unsafe": "sqrt(T - 20) >= 2"}, "undefined"),
        ({"exclude": 0.1}, "only if `goal`"),
    ],
)
def test_bad_input_names_its_cause(keys, message):
    with pytest.raises(ls.InputError, match=message):
        answer(HEATER | {"unsafe": "T >= 22"} | keys)


@pytest.mark.parametrize("domain", [{"ball": 4}, PENDULUM["domain"]])
@pytest.mark.parametrize(
    ("initial", "refused"),
    [
        ("s^2 + v^2 <= 1 or (s - 30)^2 + (v + 9)^2 <= 0.01", True),
        ("s^2 + v^2 <= 1 or (s^2 + v^2 == 50 and s >= 6)", True),
        ("(s - 3)^2 + v^2 <= 1.1", True),
        ("(s - 3)^2 + v^2 <= 1", False),
        ("s^2 + v^2 <= 1 or s^2 + v^2 <= -1", False),
        ("abs(s) <= 0.1", False),
        ("v >= s^2", False),
        ("v == s^3/7", False),
        ("cos(s) >= 0.9 and abs(v) <= 0.1", False),
    ],
)
def test_an_initial_set_is_refused_only_if_its_own_bounds_pass_the_domain(domain, initial, refused):
    problem = ls.Problem(**PENDULUM | {"domain": domain, "initial": initial, "unsafe": "s <= 3"})
    with pytest.raises(ls.InputError, match="reaches outside the domain") if refused else contextlib.nullcontext():
        assert ls.certify(problem, workers=0).verdict == "refuted"


@pytest.mark.parametrize("design", [{"switching": "design"}, {"switching": "arbitrary", "inputs": {"u": [-1, 1]}}])
@pytest.mark.parametrize(
    ("initial", "message"),
    [("abs(x - 5) <= 0.1", "no state of the domain"), ("x == 0 or abs(x - 5) <= 0.1", "reaches outside the domain")],
)
def test_no_law_or_controller_is_designed_for_starts_outside_the_domain(design, initial, message):
    push = "u" if "inputs" in design else "0"
    modes = {"in": {"dynamics": [f"{push} - x"]}, "out": {"dynamics": [f"{push} + x/9"]}}
    with pytest.raises(ls.InputError, match=message):
        answer(
            {"states": ["x"], "domain": {"ball": 2}, "modes": modes, "initial": initial, "unsafe": "x >= 1"} | design
        )


def test_a_witness_may_start_on_a_curve(tmp_path):
    result = answer(SPRING | {"initial": "3*x == v^2 + 1/7 and 0.9 <= v <= 1", "unsafe": "x >= 0.9"})
    x, v = map(Fraction, reopened(result, tmp_path).course.point)
    assert 3 * x == v**2 + Fraction(1, 7)


def test_the_commands_and_the_tables(tmp_path, capsys):
    problem = EXAMPLES / "safety/reach_remain_second_order.yaml"
    assert main(["certify", str(problem), "--workers", "0", "--json", "--out", str(tmp_path)]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["question"] == "safety+reach+remain" and summary["time_bound"] > 0
    assert (tmp_path / "picture.png").exists() and main(["check", str(tmp_path), "--workers", "0"]) == 0
    assert main(["export", str(tmp_path)]) == 0 and "(check-sat)" in capsys.readouterr().out
    varied = ls.Problem(**HEATER, parameters={"limit": 22}, unsafe="T >= limit")
    rows = survey([varied], tmp_path / "survey", {"limit": [20, 22]}, workers=0).to_pylist()
    assert [(row["question"], row["verdict"]) for row in rows] == [("safety", "refuted"), ("safety", "certified")]


@pytest.mark.parametrize(("key", "question"), [("target", "reach"), ("remain", "remain")])
def test_a_survey_names_the_question_and_bounds_the_time(key, question, tmp_path):
    problem = ls.Problem(**HEATER | {key: "T >= limit"}, parameters={"limit": 18})
    (row,) = survey(problem, tmp_path, workers=0).to_pylist()
    assert (row["question"], row["verdict"]) == (question, "certified") and row["time_bound"] > math.log(14 / 12)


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


@pytest.mark.parametrize(("stay", "kick", "field"), [([7, 9], 0.5, "-0.1*x"), ([0.01, 0.02], 0.01, "-x")])
def test_a_failure_after_many_long_or_brief_stays_is_found(stay, kick, field):
    modes, switching = (
        {"m": {"dynamics": [field], "dwell": stay}},
        [{"from": "m", "to": "m", "reset": {"x": f"x + {kick}"}}],
    )
    keys = {"domain": {"box": {"x": [0, 2]}}, "initial": "x <= 0.01", "unsafe": "x >= 0.9"}
    assert ls.certify(ls.Problem(states=["x"], modes=modes, switching=switching, **keys), workers=0).witness.replay()


def test_a_failure_after_the_target_is_explained():
    keys = {"initial": "x <= 1", "target": "x >= 2", "unsafe": "x >= 3"}
    problem = ls.Problem(states=["x"], domain={"box": {"x": [0, 4]}}, modes={"m": {"dynamics": [1]}}, **keys)
    assert "meets the target first" in ls.certify(problem, workers=0).summary()
    assert "target first" not in ls.certify(problem.replace(target="x >= 3.5"), workers=0).summary()


@pytest.mark.parametrize(("low", "verdict"), [(18.05, "refuted"), (17.9, "certified")])
def test_an_orbit_that_leaves_remain_again_and_again(low, verdict, tmp_path):
    modes = {"on": {"dynamics": ["30 - T"], "where": "T <= 22"}, "off": {"dynamics": ["10 - T"], "where": "T >= 18"}}
    switching = [{"from": "on", "to": "off", "when": "T >= 22"}, {"from": "off", "to": "on", "when": "T <= 18"}]
    keys = {"domain": {"box": {"T": [14, 26]}}, "initial": {"on": "15 <= T <= 17"}, "remain": f"{low} <= T <= 23"}
    problem = ls.Problem(states=["T"], modes=modes, switching=switching, **keys)
    result = ls.certify(problem, workers=0)
    assert result.verdict == verdict
    if witness := result.witness:
        witness.save(tmp_path / "witness.json")
        assert ls.Witness.load(tmp_path / "witness.json").replay()
        assert not type(witness)(problem.replace(remain="17.9 <= T <= 23"), witness.course).replay()


def test_remain_under_brief_forced_stays():
    modes = {name: {"dynamics": [f"{u} - x"], "dwell": [0.05, 0.05]} for name, u in (("on", 2), ("off", 0))}
    keys = {"domain": {"box": {"x": [-1, 3]}}, "initial": "-0.5 <= x <= 0", "remain": "0.8 <= x <= 1.2"}
    certificate = ls.certify(
        ls.Problem(states=["x"], modes=modes, switching="arbitrary", **keys), workers=0
    ).certificate
    assert certificate.time_bound > 2


def test_a_disturbance_in_step_with_a_resonance_is_found():
    """The highest y that any disturbance gives is under 0.7, and a constant one gives 0.1."""
    field = {"x": "v", "v": "y - 2*x - 0.1*v + d", "y": "w", "w": "x - 2*y - 0.1*w"}
    keys = {"parameters": {"d": [-0.1, 0.1]}, "domain": {"ball": 5}, "unsafe": "y >= 0.55"}
    problem = ls.Problem(
        states=list(field), modes={"m": {"dynamics": field}}, initial="x^2 + v^2 + y^2 + w^2 <= 1e-4", **keys
    )
    assert ls.certify(problem, workers=0, timeout=30).witness.kind == "unsafe run"


def test_remain_under_outages_and_a_disturbance():
    modes = {
        "up": {"dynamics": ["v", "d - 2*x - 3*v"], "dwell": [3, np.inf]},
        "down": {"dynamics": ["v", "d + x/2"], "dwell": [0.1, 0.5]},
    }
    keys = {"parameters": {"d": [-0.1, 0.1]}, "domain": {"ball": 3}, "switching": "arbitrary", "remain": "abs(x) <= 1"}
    problem = ls.Problem(states=["x", "v"], modes=modes, initial={"up": "abs(x) <= 1.2 and abs(v) <= 0.3"}, **keys)
    assert ls.certify(problem, workers=0, timeout=30).certificate.time_bound > 0.5
