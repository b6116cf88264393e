"""Does the Lyapunov choice earn its place? The auto preset against simpler rules, in steady training and shocks."""

import math
import random
from pathlib import Path

import torch
from benchmarks.optimizer.methods import build
from benchmarks.optimizer.problems import Batch, Problem, accuracy, images, train
from torch import Tensor

STEPS, ONSET, CORRUPT_STEPS = 600, 400, 20
RULES = ("auto", "thermostat", "random modes", "no modes", "Adam")
SCENARIOS = ("steady", "rate jump", "data shift", "corrupt batches")


def _shifted(x: Tensor) -> Tensor:
    return x.roll(4, dims=1)


def trial(root: Path, scenario: str, rule: str, seed: int) -> dict[str, float]:
    """Final test accuracy, and the mean training loss over the hundred clean steps that follow the shock.

    For the rules that switch, also how closely the steps' length follows the wanted one from the shock on.
    """

    def shock(step: int, batch: Batch, optimizer: torch.optim.Optimizer) -> Batch:
        x, y = batch
        if scenario == "rate jump" and step == ONSET:
            optimizer.param_groups[0]["lr"] *= 100
        if scenario == "data shift" and step >= ONSET:
            return _shifted(x), y
        if scenario == "corrupt batches" and ONSET <= step < ONSET + CORRUPT_STEPS:
            return 10 * x, (y + 1) % 10
        return batch

    random.seed(seed)
    torch.manual_seed(seed)
    problem = Problem(steps=STEPS)
    network = problem.network()
    lr = 2e-3 if rule == "Adam" or scenario == "rate jump" else 1e3
    optimizer = build(rule, network.parameters(), lr, STEPS)
    losses = train(problem, network, optimizer, problem.batches(root, seed), shock)
    x, y = images(root, "MNIST", False)
    after = losses[ONSET + CORRUPT_STEPS * (scenario == "corrupt batches") :][:100]
    result = {
        "accuracy": accuracy(network, _shifted(x) if scenario == "data shift" else x, y),
        "loss": math.fsum(after) / len(after) if after else math.nan,
    }
    if rule in ("auto", "thermostat", "random modes"):
        result["rms excess"] = float(optimizer.history().z_excess[ONSET:].pow(2).mean() ** 0.5)
    return result
