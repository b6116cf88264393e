"""How hard a search for a witness looks."""

import time
from typing import NamedTuple

import numpy as np


class Effort(NamedTuple):
    """How hard to look: `scale` multiplies the number of tries, and `deadline` is a reading of `time.monotonic`."""

    random: np.random.Generator
    deadline: float
    scale: int = 1

    @property
    def over(self) -> bool:
        return time.monotonic() >= self.deadline
