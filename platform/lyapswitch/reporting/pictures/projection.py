"""The projection of a region onto a plane: at each point, the least V over the states that are not shown."""

from collections.abc import Callable

import numpy as np

from lyapswitch.core.model.sets import satisfied
from lyapswitch.reporting.pictures.shapes import CELLS, View
from lyapswitch.reporting.region import Region

COARSE = 36  # points along each side at which the least is sought; the best states are interpolated between them
TRIALS = 150
MOST_FITTED = 100  # states, past which no quadratic is fitted to V


def projected(certificate: Region, mode: str, view: View) -> np.ndarray:
    """A value for each row of `view.y`. One under the level is V at a state of the region."""
    from scipy.ndimage import zoom

    system, shown = certificate.system, view.states
    hidden = [i for i in range(system.n) if i not in shown]
    where = system.modes[mode].where
    outside = certificate.level + (abs(certificate.level) or 1.0)

    def function(y: np.ndarray) -> np.ndarray:
        return certificate.value(mode, y + system.centre)

    def value(y: np.ndarray) -> np.ndarray:
        values = np.nan_to_num(function(y), nan=outside)
        allowed = system.domain.contains(y) & satisfied(where, y)
        return np.where(allowed, values, np.maximum(values, outside))

    fine = view.y.reshape(CELLS, CELLS, -1)
    y = zoom(fine, (COARSE / CELLS, COARSE / CELLS, 1), order=1).reshape(-1, system.n)
    slope, directions = _valley(function, view.base, system.domain.scale, shown, hidden)
    best, random = value(y), np.random.default_rng(0)

    def attempt(rest: np.ndarray) -> None:
        trial = y.copy()
        trial[:, hidden] = np.clip(rest, *system.domain.inner_box[:, hidden])
        better = (values := value(trial)) < best
        y[better], best[better] = trial[better], values[better]

    for share in (1.0, 0.7, 0.4):
        attempt(view.base[hidden] + share * (y - view.base)[:, shown] @ slope)
    for k, stride in enumerate(np.geomspace(0.7, 0.01, TRIALS)):
        if k % 5 == 4:  # a neighbour's best, from each side in turn
            attempt(np.roll(y[:, hidden], (1, COARSE, -1, -COARSE)[k // 5 % 4], axis=0))
        else:
            attempt(y[:, hidden] + stride * random.standard_normal((len(y), len(hidden))) @ directions)
    values = value(view.y)
    for order in (0, 1):
        lifted = zoom(y.reshape(COARSE, COARSE, -1), (CELLS / COARSE, CELLS / COARSE, 1), order=order, mode="nearest")
        lifted[..., shown] = fine[..., shown]
        values = np.minimum(values, value(lifted.reshape(-1, system.n)))
    return values


def _valley(
    function: Callable[[np.ndarray], np.ndarray],
    base: np.ndarray,
    scale: np.ndarray,
    shown: list[int],
    hidden: list[int],
) -> tuple[np.ndarray, np.ndarray]:
    """From V's curvature: how the best hidden states follow the shown ones, and steps that each change V alike."""
    n, plain = len(base), (np.zeros((2, len(hidden))), np.diag(scale[hidden]) / np.sqrt(len(hidden)))
    if n > MOST_FITTED:
        return plain
    steps = np.diag(0.02 * scale)
    corners = [
        function(base + (a * steps[:, None] + b * steps).reshape(-1, n)) * a * b for a in (1, -1) for b in (1, -1)
    ]
    curvature = np.nan_to_num(np.sum(corners, axis=0)).reshape(n, n)
    sizes, axes = np.linalg.eigh(curvature[np.ix_(hidden, hidden)])
    if sizes[0] <= 0:
        return plain
    slope = -curvature[np.ix_(shown, hidden)] @ (axes / sizes) @ axes.T
    return slope * scale[hidden] / scale[shown, None], (axes * np.sqrt(sizes[0] / sizes)).T @ plain[1]
