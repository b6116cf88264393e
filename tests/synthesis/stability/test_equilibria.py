"""Equilibria that are typed rounded, have no formula, or are neutral."""

import numpy as np
import pytest
from scipy.optimize import brentq

import lyapswitch as ls
from small_models import certify, converges, model, single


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


def test_a_true_equilibrium_at_the_origin_is_named_too(proved):
    assert proved(single({"x": "-x"}, equilibrium=[0.1])).claim().endswith("which is at about x = 0.")


def test_an_equilibrium_is_found_where_newtons_method_cannot_start_at_the_origin():
    problem = single({"x": "2 - x*y", "y": "x - y"}, {"x": [-0.5, 6], "y": [-0.5, 6]})
    system = problem.question.system
    assert system.centre == pytest.approx([2**0.5] * 2) and system.rests(system.motions)


def test_a_rounded_equilibrium_of_a_map(proved):
    certificate = proved(single({"x": "cos(x)"}, 0.3, time="discrete", equilibrium=[0.74]))
    assert certificate.equilibrium == pytest.approx(brentq(lambda x: np.cos(x) - x, 0, 1))


def test_a_true_equilibrium_that_is_unstable_is_refuted(tmp_path):
    result = certify(single({"x": "v", "v": "0.3 - sin(x) - v"}, 0.5, equilibrium=[2.84, 0]))
    assert result.verdict == "refuted" and result.witness.kind == "linearisation"
    assert "at about x = 2.8369" in result.summary()
    result.witness.save(tmp_path / "witness.json")
    assert ls.Witness.load(tmp_path / "witness.json").replay()


def test_equilibria_a_hair_apart_give_a_bound_and_no_convergence(proved):
    modes = {"a": {"dynamics": ["0.3 - sin(x)"]}, "b": {"dynamics": ["0.3 + 1e-15 - sin(x)"]}}
    problem = ls.Problem(states=["x"], equilibrium=[0.3], domain={"ball": 0.5}, modes=modes, switching="arbitrary")
    certificate = proved(problem)
    assert certificate.bound > 0 and certificate.ultimate["x"][0] < np.arcsin(0.3) < certificate.ultimate["x"][1]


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


def test_another_equilibrium_refutes_one_that_has_no_formula():
    box = {"x": [-4, 4], "v": [-2, 2]}
    witness = certify(single({"x": "v", "v": "-sin(x) - v - 0.25"}, box, equilibrium=[-0.25, 0])).witness
    assert witness.kind == "equilibrium" and witness.replay()


def test_quadratic_drag_alone_brings_a_spring_to_rest(proved):
    assert proved(single({"x": "v", "v": "-4*x - v*abs(v)"})).bound == 0
    assert not converges(single({"x": "v", "v": "-4*x + 0.001*v - v*abs(v)"}))


def test_a_motor_runs_steadily_against_its_friction(proved):
    certificate = proved(single({"w": "5 - w - 0.1*w^2 - sign(w)"}, {"w": [-1, 6]}, equilibrium=[3.1]))
    assert certificate.bound == 0 and certificate.equilibrium == pytest.approx([65**0.5 - 5])
