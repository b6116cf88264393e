"""What a preset supplies to the controller: its modes, its state, and how its models are fitted."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from lyapswitch.optim.affine import Array
from lyapswitch.optim.model import SwitchedModel
from lyapswitch.optim.tensors import Slot

REVIEW_EVERY = 50


class Preset(ABC):
    """A step has two halves. `apply` runs on the device and never waits for it; `read` runs on the host, later."""

    name: ClassVar[str]
    needs_loss: ClassVar[bool]
    coordinates: tuple[str, ...]
    mode_names: tuple[str, ...]
    window: int
    """How many of the latest steps `fit` is given."""

    @abstractmethod
    def prepare(self, slots: list[Slot]) -> None:
        """Give parameters that are new all the state that they will ever have. `apply` begins with this."""

    @abstractmethod
    def apply(self, slots: list[Slot], mode: int, loss: Tensor | None) -> Tensor | list[float]:
        """Update the parameters by `mode`, unless a gradient is not finite, and return a report for `read`."""

    @abstractmethod
    def read(self, report: list[float], mode: int) -> tuple[list[float], float] | None:
        """From the latest report: z and the learning rate used, or None if the step was skipped."""

    @abstractmethod
    def default_mode(self, z: list[float] | None, observed: int, calibrating: bool) -> int:
        """The mode to run when there is no model, or no state yet."""

    def beaten(self, model: SwitchedModel) -> list[int]:
        """The modes that must not run, whatever their V. None is in the cycle, so the certificate covers the choice."""
        return []

    @abstractmethod
    def fit_is_due(self, observed: int, age: int, missed: float) -> bool:
        """Whether to fit after `observed` steps. It is asked once in `REVIEW_EVERY` steps.

        The last fit was `age` steps ago, and the share `missed` of the latest steps fell outside its uncertainty.
        """

    @abstractmethod
    def fit(self, z: Array, modes: NDArray[np.int_]) -> SwitchedModel:
        """A model from consecutive states and the mode that ran from each."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """What the preset remembers, apart from the state of each parameter."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The inverse of `state_dict`."""
