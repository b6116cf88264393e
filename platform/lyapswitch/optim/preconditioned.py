"""The auto preset with a second update rule among its modes: Adam's scaling in the eigenbasis of the gradients.

The state gains a fourth coordinate, by which the rules are compared:

    progress    the slope along the last step that the next batch finds, over the slope that the step's own batch found

It is near 0 for a step that only fitted its own batch, and negative for one that overshot. The fitted models predict it
under each rule. Where they differ, the rule that gains more runs, and V chooses among its modes.
Where they do not, the modes tie, and those in the eigenbasis come first.
"""

import math
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lyapswitch.optim import averaged, reach, rules
from lyapswitch.optim.affine import AffineModel, Array
from lyapswitch.optim.auto import GAINS, SMOOTH, Auto
from lyapswitch.optim.model import SwitchedModel
from lyapswitch.optim.tensors import Slot, gather

DEFLATED = {f"{name}_deflated": GAINS[name] for name in ("grow", "hold", "ease")}
"""These modes run the auto preset's rule. The others step in the eigenbasis."""
TRIAL_EVERY = 4
"""During calibration, one step in this many tries the other rule."""
FORGET, FORGET_FOR = 0.07, 110
"""A matrix that is not pretrained is drawn towards zero, by `FORGET` · exp(−steps / `FORGET_FOR`) of a step.

Its random start and its first long steps are mostly noise, which this clears while training can still replace it.
The pull falls with the direction's mean square, so that it cannot hold back a fit whose gradient is vanishing.
"""


class Preconditioned(Auto):
    """The module's docstring gives the rule."""

    name = "preconditioned"
    coordinates = (*Auto.coordinates, "progress")
    actions = {name: (gain, float(name in DEFLATED)) for name, gain in (GAINS | DEFLATED).items()}  # noqa: RUF012
    mode_names = tuple(actions)
    prior = np.insert(np.insert(Auto.prior, [3, 4], 0, axis=1), 3, [0, 0, 0, 1 - SMOOTH, 0, 0], axis=0)
    shares = (0.85, 0.75, 0.65)
    """Where coupled coordinates decay at nearly the same rate, asking for most of that rate stretches the floor."""
    recency = 3.5
    """Faster progress outdates the early iterates sooner."""

    def __init__(self) -> None:
        super().__init__()
        self._slopes: dict[int, tuple[Tensor, Tensor]] = {}

    def _start(self, slot: Slot) -> None:
        super()._start(slot)
        rules.start_eigenbasis(slot)
        if "rotated_sq" in slot.state:
            slot.state["last_direction"] = torch.zeros_like(slot.state["lead"])

    def _rule(self, mode: int) -> averaged.Reshape:
        return partial(self._reshape, deflated=self.mode_names[mode] in DEFLATED)

    def _reshape(self, slot: Slot, direction: Tensor | np.ndarray, skip: Tensor | None, deflated: bool) -> None:
        """Both rules learn from every gradient, so that a switch never starts from a stale basis."""
        if "rotated_sq" not in slot.state:
            rules.deflate(slot, direction, skip)
            return
        if not isinstance(direction, Tensor):
            direction = torch.from_numpy(direction).view_as(slot.gradient)
        rules.follow_sharpest(slot, skip)
        rotated = rules.follow_eigenbasis(slot, skip)
        if deflated:
            rules.cut_sharpest(slot, direction)
        else:
            rules.in_eigenbasis(slot, rotated, direction)
        last, gradient = slot.state["last_direction"], slot.gradient.view(-1)
        self._slopes[id(slot.state)] = gradient.dot(last.view(-1)), gradient.dot(direction.view(-1))
        last.copy_(direction if skip is None else torch.where(skip, last, direction))
        if not slot.state.get("pretrained"):
            share = FORGET * min(1.0, self._memory.power) * math.exp(-slot.state["age"] / FORGET_FOR)
            direction.sub_(slot.weights, alpha=share / reach.reach(slot.state))

    def apply(self, slots: list[Slot], mode: int, loss: Tensor | None) -> Tensor | list[float]:
        """The report begins with the slopes along the last direction and the new one, summed over the tensors."""
        report = super().apply(slots, mode, loss)
        slopes = [s * t.reach for t in self._stepped for s in self._slopes.get(id(t.state), ())]
        self._slopes = {}
        sums = gather(slopes).view(-1, 2).sum(dim=0) if slopes else torch.zeros(2)
        return torch.cat([sums.to(report.device), report]) if isinstance(report, Tensor) else sums.tolist() + report

    def read(self, report: list[float], mode: int) -> tuple[list[float], float] | None:
        found, promised, *rest = report
        if (observation := super().read(rest, mode)) is None:
            return None
        memory = self._memory
        progress = reach.clip(found / memory.promised, 1.0) if memory.promised else 0.0
        memory.promised = promised
        memory.progress += SMOOTH * (progress - memory.progress)
        return [*observation[0], memory.progress], observation[1]

    def default_mode(self, z: list[float] | None, observed: int, calibrating: bool) -> int:
        mode = super().default_mode(z, observed, calibrating)
        other = f"{self.mode_names[mode]}_deflated"
        return self.mode_names.index(other) if observed % TRIAL_EVERY == 1 and other in DEFLATED else mode

    def beaten(self, model: SwitchedModel) -> list[int]:
        """The modes of the rule that gains less, but for `damp`, which the other rule lacks."""
        ahead = model.modes["hold_deflated"].b[-1] - model.modes["hold"].b[-1]
        names = DEFLATED.keys() if ahead < 0 else GAINS.keys() if ahead > 0 else set()
        return [self.mode_names.index(name) for name in names - {"damp", *model.cycle}]

    def _centre(self, z: Array, ran: NDArray[np.int_], models: dict[str, AffineModel]) -> Array:
        """Progress lies where the better rule alone would hold it. A centre beyond reach would widen the floor."""
        centre, gains = super()._centre(z, ran, models), np.array([model.b[-1] for model in models.values()])
        centre[-1] += (gains.max() - gains[ran].mean()) / SMOOTH
        return centre
