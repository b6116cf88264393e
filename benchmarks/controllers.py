"""Designed switching laws and published controllers, against their targets.

    python benchmarks/controllers.py [--weights FOLDER]

Volumes are counted on fresh samples. Closed loops are then simulated from the region, and a run is bad if it leaves the
domain or does not end as claimed. FOLDER holds the authors' weights, as docs/controllers.md lists them.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import lyapswitch as ls
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.questions.problem import EXAMPLES

LAWS = {  # the share of the domain, and the seconds
    "switching_dc_motor": (0.8, 60),
    "switching_rooms4": (0.6, 60),
    "switching_boost_safety": (0.75, 60),
    "switching_boost_reach_stay": (0.75, 60),
    "switching_two_rotations": (0.0, 5),
}
PUBLISHED = {  # the file, the authors' volume, and the seconds
    "pendulum_small": ("pendulum_small_tanh.pth", 1056, 20),
    "discrete_pendulum_small": ("discrete_pendulum_small_relu.pth", 203.1, 20),
    "discrete_pvtol": ("discrete_pvtol_relu.pth", 0.00295, 120),
}
RUNS = 10


def published(name: str, folder: Path) -> ls.Problem:
    import torch

    stored = torch.load(folder / PUBLISHED[name][0], weights_only=True, map_location="cpu")["state_dict"]
    smooth, layers = name == "pendulum_small", []
    for key in sorted(key for key in stored if key.startswith("controller.") and key.endswith(".weight")):
        layer = torch.nn.Linear(*stored[key].shape[::-1])
        layer.load_state_dict({"weight": stored[key], "bias": stored[key.replace("weight", "bias")]})
        layers += [layer, torch.nn.Tanh() if smooth else torch.nn.ReLU()]
    controller = {"network": torch.nn.Sequential(*layers[:-1]), "centred": True}
    if smooth:
        controller["u"] = f"0.75*tanh(output1 + {stored['controller.b'].item()!r})"
    if name == "discrete_pvtol":
        controller |= {"u1": "output1 + 19.6", "u2": "output2 + 19.6"}
    return ls.load(EXAMPLES / f"control/{name}.yaml").replace(controller=controller)


def counted(certificate: ls.Certificate) -> tuple[float, np.ndarray]:
    """The region's volume, and some of its points."""
    low, high = np.array(list(certificate.extent.values())).T
    low, high = low - 0.05 * (high - low), high + 0.05 * (high - low)
    x = np.random.default_rng(1).uniform(low, high, (400_000, len(low)))
    inside = certificate.contains(next(iter(certificate.system.modes)), x)
    return inside.mean() * np.prod(high - low), x[inside][:RUNS]


def behaves(certificate: ls.Certificate, start: np.ndarray) -> bool:
    question, system = certificate.question, certificate.system
    designed = certificate.problem.system.needs_law
    duration = 600 if system.discrete else 100 if designed else 30
    settings = {"switching": certificate, "parameters": "random"} if designed else {}
    run = ls.simulate(certificate.problem, start, duration=duration, **settings)
    y = run.states - system.centre
    if run.ended not in ("duration", "converged"):
        return False
    if designed and question.target:
        arrived = np.maximum.accumulate(satisfied(question.target, y))
        return bool(arrived[-1] and satisfied(question.remain, y[arrived]).all())
    return certificate.bound is None or np.abs(y[-1] / system.domain.scale).max() < 1e-3


def row(name: str, problem: ls.Problem, target: float, seconds: float) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    certificate = ls.certify(problem, workers=0).certificate
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    volume, starts = counted(certificate) if certificate else (0.0, [])
    bad = sum(not behaves(certificate, start) for start in starts)
    met = "met" if volume > target and cpu <= seconds and not bad and not certificate.bound else "NOT MET"
    print(
        f"| `{name}` | {volume:.4g} | {target:.4g} | {bad} of {len(starts)} | {wall:.1f} | {cpu:.1f} | {met} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--weights", type=Path, metavar="FOLDER")
    folder = parser.parse_args().weights
    ls.certify(ls.load(EXAMPLES / "control/switching_boost_safety.yaml"), workers=0)  # loads the kernels
    print("| Problem | Volume | Target | Bad runs | Wall, s | CPU, s | |\n|---|---|---|---|---|---|---|")
    for name, (share, seconds) in LAWS.items():
        problem = ls.load(EXAMPLES / f"control/{name}.yaml")
        row(name, problem, share * np.prod(2 * problem.system.domain.scale), seconds)
    for name, (_, volume, seconds) in PUBLISHED.items() if folder else ():
        row(name, published(name, folder), volume, seconds)


if __name__ == "__main__":
    main()
