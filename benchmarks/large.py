"""Systems of many states against their targets: `python benchmarks/large.py [WORDS]` for rows with one of them.

`python benchmarks/large.py --actors` times a network on one actor and on two, which needs two idle cores.
"""

import math
import resource
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import networks
import numpy as np
import psutil
import transients
from loopback import loopback_only
from networks import linear
from scipy import linalg

import lyapswitch as ls
from lyapswitch.core.questions.large.flowpipes import flowpipe
from lyapswitch.core.questions.problem import EXAMPLES


def example(name):
    return ls.load(EXAMPLES / "large" / f"{name}.yaml")


def dense_modes(n, count):
    """Modes with a common quadratic that decays slowly, and that no Lyapunov equation gives."""
    random = np.random.default_rng(0)
    root, *parts = random.standard_normal((1 + 2 * count, n, n)) / np.sqrt(n)
    fields = [S - S.T - D[:, : n // 2] @ D[:, : n // 2].T for S, D in zip(parts[::2], parts[1::2], strict=True)]
    return linear([np.linalg.solve(root @ root.T + 0.05 * np.eye(n), field - 1e-3 * np.eye(n)) for field in fields])


def one_mode(n, growth):
    matrix = np.random.default_rng(0).standard_normal((n, n)) / np.sqrt(n)
    return linear([matrix + (growth - np.linalg.eigvals(matrix).real.max()) * np.eye(n)])


def springs(count):
    """A row of oscillators whose stiffness switches."""
    coupling = 0.01 * np.kron(np.eye(count, k=1), [[0, 0], [1, 0]])
    return linear([np.kron(np.eye(count), [[0, 1], [-k, -0.5]]) + coupling for k in (1, 6)], dwell="minimize")


def sampled(count):
    """A row of unstable plants, whose inputs are held between samples that come 0.1 to 0.5 apart."""
    one, states = np.eye(count), [f"x{i}" for i in range(2 * count)]
    hold = {"A": linalg.block_diag(0.1 * (one + np.eye(count, k=1)), 0 * one) + np.eye(2 * count, k=count)}
    sample = {"from": "hold", "to": "hold", "reset": {f"x{count + i}": f"-x{i}" for i in range(count)}}
    modes = {"hold": hold | {"dwell": [0.1, 0.5]}}
    return ls.Problem(states=states, domain={"ball": 1}, modes=modes, switching=[sample])


def oscillators(count):
    """Van der Pol oscillators in reversed time, each disturbed by two others."""
    random, dynamics, box = np.random.default_rng(0), {}, {}
    for i in range(count):
        others = (i + 1 + random.choice(count - 1, 2, replace=False)) % count
        pushes = "".join(f" + ({random.uniform(-0.1, 0.1):.2f})*x{i}*y{j}" for j in others)
        dynamics |= {f"x{i}": f"-y{i}", f"y{i}": f"x{i} - {random.uniform(0.5, 2.5):.2f}*(1 - x{i}^2)*y{i}{pushes}"}
        box |= {f"x{i}": [-2.5, 2.5], f"y{i}": [-5.5, 5.5]}
    return ls.Problem(states=list(box), domain={"box": box}, goal="region", modes={"m": {"dynamics": dynamics}})


def chain(count):
    """The example `chain8`, with that many pendulums."""

    def mode(damping):
        dynamics = {}
        for i in range(count):
            springs = "".join(f" + 0.5*(s{j} - s{i})" for j in (i - 1, i + 1) if 0 <= j < count)
            dynamics |= {f"s{i}": f"v{i}", f"v{i}": f"-sin(s{i}) - {damping}*v{i}{springs}"}
        return {"dynamics": dynamics}

    modes = {"light": mode(0.8), "heavy": mode(1.6)}
    return ls.load("chain8").replace(states=list(modes["light"]["dynamics"]), modes=modes)


def least_slice(certificate):
    return min(getattr(certificate, "slices", {"": 0.0}).values())


def share(certificate):
    return certificate.share


def side(certificate):
    """The side of a cube of the region's volume, if the domain were a cube of side 1."""
    return math.exp(certificate.log_share / certificate.system.n)


def share_after_the_trip(certificate):
    """Zero unless the region holds the angles before the trip, at zero speed."""
    return certificate.share * certificate.contains(next(iter(certificate.system.modes)), BEFORE_THE_TRIP).item()


class Row(NamedTuple):
    """`measure` takes a figure from the certificate, which must be `least` or more."""

    name: str
    make: Callable[[], ls.Problem]
    seconds: float = 60
    measure: Callable | None = None
    least: float = 0
    verdict: str = "certified"


MOST_MEGABYTES = 2048
BEFORE_THE_TRIP = [[0.501, 0.421, 0.356, 0.312, 0.328, 0, 0, 0, 0, 0]]
SIZES = (20, 50, 100, 200)  # of the networks whose time should grow about linearly
ROWS = [
    Row("building30", partial(example, "building30"), 2),
    Row("three dense modes of 100 states", partial(dense_modes, 100, 3)),
    Row("one dense mode of 500 states", partial(one_mode, 500, -1e-3), 10),
    Row("one dense mode of 500 states, unstable", partial(one_mode, 500, 1e-3), 10, verdict="refuted"),
    Row("the least dwell time in 32 states", partial(springs, 16), 60, lambda found: found.dwell),
    Row("a timer in 32 states", partial(sampled, 16)),
    Row("five_machines: share", partial(example, "five_machines"), 60, share_after_the_trip, 0.02),
    Row("cascade10: share", partial(example, "cascade10"), 10, share, 0.5),
    Row("vanderpol20_density3: volume", partial(example, "vanderpol20_density3"), 40, lambda c: c.volume, 1.2e8),
    Row("vanderpol100: least slice", partial(example, "vanderpol100"), 120, least_slice, 4),
    Row("chain8, with a network", partial(ls.load, "chain8"), 5),
    Row("a chain of ten, with a network", partial(chain, 5), 300),
    *(Row(f"{n} states of oscillators", partial(oscillators, n // 2), 600, least_slice) for n in SIZES),
    Row("two modes of 1,000 states", partial(networks.pipe, 1000)),
    Row("side: a grid of ten machines", partial(networks.grid, 10), 60, side),
    Row("side: a grid of twenty machines", partial(networks.grid, 20), 150, side),
    Row("side: a platoon of four", partial(networks.platoon, 4), 60, side),
    Row("side: a platoon of twenty", partial(networks.platoon, 20), 60, side),
    Row("side: a convoy of 17", partial(networks.convoy, 17), 150, side),
    Row("side: a building of 25 rooms", partial(networks.building, 25), 60, side),
    Row("side: a rod of 200 cells", partial(networks.rod, 200), 60, side),
    Row("side: a plate of 49 cells", partial(networks.plate, 7), 60, side),
    Row("side: a microgrid of 36 inverters", partial(networks.microgrid, 36), 60, side),
    Row("side: a freeway of 40 cells", partial(networks.freeway, 40), 60, side),
    Row("side: a canal of 50 pools", partial(networks.canal, 50), 60, side),
    Row("side: twenty genes", partial(networks.genes, 20), 60, side),
    Row("side: a fishery of 40 patches", partial(networks.fishery, 40), 60, side),
    Row("side: twenty pathways", partial(networks.metabolism, 20), 60, side),
    Row("side: an epidemic in 50 towns", partial(networks.epidemic, 50, 0.99), 60, side),
    Row("an epidemic in 50 towns, unstable", partial(networks.epidemic, 50, 1.01), verdict="refuted"),
    Row("side: a reservoir of 40 neurons", partial(networks.reservoir, 40, 0.8), 60, side),
    Row("a reservoir of 40 neurons, unstable", partial(networks.reservoir, 40, 1.01), verdict="refuted"),
    Row("flowpipe: Laub-Loomis, radius 0.01", partial(transients.laub_loomis, 0.01, 4.5)),
    Row("flowpipe: Laub-Loomis, radius 0.1", partial(transients.laub_loomis, 0.1, 5)),
    Row("flowpipe: coupled oscillators", transients.coupled_oscillators),
    Row("flowpipe: five machines after a fault", partial(transients.after_a_fault, 5)),
    Row("flowpipe: twenty machines after a fault", partial(transients.after_a_fault, 20)),
]


def timed(work):
    """What it returns, and its CPU seconds."""
    start = time.process_time()
    return work(), time.process_time() - start


def report(row):
    """Print its line of the table. Returns the CPU seconds to read and certify it."""
    wall, candidate = time.perf_counter(), "neural" if "with a network" in row.name else "auto"
    problem, reading = timed(row.make)
    result, certifying = timed(partial(ls.certify, problem, workers=0, candidate=candidate))
    wall, cpu, found = time.perf_counter() - wall, reading + certifying, result.certificate
    flowpipe.cache_clear()  # the check, of a copy, then reuses nothing of the search
    checked, checking = timed(lambda: found is None or bool(replace(found).check(workers=0)))
    drawing = f"{timed(result.plot)[1]:.1f}" if problem.system.n >= 100 and found else ""
    figure = row.measure(found) if found and row.measure else 0
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    met = result.verdict == row.verdict and checked and cpu <= row.seconds and figure >= row.least
    target = f"{row.least:g} in {row.seconds} s" if row.least else f"{row.seconds} s"
    cells = [row.name, result.verdict, f"{figure:.4g}" if figure else "", target, f"{wall:.1f}", f"{cpu:.1f}"]
    cells += [f"{reading:.1f}", f"{checking:.2f}", drawing, str(memory)]
    print("|", " | ".join(cells), "|", "yes" if met and memory <= MOST_MEGABYTES else "no", "|", flush=True)
    return cpu


def main(*words):
    ls.certify(ls.load("pendulum"), workers=0).plot()  # loads the kernels and the libraries
    print("| Problem | Verdict | Figure | Target | Wall s | CPU s | Reading | Check | Picture | Peak MB | Met |")
    print("|---" * 11 + "|")
    seconds = {row.name: report(row) for row in ROWS if not words or any(word in row.name for word in words)}
    if rates := [f"{seconds[name] / n:.3f}" for n in SIZES if (name := f"{n} states of oscillators") in seconds]:
        print("\nCPU seconds for each state of oscillators:", ", ".join(rates))


def processor_seconds():
    """Of this process, and then of each actor that it has started."""
    found = [time.process_time()]
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name().startswith("ray::Searcher"):
                found.append(sum(process.cpu_times()[:2]))
    return np.array(found)


def on_actors(problem, workers):
    """Print the run's wall time and, for the stage that shapes the functions, the CPU time of each process too."""
    marks = {}

    def mark(line):
        for stage in ("shaping", "verifying"):
            if f": {stage}" in line and line.endswith("subsystems") and stage not in marks:
                marks[stage] = time.perf_counter(), processor_seconds()

    start = time.perf_counter()
    result = ls.certify(problem, workers=workers, progress=mark)
    (begun, before), (ended, after) = marks["shaping"], marks["verifying"]
    driver, *actors = after - np.pad(before, (0, len(after) - len(before)))
    cells = f"{least_slice(result.certificate):.4g} | {time.perf_counter() - start:.1f} | {ended - begun:.1f}"
    print(f"| {workers} | {cells} | {driver:.1f} | {', '.join(f'{each:.1f}' for each in actors)} |", flush=True)


def actors():
    ls.certify(ls.load("pendulum"), workers=0)
    print("| Actors | Least slice | Wall s | Of which shaping | Its CPU s here | On each actor |\n" + "|---" * 6 + "|")
    for workers in (0, 1, 2):
        on_actors(oscillators(SIZES[-1] // 2), workers)


if __name__ == "__main__":
    if sys.argv[1:] == ["--actors"]:
        with loopback_only():
            actors()
    else:
        main(*sys.argv[1:])
