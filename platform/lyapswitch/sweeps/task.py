"""A training task: data, a network and a loss, with the start and the batches that a seed fixes."""

import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lyapswitch.sweeps.config import ACTIVATIONS, Config
from lyapswitch.sweeps.data import Data, load_data
from lyapswitch.sweeps.user_code import blamed_on, imported

Batch = tuple[Any, Any]
Loss = Callable[[Any, Any], Tensor]
TEST_BATCH = 1000


@dataclass(frozen=True)
class Task:
    data: Data
    build: Callable[[], nn.Module]
    loss: Loss
    steps: int
    batch_size: int | None
    device: str = "cpu"
    """Where the model and each batch go. The start and the batches are drawn on the CPU, so they are the same."""

    def model(self, seed: int) -> nn.Module:
        torch.default_generator.manual_seed(seed)
        if self.device != "cpu":
            torch.cuda.manual_seed(seed)
        return self.build().to(self.device).train()

    def batches(self, seed: int) -> Iterator[Batch]:
        """Shuffled epochs without end. Every method and rate meets the same ones."""
        inputs, targets = _tensor(self.data.inputs), _tensor(self.data.targets)
        size = self.batch_size or len(inputs)
        if size >= len(inputs):
            while True:
                yield inputs.to(self.device, copy=True), targets.to(self.device, copy=True)
        generator = torch.Generator().manual_seed(seed)
        while True:
            order = torch.randperm(len(inputs), generator=generator)
            for start in range(0, len(order) - size + 1, size):
                chosen = order[start : start + size]
                yield inputs.index_select(0, chosen).to(self.device), targets.index_select(0, chosen).to(self.device)

    def checksum(self) -> str:
        """Of the data, and of the names and shapes of the model's parameters."""
        with torch.random.fork_rng([]):
            layout = repr([(name, tuple(weights.shape)) for name, weights in self.model(0).named_parameters()])
        return "-".join(f"{zlib.crc32(part):08x}" for part in (*vars(self.data).values(), layout.encode()))

    @torch.no_grad()
    def accuracy(self, model: nn.Module) -> float:
        """On the test set. An output that is not finite counts as wrong."""
        model.eval()
        parts = _tensor(self.data.test_inputs).split(TEST_BATCH)
        outputs = torch.cat([model(part.to(self.device, copy=True)) for part in parts]).cpu()
        model.train()
        targets = _tensor(self.data.test_targets)
        if not self.data.classifies:
            residual = (outputs.view_as(targets) - targets).square().sum()
            total = (targets - targets.mean(0)).square().sum()
            return float((1 - residual / total).nan_to_num(0).clamp(min=0))
        return float(((outputs.argmax(1) == targets) & outputs.isfinite().all(1)).double().mean())


def load_task(config: Config, data_folder: str | Path | None = None) -> Task:
    """Load the data, and try one step, so that a mismatch is reported before anything starts."""
    build = None if config.model == "mlp" else imported(config, "model")
    loss = LOSSES.get(config.loss) or imported(config, "loss")
    data = load_data(config, data_folder)
    if config.loss == "cross_entropy" and not data.classifies:
        config.place("loss").fail("cross_entropy needs whole-number classes as targets; for these, set `loss: squared`")
    build = build or partial(mlp, data.inputs[0].size, config.hidden, data.outputs, config.activation)
    task = Task(data, build, loss, config.steps, config.batch_size)
    inputs, targets = next(task.batches(0))
    with torch.random.fork_rng([]):
        with blamed_on(config, "model", f"must build, from no arguments, a module for inputs {tuple(inputs.shape)}"):
            model = task.model(0)
            outputs = model(inputs)
        with blamed_on(config, "loss", "must turn the model's outputs and the targets into one finite number"):
            value = loss(outputs, targets)
            value.backward()
            if not value.isfinite():
                raise ValueError(f"found {value.item()}")
        with blamed_on(config, "model", "must give a score for each class, or a value for each target"):
            task.accuracy(model)
    return task


def mlp(inputs: int, hidden: int, outputs: int, activation: str) -> nn.Module:
    if not hidden:
        return nn.Sequential(nn.Flatten(), nn.Linear(inputs, outputs))
    bend = getattr(nn, ACTIVATIONS[activation])
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, hidden), bend(), nn.Linear(hidden, outputs))


def squared(outputs: Tensor, targets: Tensor) -> Tensor:
    """Half the squared distance to the target, one-hot for a class, averaged over the batch."""
    if not targets.is_floating_point():
        targets = nn.functional.one_hot(targets, outputs.shape[1]).movedim(-1, 1).to(outputs.dtype)
    return nn.functional.mse_loss(outputs, targets.view_as(outputs), reduction="sum") / (2 * len(outputs))


LOSSES: dict[str, Loss] = {"cross_entropy": nn.functional.cross_entropy, "squared": squared}


def _tensor(array: NDArray[Any]) -> Tensor:
    """A view of memory that may be read-only. A model may write to its input, so it is only ever given copies."""
    with warnings.catch_warnings(action="ignore"):
        return torch.from_numpy(array)
