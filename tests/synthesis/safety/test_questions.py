"""Which questions of safety are refused, and how the answers reach commands and tables."""

import contextlib
import json
import math

import pytest

import lyapswitch as ls
from lyapswitch.cli import main
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.surveys.survey import survey
from safety_models import (
    HEATER,
    PENDULUM,
    answer,
)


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
