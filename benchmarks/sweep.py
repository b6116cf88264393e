"""The sweep's speed.

python benchmarks/sweep.py throughput [--data DIR]      the same trials on the sweep and on a plain Tune script
python benchmarks/sweep.py study SWEEP_ARGUMENTS...     the wall time of `lyapswitch sweep`, and training's share of it
python benchmarks/sweep.py regimes DIR [--data DIR]     the studies in jobs/regimes, on one core with no Ray
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import psutil
from loopback import loopback_only

from lyapswitch.distributed.cluster import connect, cores

CORES = cores()
SMALL = {"methods": ["sgd", "adam"], "rates": [0.001, 0.01, 0.1, 1, 10], "seeds": 1, "refine": ["collapse"]}


@contextmanager
def timed() -> Iterator[dict[str, float]]:
    """Wall time, and the processor time of this process and all under it, sampled since Ray's are killed unreaped."""

    def sample() -> None:
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                used[process] = sum(process.cpu_times()[:2])

    def watch() -> None:
        while not done.wait(0.5):
            sample()

    used: dict[psutil.Process, float] = {}
    done, times = threading.Event(), {}
    sample()
    began, before = time.perf_counter(), sum(used.values())
    threading.Thread(target=watch, daemon=True).start()
    yield times
    done.set()
    sample()
    times.update(wall=time.perf_counter() - began, cpu=sum(used.values()) - before)


def plain_trial(config: dict[str, Any], tensors: Any, steps: int) -> dict[str, float]:
    """What one would write from Tune's tutorial, with the data already in memory."""
    import torch
    from torch import nn

    (method, lr), (inputs, targets, test_inputs, test_targets) = config["trial"], map(torch.from_numpy, tensors)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[method](model.parameters(), lr)
    for batch in torch.randint(len(inputs), (steps, 64)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs[batch]), targets[batch]).backward()
        optimizer.step()
    with torch.no_grad():
        return {"accuracy": (model(test_inputs).argmax(1) == test_targets).float().mean().item()}


def throughput(data: str | None) -> None:
    """Ray is up and the data loaded before any clock starts. The sweep's time includes its pilots, fits and files."""
    from ray import tune

    from lyapswitch.results.folder import Folder
    from lyapswitch.sweeps.config import read_config
    from lyapswitch.sweeps.plan import Plan
    from lyapswitch.sweeps.store import Store
    from lyapswitch.sweeps.task import load_task
    from lyapswitch.sweeps.tuning import run_plan

    config, measured = read_config(SMALL), {}
    task = load_task(config, data)
    with tempfile.TemporaryDirectory() as scratch, connect(), redirect_stdout(sys.stderr):
        with timed() as measured["lyapswitch"]:
            store = Store(Folder(scratch) / "sweep", config)
            store.begin(task.checksum(), task.data.chance)
            run_plan(Plan(store), task, patience=300)
            store.gather(finished=True)
        trials = [(method, row["lr"]) for method in config.methods for row in store.trials(method, 0)]
        for name, reuse in {"plain Tune": False, "plain Tune, reuse_actors=True": True}.items():
            with timed() as measured[name]:
                grid = tune.Tuner(
                    tune.with_parameters(plain_trial, tensors=list(vars(task.data).values()), steps=config.steps),
                    param_space={"trial": tune.grid_search(trials)},
                    tune_config=tune.TuneConfig(reuse_actors=reuse),
                    run_config=tune.RunConfig(storage_path=scratch, verbose=0),
                ).fit()
            if grid.errors:
                raise grid.errors[0]
    print(f"{len(trials)} trials of {config.steps} steps on {CORES} cores")
    ours = measured["lyapswitch"]
    for name, times in measured.items():
        print(
            f"{name:30} wall {times['wall']:6.1f} s ({times['wall'] / ours['wall']:.2f}x)"
            f"   processor {times['cpu']:6.1f} s ({times['cpu'] / ours['cpu']:.2f}x)"
        )


def study(arguments: list[str], out: str) -> None:
    with timed() as times:
        subprocess.run([sys.executable, "-m", "lyapswitch", "sweep", "--out", out, *arguments], check=True)
    from lyapswitch.sweeps.analysis import Results

    results = Results(out)
    training = results.trials["cpu_seconds"].sum() + results.predictions["cpu_seconds"].sum()
    print(f"{len(results.trials)} trials: wall {times['wall']:.0f} s, processor {times['cpu']:.0f} s")
    print(
        f"training and pilots {training:.0f} s: {training / times['cpu']:.0%} of the processor time used, "
        f"{training / (CORES * times['wall']):.0%} of what {CORES} cores offered"
    )


def regimes(out: Path, data: str | None) -> None:
    """`python analysis/regimes.py DIR` then gives their table and their figure."""
    import torch

    from lyapswitch.sweeps import run_study

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for config in sorted((Path(__file__).parents[1] / "jobs/regimes").glob("*.yaml")):
        began = time.process_time()
        trials = run_study(config, out / config.stem, data=data, workers=0).trials
        print(f"{config.stem}: {len(trials)} trials, processor {time.process_time() - began:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("throughput").add_argument("--data", help="the folder that holds MNIST/raw")
    commands.add_parser("study").add_argument("--out", help="a new folder, to keep the results")
    ladder = commands.add_parser("regimes")
    ladder.add_argument("out", type=Path, help="it gets a folder for each study")
    ladder.add_argument("--data", help="the folder that holds MNIST/raw")
    args, rest = parser.parse_known_args()
    with loopback_only(), tempfile.TemporaryDirectory() as scratch:
        if args.command == "study":
            if args.out and Path(args.out).exists():
                parser.error("--out must be new: a resumed study would not be timed whole")
            study(rest, args.out or scratch)
        elif args.command == "regimes":
            regimes(parser.parse_args().out, args.data)
        else:
            throughput(parser.parse_args().data)


if __name__ == "__main__":
    main()
