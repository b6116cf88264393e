"""The classic preset: it switches between whole update rules, and watches the loss."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lyapswitch.core.errors import InputError
from lyapswitch.optim.affine import Array
from lyapswitch.optim.model import SwitchedModel, fit_model
from lyapswitch.optim.preset import Preset
from lyapswitch.optim.tensors import Slot, adam_directions, bundles, gather, not_finite

RUN_LENGTH = 25
"""Given no model, the preset runs each mode alone for this many steps, twice, and fits one."""
PROJECTED = 1024
"""The projection is sparse: it draws at most this many entries of each tensor."""


@dataclass(frozen=True)
class Mode:
    """An update rule at `factor` times the group's `lr`. Momentum is `betas[0]`, as `torch.optim.SGD` applies it."""

    name: str
    rule: Literal["sgd", "momentum", "adam"]
    factor: float = 1.0

    def __post_init__(self) -> None:
        if self.rule not in ("sgd", "momentum", "adam"):
            raise InputError(f"mode '{self.name}': rule must be 'sgd', 'momentum' or 'adam', not {self.rule!r}")
        if not 0 < self.factor < math.inf:
            raise InputError(f"mode '{self.name}': factor must be a positive number, not {self.factor!r}")
        object.__setattr__(self, "factor", float(self.factor))


CLASSIC_MODES = (
    Mode("sgd", "sgd"),
    Mode("momentum", "momentum", 2.0),
    Mode("adam", "adam"),
    Mode("damping", "sgd", 0.25),
)


class Classic(Preset):
    """Every mode keeps the moments up to date, so a switch never starts from stale ones."""

    name = "classic"
    needs_loss = True
    coordinates = ("loss", "log_gradient", "cosine", "update", "projection")

    def __init__(self, modes: Sequence[Mode] = CLASSIC_MODES) -> None:
        if not all(isinstance(mode, Mode) for mode in modes):
            raise InputError("modes must be Mode objects, such as Mode('slow', 'sgd', 0.1)")
        self.modes = tuple(modes)
        self.mode_names = tuple(mode.name for mode in modes)
        if not 3 <= len(set(self.mode_names)) == len(modes) <= 5:
            raise InputError(f"give three to five modes with different names, not {list(self.mode_names)}")
        self.window = 2 * RUN_LENGTH * len(modes)
        self._last_gradient = self._last_update = 0.0
        self._projections: dict[int, tuple[Tensor, Tensor]] = {}

    def prepare(self, slots: list[Slot]) -> None:
        for slot in slots:
            if "previous_gradient" not in slot.state:
                slot.state["previous_gradient"] = torch.zeros_like(slot.gradient)

    def apply(self, slots: list[Slot], mode: int, loss: Tensor | None) -> Tensor:
        assert loss is not None
        self.prepare(slots)
        measured = gather([value for slot in slots for value in self._measure(slot)]).view(-1, 4).sum(dim=0)
        loss = loss.to(measured.dtype).to(measured.device, non_blocking=loss.is_cpu)
        if all(slot.group["maximize"] for slot in slots):
            loss = -loss
        skip = not_finite(measured[0] + loss)
        chosen = self.modes[mode]
        lengths = []
        directions = (direction for run in bundles(slots) for direction in adam_directions(slots[run], skip))
        for slot, direction in zip(slots, directions, strict=True):
            lr, unusable = float(slot.group["lr"]) * chosen.factor, skip.to(direction.device)
            previous = slot.state["previous_gradient"]
            torch.where(unusable, previous, slot.gradient, out=previous)
            if chosen.rule == "sgd":
                torch.neg(previous, out=direction)
            elif chosen.rule == "momentum":
                torch.div(slot.state["exp_avg"], slot.group["betas"][0] - 1, out=direction)
            rate = measured.new_full((), lr).masked_fill_(skip, 0).to(direction.device)
            if decay := slot.group["weight_decay"]:
                slot.weights.mul_((1 - decay * rate).clamp_(min=0))
            slot.weights.addcmul_(direction, rate)
            lengths.append(torch.linalg.vector_norm(direction) * lr)
        first_rate = measured.new_full((), float(slots[0].group["lr"]) * chosen.factor)
        return gather([*measured, loss, torch.linalg.vector_norm(gather(lengths)), first_rate, skip])

    def _measure(self, slot: Slot) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """This tensor's share of ‖g‖², of g · (the previous g), of ‖w‖² and of the projection."""
        g, w = slot.gradient.view(-1), slot.weights.reshape(-1).to(slot.gradient.dtype)
        if slot.position not in self._projections:
            random = np.random.default_rng(slot.position)
            entries = random.choice(len(w), min(len(w), PROJECTED), replace=False)
            coefficients = random.normal(size=len(entries)) / math.sqrt(len(entries))
            self._projections[slot.position] = (
                torch.from_numpy(entries).to(w.device),
                torch.tensor(coefficients, dtype=w.dtype).to(w.device),
            )
        chosen, weights = self._projections[slot.position]
        return g.dot(g), g.dot(slot.state["previous_gradient"].view(-1)), w.dot(w), w[chosen].dot(weights)

    def read(self, report: list[float], mode: int) -> tuple[list[float], float] | None:
        square, overlap, weight_square, projection, loss, update, rate, skipped = report
        if skipped:
            return None
        gradient = math.sqrt(square)
        cosine = overlap / (gradient * self._last_gradient) if gradient * self._last_gradient else 0.0
        relative_update = self._last_update / (math.sqrt(weight_square) + 1e-12)
        self._last_gradient, self._last_update = gradient, update
        return [loss, math.log(gradient + 1e-12), min(1.0, max(-1.0, cosine)), relative_update, projection], rate

    def default_mode(self, z: list[float] | None, observed: int, calibrating: bool) -> int:
        if calibrating and observed < self.window:
            return observed // RUN_LENGTH % len(self.modes)
        return min(range(len(self.modes)), key=lambda i: (self.modes[i].rule != "sgd", self.modes[i].factor))

    def fit_is_due(self, observed: int, age: int, missed: float) -> bool:
        return observed == self.window

    def fit(self, z: Array, modes: NDArray[np.int_]) -> SwitchedModel:
        runs: dict[str, list[Array]] = {name: [] for name in self.mode_names}
        for start in range(0, len(z), RUN_LENGTH):
            runs[self.mode_names[modes[start]]].append(z[start : start + RUN_LENGTH + 1])
        return fit_model(runs)

    def state_dict(self) -> dict[str, Any]:
        return {"modes": [list(astuple(mode)) for mode in self.modes], "last": [self._last_gradient, self._last_update]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["modes"] != self.state_dict()["modes"]:
            raise InputError(f"the state was saved with other modes, {state['modes']}; build the optimizer with those")
        self._last_gradient, self._last_update = state["last"]
