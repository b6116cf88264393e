"""Every export is run, and the C is compiled."""

import pickle

import numpy as np
import pytest
import sympy
import torch

import lyapswitch as ls
from lyapswitch.core.expressions.graph import Op, apply, number
from lyapswitch.core.expressions.operators import OPERATORS
from lyapswitch.core.model.layers import Layer
from lyapswitch.exporters.functions import Controller, LyapunovFunction

PLANT = {
    "states": ["x", "v"],
    "inputs": {"u": [-1.1, 0.3], "w": "free"},
    "equilibrium": ["pi", 0],
    "domain": {"ball": 0.1},
    "modes": {"end */ of a comment": {"dynamics": {"x": "v + w", "v": "u - v"}}},
}
POINTS = np.random.default_rng(0).uniform(-1, 1, (30, 2)) + np.array([np.pi, 0])


def assert_agree(results, expected):
    for name, values in results.items():
        assert values == pytest.approx(expected, abs=(1e-4 if name == "onnx" else 1e-11) * abs(expected).max()), name


@pytest.fixture(scope="module")
def certificate():
    return ls.certify(ls.Problem(**PLANT, controller={"u": "2*sin(x)", "w": "pi - x"}), workers=0).certificate


def test_the_function_is_the_certificates(certificate, exports):
    assert_agree(exports(certificate.function(), POINTS), certificate.value(*PLANT["modes"], POINTS))
    assert r"\left(x - \pi\right)^{2}" in certificate.function().to_latex()


def test_the_function_does_not_pass_for_the_whole_test_of_the_region():
    modes = {"only": {"dynamics": ["x^3 - x"]}}
    found = ls.certify(ls.Problem(states=["x"], domain={"box": {"x": [-0.1, 0.5]}}, modes=modes), workers=0).certificate
    assert found.function()([[-0.2]]) < found.level
    assert not found.contains("only", [[-0.2]])
    assert "the domain" in " ".join(found.function().to_c().split())


def test_the_controller_is_clipped(certificate, exports):
    expected = np.c_[(2 * np.sin(POINTS[:, 0])).clip(-1.1, 0.3), np.pi - POINTS[:, 0]]
    results = exports(certificate.controller(), POINTS) | {"call": certificate.controller()(POINTS)}
    assert_agree(results, expected)
    assert results["onnx"][:, 0].astype(float).max() <= 0.3
    assert certificate.controller().to_torch()(torch.tensor(POINTS).float())[:, 0].max().item() <= 0.3
    assert r"\sin" in certificate.controller().to_latex()
    pickle.dumps(certificate.controller().to_torch())


def test_the_simulator_records_the_inputs(certificate):
    run = ls.simulate(certificate.problem, [3.2, 0.01], duration=1).to_pandas()
    assert run[["u", "w"]].to_numpy() == pytest.approx(certificate.controller()(run[["x", "v"]]))


@pytest.mark.parametrize("op", OPERATORS, ids=lambda op: op.name)
def test_every_operator_is_exported(op, certificate, exports):
    x, v = certificate.system.y
    argument = x * v + 2
    value = (argument**1.5 if op is Op.POWER else apply(op, argument)) * apply(Op.EXP, number(1))
    function = LyapunovFunction(certificate.system, value, "only", 1.0)
    assert_agree(exports(function, POINTS), function(POINTS))


def test_a_network_and_a_relay_are_exported_and_read_again(exports, tmp_path):
    random = np.random.default_rng(1)
    shapes = {(12, 2): "relu", (12, 12): "tanh", (2, 12): None}
    network = [Layer(random.normal(size=s), random.normal(size=s[0]), g).document() for s, g in shapes.items()]
    given = {"network": network, "reads": ["x - pi", "v"], "centred": True}
    relay = Controller(ls.Problem(**PLANT, controller={"u": "sign(v)", "w": "0"}).system, *PLANT["modes"])
    assert_agree(exports(relay, POINTS), np.c_[np.sign(POINTS[:, 1]).clip(-1.1, 0.3), np.zeros(30)])
    controller = Controller(ls.Problem(**PLANT, controller=given).system, *PLANT["modes"])
    assert_agree(exports(controller, POINTS), controller(POINTS))
    controller.to_onnx(tmp_path / "again.onnx", "float64")
    again = Controller(ls.Problem(**PLANT, controller={"onnx": tmp_path / "again.onnx"}).system, *PLANT["modes"])
    assert again(POINTS) == pytest.approx(controller(POINTS), abs=1e-12)


def test_a_learned_network_is_exported(exports):
    certificate = ls.certify(ls.load("pendulum"), candidate="neural", workers=0).certificate
    mode = next(iter(certificate.problem.modes))
    x = certificate.system.domain.sample(20, np.random.default_rng(0)) + certificate.system.centre
    assert_agree(exports(certificate.function(mode), x), certificate.value(mode, x))
    assert certificate.function(mode).to_sympy().has(sympy.tanh)
    with pytest.raises(ls.InputError, match="no `inputs`"):
        certificate.controller(mode)


def test_a_relay_keeps_its_own_argument_beside_another_sign(exports):
    """The controller is written before the plant, and read after it."""
    keys = PLANT | {"modes": {"plant": {"dynamics": {"x": "v + w", "v": "u - sign(v)"}}}}
    relay = Controller(ls.Problem(controller={"u": "0", "w": "sign(pi - x)"}, **keys).system, "plant")
    expected = np.c_[np.zeros(30), np.sign(np.pi - POINTS[:, 0])]
    assert relay(POINTS) == pytest.approx(expected)
    assert_agree(exports(relay, POINTS), expected)


@pytest.mark.parametrize("name", ["2nd", "a b", "switch"])
def test_a_name_that_c_does_not_allow_is_refused(certificate, name):
    with pytest.raises(ls.InputError, match="cannot name a C function"):
        certificate.controller().to_c(name)
