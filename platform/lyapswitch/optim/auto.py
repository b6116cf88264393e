"""The default preset: it switches the gain on an averaged step, and reads nothing but the gradients.

A tensor's fast iterate (see `averaged`) moves along its direction n at the rate

    min(exp(gain) · target, CAP · target / rms(n)),
    target = STEP · exp(anneal) · (the tensor's reach) / √((1 + steps / HORIZON) · (1 + (NOISE · jitter)²)).

The modes change `gain` so that steps stay near the wanted length. `anneal` integrates the alignment, and so shortens
the target while the weights oscillate. `jitter` is how much log ‖g‖ varies from step to step, which is much only when
single examples rule the gradient. The second term is the cap: it is worked out on the device, and is never delayed.

The state z has three coordinates:

    excess      the log of the step's length over the length that is wanted, which a large surge shortens
    alignment   the running mean, over steps and tensors, of `reach.align`
    surge       a fast less a slow running mean of log ‖g‖
"""

import math
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lyapswitch.optim import auto_fit, averaged, reach, rules
from lyapswitch.optim.affine import AffineModel, Array
from lyapswitch.optim.model import SwitchedModel
from lyapswitch.optim.preset import Preset
from lyapswitch.optim.tensors import Slot

GAINS = {"grow": 0.1, "hold": 0.0, "ease": -0.1, "damp": -0.7}
"""What each mode adds to the log gain."""
LEAK = 0.15
"""Every mode also takes this share of the excess off the gain, which makes each of them stable alone."""
ROCK = 0.05
"""The cycle's centres lie this far to each side of zero excess, which keeps the data informative about the modes."""
SMOOTH = 0.2
"""The newest step's weight in the state's running means."""

STEP, CAP = 0.27, 1.4
WARM_UP, HORIZON = 20, 100
"""The first steps move every weight in concert, so the target takes `WARM_UP` steps to reach its length."""
NOISE = 1.3
MOMENTUM = 0.7
"""It damps oscillation along sharp directions. It comes in over `HORIZON` steps, or the first gradients overshoot."""
BLEND_FROM, BLEND_TO = 0.07, 0.25
"""Under the first share of the wanted rate, a ceiling gives AdamW's step. Over the second it gives the averaged one."""
STEADY = 0.1
"""A tensor's gradient has next to no noise if it departs from its running mean by under this share of its square."""
QUIET = 0.6
"""Added to rms(n), so that steps shrink with a vanishing gradient as Adam's do, and the gain stays bounded.

A surge also makes n small, by swelling Adam's second moment for a thousand steps. `QUIET` is reduced to match.
"""
HASTE_RATE, HASTE_ABOVE, MAX_HASTE = 0.05, 0.5, 10.0
"""`QUIET` is also divided by exp(haste), which grows while the alignment is over `HASTE_ABOVE` and falls under it."""
STRETCHED = 0.2
"""The share of its target that a tensor must use before its reach is boosted."""
ALARM, CAUTION = 0.5, 6.0
"""Each unit of surge beyond `ALARM` and twice the jitter shortens the wanted step by a factor of exp(CAUTION)."""
DOWNHILL_FROM, DOWNHILL_TO = 0.8, 0.9
"""Between these alignments the alarm fades out: a gradient that grows and keeps its direction is a steeper slope."""
FAST, SLOW = 0.3, 0.02
"""The newest gradient's weight in the two running means of log ‖g‖."""

ANNEAL_RATE, ANNEAL_UNDER = 0.02, -0.3
"""The target shortens while the alignment is under `ANNEAL_UNDER`, and recovers above it."""
RECOVERY, MIN_ANNEAL = 0.002, -30.0
BURST = 0.05
"""A surge while steps overshoot is the optimizer's own doing, not the data's, and anneals by this much a step."""

FIRST_FITS, FIT_EVERY = (50, 150, 400), 800
STALE = 0.05
WEIGH_EVERY = 8


class _Stepped(NamedTuple):
    """What the host keeps about a tensor until the step's report arrives."""

    state: dict[str, Any]
    root: float
    """The square root of the number of weights."""
    beta: float
    reach: float
    target: float
    weight: float
    """This step's weight in the average."""
    plan: averaged.Plan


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
    jitter: float = 0.0
    """The running mean of how far log ‖g‖ lies from `fast`."""
    energy: float = 0.0
    calm_energy: float = 0.0
    """Running means of ‖g‖² as long as Adam's: as it was, and with surges cut off."""
    haste: float = 0.0
    """It lets the rate rise where steps keep falling short, as they do once a gradient with no noise has shrunk."""
    power: float = 1.0
    """The running mean square of the direction."""
    progress: float = 0.0
    promised: float = 0.0
    """For the preconditioned preset: its fourth coordinate, and the slope along the last step by its own batch."""


class Auto(Preset):
    """The module's docstring gives the rule."""

    name = "auto"
    needs_loss = False
    coordinates: tuple[str, ...] = ("excess", "alignment", "surge")
    mode_names = tuple(GAINS)
    actions: ClassVar[dict[str, tuple[float, ...]]] = {name: (gain,) for name, gain in GAINS.items()}
    """What each mode does, as the models' input. The first entry is its change of the log gain."""
    prior = np.array([[1 - LEAK, 0, 0, 1], [0, 1 - SMOOTH, 0, 0], [0, 0, 0.7, 0]])
    """z⁺ from z and the action, as the definitions alone suggest."""
    window = 400
    shares: tuple[float, ...] = (0.85,)
    """How much of the models' contraction the certificate may ask of V. Each share costs an SDP at every fit."""
    recency = 2.5
    """The newest iterate counts this many times, so the average weighs step k in proportion to k^(recency − 1)."""

    def __init__(self) -> None:
        self._memory = _Memory()
        self._stepped: list[_Stepped] = []

    def prepare(self, slots: list[Slot]) -> None:
        if new := [slot for slot in slots if "lead" not in slot.state]:
            reach.start(slots)
            for slot in new:
                self._start(slot)

    def apply(self, slots: list[Slot], mode: int, loss: Tensor | None) -> Tensor | list[float]:
        self.prepare(slots)
        for slot in slots:
            if slot.state["bend"] < STEADY and slot.state["age"] > WARM_UP:
                averaged.restart(slot)
        gain = self._gain(mode)
        step = self._step()
        self._stepped = [self._plan(slot, step, gain) for slot in slots]
        plans = [tensor.plan for tensor in self._stepped]
        return averaged.step(slots, plans, self._rule(mode), weigh=self._memory.count % WEIGH_EVERY == 0)

    def _gain(self, mode: int) -> float:
        return math.exp(self._memory.gain + self.actions[self.mode_names[mode]][0])

    def _rule(self, mode: int) -> averaged.Reshape:
        return rules.deflate

    def _start(self, slot: Slot) -> None:
        """A tensor that release 0.1.0 has trained joins as if its weights were the average of the steps so far."""
        state = slot.state
        dtype = torch.promote_types(slot.gradient.dtype, torch.float32)
        total = state["step"].item() * self._step() ** 2
        state.update(lead=torch.zeros_like(slot.gradient, dtype=dtype), age=0, averaged=total)
        rules.start_deflation(slot)

    def _step(self) -> float:
        """The target, as a share of a tensor's reach, before its warm-up and decay."""
        return STEP * math.exp(self._memory.anneal) / math.hypot(1, NOISE * self._memory.jitter)

    def _plan(self, slot: Slot, step: float, gain: float) -> _Stepped:
        """A step counts in the average by its squared share of the reach, so a warm-up is forgotten.

        The reach itself does not count, or the average would stay for ever among the long steps of an early boost.
        """
        state, group = slot.state, slot.group
        own_reach, root, ceiling = reach.reach(state), math.sqrt(slot.gradient.numel()), float(group["lr"])
        full = step * min(1.0, (state["age"] + 1) / WARM_UP)
        target, weight = full * own_reach / math.sqrt(1 + state["age"] / HORIZON), full * full
        rate = gain * target
        blend = reach.ramp(ceiling / rate, BLEND_FROM, BLEND_TO) if rate else 1.0
        release = self.recency * weight / (state["averaged"] + self.recency * weight)
        momentum = MOMENTUM * min(1.0, state["age"] / HORIZON)
        plan = averaged.Plan(rate, CAP * target * root, ceiling, blend, release, momentum)
        return _Stepped(state, root, float(group["betas"][0]), own_reach, target, weight, plan)

    def read(self, report: list[float], mode: int) -> tuple[list[float], float] | None:
        stepped, self._stepped = self._stepped, []
        n = len(stepped)
        squares, overlaps, lengths, rates, norms = (report[i * n : (i + 1) * n] for i in range(5))
        if not math.isfinite(sum(squares)):
            return None
        overall = self._memory.alignment
        aligned = effect = roots = mean_rate = 0.0
        for tensor, square, overlap, rate, length in zip(stepped, squares, overlaps, rates, lengths, strict=True):
            state, root, beta, own_reach, target, weight, plan = tensor
            alignment = reach.align(state, square, overlap, beta)
            if square:
                stretched = rate * length > STRETCHED * target * root
                reach.adapt(state, alignment, overall, own_reach, plan.blend < 1, stretched)
                state["age"] += 1
                state["averaged"] += weight
            rate = min(rate, plan.ceiling) if plan.blend else plan.ceiling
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
        memory.alignment += SMOOTH * (alignment - memory.alignment)
        memory.power += 0.05 * (direction_size**2 - memory.power)
        self._follow_gradient(square)
        surge = memory.fast - memory.slow
        quiet = QUIET * math.sqrt(memory.calm_energy / memory.energy) if memory.calm_energy else QUIET
        memory.haste = min(MAX_HASTE, max(0.0, memory.haste + HASTE_RATE * (memory.alignment - HASTE_ABOVE)))
        quiet *= math.exp(-memory.haste)
        alarm = CAUTION * max(0.0, surge - ALARM - 2 * memory.jitter)
        alarm *= 1 - reach.ramp(memory.alignment, DOWNHILL_FROM, DOWNHILL_TO)
        change = min(RECOVERY, ANNEAL_RATE * (memory.alignment - ANNEAL_UNDER))
        if alarm and memory.alignment < 0:
            change -= BURST
        memory.anneal = min(0.0, max(MIN_ANNEAL, memory.anneal + change))
        excess = memory.gain + math.log(math.sqrt(memory.power) + quiet) + alarm
        memory.gain += self.actions[self.mode_names[mode]][0] - LEAK * excess
        return [excess, memory.alignment, surge]

    def _follow_gradient(self, square: float) -> None:
        memory = self._memory
        if not square:
            memory.slow += SLOW * (memory.fast - memory.slow)
            return
        level, above = math.log(square) / 2, 0.0
        if memory.levels:
            memory.jitter += SLOW * (abs(level - memory.fast) - memory.jitter)
            above = max(0.0, level - memory.slow - 2 * ALARM - 3 * memory.jitter)
        memory.levels += 1
        memory.energy += 0.001 * (square - memory.energy)
        memory.calm_energy += 0.001 * (square * math.exp(-2 * above) - memory.calm_energy)
        memory.fast += max(FAST, 1 / memory.levels) * (level - memory.fast)
        memory.slow += max(SLOW, 1 / memory.levels) * (level - memory.slow)

    def default_mode(self, z: list[float] | None, observed: int, calibrating: bool) -> int:
        """A thermostat on the excess."""
        excess = 0.0 if z is None else z[0]
        name = "damp" if excess > 0.7 else "ease" if excess > 0.05 else "grow" if excess < -0.05 else "hold"
        return self.mode_names.index(name)

    def fit_is_due(self, observed: int, age: int, missed: float) -> bool:
        """Soon if the ellipsoid no longer holds the steps, and seldom otherwise, for an SDP costs many small steps."""
        if missed > STALE:
            return age >= min(observed / 8, self.window)
        return observed in FIRST_FITS or age >= FIT_EVERY

    def fit(self, z: Array, modes: NDArray[np.int_]) -> SwitchedModel:
        models = auto_fit.fit_modes(z, modes, self.actions, self.prior)
        centres = np.tile(self._centre(z, modes, models), (2, 1))
        centres[:, 0] = -ROCK, ROCK
        return auto_fit.certified(models, centres, z, self.shares)

    def _centre(self, z: Array, ran: NDArray[np.int_], models: dict[str, AffineModel]) -> Array:
        """Where the coordinates other than the excess should be: where they have been."""
        return z.mean(axis=0)

    def state_dict(self) -> dict[str, Any]:
        return asdict(self._memory)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._memory = _Memory(**state)
