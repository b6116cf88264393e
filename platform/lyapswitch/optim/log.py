"""A record of the latest steps, in bounded memory."""

from __future__ import annotations  # `inspect.signature` would otherwise need the libraries that load late

import base64
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lyapswitch.optim.affine import Array

if TYPE_CHECKING:
    import pandas as pd

UNKNOWN = -1
"""Stands for a flag or a phase that a step does not have."""

_FIELDS = {
    "step": ("<i8", 0),
    "mode": ("i1", 0),
    "phase": ("i1", UNKNOWN),
    "lyapunov": ("<f8", np.nan),
    "violation": ("i1", UNKNOWN),
    "covered": ("i1", UNKNOWN),
    "certified": ("?", False),
    "skipped": ("?", False),
    "rate": ("<f4", 0.0),
}
"""Each column's type, and its value where none is given."""


def as_text(array: np.ndarray) -> str:
    """An array's bytes, for JSON."""
    return base64.b64encode(array.tobytes()).decode()


def from_text(text: str, dtype: np.dtype) -> np.ndarray:
    """The inverse of `as_text`, flat."""
    return np.frombuffer(base64.b64decode(text), dtype)


class Log:
    """A ring of rows: the fields above, then z."""

    def __init__(self, modes: Sequence[str], coordinates: Sequence[str], capacity: int) -> None:
        self.modes, self.capacity = list(modes), capacity
        self._coordinates = [f"z_{name}" for name in coordinates]
        fields = [(name, dtype) for name, (dtype, _) in _FIELDS.items()]
        self._rows = np.zeros(0, fields + [(name, "<f4") for name in self._coordinates])
        self._written = 0

    def append(self, z: Array, **columns: ArrayLike) -> None:
        """Add a row for each row of z, over the oldest if the ring is full."""
        rows = np.zeros(len(z), self._rows.dtype)
        blanks = {name: blank for name, (_, blank) in _FIELDS.items()}
        with np.errstate(over="ignore"):
            for name, values in (blanks | columns | dict(zip(self._coordinates, z.T, strict=True))).items():
                rows[name] = values
        self._written += len(rows)
        if len(self._rows) < min(self.capacity, self._written):
            self._rows = np.resize(self._rows, min(self.capacity, 2 * self._written))
        self._rows[self._latest(len(rows))] = rows[-self.capacity :]

    def _latest(self, count: int) -> NDArray[np.int_]:
        return np.arange(self._written - min(count, self.capacity), self._written) % self.capacity

    def _ordered(self) -> np.ndarray:
        return self._rows[self._latest(self._written)]

    def frame(self) -> pd.DataFrame:
        """The rows, oldest first."""
        import pandas as pd

        frame = pd.DataFrame(self._ordered())
        frame["mode"] = pd.Categorical.from_codes(frame["mode"], self.modes)
        for name, dtype in (("phase", "Int8"), ("violation", "boolean"), ("covered", "boolean")):
            frame[name] = frame[name].where(frame[name] != UNKNOWN).astype(dtype)
        return frame

    def state_dict(self) -> dict[str, Any]:
        """The rows' bytes, as text."""
        return {"rows": as_text(self._ordered())}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take the latest saved rows that fit."""
        self._rows = from_text(state["rows"], self._rows.dtype)[-self.capacity :].copy()
        self._written = len(self._rows)


def states(history: pd.DataFrame) -> Array:
    """The z columns of `SwitchedOptimizer.history()` as one run, ready for `fit_mode` or `fit_model`."""
    return history.filter(regex="^z_").to_numpy(dtype=float)
