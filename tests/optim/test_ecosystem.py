"""The optimizer among its neighbours: several processes, Lightning and CUDA."""

import os
import subprocess
import sys

import pytest
import torch

from lyapswitch.optim import SwitchedOptimizer

RANK = """
import datetime, sys
import torch
import torch.distributed as dist
from lyapswitch.optim import SwitchedOptimizer

rank, folder = int(sys.argv[1]), sys.argv[2]
store = dist.FileStore(f"{folder}/store", 2)
dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=datetime.timedelta(seconds=120))
torch.manual_seed(rank)
results = {"imports": [name for name in sys.modules if name.split(".")[0] == "ray"]}
for preset, lr, steps in (("auto", 1e3, 80), ("classic", 0.02, 230)):
    network = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    network = torch.nn.parallel.DistributedDataParallel(network)
    optimizer = SwitchedOptimizer(network.parameters(), lr, preset=preset)
    for _ in range(steps):
        x = torch.randn(16, 8)
        optimizer.zero_grad()
        loss = (network(x) - x[:, :1].sin()).square().mean()
        loss.backward()
        optimizer.step(loss=loss)
    history = optimizer.history()
    weights = torch.nn.utils.parameters_to_vector(network.parameters()).tolist()
    results[preset] = [list(history["mode"]), list(history.lyapunov.dropna()), weights]
torch.save(results, f"{folder}/{rank}.pt")
dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    if not torch.distributed.is_available():
        pytest.skip("this torch has no distributed package")
    folder = tmp_path_factory.mktemp("ranks")
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}
    processes = [subprocess.Popen([sys.executable, "-c", RANK, str(rank), str(folder)], env=env) for rank in range(2)]
    try:
        assert [process.wait(timeout=300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt", weights_only=True) for rank in range(2)]


def test_two_ranks_keep_the_same_modes_and_weights(ranks, preset):
    modes, values, _ = ranks[0][preset]
    assert len(set(modes)) > 2 and len(values) == 30
    assert ranks[0][preset] == ranks[1][preset]


def test_importing_loads_no_ray(ranks):
    assert ranks[0]["imports"] == []


@pytest.mark.filterwarnings("ignore")
def test_a_lightning_trainer_trains_and_resumes(task, preset, tmp_path):
    lightning = pytest.importorskip("lightning")

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = task.network()

        def training_step(self, batch, _):
            return torch.nn.functional.cross_entropy(self.network(batch[0]), batch[1])

        def configure_optimizers(self):
            return SwitchedOptimizer(self.parameters(), 1e3 if preset == "auto" else 0.05, preset=preset)

    batches = torch.utils.data.DataLoader([task.batch(step) for step in range(60)], batch_size=None)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    for epochs, start in ((1, None), (2, tmp_path / "saved.ckpt")):
        trainer = lightning.Trainer(max_epochs=epochs, accelerator="cpu", default_root_dir=tmp_path, **quiet)
        trainer.fit(module := Module(), batches, ckpt_path=start)
        trainer.save_checkpoint(tmp_path / "saved.ckpt")
    assert len(trainer.optimizers[0].history()) == 120
    assert task.accuracy(module.network) > 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu_a_step_never_waits_for_the_device(task, preset):
    network = task.network().cuda()
    optimizer = task.train(network, SwitchedOptimizer(network.parameters(), 0.05, preset=preset), 1)
    for step in range(1, 250):
        optimizer.zero_grad()
        (loss := task.loss(network, step)).backward()
        torch.cuda.set_sync_debug_mode("error")
        try:
            optimizer.step(loss=loss)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert all(state["exp_avg"].is_cuda for state in optimizer.state.values())
    assert task.accuracy(network) > 0.9
