"""Dwell times of modes and average dwell times, just either side of limits that are known exactly."""

import dataclasses
import itertools

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.checking.certificate import Certificate
from lyapswitch.core.expressions.graph import ZERO, number
from lyapswitch.core.proof.continuation import continuation
from lyapswitch.core.proof.prover import Prover
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.proof.timers import clock, counter
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.falsification.confirm.witness_data import Claim, Leg, admissible
from lyapswitch.falsification.witness import Witness


def verdict(problem):
    result = ls.certify(problem, workers=0, timeout=60, candidate="quadratic")
    assert result.witness is None or result.witness.replay()
    assert result.certificate is None or result.certificate.bound == 0
    return result.verdict


def scalar(good, bad, rates=(-1, 2), **keys):
    modes = {"good": {"A": [[rates[0]]], "dwell": good}, "bad": {"A": [[rates[1]]], "dwell": bad}}
    modes = {name: {key: value for key, value in mode.items() if value} for name, mode in modes.items()}
    return ls.Problem(**{"states": ["x"], "domain": {"ball": 1}, "modes": modes, "switching": "arbitrary"} | keys)


def kicked(factor, dwell, **keys):
    kick = {"from": "a", "to": "a", "reset": {"x": f"{factor}*x"}}
    modes = {"a": {"A": [[0.5 if keys else -1]]}}
    return ls.Problem(states=["x"], domain={"ball": 1}, modes=modes, switching=[kick], dwell=dwell, **keys)


@pytest.mark.parametrize(("most", "expected"), [(0.49, "certified"), (0.51, "refuted")])
def test_an_outage_may_undo_no_more_than_the_stay_before_it(most, expected):
    assert verdict(scalar([1, ".inf"], [0, most])) == expected
    assert verdict(scalar(None, [0.1, most], dwell=1)) == expected


@pytest.mark.parametrize(("drops", "expected"), [(3, "certified"), (4, "refuted")])
def test_at_most_so_many_drops_in_a_row(drops, expected):
    assert verdict(scalar(None, [1, drops], rates=(0.5, 1.2), time="discrete")) == expected  # 1.2⁴ > 2 > 1.2³


@pytest.mark.parametrize(
    ("dwell", "expected"),
    [([0.5, 1.72], "certified"), ([0.5, 1.735], "refuted"), ([1.72, 1.72], "certified"), ([1.735, 1.735], "refuted")],
)
def test_sampling_is_stable_up_to_its_published_interval(dwell, expected):
    problem = ls.load(EXAMPLES / "engineering/sampling.yaml")
    assert verdict(problem.replace(modes={"hold": problem.source["modes"]["hold"] | {"dwell": dwell}})) == expected


@pytest.mark.parametrize("burst", [1, 2.5, 6])
@pytest.mark.parametrize(("average", "expected"), [(0.72, "certified"), (0.68, "refuted")])
def test_kicks_that_double_the_state_need_an_average_of_log_two(burst, average, expected):
    assert verdict(kicked(2, {"average": average, "burst": burst})) == expected


@pytest.mark.parametrize(("factor", "expected"), [(5.5, "certified"), (5.8, "refuted")])
def test_an_average_of_steps_need_not_be_whole(factor, expected):  # 2^2.5 = 5.66
    assert verdict(kicked(factor, {"average": 2.5, "burst": 2}, time="discrete")) == expected


def test_a_most_that_is_far_longer_than_the_mode_needs_is_not_used(tmp_path):
    ls.certify(scalar([1, 1000], [0.1, 0.49]), workers=0).certificate.save(tmp_path / "c.json")
    assert Certificate.load(tmp_path / "c.json").check(workers=0).verdict == "certified"


def test_a_burst_must_fit_in_the_domain(tmp_path):
    certificate = ls.certify(kicked(2, {"average": 2, "burst": 3}), workers=0).certificate
    certificate.save(tmp_path / "c.json")
    assert Certificate.load(tmp_path / "c.json").check(workers=0).verdict == "certified"
    assert certificate.contains("a", [[0.01], [0.126]]).tolist() == [True, False]
    assert "at most 3 + t/2 switches in any time t" in " ".join(certificate.describe())


def test_the_region_allows_for_a_whole_first_stay():
    certificate = ls.certify(scalar([2, ".inf"], [0.1, 0.5]), workers=0).certificate
    assert certificate.contains("bad", [[0.2], [1.001 / np.e]]).tolist() == [True, False]
    assert "at least 2 in 'good', and from 0.1 to 0.5 in 'bad'" in " ".join(certificate.describe())


@pytest.mark.parametrize(("time", "rates"), [("continuous", (-1, -1)), ("discrete", (0.5, 0.5))])
def test_a_motion_whose_time_is_up_needs_a_switch(time, rates):
    problem = scalar(None, [1, 2], rates, time=time, switching=[{"from": "bad", "to": "good", "when": "x <= 0.01"}])
    result = ls.certify(problem, workers=0)
    assert result.verdict == "undecided"
    assert "'expiry' in mode 'bad'" in result.reason
    run = ls.simulate(problem, [0.9], "bad", duration=5)
    assert (run.ended, run.times[-1]) == ("stuck", 2)


def burner(stay, where):
    """It climbs at 1 for its stay, and then sinks to −1."""
    return ls.Problem(
        states=["x"],
        domain={"box": {"x": [-4, 4]}},
        modes={"up": {"dynamics": [1], "dwell": stay} | where, "down": {"dynamics": [-1], "where": "x >= -1"}},
        switching=[{"from": "down", "to": "up", "when": "x <= -1"}, {"from": "up", "to": "down", "when": "x >= 0.5"}],
    )


@pytest.mark.parametrize(
    ("problem", "fine", "stuck"),
    [(burner([2, 2], {}), -1, -1.501), (burner([1, ".inf"], {"where": "x <= 1"}), -1, 0.001)],
)
def test_a_region_leaves_out_the_starts_that_a_timer_leaves_stuck(problem, fine, stuck):
    certificate = ls.certify(problem, workers=0).certificate
    assert ls.simulate(problem, [stuck], "up", duration=5).ended == "stuck"
    assert certificate.contains("up", [[fine], [stuck]]).tolist() == [True, False]
    raised = dataclasses.replace(certificate, level=1.001 * float(certificate.value("up", [[stuck]])[0]))
    failures = Prover(certificate.system, LocalSearcher()).failures(raised.obligations(), every=True)
    assert {"exit", "expiry"} & {failure.obligation.condition for failure in failures}


@pytest.mark.parametrize("problem", [burner([1.499, 1.499], {}), burner([2.001, ".inf"], {"where": "x <= 1"})])
def test_a_timer_that_leaves_every_cycle_stuck_gets_no_certificate(problem):
    result = ls.certify(problem, workers=0)
    assert result.verdict == "undecided" and "switch" in result.reason


@pytest.mark.parametrize(("domain", "spared"), [({"ball": 1}, True), (None, False)])
def test_a_global_claim_leaves_out_no_start_that_a_timer_leaves_stuck(domain, spared):
    modes = {"free": {"A": [[-1]]}, "timed": {"A": [[-1]], "dwell": [1, 2]}}
    switching = [{"from": "timed", "to": "free", "when": "x >= 0"}]
    problem = ls.Problem(states=["x"], domain={"ball": 1}, modes=modes, switching=switching).replace(domain=domain)
    system = problem.question.system
    assert ls.simulate(problem, [-0.1], "timed", duration=5).ended == "stuck"
    assert (not continuation(system, system.dwell, but_dead_ends=True)) == spared


def test_a_switch_to_the_same_mode_starts_a_new_stay():
    switching = [{"from": a, "to": b} for a, b in [("good", "bad"), ("bad", "good"), ("bad", "bad")]]
    assert verdict(scalar([1, ".inf"], [0.1, 0.2], switching=switching)) == "refuted"


def test_no_witness_outstays_a_timer():
    problem = scalar([1, ".inf"], [0, 0.4])
    claims = [Claim(kind, (Leg("bad"),), ("1",)) for kind in ("linearisation", "ray", "repeller", "escape")]
    claims += [Claim("cycle", (Leg("good", good, 0), Leg("bad", bad, 1))) for good, bad in [(1, 0.6), (0.5, 0.4)]]
    assert not any(Witness(problem, claim).replay() for claim in claims)
    assert Witness(scalar([1, ".inf"], [0, 0.6]), claims[-2]).replay()


def test_a_cycle_keeps_to_the_burst_as_well_as_the_average():
    system = kicked(2, {"average": 1, "burst": 2}).system
    cycles = [(0.25, 1.75), (0.25, 1.5), (0.5, 0.5, 2), (0.25, 0.5, 9), (0.25, 9, 0.5)]
    assert [admissible(system, [Leg("a", time, 0) for time in times]) for times in cycles] == [1, 0, 1, 0, 0]


@pytest.mark.parametrize(("time", "rates"), [("continuous", (-0.1, 0.01)), ("discrete", (0.9, 1.01))])
@pytest.mark.parametrize(("policy", "lengths"), [("never", {5, 3}), ("eager", {2, 1})])
def test_the_simulator_keeps_each_stay_within_its_limits(time, rates, policy, lengths):
    run = ls.simulate(scalar([2, 5], [1, 3], rates, time=time), [0.5], duration=30, switching=policy)
    switches = run.times[:-1][run.modes[1:] != run.modes[:-1]]
    assert set(np.diff([0, *switches]).round(9)) == lengths


@pytest.mark.parametrize(("time", "rates"), [("continuous", (-1, 0.1)), ("discrete", (0.5, 1.1))])
def test_a_first_stay_waits_alike_for_a_given_dwell_time_and_a_minimised_one(time, rates):
    given, minimised = (scalar(None, [1, 3], rates, time=time, dwell=dwell) for dwell in (2, "minimize"))
    for problem in (given, minimised):
        run = ls.simulate(problem, [0.5], "good", duration=3, switching="eager", dwell=2)
        assert run.times[:-1][run.modes[1:] != run.modes[:-1]][0] == 2
    for timer in (clock, counter):
        assert timer(minimised.system, number(2), "good") == timer(given.system, ZERO, "good")


def test_the_simulator_spends_a_burst_and_then_keeps_the_average():
    problem = scalar(None, None, (-0.1, -0.2), dwell={"average": 2, "burst": 3})
    run = ls.simulate(problem, [0.5], duration=21, switching="eager", interval=0.01)
    times = run.times[:-1][run.modes[1:] != run.modes[:-1]]
    assert len(times) == 13
    assert all(j - i + 1 <= 3 + (times[j] - times[i]) / 2 + 1e-9 for i, j in itertools.combinations(range(13), 2))


@pytest.mark.parametrize(
    ("bad", "keys", "message"),
    [
        (2, {}, r"bad\.dwell: expected \[least, most\]"),
        ([2, 1], {}, "the least is above the most"),
        ([0, 0], {}, "the most must be positive"),
        ([-1, 1], {}, "cannot be negative"),
        ([0.5, 1], {"time": "discrete"}, "whole number"),
        ([0, 1], {"switching": []}, "no switch leaves this mode"),
        ([0, 1], {"dwell": {"average": 1, "burst": 2}}, "cannot go with an average"),
        ([0, 1], {"dwell": {"average": 1, "burst": 1}}, "cannot go with an average"),
        (None, {"dwell": {"average": 1}}, "'burst' is missing"),
        (None, {"dwell": {"average": 1, "burst": 0.5}}, "a number from 1"),
        (None, {"dwell": [1, 2]}, "belongs to a mode"),
    ],
)
def test_bad_timers_are_named(bad, keys, message):
    with pytest.raises(ls.InputError, match=message):
        scalar(None, bad, **keys)


def test_the_summary_of_an_average_in_steps_allows_no_more_than_is_proved():
    keys = {"time": "discrete", "states": ["x"], "modes": {"a": {"dynamics": ["0.5*x"]}}}
    kicks = [{"from": "a", "to": "a", "reset": ["3.9*x"]}]  # it grows if they may come in two steps running
    result = ls.certify(ls.Problem(**keys, switching=kicks, dwell={"average": 1.5, "burst": 1}), workers=0)
    assert "at most 1 + t/1.5 switches in any t + 1 steps" in result.summary()
