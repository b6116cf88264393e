"""The optimizers compared, and one trial of one of them."""

import random
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from benchmarks.optimizer.held_out import HELD_OUT, SEEN
from benchmarks.optimizer.problems import PROBLEMS, train
from benchmarks.optimizer.variants import VARIANTS
from torch.optim.optimizer import ParamsT

from lyapswitch.optim import SwitchedOptimizer

START = {"Adam": 2e-3, "Adam, cosine": 4e-3, "Schedule-Free": 8e-3}
"""The baselines, and the rate at which each one's tuning starts."""
EVERY = PROBLEMS | HELD_OUT | SEEN


def build(method: str, parameters: ParamsT, lr: float, steps: int) -> torch.optim.Optimizer:
    """Each baseline with its own package's defaults, or one of `VARIANTS`."""
    if method in VARIANTS:
        return SwitchedOptimizer(parameters, lr, preset=VARIANTS[method]())
    if method == "Schedule-Free":
        from schedulefree import AdamWScheduleFree

        optimizer = AdamWScheduleFree(parameters, lr)
        optimizer.train()
    else:
        optimizer = torch.optim.Adam(parameters, lr, fused=True)
    if method == "Adam, cosine":
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        optimizer.register_step_post_hook(lambda *_: schedule.step())
    return optimizer


def trial(root: Path, problem: str, method: str, lr: float, seed: int, parts: int = 1) -> dict[str, Any]:
    """The test score and the CPU time of training, after each of `parts` equal parts and at the end.

    For the switched optimizer, also what its monitor saw.
    """
    random.seed(seed)
    torch.manual_seed(seed)
    chosen = EVERY[problem]
    network, batches = chosen.network(), chosen.batches(root, seed)
    optimizer = build(method, network.parameters(), lr, chosen.steps)
    scores, seconds = [], [0.0]
    for _ in range(parts):
        began = time.process_time()
        train(replace(chosen, steps=chosen.steps // parts), network.train(), optimizer, batches, None)
        seconds.append(seconds[-1] + time.process_time() - began)
        if method == "Schedule-Free":
            optimizer.eval()
        with torch.no_grad():
            scores.append(chosen.score(root, network.eval()))
    result = {"score": scores[-1], "seconds": seconds[-1], "scores": scores, "times": seconds[1:]}
    if isinstance(optimizer, SwitchedOptimizer) and optimizer.model is not None:
        history = optimizer.history().dropna(subset="lyapunov")
        result |= {
            "floor": optimizer.model.certificate.floor,
            "V > 1 %": 100 * (history.lyapunov > 1).mean(),
            "mean V": history.lyapunov.mean(),
            "violations %": 100 * history.violation.mean(),
            "uncovered %": 100 * (1 - history.covered.mean()),
            "certified %": 100 * history.certified.mean(),
            "deflated %": 100 * history["mode"].str.endswith("deflated").mean(),
        }
    return result


def curve(root: Path, problem: str, method: str, lr: float, seed: int) -> dict[str, Any]:
    """A trial that is scored twenty times on the way."""
    return trial(root, problem, method, lr, seed, parts=20)
