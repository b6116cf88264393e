"""Bounds on growth rates, against their targets: python benchmarks/rates.py [--timeout SECONDS]"""

import argparse
import time

import matrix_sets
import numpy as np
from networks import building, masses, platoon, rod

import lyapswitch as ls
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.reporting.rate import Rate
from lyapswitch.synthesis.rates import ellipsoids

TARGETS = {  # the widest gap, and the most seconds
    "ando_shih": (1e-6, 30),
    "pj08_4d": (1e-6, 30),
    "long_product": (1e-6, 3),
    "finiteness": (1.5e-4, 30),
    "guglielmi_protasov": (1.39e-3, 30),
}
LARGE = {
    "15 masses, with a dwell time": lambda: masses(15, 3),
    "a platoon of four": lambda: platoon(4),
    "a building of ten rooms": lambda: building(10),
    "a rod of 50 cells": lambda: rod(50),
}
SETS = {
    "Daubechies' wavelet of order 10": lambda: matrix_sets.wavelet(10),
    "a population of 15 ages": lambda: matrix_sets.leslie(15),
    "lost packets, 8 states": lambda: matrix_sets.dropouts(6),
    "gossip among 12 agents": lambda: matrix_sets.gossip(12),
    "three graphs of 20 nodes": lambda: matrix_sets.graphs(20),
    "eight compartments": lambda: matrix_sets.compartments(8),
    "a stiff loop with a dwell time": lambda: matrix_sets.stiff(0.5),
}
SIZES, FAMILIES = (2, 4, 6, 8, 10), 5


def timed(problem: ls.Problem, timeout: float, tolerance: float = 1e-7) -> tuple[Rate, float, float]:
    """The bounds, and the wall and CPU seconds. Both proofs are then made again."""
    wall, cpu = time.perf_counter(), time.process_time()
    rate = ls.growth_rate(problem, timeout=timeout, tolerance=tolerance, workers=0)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert rate.witness and rate.witness.replay() and rate.certificate.check(workers=0).verdict == "certified"
    return rate, wall, cpu


def figures(rate: Rate, wall: float, cpu: float) -> str:
    return f"{rate.lower:.10f} | {rate.upper:.10f} | {rate.upper - rate.lower:.1e} | {wall:.2f} | {cpu:.2f}"


def solvers() -> None:
    """A common quadratic for two maps, by the general solver and by the structured one."""
    print("\n| States | Clarabel, CPU s | Structured, CPU s | Taken |\n|---|---|---|---|")
    for n in (4, 8, 12, 16, 24, 32):
        random, seconds = np.random.default_rng(n), []
        basis, turns = random.normal(size=(n, n)) + n**0.5 * np.eye(n), np.linalg.qr(random.normal(size=(2, n, n)))[0]
        links = [(0, 0, 0.99 * basis @ turn @ np.linalg.inv(basis)) for turn in turns]
        for solve in (ellipsoids.by_clarabel, ellipsoids.by_structure):
            start = time.process_time()
            assert np.linalg.eigvalsh(solve(links, 1, n)[0])[0] > 0
            seconds.append(time.process_time() - start)
        taken = "Clarabel" if ellipsoids.is_small(links, n) else "structured"
        print(f"| {n} | {seconds[0]:.3f} | {seconds[1]:.3f} | {taken} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=float, default=30.0)
    timeout = parser.parse_args().timeout
    timed(ls.load(EXAMPLES / "rates/ando_shih.yaml"), timeout)  # loads the libraries
    print("| Problem | Lower | Upper | Gap | Wall s | CPU s | Target | Met |\n|---|---|---|---|---|---|---|---|")
    for name, (gap, seconds) in TARGETS.items():
        problem = ls.load(EXAMPLES / f"rates/{name}.yaml")
        rate, wall, cpu = timed(problem, timeout, 1e-7 if problem.system.discrete else gap)
        met = "yes" if rate.upper - rate.lower <= gap and cpu <= seconds else "no"
        print(f"| `{name}` | {figures(rate, wall, cpu)} | {gap:g} in {seconds} s | {met} |", flush=True)
    for name, make in SETS.items():
        problem = make()
        print(f"| {name} | {figures(*timed(problem, timeout, 1e-7 if problem.system.discrete else 1e-4))} | | |")
    print("\n| Problem | Lower | Upper | Gap | Wall s | CPU s | Overshoot | Settling time |\n" + "|---" * 8 + "|")
    for name, make in LARGE.items():
        rate, wall, cpu = timed(make(), timeout, 1e-3)
        decay = f"{rate.overshoot:.3g} | {rate.settling_time():.3g}" if rate.overshoot else "|"
        print(f"| {name} | {figures(rate, wall, cpu)} | {decay} |", flush=True)
    solvers()
    print("\n| States | Gaps under 1e-6 | Widest gap | Median CPU s | Most CPU s |\n|---|---|---|---|---|")
    for n in SIZES:
        runs = []
        for seed in range(FAMILIES):
            modes = {f"m{k}": {"A": a} for k, a in enumerate(np.random.default_rng([n, seed]).normal(size=(2, n, n)))}
            states = [f"x{k}" for k in range(n)]
            rate, _, cpu = timed(
                ls.Problem(states=states, time="discrete", modes=modes, switching="arbitrary"), timeout
            )
            runs.append((rate.lower, rate.upper, cpu))
        low, high, cpu = np.array(runs).T
        closed = f"{(high - low <= 1e-6).sum()} of {FAMILIES}"
        print(f"| {n} | {closed} | {(high - low).max():.1e} | {np.median(cpu):.2f} | {cpu.max():.2f} |", flush=True)


if __name__ == "__main__":
    main()
