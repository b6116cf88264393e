"""Safety in many states, by bounds on the reachable states: either side of known limits, and against simulation."""

import dataclasses
import json
import math

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.checking.certificate import decode
from lyapswitch.checking.session import Session
from lyapswitch.synthesis.loop import Options
from lyapswitch.synthesis.safety.tubes import by_reachable_bounds


def bounded(problem):
    return by_reachable_bounds(problem.question, Session(problem.question, workers=0), Options(0))


def system(*fields, side=(-10, 10), **keys):
    modes = {f"m{k}": {"dynamics": field} for k, field in enumerate(fields)}
    domain = {"box": dict.fromkeys(fields[0], side)}
    return ls.Problem(states=list(fields[0]), domain=domain, modes=modes, switching="arbitrary", **keys)


def each(field, condition):
    return " and ".join(condition.format(state) for state in field)


def ring(n, coupling=0.5):
    field = {}
    for i in range(n):
        pull = "".join(f" - {coupling}*sin(d{i} - d{j % n})" for j in (i - 1, i + 1))
        field |= {f"d{i}": f"w{i}", f"w{i}": f"-w{i} - sin(d{i}){pull}"}
    return field


PUSHED = {"parameters": {"d": [-1, 1]}}
LIMITS = {  # the fields, the other keys, and the least upper bound of x
    "resonance": ([{"x": "v", "v": "d - x - 0.4*v"}], PUSHED, 1 / math.tanh(0.1 * math.pi / math.sqrt(0.96))),
    "overshoot": ([{"x": "v", "v": "1 - x - v"}], {}, 1 + math.exp(-math.pi / math.sqrt(3))),
    "stiff": ([{"x": "v - x", "v": "1e4*(d - v)"}], PUSHED, 1),
    "steps": ([{"x": "d - 0.8*x", "v": "0"}], PUSHED | {"time": "discrete"}, 5),
    "saturation": ([{"x": "sat(3*d, -1, 2) - x", "v": "-v"}], PUSHED, 2),
    "cancelling": ([{"x": "d - sat(x + d/2, -5, 5)", "v": "-v"}], PUSHED, 0.5),
    "two modes": ([{"x": "1 - x", "v": "-v"}, {"x": "2 - x", "v": "-v"}], {}, 2),
}


@pytest.mark.parametrize("name", LIMITS)
def test_either_side_of_the_highest_peak(name):
    fields, keys, peak = LIMITS[name]
    keys = keys | {"initial": "x == 0 and v == 0"}
    found = bounded(system(*fields, **keys, unsafe=f"x >= {1.02 * peak}"))
    false = system(*fields, **keys, unsafe=f"x >= {0.9999 * peak}").question
    assert found.check(workers=0) and not dataclasses.replace(found, question=false).check(workers=0)


def test_limits_that_are_reached_prove_nothing():
    """From x > 1 the motion escapes, though the bounds that follow from narrow limits are safe."""
    problem = system({"x": "x^2 - x"}, initial="0 <= x <= 0.2", unsafe="x >= 5")
    found, further = bounded(problem), problem.replace(initial="0 <= x <= 1.1")
    wider = dataclasses.replace(found, question=further.question)
    assert "'initial'" in wider.check(workers=0).reason
    assert "'limits'" in dataclasses.replace(wider, start=np.array([[0], [1.1]])).check(workers=0).reason


def test_the_time_bound_and_remaining():
    problem = system({"x": "5 - x"}, initial="0 <= x <= 1", target="x >= 4", remain="x >= 2")
    found = bounded(problem)
    assert math.log(5) < found.time_bound < 2.5
    assert not dataclasses.replace(found, time=math.log(5) - 0.001).check(workers=0)
    swinging = system({"x": "v", "v": "1 - x - v"}, initial="x == 0 and v == 0", remain="abs(x - 1) <= 0.15")
    assert bounded(swinging) and not bounded(swinging.replace(target="abs(x - 1) <= 0.1"))


@pytest.mark.parametrize("time", ["continuous", "discrete"])
def test_a_wall_may_be_touched_only_if_it_is_never_crossed(time):
    def problem(least):
        field = {"x": "d - x" if time == "continuous" else "d + x/2"}
        return system(field, side=(0, 10), time=time, parameters={"d": [least, 1]}, initial="x <= 1", unsafe="x >= 3")

    assert bounded(problem(0)) and not bounded(problem(-0.001))
    assert bounded(problem(-0.001).replace(outside="ignore"))


def test_switched_nonlinear_motions_keep_to_the_bounds():
    fields = [ring(3), ring(3, 0.3) | {"d0": "w0 + 0.05*d"}]
    problem = system(*fields, **PUSHED, initial=each(fields[0], "abs({}) <= 0.1"), unsafe="d0 - d1 >= 1")
    (times, bounds), random = bounded(problem).tube, np.random.default_rng(0)
    for seed in range(8):
        start = random.choice([-0.1, 0.1], 6)
        run = ls.simulate(problem, start, duration=30, parameters="random", seed=seed, interval=2)
        low, high = bounds[:, np.searchsorted(times, run.times, "right") - 1, :6]
        assert (low < run.states).all() and (run.states < high).all()


def test_a_rod_of_seventy_cells_is_certified_and_saved(tmp_path):
    cells = ["q", *(f"T{i}" for i in range(70)), "0"]
    rod = {own: f"{left} - 2*{own} + {right}" for left, own, right in zip(cells, cells[1:], cells[2:], strict=False)}
    keys = {"parameters": {"q": [0, 71]}, "initial": each(rod, "0 <= {} <= 20"), "unsafe": "T30 >= 41"}
    result = ls.certify(system(rod, side=(0, 100), **keys), workers=0)
    result.certificate.save(tmp_path / "rod.json")
    loaded = ls.Certificate.load(tmp_path / "rod.json")
    assert loaded.contains("m0", [[20] * 70, [21] * 70]).tolist() == [True, False]
    assert loaded.volume == pytest.approx(20.0**70, rel=0.01) and "reachable bounds" in result.summary()


@pytest.mark.parametrize("keys", [{}, {"unsafe": "d0 >= 1", "goal": "region"}])
def test_convergence_from_an_initial_set_in_many_states(keys):
    field = ring(5)
    found = ls.certify(system(field, side=(-1.5, 1.5), initial=each(field, "abs({}) <= 0.2"), **keys), workers=0)
    data = json.loads(found.certificate.to_json())
    assert found.certificate.bound == 0 and "converges" in found.summary() and decode(data).check(workers=0)
    data["stability"]["level"] *= 1e-30
    assert "'approach'" in decode(data).check(workers=0).reason


def test_another_equilibrium_refutes_convergence_on_the_whole_domain():
    field = {"x": "x^3 - x"} | {f"y{k}": f"-y{k}" for k in range(8)}
    keys = {"initial": each(field, "abs({}) <= 0.01"), "unsafe": "x >= 0.5", "goal": "domain"}
    result = ls.certify(system(field, side=(-2, 2), **keys), workers=0)
    assert result.verdict == "refuted" and result.witness.replay()
    result = ls.certify(system(field, side=(-0.9, 0.9), **keys), workers=0)
    assert result.certificate.stability.everywhere and not result.reason


def test_a_reset_is_refused():
    problem = system({"x": "-x"}, initial="x == 1", unsafe="x >= 2")
    with pytest.raises(ls.InputError, match="no reset"):
        bounded(problem.replace(switching=[{"from": "m0", "to": "m0", "reset": {"x": "3*x"}}]))
