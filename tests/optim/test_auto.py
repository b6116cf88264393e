import copy

import numpy as np
import pytest
import torch
from torch import nn

from lyapswitch.optim import SwitchedOptimizer, auto, averaged, rules, tensors
from lyapswitch.optim.controller import Controller
from lyapswitch.optim.preconditioned import Preconditioned


@pytest.fixture(params=["auto", "preconditioned"])
def preset(request):
    return request.param


def minimise(loss, parameters, lr, steps):
    optimizer = SwitchedOptimizer(parameters, lr)
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    return loss().item()


@pytest.mark.parametrize("lr", [0.01, 1.0, 1e6])
def test_any_high_rate_trains_and_the_monitor_holds(task, preset, lr):
    network = task.network()
    optimizer = task.train(network, SwitchedOptimizer(network.parameters(), lr, preset=preset), 600)
    history, certificate = optimizer.history(), optimizer.model.certificate
    assert task.accuracy(network) > 0.95
    assert history.lyapunov[:50].isna().all() and history.certified[50:].all()
    assert certificate.floor < 8
    assert history.violation.mean() <= (history.lyapunov[50:] > 1).mean() <= certificate.risk
    assert history.covered.mean() >= (0.95 if preset == "auto" else 0.9)
    assert history.z_excess[50:].abs().median() < 0.15


def test_a_low_rate_is_adamw(task, preset):
    ours, theirs = task.network().double(), task.network().double()
    task.train(ours, SwitchedOptimizer(ours.parameters(), 1e-5, weight_decay=0.1, preset=preset), 80)
    task.train(theirs, torch.optim.AdamW(theirs.parameters(), 1e-5, weight_decay=0.1), 80)
    torch.testing.assert_close(task.weights(ours), task.weights(theirs), rtol=0, atol=1e-10)


def test_no_weight_moves_further_than_under_adam_at_the_scheduled_rate(task, preset):
    ours, shadow = task.network().double(), task.network().double()
    optimizers = SwitchedOptimizer(ours.parameters(), 0.05, preset=preset), torch.optim.Adam(shadow.parameters(), 0.05)
    schedules = [torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=120) for optimizer in optimizers]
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


def test_the_weights_lie_between_a_fast_iterate_and_its_running_average(monkeypatch):
    plans, step = [], averaged.step
    monkeypatch.setattr(averaged, "step", lambda *a, **options: (plans.append(a[1][0]), step(*a, **options))[1])
    torch.manual_seed(0)
    w = nn.Parameter(torch.randn(50, dtype=torch.float64))
    optimizer = SwitchedOptimizer([w], 1e9)
    fast, average, first, second = w.detach().clone(), w.detach().clone(), 0, 0
    for count in range(1, 100):
        w.grad = w.detach() - 1 + torch.randn_like(w)
        optimizer.step()
        first, second = 0.9 * first + 0.1 * w.grad, 0.999 * second + 0.001 * w.grad**2
        root = (second / (1 - 0.999**count)).sqrt() + 1e-8
        direction = w.grad.lerp(first / (1 - 0.9**count), plans[-1].momentum) / root
        fast -= min(plans[-1].rate, plans[-1].longest / (w.grad / root).norm()) * direction
        average.lerp_(fast, plans[-1].release)
        torch.testing.assert_close(w.detach(), average.lerp(fast, averaged.SHARE))
    assert plans[0].release == 1 and plans[-1].release < 0.05


def stretched_regression(steps, **options):
    """The final loss of least squares whose inputs are thirty times as large in three directions as in the rest."""
    torch.manual_seed(0)
    mixing = torch.linalg.qr(torch.randn(32, 32)).Q * torch.tensor([30.0] * 3 + [1.0] * 29)
    layer, truth = nn.Linear(32, 16, bias=False), 0.1 * torch.randn(32, 16)
    optimizer = SwitchedOptimizer(layer.parameters(), 1e3, **options)
    for _ in range(steps):
        x = torch.randn(64, 32) @ mixing.T
        optimizer.zero_grad()
        (layer(x) - x @ truth).square().mean().backward()
        optimizer.step()
    return ((layer.weight.T - truth).T @ mixing).square().mean().item(), optimizer, mixing


def test_deflation_finds_the_sharp_directions_and_cuts_only_those():
    _, optimizer, mixing = stretched_regression(100)
    (state,) = optimizer.state.values()
    assert (state["basis"][:3] @ mixing[:, :3] / 30).square().sum() > 2.9
    assert (state["cuts"][:3] < -0.7).all() and (state["cuts"][3:] > -0.2).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_deflation_sees_the_gradients_between_its_sketches(dtype):
    torch.manual_seed(0)
    weights = nn.Parameter(torch.randn(4, 64, dtype=dtype))
    optimizer = SwitchedOptimizer([weights], 1e3, mode="hold")
    for step in range(300):
        weights.grad = torch.randn_like(weights)
        if step % rules.SKETCH_EVERY:
            weights.grad[:, 0] *= 100
        optimizer.step()
    assert optimizer.state[weights]["basis"][0, 0].abs() > 0.99


def test_the_eigenbasis_gains_on_ill_conditioned_inputs():
    assert stretched_regression(300, preset="preconditioned")[0] < stretched_regression(300)[0] / 2


@pytest.mark.parametrize("spoilt", ["cut_sharpest", "in_eigenbasis"])
def test_prediction_leaves_an_update_rule_that_makes_no_progress(task, monkeypatch, spoilt):
    def overshoot(slot, *arguments):
        """A step downhill that is far too long."""
        arguments[-1].copy_(slot.gradient.sign().mul_(-4))

    monkeypatch.setattr(rules, spoilt, overshoot)
    network = task.network()
    optimizer = task.train(network, SwitchedOptimizer(network.parameters(), 1e3, preset="preconditioned"), 400)
    deflated = optimizer.history()["mode"][150:].str.endswith("deflated").mean()
    assert deflated < 0.25 if spoilt == "cut_sharpest" else deflated > 0.75


@pytest.mark.parametrize(("effect", "least", "most"), [(0.01, 0.02, 0.04), (0.1, 0.99, 1), (-0.1, 0, 0.01)])
def test_only_clear_evidence_changes_the_rule_and_a_tie_keeps_trying_both(effect, least, most):
    """Progress follows the prior, with noise of 0.04 a step, and `effect` more under the deflated rule."""
    random, preset = np.random.default_rng(0), Preconditioned()
    controller, z = Controller(preset, None, None, 1000), np.zeros(4)
    for _ in range(400):
        gain, deflated = preset.actions[preset.mode_names[controller.queued]]
        controller.observe(z.tolist(), 1.0)
        z = preset.prior @ [*z, gain, 0] + [0, 0, 0, effect * deflated] + 0.04 * random.normal(size=4)
    assert least <= controller.history()["mode"][50:].str.endswith("deflated").mean() <= most
    assert controller.model.certificate.verified
    assert controller.model.certificate.floor < 8


def test_the_cap_is_not_delayed(task, monkeypatch):
    def step_on_a_spike(network, optimizer):
        before = task.weights(network)
        optimizer.zero_grad()
        (1e6 * task.loss(network, 300)).backward()
        optimizer.step()
        return (task.weights(network) - before).norm()

    network = task.network()
    pair = network, task.train(network, SwitchedOptimizer(network.parameters(), 1e3), 300)
    capped = step_on_a_spike(*copy.deepcopy(pair))
    monkeypatch.setattr(auto, "CAP", np.inf)
    assert capped < step_on_a_spike(*pair) / 8


def test_corrupt_batches_are_damped(task, preset):
    network = task.network()
    optimizer = task.train(network, SwitchedOptimizer(network.parameters(), 1e3, preset=preset), 300)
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


def test_a_gradient_that_grows_on_the_way_downhill_raises_no_alarm():
    w = nn.Parameter(torch.ones(3))
    assert minimise(lambda: (w.prod() / 1e5 - 1).square(), [w], 1e6, 60) < 0.5


@pytest.mark.parametrize("preset", ["auto", "preconditioned"])
def test_embeddings_that_start_near_zero_find_their_factors(preset):
    torch.manual_seed(0)
    matrix = torch.randn(300, 2) @ torch.randn(2, 200)
    rows, columns = (nn.Parameter(0.01 * torch.randn(size, 16)) for size in matrix.shape)

    def loss():
        i, j = torch.randint(300, (64,)), torch.randint(200, (64,))
        return ((rows[i] * columns[j]).sum(dim=1) - matrix[i, j]).square().mean()

    optimizer = SwitchedOptimizer([rows, columns], 1e3, preset=preset)
    for _ in range(700):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    assert (rows @ columns.T - matrix).square().mean() < 0.1 * matrix.square().mean()


def test_layers_of_very_different_scale(task):
    network = task.network()
    with torch.no_grad():
        network[0].weight *= 1e-3
        network[0].bias *= 1e-3
        network[2].weight *= 1e3
    task.train(network, SwitchedOptimizer(network.parameters(), 1e3), 400)
    assert task.accuracy(network) > 0.95


@pytest.mark.parametrize("start", [[-1.2, 1.0], [-3.0, -4.0]])
def test_a_converged_run_stays_converged(start):
    w = nn.Parameter(torch.tensor(start))
    assert minimise(lambda: (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2, [w], 1e3, 1500) < 1e-4


def test_the_average_leaves_the_long_steps_of_an_early_boost_behind():
    torch.manual_seed(0)
    w = nn.Parameter(0.05 * torch.randn(16))
    optimizer = SwitchedOptimizer([w], 1e6)
    for step in range(500):
        w.grad = w.detach() - (20 if step < 200 else 21) + 0.3 * torch.randn(16)
        optimizer.step()
    (state,) = optimizer.state.values()
    assert (w + state["lead"] * -averaged.SHARE / (1 - averaged.SHARE) - 21).abs().mean() < 0.2


def test_gradients_of_zero_move_nothing_and_harm_nothing(task, preset):
    network = task.network()
    optimizer, before = SwitchedOptimizer(network.parameters(), 1e3, preset=preset), task.weights(network)
    for parameter in network.parameters():
        parameter.grad = torch.zeros_like(parameter)
    for _ in range(60):
        optimizer.step()
    assert torch.equal(task.weights(network), before)
    assert not task.train(network, optimizer, 300).history().skipped.any()
    assert task.accuracy(network) > 0.9


@pytest.mark.parametrize("lr", [0.003, 1e3])
def test_the_path_that_never_waits_matches_the_compiled_one(task, preset, lr, monkeypatch):
    """Step by step from one state, since training magnifies any difference in rounding."""
    monkeypatch.setattr(tensors, "BUNDLE", 520)
    network = task.network().double()
    pair = network, SwitchedOptimizer(network.parameters(), lr, weight_decay=0.1, preset=preset)
    for step in range(70):
        twin, found = copy.deepcopy(pair), []
        for (network, optimizer), path in ((twin, averaged.step_on_host), (pair, averaged.step_on_device)):
            monkeypatch.setattr(averaged, "step", path)
            optimizer.zero_grad()
            task.loss(network, step).backward()
            if step == 40:
                network[0].bias.grad[0] = torch.inf
            optimizer.step()
            found.append((optimizer.queued_mode, [task.weights(network), *optimizer.state.values()]))
        assert found[0][0] == found[1][0]
        torch.testing.assert_close(found[0][1], found[1][1], rtol=0, atol=1e-8)
    assert list(np.flatnonzero(optimizer.history().skipped)) == [40]
