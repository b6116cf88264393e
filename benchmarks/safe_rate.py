"""How often `safe_rate` lies under the collapse threshold, and by how far, over 66 settings on MNIST.

python benchmarks/safe_rate.py [--data DIR]

It runs on one core and starts no Ray.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import pandas as pd
import torch
from torch import nn

from lyapswitch.sweeps import safe_rate
from lyapswitch.sweeps.config import ACTIVATIONS, Config, grid
from lyapswitch.sweeps.data import Data, load_data
from lyapswitch.sweeps.events import labelled
from lyapswitch.sweeps.search import Bracket, bracket, next_rates
from lyapswitch.sweeps.task import LOSSES, Task, mlp
from lyapswitch.sweeps.training import plain_optimizer, train

SEARCH = Config(rates=grid(1e-3, 1e3, 1), refine=("collapse",), tolerance=0.2)
STEPS, SEED = 300, 8


def deep(*extras: Callable[[], nn.Module]) -> nn.Module:
    hidden = [part for size in (784, 32, 32) for part in (nn.Linear(size, 32), *(e() for e in extras), nn.ReLU())]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(32, 10))


def convolutional() -> nn.Module:
    return nn.Sequential(nn.Conv2d(1, 8, 5, 3), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU(), mlp(144, 32, 10, "relu"))


def tasks(data: Data) -> Iterator[tuple[str, Task]]:
    for activation, loss, (batch, hidden) in product(ACTIVATIONS, LOSSES, [(8, 100), (96, 24)]):
        build = partial(mlp, 784, hidden, 10, activation)
        yield f"{activation} {hidden}, {loss}, batch {batch}", Task(data, build, LOSSES[loss], STEPS, batch)
    others = {"deep": deep, "batch norm, dropout": partial(deep, partial(nn.BatchNorm1d, 32), partial(nn.Dropout, 0.1))}
    for (name, model), loss in product((others | {"convolutional": convolutional}).items(), LOSSES):
        yield f"{name}, {loss}, batch 32", Task(data, model, LOSSES[loss], STEPS, 32)


def collapse(task: Task, rule: str) -> Bracket:
    rows: list[dict] = []
    while rates := next_rates(SEARCH, rows, task.data.chance):
        for lr, stage in rates:
            model = task.model(SEED)
            run = train(task, SEED, model, plain_optimizer(rule, model.parameters(), lr))
            rows.append({"lr": lr, "stage": stage, **run.summary()})
    return bracket(labelled(rows, task.data.chance), "collapse")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="the folder that holds MNIST/raw")
    data = load_data(Config(), parser.parse_args().data)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    rows = []
    for (name, task), rule in product(tasks(data), ("sgd", "momentum", "adam")):
        began = time.process_time()
        safe = safe_rate(task.model(SEED), task.loss, task.batches(SEED), rule)
        seconds = time.process_time() - began
        below, above = collapse(task, rule)
        print(f"{name:45} {rule:9} safe {safe:<9.3g} collapse between {below} and {above}", flush=True)
        rows.append((rule, safe < (below or 0), (above or float("inf")) / safe, seconds))
    table = pd.DataFrame(rows, columns=["rule", "under", "times", "seconds"])
    summary = pd.concat([table, table.assign(rule="all")]).groupby("rule", sort=False)
    print(summary.agg({"under": ["size", "sum"], "times": ["min", "median"], "seconds": "median"}).round(2))


if __name__ == "__main__":
    main()
