"""`safe_rate` and the predictors of collapse, over 66 settings on MNIST.

python benchmarks/safe_rate.py [--data DIR] [--rows FILE]

It runs on one core and starts no Ray. A factor on the sharpness is scored only on a family of networks left out.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from lyapswitch.sweeps.analysis.thresholds import WITHIN
from lyapswitch.sweeps.config import ACTIVATIONS, Config, grid
from lyapswitch.sweeps.data import Data, load_data
from lyapswitch.sweeps.events import labelled
from lyapswitch.sweeps.predictors import SAFETY, Pilots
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


def measure(name: str, task: Task, rule: str) -> dict[str, Any]:
    pilots = Pilots(lambda: task.model(SEED), task.loss, lambda: task.batches(SEED), rule)
    rates = {"untrained": pilots.untrained, "twin": pilots.twin(task.steps).rate, "probe": pilots.probe().rate}
    return {"task": name, "rule": rule, **rates, **collapse(task, rule)._asdict()}


def report(table: pd.DataFrame) -> None:
    table = table.assign(collapse=np.sqrt(table["below"] * table["above"]), family=table["task"].str.extract(r"(\w+)"))
    ratios = {name: table[name] / table["collapse"] for name in ("untrained", "twin", "probe")}
    for name in ("untrained", "twin"):
        others = [(table["rule"] == row.rule) & (table["family"] != row.family) for row in table.itertuples()]
        ratios[f"{name}, scaled"] = ratios[name] / [ratios[name][rows].median() for rows in others]
    off = np.exp(np.log(found := pd.DataFrame(ratios)).abs())
    scores = {"cases": found.count(), "within 20%": ((found - 1).abs() <= WITHIN).sum(), "median off": off.median()}
    print(pd.DataFrame(scores | {"worst off": off.max()}).round(2), end="\n\n")
    print("Collapse over the twin's threshold", (1 / found["twin"]).groupby(table["rule"]).median().round(2), sep="\n")
    safe = SAFETY * table["probe"]
    table = table.assign(under=safe < table["below"], times=table["collapse"] / safe)
    summary = pd.concat([table, table.assign(rule="all")]).groupby("rule", sort=False)
    print("\nThe safe rate", summary.agg({"under": ["size", "sum"], "times": ["min", "median"]}).round(2), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="the folder that holds MNIST/raw")
    parser.add_argument("--rows", type=Path, help="a file of JSON lines, to keep each case and to resume from")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    rows = list(map(json.loads, args.rows.read_text().splitlines())) if args.rows and args.rows.exists() else []
    for (name, task), rule in product(tasks(load_data(Config(), args.data)), ("sgd", "momentum", "adam")):
        if not any((row["task"], row["rule"]) == (name, rule) for row in rows):
            rows.append(measure(name, task, rule))
            print(rows[-1], flush=True)
            if args.rows:
                args.rows.write_text("".join(json.dumps(row) + "\n" for row in rows))
    report(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
