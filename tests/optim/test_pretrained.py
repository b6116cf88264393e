import copy

import pytest
import torch
from torch import nn

from lyapswitch.optim import SwitchedOptimizer
from lyapswitch.optim.pretrained import pretrained

INITIALISERS = {
    "normal": nn.init.normal_,
    "positive": nn.init.uniform_,
    "orthogonal": nn.init.orthogonal_,
    "identity": nn.init.eye_,
    "zeros": nn.init.zeros_,
    "ones": nn.init.ones_,
    "sparse": lambda w: nn.init.sparse_(w, 0.9),
    "scaled rows": lambda w: w.normal_().mul_(torch.logspace(-3, 0, len(w))[:, None]),
    "padding row": lambda w: w.normal_().index_fill_(0, torch.tensor(0), 0),
}


@pytest.mark.parametrize("name", INITIALISERS)
def test_no_usual_start_looks_trained(name):
    torch.manual_seed(0)
    for shape in [(8, 8), (10, 784), (64, 10), (128, 128), (600, 300)]:
        assert pretrained([INITIALISERS[name](torch.empty(shape))]) == [False]


def structured():
    return torch.randn(64, 64) + 0.3 * torch.randn(64, 4) @ torch.randn(4, 64)


def test_a_trained_majority_speaks_for_all_and_a_minority_for_itself():
    torch.manual_seed(0)
    assert pretrained([structured(), structured().half(), torch.randn(999, 64), torch.randn(64)]) == [True] * 4
    assert pretrained([structured(), torch.randn(64, 64), torch.randn(64)]) == [True, False, False]


def test_slight_signs_count_only_beside_a_clear_one():
    torch.manual_seed(0)
    slight = [torch.randn(64, 64) + 0.17 * torch.randn(64, 4) @ torch.randn(4, 64) for _ in range(2)]
    assert pretrained(slight) == [False] * 2
    assert pretrained([*slight, structured()]) == [True] * 3


@pytest.mark.parametrize(("count", "growth"), [(1, 1.6), (20, 1)])
def test_only_a_small_trained_network_comes_to_take_longer_steps(count, growth):
    torch.manual_seed(0)
    matrices = [nn.Parameter(torch.randn(8, 1) * torch.randn(2048)) for _ in range(count)]
    optimizer, scales = SwitchedOptimizer(matrices, 1e3, mode="hold"), []
    for _ in range(50):
        for matrix in matrices:
            matrix.grad = torch.randn_like(matrix)
        optimizer.step()
        scales.append(optimizer.state[matrices[0]]["scale"])
    assert scales[-1] / scales[0] == pytest.approx(growth, rel=0.1)


def test_trained_and_random_weights_have_the_same_entries_in_their_state():
    """`torch.distributed.checkpoint` loads only those that a fresh optimizer has."""
    torch.manual_seed(0)
    matrices = [nn.Parameter(structured()), nn.Parameter(torch.randn(64, 64))]
    optimizer = SwitchedOptimizer(matrices)
    sum(matrices).sum().backward()
    optimizer.step()
    trained, random = optimizer.state.values()
    assert trained.keys() == random.keys() and trained["pretrained"] and not random["pretrained"]


def test_a_fresh_optimizer_with_a_high_ceiling_keeps_what_a_network_has_learnt(task):
    def fine_tuned(network):
        optimizer = SwitchedOptimizer(network.parameters(), 1e3)
        for step in range(40):
            x, y = task.batch(step)
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x[y < 2]), y[y < 2]).backward()
            optimizer.step()
        return network

    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4))
    task.train(network, torch.optim.Adam(network.parameters(), 0.01), 200)
    assert task.accuracy(fine_tuned(copy.deepcopy(network))) > task.accuracy(network) - 0.05


@pytest.mark.parametrize("trained", [False, True])
def test_the_preconditioned_preset_forgets_a_random_start_but_not_a_trained_one(trained):
    torch.manual_seed(0)
    start = structured() if trained else torch.randn(64, 64)
    weights = nn.Parameter(start.clone())
    optimizer = SwitchedOptimizer([weights], 1e3, preset="preconditioned", mode="hold")
    for _ in range(100):
        weights.grad = torch.randn(64, 64)
        optimizer.step()
    kept = ((weights * start).sum() / start.square().sum()).item()
    assert kept == pytest.approx(1, abs=0.005) if trained else kept < 0.8
