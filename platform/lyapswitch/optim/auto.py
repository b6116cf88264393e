"""The default preset: it switches the gain on Adam's direction, and reads nothing but the gradients.

A tensor whose Adam direction is d moves at the rate

    min(lr, exp(gain) · target, CAP · target / rms(d)),    target = STEP · exp(anneal) · (the tensor's reach).

The modes change `gain` so that steps stay near the target length. `anneal` integrates the alignment, and so shortens
the target while steps overshoot. The last term is the cap: it is worked out on the device, and is never delayed.

The state z has three coordinates:

    excess      the log of the step's length over the length that is wanted, which a large surge shortens
    alignment   the running mean, over steps and tensors, of `reach.align`
    surge       a fast less a slow running mean of log ‖g‖
"""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from lyapswitch.optim import auto_fit, capped, reach
from lyapswitch.optim.affine import Array
from lyapswitch.optim.auto_fit import GAINS, LEAK
from lyapswitch.optim.model import SwitchedModel
from lyapswitch.optim.preset import Preset
from lyapswitch.optim.tensors import Slot

STEP = 0.02
CAP = 2.0
WARM_UP = 15
"""Adam's first steps move every weight in concert, so the target takes this many steps to reach its length."""
QUIET = 0.1
"""Added to rms(d), so that steps shrink with a vanishing gradient as Adam's do, and the gain stays bounded."""
STRETCHED = 0.3
"""The share of its target that a tensor must use before its reach is boosted."""
ALARM, CAUTION = 1.0, 3.0
"""Each unit of surge beyond `ALARM` shortens the wanted step by a factor of exp(CAUTION)."""

ANNEAL_RATE, ANNEAL_UNDER = 0.04, -0.005
"""The target shortens while the alignment is under `ANNEAL_UNDER`, and lengthens above it."""
MAX_ALIGNMENT, MAX_ANNEAL = 0.15, 0.5
"""These limit the lengthening's speed and extent."""
RECOVERY, PATIENCE = 0.008, 200
"""Following the alignment is greedy, so a target under 1 / √(1 + steps / PATIENCE) is pulled back at this rate."""

FIRST_FITS, FIT_EVERY = (50, 200), 800
STALE = 0.05
WEIGH_EVERY = 8


class _Stepped(NamedTuple):
    """What the host keeps about a tensor until the step's report arrives."""

    state: dict[str, Any]
    root: float
    """The square root of the number of weights."""
    ceiling: float
    beta: float
    reach: float


@dataclass
class _Memory:
    count: int = 0
    gain: float = 0.0
    anneal: float = 0.0
    alignment: float = 0.0
    levels: int = 0
    """How many gradients `fast` and `slow` have seen."""
    fast: float = 0.0
    slow: float = 0.0


class Auto(Preset):
    """Adam under a ceiling. The module's docstring gives the rule."""

    name = "auto"
    needs_loss = False
    coordinates = ("excess", "alignment", "surge")
    mode_names = tuple(GAINS)
    window = 400

    def __init__(self) -> None:
        self._memory = _Memory()
        self._stepped: list[_Stepped] = []

    def apply(self, slots: list[Slot], mode: int, loss: Tensor | None) -> Tensor | list[float]:
        reach.start(slots)
        self._stepped = [
            _Stepped(state, math.sqrt(g.numel()), float(group["lr"]), float(group["betas"][0]), reach.reach(state))
            for _, _, g, state, group in slots
        ]
        return capped.step(slots, self._limits(mode), weigh=self._memory.count % WEIGH_EVERY == 0)

    def _step(self) -> float:
        """The target length, as a share of a tensor's reach."""
        return STEP * math.exp(self._memory.anneal) * min(1.0, (self._memory.count + 1) / WARM_UP)

    def _limits(self, mode: int) -> capped.Limits:
        step = self._step()
        rate = step * math.exp(self._memory.gain + GAINS[self.mode_names[mode]])
        return (
            [min(tensor.ceiling, rate * tensor.reach) for tensor in self._stepped],
            [CAP * step * tensor.reach * tensor.root for tensor in self._stepped],
        )

    def read(self, report: list[float], mode: int) -> tuple[list[float], float] | None:
        stepped, self._stepped = self._stepped, []
        n = len(stepped)
        squares, overlaps, lengths, rates, norms = (report[i * n : (i + 1) * n] for i in range(5))
        if not math.isfinite(sum(squares)):
            return None
        step, overall = self._step(), self._memory.alignment
        aligned = effect = roots = mean_rate = 0.0
        for tensor, square, overlap, rate, length in zip(stepped, squares, overlaps, rates, lengths, strict=True):
            state, root, ceiling, beta, own_reach = tensor
            alignment = reach.align(state, square, overlap, beta)
            at_ceiling, stretched = rate >= 0.999 * ceiling, rate * length > STRETCHED * step * own_reach * root
            if square:
                reach.adapt(state, alignment, overall, own_reach, at_ceiling, stretched)
            share = rate * root * math.sqrt(state["power"])  # in proportion to the tensor's effect on the loss
            aligned += share * alignment
            effect += share
            roots += root
            mean_rate += rate * root
        for tensor, norm in zip(stepped, norms, strict=False):
            tensor.state["size"] = norm / tensor.root
        alignment = reach.clip(aligned / effect, 1.0) if effect else 0.0
        return self._advance(mode, sum(lengths) / roots, alignment, sum(squares)), mean_rate / roots

    def _advance(self, mode: int, direction_size: float, alignment: float, square: float) -> list[float]:
        memory = self._memory
        memory.count += 1
        too_short = max(0.0, -0.5 * math.log1p(memory.count / PATIENCE) - memory.anneal)
        change = ANNEAL_RATE * (min(MAX_ALIGNMENT, memory.alignment) - ANNEAL_UNDER) + RECOVERY * too_short
        memory.anneal = min(MAX_ANNEAL, memory.anneal + change)
        memory.alignment += 0.1 * (alignment - memory.alignment)
        if square:
            memory.levels += 1
            level = math.log(square) / 2
            memory.fast += max(0.3, 1 / memory.levels) * (level - memory.fast)
            memory.slow += max(0.05, 1 / memory.levels) * (level - memory.slow)
        else:
            memory.slow += 0.05 * (memory.fast - memory.slow)
        surge = memory.fast - memory.slow
        excess = memory.gain + math.log(direction_size + QUIET) + CAUTION * max(0.0, surge - ALARM)
        memory.gain += GAINS[self.mode_names[mode]] - LEAK * excess
        return [excess, memory.alignment, surge]

    def default_mode(self, z: list[float] | None, observed: int, calibrating: bool) -> int:
        """A thermostat on the excess."""
        excess = 0.0 if z is None else z[0]
        name = "damp" if excess > 0.7 else "ease" if excess > 0.05 else "grow" if excess < -0.05 else "hold"
        return self.mode_names.index(name)

    def fit_is_due(self, observed: int, age: int, missed: float) -> bool:
        """Soon if the box no longer holds the steps, and seldom otherwise, for an SDP costs many small steps."""
        if missed > STALE:
            return age >= min(observed / 8, self.window)
        return observed in FIRST_FITS or age >= FIT_EVERY

    def fit(self, z: Array, modes: NDArray[np.int_]) -> SwitchedModel:
        return auto_fit.fit(z, modes)

    def state_dict(self) -> dict[str, Any]:
        return asdict(self._memory)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._memory = _Memory(**state)
