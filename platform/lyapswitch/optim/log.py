"""A record of the latest steps, in bounded memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from lyapswitch.optim.affine import Array

if TYPE_CHECKING:
    import pandas as pd

UNKNOWN = -1
"""Stands for a flag or a phase that a step does not have."""

_FIELDS = [
    ("step", "<i8"),
    ("mode", "i1"),
    ("phase", "i1"),
    ("lyapunov", "<f8"),
    ("violation", "i1"),
    ("covered", "i1"),
    ("certified", "?"),
    ("skipped", "?"),
    ("rate", "<f4"),
]


class Log:
    """A ring of rows: the fields above, then z."""

    def __init__(self, modes: Sequence[str], coordinates: Sequence[str], capacity: int) -> None:
        self.modes, self.coordinates, self.capacity = list(modes), list(coordinates), capacity
        self._rows = np.zeros(0, _FIELDS + [(f"z_{name}", "<f4") for name in coordinates])
        self._written = 0

    def append(self, row: tuple[float, ...]) -> None:
        """Add a row, over the oldest if the ring is full."""
        if self._written == len(self._rows) < self.capacity:
            self._rows = np.resize(self._rows, min(self.capacity, 2 * self._written + 64))
        self._rows[self._written % self.capacity] = row
        self._written += 1

    def _ordered(self) -> np.ndarray:
        return self._rows[np.arange(max(0, self._written - self.capacity), self._written) % self.capacity]

    def frame(self) -> pd.DataFrame:
        """The rows, oldest first."""
        import pandas as pd

        frame = pd.DataFrame(self._ordered())
        frame["mode"] = pd.Categorical.from_codes(frame["mode"], self.modes)
        for name, dtype in (("phase", "Int8"), ("violation", "boolean"), ("covered", "boolean")):
            frame[name] = frame[name].where(frame[name] != UNKNOWN).astype(dtype)
        return frame

    def state_dict(self) -> dict[str, Any]:
        """The rows' bytes."""
        return {"rows": torch.from_numpy(np.frombuffer(self._ordered().tobytes(), np.uint8).copy())}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take the latest saved rows that fit."""
        self._rows = np.frombuffer(state["rows"].cpu().numpy().tobytes(), self._rows.dtype)[-self.capacity :].copy()
        self._written = len(self._rows)


def states(history: pd.DataFrame) -> Array:
    """The z columns of `SwitchedOptimizer.history()` as one run, ready for `fit_mode` or `fit_model`."""
    return history.filter(regex="^z_").to_numpy(dtype=float)
