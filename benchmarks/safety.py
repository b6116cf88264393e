"""Safety problems against their targets: python benchmarks/safety.py [--seeds N] [NAME...]"""

import argparse
import resource
import statistics
import time

import lyapswitch as ls
from lyapswitch.core.questions.problem import EXAMPLES

FOSSIL = {  # the mean seconds on one core of an i7 that Fossil 2.0's authors publish; it is not run here
    "barr1": 7.1,
    "barr3": 29.0,
    "high_order8": 124.0,
    "two_rooms": 0.62,
    "reach_remain_second_order": 25.0,
    "control_obstacle": 12.3,
    "stable_avoid_control": 0.19,
    "reach_avoid_control_obstacle": 6.6,
}


def timed(problem: ls.Problem, seed: int) -> tuple[bool, float, float]:
    """Whether the verdict is right and is proved again, and the wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = ls.certify(problem, seed=seed, workers=0, timeout=60)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    if problem.name == "overshoot":
        return bool(result.witness and result.witness.replay()), wall, cpu
    return bool(result.certificate and result.certificate.check(workers=0).verdict == "certified"), wall, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=10)
    arguments, folder, ratios = parser.parse_args(), EXAMPLES / "safety", []
    for name in ("overshoot", "reach_remain_second_order"):  # loads the libraries
        timed(ls.load(folder / f"{name}.yaml"), 0)
    print("| Problem | Right | Mean wall s | Mean CPU s | Most CPU s | Fossil s | Ratio | Met |\n" + "|---" * 8 + "|")
    for name in arguments.names or sorted(path.stem for path in folder.glob("*.yaml")):
        problem = ls.load(folder / f"{name}.yaml")
        right, wall, cpu = zip(*(timed(problem, seed) for seed in range(arguments.seeds)), strict=True)
        mean, peer = statistics.mean(cpu), FOSSIL.get(name)
        ratios += [peer / mean] if peer else []
        met = all(right) and max(cpu) <= (1 if problem.system.n <= 2 else 5) and (not peer or mean < peer)
        times = f"{statistics.mean(wall):.3f} | {mean:.3f} | {max(cpu):.3f}"
        versus = f"{peer:g} | {peer / mean:.3g}" if peer else " | "
        print(f"| `{name}` | {sum(right)}/{len(right)} | {times} | {versus} | {'yes' if met else 'no'} |", flush=True)
    if ratios:
        print(f"\nThe geometric mean of the ratios is {statistics.geometric_mean(ratios):.0f}; the target is 50.")
    print(
        f"The most memory was {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB; the target is 1,024."
    )


if __name__ == "__main__":
    main()
