"""Motions that fail, and courses that must not replay."""

from fractions import Fraction

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.falsification import RunWitness
from lyapswitch.falsification.confirm.courses import EXIT, RESTING, UNSAFE, Course, Stretch
from safety_models import FRICTION, HEATER, LOSSLESS, SPRING, TIMED, answer, ball, line, reopened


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


def test_a_witness_may_start_on_a_curve(tmp_path):
    result = answer(SPRING | {"initial": "3*x == v^2 + 1/7 and 0.9 <= v <= 1", "unsafe": "x >= 0.9"})
    x, v = map(Fraction, reopened(result, tmp_path).course.point)
    assert 3 * x == v**2 + Fraction(1, 7)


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


def test_a_disturbance_in_step_with_a_resonance_is_found():
    """The highest y that any disturbance gives is under 0.7, and a constant one gives 0.1."""
    field = {"x": "v", "v": "y - 2*x - 0.1*v + d", "y": "w", "w": "x - 2*y - 0.1*w"}
    keys = {"parameters": {"d": [-0.1, 0.1]}, "domain": {"ball": 5}, "unsafe": "y >= 0.55"}
    problem = ls.Problem(
        states=list(field), modes={"m": {"dynamics": field}}, initial="x^2 + v^2 + y^2 + w^2 <= 1e-4", **keys
    )
    assert ls.certify(problem, workers=0, timeout=30).witness.kind == "unsafe run"
