"""The optimizer among its neighbours: several processes, distributed checkpoints and two trainers."""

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
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.optim import ZeroRedundancyOptimizer
from lyapswitch.optim import SwitchedOptimizer

rank, folder = int(sys.argv[1]), sys.argv[2]
store = dist.FileStore(f"{folder}/store", 2)
dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=datetime.timedelta(seconds=120))
results = {"imports": [name for name in sys.modules if name.split(".")[0] == "ray"]}


def build(seed):
    torch.manual_seed(seed + rank)
    network = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    return torch.nn.parallel.DistributedDataParallel(network)


def train(network, optimizer, start, stop):
    for step in range(start, stop):
        x = torch.randn(16, 8, generator=torch.Generator().manual_seed(2 * step + rank))
        optimizer.zero_grad()
        loss = (network(x) - x[:, :1].sin()).square().mean()
        loss.backward()
        optimizer.step(loss=loss)
    history = getattr(optimizer, "optim", optimizer).history()
    weights = torch.nn.utils.parameters_to_vector(network.parameters()).tolist()
    return [list(history["mode"]), list(history.lyapunov.dropna()), weights]


for preset, lr, pause in (("auto", 1e3, 70), ("preconditioned", 1e3, 70), ("classic", 0.02, 220)):
    network, twin = build(0), build(5)
    optimizer, resumed = (SwitchedOptimizer(n.parameters(), lr, preset=preset) for n in (network, twin))
    train(network, optimizer, 0, pause)
    dcp.save(dict(zip("mo", get_state_dict(network, optimizer))), checkpoint_id=f"{folder}/{preset}")
    results[preset] = train(network, optimizer, pause, pause + 10)
    state = dict(zip("mo", get_state_dict(twin, resumed)))
    dcp.load(state, checkpoint_id=f"{folder}/{preset}")
    set_state_dict(twin, resumed, model_state_dict=state["m"], optim_state_dict=state["o"])
    results[preset, "checkpoint"] = train(twin, resumed, pause, pause + 10)

    network, twin = build(0), build(5)
    optimizer, resumed = (
        ZeroRedundancyOptimizer(n.parameters(), SwitchedOptimizer, lr=lr, preset=preset) for n in (network, twin)
    )
    train(network, optimizer, 0, 60)
    optimizer.consolidate_state_dict()
    if rank == 0:
        torch.save([network.state_dict(), optimizer.state_dict()], f"{folder}/{preset}.pt")
    dist.barrier()
    weights, state = torch.load(f"{folder}/{preset}.pt", weights_only=True)
    twin.load_state_dict(weights)
    resumed.load_state_dict(state)
    results[preset, "zero"] = train(network, optimizer, 60, 70), train(twin, resumed, 60, 70)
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


def test_a_distributed_checkpoint_resumes_exactly(ranks, preset):
    assert all(rank[preset, "checkpoint"] == rank[preset] for rank in ranks)


def test_each_shard_of_a_zero_redundancy_optimizer_resumes_exactly(ranks, preset):
    for rank in ranks:
        whole, resumed = rank[preset, "zero"]
        assert resumed == whole and len(resumed[0]) == 70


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
            return SwitchedOptimizer(self.parameters(), 0.05 if preset == "classic" else 1e3, preset=preset)

    batches = torch.utils.data.DataLoader([task.batch(step) for step in range(60)], batch_size=None)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    for epochs, start in ((1, None), (2, tmp_path / "saved.ckpt")):
        trainer = lightning.Trainer(max_epochs=epochs, accelerator="cpu", default_root_dir=tmp_path, **quiet)
        trainer.fit(module := Module(), batches, ckpt_path=start)
        trainer.save_checkpoint(tmp_path / "saved.ckpt")
    assert len(trainer.optimizers[0].history()) == 120
    assert task.accuracy(module.network) > 0.9


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["auto", "preconditioned"])
def test_a_hugging_face_trainer_trains_and_resumes_exactly(task, name, tmp_path):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("accelerate")
    config = transformers.GPT2Config(vocab_size=12, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    rows = [{"input_ids": (ids := torch.arange(start, start + 8) % 12), "labels": ids} for start in range(48)]
    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=64, save_steps=54, weight_decay=0.01, use_cpu=True, report_to=[], disable_tqdm=True
    )
    results = []
    for start in (None, str(tmp_path / "checkpoint-54")):
        torch.manual_seed(0)
        model = transformers.GPT2LMHeadModel(config)
        options = {"lr": 1.0, "preset": name}
        trainer = transformers.Trainer(
            model, arguments, train_dataset=rows, optimizer_cls_and_kwargs=(SwitchedOptimizer, options)
        )
        trainer.train(resume_from_checkpoint=start)
        assert len(trainer.optimizer.optimizer.history()) == 64
        results.append(task.weights(model))
    assert trainer.evaluate(rows)["eval_loss"] < 0.5
    assert torch.equal(*results)
