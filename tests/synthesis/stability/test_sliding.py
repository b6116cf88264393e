"""Equilibria at which the state slides on switching surfaces."""

import pytest

from lyapswitch.checking.session import Session
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.synthesis.loop import Loop, Options
from lyapswitch.synthesis.stability.completion import Synthesis
from small_models import converges, model, single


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


def test_friction_brings_the_speed_to_zero(proved):
    assert proved(model("friction").replace(converge=["v"])).bound == 0
