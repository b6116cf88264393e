"""The optimizers compared, and one trial of one of them."""

from __future__ import annotations

from pathlib import Path

import torch
from benchmarks.optimizer.problems import PROBLEMS, accuracy, images, train
from torch.optim.optimizer import ParamsT

from lyapswitch.optim import SwitchedOptimizer

START = {"Adam": 2e-3, "clipped SGD": 0.4, "Prodigy": 1.0, "Schedule-Free": 8e-3}
"""The rate at which each baseline's tuning starts."""


def build(method: str, parameters: ParamsT, lr: float) -> torch.optim.Optimizer:
    """Each method with its own package's defaults."""
    if method == "switched":
        return SwitchedOptimizer(parameters, lr)
    if method == "Adam":
        return torch.optim.Adam(parameters, lr, fused=True)
    if method == "Prodigy":
        from prodigyopt import Prodigy

        return Prodigy(parameters, lr)
    if method == "Schedule-Free":
        from schedulefree import AdamWScheduleFree

        optimizer = AdamWScheduleFree(parameters, lr)
        optimizer.train()
        return optimizer

    def clip(sgd: torch.optim.Optimizer, *_: object) -> None:
        torch.nn.utils.clip_grad_norm_(sgd.param_groups[0]["params"], 1.0)

    optimizer = torch.optim.SGD(parameters, lr)
    optimizer.register_step_pre_hook(clip)
    return optimizer


def trial(root: Path, problem: str, method: str, lr: float, seed: int) -> dict[str, float]:
    """The final test accuracy and, for the switched optimizer, what its monitor saw."""
    torch.manual_seed(seed)
    chosen = PROBLEMS[problem]
    network = chosen.network()
    optimizer = build(method, network.parameters(), lr)
    train(chosen, network, optimizer, chosen.batches(root, seed), None)
    if method == "Schedule-Free":
        optimizer.eval()
    result = {"accuracy": accuracy(network, *images(root, chosen.dataset, False))}
    if isinstance(optimizer, SwitchedOptimizer):
        history = optimizer.history()
        result |= {
            "violations %": 100 * history.violation.mean(),
            "outside %": 100 * (1 - history.covered.mean()),
            "certified %": 100 * history.certified[history.lyapunov.notna()].mean(),
            "floor": optimizer.model.certificate.floor,
            "median V": history.lyapunov.median(),
        }
    return result
