"""Benchmarks of the switched optimizer: python -m benchmarks.optimizer [PART ...] --data DIR."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from benchmarks.optimizer import cost, gpu, methods, shocks
from benchmarks.optimizer.bench import Bench, judge, show, with_error
from benchmarks.optimizer.held_out import HELD_OUT, SEEN, FineTuning
from benchmarks.optimizer.problems import PROBLEMS

TOO_HIGH = 1000.0
RATES = [*(float(f"{rate:.3g}") for rate in np.logspace(-4, 2, 13)), 1e3, 1e4, 1e5, 1e6]
RIVALS = ("Schedule-Free", "Adam, cosine")
NETWORKS = ("MLP", "CNN", "transformer")
TUNING_SEEDS = range(3)
MONITOR = ["floor", "mean V", "V > 1 %", "violations %", "uncovered %", "certified %"]


def problems(bench: Bench) -> None:
    """One setting against baselines tuned for each problem, with what the monitor saw."""
    rows, leads, monitor, floors = {}, {}, {}, []
    for problem in PROBLEMS:
        tuned = {method: bench.tune(problem, method, TUNING_SEEDS) for method in RIVALS}
        ours = bench.run(methods.trial, problem, "auto", TOO_HIGH)
        theirs = {method: bench.scores(problem, method, lr) for method, lr in tuned.items()}
        lead = ours.score - max(theirs.values(), key=pd.Series.mean)  # a seed fixes the start and the batches
        leads[problem] = lead.mean()
        rows[problem] = {
            "auto, lr 1000": with_error(ours.score),
            "lead": with_error(lead),
            **{method: with_error(scores) for method, scores in theirs.items()},
        }
        monitor[problem] = dict(ours[MONITOR].mean().round(2))
        floors += list(ours.floor)
    show(rows)
    show(monitor)
    close = sum(lead >= -0.1 for lead in leads.values())
    judge("within 0.1 point of the better rival, or above it, on nine problems", f"on {close}", close >= 9)
    judge("within a point of it at batch 1", f"{leads['batch 1']:+.2f}", leads["batch 1"] >= -1)
    judge("each run's last floor under 8", f"{min(floors):.1f} to {max(floors):.1f}", max(floors) < 8)


def held_out(bench: Bench) -> None:
    """Problems kept aside, then two that were not. The rivals are tuned on one seed.

    Fine-tuning is dear, so it has one seed and one rival.
    """
    for table in (HELD_OUT, SEEN):
        rows = {}
        for name, problem in table.items():
            dear = isinstance(problem, FineTuning)
            runs = dict.fromkeys(["auto"] if dear else ["auto", "preconditioned"], TOO_HIGH)
            runs |= {method: bench.tune(name, method, range(1)) for method in (["Adam, cosine"] if dear else RIVALS)}
            seeds, digits = range(1) if dear else bench.seeds, 1 if problem.sign > 0 else 3
            scores = {method: with_error(bench.scores(name, method, lr, seeds), digits) for method, lr in runs.items()}
            rows[name] = {"metric": problem.metric, "cosine's lr": runs["Adam, cosine"], **scores}
        show(rows)


def noise_free(bench: Bench) -> None:
    """The loss after 1,500 steps on Rosenbrock's function, in single precision."""
    rows = {}
    for start in ((-1.2, 1.0), (0.0, 0.0), (2.0, 2.0), (-3.0, -4.0)):
        w = torch.nn.Parameter(torch.tensor(start))
        optimizer, losses = methods.build("auto", [w], TOO_HIGH, 1500), []
        for _ in range(1500):
            optimizer.zero_grad()
            (loss := (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2).backward()
            optimizer.step()
            losses.append(loss.item())
        rows[str(start)] = {"last": f"{losses[-1]:.0e}", "worst of the last 300": f"{max(losses[-300:]):.0e}"}
    show(rows)


def steps(bench: Bench) -> None:
    """The steps and CPU seconds in which the seeds' mean accuracy first reaches tuned Adam's final one."""
    rows, needed, floors = {}, {}, []
    for problem in NETWORKS:
        adam = bench.run(methods.trial, problem, "Adam", bench.tune(problem, "Adam", TUNING_SEEDS))
        cosine = bench.scores(problem, "Adam, cosine", bench.tune(problem, "Adam, cosine", TUNING_SEEDS))
        rows[problem, "Adam"] = {"final": with_error(adam.score), "seconds": round(adam.seconds.mean(), 2)}
        for method in ("auto", "no deflation", "preconditioned", "always eigenbasis"):
            runs = bench.run(methods.curve, problem, method, TOO_HIGH)
            scores, times = np.mean(list(runs.scores), axis=0), np.mean(list(runs.times), axis=0)
            row = rows[problem, method] = {"final": with_error(runs.score), "seconds": round(times[-1], 2)}
            for name, level in (("Adam", adam.score.mean()), ("cosine", cosine.mean())):
                first = np.append(scores >= level, True).argmax()
                count = (first + 1) * PROBLEMS[problem].steps // len(scores) if first < len(scores) else np.inf
                row |= {f"steps to {name}": count, f"seconds to {name}": np.append(times, np.inf)[first].round(2)}
            if method == "preconditioned":
                row |= dict(runs[["deflated %", "floor"]].mean().round(1))
                floors += list(runs.floor)
                needed |= {(problem, name): row[f"steps to {name}"] for name in ("Adam", "cosine")}
    show(rows)
    for (problem, name), count in needed.items():
        half = PROBLEMS[problem].steps // 2
        judge(f"preconditioned reaches tuned {name} in {half} steps, {problem}", f"{count} steps", count <= half)
    judge("each of its runs' last floor under 8", f"{min(floors):.1f} to {max(floors):.1f}", max(floors) < 8)


def rates(bench: Bench) -> None:
    """The MLP's accuracy against the rate, on one seed. A baseline is followed until it has collapsed twice."""
    curves: dict[str, dict[float, float]] = {}
    for method in ("auto", "Adam", "Schedule-Free"):
        curve = curves[method] = {}
        for lr in RATES:
            curve[lr] = bench.scores("MLP", method, lr, range(1)).mean()
            if method != "auto" and max(curve.values()) > 90 and max(list(curve.values())[-2:]) < 70:
                break
    table = pd.DataFrame(curves)
    level = bench.scores("MLP", "Adam", bench.tune("MLP", "Adam")).mean() - 1
    _plot_rates(table, level, bench.out / "optimizer-rates.png")
    good = {method: table.index[table[method] >= level] for method in table}
    show(table.round(2))
    show({m: {"from": lrs.min(), "to": lrs.max(), "best": round(table[m].max(), 2)} for m, lrs in good.items()})
    worst = table.auto[table.index >= 1e-3].min()
    judge("within a point of tuned Adam at every rate from 0.001 up", f"{worst - level - 1:+.2f}", worst >= level)


def _plot_rates(table: pd.DataFrame, level: float, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for method, marker in zip(table, "osD", strict=True):
        axes.plot(table[method], marker=marker, markersize=4, linewidth=2.5 if method == "auto" else 1, label=method)
    axes.axhline(level, color="grey", linestyle=":", label="tuned Adam less a point")
    axes.set(xscale="log", ylim=(90, 98), xlabel="lr", ylabel="test accuracy, %", title="MNIST MLP after 1,000 steps")
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


def rules(bench: Bench) -> None:
    """The Lyapunov choice against simpler rules, in steady training and after shocks."""
    runs = {(s, rule): bench.run(shocks.trial, s, rule) for s in shocks.SCENARIOS for rule in shocks.RULES}
    show({key: {name: with_error(run[name]) for name in run} for key, run in runs.items()})
    lost = runs["steady", "auto"].accuracy.mean() - runs["corrupt batches", "auto"].accuracy.mean()
    judge("corrupt batches cost under half a point", f"{lost:.2f}", lost < 0.5)


def costs(bench: Bench) -> None:
    """Never cached. The first row also pays for loading the kernels and compiling the SDP, once in a process."""
    first = cost.trial(bench.data, "MLP", 0)
    rows = {(model, seed): cost.trial(bench.data, model, seed) for model in cost.MODELS for seed in bench.seeds}
    table = pd.DataFrame.from_dict({("first MLP", 0): first, **rows}, orient="index")
    show(table.round(3))
    for model in cost.MODELS:
        ratio = table.time_ratio[model].mean()
        judge(f"a step in 1.1 times Adam's time, {model}", f"{ratio:.2f}", ratio <= 1.1)


def gpu_costs(bench: Bench) -> None:
    """Never cached."""
    if not torch.cuda.is_available():
        print("There is no GPU.")
        return
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    show({(name, method): gpu.trial(name, method) for name in gpu.WORKLOADS for method in gpu.OPTIMIZERS})


PARTS = {part.__name__: part for part in (problems, steps, rules, costs, gpu_costs, held_out, noise_free, rates)}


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
    warnings.filterwarnings("ignore", "Detected call of `lr_scheduler")  # a step hook runs it, after the step
    bench = Bench(arguments.data, arguments.out, arguments.seeds)
    for name, part in PARTS.items():
        if name in (arguments.parts or PARTS):
            print(f"\n{name}", flush=True)
            part(bench)


if __name__ == "__main__":
    main()
