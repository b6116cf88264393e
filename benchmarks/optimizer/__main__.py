"""Benchmarks of the switched optimizer: python -m benchmarks.optimizer [PART ...] --data DIR."""

from __future__ import annotations

import argparse
import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from benchmarks.optimizer import cost, methods, shocks
from benchmarks.optimizer.problems import PROBLEMS

import lyapswitch.optim

TOO_HIGH = 1000.0
RATES = [*(float(f"{rate:.3g}") for rate in np.logspace(-4, 2, 13)), 1e3, 1e4, 1e5, 1e6]


class Bench:
    """Runs trials, and keeps their results so that a second run repeats only those whose code has changed."""

    def __init__(self, data: Path, out: Path, seeds: int) -> None:
        self.data, self.out, self.seeds = data, out, range(seeds)
        out.mkdir(parents=True, exist_ok=True)
        self._file = out / "trials.jsonl"
        self._done = dict(map(json.loads, self._file.read_text().splitlines())) if self._file.exists() else {}
        sources = sorted(Path(lyapswitch.optim.__file__).parent.glob("*.py"))
        self._version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]

    def run(
        self, trial: Callable[..., dict[str, float]], *arguments: object, seeds: range | None = None
    ) -> pd.DataFrame:
        """A row a seed."""
        version = "" if arguments[1] in methods.START else self._version
        rows = []
        for seed in seeds or self.seeds:
            key = json.dumps([trial.__module__, *arguments, seed, version])
            if key not in self._done:
                self._done[key] = trial(self.data, *arguments, seed)
                with self._file.open("a") as file:
                    print(json.dumps([key, self._done[key]]), file=file)
            rows.append(self._done[key])
        return pd.DataFrame(rows)

    def tune(self, problem: str, method: str) -> float:
        """Climb by factors of two to the best test accuracy: over all seeds for Adam, on the first for the others."""
        seeds = self.seeds if method == "Adam" else range(1)
        lr = methods.START[method]
        while True:
            near = (lr, lr / 2, lr * 2)
            best = max(near, key=lambda x: self.run(methods.trial, problem, method, x, seeds=seeds).accuracy.mean())
            if best == lr:
                return lr
            lr = best


def _with_error(values: pd.Series, digits: int = 2) -> str:
    return f"{values.mean():.{digits}f} ± {values.sem():.{digits}f}"


def problems(bench: Bench) -> pd.DataFrame:
    """One setting against baselines tuned for each problem, with what the monitor saw."""
    rows = {}
    for problem in PROBLEMS:
        tuned = {method: bench.tune(problem, method) for method in methods.START}
        high = bench.run(methods.trial, problem, "switched", TOO_HIGH)
        rows[problem] = {
            "switched, lr 1000": _with_error(high.accuracy),
            "switched, Adam's lr": _with_error(bench.run(methods.trial, problem, "switched", tuned["Adam"]).accuracy),
            **{name: _with_error(bench.run(methods.trial, problem, name, lr).accuracy) for name, lr in tuned.items()},
            "Adam's lr": tuned["Adam"],
            **high.drop(columns="accuracy").mean().round(3),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def rates(bench: Bench) -> pd.DataFrame:
    """The MLP's accuracy against the rate. A baseline is followed until it has collapsed at two rates in a row."""
    curves: dict[str, dict[float, float]] = {}
    for method in ("switched", *methods.START):
        curve = curves[method] = {}
        for lr in RATES:
            curve[lr] = bench.run(methods.trial, "MLP", method, lr).accuracy.mean()
            if method != "switched" and max(curve.values()) > 90 and max(list(curve.values())[-2:]) < 70:
                break
    table = pd.DataFrame(curves)
    level = bench.run(methods.trial, "MLP", "Adam", bench.tune("MLP", "Adam")).accuracy.mean() - 1
    _plot_rates(table, level, bench.out / "optimizer-rates.png")
    good = {method: table.index[table[method] >= level] for method in table}
    print(table.round(2).to_string())
    return pd.DataFrame(
        {"best": table[m].max(), "from": lrs.min(), "to": lrs.max(), "decades": np.log10(lrs.max() / lrs.min())}
        for m, lrs in good.items()
    ).set_axis(list(good))


def _plot_rates(table: pd.DataFrame, level: float, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for method, marker in zip(table, "osD^v", strict=True):
        axes.plot(
            table[method], marker=marker, markersize=4, linewidth=2.5 if method == "switched" else 1, label=method
        )
    axes.axhline(level, color="grey", linestyle=":", label="tuned Adam less a point")
    axes.set(xscale="log", ylim=(88, 98), xlabel="lr", ylabel="test accuracy, %", title="MNIST MLP after 1,000 steps")
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


def rules(bench: Bench) -> pd.DataFrame:
    """The Lyapunov choice against simpler rules, over twice as many seeds because the differences are small."""
    rows = {}
    for rule in (*shocks.RULES, "Adam"):
        for scenario in shocks.SCENARIOS:
            runs = bench.run(shocks.trial, scenario, rule, seeds=range(2 * len(bench.seeds)))
            rows[scenario, rule] = {name: _with_error(runs[name], 2 if name == "accuracy" else 3) for name in runs}
    return pd.DataFrame.from_dict(rows, orient="index").sort_index(level=0, sort_remaining=False)


def costs(bench: Bench) -> pd.DataFrame:
    """Never cached. The first MLP row also pays for compiling the SDP, which happens once in a process."""
    runs = [("MLP", -1), *((model, seed) for model in cost.MODELS for seed in bench.seeds)]
    rows = {(m, "first" if seed < 0 else seed): cost.trial(bench.data, m, abs(seed)) for m, seed in runs}
    return pd.DataFrame.from_dict(rows, orient="index").round(3)


PARTS = {part.__name__: part for part in (costs, problems, rates, rules)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.optimizer", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--data", type=Path, default=Path("data"), help="torchvision's folder for (Fashion-)MNIST")
    parser.add_argument("--out", type=Path, default=Path("results/optimizer"), help="for the trials and the figure")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    torch.set_num_threads(1)
    bench = Bench(arguments.data, arguments.out, arguments.seeds)
    for name, part in PARTS.items():
        if name in (arguments.parts or PARTS):
            print(f"\n{name}\n{part(bench).to_string()}", flush=True)


if __name__ == "__main__":
    main()
