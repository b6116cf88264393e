import numpy as np
import pytest
import torch
from torch import nn

from lyapswitch.optim import SwitchedOptimizer, capped


def minimise(loss, parameters, lr, steps):
    optimizer = SwitchedOptimizer(parameters, lr)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    return loss().item()


@pytest.mark.parametrize("lr", [0.01, 1.0, 1e6])
def test_any_high_rate_trains_and_the_monitor_holds(task, lr):
    network = task.network()
    history = task.train(network, SwitchedOptimizer(network.parameters(), lr), 600).history()
    assert task.accuracy(network) > 0.95
    assert history.lyapunov[:50].isna().all() and history.certified[50:].all()
    assert history.violation.mean() <= 0.01
    assert history.covered.mean() >= 0.95
    assert history.z_excess[50:].abs().median() < 0.15


def test_a_low_rate_is_adamw(task):
    ours, theirs = task.network().double(), task.network().double()
    task.train(ours, SwitchedOptimizer(ours.parameters(), 1e-5, weight_decay=0.1), 80)
    task.train(theirs, torch.optim.AdamW(theirs.parameters(), 1e-5, weight_decay=0.1), 80)
    torch.testing.assert_close(task.weights(ours), task.weights(theirs), rtol=0, atol=1e-10)


def test_no_weight_moves_further_than_under_adam_at_the_scheduled_rate(task):
    ours, shadow = task.network().double(), task.network().double()
    optimizers = SwitchedOptimizer(ours.parameters(), 0.05), torch.optim.Adam(shadow.parameters(), 0.05)
    schedules = [torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, total_steps=120) for optimizer in optimizers]
    shares = []
    for step in range(120):
        before = task.weights(ours), task.weights(shadow)
        task.step(ours, optimizers[0], step)
        for source, target in zip(ours.parameters(), shadow.parameters(), strict=True):
            target.grad = source.grad.clone()
        optimizers[1].step()
        for schedule in schedules:
            schedule.step()
        moved, allowed = (task.weights(ours) - before[0]).abs(), (task.weights(shadow) - before[1]).abs()
        assert (moved <= allowed + 1e-12).all()
        shares.append((moved.norm() / allowed.norm()).item())
    assert shares[35] < 0.9
    assert shares[-1] == pytest.approx(1)


def test_the_cap_is_not_delayed(task):
    network = task.network()
    optimizer = task.train(network, SwitchedOptimizer(network.parameters(), 1e3), 300)
    lengths = []
    for step, factor in ((300, 1.0), (301, 1e6)):
        before = task.weights(network)
        optimizer.zero_grad()
        (factor * task.loss(network, step)).backward()
        optimizer.step()
        lengths.append((task.weights(network) - before).norm())
    assert lengths[1] < 4.5 * lengths[0]


def test_corrupt_batches_are_damped(task):
    network = task.network()
    optimizer = task.train(network, SwitchedOptimizer(network.parameters(), 1e3), 300)
    for step in range(20):
        x, y = task.batch(step)
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(30 * x), (y + 1) % 4).backward()
        optimizer.step()
    assert "damp" in set(optimizer.history()["mode"][300:304])
    assert task.accuracy(network) > 0.9


@pytest.mark.parametrize("size", [1e-4, 1.0, 1e3])
def test_parameters_that_start_at_zero_reach_an_optimum_of_any_size(size):
    w, target = nn.Parameter(torch.zeros(8)), size * torch.linspace(-1, 2, 8)
    assert minimise(lambda: ((w - target) / size).square().mean(), [w], 1e6, 300) < 1e-4


def test_layers_of_very_different_scale(task):
    network = task.network()
    with torch.no_grad():
        network[0].weight *= 1e-3
        network[0].bias *= 1e-3
        network[2].weight *= 1e3
    task.train(network, SwitchedOptimizer(network.parameters(), 1e3), 400)
    assert task.accuracy(network) > 0.95


def test_a_converged_run_stays_converged():
    w = nn.Parameter(torch.tensor([-1.2, 1.0]))
    assert minimise(lambda: (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2, [w], 1e3, 1500) < 1e-3


def test_gradients_of_zero_move_nothing_and_harm_nothing(task):
    network = task.network()
    optimizer, before = SwitchedOptimizer(network.parameters(), 1e3), task.weights(network)
    for parameter in network.parameters():
        parameter.grad = torch.zeros_like(parameter)
    for _ in range(60):
        optimizer.step()
    assert torch.equal(task.weights(network), before)
    assert not task.train(network, optimizer, 300).history().skipped.any()
    assert task.accuracy(network) > 0.9


def test_the_path_that_never_waits_matches_the_cpu_path(task, monkeypatch):
    def run():
        network = task.network().double()
        optimizer = task.train(network, SwitchedOptimizer(network.parameters(), 0.02, weight_decay=0.1), 30)
        network[0].bias.grad[0] = torch.inf
        optimizer.step()
        return task.train(network, optimizer, 70, start=30).history(), task.weights(network)

    expected = run()
    monkeypatch.setattr(capped, "step", capped.step_on_device)
    history, weights = run()
    assert list(history["mode"]) == list(expected[0]["mode"])
    assert list(np.flatnonzero(history.skipped)) == [30]
    torch.testing.assert_close(weights, expected[1])
