"""Linearisations in floating point. They prove nothing."""

import numpy as np

from lyapswitch.core.expressions.graph import Op, walk
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape

PROBE = 1e-6  # the step of finite differences, as a share of the domain


def linearised(system: System, settings: np.ndarray) -> np.ndarray:
    """The Jacobians at the origin by central differences, indexed by a row of parameter values and then by mode."""
    slopes = _differences(system, settings, PROBE)
    if any(node.op is Op.ABS for node in walk(system.motions)):  # take out the error that a term such as v·|v| leaves
        slopes = 2 * slopes - _differences(system, settings, 2 * PROBE)
    return slopes


def _differences(system: System, settings: np.ndarray, probe: float) -> np.ndarray:
    n, steps = system.n, probe * system.domain.scale
    points = np.zeros((len(settings), 2, n, system.width))
    points[..., :n] = [np.diag(steps), -np.diag(steps)]
    points[..., n : n + settings.shape[1]] = settings[:, None, None]
    values = Tape([part for mode in system.modes.values() for part in mode.field])(points.reshape(-1, system.width))
    values = np.where(np.isfinite(values), values, 0.0).reshape(len(settings), 2, n, -1, n)
    return (values[:, 0] - values[:, 1]).transpose(0, 2, 3, 1) / (2 * steps)
