"""The training problems, and the one loop that runs them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Batch = tuple[Tensor, Tensor]
Shock = Callable[[int, Batch, torch.optim.Optimizer], Batch]


@cache
def images(root: Path, name: str, train: bool) -> Batch:
    """A standardised data set of 28 by 28 images, flattened, with its labels."""
    from torchvision import datasets

    dataset = getattr(datasets, name)(root, train=train, download=True)
    mean, deviation = {"MNIST": (0.1307, 0.3081), "FashionMNIST": (0.2860, 0.3530)}[name]
    return (dataset.data.flatten(1) / 255 - mean) / deviation, dataset.targets


def mlp() -> nn.Module:
    return nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))


def cnn() -> nn.Module:
    return nn.Sequential(
        nn.Unflatten(1, (1, 28, 28)),
        nn.Conv2d(1, 8, 5, stride=2),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(400, 10),
    )


def zero_linear() -> nn.Module:
    layer = nn.Linear(784, 10)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Transformer(nn.Module):
    """Two encoder layers over seven strips of the image."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.embed = nn.Linear(112, width)
        self.position = nn.Parameter(0.02 * torch.randn(7, width))
        self.layers = nn.Sequential(
            *(nn.TransformerEncoderLayer(width, 2, 2 * width, 0.0, batch_first=True, norm_first=True) for _ in range(2))
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 10))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layers(self.embed(x.view(-1, 7, 112)) + self.position).mean(dim=1))


def squared_loss(outputs: Tensor, labels: Tensor) -> Tensor:
    return F.mse_loss(outputs, F.one_hot(labels, 10).float(), reduction="sum") / (2 * len(labels))


@dataclass(frozen=True)
class Problem:
    network: Callable[[], nn.Module] = mlp
    dataset: str = "MNIST"
    loss: Callable[[Tensor, Tensor], Tensor] = F.cross_entropy
    batch: int = 64
    noise: float = 0.0
    """The share of training labels redrawn at random."""
    steps: int = 1000
    usual: float = 1.0
    """Tuning starts at this multiple of each baseline's usual rate."""
    metric: ClassVar[str] = "accuracy, %"
    sign: ClassVar[int] = 1
    """−1 if a lower score is better."""

    def score(self, root: Path, network: nn.Module) -> float:
        """On the test set."""
        return accuracy(network, *images(root, self.dataset, False))

    def batches(self, root: Path, seed: int) -> Iterator[Batch]:
        """Shuffled epochs, without end. The data is read now, so that it is no part of a timed step."""
        x, y = images(root, self.dataset, True)
        random = torch.Generator().manual_seed(seed)
        redrawn = torch.rand(len(y), generator=random) < self.noise
        y = torch.where(redrawn, torch.randint(10, y.shape, generator=random), y)
        epochs = (torch.randperm(len(y), generator=random) for _ in count())
        return ((x.index_select(0, chosen), y[chosen]) for epoch in epochs for chosen in epoch.split(self.batch))


PROBLEMS = {
    "MLP": Problem(),
    "CNN": Problem(cnn),
    "transformer": Problem(Transformer, batch=32),
    "squared loss": Problem(loss=squared_loss),
    "noisy labels": Problem(noise=0.3),
    "batch 16": Problem(batch=16),
    "batch 256": Problem(batch=256),
    "Fashion-MNIST": Problem(dataset="FashionMNIST"),
    "zero linear": Problem(zero_linear),
    "batch 1": Problem(batch=1, steps=2000),
}


def train(
    problem: Problem,
    network: nn.Module,
    optimizer: torch.optim.Optimizer,
    batches: Iterator[Batch],
    shock: Shock | None,
) -> list[float]:
    """The loss at each step. Training ends early once it is not finite."""
    losses = []
    for step in range(problem.steps):
        x, y = shock(step, next(batches), optimizer) if shock else next(batches)
        optimizer.zero_grad()
        loss = problem.loss(network(x), y)
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            break
        loss.backward()
        optimizer.step(lambda value=loss: value)
    return losses


@torch.no_grad()
def accuracy(network: nn.Module, x: Tensor, y: Tensor) -> float:
    """In per cent."""
    return 100 * (network(x).argmax(dim=1) == y).float().mean().item()
