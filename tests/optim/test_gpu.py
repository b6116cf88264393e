"""The optimizer on CUDA."""

import io

import numpy as np
import pytest
import torch

from lyapswitch.optim import SwitchedOptimizer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def make(network, preset):
    return SwitchedOptimizer(network.parameters(), 0.02 if preset == "classic" else 1e3, preset=preset)


def test_a_step_never_waits_for_the_device(task, preset):
    network = task.network().cuda()
    optimizer = task.train(network, make(network, preset), 1)
    for step in range(1, 250):
        optimizer.zero_grad()
        (loss := task.loss(network, step)).backward()
        torch.cuda.set_sync_debug_mode("error")
        try:
            optimizer.step(loss=loss)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert all(state["exp_avg"].is_cuda for state in optimizer.state.values())
    assert optimizer.model is not None and task.accuracy(network) > 0.9


def test_it_takes_the_steps_of_the_cpu_and_skips_the_same_one(task, preset):
    def run(device):
        network = task.network().to(device, torch.float64)
        optimizer = task.train(network, make(network, preset), 20)
        network[0].bias.grad[0] = torch.nan
        optimizer.step(loss=1.0)
        return task.train(network, optimizer, 40, start=20).history(), task.weights(network).cpu()

    (history, weights), expected = run("cuda"), run("cpu")
    assert list(history["mode"]) == list(expected[0]["mode"])
    assert list(np.flatnonzero(history.skipped)) == [20]
    torch.testing.assert_close(weights, expected[1], rtol=0, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_mixed_precision(task, preset, dtype):
    network = task.network().cuda()
    optimizer, scaler = make(network, preset), torch.amp.GradScaler(init_scale=2.0**24)
    for step in range(200):
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype):
            loss = task.loss(network, step)
        scaler.scale(loss).backward()
        scaler.step(optimizer, loss=loss)
        scaler.update()
    assert (len(optimizer.history()) < 200) == (dtype == torch.float16)
    assert task.accuracy(network) > 0.9


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_checkpoint_read_onto_the_cpu_resumes_bit_for_bit(task, preset, dtype):
    network, twin = (task.network(seed).to("cuda", dtype) for seed in range(2))
    optimizer, resumed = task.train(network, make(network, preset), 70), make(twin, preset)
    torch.save([network.state_dict(), optimizer.state_dict()], file := io.BytesIO())
    weights, state = torch.load(io.BytesIO(file.getvalue()), map_location="cpu", weights_only=True)
    twin.load_state_dict(weights)
    resumed.load_state_dict(state)
    task.train(network, optimizer, 200, start=70)
    task.train(twin, resumed, 200, start=70)
    assert torch.equal(task.weights(twin), task.weights(network))
    assert task.accuracy(twin) > 0.9


def test_parameters_may_lie_on_two_devices(task, preset):
    network = task.network()
    network[2].cuda()
    network[1].register_forward_hook(lambda module, inputs, output: output.cuda())
    optimizer = make(network, preset)
    for step in range(200):
        x, y = task.batch(step)
        optimizer.zero_grad()
        (loss := torch.nn.functional.cross_entropy(network(x), y.cuda())).backward()
        optimizer.step(loss=loss)
    assert task.accuracy(network) > 0.9


def test_a_compiled_training_step_trains_through_a_fit(task):
    network = task.network().cuda()
    optimizer = make(network, "auto")

    @torch.compile
    def train(x, y):
        torch.nn.functional.cross_entropy(network(x), y).backward()
        optimizer.step()
        optimizer.zero_grad()

    for step in range(200):
        train(*(part.cuda() for part in task.batch(step)))
    assert optimizer.model is not None and task.accuracy(network) > 0.9
