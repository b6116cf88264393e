"""Points at which a mode seems to rest."""

import numpy as np

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape

STEPS = 14


def resting_points(system: System, mode: str, points: np.ndarray) -> np.ndarray:
    """The equilibria in the domain to which Newton's method leads from those full rows. It keeps their parameters."""
    n, scale, points = system.n, system.domain.scale, points.copy()
    if system.stay(mode).most is not None:
        return points[:0, :n]
    gaps = [
        part - system.discrete * y for part, y in zip(system.off_surfaces().modes[mode].field, system.y, strict=True)
    ]
    tape, step = Tape([*gaps, *jacobian(gaps, n)]), np.zeros((len(points), n))
    units = np.nan_to_num(np.abs(tape(points)[:, :n])).max(axis=0, initial=0) + 1e-300
    for _ in range(STEPS):
        points[:, :n] -= step.clip(-1, 1) * scale
        values = np.nan_to_num(tape(points), nan=1e30).clip(-1e30, 1e30)
        slopes = values[:, n:].reshape(-1, n, n) * scale / units[:, None]
        step = (np.linalg.pinv(slopes.clip(-1e30, 1e30)) @ (values[:, :n] / units)[:, :, None])[:, :, 0]
        if np.abs(step).max(initial=0) < 1e-13:
            break
    y = points[(np.abs(values[:, :n]) < 1e-7 * units).all(axis=1), :n]
    return y[system.domain.contains(y * (1 - 1e-12))]
