"""Engineers' models against their targets: python -m benchmarks.engineering [NAME or FOLDER...]"""

import sys
import time
from collections.abc import Callable

import lyapswitch as ls
from lyapswitch.core.questions.problem import EXAMPLES

Target = tuple[str, Callable[[ls.Certificate], bool]]


def converges(share: float = 0.0) -> Target:
    return f"converges{f' from {share:.1%}' if share else ''}", lambda proof: not proof.bound and proof.share >= share


def ends(state: str, low: float, high: float) -> Target:
    return f"{state} in [{low:g}, {high:g}]", lambda p: low <= p.ultimate[state][0] and p.ultimate[state][1] <= high


GLOBAL: Target = "converges globally", lambda proof: not proof.bound and proof.volume == float("inf")
TARGETS: dict[str, Target] = {
    "reactor": converges(0.85),
    "buck": converges(0.85),
    "thermostat": ends("T", 18.9, 21.1),
    "boost": ends("v", 23.95, 24.05),
    "suspension": ends("x", -0.032, 0.032),
    "friction": ends("x", -0.0075, 0.0075),
    "bouncing_ball": ends("h", -0.01, 0.01),
    "outages": GLOBAL,
    "sampling": GLOBAL,
    "consensus": GLOBAL,
    "reset_control": converges(),
    "flower": converges(),
    "slow_flower": converges(),
    "neutral": converges(),
    "epidemic": converges(1.0),
    "star": converges(0.2),
    "mixed_units": converges(0.25),
    "anti_windup": (
        "converges from 55.0%, and from rest",
        lambda p: converges(0.55)[1](p) and all(p.contains(mode, [[0, 0, 0]])[0] for mode in p.shares),
    ),
    "cartpole": converges(0.33),
    "quadrotor": converges(0.015),
}
NOT_CONVERGENT = ("brusselator", "exothermic", "slow_sampler", "stepper", "stick_slip")


def answer(result: ls.Result) -> str:
    if not (proof := result.certificate):
        return result.verdict
    start = "globally" if proof.volume == float("inf") else f"from {100 * proof.share:.3g}%"
    if not proof.bound:
        return f"converges {start}"
    return ", ".join(f"{x} in [{low:.6g}, {high:.6g}]" for x, (low, high) in proof.ultimate.items()) + f" {start}"


def main() -> None:
    ls.certify(ls.load("pendulum"), workers=0)  # loads the libraries
    print("| Model | States | Answer | Wall s | CPU s | Target | Met |\n|---|---|---|---|---|---|---|")
    files = [EXAMPLES / f"engineering/{name}.yaml" for name in TARGETS]
    files += [file for folder in ("textbook", "applications") for file in sorted((EXAMPLES / folder).iterdir())]
    for file in (file for file in files if {file.stem, file.parent.name} & {*sys.argv[1:]} or len(sys.argv) == 1):
        problem, wall, cpu = ls.load(file), time.perf_counter(), time.process_time()
        result = ls.certify(problem, workers=0)
        wall, cpu, states = time.perf_counter() - wall, time.process_time() - cpu, len(problem.source["states"])
        words, holds = TARGETS.get(file.stem, ("a certificate", lambda proof: True))
        seconds = 10 if states <= 3 else 60
        right = result.certificate and holds(result.certificate)
        if file.stem in NOT_CONVERGENT:
            words, right = "refuted", result.verdict == "refuted"
        met = "yes" if right and cpu <= seconds else "no"
        figures = f"{states} | {answer(result)} | {wall:.1f} | {cpu:.1f}"
        print(f"| `{file.stem}` | {figures} | {words} in {seconds} s | {met} |", flush=True)


if __name__ == "__main__":
    main()
