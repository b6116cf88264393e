"""Torch's hooks, compiler and options, and what a loaded state may be."""

import copy

import pytest
import torch
from torch import nn

from lyapswitch.core.errors import InputError
from lyapswitch.optim import SwitchedOptimizer, tensors


def trained(task, preset, steps=5, **options):
    network = task.network()
    return network, task.train(network, SwitchedOptimizer(network.parameters(), 0.05, preset=preset, **options), steps)


def test_a_compiled_step_is_the_plain_one_through_a_fit(task, preset):
    steps = 205 if preset == "classic" else 55
    network = task.network()
    optimizer = SwitchedOptimizer(network.parameters(), 0.05, preset=preset)
    compiled = [torch.compile(optimizer.step), torch.compile(lambda loss: optimizer.step(loss=loss), backend="eager")]
    for step in range(steps):
        optimizer.zero_grad()
        (loss := task.loss(network, step)).backward()
        compiled[step % 2](loss=loss.detach())
    assert optimizer.model is not None
    assert torch.equal(task.weights(network), task.weights(trained(task, preset, steps)[0]))


def test_maximize_climbs_as_minimising_the_negative_descends(task, preset):
    network = task.network()
    optimizer = SwitchedOptimizer(network.parameters(), 0.05, maximize=True, preset=preset)
    for step in range(60):
        optimizer.zero_grad()
        (reward := -task.loss(network, step)).backward()
        gradient = network[0].bias.grad.clone()
        optimizer.step(loss=reward)
        assert torch.equal(network[0].bias.grad, gradient)
    plain, reference = trained(task, preset, 60)
    assert torch.equal(task.weights(network), task.weights(plain))
    assert optimizer.history().equals(reference.history())


def test_one_group_can_climb_while_another_descends(preset):
    up, down = nn.Parameter(torch.ones(3)), nn.Parameter(torch.ones(3))
    optimizer = SwitchedOptimizer([{"params": [up], "maximize": True}, {"params": [down]}], preset=preset)
    (loss := (up + down).sum()).backward()
    optimizer.step(loss=loss)
    assert (up > 1).all() and (down < 1).all()


def test_save_hooks_see_the_whole_state_and_have_the_last_word(task, preset):
    _, optimizer = trained(task, preset)
    seen = []
    optimizer.register_state_dict_post_hook(lambda _, state: seen.append(set(state)), prepend=True)
    optimizer.register_state_dict_post_hook(lambda _, state: {"wrapped": state})
    assert set(optimizer.state_dict()) == {"wrapped"}
    assert seen == [{"state", "param_groups", "switched"}]
    assert not any("switched" in state for state in optimizer.state.values())


def test_load_hooks_can_change_the_state_and_see_the_result(task, preset):
    wrapped = {"wrapped": trained(task, preset)[1].state_dict()}
    network, optimizer = trained(task, preset, 0)

    def unwrap_and_reset(_, state):
        state = copy.deepcopy(state["wrapped"])
        state["state"][0]["exp_avg"].fill_(7)
        return state

    seen = []
    optimizer.register_load_state_dict_pre_hook(unwrap_and_reset)
    optimizer.register_load_state_dict_post_hook(lambda o: seen.append((len(o.history()), len(o.state))), prepend=True)
    optimizer.load_state_dict(wrapped)
    assert (optimizer.state[network[0].weight]["exp_avg"] == 7).all()
    assert seen == [(5, 4)]


def test_state_and_groups_alone_resume_exactly(task, preset):
    network, optimizer = trained(task, preset, 60)
    twin = copy.deepcopy(network)
    resumed = SwitchedOptimizer(twin.parameters(), preset=preset)
    resumed.load_state_dict({key: optimizer.state_dict()[key] for key in ("state", "param_groups")})
    task.train(network, optimizer, 70, start=60)
    assert task.train(twin, resumed, 70, start=60).history().equals(optimizer.history())
    assert torch.equal(task.weights(twin), task.weights(network))


def test_reordered_parameters_are_refused_at_once(task, preset):
    network, optimizer = trained(task, preset)
    other = SwitchedOptimizer(list(network.parameters())[::-1], preset=preset)
    with pytest.raises(InputError, match=r"parameter 0 of group 0 has shape \(4,\).*\(32, 16\).*same order"):
        other.load_state_dict(optimizer.state_dict())
    assert not other.state and other.history().empty and other.param_groups[0]["lr"] == 1e-3


def test_names_reveal_reordered_parameters_of_one_shape():
    named = [(name, nn.Parameter(torch.ones(2))) for name in "ab"]
    state = SwitchedOptimizer(named).state_dict()
    with pytest.raises(InputError, match="'b' would get the state of 'a'"):
        SwitchedOptimizer(named[::-1]).load_state_dict(state)
    SwitchedOptimizer([(f"module.{name}", parameter) for name, parameter in named]).load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"json": b"{"}, "damaged"), ({"json": b'{"preset": "auto"}'}, "damaged"), ({"format_version": 99}, "upgrade")],
)
def test_a_damaged_or_later_state_is_refused(task, change, message):
    _, optimizer = trained(task, "auto")
    state = optimizer.state_dict()
    with pytest.raises(InputError, match=message):
        optimizer.load_state_dict(state | {"switched": state["switched"] | change})
    assert len(optimizer.history()) == 5


def test_only_cuda_is_asked_for_found_inf(task, preset, monkeypatch):
    """Apple's kernel refuses it before torch 2.8. Half precision takes the same path on the CPU as a GPU does."""
    adam, given = tensors.adam, []
    monkeypatch.setattr(
        tensors, "adam", lambda *a, **options: (given.append(options["found_inf"]), adam(*a, **options))
    )
    network = task.network().half()
    task.train(network, SwitchedOptimizer(network.parameters(), preset=preset), 2)
    assert given == [None, None]


def test_autograd_notices_a_step(task, preset):
    network, optimizer = trained(task, preset)
    loss = task.loss(network, 0)
    optimizer.step(loss=loss)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
