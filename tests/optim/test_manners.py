"""What any `torch.optim.Optimizer` is expected to do."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn

from lyapswitch.core.errors import InputError
from lyapswitch.optim import Mode, SwitchedOptimizer, auto_fit, certificate, classic

CALIBRATED = {"auto": 60, "preconditioned": 60, "classic": 210}


def test_groups_have_their_own_rates_and_can_be_added_later(task, preset):
    network = task.network()
    first = copy.deepcopy(network)
    groups = [{"params": [network[2].weight]}, {"params": [network[2].bias], "lr": 0.0}]
    optimizer = task.train(network, SwitchedOptimizer(groups, 0.02, preset=preset), 60)
    assert torch.equal(network[2].bias, first[2].bias) and torch.equal(network[0].weight, first[0].weight)
    optimizer.add_param_group({"params": network[0].parameters(), "lr": 0.05, "betas": (0.8, 0.99)})
    task.train(network, optimizer, 200, start=60)
    assert not torch.equal(network[0].weight, first[0].weight)
    assert task.accuracy(network) > 0.85


def test_weight_decay_is_decoupled_and_survives_a_huge_rate(task):
    w = nn.Parameter(torch.ones(3))
    w.grad = torch.zeros(3)
    SwitchedOptimizer([w], 0.1, weight_decay=0.5, preset="classic", mode="sgd").step(loss=0.0)
    torch.testing.assert_close(w.detach(), torch.full((3,), 0.95))
    plain, decayed = task.network(), task.network()
    task.train(plain, SwitchedOptimizer(plain.parameters(), 1e6), 200)
    task.train(decayed, SwitchedOptimizer(decayed.parameters(), 1e6, weight_decay=0.1), 200)
    assert task.weights(decayed).norm() < task.weights(plain).norm()
    assert task.accuracy(decayed) > 0.93


def test_a_scheduler_acts_on_the_very_next_step(task, preset):
    network = task.network()
    optimizer = SwitchedOptimizer(network.parameters(), torch.tensor(0.01), preset=preset)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: float(step < 5))
    for step in range(7):
        before = task.weights(network)
        task.step(network, optimizer, step)
        schedule.step()
        assert torch.equal(task.weights(network), before) == (step >= 5)


def test_a_closure_runs_once_with_gradients_on_and_equals_passing_the_loss(task, preset):
    networks = task.network(), task.network()
    first, second = (SwitchedOptimizer(network.parameters(), 0.01, preset=preset) for network in networks)
    with torch.no_grad():
        returned = task.step(networks[0], first, 0)
    loss = task.loss(networks[1], 0)
    loss.backward()
    assert second.step(loss=loss) == returned
    assert torch.equal(*map(task.weights, networks))
    assert first.history().equals(second.history())


def test_grad_scaler(task, preset):
    network = task.network()
    optimizer = SwitchedOptimizer(network.parameters(), 0.02, preset=preset)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24)
    for step in range(120):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = task.loss(network, step)
        scaler.scale(loss).backward()
        scaler.step(optimizer, loss=loss)
        scaler.update()
    assert 100 < len(optimizer.history()) < 120
    assert task.accuracy(network) > 0.85


def test_mixed_dtypes_and_odd_layouts(preset):
    torch.manual_seed(0)
    dtypes = (torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64)
    tensors = [torch.randn(6, dtype=dtype) for dtype in dtypes]
    tensors += [torch.tensor(2.0), torch.randn(4, 3).T, torch.randn(2, 3, 2, 2).to(memory_format=torch.channels_last)]
    parameters = [nn.Parameter(tensor) for tensor in tensors]
    targets = [torch.randn_like(parameter) for parameter in parameters]
    optimizer = SwitchedOptimizer([*parameters, empty := nn.Parameter(torch.empty(0))], 0.05, preset=preset)
    for _ in range(200):
        optimizer.zero_grad()
        errors = [(p - target).abs().float().square().sum() for p, target in zip(parameters, targets, strict=True)]
        (loss := sum(errors) + empty.sum()).backward()
        optimizer.step(loss=loss)
    assert max(errors) < 0.02


def test_sparse_gradients_train_like_dense_ones(preset):
    results = []
    for sparse in (False, True):
        torch.manual_seed(0)
        table = nn.Embedding(20, 4, sparse=sparse)
        optimizer = SwitchedOptimizer(table.parameters(), 0.1, preset=preset)
        for _ in range(20):
            optimizer.zero_grad()
            (loss := table(torch.randint(20, (8,))).square().sum()).backward()
            optimizer.step(loss=loss)
        results.append(table.weight)
    torch.testing.assert_close(*results)


def test_parameters_without_a_gradient_are_left_alone(task, preset):
    network = task.network()
    frozen, unused = network[0].bias.requires_grad_(False), nn.Parameter(torch.ones(3))
    before = frozen.clone()
    optimizer = SwitchedOptimizer([unused, *network.parameters()], 0.02, weight_decay=0.1, preset=preset)
    optimizer.step()
    assert optimizer.history().empty
    task.train(network, optimizer, 10)
    assert torch.equal(frozen, before) and (unused == 1).all() and len(optimizer.state) == 3
    frozen.requires_grad_(True)
    network[2].requires_grad_(False)
    task.train(network, optimizer, 20, start=10)
    assert not torch.equal(frozen, before) and not optimizer.history().skipped.any()


@pytest.mark.parametrize("poison", [torch.nan, torch.inf, 1e30])
def test_a_non_finite_gradient_skips_the_step_and_harms_no_state(task, preset, poison):
    clean, hit = task.network(), task.network()
    task.train(clean, SwitchedOptimizer(clean.parameters(), 0.02, weight_decay=0.1, preset=preset), 80)
    optimizer = SwitchedOptimizer(hit.parameters(), 0.02, weight_decay=0.1, preset=preset)
    for step in range(80):
        if step in (0, 30, 60):
            task.loss(hit, step).backward()
            hit[2].bias.grad[1] = poison
            optimizer.step(loss=1.0)
        task.step(hit, optimizer, step)
    assert torch.equal(task.weights(hit), task.weights(clean))
    assert optimizer.history().skipped.sum() == 3


@pytest.mark.parametrize(
    ("preset", "pause", "dtype"),
    [
        ("auto", 20, torch.float32),
        ("auto", 190, torch.float32),
        ("auto", 70, torch.float16),
        ("auto", 70, torch.bfloat16),
        ("preconditioned", 70, torch.float32),
        ("classic", 190, torch.float32),
        ("classic", 205, torch.float32),
    ],
)
def test_a_checkpoint_resumes_bit_for_bit(task, preset, pause, dtype):
    lr = 0.02 if preset == "classic" else 1e3
    whole, first = task.network().to(dtype), task.network().to(dtype)
    uninterrupted = task.train(whole, SwitchedOptimizer(whole.parameters(), lr, preset=preset), pause + 40)
    paused = task.train(first, SwitchedOptimizer(first.parameters(), lr, preset=preset), pause)
    torch.save([first.state_dict(), paused.state_dict()], file := io.BytesIO())
    weights, state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)

    second = task.network(1).to(dtype)
    second.load_state_dict(weights)
    resumed = SwitchedOptimizer(second.parameters(), preset=preset)
    resumed.load_state_dict(state)
    assert resumed.queued_mode == paused.queued_mode
    task.train(second, resumed, pause + 40, start=pause)
    assert torch.equal(task.weights(second), task.weights(whole))
    assert resumed.history().equals(uninterrupted.history())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
def test_a_copy_carries_on_alike_and_apart(task, preset, duplicate):
    network, steps = task.network(), CALIBRATED[preset]
    optimizer = task.train(network, SwitchedOptimizer(network.parameters(), 0.05, preset=preset), steps)
    twin, other = duplicate((network, optimizer))
    task.train(network, optimizer, steps + 20, start=steps)
    task.train(twin, other, steps + 20, start=steps)
    assert torch.equal(task.weights(network), task.weights(twin))
    assert optimizer.history().equals(other.history())


def test_a_foreign_state_is_refused_and_changes_nothing(task):
    network = task.network()
    optimizer = task.train(network, SwitchedOptimizer(network.parameters()), 3)
    other = SwitchedOptimizer(network.parameters(), preset="classic")
    with pytest.raises(InputError, match="preset='classic'"):
        optimizer.load_state_dict(other.state_dict())
    with pytest.raises(InputError, match="format version"):
        optimizer.load_state_dict(torch.optim.Adam(network.parameters()).state_dict())
    with pytest.raises(ValueError, match="parameter group"):
        optimizer.load_state_dict(SwitchedOptimizer(network[0].parameters()).state_dict())
    assert len(optimizer.history()) == 3


def fail(*_):
    raise RuntimeError("the solver fell over")


def test_a_failed_fit_never_stops_training(task, preset, monkeypatch, caplog):
    monkeypatch.setattr(auto_fit, "fit_modes", fail)
    monkeypatch.setattr(classic, "fit_model", fail)
    network = task.network()
    optimizer = task.train(network, SwitchedOptimizer(network.parameters(), 0.05, preset=preset), 220)
    assert optimizer.model is None and "fell over" in caplog.text
    assert task.accuracy(network) > 0.9


@pytest.mark.parametrize(("name", "replacement"), [("solve_sdp", fail), ("satisfies", lambda *_: False)])
def test_a_failed_refit_keeps_the_old_model(task, monkeypatch, name, replacement):
    network = task.network()
    optimizer = task.train(network, SwitchedOptimizer(network.parameters(), 1e3), 60)
    model = optimizer.model
    monkeypatch.setattr(certificate, name, replacement)
    assert task.train(network, optimizer, 210, start=60).model is model is not None


def test_the_log_keeps_only_the_latest_steps(task):
    small, large = task.network(), task.network()
    optimizer = task.train(small, SwitchedOptimizer(small.parameters(), history_size=70), 450)
    size = len(pickle.dumps(optimizer.state_dict()))
    task.train(small, optimizer, 900, start=450)
    assert len(pickle.dumps(optimizer.state_dict())) < size + 100
    everything = task.train(large, SwitchedOptimizer(large.parameters()), 900).history()
    assert list(everything.step) == list(range(900))
    assert optimizer.history().equals(everything.tail(70).reset_index(drop=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": -1}, "lr must"),
        ({"lr": float("nan")}, "lr must"),
        ({"lr": "1e-3"}, "lr must"),
        ({"lr": None}, "lr must"),
        ({"eps": 0}, "eps must"),
        ({"betas": (0.9, 1.0)}, "betas must"),
        ({"betas": 0.9}, "betas must"),
        ({"weight_decay": -1}, "weight_decay must"),
        ({"preset": "fast"}, "preset must"),
        ({"mode": "sgd"}, "mode must be one of"),
        ({"history_size": 0}, "history_size must"),
        ({"model": "model.json"}, "SwitchedModel.load"),
        ({"modes": [Mode("a", "sgd")]}, "preset='classic'"),
        ({"preset": "classic", "modes": [Mode("a", "sgd")] * 3}, "three to five"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        SwitchedOptimizer([nn.Parameter(torch.ones(1))], **options)
