"""`converge`, and claims with no domain."""

import dataclasses
import time

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.checking.certificate import Certificate
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.falsification.schedule import Depth, find_witness
from lyapswitch.falsification.witness import Witness

BOX = {"box": {"x": [-1, 1], "w": [-1, 1]}}


def plant(x, w, converge=("x",), **keys):
    keys = {"domain": BOX, "modes": {"a": {"dynamics": [x, w]}}} | keys
    return ls.Problem(states=["x", "w"], converge=list(converge), **{k: v for k, v in keys.items() if v})


def certify(problem):
    return ls.certify(problem, workers=0, candidate="quadratic", timeout=30)


def converges(problem):
    certificate = certify(problem).certificate
    return certificate is not None and certificate.bound == 0


def test_agents_agree_from_everywhere(tmp_path):
    problem = ls.load(EXAMPLES / "engineering/consensus.yaml")
    result = certify(problem)
    assert "from any state" in result.summary()
    assert "x1 - x0" in result.summary()
    result.certificate.save(tmp_path / "c.json")
    certificate = Certificate.load(tmp_path / "c.json")
    assert certificate.check(workers=0).verdict == "certified"
    starts = 1e4 * np.random.default_rng(0).standard_normal((5, 8)) + 1e5
    assert certificate.contains("star", starts).all()
    assert certificate.function("star")(starts) == pytest.approx(certificate.value("star", starts + 7))
    run = ls.simulate(problem, starts[0], duration=150)
    assert run.states[-1] == pytest.approx(starts[0].mean())


@pytest.mark.parametrize(("gain", "verdict"), [(-0.99, "certified"), (-1.01, "refuted")])
def test_two_agents_agree_while_their_gains_add_to_more_than_zero(gain, verdict, tmp_path):
    result = certify(plant("w - x", f"{gain}*(x - w)", ["x - w"], domain=None))
    assert result.verdict == verdict
    if result.witness:
        result.witness.save(tmp_path / "w.json")
        assert Witness.load(tmp_path / "w.json").replay()


@pytest.mark.parametrize(("reset", "expected"), [({}, True), ({"reset": {"w": "2*w"}}, False)])
def test_no_motion_slides_through_a_reset_of_a_state_that_is_left_out(reset, expected):
    modes = {
        "left": {"dynamics": ["abs(y) - x", "-y", "0"], "where": "x <= 0"},
        "right": {"dynamics": ["-abs(y) - x", "-y", "0"], "where": "x >= 0"},
    }
    switching = [{"from": "left", "to": "right"} | reset, {"from": "right", "to": "left"}]
    problem = ls.Problem(states=["x", "y", "w"], converge=["x", "y"], modes=modes, switching=switching)
    assert (ls.simulate(problem, [0.1, 1, 1], duration=1, switching="never").ended == "duration") == expected
    assert converges(problem) == expected


def test_oscillators_lock_while_their_phases_run_on():
    problem = plant("3 + sin(w - x)", "3 + sin(x - w)", ["w - x"], goal="region")
    assert certify(problem).certificate.contains("a", [[-0.5, 0.5], [3, 3]]).tolist() == [True, False]


@pytest.mark.parametrize(("depth", "expected"), [(0.99, True), (1.01, False)])
@pytest.mark.parametrize(("factor", "rate"), [("sin(w)", "2*pi"), ("w", "0"), ("w", "x/2 - w")])
def test_another_state_may_vary_a_gain(factor, rate, depth, expected):
    assert converges(plant(f"-x*(1 + {depth}*{factor})", rate)) == expected


@pytest.mark.parametrize(("recovery", "expected"), [(1.01, True), (0.99, False)])
def test_an_epidemic_dies_out_whatever_is_left_of_the_susceptible(recovery, expected):
    domain = {"box": {"x": [0, 1], "w": [0, 1]}}
    assert converges(plant(f"x*w - {recovery}*x", "-x*w", domain=domain)) == expected


@pytest.mark.parametrize(("gain", "expected"), [(2, True), (0.9, False)])
def test_an_observer_follows_a_sine_if_its_gain_is_enough(gain, expected):
    assert converges(plant(f"sin(x) + {gain}*(w - x)", "sin(w)", ["x - w"])) == expected


def test_a_turning_angle_is_a_disturbance():
    domain = {"box": {"x": [0, 20], "w": [0, 7]}}
    low, high = certify(plant("50 - 5*x + sin(6*w)", "x", ["x - 10"], domain=domain)).certificate.ultimate["x - 10"]
    assert -0.21 < low <= -0.2 < 0.2 <= high < 0.21


def test_a_gain_that_is_only_sometimes_wrong_refutes_nothing():
    assert certify(plant("-x*(1 + 2*sin(w))", "1")).verdict == "undecided"


@pytest.mark.parametrize(
    ("x", "w", "keys"),
    [
        ("-x*(1 - w/2)", "1", {}),  # w passes 2
        ("-x*(1 - w/2)", "1.01*x - w", {}),
        ("-x*(1 - w/2)", "sqrt(abs(1 - w))", {}),  # it may leave the wall on which it rests
        ("-x", "w^2", {}),  # the motion ends in finite time
        ("-x", "-log(2 - w)", {}),
        ("x*w/2", "1.01*w", {"time": "discrete"}),
    ],
)
def test_a_state_that_matters_must_keep_to_its_range(x, w, keys):
    result = certify(plant(x, w, **keys))
    assert result.verdict == "undecided"
    assert "range of w" in result.reason


def test_a_state_that_drives_the_expression_must_converge_too():
    assert converges(plant("w - x", "-w"))
    assert certify(plant("w^2*(1 - w^2)*exp(-w^2) - x", "w")).verdict != "refuted"


def test_a_state_has_two_values_in_a_step_with_a_reset():
    switching = [{"from": "a", "to": "a", "reset": {"x": "x*(1 + w)", "w": "-w"}}]
    assert not converges(plant("0.4*x*(1 - w)", "w", time="discrete", switching=switching))


def test_a_candidate_is_written_in_the_users_states():
    problem = plant("w - x", "x - w", ["x - w"])
    assert ls.verify(problem, {"a": "(w - x)^2"}, workers=0).verdict == "holds"
    assert ls.verify(problem, {"a": "x - w"}, workers=0).verdict == "refuted"


def test_a_set_point_needs_no_equilibrium():
    certificate = certify(plant("0.5 - x", "x", ["x - 0.5"])).certificate
    assert certificate.bound == 0
    assert certificate.equilibrium.tolist() == [0.5, 0]


@pytest.mark.parametrize(
    ("converge", "keys", "message"),
    [
        (["x^2 - 1"], {}, "is not zero at the equilibrium"),
        (["x", "x - 1"], {}, "is not zero at the equilibrium"),
        (["x - 0.5"], {"equilibrium": [0, 0]}, "is not zero at the equilibrium"),
        (["x - 5"], {}, "must lie in the domain"),
        (["x - 1"], {"domain": None}, "'domain' is missing"),
        (["0"], {}, "none of these reads a state"),
        (["x >= 0"], {}, "found a comparison"),
        (["x"], {"unsafe": "x >= 1", "goal": "domain"}, "converge|unsafe"),
    ],
)
def test_a_bad_expression_is_named(converge, keys, message):
    with pytest.raises(ls.InputError, match=message):
        plant("-x", "-w", converge, **keys)


@pytest.mark.parametrize(
    ("converge", "domain", "limit"),
    [
        (["a + b - s", "a - b - s"], {"box": dict.fromkeys("abc", (-1, 1))}, 1),
        (["a + b - 2*s", "b + 3*c - 4*s"], {"box": dict.fromkeys("abc", (-1, 1))}, 1),
        (["a + b + c - s", "a - b - s"], {"box": dict.fromkeys("abc", (-1, 1))}, 1.5),
        (["3*a + 4*b - s"], {"ball": 1}, 5),
    ],
)
def test_some_state_of_the_domain_must_make_the_expressions_zero(converge, domain, limit):
    keys = {"states": list("abc"), "domain": domain, "converge": converge, "modes": {"m": {"dynamics": [0, 0, 0]}}}
    for shift in (0.99 * limit, limit):
        assert ls.Problem(parameters={"s": shift}, **keys).question.system.n == len(converge)
    with pytest.raises(ls.InputError, match="must lie in the domain"):
        ls.Problem(parameters={"s": limit + 1e-9}, **keys)


def test_with_no_domain_the_claim_is_global_and_the_simulator_has_no_edge():
    problem = ls.load(EXAMPLES / "engineering/outages.yaml")
    result = certify(problem)
    assert "from any state" in result.summary()
    assert result.certificate.share == 1
    assert result.certificate.contains("outage", [[1e9, -1e9], [np.nan, 0]]).tolist() == [True, False]
    run = ls.simulate(problem, [1e9, 1e9], "outage", duration=100)
    assert run.ended in ("duration", "converged")
    assert np.abs(run.states[-1]).max() < 1e-6


def test_with_no_domain_the_units_do_not_matter():
    problem = ls.load(EXAMPLES / "engineering/outages.yaml")
    scaled = {"good": [[0, 1e-7], [-4e7, -3]], "outage": [[0, 1e-7], [2e7, 0]]}
    modes = {name: mode | {"A": scaled[name]} for name, mode in problem.source["modes"].items()}
    assert converges(problem.replace(modes=modes))


def test_with_no_domain_a_bound_certifies_nothing():
    problem = ls.Problem(states=["x"], time="discrete", modes={"a": {"A": [[0.5]]}})
    certificate = certify(problem).certificate
    assert dataclasses.replace(certificate, local=None).check(workers=0).verdict == "refuted"


@pytest.mark.parametrize(("gain", "expected"), [(0.9, True), (1.1, False)])
def test_a_neuron_that_reads_a_drifting_state_may_take_any_value(gain, expected):
    network = {"network": [{"weights": [[0.9, 0.1]], "activation": "tanh"}]}
    keys = {"inputs": {"u": "free"}, "controller": network, "goal": "region"}
    assert converges(plant("1", f"1 + (w - x)*({gain}*u - 1)", ["w - x"], **keys)) == expected


@pytest.mark.parametrize("forms", [["a", "a - b"], ["a + b", "a - b"]])
def test_a_direction_that_only_the_coordinates_box_holds_refutes_nothing(forms):
    def witness(low):
        domain, modes = {"box": {x: [low, 1] for x in "abc"}}, {"only": {"dynamics": ["-a", "-b^2", "0"]}}
        problem = ls.Problem(states=list("abc"), converge=forms, domain=domain, modes=modes)
        return problem, find_witness(problem, Depth.NO_ORBITS, seed=0, deadline=time.monotonic() + 60)

    (_, escape), (positive, none) = witness(-0.5), witness(0)  # only a negative b escapes
    assert escape.replay()
    assert none is None
    assert not Witness(positive, escape.claim).replay()


def test_with_no_domain_instability_refutes_only_if_the_states_near_the_equilibrium_are_initial():
    keys = {"states": ["x"], "modes": {"stable": {"A": [[-1]]}, "unstable": {"A": [[1]]}}, "switching": []}
    witness = certify(ls.Problem(**keys, initial="abs(x) <= 3")).witness
    assert witness.replay()
    unreached = ls.Problem(**keys, initial={"stable": "abs(x) <= 3"})
    assert certify(unreached).verdict == "undecided"
    assert not Witness(unreached, witness.claim).replay()
