"""`sign`: in the proofs, the simulator and the witnesses."""

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.falsification import Depth, find_witness


def plant(*dynamics, size=2, **keys):
    states = ["x", "v", "w"][: len(dynamics)]
    return ls.Problem(states=states, domain={"ball": size}, modes={"a": {"dynamics": list(dynamics)}}, **keys)


def decreases(problem, function="x^2"):
    return ls.verify(problem, {"a": function}, workers=0).verdict == "holds"


@pytest.mark.parametrize(("push", "holds"), [(0.99, True), (1.01, False)])
def test_a_relay_overcomes_a_smaller_disturbance(push, holds):
    assert decreases(plant("d - sign(x)", parameters={"d": [-push, push]})) == holds


@pytest.mark.parametrize("time", ["continuous", "discrete"])
@pytest.mark.parametrize("notch", ["1 - sign(x - 1)^2", "1 - abs(sign(2 - 2*x))", "1 + sign(x - 1)*sign(1 - x)"])
def test_at_zero_a_sign_takes_every_value_between_its_sides(time, notch):
    base = "-x" if time == "continuous" else "0"
    assert decreases(plant(f"{base} + 0.99*({notch})", time=time))
    assert not decreases(plant(f"{base} + 1.01*({notch})", time=time))


def test_a_step_reads_a_sign_where_the_reset_lands():
    def system(gain):
        switch = {"from": "a", "to": "a", "reset": {"x": "-x*sign(x)"}}
        return plant(f"x*(0.1 + {gain}*(1 - sign(x)))", time="discrete", switching=[switch])

    assert decreases(system(0.44))
    assert not decreases(system(0.46))


def test_a_sign_may_stand_in_the_argument_of_another_and_in_a_controller():
    assert decreases(plant("u", inputs={"u": [-1, 1]}, controller={"u": "-2*sign(x + sign(x)*x^2)"}))
    assert not decreases(plant("-sign(x - sign(x)*x^2)"))


def test_a_term_need_be_defined_only_for_the_values_that_the_sign_takes():
    assert decreases(plant("-x*sqrt(1 + x*sign(x))"))
    with pytest.raises(ls.InputError, match="undefined"):
        decreases(plant("-x/sign(x)^2"))


@pytest.mark.parametrize("where", ["sign(x) >= 0", "s >= 0"])
def test_a_condition_cannot_read_a_sign(where):
    with pytest.raises(ls.InputError, match="cannot read sign"):
        ls.Problem(states=["x"], let={"s": "sign(x)"}, modes={"a": {"A": [[-1]], "where": where}})


@pytest.mark.parametrize(
    ("fields", "push", "converges"),
    [(["d - sign(x)"], 0.99, True), (["d - sign(x)"], 1.01, False), (["d - sign(x)", "x/4 - sign(v)"], 0.99, True)],
)
def test_relays_bring_the_state_to_rest_against_a_disturbance(fields, push, converges):
    problem = plant(*fields, size=0.5, parameters={"d": [-push, push]})
    certificate = ls.certify(problem, workers=0, candidate="quadratic", timeout=30).certificate
    assert (certificate is not None and certificate.bound == 0) == converges


def test_a_relay_needs_no_domain():
    problem = ls.Problem(states=["x"], modes={"a": {"dynamics": ["-sign(x)"]}})
    assert ls.certify(problem, workers=0).certificate.contains("a", [[1e6]]).all()


def test_coulomb_friction_takes_the_same_from_each_swing_and_then_sticks():
    run = ls.simulate(plant("v", "-x - 0.1*sign(v)"), [1.05, 0], duration=30)
    assert run.ended == "duration"
    assert run.states[-1] == pytest.approx([-0.05, 0], abs=1e-6)
    assert run.states[:, 0].min() == pytest.approx(-0.85, abs=1e-6)


def test_a_stuck_mass_breaks_away_when_the_force_passes_the_friction():
    run = ls.simulate(plant("1", "x - sign(v)", size=5), [0, 0], duration=3)
    assert run.states[-1] == pytest.approx([3, 2], abs=1e-6)


def test_a_motion_slides_along_two_surfaces_at_once():
    run = ls.simulate(plant("-x", "x - 2*sign(v - x) + sign(w)/2", "x - 3*sign(w)", size=3), [0.5, 1, 1], duration=3)
    assert run.states[-1] == pytest.approx([0.5 * np.exp(-3), 0.5 * np.exp(-3), 0], abs=1e-6)


def test_the_simulator_steps_with_the_sign():
    run = ls.simulate(plant("x - 0.25*sign(x)", time="discrete"), [-0.5], duration=3)
    assert run.states[:, 0].tolist() == [-0.5, -0.25, 0, 0]


def test_the_search_for_a_witness_follows_resets_beside_a_sign():
    kick = {"from": "a", "to": "a", "reset": {"x": "-x/2"}}
    problem = plant("v - x", "-x - v - abs(x)*sign(v)/5", switching=[kick], dwell=1)
    assert find_witness(problem, Depth.THOROUGH, seed=0, deadline=np.inf) is None


def test_a_witness_gives_each_sign_its_true_value():
    def witness(field):
        return find_witness(plant(field), Depth.EXHAUSTIVE, seed=0, deadline=np.inf)

    assert witness("x - 3*sign(x)") is None  # it would grow with the sign held at any one value
    found = witness("x - sign(x)")
    assert found.replay()
    assert abs(found.claim.start[0]) == pytest.approx(1)


@pytest.mark.parametrize(("gain", "grows"), [(1.9, False), (2.1, True)])
def test_a_witness_crosses_the_surface_of_a_sign(gain, grows, tmp_path):
    modes = {"m": {"dynamics": {"x": "v", "v": f"-x + ({gain} - 2)*abs(x)*sign(v)"}}}
    witness = find_witness(ls.Problem(states=["x", "v"], modes=modes), Depth.THOROUGH, seed=0, deadline=np.inf)
    assert (witness is not None) == grows
    if grows:
        witness.save(tmp_path / "witness.json")
        assert ls.Witness.load(tmp_path / "witness.json").replay()
        assert set(witness.trajectory.modes) == {"m"}


@pytest.mark.parametrize("divisor", ["1 - sign(x + 1)", "1 + sign(x + 1)", "sign(x) + sign(x - 2)"])
def test_a_divisor_that_a_sign_makes_zero_is_refused(divisor):
    with pytest.raises(ls.InputError, match="divides by zero for one value of `sign`"):
        ls.Problem(states=["x"], domain={"ball": 0.5}, modes={"only": {"dynamics": [f"1/({divisor}) - x"]}})
