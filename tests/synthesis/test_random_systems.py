"""Random hybrid systems against the simulator: corners, thin features, resets, timers and signs."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.falsification import Depth, find_witness


def linear(random, discrete=False):
    """Mostly stable."""
    turn, squeeze = random.uniform(-2, 2), random.uniform(0.6, 1.6)
    matrix = np.array([[0, turn * squeeze], [-turn / squeeze, 0]]) - np.diag(random.uniform(-0.1, 1.5, 2))
    matrix = np.eye(2) + 0.3 * matrix if discrete else matrix
    return [f"{a:.2f}*x + {b:.2f}*y" for a, b in matrix]


def cells(random):
    """Four quadrants round a corner, of which some may be missing or doubled."""
    a, b = random.choice([-0.3, 0, 0.2, 0.4], 2)
    wheres = [f"x {p} {a} and y {q} {b}" for p, q in itertools.product(["<=", ">="], repeat=2)]
    chosen = wheres if random.random() < 0.6 else random.choice(wheres, 3)
    modes = {f"m{i}": {"dynamics": linear(random), "where": str(where)} for i, where in enumerate(chosen)}
    return {"modes": modes, "switching": "arbitrary"}


def tanks(random):
    """Two modes that share a wedge, with a third that may or may not take over."""
    a = random.choice([0.2, 0.3])
    wedge, leak = f"x >= {a} and y >= {a}", random.choice([0, 0.1])
    modes = {
        "one": {"dynamics": ["-x", f"{leak}*y"], "where": wedge},
        "two": {"dynamics": [f"{leak}*x", "-y"], "where": wedge},
        "free": {"dynamics": ["-x", "-y"]},
    }
    switching = [
        {"from": "one", "to": str(random.choice(["two", "free"])), "when": f"x <= {a}"},
        {"from": "two", "to": str(random.choice(["one", "free"])), "when": f"y <= {a}"},
    ]
    return {"modes": modes, "switching": switching}


def hysteresis(random):
    gap = random.choice([0, 0.01, 0.1])
    modes = {"left": {"where": f"x <= {gap}"}, "right": {"where": f"x >= -{gap}"}}
    switching = [
        {"from": "left", "to": "right", "when": f"x >= {gap}"},
        {"from": "right", "to": "left", "when": f"x <= -{gap}" + random.choice(["", "", " and y <= 0.3"])},
    ]
    return {
        "modes": {name: mode | {"dynamics": linear(random)} for name, mode in modes.items()},
        "switching": switching,
    }


def thin(random):
    """A strip in which the motion is braked or pushed hard."""
    width, push, (first, second) = random.choice([1e-2, 1e-4]), random.uniform(-1, 1), linear(random)
    strip = f"{push:.2f}*max(0, {width} - abs(x - 0.3))/{width}^2*y"
    return {"modes": {"only": {"dynamics": [first, f"{second} + {strip}"]}}}


def resets(random):
    discrete, gain = random.random() < 0.4, random.uniform(0.3, 1.6)
    guard = str(random.choice(["x >= 0.3", "x == 0.2", "abs(y) >= 0.1"]))
    keys = {"dwell": int(random.integers(1, 4))} if random.random() < 0.6 else {}
    reset = {"x": f"{-gain:.2f}*x", "y": f"{random.uniform(0.2, 1.1):.2f}*y"}
    return keys | {
        "time": "discrete" if discrete else "continuous",
        "modes": {"only": {"dynamics": linear(random, discrete)}},
        "switching": [{"from": "only", "to": "only", "when": guard, "reset": reset}],
    }


def dwell(random):
    discrete = random.random() < 0.4
    modes = {name: {"dynamics": linear(random, discrete)} for name in "ab"}
    time = "discrete" if discrete else "continuous"
    return {"time": time, "modes": modes, "switching": "arbitrary", "dwell": int(random.integers(1, 3))}


def timers(random):
    """A mode that may be unstable, with a limit on its stays or on the rate of switches."""
    discrete = random.random() < 0.4
    modes = {name: {"dynamics": linear(random, discrete)} for name in "ab"}
    keys = {"time": "discrete" if discrete else "continuous", "modes": modes, "switching": "arbitrary"}
    if random.random() < 0.3:
        return keys | {"dwell": {"average": int(random.integers(1, 4)), "burst": int(random.integers(2, 4))}}
    modes["b"]["dynamics"][0] += f" + {random.uniform(0, 0.4 if discrete else 1.5):.2f}*x"
    modes["a"]["dwell"] = [int(random.integers(1, 6)), random.choice([".inf", "7"])]
    modes["b"]["dwell"] = [int(random.integers(0, 2)), int(random.integers(1, 3))]
    return keys


def signs(random):
    """Friction or a relay on a line through the origin, which may also act through its square."""
    discrete = random.random() < 0.4
    first, second = linear(random, discrete)
    term = random.choice(["abs(x)*s", "x*s^2", "x*(1 - s^2)", "0.02*s"])
    return {
        "time": "discrete" if discrete else "continuous",
        "let": {"s": f"sign(y + {random.choice([0, 0.5])}*x)"},
        "exclude": 0.1,
        "modes": {"only": {"dynamics": [first, f"{second} - {random.uniform(-0.2, 0.6):.2f}*{term}"]}},
    }


def attack(certificate, random):
    problem = certificate.problem
    points = random.uniform(-1, 1, (2000, 2))
    for mode in problem.modes:
        inside = points[certificate.contains(mode, points)]
        rim = inside[np.argsort(-certificate.value(mode, inside))[:40]] if len(inside) else inside
        for start, switching in zip(random.permutation(rim), ["never", "eager", "random"], strict=False):
            run = ls.simulate(problem, start, mode, duration=400, switching=switching, interval=2, seed=1)
            distances = np.linalg.norm(run.states, axis=1)
            arrived = distances[-1] <= (certificate.bound or 0.02)
            assert run.ended in ("duration", "converged") or (run.ended == "zeno" and arrived), (mode, start)
            assert distances.max() <= 1
            assert arrived or certificate.value(run.modes[-1], run.states[-1]) < certificate.value(mode, start) / 2


@pytest.mark.parametrize("kind", [cells, tanks, hysteresis, thin, resets, dwell, timers, signs])
def test_no_motion_belies_a_certificate_and_no_system_gets_both_verdicts(kind):
    verdicts = Counter()
    for seed in range(10):
        random = np.random.default_rng(seed)
        problem = ls.Problem(states=["x", "y"], domain={"ball": 1}, **kind(random))
        result = ls.certify(problem, workers=0, candidate="quadratic", timeout=20)
        verdicts[result.verdict] += 1
        if result.verdict == "certified":
            attack(result.certificate, random)
            assert result.certificate.bound or find_witness(problem, Depth.THOROUGH, seed=0, deadline=np.inf) is None, (
                problem.source
            )
        elif result.verdict == "refuted":
            assert result.witness.replay()
    assert verdicts["certified"] >= 2, verdicts


def attack_safety(certificate, limit, random):
    problem, points = certificate.problem, random.uniform(-1, 1, (2000, 2))
    starts = np.array([0.3, 0.1]) + 0.05 * random.uniform(-1, 1, (50, 2))
    for mode, switching in itertools.product(problem.modes, ["never", "eager", "random"]):
        inside = points[certificate.contains(mode, points)]
        rim, initial = (
            inside[np.argsort(-certificate.value(mode, inside))[:1]],
            starts[certificate.contains(mode, starts)],
        )
        for start, timed in [*((x, False) for x in rim), *((x, True) for x in initial[:1])]:
            duration = max(20, math.ceil(certificate.time_bound or 0) + 1)
            run = ls.simulate(problem, start, mode, duration=duration, switching=switching, interval=2, seed=1)
            assert run.ended in ("duration", "converged", "zeno") and run.states[:, 1].max() < limit, (mode, start)
            if timed and "remain" in problem.source:
                assert run.times[np.abs(run.states).max(axis=1) > 0.25].max() <= certificate.time_bound
            elif timed and "target" in problem.source:
                assert run.times[np.abs(run.states).max(axis=1) <= 0.25].min() <= certificate.time_bound


@pytest.mark.parametrize("kind", [cells, hysteresis, resets, dwell, timers, signs])
def test_no_motion_belies_a_certificate_of_safety_or_reachability(kind):
    verdicts = Counter()
    for seed, goal in enumerate([None, "target", "remain", None]):
        random, limit = np.random.default_rng(seed), 0.7 if seed < 3 else 0.17
        keys = {key: value for key, value in kind(random).items() if key != "exclude"}
        keys |= {"initial": "abs(x - 0.3) <= 0.05 and abs(y - 0.1) <= 0.05", "unsafe": f"y >= {limit}"}
        keys |= {goal: "abs(x) <= 0.25 and abs(y) <= 0.25"} if goal else {}
        problem = ls.Problem(states=["x", "y"], domain={"ball": 1}, **keys)
        try:
            result = ls.certify(problem, workers=0, candidate="quadratic", timeout=20)
        except ls.InputError as error:  # the cell that holds the initial set is missing
            assert kind is cells and "no state of the domain" in str(error)
            continue
        verdicts[result.verdict] += 1
        if result.verdict == "certified":
            attack_safety(result.certificate, limit, random)
        elif result.verdict == "refuted":
            assert result.witness.replay()
            assert result.witness.kind != "unsafe run" or result.trajectory.states[-1, 1] >= limit - 1e-6
    assert verdicts["certified"] >= 1, verdicts
