"""The record of one run of a switched system."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lyapswitch.core.model.system import System

if TYPE_CHECKING:
    import pandas as pd


class End(StrEnum):
    DURATION = "duration"  # the time asked for has passed
    CONVERGED = "converged"  # at x*, where every mode rests, to the precision of the integration
    LEFT_DOMAIN = "left domain"
    STUCK = "stuck"  # it must leave its mode, and no switch is allowed
    ZENO = "zeno"  # switches pile up in no time
    UNDEFINED = "undefined"  # the dynamics have no finite value
    LIMIT = "limit"  # too many steps or events


class Piece(NamedTuple):
    """Rows of (time, y) in one mode. While the state slides along a boundary, `partner` is the mode across it."""

    rows: np.ndarray
    mode: str
    partner: str = ""


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Row k is the state `states[k]` at `times[k]` in mode `modes[k]`. A switch in continuous time repeats its time.

    `sliding[k]` names the mode across the boundary along which the state slides, and is otherwise empty.
    `inputs` has, for each input of a plant, the value that its controller applies from each row on.
    """

    names: tuple[str, ...]
    times: np.ndarray
    states: np.ndarray
    modes: np.ndarray
    sliding: np.ndarray
    ended: End
    inputs: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def join(cls, system: System, pieces: Sequence[Piece], ended: End) -> Trajectory:
        """The run that the simulator's pieces make."""
        rows, counts = np.vstack([piece.rows for piece in pieces]), [len(piece.rows) for piece in pieces]
        modes = np.repeat([piece.mode for piece in pieces], counts)
        sliding = np.repeat([piece.partner for piece in pieces], counts)
        return cls(system.states, rows[:, 0], rows[:, 1:] + system.centre, modes, sliding, ended)

    def __repr__(self) -> str:
        return f"<Trajectory of {len(self.times)} rows to time {self.times[-1]:.6g}, ended: {self.ended}>"

    def to_pandas(self) -> pd.DataFrame:
        """Columns `time`, `mode`, `sliding`, the states and the inputs. The first three gain a `_` if they must."""
        import pandas as pd

        columns = {}
        for name, values in (("time", self.times), ("mode", self.modes), ("sliding", self.sliding)):
            while name in self.names or name in self.inputs:
                name += "_"
            columns[name] = values
        return pd.DataFrame(columns | dict(zip(self.names, self.states.T, strict=True)) | self.inputs)
