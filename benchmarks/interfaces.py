"""Times each feature through Python, the command line and a Ray job, on a small input and on one ten times the size.

python -m benchmarks.interfaces [NAME ...] [--no-jobs] [--cpu] [--into PAGE]
"""

import argparse
import compileall
import gc
import importlib
import os
import pkgutil
import re
import shlex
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
import psutil
import yaml
from benchmarks import inputs
from benchmarks.loopback import loopback_only

import lyapswitch as ls

BIN = Path(sys.executable).parent
STEPS = 200  # of the optimizer
OUT = object()  # in a command, a new folder


class Feature(NamedTuple):
    """`command` holds the arguments of `lyapswitch`, which are also submitted as a job if `job` is set."""

    name: str
    call: Callable[[], object] | None = None
    command: Sequence[object] = ()
    job: bool = False


def saved(folder: Path, keys: inputs.Keys) -> Path:
    file = folder / "input.yaml"
    file.write_text(yaml.safe_dump(keys, sort_keys=False))
    return file


def certification(
    name: str, keys: inputs.Keys, folder: Path, function: str = "", job: bool = True
) -> Iterator[Feature]:
    """From the problem's file to its certificate, which is left in the folder."""
    file, results = saved(folder, keys), []
    candidate = dict.fromkeys(keys["modes"], function) if function else "auto"

    def call() -> None:
        results.append(ls.certify(ls.load(file), candidate=candidate))

    yield Feature(name, call, ["certify", file, "--out", OUT, *(["--function", function] if function else [])], job)
    assert results[0].verdict == "certified", results[0]
    results[0].certificate.save(folder / "certificate.json")


def check(folder: Path) -> None:
    assert ls.Certificate.load(folder).check().verdict == "certified"


def stability(folder: Path, scale: int) -> Iterator[Feature]:
    size = f"{2 * scale} modes and {10 * scale} guards"
    yield from certification(f"stability, {size}", inputs.ring(2 * scale, 10 * scale), folder)
    yield Feature(f"check, {size}", partial(check, folder), ["check", folder])
    yield Feature(f"report, {size}", None, ["report", folder], job=True)
    yield Feature(f"export to SMT-LIB, {size}", None, ["export", folder])
    yield Feature(f"simulate, {size}", partial(ls.simulate, ls.load(folder / "input.yaml"), [0.5, 0.5], duration=100))


def maps(folder: Path, scale: int) -> Iterator[Feature]:
    yield from certification(f"arbitrary switching, {2 * scale} maps", inputs.maps(2 * scale), folder, job=False)


def expressions(folder: Path, scale: int) -> Iterator[Feature]:
    yield from certification(f"long expressions, {30 * scale} terms", inputs.ring(2, 2, 30 * scale), folder, job=False)


def candidate(folder: Path, scale: int) -> Iterator[Feature]:
    keys, energy = inputs.ring(2 * scale, 10 * scale) | {"domain": {"ball": 2}}, "1 - cos(s) + v^2/2 + s*v/20"
    yield from certification(f"your own function, {2 * scale} modes", keys, folder, energy)


def ultimate(folder: Path, scale: int) -> Iterator[Feature]:
    yield from certification(f"ultimate bound, {2 * scale} modes", inputs.buffeted(2 * scale), folder)


def timers(folder: Path, scale: int) -> Iterator[Feature]:
    yield from certification(f"timers, {2 * scale} modes", inputs.rota(2 * scale), folder)


def safety(folder: Path, scale: int) -> Iterator[Feature]:
    yield from certification(f"reach and avoid, {2 * scale} obstacles", inputs.obstacles(2 * scale), folder)


def controller(folder: Path, scale: int) -> Iterator[Feature]:
    size = f"{8 * scale} neurons"
    yield from certification(f"ONNX controller, {size}", inputs.policy(8 * scale, folder), folder)

    def export() -> None:
        certificate = ls.Certificate.load(folder)
        for function in (certificate.function("m0"), certificate.controller("m0")):
            function.to_latex()
            function.to_torch()
            function.to_c()
            function.to_onnx(folder / "export.onnx")

    yield Feature(f"export to LaTeX and torch and C and ONNX, {size}", export)


def design(folder: Path, scale: int) -> Iterator[Feature]:
    yield from certification(f"controller design, {2 * scale} modes", inputs.arms(2 * scale), folder)


def region(folder: Path, scale: int) -> Iterator[Feature]:
    yield from certification(f"largest region, {2 * scale} modes", inputs.basin(2 * scale), folder)


def racing(folder: Path, scale: int) -> Iterator[Feature]:
    """The arm's input saturates in so wide a box, so its region is grown for long enough that seeds race."""
    wide = {"domain": {"box": {"q": [-3, 3], "w": [-8, 8]}}, "inputs": {"u": [-3, 3]}, "goal": "region"}
    yield from certification(f"design of the largest region, {2 * scale} modes", inputs.arms(2 * scale) | wide, folder)


def law(folder: Path, scale: int) -> Iterator[Feature]:
    yield from certification(f"switching law, {2 * scale} modes", inputs.converter(2 * scale), folder)


def matrices(folder: Path, scale: int) -> Iterator[Feature]:
    yield from certification(f"matrices from a file, {20 * scale} states", inputs.dense(20 * scale, folder), folder)
    yield Feature(f"check of matrices, {20 * scale} states", partial(check, folder), ["check", folder])


def subsystems(folder: Path, scale: int) -> Iterator[Feature]:
    yield from certification(f"subsystems, {14 * scale} states", inputs.lattice(14 * scale), folder)


def rate(folder: Path, scale: int) -> Iterator[Feature]:
    file = saved(folder, inputs.gaussian(2 * scale))

    def call() -> None:
        assert ls.growth_rate(ls.load(file)).certificate

    yield Feature(f"growth rate, {2 * scale} matrices", call, ["rate", file, "--out", OUT], job=True)


def survey(folder: Path, scale: int) -> Iterator[Feature]:
    call = partial(ls.survey, ls.load("pendulum"), folder, {"m": np.linspace(1, 2, 40 * scale)})
    command = ["survey", "pendulum", f"--vary=m=1:2:{40 * scale}", "--out", OUT]
    yield Feature(f"survey, {40 * scale} points", call, command, job=True)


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


def verify(folder: Path, scale: int) -> Iterator[Feature]:
    import torch

    def call(network: Any) -> None:
        assert ls.verify(spiral, {"only": network}).verdict == "holds"

    spiral = ls.Problem(states=["x", "y"], domain={"ball": 1}, modes={"only": {"dynamics": ["y - x", "-sin(x) - y"]}})
    call(bowl(torch.nn.Tanh(), 8))
    yield Feature(f"verify, {16 * scale} GELU neurons", partial(call, bowl(torch.nn.GELU(), 16 * scale)))


def optimizer(folder: Path, scale: int) -> Iterator[Feature]:
    train(1)
    yield Feature(f"optimizer, {STEPS} steps of {20 * scale} tensors", partial(train, 20 * scale))


def sweep(folder: Path, scale: int) -> Iterator[Feature]:
    """Seven methods at ten rates, for one seed or ten."""
    from lyapswitch.sweeps import run_study
    from lyapswitch.sweeps.analysis import Results
    from lyapswitch.sweeps.report import write_report

    rates, out = np.logspace(-3, 1.5, 10).tolist(), folder / "study"
    file = saved(folder, {"dataset": "blobs", "hidden": 16, "steps": 260, "rates": rates, "refine": [], "seeds": scale})
    yield Feature(f"sweep, {70 * scale} trials", partial(run_study, file, out), ["sweep", file, "--out", OUT], job=True)
    yield Feature(f"report of a sweep, {70 * scale} trials", lambda: write_report(Results(out)), ["report", out])


USUAL = [stability, candidate, region, ultimate, timers, safety, controller, design, law, matrices, subsystems, rate]
GROUPS = {group.__name__: group for group in [*USUAL, racing, maps, expressions, verify, optimizer, survey, sweep]}


def features(folder: Path, names: Sequence[str]) -> Iterator[Feature]:
    """Each must be run before the next is asked for, since it may leave a file that the next one reads."""
    yield Feature("start-up alone (`--version`)", None, ["--version"], job=True)
    for name in names:
        for scale in (1, 10):
            yield from GROUPS[name](Path(tempfile.mkdtemp(dir=folder)), scale)


def load_libraries() -> None:
    """So that Python's times are of the work alone, and commands find the bytecode that an installed copy has."""
    compileall.compile_dir(ls.__path__[0], quiet=1)
    for module in pkgutil.walk_packages(ls.__path__, "lyapswitch."):
        if module.name.split(".")[1] in ("synthesis", "importers", "exporters", "falsification"):
            importlib.import_module(module.name)
    ls.certify(ls.load("pendulum"))


def processor_time() -> float:
    """Of this process, and of its children that have ended."""
    return time.process_time() + os.times().children_user + os.times().children_system


def seconds(work: Callable[[], object], clock: Callable[[], float]) -> float:
    gc.collect()
    start = clock()
    work()
    return clock() - start


def spelled(folder: Path, command: Sequence[object]) -> list[str]:
    return [tempfile.mkdtemp(dir=folder) if part is OUT else str(part) for part in command]


def run(*command: object) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def cluster() -> Iterator[Callable[[Sequence[str]], float]]:
    """Gives a function that runs a command as a job, and returns its length by Ray's record."""
    import ray
    from ray.job_submission import JobStatus, JobSubmissionClient

    def submit(command: Sequence[str]) -> float:
        script = ["jobs/sweep.py", *command[1:]] if command[0] == "sweep" else ["jobs/certify.py", *command]
        name = client.submit_job(entrypoint=shlex.join([sys.executable, *script]), runtime_env={"working_dir": "."})
        while not (job := client.get_job_info(name)).status.is_terminal():
            time.sleep(0.2)
        assert job.status is JobStatus.SUCCEEDED, client.get_job_logs(name)
        return (job.end_time - job.start_time) / 1000

    settings = {"include_dashboard": True, "dashboard_host": "127.0.0.1", "log_to_driver": False}
    with ray.init("local", resources={"TPU": 0}, **settings) as head:
        client = JobSubmissionClient(f"http://{head.dashboard_url}")
        options = [f"--address={client.get_address()}", "--working-dir=."]
        run(BIN / "ray", "job", "submit", *options, "--", sys.executable, "jobs/certify.py", "--version")
        yield submit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=GROUPS, help="default: those before racing")
    parser.add_argument("--no-jobs", action="store_true")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine; jobs are in wall time")
    parser.add_argument("--into", type=Path, metavar="PAGE", help="replace the table in docs/benchmarks.md")
    args = parser.parse_args()
    clock = processor_time if args.cpu else time.perf_counter
    rows: dict[str, list[float | None]] = {}
    jobs = {}
    with loopback_only(), tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        load_libraries()
        for name, call, command, job in features(folder, args.names or [group.__name__ for group in USUAL]):
            shell = partial(run, BIN / "lyapswitch", *spelled(folder, command)) if command else None
            rows[name] = [seconds(work, clock) if work else None for work in (call, shell)] + [None]
            print(line(name, rows[name]), file=sys.stderr)
            if job and not args.no_jobs:
                jobs[name] = spelled(folder, command)
        if jobs:
            with cluster() as submit:
                for name, command in jobs.items():
                    rows[name][2] = submit(command)
                    print(line(name, rows[name]), file=sys.stderr)
    print(text := table(rows, args.cpu))
    if args.into:
        marked = r"(?s)(?<=<!-- interfaces -->\n).*?(?=\n<!-- /interfaces -->)"
        args.into.write_text(re.sub(marked, text, args.into.read_text("utf-8")), "utf-8")


def table(rows: dict[str, list[float | None]], cpu: bool) -> str:
    """The two sizes of each feature stand together."""
    kinds = [name.partition(",")[0] for name in rows]
    lines = [line(name, rows[name]) for name in sorted(rows, key=lambda name: kinds.index(name.partition(",")[0]))]
    heading = f"| {'CPU seconds' if cpu else 'Seconds'} | Python | Command line | Ray job |\n|---|---|---|---|"
    return "\n".join([heading, *lines, "", f"The load average was {psutil.getloadavg()[1]:.1f}."])


def line(name: str, times: Sequence[float | None]) -> str:
    return f"| {' | '.join([name, *('' if value is None else f'{value:.3g}' for value in times)])} |"


if __name__ == "__main__":
    main()
