"""Thresholds estimated from pilot runs. Nothing here can see a trial or its label."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, filterfalse, islice, pairwise
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lyapswitch.core.errors import InputError
from lyapswitch.sweeps import events
from lyapswitch.sweeps.task import Batch, Loss
from lyapswitch.sweeps.training import descend, plain_optimizer, starting_loss
from lyapswitch.sweeps.twin import Twin

FIRST_PILOT = {"sgd": 0.8, "momentum": 0.8, "adam": 0.1}
"""As a share of the untrained network's estimate. Adam's first steps are far longer than its later ones."""
RUNG = 1.14
RUNG_STEPS = 80
MAX_RUNGS = 100
WARNING_PEAK = 1.3
WARNING_SETBACK = 0.3
MOST_DOUBLINGS = 16
SKILL_BATCHES = 16
PROGRESS = 0.1
SAFETY = 0.4


class Prediction(NamedTuple):
    rate: float
    highest_rate: float
    """The highest rate that a pilot ran at. A threshold under it was crossed, and so not predicted."""


@dataclass
class Pilots:
    """Pilot runs of one rule ("sgd", "momentum" or "adam"), each from the same start and on the same batches."""

    start: Callable[[], nn.Module]
    loss: Loss
    batches: Callable[[], Iterator[Batch]]
    rule: str

    @cached_property
    def untrained(self) -> float:
        """The twin fit's threshold before any training: the median over three batches."""
        twin, batches = Twin(self.start(), self.loss), self.batches()
        return float(np.median([twin.curvature(batches, self.rule).threshold(self.rule) for _ in range(3)]))

    @property
    def _first_rate(self) -> float:
        return FIRST_PILOT[self.rule] * self.untrained if 0 < self.untrained < math.inf else 1e-4

    def twin(self, steps: int) -> Prediction:
        """The lowest of the twin fit's thresholds along one pilot, since training sharpens the loss."""
        model, probes, estimates = self.start(), self.batches(), []
        optimizer = plain_optimizer(self.rule, model.parameters(), self._first_rate)
        stops = {max(1, steps // part) for part in (25, 6, 2, 1)}
        for step, _ in enumerate(descend(model, self.loss, islice(self.batches(), steps), optimizer), 1):
            if step in stops:
                moment = _second_moment(model, optimizer, step) if self.rule == "adam" else None
                estimates.append(Twin(model, self.loss).curvature(probes, self.rule, moment).threshold(self.rule))
        return Prediction(min((x for x in estimates if x > 0), default=math.nan), self._first_rate)

    def climb(self, steps: int = RUNG_STEPS) -> Prediction:
        """Raise the rate of short pilots until one gives warning of a spike, and extrapolate from that one.

        The warning is a loss well above the untrained network's, or the loss of a good part of the progress that
        lower rates made. An overshoot grows about as the square of the rate, which gives the extrapolation.
        """
        baseline = starting_loss(self.start(), self.loss, self.batches())
        rate, highest, progress = self._first_rate / 2, 0.0, None
        for _ in range(MAX_RUNGS):
            highest = max(highest, rate)
            peak, gain = self._pilot(self.start(), rate, steps, baseline)
            if progress is None and not peak < WARNING_PEAK:
                rate /= 3
                continue
            progress = max(progress or 0.0, gain)
            if not peak < WARNING_PEAK or (progress > PROGRESS and gain < (1 - WARNING_SETBACK) * progress):
                return Prediction(rate * math.sqrt(events.SPIKE / np.clip(peak, WARNING_PEAK, events.SPIKE)), highest)
            rate *= RUNG
        return Prediction(math.nan if progress is None else math.inf, highest)

    def probe(self, steps: int = RUNG_STEPS) -> Prediction:
        """The lowest rate at which a short pilot fails, to 10%. Its pilots pass that rate, so it is no forecast.

        A pilot fails if it ends in a spike, or with under half of the fall in loss or of the `_skill` that a lower rate
        gave, where that was more than chance would give.
        """
        baseline, best = starting_loss(self.start(), self.loss, self.batches()), np.zeros(2)

        def holds(rate: float) -> bool:
            model = self.start()
            gain = self._pilot(model, rate, steps, baseline, events.BLOW_UP)[1]
            if not gain > 1 - events.SPIKE:
                return False
            found = np.nan_to_num([gain, self._skill(model)])
            np.maximum(best, found, out=best)
            return bool(((found >= best / 2) | (best < PROGRESS)).all())

        low = next(filter(holds, (self._first_rate / 2 / 4**k for k in range(MOST_DOUBLINGS))), None)
        if low is None:
            return Prediction(math.nan, math.nan)
        high = next(filterfalse(holds, (low * 2**k for k in range(1, MOST_DOUBLINGS))), None)
        if high is None:
            return Prediction(low, low * 2 ** (MOST_DOUBLINGS - 1))
        low, highest = high / 2, high
        for _ in range(2):
            middle = math.sqrt(low * high)
            low, high = (middle, high) if holds(middle) else (low, middle)
        return Prediction(math.sqrt(low * high), highest)

    def safe(self, probe: Prediction) -> Prediction:
        """A share of the probe's rate, since longer training collapses sooner."""
        return probe._replace(rate=SAFETY * probe.rate)

    def _pilot(
        self, model: nn.Module, rate: float, steps: int, baseline: float, limit: float = events.SPIKE
    ) -> tuple[float, float]:
        """The peak loss, and the fall in loss by the last quarter, both relative to the untrained network's."""
        levels = []
        optimizer = plain_optimizer(self.rule, model.parameters(), rate)
        for loss, _, _ in descend(model, self.loss, islice(self.batches(), steps), optimizer):
            levels.append(events.times_start(loss, baseline))
            if not levels[-1] < limit:
                return math.inf, -math.inf
        return max(levels), 1 - float(np.mean(levels[3 * len(levels) // 4 :]))

    @torch.no_grad()
    def _skill(self, model: nn.Module) -> float:
        """By what share the loss is lower than with other examples' targets. A network that ignores its input has none.

        It follows the accuracy, whatever the loss and however large the outputs have grown.
        """
        generator, own, other = torch.Generator().manual_seed(0), 0.0, 0.0
        for (inputs, targets), (_, later) in islice(pairwise(self.batches()), SKILL_BATCHES):
            if not (isinstance(targets, Tensor) and targets.ndim):
                return 0.0
            outputs, wrong = model(inputs), later if later.shape == targets.shape else targets
            own += float(self.loss(outputs, targets))
            other += float(self.loss(outputs, wrong[torch.randperm(len(wrong), generator=generator)]))
        return (other - own) / (abs(other) or 1.0)


def _second_moment(model: nn.Module, optimizer: torch.optim.Optimizer, step: int) -> Tensor:
    trained = (p for p in model.parameters() if p.requires_grad)
    moments = [optimizer.state[p].get("exp_avg_sq", torch.zeros_like(p)).reshape(-1) for p in trained]
    return torch.cat(moments) / (1 - optimizer.defaults["betas"][1] ** step)


def safe_rate(
    model: nn.Module, loss: Loss, batches: Iterable[Batch], optimizer: Literal["sgd", "momentum", "adam"] = "sgd"
) -> float:
    """A learning rate at which training from the model's present weights is unlikely to collapse.

    It is an estimate from about a thousand steps on copies of the model, and no guarantee. The model, its
    gradients and torch's random state are left as they were.

    Args:
        model: called as `model(inputs)`, in training mode.
        loss: `loss(outputs, targets)` gives one number.
        batches: pairs (inputs, targets) on the model's device, such as a DataLoader. The first 80 are kept and used.
        optimizer: `torch.optim.SGD`, the same with `momentum=0.9`, or `torch.optim.Adam`.
    """
    if optimizer not in FIRST_PILOT:
        raise InputError(f"optimizer must be 'sgd', 'momentum' or 'adam', not {optimizer!r}")
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError("the model has no parameter to train")
    with torch.random.fork_rng(), torch.enable_grad():
        kept = list(islice(batches, RUNG_STEPS))
        if not kept or not all(isinstance(batch, tuple | list) and len(batch) == 2 for batch in kept):
            raise InputError("batches must yield pairs (inputs, targets); for one batch, pass [(inputs, targets)]")
        pilots = Pilots(lambda: copy.deepcopy(model).train(), loss, lambda: cycle(kept), optimizer)
        rate = math.nan if math.isnan(pilots.untrained) else pilots.safe(pilots.probe()).rate
    if math.isnan(rate):
        raise InputError("no rate was stable: the loss or its gradient is not finite, or jumps from batch to batch")
    return rate
