"""Regions of attraction and designed controllers against their targets, with default settings.

    python benchmarks/regions.py [NAME ...] [--seed N] [--timeout SECONDS] [--workers N]

Each volume is counted here, from uniform samples of a box round the region, and not taken from the certificate.
Runs from the region's rim are simulated, and must stay in the domain and end nearer the equilibrium than they began.
There are no actors unless `--workers` asks for some. The CPU time is this process's alone, and the memory is the peak
of the proportional set sizes of all the processes together, on Linux.
"""

import argparse
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import psutil

import lyapswitch as ls
from lyapswitch.checking.session import DEFAULT_TIMEOUT
from lyapswitch.core.questions.problem import EXAMPLES

SHARES = {"star": 0.20, "mixed_units": 0.25, "anti_windup": 0.55, "cartpole": 0.33, "quadrotor": 0.015}
VOLUMES = {  # with the seconds that are allowed
    "nlc_pendulum": (0, 1),
    "fossil_lorenz": (0, 1),
    "double_integrator": (620, 60),
    "pendulum_small": (2100, 60),
    "path_tracking_small": (170, 60),
    "discrete_pendulum_small": (450, 60),
    "discrete_path_tracking_small": (20, 60),
    "quadrotor2d": (0, 60),
    "cartpole": (610, 1200),
    "discrete_quadrotor2d": (90, 1200),
    "discrete_pvtol": (0.1, 300),
}
SAFETY = ("control_obstacle", "reach_avoid_control_obstacle", "stable_avoid_control")
NAMES = [*(f"engineering/{n}" for n in SHARES), *(f"control/{n}" for n in VOLUMES), *(f"safety/{n}" for n in SAFETY)]
SAMPLES, RUNS = 400_000, 5


def counted(certificate: ls.Certificate, mode: str) -> tuple[float, np.ndarray]:
    """The volume and some points of the region. A box that is too tight can only make the volume smaller."""
    low, high = np.array(list(certificate.extent.values())).T
    low, high = low - 0.02 * (high - low), high + 0.02 * (high - low)
    points = np.random.default_rng(1).uniform(low, high, (SAMPLES, len(low)))
    inside = certificate.contains(mode, points)
    return float(inside.mean() * np.prod(high - low)), points[inside]


def well_behaved(certificate: ls.Certificate, mode: str, points: np.ndarray) -> int:
    """How many of the runs from the rim stay in the region, and converge if that is claimed."""
    system, good = certificate.problem.system, 0
    for start in points[np.argsort(-certificate.value(mode, points))[100 : 100 + RUNS]]:
        duration = 20_000 if system.discrete else 300 if certificate.bound == 0 else certificate.time_bound or 1
        states = ls.simulate(certificate.problem, start, duration=duration).states
        if certificate.bound == 0:
            distances = np.linalg.norm((states - certificate.equilibrium) / system.domain.scale, axis=1)
            good += certificate.contains(mode, states).all() and distances[-1] < 0.2 * distances[0]
        else:
            good += certificate.contains(mode, states[system.domain.contains(states)]).all()
    return good


@contextmanager
def watching_memory() -> Iterator[list[int]]:
    """Yields a list, to which the bytes that this process and its descendants hold are added every two seconds."""
    samples, done, root = [], threading.Event(), psutil.Process()

    def watch() -> None:
        while not samples or not done.wait(2):
            total = 0
            for process in [root, *root.children(recursive=True)]:
                with suppress(psutil.Error):
                    memory = process.memory_full_info()
                    total += getattr(memory, "pss", memory.rss)
            samples.append(total)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


def row(name: str, seed: int, timeout: float, workers: int = 0) -> str:
    folder, stem = name.split("/")
    problem, start = ls.load(EXAMPLES / f"{name}.yaml"), time.process_time()
    with watching_memory() as memory:
        result = ls.certify(problem, seed=seed, timeout=timeout, workers=workers)
    cpu, domain, (mode,) = time.process_time() - start, problem.system.domain, problem.modes
    volume, points = counted(result.certificate, mode) if result.certificate else (0.0, np.zeros(0))
    runs = f"{well_behaved(result.certificate, mode, points)}/{RUNS}" if result.certificate else ""
    target, allowed = VOLUMES[stem] if folder == "control" else (0, 60)
    if folder == "engineering":
        whole = np.prod(2 * domain.scale) * (1 if domain.radius is None else np.pi / 4)  # the one ball is a disc
        volume, target, allowed = volume / whole, SHARES[stem], 10 if problem.system.n <= 3 else 60
    met = "yes" if volume > target and cpu <= allowed and not result.certificate.bound else "no"
    cells = [name, result.verdict, f"{volume:.4g}", f"{target:g} in {allowed} s", met, f"{cpu:.1f}"]
    return "| " + " | ".join([*cells, f"{result.seconds:.1f}", f"{max(memory) / 1e6:,.0f}", runs]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(NAMES)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT)
    parser.add_argument("--workers", type=int, default=0, help="Ray actors, beside which seeds race; default: 0")
    arguments = parser.parse_args()
    ls.certify(ls.load(EXAMPLES / "control/fossil_lorenz.yaml"), workers=0)  # loads the kernels
    print("| Problem | Verdict | Share or volume | Target | Met | CPU s | Wall s | MB | Runs |\n" + "|---" * 9 + "|")
    for name in arguments.names or NAMES:
        print(row(name, arguments.seed, arguments.timeout, arguments.workers), flush=True)


if __name__ == "__main__":
    main()
