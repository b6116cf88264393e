"""Times each feature through Python, the command line and a Ray job, on a small input and on one ten times the size.

python -m benchmarks.interfaces [--no-jobs] [--only TEXT ...]
"""

import argparse
import gc
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from benchmarks.loopback import loopback_only

import lyapswitch as ls

BIN = Path(sys.executable).parent
STEPS = 200  # of the optimizer


class Feature(NamedTuple):
    """`command` holds the arguments of `lyapswitch`, and `job` those of `python`. OUT stands for a new folder."""

    name: str
    call: Callable[[], object] | None = None
    command: Sequence[object] = ()
    job: Sequence[object] = ()


OUT = object()


def ring(modes: int, guards: int = 0, terms: int = 0) -> dict[str, Any]:
    """Pendulums of several dampings, with thin guards between them and a long sum of small forces."""
    forces = "".join(f" + sin({1 + k / terms:.4f}*s)/{(-1) ** k * 20 * terms}" for k in range(terms))
    switches = [
        {
            "from": f"m{k % modes}",
            "to": f"m{(k + 1 + k // modes) % modes}",
            "when": f"{low:.3f} <= s <= {low + 0.02:.3f}",
        }
        for k in range(guards)
        for low in [(-1) ** k * (1 + 1.5 * k / guards)]
    ]
    return {
        "states": ["s", "v"],
        "domain": {"ball": 3},
        "modes": {f"m{k}": {"dynamics": ["v", f"-sin(s) - {0.2 + k / 50:.2f}*v{forces}"]} for k in range(modes)},
        "switching": switches,
    }


def maps(modes: int) -> dict[str, Any]:
    """Linear maps under arbitrary switching, which have no quadratic in common: every pair of modes is a switch."""
    pair = np.array([[[-1, -1], [-4, 0]], [[3, 3], [-2, 1]]]) / 3.95
    matrices = {f"m{k}": {"A": (pair[k % 2] * (1 - k / 500)).round(4).tolist()} for k in range(modes)}
    return {
        "time": "discrete",
        "states": ["x", "y"],
        "domain": {"ball": 1},
        "modes": matrices,
        "switching": "arbitrary",
    }


PROBLEMS = {
    "2 modes, 2 guards": ring(2, 2),
    "20 modes, 100 guards": ring(20, 100),
    "2 maps, any switch": maps(2),
    "20 maps, any switch": maps(20),
    "expressions of 30 terms": ring(2, 2, 30),
    "expressions of 300 terms": ring(2, 2, 300),
}


def saved(folder: Path, keys: dict[str, Any]) -> Path:
    file = Path(tempfile.mkdtemp(dir=folder), "input.yaml")
    file.write_text(yaml.safe_dump(keys))
    return file


def proofs(folder: Path) -> Iterator[Feature]:
    for name, keys in PROBLEMS.items():
        file = saved(folder, keys)
        ls.certify(problem := ls.load(file)).certificate.save(proof := file.with_suffix(".json"))
        command = [file, "--out", OUT]
        certify, check = (lambda f=file: ls.certify(ls.load(f))), (lambda f=proof: ls.Certificate.load(f).check())
        yield Feature(f"certify, {name}", certify, ["certify", *command], ["jobs/certify.py", *command])
        yield Feature(f"check, {name}", check, ["check", proof], ["jobs/certify.py", "check", proof])
        yield Feature(f"export, {name}", command=["export", proof])
        yield Feature(f"simulate, {name}", partial(ls.simulate, problem, [0.5, 0.5], duration=100))
    for count in (40, 400):
        values = {"m": np.linspace(1, 2, count)}
        survey = partial(ls.survey, ls.load("pendulum"), tempfile.mkdtemp(dir=folder), values)
        command = ["survey", "pendulum", f"--vary=m=1:2:{count}", "--out", OUT]
        yield Feature(f"survey, {count} points", survey, command, ["jobs/certify.py", *command])


def bowl(activation: Any, width: int) -> Any:
    """Pairs of neurons that face each other, round the circle. Their sum is nearly |x|²."""
    import torch

    network = torch.nn.Sequential(torch.nn.Linear(2, width), activation, torch.nn.Linear(width, 1))
    angles = 2 * torch.pi * torch.arange(width) / width
    network[0].weight.data = torch.stack([angles.cos(), angles.sin()], dim=1) / 2
    network[0].bias.data.fill_(-0.6)
    network[2].weight.data.fill_(1.0)
    return network


def train(tensors: int) -> None:
    import torch

    from lyapswitch.optim import SwitchedOptimizer

    weights = [torch.randn(4096, requires_grad=True) for _ in range(tensors)]
    optimizer, noise = SwitchedOptimizer(weights), torch.randn(STEPS + tensors, 4096)
    for step in range(STEPS):
        for k, weight in enumerate(weights):
            weight.grad = noise[step + k]
        optimizer.step()


def networks(folder: Path) -> Iterator[Feature]:
    import torch

    def verify(network: Any) -> None:
        assert ls.verify(spiral, {"only": network}).verdict == "holds"

    spiral = ls.Problem(states=["x", "y"], domain={"ball": 1}, modes={"only": {"dynamics": ["y - x", "-sin(x) - y"]}})
    verify(bowl(torch.nn.Tanh(), 8))
    for activation in (torch.nn.Tanh, torch.nn.GELU):
        for width in (16, 160):
            yield Feature(f"verify, {width} {activation.__name__} neurons", partial(verify, bowl(activation(), width)))
    train(1)
    for tensors in (20, 200):
        yield Feature(f"optimizer, {STEPS} steps of {tensors} tensors", partial(train, tensors))


def studies(folder: Path) -> Iterator[Feature]:
    from lyapswitch.sweeps import run_study
    from lyapswitch.sweeps.analysis import Results
    from lyapswitch.sweeps.report import write_report

    for seeds in (1, 10):  # of seven methods at ten rates
        keys = {
            "dataset": "blobs",
            "hidden": 16,
            "steps": 260,
            "rates": np.logspace(-3, 1.5, 10).tolist(),
            "refine": [],
        }
        file = saved(folder, keys | {"seeds": seeds})
        out, command = file.with_suffix(""), [file, "--out", OUT]
        study = partial(run_study, file, out)
        yield Feature(f"sweep, {70 * seeds} trials", study, ["sweep", *command], ["jobs/sweep.py", *command])
        if out.exists():
            yield Feature(f"report, {70 * seeds} trials", lambda out=out: write_report(Results(out)), ["report", out])


def features(folder: Path) -> Iterator[Feature]:
    yield Feature("nothing (`--help`; an empty job)", None, ["--help"], ["-c", "pass"])
    for group in (proofs, networks, studies):
        yield from group(folder)


def seconds(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run(folder: Path, *command: object) -> None:
    arguments = [tempfile.mkdtemp(dir=folder) if part is OUT else str(part) for part in command]
    subprocess.run(arguments, check=True, capture_output=True)


@contextmanager
def cluster(folder: Path) -> Iterator[Callable[[Sequence[object]], float]]:
    """Gives a function that submits a job, and returns its length by Ray's record: the client looks only every 5 s."""
    import ray
    from ray.job_submission import JobSubmissionClient

    def submit(job: Sequence[object]) -> float:
        run(folder, BIN / "ray", "job", "submit", f"--address={url}", "--working-dir=.", "--", sys.executable, *job)
        jobs = [job for job in JobSubmissionClient(url).list_jobs() if job.submission_id]
        last = max(jobs, key=lambda job: job.start_time)
        return (last.end_time - last.start_time) / 1000

    with ray.init(
        include_dashboard=True, dashboard_host="127.0.0.1", resources={"TPU": 0}, log_to_driver=False
    ) as head:
        url = f"http://{head.dashboard_url}"
        submit(["-c", "pass"])
        yield submit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-jobs", action="store_true")
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="features whose names hold one")
    args = parser.parse_args()
    rows: dict[str, list[float | None]] = {}
    jobs = {}
    with loopback_only(), tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, call, command, job in features(folder):
            if any(text in name for text in args.only):
                shell = partial(run, folder, BIN / "lyapswitch", *command) if command else None
                rows[name] = [work and seconds(work) for work in (call, shell)] + [None]
                jobs |= {name: job} if job and not args.no_jobs else {}
        if jobs:
            with cluster(folder) as submit:
                for name, job in jobs.items():
                    rows[name][2] = submit(job)
    print("| Seconds | Python | Command line | Ray job |\n|---|---|---|---|")
    kinds = [name.partition(",")[0] for name in rows]
    for name in sorted(rows, key=lambda name: kinds.index(name.partition(",")[0])):
        print("|", " | ".join([name, *("" if value is None else f"{value:.3g}" for value in rows[name])]), "|")


if __name__ == "__main__":
    main()
