"""Systems of many states against their targets: `python benchmarks/large.py [WORD]` for rows with that word.

`python benchmarks/large.py --actors` times networks on one actor and on two, which needs two idle cores.
"""

import functools
import itertools
import resource
import sys
import time

import numpy as np
from loopback import loopback_only
from networks import building, grid, linear, pipe, platoon, rod

import lyapswitch as ls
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


# Each row: its name, its problem, the seconds allowed, and a measure of the certificate with the least allowed.
ROWS = [
    ("building30", functools.partial(example, "building30"), 2, None, 0),
    ("three dense modes of 100 states", functools.partial(dense_modes, 100, 3), 60, None, 0),
    ("one dense mode of 500 states", functools.partial(one_mode, 500, -1e-3), 10, None, 0),
    ("one dense mode of 500 states, unstable", functools.partial(one_mode, 500, 1e-3), 10, None, 0),
    ("the least dwell time in 32 states", functools.partial(springs, 16), 60, lambda found: found.dwell, 0),
    ("five_machines: share", functools.partial(example, "five_machines"), 60, share, 0.02),
    ("cascade10: share", functools.partial(example, "cascade10"), 10, share, 0.5),
    ("vanderpol20_density3: volume", functools.partial(example, "vanderpol20_density3"), 40, lambda c: c.volume, 1.2e8),
    ("vanderpol100: least slice", functools.partial(example, "vanderpol100"), 120, least_slice, 4),
    ("chain8, with a network", functools.partial(ls.load, "chain8"), 5, None, 0),
    ("a chain of ten, with a network", functools.partial(chain, 5), 300, None, 0),
    *(
        (f"{2 * k} states of oscillators", functools.partial(oscillators, k), 600, least_slice, 0)
        for k in (10, 25, 50, 100)
    ),
    ("untuned: a grid of ten machines", functools.partial(grid, 10), 60, share, 0),
    ("untuned: a grid of twenty machines", functools.partial(grid, 20), 60, share, 0),
    ("untuned: a platoon of four", functools.partial(platoon, 4), 60, share, 0),
    ("untuned: a building of 25 rooms", functools.partial(building, 25), 60, share, 0),
    ("untuned: a rod of 200 cells", functools.partial(rod, 200), 60, share, 0),
    ("untuned: two modes of 1,000 states", functools.partial(pipe, 1000), 60, None, 0),
]


def main(word=""):
    ls.certify(ls.load("pendulum"), workers=0)  # loads the kernels
    print("| Problem | Verdict | Figure | Target | Wall s | CPU s | CPU s to check | Peak MB | Met |")
    print("|---" * 9 + "|")
    for name, make, seconds, measure, least in (row for row in ROWS if word in row[0]):
        wall, start = time.perf_counter(), time.process_time()
        result = ls.certify(make(), workers=0, candidate="neural" if "with a network" in name else "auto")
        wall, cpu, found = time.perf_counter() - wall, time.process_time() - start, result.certificate
        checked = found.check(workers=0).verdict == "certified" if found else result.verdict == "refuted"
        checking = time.process_time() - start - cpu
        figure = measure(found) if found and measure else None
        met = checked and cpu <= seconds and (figure or 0) >= least
        cells = [
            name,
            result.verdict,
            f"{figure:.4g}" if figure else "",
            f"{least:g} in {seconds} s" if least else f"{seconds} s",
        ]
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        cells += [f"{wall:.1f}", f"{cpu:.1f}", f"{checking:.2f}", str(memory), "yes" if met else "no"]
        print("| " + " | ".join(cells) + " |", flush=True)


def actors():
    ls.certify(ls.load("pendulum"), workers=0)
    print("| States | Actors | Verdict | Wall s | Of which verifying |\n|---|---|---|---|---|")
    for count, workers in itertools.product((10, 100), (0, 1, 2)):
        wall = time.perf_counter()
        result = ls.certify(oscillators(count), workers=workers)
        wall, verifying = time.perf_counter() - wall, sum(each.verify_seconds for each in result.rounds)
        print(f"| {2 * count} | {workers} | {result.verdict} | {wall:.1f} | {verifying:.1f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["--actors"]:
        with loopback_only():
            actors()
    else:
        main(*sys.argv[1:2])
