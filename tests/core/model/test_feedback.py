import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.model.layers import Layer
from lyapswitch.core.taylor.tape import Tape

PLANT = {
    "states": ["x", "v"],
    "inputs": {"u": [-2, 2]},
    "domain": {"ball": 1},
    "modes": {"plant": {"dynamics": {"x": "v", "v": "u"}}},
}
POINTS = np.random.default_rng(0).uniform(-3, 3, (50, 2))


def plant(**keys):
    return ls.Problem(**PLANT | keys)


def applied(problem, mode="plant"):
    return Tape([problem.modes[mode].field[1]])(POINTS)[:, 0]


def test_a_controller_closes_the_loop_and_is_clipped():
    problem = plant(controller={"u": "-x - 2*v"})
    assert applied(problem) == pytest.approx((POINTS @ [-1, -2]).clip(-2, 2))
    assert ls.certify(problem, workers=0).certificate.bound == 0


def test_a_mode_may_have_its_own_controller():
    own = PLANT["modes"]["plant"] | {"controller": {"u": "v"}}
    modes = PLANT["modes"] | {"other": own}
    problem = plant(inputs={"u": "free"}, controller={"u": "x"}, modes=modes, switching="arbitrary")
    assert np.c_[applied(problem), applied(problem, "other")] == pytest.approx(POINTS)


def test_an_open_loop_is_not_simulated():
    assert list(plant().system.inputs) == ["u"]
    with pytest.raises(ls.InputError, match="no `controller`"):
        ls.simulate(plant(), [0.1, 0], duration=1)


def test_layers_mean_what_they_say():
    random = np.random.default_rng(1)
    a, b, c = random.normal(size=(5, 2)), random.normal(size=5), random.normal(size=(1, 12))
    layers = [
        Layer(a, b, "leaky_relu", slope=0.1),
        Layer(activation="clip", low=np.full(5, -np.inf), high=np.full(5, 0.5)),
        Layer(c, activation="sigmoid", sources=(0, 1, 2)),
    ]
    hidden = np.maximum(POINTS @ a.T + b, 0.1 * (POINTS @ a.T + b))
    expected = 1 / (1 + np.exp(-np.c_[POINTS, hidden, hidden.clip(max=0.5)] @ c[0]))
    assert applied(plant(controller={"network": [layer.document() for layer in layers]})) == pytest.approx(expected)


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
def test_a_centred_network_rests_exactly(activation):
    random = np.random.default_rng(2)
    shapes = [(8, 2), (8, 8), (1, 8)]
    network = [Layer(random.normal(size=s), random.normal(size=s[0]), activation).document() for s in shapes]
    controller = {"network": network, "reads": ["x - pi", "v"], "centred": True, "u": "2*output1 - v"}
    system = plant(controller=controller, equilibrium=["pi", 0]).question.system
    assert system.rests(system.modes["plant"].field)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"inputs": {"x": [0, 1]}}, "already the name"),
        ({"inputs": {"u": "any"}}, "or `free`"),
        ({"controller": {"U": "x"}}, "did you mean 'u'"),
        ({"controller": {"u": "sign(x + k)"}, "parameters": {"k": [1, 2]}}, "reads only the states"),
        ({"controller": {"u": "u"}}, "reads only the states"),
        ({"controller": {"u": "k*x"}, "parameters": {"k": [1, 2]}}, "reads only the states"),
        ({"controller": {"network": [{"weights": [[1, 2, 3]]}]}}, "rows of 2 numbers"),
        ({"controller": {"network": [{"weights": "damaged"}]}}, "rows of 2 numbers"),
        ({"controller": {"network": [{"weights": [[1, "nan"]]}]}}, "NaN"),
        ({"controller": {"network": [{"activation": "tanh"}]}}, "2 outputs for 1 inputs"),
        ({"switching": [{"from": "plant", "to": "plant", "reset": {"x": "u"}}]}, "only in the dynamics"),
    ],
)
def test_bad_keys_are_refused(keys, cause):
    with pytest.raises(ls.InputError, match=cause):
        plant(**keys)


@pytest.mark.parametrize("offset", [0.0, 1e-6, 0.1])
@pytest.mark.parametrize(("gain", "verdicts"), [(1.0, {"certified"}), (-1.0, {"refuted", "undecided"})])
def test_kinks_at_or_near_the_equilibrium(offset, gain, verdicts):
    """Pairs of ReLUs make a linear gain, but for their kinks, which pass within `offset` of the equilibrium."""
    random = np.random.default_rng(3)
    rows = np.tile([[1.0, 2.0]], (8, 1)) + 0.3 * random.normal(size=(8, 2))
    bias = offset * random.uniform(-1, 1, 16)
    network = [Layer(np.r_[rows, -rows], bias, "relu"), Layer(gain * np.repeat([[-0.1, 0.1]], 8, axis=1))]
    controller = {"network": [layer.document() for layer in network], "centred": True, "u": "output1 - (x + v)/5"}
    result = ls.certify(plant(controller=controller), workers=0, candidate="quadratic", timeout=30)
    assert result.verdict in verdicts
    assert gain < 0 or result.certificate.bound == 0
