"""True equilibria, ultimate bounds, walls, piecewise functions, idle resets and neutral linearisations."""

import dataclasses
import json

import numpy as np
import pytest
import torch
from scipy.optimize import brentq

import lyapswitch as ls
from lyapswitch.checking.session import Session
from lyapswitch.cli import main
from lyapswitch.core.expressions.graph import ONE, ZERO, variable
from lyapswitch.core.functions.symbolic import Symbolic
from lyapswitch.core.proof.assignment import FunctionAssignment, Location
from lyapswitch.core.proof.family import Family
from lyapswitch.core.proof.prover import Prover
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.core.questions.stability import decay
from lyapswitch.synthesis.loop import Loop, Options
from lyapswitch.synthesis.stability import solver
from lyapswitch.synthesis.stability.advice import clock_state
from lyapswitch.synthesis.stability.completion import Synthesis


def model(name):
    return ls.load(EXAMPLES / f"engineering/{name}.yaml")


def single(dynamics, domain=1, **keys):
    shape = {"box": domain} if isinstance(domain, dict) else {"ball": domain}
    return ls.Problem(states=list(dynamics), domain=shape, modes={"m": {"dynamics": dynamics}}, **keys)


def certify(problem, **settings):
    return ls.certify(problem, workers=0, **settings)


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(certificate, **changes):
        (tmp_path / "certificate.json").write_text(json.dumps(json.loads(certificate.to_json()) | changes))
        return ls.Certificate.load(tmp_path)

    return reloaded


@pytest.fixture
def proved(reloaded):
    def proved(problem, **settings):
        result = certify(problem, **settings)
        assert result.verdict == "certified", result.summary()
        certificate = reloaded(result.certificate)
        assert certificate.to_json() == result.certificate.to_json()
        assert certificate.check(workers=0).verdict == "certified"
        return certificate

    return proved


def converges(problem):
    certificate = certify(problem, candidate="quadratic").certificate
    return certificate is not None and certificate.bound == 0


def test_a_rounded_equilibrium_is_moved_to_the_true_one(proved, reloaded):
    certificate = proved(model("reactor"))
    assert certificate.bound == 0 and certificate.share > 0.85
    assert certificate.equilibrium == pytest.approx([0.87725, 324.475], rel=1e-5)
    assert "Ca = 0.87725" in certificate.claim()
    assert ls.simulate(certificate.problem, [0.8, 322], duration=60).states[-1] == pytest.approx(
        certificate.equilibrium
    )
    with pytest.raises(ls.InputError, match="equilibrium"):
        reloaded(certificate, equilibrium=[0.88, 324.5])
    assert reloaded(certificate, equilibrium=None).check(workers=0).verdict == "refuted"


@pytest.mark.parametrize("typed", [0.305, np.arcsin(0.3)])
def test_modes_and_ranges_share_an_equilibrium_with_no_formula(typed, proved):
    modes = {name: {"dynamics": ["v", f"0.3 - sin(x) - {damping}*v"]} for name, damping in (("a", "c"), ("b", "2"))}
    keys = {"parameters": {"c": [1, 1.5]}, "equilibrium": [typed, 0], "domain": {"ball": 0.5}, "switching": "arbitrary"}
    certificate = proved(ls.Problem(states=["x", "v"], modes=modes, **keys))
    low, high = certificate.ultimate["x"]
    assert certificate.bound == 0 and low <= np.arcsin(0.3) <= high < low + 1e-9


def test_a_rounded_equilibrium_of_a_map(proved):
    certificate = proved(single({"x": "cos(x)"}, 0.3, time="discrete", equilibrium=[0.74]))
    assert certificate.equilibrium == pytest.approx(brentq(lambda x: np.cos(x) - x, 0, 1))


def test_a_true_equilibrium_that_is_unstable_is_refuted(tmp_path):
    result = certify(single({"x": "v", "v": "0.3 - sin(x) - v"}, 0.5, equilibrium=[2.84, 0]))
    assert result.verdict == "refuted" and result.witness.kind == "linearisation"
    result.witness.save(tmp_path / "witness.json")
    assert ls.Witness.load(tmp_path / "witness.json").replay()


def test_equilibria_a_hair_apart_give_a_bound_and_no_convergence(proved):
    modes = {"a": {"dynamics": ["0.3 - sin(x)"]}, "b": {"dynamics": ["0.3 + 1e-15 - sin(x)"]}}
    problem = ls.Problem(states=["x"], equilibrium=[0.3], domain={"ball": 0.5}, modes=modes, switching="arbitrary")
    certificate = proved(problem)
    assert certificate.bound > 0 and certificate.ultimate["x"][0] < np.arcsin(0.3) < certificate.ultimate["x"][1]


@pytest.mark.parametrize("keys", [{}, {"equilibrium": [2.01, 11.9]}, {"parameters": {"E": [22, 26]}}])
def test_a_converter_converges_to_its_sliding_equilibrium(keys, proved):
    certificate = proved(model("buck").replace(**keys))
    assert certificate.bound == 0 and certificate.share > 0.85 and certificate.equilibrium.tolist() == [2, 12]


@pytest.mark.parametrize(("rate", "stable"), [("-0.01*x + y", True), ("0.01*x + y", False)])
def test_a_relay_converges_only_if_its_sliding_motion_does(rate, stable):
    assert converges(single({"x": rate, "y": "-2*sign(y)"})) == stable


@pytest.mark.parametrize(("gain", "stable"), [(1.99, True), (2.01, False)])
def test_two_relays_converge_only_if_the_motion_on_both_surfaces_does(gain, stable):
    """There a = b = -x, so x' = (gain - 2) x."""
    question = single({"x": f"{gain}*x + a + b", "a": "-20*sign(a + x)", "b": "-30*sign(b + x)"}).question
    synthesis = Synthesis(question, Loop(Session(question, workers=0), Options()))
    assert bool(synthesis.local(ZERO, 0.5, ())) == stable


def test_a_converter_with_two_phases_converges(proved):
    phases = {i: f"12*(1 - sign({i} - 2)) - v" for i in "ab"}
    box = {"a": [0, 4], "b": [0, 4], "v": [6, 18]}
    certificate = proved(single(phases | {"v": "a + b - v/3"}, box, equilibrium=[2, 2, 11.9]))
    assert certificate.bound == 0 and certificate.equilibrium.tolist() == [2, 2, 12]


@pytest.mark.parametrize(("coupling", "slides"), [(0.99, True), (1.01, False)])
def test_each_relay_must_outweigh_the_other_on_its_own_surface(coupling, slides):
    dynamics = {"x": "a - x", "a": f"{coupling}*sign(b) - sign(a)", "b": "-sign(b)"}
    assert bool(single(dynamics).question.sliding) == slides


@pytest.mark.parametrize(
    ("name", "state", "true", "allowed"),
    [
        ("thermostat", "T", (19, 21), (18.9, 21.1)),
        ("boost", "v", (23.984, 24.016), (23.95, 24.05)),
        ("suspension", "x", (-0.0205, 0.0205), (-0.032, 0.032)),
        ("friction", "x", (-0.005, 0.005), (-0.0075, 0.0075)),
        ("bouncing_ball", "h", (0, 0), (-0.01, 0.01)),
    ],
)
def test_an_ultimate_bound_holds_the_true_set_and_little_more(name, state, true, allowed, proved):
    certificate = proved(model(name))
    low, high = certificate.ultimate[state]
    assert allowed[0] <= low <= true[0] and true[1] <= high <= allowed[1]
    half = tuple(tuple(end / 2 for end in ends) for ends in certificate.boxes[-1])
    greedy = dataclasses.replace(certificate, box=half, refinements=())
    assert name == "bouncing_ball" or greedy.check(workers=0).verdict == "refuted"


def test_each_refinement_is_checked(proved):
    certificate = proved(single({"x": "d - x"}, parameters={"d": [-0.1, 0.2]}))
    assert certificate.ultimate["x"] == pytest.approx((-0.1, 0.2), abs=0.005)
    *earlier, last = certificate.refinements
    for box in (((-0.099,), last.box[1]), (last.box[0], (0.199,))):
        false = dataclasses.replace(certificate, refinements=(*earlier, last._replace(box=box)))
        assert false.check(workers=0).verdict == "refuted"


def test_an_equilibrium_in_a_corner_attracts_the_whole_box(proved):
    certificate = proved(model("epidemic"))
    assert certificate.bound == 0 and certificate.contains("term", [[0, 0], [1, 1], [0, 1]]).all()


@pytest.mark.parametrize("time", ["continuous", "discrete"])
@pytest.mark.parametrize("leak", [1e-9, -1e-9])
def test_a_wall_limits_the_region_only_if_a_motion_crosses_it(time, leak):
    own = "0.5" if time == "discrete" else "-1"
    problem = single({"x": f"{own}*x + {leak}*y", "y": f"{own}*y"}, {"x": [0, 1], "y": [0, 1]}, time=time)
    certificate = certify(problem, candidate="quadratic").certificate
    assert bool(certificate and certificate.contains("m", [[0, 0.5]])[0]) == (leak > 0)


@pytest.mark.parametrize(("growth", "stable"), [(1.4, True), (1.61, False)])
def test_a_flower_needs_a_switch_condition_only_where_it_is_crossed(growth, stable):
    problem = model("flower")
    modes = json.loads(json.dumps(problem.source["modes"]).replace("1.4", str(growth)))
    assert converges(problem.replace(modes=modes)) == stable


def flower_with_a_stem(growth):
    modes = {
        "odd": {"dynamics": [f"{growth}*x + 2.5*y", "-2.5*x - 1.6*y", "x - z"], "where": "x*y >= 0"},
        "even": {"dynamics": ["-1.6*x + 2.5*y", f"-2.5*x + {growth}*y", "y - 2*z"], "where": "x*y <= 0"},
    }
    return ls.Problem(states=["x", "y", "z"], modes=modes, switching="arbitrary")


def test_functions_agree_on_walls_to_which_a_motion_may_keep(proved, reloaded):
    certificate = proved(flower_with_a_stem(1.5))  # it is unstable from 1.6
    assert certificate.bound == 0 and certificate.family.assignment.joined
    assert reloaded(certificate, problem=flower_with_a_stem(1.601).source).check(workers=0).verdict == "refuted"


@pytest.mark.parametrize(("growth", "stable"), [(-0.02, True), (0.001, False)])
def test_functions_that_agree_must_also_fall_as_the_state_slides(growth, stable):
    """On y = 0 the blend is x' = growth * x, though each function falls along its own mode."""
    above = {"dynamics": [f"{growth}*x - y", "-2*x - 3*y"], "where": "y >= 0"}
    below = {"dynamics": [f"{growth}*x + y", "2*x - 3*y"], "where": "y <= 0"}
    domain = {"box": {"x": [0, 1], "y": [-1, 1]}}
    system = ls.Problem(states=["x", "y"], domain=domain, modes={"a": above, "b": below}, switching="arbitrary").system
    (x, y), serves = system.y, {Location("a"): 0, Location("b"): 1}
    family = Family(
        FunctionAssignment(system, ZERO, serves, relaxed=True, joined=True),
        [Symbolic(x * x + side * x * y / 100 + y * y) for side in (1, -1)],
    )
    obligations = family.obligations(decay(family.assignment, ONE / 100))
    failures = Prover(system, LocalSearcher()).failures(obligations)
    assert {failure.obligation.condition for failure in failures} == (set() if stable else {"decrease"})
    assert all(abs(failure.points[:, 1]).max() < 1e-6 for failure in failures)


def test_a_flower_may_be_written_with_absolute_values():
    modes = {
        "side": {"A": [[-0.1, 1], [-5, -0.1]], "where": "abs(x) >= abs(y)"},
        "top": {"A": [[-0.1, 5], [-1, -0.1]], "where": "abs(x) <= abs(y)"},
    }
    problem = ls.Problem(states=["x", "y"], modes=modes, switching="arbitrary")
    assert len(problem.modes["side"].where) == 2 and converges(problem)


def adaptive(leak=0, rate="-3*e*(e + 1)"):
    dynamics = {"e": "-2*e + gain*(e + 1) + other*r", "gain": f"{rate} + {leak}*gain", "other": "-e*r/2"}
    return single(dynamics, 1, converge=["e"], parameters={"r": [-1, 1]})


def test_an_error_converges_though_the_adaptive_gains_need_not(proved):
    certificate = proved(adaptive())
    assert certificate.method == "invariance" and certificate.claim().endswith("has e tend to zero.")
    assert certificate.ultimate["e"] == pytest.approx((0, 0)) and certificate.ultimate["gain"] == pytest.approx((-1, 1))
    assert certificate.contains("m", [[0.1, 0.1, 0.1], [0, 1, 0]]).tolist() == [True, False]
    assert dataclasses.replace(certificate, level=1.001 * certificate.level).check(workers=0).verdict != "certified"


@pytest.mark.parametrize("changes", [{"leak": 1e-12}, {"rate": "-3*e*(e + 0.999999)"}])
def test_the_terms_in_the_adaptive_gains_must_cancel_exactly(changes, reloaded):
    certificate = certify(adaptive()).certificate
    assert not reloaded(certificate, problem=adaptive(**changes).source).check(workers=0)


def test_a_mode_that_is_active_only_where_the_error_is_zero_must_keep_v_too(reloaded):
    certificate = certify(adaptive()).certificate
    drift = {"dynamics": ["0", "0.001/gain", "0"], "where": "e == 0 and gain >= 0.001"}
    problem = adaptive().replace(modes=adaptive().source["modes"] | {"drift": drift}, switching="arbitrary")
    assert ls.simulate(problem, [0, 0.01, 0], "drift", duration=1000, switching="never").ended == "left domain"
    assert not reloaded(certificate, problem=problem.source).check(workers=0)


def test_friction_brings_the_speed_to_zero(proved):
    assert proved(model("friction").replace(converge=["v"])).bound == 0


def test_relaxed_conditions_still_hold_sliding_modes_together(reloaded, proved):
    certificate = proved(model("flower"))
    sliding = ls.load("sliding_unstable").source["modes"]
    for where in ("x2 >= 0", "x2 <= 0"):
        assert any(mode["where"] == where for mode in sliding.values())
    functions = [{"kind": "quadratic", "weights": [[2, s], [s, 1.5]]} for s in (1.5, -1.5)]
    family = {"functions": functions, "modes": {"above": [0], "below": [1]}, "relaxed": True}
    changes = {"problem": ls.load("sliding_unstable").source, "local": family | {"radius": 0.5}, "norm": None}
    result = reloaded(certificate, **family, **changes).check(workers=0)
    assert "switch" in {found.condition for found in result.counterexamples}


def test_a_piecewise_map_has_the_functions_of_the_modes_that_step_next(proved):
    modes = {
        "right": {"A": [[-0.1, -2], [0.3, 0]], "where": "x >= 0"},
        "left": {"A": [[0.1, -0.3], [1.4, 0.1]], "where": "x <= 0"},
    }
    problem = ls.Problem(time="discrete", states=["x", "y"], domain={"ball": 1}, modes=modes, switching="arbitrary")
    result = certify(problem)
    starts = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    assert result.verdict != "undecided"
    for start in starts[result.certificate.contains("right", starts)] if result.certificate else ():
        assert ls.simulate(problem, start, "right", duration=3000).ended == "converged"


def test_a_reset_element_converges(proved):
    assert proved(model("reset_control")).bound == 0
    assert proved(model("reset_control").replace(goal="region"), candidate="quadratic").bound == 0


def test_an_idle_reset_is_no_way_on_from_a_wall():
    modes = {"m": {"dynamics": ["-x", "-y"], "where": "x >= 0.5"}}
    switching = [{"from": "m", "to": "m", "reset": {"y": 0}}]
    result = certify(ls.Problem(states=["x", "y"], domain={"ball": 1}, modes=modes, switching=switching))
    assert result.verdict == "undecided"


@pytest.mark.parametrize(
    ("stable", "unstable"),
    [
        ({"x": "v", "v": "-x^3 - v"}, {"x": "v", "v": "1e-12*x - x^3 - v"}),
        ({"x": "v", "v": "-sin(x) - v^3"}, {"x": "v", "v": "-sin(x) + 1e-12*v - v^3"}),
        ({"x": "x*v - 1.1*x^3", "v": "x^2 - v"}, {"x": "x*v - 0.99*x^3", "v": "x^2 - v"}),
    ],
)
def test_a_neutral_linearisation_is_decided_by_its_higher_terms(stable, unstable, proved):
    assert proved(single(stable, 0.3)).bound == 0
    assert not converges(single(unstable, 0.3))


def test_volume_and_extent_of_a_tiny_ellipsoid(proved):
    certificate = proved(single({state: f"-{state}" for state in "wxyz"}))
    small = dataclasses.replace(certificate, level=1e-4)
    assert small.volume == pytest.approx(np.pi**2 / 2 * 1e-8, rel=0.03)
    assert small.share == pytest.approx(1e-8, rel=0.03)
    assert np.array(list(small.extent.values())) == pytest.approx(np.tile([-0.01, 0.01], (4, 1)), rel=0.03)


def test_your_own_functions_give_a_whole_certificate(proved, tmp_path, capsys):
    pendulum = single({"s": "v", "v": "0.3 - sin(s) - v"}, 1, equilibrium=[0.3, 0])
    energy = "v^2/2 - cos(s) - 0.3*s + 0.3*v*(s - 0.30469)"
    assert proved(pendulum, candidate={"m": energy}).bound == 0
    assert "Your functions" in certify(pendulum, candidate={"m": "s^2 - v^2"}).reason
    network = torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.Softplus(), torch.nn.Linear(2, 1))
    network[0].weight.data, network[0].bias.data = torch.tensor([[1.0], [-1.0]]), torch.tensor([-2.0, 2.0])
    network[2].weight.data = torch.ones(1, 2)
    assert proved(single({"x": "2 - x"}, equilibrium=[2]), candidate={"m": network}).bound == 0
    arguments = ["certify", "fossil_nonpoly0", "--workers", "0", "--out", str(tmp_path / "out"), "--function"]
    assert main([*arguments, " + ".join(f"{state}^2" for state in ls.load("fossil_nonpoly0").states)]) == 0
    assert "given function" in capsys.readouterr().out


def test_a_refutation_names_a_weaker_question():
    assert "`dwell: minimize`" in certify(ls.load("linear_pair_arbitrary")).reason
    assert "`goal: region`" in certify(ls.load("van_der_pol").replace(goal=None)).reason
    agreeing = certify(single({"a": "b - a", "b": "a - b"})).reason
    assert "`converge`" in agreeing and "`goal: region`" not in agreeing


def test_a_clock_among_the_states_is_told_to_become_a_dwell_time():
    modes = {"m": {"dynamics": ["x", 1], "where": "t <= 1"}}
    sample = {"from": "m", "to": "m", "when": "t >= 1", "reset": {"x": "x/2", "t": 0}}
    box = {"x": [-1, 1], "t": [0, 1]}
    question = ls.Problem(states=list(box), domain={"box": box}, modes=modes, switching=[sample]).question
    assert "`dwell: [least, most]`" in clock_state(question) and not clock_state(model("bouncing_ball").question)


def test_advice_for_a_homogeneous_system_changes_no_distance():
    flower = single({"x": "(1.5*sign(x*y) - 0.1)*x + 2.5*y", "y": "-2.5*x - (1.5*sign(x*y) + 0.1)*y"}, goal="domain")
    reason = certify(flower, candidate="quadratic").reason
    assert "a mode for each side" in reason and "`exclude`" not in reason and "`goal: region`" not in reason


def test_a_point_far_from_the_equilibrium_is_told_where_that_is():
    result = certify(single({"x": "0.4 - x"}, {"x": [-1, 1]}, equilibrium=[0]))
    assert result.certificate.bound > 0 and "equilibrium at about x = 0.4" in result.reason


def test_a_small_dead_zone_gets_a_bound(proved):
    problem = single({"x": "sat(x, -0.05, 0.05) - x"})
    low, high = proved(problem).ultimate["x"]
    assert -0.055 < low <= -0.05 and 0.05 <= high < 0.055
    assert certify(problem.replace(goal="domain")).verdict == "refuted"
    assert certify(single({"x": "sat(x, -0.5, 0.5) - x"})).verdict == "refuted"


def test_a_thermostat_with_a_least_time_is_bounded_and_never_refuted(proved):
    low, high = proved(model("thermostat").replace(dwell=120)).ultimate["T"]
    assert 18.9 < low <= 19 and 21 <= high < 21.1
    stuck = certify(model("thermostat").replace(dwell=600))
    assert stuck.verdict == "undecided" and "A dwell time may forbid" in stuck.reason


def test_another_equilibrium_refutes_one_that_has_no_formula():
    box = {"x": [-4, 4], "v": [-2, 2]}
    witness = certify(single({"x": "v", "v": "-sin(x) - v - 0.25"}, box, equilibrium=[-0.25, 0])).witness
    assert witness.kind == "equilibrium" and witness.replay()


@pytest.mark.parametrize(("restitution", "stable"), [(0.6, True), (1.5, False)])
def test_a_stop_away_from_the_equilibrium_may_leave_a_state_unmoved(restitution, stable):
    problem = ls.Problem(
        states=["x", "v"],
        domain={"box": {"x": [-0.1, 0.1], "v": [-2, 2]}},
        modes={"free": {"dynamics": ["v", "-400*x - 2*v"], "where": "x <= 0.02"}},
        switching=[{"from": "free", "to": "free", "when": "x >= 0.02 and v >= 0", "reset": {"v": f"-{restitution}*v"}}],
    )
    assert converges(problem) == stable


def test_a_small_region_is_grown_unless_the_goal_is_the_domain(proved, reloaded, monkeypatch):
    stages = solver.region_stages
    monkeypatch.setattr(solver, "region_stages", lambda choices, _: stages(choices, "quadratic"))  # to be quick
    problem = ls.load(EXAMPLES / "textbook/congestion.yaml")
    plain, grown = proved(problem.replace(goal="domain")), proved(problem)
    assert grown.share > 1.1 * plain.share
    with pytest.raises(ls.InputError, match="asks for the whole domain"):
        reloaded(plain, regional=True)


def sampler(most):
    hold = {"dynamics": ["v", "u", 0], "dwell": [0, most]}
    reset = {"from": "hold", "to": "hold", "reset": {"u": "-2*p - 3*v"}}
    return ls.Problem(states=["p", "v", "u"], modes={"hold": hold}, switching=[reset])


def test_a_sampler_may_fire_again_at_once(proved, reloaded):
    certificate = proved(sampler(0.5))  # even intervals are unstable from 2/3
    assert certificate.bound == 0 and certify(sampler(0.68)).verdict == "refuted"
    assert reloaded(certificate, problem=sampler(0.68).source).check(workers=0).verdict == "refuted"


def test_a_level_spares_a_sample_only_where_the_sampled_state_is_above_it():
    system = sampler(0.5).question.system
    assignment = FunctionAssignment(system, ZERO, {Location("hold"): 0}, clocked=True, relaxed=True)
    early, late = (c.under(ONE) for c in decay(assignment, ZERO) if c.name == "switch" and c.strict)
    assert not early.premises
    assert [-term for term in late.premises[0].terms] == [late.terms[-1]]


@pytest.mark.parametrize(("dip", "holds"), [(0, True), (1, False)])
def test_a_sample_must_not_raise_the_function_early_in_a_stay(dip, holds):
    problem = sampler(0.5)
    system, (p, v, u), s = problem.question.system, problem.question.system.y, variable(3)
    function = Symbolic((1 + 20 * s * s + (1 - 2 * dip) * s) * (p * p + v * v + (u + 2 * p + 3 * v) ** 2), timed=True)
    assignment = FunctionAssignment(system, ZERO, {Location("hold"): 0}, clocked=True, relaxed=True)
    at_samples = [condition for condition in decay(assignment, ZERO) if condition.name == "switch"]
    failures = Prover(system, LocalSearcher()).failures(Family(assignment, [function]).obligations(at_samples))
    assert (not failures) == holds


def test_quadratic_drag_alone_brings_a_spring_to_rest(proved):
    assert proved(single({"x": "v", "v": "-4*x - v*abs(v)"})).bound == 0
    assert not converges(single({"x": "v", "v": "-4*x + 0.001*v - v*abs(v)"}))


def test_a_motor_runs_steadily_against_its_friction(proved):
    certificate = proved(single({"w": "5 - w - 0.1*w^2 - sign(w)"}, {"w": [-1, 6]}, equilibrium=[3.1]))
    assert certificate.bound == 0 and certificate.equilibrium == pytest.approx([65**0.5 - 5])


@pytest.mark.parametrize(("leak", "verdict"), [(0, "certified"), (0.01, "undecided")])
def test_agents_that_keep_to_their_box_agree(leak, verdict):
    fields = {"a": f"b - a + b^2 - a^2 - {leak}", "b": f"a - b + a^2 - b^2 - {leak}"}
    problem = single(fields, {"a": [0.1, 0.9], "b": [0.1, 0.9]}, converge=["a - b"], equilibrium=[0.5, 0.5])
    assert certify(problem).verdict == verdict


def test_with_no_goal_a_region_will_do_if_no_function_serves_the_domain(proved, monkeypatch):
    monkeypatch.setattr(solver.schedule, "ladder", lambda *arguments: [])
    problem = single({"x": "-x - x^3"})
    assert "region alone" in certify(problem).reason and proved(problem).bound == 0
    assert certify(problem.replace(goal="domain")).verdict == "undecided"
    assert certify(single({"x": "-x + 4*x^3"})).verdict == "refuted"
