"""Searches of any length, and a look for stray processes. Tests load this with `runpy.run_path`."""

import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import psutil

from lyapswitch.core.expressions.graph import Op, apply, total, variable
from lyapswitch.core.proof.coverage import Query

NEEDLE = np.array([0.75, 0.875, -0.625])


def ripple(margin: float, needle: bool = False) -> Query:
    """sin²u + cos²u − 1 < margin, which takes about 90/margin boxes. With `needle`, it fails close to NEEDLE alone."""
    x, y, z = states = [variable(i) for i in range(3)]
    u = x * y + y * z + z * x
    quantity = apply(Op.SIN, u) ** 2 + apply(Op.COS, u) ** 2 - 1 - Fraction(margin)
    if needle:
        gap = Fraction(1, 10**6) - total((s - Fraction(at)) ** 2 for s, at in zip(states, NEEDLE, strict=True))
        quantity += (gap + apply(Op.ABS, gap)) * Fraction(margin * 10**6)
    return Query(quantity, (), np.array([[[-1.0] * 3, [1.0] * 3]]))


def slow_problem(folder: Path, margin: float) -> str:
    """The file of a stable problem whose proof is as long as that of a ripple."""
    rate = f"(sin(x*y + y*z + z*x)^2 + cos(x*y + y*z + z*x)^2 - 1 - {margin})"
    (folder / "slow.yaml").write_text(
        f"states: [x, y, z]\ndomain: {{ball: 1}}\nmodes:\n  only: {{dynamics: [x*{rate}, y*{rate}, z*{rate}]}}\n"
    )
    return str(folder / "slow.yaml")


def survivors(processes: list[psutil.Process], seconds: int = 60) -> list[psutil.Process]:
    """Those that are still there after a wait."""
    for _ in range(10 * seconds):
        if not (processes := list(filter(_lives, processes))):
            break
        time.sleep(0.1)
    return processes


def _lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
