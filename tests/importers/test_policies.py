"""Torch modules and ONNX files as controllers."""

import itertools
import json
import warnings

import numpy as np
import onnx
import pytest
import torch
import yaml
from torch import nn

import lyapswitch as ls
from lyapswitch.core.taylor.tape import Tape

PLANT = {
    "states": ["x", "v"],
    "inputs": {"u": "free"},
    "domain": {"ball": 1},
    "modes": {"plant": {"dynamics": {"x": "v - x", "v": "u - v"}}},
}
POINTS = np.random.default_rng(0).uniform(-3, 3, (40, 2)).astype(np.float32)


class Policy(nn.Module):
    def __init__(self, forward, activation=nn.ReLU):
        super().__init__()
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(2, 8), activation(), nn.Linear(8, 8), activation(), nn.Linear(8, 1))
        self.register_buffer("gain", torch.tensor([[0.5], [-2.0]]))
        self.register_buffer("rest", torch.zeros(1, 2))
        self.law = forward

    def forward(self, x):
        return self.law(self, x)


def normalised():
    layer = nn.BatchNorm1d(8)
    layer(torch.randn(20, 8) * 2 + 1)
    return layer


POLICIES = {
    "leaky": Policy(lambda p, x: p.net(x), lambda: nn.LeakyReLU(0.2, inplace=True)),
    "sigmoid": Policy(lambda p, x: 1 - 2 * p.net(x / 3), nn.Sigmoid),
    "hardtanh": Policy(lambda p, x: p.net(x).abs(), nn.Hardtanh),
    "normalised": Policy(lambda p, x: p.net(x), lambda: nn.Sequential(normalised(), nn.Dropout(), nn.ReLU6())),
    "centred": Policy(lambda p, x: (p.net(x) - p.net(p.rest)).clamp(-0.05, 0.1)),
    "residual": Policy(lambda p, x: torch.tanh(x @ p.gain + p.net(x)), nn.Tanh),
    "features": Policy(lambda p, x: p.net(torch.cat([x[:, 1:].sin(), -x[:, 0].unsqueeze(1)], dim=1))),
    "extremes": Policy(lambda p, x: torch.minimum(torch.max(p.net(x), x[:, :1]), p.gain[0])),
}


def export(module, path):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), (torch.zeros(1, 2),), path, dynamo=False, do_constant_folding=False)
    return {"onnx": path}


def applied(controller):
    return Tape([ls.Problem(**PLANT, controller=controller).system.laws["plant"]["u"][0]])(POINTS)


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_is_read_as_the_function_that_it_computes(name, tmp_path):
    policy = POLICIES[name].eval()
    expected = policy(torch.tensor(POINTS)).detach().numpy()
    assert np.ptp(expected) > 1e-3
    assert applied(policy) == pytest.approx(expected, abs=1e-5)
    assert applied(export(policy, tmp_path / "policy.onnx")) == pytest.approx(expected, abs=1e-5)


def test_a_network_may_stand_under_the_name_of_the_only_input(tmp_path):
    policy = POLICIES["leaky"].eval()
    for network in (policy, export(policy, tmp_path / "policy.onnx")):
        assert (applied({"u": network}) == applied(network)).all()


@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
def test_a_certificate_holds_its_controller(activation, tmp_path):
    export(Policy(lambda p, x: p.net(x) - p.net(p.rest), activation), tmp_path / "policy.onnx")
    (tmp_path / "loop.yaml").write_text(yaml.dump(PLANT | {"controller": {"onnx": "policy.onnx"}}))
    certificate = ls.certify(ls.load(tmp_path / "loop.yaml"), workers=0).certificate
    assert certificate.bound == 0
    certificate.save(tmp_path / "certificate.json")
    data = json.loads(certificate.to_json())
    data["problem"]["controller"] = {"onnx": str(tmp_path / "policy.onnx")}
    (tmp_path / "naming.json").write_text(json.dumps(data))
    with pytest.raises(ls.InputError, match="must be embedded"):
        ls.Certificate.load(tmp_path / "naming.json")
    (tmp_path / "policy.onnx").unlink()
    assert ls.Certificate.load(tmp_path / "certificate.json").check(workers=0).verdict == "certified"


@pytest.mark.parametrize("forward", [lambda p, x: p.net(x.view(2)), lambda p, x: p.net(x[0])])
def test_a_policy_may_take_only_one_row_at_a_time(forward):
    policy = Policy(forward)
    assert applied(policy) == pytest.approx(policy.net(torch.tensor(POINTS)).detach().numpy(), abs=1e-5)


def test_three_layers_of_128_fit(tmp_path):
    sizes = [2, 128, 128, 128]
    hidden = [layer for a, b in itertools.pairwise(sizes) for layer in (nn.Linear(a, b), nn.Tanh())]
    policy = nn.Sequential(*hidden, nn.Linear(128, 1)).double()
    expected = policy(torch.tensor(POINTS).double()).detach().numpy()
    assert applied(policy) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (Policy(lambda p, x: p.net(x), nn.ELU), "ELU is not supported"),
        (Policy(lambda p, x: p.net(x), nn.Dropout), "training mode"),
        (Policy(lambda p, x: p.net(x) if x.numpy().max() < 100 else x[:, :1]), "cannot branch"),
        (Policy(lambda p, x: p.net(x) * x[:, :1]), "both of its operands"),
        (Policy(lambda p, x: p.net(x) + 1e-5 * torch.randn(1)), "random"),
        (Policy(lambda p, x: p.net(x) / len(x)), "rest of its batch"),
        (Policy(lambda p, x: p.net(x - x[:1] / 2)), "rest of its batch"),
        (Policy(lambda p, x: p.net(x).to(torch.int64)), "whole numbers"),
        (Policy(lambda p, x: (x[:, 0].clamp_(-99, 99), p.net(x))[1]), "overwritten"),
        (Policy(lambda p, x: (x.data.clamp_(-99, 99), p.net(x))[1]), "overwritten"),
        (Policy(lambda p, x: ((u := torch.zeros(1, 1))[0].add_(x[0, :1].clamp(min=99) - 99), 2 * u)[1]), "overwritten"),
        (Policy(lambda p, x: p.net(x) + x.new_tensor([(x[0, 0] - 99).relu()])), "copies the states"),
        (Policy(lambda p, x: p.net(x) + float(x[0, 0])), "out of torch"),
        (Policy(lambda p, x: torch.dropout(p.net(x), 1e-4, True)), "training mode"),
        pytest.param(
            Policy(lambda p, x: torch.add(p.net(x), 1e-6, (x[:, :1] - 99).relu())),
            "more arguments",
            marks=pytest.mark.filterwarnings("ignore:This overload"),
        ),
        (nn.Linear(3, 1), "row of 2 values"),
        (lambda x: x, "a function cannot be proved"),
    ],
)
def test_a_policy_that_is_no_network_is_refused(policy, cause):
    with pytest.raises(ls.InputError, match=cause):
        applied(policy)


def test_a_bad_file_is_refused_with_its_cause(tmp_path):
    path = tmp_path / "policy.onnx"
    with pytest.raises(ls.InputError, match="cannot be read"):
        applied({"onnx": path})
    torch.save(nn.Linear(2, 1).state_dict(), path)
    with pytest.raises(ls.InputError, match="not an ONNX file"):
        applied({"onnx": path})
    with pytest.raises(ls.InputError, match="the layer Elu is not supported"):
        applied(export(Policy(lambda p, x: p.net(x), nn.ELU), path))
    export(POLICIES["leaky"], path)
    model = onnx.load(path)
    model.graph.node[0].domain = "custom"
    onnx.save(model, path)
    with pytest.raises(ls.InputError, match=r"the layer custom\.Gemm"):
        applied({"onnx": path})
