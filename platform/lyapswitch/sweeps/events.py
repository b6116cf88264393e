"""What counts as onset, spike and collapse. Each later event counts as the earlier ones too."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

REVERSAL = -0.5
"""The gradient keeps reversing when the mean cosine between successive ones is under this."""
WINDOW = 10
ROUNDING = 1e-3
"""A gradient under this share of the first one is rounding noise at a minimum, and not an oscillation."""
SPIKE = 2.0
BLOW_UP = 1e6
NEAR_CHANCE = 0.02

Row = Mapping[str, Any]


def onset_step(log_gradient: NDArray[Any], cosine: NDArray[Any]) -> int | None:
    """The first step that ends `WINDOW` steps over which the gradient kept reversing, and grew.

    Gradient descent on a quadratic does that if, and only if, its rate is above 2/λ.
    """
    reversing = np.convolve(cosine, np.ones(WINDOW) / WINDOW)[WINDOW : len(cosine)] < REVERSAL
    earlier = np.maximum(log_gradient[:-WINDOW], log_gradient[0] + np.log(ROUNDING))
    step = first(reversing & (log_gradient[WINDOW:] > earlier))
    return None if step is None else step + WINDOW


def times_start(loss: Any, start: float) -> Any:
    """The loss as a multiple of the untrained network's, in a way that keeps its order if that is negative."""
    return 1 + (loss - start) / (abs(start) or 1.0)


def first(flags: NDArray[np.bool_]) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def labelled(trials: Sequence[Row], chance: float) -> list[dict[str, Any]]:
    """The trials of one method and seed by rising rate, each with `onset`, `spike` and `diverged` (collapse).

    A trial has collapsed if it was stopped early, if it spiked and ended at chance, or if it lost over half of what
    a lower rate on the grid gained above chance. A rate that is merely too low to learn has not.
    """
    rows, best = [], chance
    for trial in sorted(trials, key=lambda trial: trial["lr"]):
        spiked, accuracy = trial["spike_step"] is not None, trial["accuracy"]
        collapsed = (
            trial["stopped"] is not None
            or (spiked and accuracy < chance + NEAR_CHANCE)
            or accuracy < min((chance + best) / 2, best - 5 * NEAR_CHANCE)
        )
        spike = spiked or collapsed
        rows.append({**trial, "onset": spike or trial["onset_step"] is not None, "spike": spike, "diverged": collapsed})
        if trial["stage"] == "grid":
            best = max(best, accuracy)
    return rows
