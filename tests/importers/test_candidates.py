"""`verify` on the user's own candidates, against torch's autograd."""

import numpy as np
import pytest
import torch
from torch import nn

import lyapswitch as ls
from lyapswitch.core.expressions.graph import ONE, ZERO
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.importers.candidates import adopt

SHIFTED = ls.Problem(
    states=["s", "v"],
    equilibrium=["pi", 0.5],
    domain={"ball": 1},
    exclude=0.1,
    modes={"only": {"dynamics": ["pi - s + (v - 0.5)/4", "sin(s)/4 + 0.5 - v"]}},
)
ACTIVATIONS = [
    nn.Tanh(),
    nn.Sigmoid(),
    nn.Softplus(),
    nn.Softplus(beta=2.5),
    nn.SiLU(),
    nn.Mish(),
    nn.LogSigmoid(),
    nn.Tanhshrink(),
    nn.GELU(approximate="tanh"),
    nn.GELU(),
]


def verify(problem, **candidates):
    return ls.verify(problem, candidates, workers=0, timeout=60)


def value_and_rate(network, points):
    x = torch.tensor(points, requires_grad=True)
    value = (network(x) - network(torch.tensor([torch.pi, 0.5], dtype=x.dtype)))[:, 0]
    s, v = x.T
    field = torch.stack([torch.pi - s + (v - 0.5) / 4, s.sin() / 4 + 0.5 - v], dim=1)
    return torch.stack([value, (torch.autograd.grad(value.sum(), x)[0] * field).sum(dim=1)], dim=1).detach().numpy()


def draw_network(activation):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        inner = nn.Sequential(nn.Linear(5, 4, bias=False), nn.Identity(), activation)
        return nn.Sequential(nn.Linear(2, 5), activation, inner, nn.Linear(4, 1)).double()


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_values_rates_and_counterexamples_agree_with_autograd(activation):
    network = draw_network(activation)
    function, inputs = adopt(SHIFTED.question.system, {"only": network})["only"], (*SHIFTED.question.system.y, ONE)
    tape = Tape([function.value(inputs), function.rate(inputs, (*SHIFTED.question.system.modes["only"].field, ZERO))])
    y = SHIFTED.question.system.domain.sample(200, np.random.default_rng(0))
    assert tape(y) == pytest.approx(value_and_rate(network, y + SHIFTED.question.system.centre), abs=1e-12)
    result = verify(SHIFTED, only=network)
    assert result.verdict == "refuted" and result.counterexamples
    for found in result.counterexamples:
        ((value, rate),) = value_and_rate(network, found.point[None])
        assert {"positive": value <= 0, "decrease": rate >= 0}[found.condition]
        assert 0.1 <= np.linalg.norm(found.point - SHIFTED.question.system.centre) <= 1


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_a_bowl_holds(activation):
    """g(b + y) + g(b − y) is a bowl where g is convex, and its negative is one where g is concave."""
    network = nn.Sequential(nn.Linear(2, 4), activation, nn.Linear(4, 1)).double()
    bias = -0.8 if isinstance(activation, nn.Tanh | nn.Sigmoid | nn.Tanhshrink) else 0.0
    with torch.no_grad():
        network[0].weight.copy_(torch.tensor([[1, 0], [-1, 0], [0, 1], [0, -1]]) / 2)
        network[0].bias.copy_(bias - network[0].weight @ torch.tensor(SHIFTED.question.system.centre))
        network[2].weight.fill_(-1 if isinstance(activation, nn.LogSigmoid | nn.Tanhshrink) else 1)
    assert verify(SHIFTED, only=network).verdict == "holds"


class Negated(nn.Sequential):
    def __call__(self, x):
        return -super().__call__(x)


class Tanh(nn.Tanh):
    def forward(self, x):
        return x.relu()


def altered(change):
    network = draw_network(nn.Tanh())
    change(network)
    return network


REFUSED = {
    "not supported": [draw_network(layer) for layer in (nn.ReLU(), nn.ELU(), Tanh(), nn.Dropout())],
    "threshold": [draw_network(nn.Softplus(threshold=0.5)), draw_network(nn.Softplus(beta=0))],
    "hooks": [altered(lambda net: net[0].register_forward_hook(lambda *args: -args[2]))],
    "replaced": [Negated(nn.Linear(2, 1)), altered(lambda net: setattr(net[1], "forward", torch.relu))],
    "NaN": [altered(lambda net: net[0].bias.data.fill_(torch.nan))],
    "real": [nn.Linear(2, 1, dtype=torch.complex64), nn.Linear(2, 1, device="meta")],
    "inputs": [nn.Linear(3, 1)],
    "one output": [nn.Linear(2, 2)],
    "limit": [nn.Sequential(nn.Linear(2, 100_000), nn.Tanh(), nn.Linear(100_000, 1))],
    "not smooth": ["abs(s)", "max(s, v)"],
    "undefined": ["1/(s - pi)", "log(v)", "s^2 + v/v", "s^2 + 0*sqrt(v)"],
    "as text": [3.0, lambda x: x],
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_verified_as_given_is_refused(message):
    for candidate in REFUSED[message]:
        with pytest.raises(ls.InputError, match=message):
            verify(SHIFTED, only=candidate)


def pair(time, when, factor):
    modes = {name: {"A": [[factor]]} for name in "ab"}
    switching = [{"from": "a", "to": "b", "when": when}]
    return ls.Problem(states=["x"], time=time, domain={"ball": 1}, modes=modes, switching=switching)


@pytest.mark.parametrize(
    ("time", "when", "second", "holds"),
    [
        ("continuous", "x >= 0.5", "x^2", True),
        ("continuous", "x <= 0.49", "x^2*(0.95 + x/10)", True),
        ("continuous", "x == 0.51", "x^2*(0.95 + x/10)", False),
        ("discrete", "x >= 0.5", "3.999*x^2", True),
        ("discrete", "x >= 0.5", "4.001*x^2", False),
    ],
)
def test_the_switch_condition(time, when, second, holds):
    problem = pair(time, when, -1 if time == "continuous" else 0.5)
    result = verify(problem, a="x^2", b=second)
    assert result.verdict == ("holds" if holds else "refuted") and result.certificate is None


def test_equal_candidates_keep_what_each_needs_to_be_defined():
    with pytest.raises(ls.InputError, match="undefined"):
        verify(pair("continuous", "x >= 0.5", -1), a="x^2", b="x^2 + 0*log(x + 0.5)")


def test_a_candidate_must_be_defined_where_a_step_lands():
    with pytest.raises(ls.InputError, match="undefined"):
        verify(pair("discrete", "x >= 0.5", 3), a="x^2", b="-sqrt(2 - x^2)")


def test_each_mode_needs_a_candidate():
    problem = pair("continuous", "x >= 0.5", -1)
    for candidates, message in (({"a": "x^2"}, "'b' has none"), ({"a": "x^2", "c": "x^2"}, "unknown mode 'c'")):
        with pytest.raises(ls.InputError, match=message):
            verify(problem, **candidates)


def test_under_converge_a_network_reads_the_coordinates():
    keys = {"states": ["x", "y", "w"], "converge": ["x - w", "y"], "modes": {"only": {"dynamics": ["w - x", "-y", 0]}}}
    system = ls.Problem(**keys, domain={"ball": 1}).question.system
    network, z = nn.Sequential(nn.Linear(2, 3), nn.Softplus(), nn.Linear(3, 1)).double(), torch.eye(2).double()
    value = adopt(system, {"only": network})["only"].value((*system.y, ONE))
    assert Tape([value])(z.numpy()) == pytest.approx((network(z) - network(0 * z)).detach().numpy())


def test_a_candidate_may_use_the_smooth_names_under_let():
    problem = SHIFTED.replace(let={"gap": "s - pi", "energy": "gap^2 + (v - 0.5)^2", "kink": "abs(gap)"})
    assert ls.certify(problem, candidate={"only": "energy"}, workers=0).certificate.bound == 0
    with pytest.raises(ls.InputError, match="kink"):
        ls.verify(problem, {"only": "energy + kink"}, workers=0)
