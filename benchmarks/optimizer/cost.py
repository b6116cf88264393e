"""The time of a training step and the optimizer's memory, against default Adam's."""

import itertools
import pickle
import time
from pathlib import Path

import torch
from benchmarks.optimizer.problems import Problem, Transformer, cnn, mlp, train
from torch import nn

from lyapswitch.optim import SwitchedOptimizer


def large() -> nn.Module:
    """10.0 million parameters."""
    return nn.Sequential(
        nn.Linear(784, 2048),
        *(layer for _ in range(2) for layer in (nn.ReLU(), nn.Linear(2048, 2048))),
        nn.ReLU(),
        nn.Linear(2048, 10),
    )


MODELS = {
    "MLP": (mlp, 1000, 50),
    "CNN": (cnn, 1000, 50),
    "transformer": (Transformer, 500, 50),
    "10M MLP": (large, 60, 5),
}
"""The network, the steps in all, and the steps in a turn."""


def trial(root: Path, model: str, seed: int) -> dict[str, float]:
    """Both optimizers take turns on the same batches, timed in CPU seconds, calibration and refits included."""
    build, steps, turn = MODELS[model]
    problem = Problem(steps=turn)
    runs = {}
    for name, kind, lr in (("adam", torch.optim.Adam, 1e-3), ("switched", SwitchedOptimizer, 1e3)):
        torch.manual_seed(seed)
        network = build()
        runs[name] = network, kind(network.parameters(), lr=lr)
    source = problem.batches(root, seed)
    seconds = dict.fromkeys(runs, 0.0)
    for _ in range(steps // turn):
        batches = list(itertools.islice(source, turn))
        for name, (network, optimizer) in runs.items():
            began = time.process_time()
            train(problem, network, optimizer, iter(batches), None)
            seconds[name] += time.process_time() - began
    return {
        "adam_ms": 1e3 * seconds["adam"] / steps,
        "switched_ms": 1e3 * seconds["switched"] / steps,
        "time_ratio": seconds["switched"] / seconds["adam"],
        "memory_ratio": _bytes(runs["switched"][1]) / _bytes(runs["adam"][1]),
    }


def _bytes(optimizer: torch.optim.Optimizer) -> int:
    """Everything kept between steps, the log and the fitted model included."""
    return len(pickle.dumps(optimizer.state_dict()))
