"""Flowpipes through a transient: either side of known limits, and against simulation."""

import dataclasses
import json
import math

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.checking.certificate import decode
from lyapswitch.checking.session import Session
from lyapswitch.core.arithmetic.matrices import Enclosure
from lyapswitch.core.arithmetic.zonotopes import Zonotopes
from lyapswitch.core.questions.large.flowpipes import Flowpipe, Transient
from lyapswitch.synthesis.loop import Options
from lyapswitch.synthesis.safety.solver import SafetySolver


def problem(*fields, side=(-10, 10), **keys):
    modes = {f"m{k}": {"dynamics": field} for k, field in enumerate(fields)}
    keys = {"domain": {"box": dict.fromkeys(fields[0], side)}, "modes": modes, "switching": "arbitrary"} | keys
    return ls.Problem(states=list(fields[0]), **keys)


def followed(problem):
    solver = SafetySolver(problem.question, Session(problem.question, workers=0), Options(0))
    solver._prepare(problem.question.system.dwell)
    solver._bounded(math.inf)
    return solver.best


def holds(certificate, **keys):
    """Whether the same certificate is proved for the problem with those keys."""
    data = json.loads(certificate.to_json())
    data["problem"] |= keys
    return bool(decode(data).check(workers=0))


CLOCKED = {"domain": {"box": {"x": [-10, 10], "t": [-1, 1]}}, "outside": "ignore"}
GEARS = {
    "modes": {
        "low": {"dynamics": {"x": "2", "t": "1"}, "where": "x <= 1"},
        "high": {"dynamics": {"x": "1", "t": "1"}, "where": "x >= 1"},
    },
    "switching": [{"from": "low", "to": "high", "when": "x >= 1"}],
}
LIMITS = {  # the field, the other keys, and the least upper bound of x
    "escape": ({"x": "x^2", "t": "1"}, CLOCKED | {"initial": "0.4 <= x <= 0.5 and t == 0"}, 1),
    "pushed": (
        {"x": "x + d", "t": "1"},
        CLOCKED | {"initial": "x == 1 and t == 0", "parameters": {"d": [-1, 1]}},
        2 * math.e - 1,
    ),
    "gears": ({"x": "0", "t": "1"}, CLOCKED | GEARS | {"initial": "x == 0 and t == 0"}, 1.5),
    "overshoot": ({"x": "v^2 - x", "v": "-v"}, {"initial": "x == 0 and 2.9 <= v <= 3"}, 9 / 4),
    "steps": ({"x": "x*v", "v": "v/2"}, {"initial": "x == 1 and 2.9 <= v <= 3", "time": "discrete"}, 4.5),
}


@pytest.mark.parametrize("name", LIMITS)
def test_either_side_of_the_highest_peak(name):
    field, keys, peak = LIMITS[name]
    found = followed(problem(field, **keys, unsafe=f"x >= {1.1 * peak}"))
    assert found.transient and "flowpipe" in found.candidate
    assert holds(found) and not holds(found, unsafe=f"x >= {0.9999 * peak}")


def test_a_piece_that_has_left_a_ball_is_closed():
    """The motion leaves at x = √2, and is in the box round the ball until x = 2."""
    keys = {"domain": {"ball": 2}, "initial": "x == 0 and v == 0", "outside": "ignore"}
    found = followed(problem({"x": "1", "v": "1"}, **keys, unsafe="x >= 1.6"))
    assert found.transient and not holds(found, unsafe="x >= 1.414")


def test_a_transient_that_is_cut_short_proves_nothing():
    field, keys, peak = LIMITS["escape"]
    found = followed(problem(field, **keys, unsafe=f"x >= {1.1 * peak}"))
    short = dataclasses.replace(found, transient=found.transient._replace(steps=found.transient.steps // 2))
    assert "'flowpipe'" in short.check(workers=0).reason and not holds(found, outside="unsafe")


def test_the_picture_shows_the_bounds_up_to_the_peak():
    field, keys, peak = LIMITS["overshoot"]
    axes = followed(problem(field, **keys, unsafe="x >= 3")).plot().axes[0]
    (swept,) = (patch for patch in axes.patches if patch.get_zorder() == 2.1)
    assert peak < swept.get_path().get_extents().x1 < 3


def test_the_time_to_a_target_is_not_understated():
    """From 0.4, x reaches 2 at the time 2."""
    found = followed(problem({"x": "x^2"}, initial="0.4 <= x <= 0.5", target="x >= 2"))
    assert 2 < found.time_bound < 3 and not dataclasses.replace(found, time=1.999).check(workers=0)
    assert not holds(found, initial="0 <= x <= 0.5")


def test_a_network_of_many_kinks_is_followed_to_its_target():
    """Together the neurons are −(x + v), and each reads a combination of its own."""
    policy = " + ".join(f"relu({k}*v - x) - relu(x - {k}*v)" for k in range(-8, 1))
    keys = {"inputs": {"u": [-5, 5]}, "controller": {"u": f"({policy})/9 + 3*v"}, "target": "x <= 0"}
    found = followed(problem({"x": "v", "v": "u"}, **keys, initial="1 <= x <= 1.01 and v == 0"))
    assert 4 * math.pi / math.sqrt(27) < found.time_bound < 4 and holds(found)


def test_convergence_from_a_start_far_outside_the_region_of_a_quadratic():
    swing = {"d": "w", "w": "-sin(d) - w"}
    found = followed(problem(swing, initial="2.9 <= d <= 2.91 and w == 0", side=(-7, 7)))
    assert found.transient and found.stability and found.bound == 0 and holds(found)
    data = json.loads(found.to_json())
    data["problem"]["initial"], data["start"][1][0] = "2.9 <= d <= 3.15 and w == 0", 3.16
    assert not decode(data).check(workers=0)


def test_switched_and_disturbed_motions_keep_to_the_flowpipe():
    fields = [{"x": "v + 0.05*d", "v": f"{mu}*(1 - x^2)*v - sat(x, -1.2, 1.2)"} for mu in (1, 1.05)]
    asked = problem(*fields, parameters={"d": [-1, 1]}, initial="x == 1 and v == 1", unsafe="x >= 9")
    pipe, random = Flowpipe(asked.question, ((1.0, 1.0), (1.1, 1.1)), (2, 3), 0.05), np.random.default_rng(0)
    assert pipe.reaches(40)
    x, v = random.choice([1.0, 1.1], (2, 400))
    mu, d = random.choice([1, 1.05], 400), random.choice([-1, 1], 400)
    for bounds in pipe.during:
        flips = random.random((2, 400)) < 0.05
        mu, d = np.where(flips[0], 2.05 - mu, mu), np.where(flips[1], -d, d)
        for _ in range(100):
            x, v = x + 5e-4 * (v + 0.05 * d), v + 5e-4 * (mu * (1 - x**2) * v - x.clip(-1.2, 1.2))
            assert (bounds[0, :2] <= [x.min(), v.min()]).all() and ([x.max(), v.max()] <= bounds[1, :2]).all()
    assert np.ptp(pipe.after[-1][:, 0]) < 2 * np.ptp(x)


def test_a_long_step_round_a_circle_keeps_to_its_bounds():
    turn, rows = np.array([[[0.0, -1.0], [1.0, 0.0]]]), Enclosure.exact(np.eye(2))
    start = Zonotopes.of_boxes(np.array([[[1.0, 0.0]]] * 2), np.ones(2))
    end, stray = start.flowed(turn, Enclosure.exact(turn @ start.centres), math.pi)
    assert end.values(rows).ends[:, 0, :, 0] == pytest.approx(np.array([[-1, 0]] * 2), abs=1e-12)
    assert stray.size[0, 1, 0] >= 1


@pytest.mark.parametrize("change", [{"cuts": [0, 1]}, {"cuts": [1]}, {"step": -0.1}, {"steps": 0}, {"steps": 10**9}])
def test_a_malformed_transient_is_refused(change):
    field, keys, _ = LIMITS["escape"]
    data = json.loads(followed(problem(field, **keys, unsafe="x >= 5")).to_json())
    data["transient"] |= change
    with pytest.raises(ls.InputError, match=next(iter(change))):
        decode(data)


def test_pieces_that_would_fill_the_memory_are_refused():
    system = problem({f"x{k}": "1" for k in range(20)}, unsafe="x0 >= 1").question.system
    assert Transient.decode(system, {"cuts": [512] + [1] * 19, "step": 1, "steps": 1}).step == 1
    with pytest.raises(ls.InputError, match="at most 655"):
        Transient.decode(system, {"cuts": [4096] + [1] * 19, "step": 1, "steps": 1})
