"""Bounds on growth rates, against their targets: python benchmarks/rates.py [--timeout SECONDS]"""

import argparse
import time

import numpy as np
from networks import building, masses, platoon, rod

import lyapswitch as ls
from lyapswitch.core.questions.problem import EXAMPLES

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
SIZES, FAMILIES = (2, 4, 6, 8, 10), 5


def timed(problem: ls.Problem, timeout: float, tolerance: float = 1e-7) -> tuple[float, float, float, float]:
    """The bounds, and the wall and CPU seconds. Both proofs are then made again."""
    wall, cpu = time.perf_counter(), time.process_time()
    rate = ls.growth_rate(problem, timeout=timeout, tolerance=tolerance, workers=0)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    assert rate.witness and rate.witness.replay() and rate.certificate.check(workers=0).verdict == "certified"
    return rate.lower, rate.upper, wall, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timeout", type=float, default=30.0)
    timeout = parser.parse_args().timeout
    timed(ls.load(EXAMPLES / "rates/ando_shih.yaml"), timeout)  # loads the libraries
    print("| Problem | Lower | Upper | Gap | Wall s | CPU s | Target | Met |\n|---|---|---|---|---|---|---|---|")
    for name, (gap, seconds) in TARGETS.items():
        problem = ls.load(EXAMPLES / f"rates/{name}.yaml")
        low, high, wall, cpu = timed(problem, timeout, 1e-7 if problem.system.discrete else gap)
        met = "yes" if high - low <= gap and cpu <= seconds else "no"
        figures = f"{low:.10f} | {high:.10f} | {high - low:.1e} | {wall:.2f} | {cpu:.2f}"
        print(f"| `{name}` | {figures} | {gap:g} in {seconds} s | {met} |", flush=True)
    for name, make in LARGE.items():
        low, high, wall, cpu = timed(make(), timeout, 1e-3)
        print(f"| {name} | {low:.5f} | {high:.5f} | {high - low:.1e} | {wall:.2f} | {cpu:.2f} | | |", flush=True)
    print("\n| States | Gaps under 1e-6 | Widest gap | Median CPU s | Most CPU s |\n|---|---|---|---|---|")
    for n in SIZES:
        runs = []
        for seed in range(FAMILIES):
            modes = {f"m{k}": {"A": a} for k, a in enumerate(np.random.default_rng([n, seed]).normal(size=(2, n, n)))}
            states = [f"x{k}" for k in range(n)]
            runs.append(timed(ls.Problem(states=states, time="discrete", modes=modes, switching="arbitrary"), timeout))
        low, high, _, cpu = np.array(runs).T
        closed = f"{(high - low <= 1e-6).sum()} of {FAMILIES}"
        print(f"| {n} | {closed} | {(high - low).max():.1e} | {np.median(cpu):.2f} | {cpu.max():.2f} |", flush=True)


if __name__ == "__main__":
    main()
