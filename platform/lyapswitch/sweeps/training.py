"""One training run, watched for instability and stopped once it has plainly failed."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from lyapswitch.optim import CLASSIC_MODES, SwitchedOptimizer
from lyapswitch.results.study import SWITCHED
from lyapswitch.sweeps import events
from lyapswitch.sweeps.task import Batch, Loss, Task

MODES = {mode.name: mode for mode in CLASSIC_MODES}
MOMENTUM = 0.9
START_BATCHES = 8
DEATH_WATCH = 50
"""A run that has spiked is tested for chance accuracy once in this many steps."""


def plain_optimizer(rule: str, parameters: Iterable[nn.Parameter], lr: float) -> torch.optim.Optimizer:
    if rule == "adam":
        return torch.optim.Adam(parameters, lr, betas=(MOMENTUM, 0.999), fused=True)
    return torch.optim.SGD(parameters, lr, momentum=MOMENTUM if rule == "momentum" else 0.0, fused=True)


def make_optimizer(method: str, model: nn.Module, lr: float, steps: int, observed: bool) -> torch.optim.Optimizer:
    """An `observed` fixed mode runs inside the classic preset, which takes the same steps and also measures z."""
    if method in SWITCHED:
        preset = cast(Literal["auto", "classic"], method)
        return SwitchedOptimizer(model.parameters(), lr, preset=preset, history_size=steps)
    if method == "cosine":
        return plain_optimizer("sgd", model.parameters(), lr)
    if observed:
        return SwitchedOptimizer(model.parameters(), lr, preset="classic", mode=method, history_size=steps)
    return plain_optimizer(MODES[method].rule, model.parameters(), lr * MODES[method].factor)


@torch.no_grad()
def starting_loss(model: nn.Module, loss: Loss, batches: Iterable[Batch]) -> float:
    """The untrained network's worst loss over the first few batches."""
    return max(float(loss(model(inputs), targets)) for inputs, targets in islice(batches, START_BATCHES))


def descend(
    model: nn.Module, loss: Loss, batches: Iterable[Batch], optimizer: torch.optim.Optimizer
) -> Iterator[tuple[float, float, float]]:
    """Take a step a batch, and yield its loss, its gradient's norm, and that gradient's cosine with the last."""
    parameters = list(model.parameters())
    previous: dict[int, torch.Tensor] = {}
    previous_norm = 0.0
    for inputs, targets in batches:
        for parameter in parameters:
            parameter.grad = None
        value = loss(model(inputs), targets)
        value.backward()
        current = {i: p.grad.to_dense().reshape(-1) for i, p in enumerate(parameters) if p.grad is not None}
        norm = math.sqrt(sum(g.dot(g).item() for g in current.values()))
        overlap = sum(g.dot(previous[i]).item() for i, g in current.items() if i in previous)
        if isinstance(optimizer, SwitchedOptimizer):
            optimizer.step(loss=value)
        else:
            optimizer.step()
        yield value.item(), norm, overlap / (norm * previous_norm) if norm * previous_norm else 0.0
        previous, previous_norm = current, norm


@dataclass(frozen=True)
class Run:
    loss: NDArray[np.float64]
    log_gradient: NDArray[np.float64]
    cosine: NDArray[np.float64]
    start: float
    stopped: str | None
    accuracy: float

    def summary(self) -> dict[str, Any]:
        """What the run adds to its row of `trials`."""
        return {
            "accuracy": self.accuracy,
            "stopped": self.stopped,
            "onset_step": events.onset_step(self.log_gradient, self.cosine),
            "spike_step": events.first(~(events.times_start(self.loss, self.start) <= events.SPIKE)),
            "steps": len(self.loss),
            "start_loss": self.start,
            "final_loss": self.loss[-1],
        }


def train(
    task: Task,
    seed: int,
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    after_step: Callable[[int], object] = lambda step: None,
) -> Run:
    """Train for the task's steps, or until the loss blows up, or until a network that spiked is stuck at chance."""
    start = starting_loss(model, task.loss, task.batches(seed))
    chance = task.data.chance
    rows: list[tuple[float, float, float]] = []
    stopped, spiked, mean_level = None, False, 0.0
    for step, row in enumerate(descend(model, task.loss, islice(task.batches(seed), task.steps), optimizer), 1):
        rows.append(row)
        after_step(step)
        level = events.times_start(row[0], start)
        if not (level < events.BLOW_UP and math.isfinite(level + row[1])):
            stopped = "blew_up"
            break
        spiked |= level > events.SPIKE
        mean_level += level / DEATH_WATCH
        if step % DEATH_WATCH == 0:
            stuck = spiked and mean_level > 0.9 and step >= 2 * DEATH_WATCH
            if stuck and task.accuracy(model) < chance + events.NEAR_CHANCE:
                stopped = "died"
                break
            mean_level = 0.0
    loss, norm, cosine = np.array(rows).T
    return Run(loss, np.log(norm + 1e-30), cosine, start, stopped, task.accuracy(model))
