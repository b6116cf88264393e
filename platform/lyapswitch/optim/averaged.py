"""The averaged step, and the measurements that the auto preset reads from it.

A fast iterate moves along n = −g / √v, reshaped by an update rule. The weights stay at (1 − SHARE) of its running
average plus SHARE of itself (Defazio et al., "The Road Less Scheduled", 2024), so they serve both for the next gradient
and for evaluation. Only the fast iterate's *lead* over the weights is stored.

Last, each weight's change is cut to the size of AdamW's at the ceiling. Where the ceiling is so low that this would cut
most changes, the step blends into AdamW's own.

The report lists, for all tensors in turn: ‖g‖², g · m, ‖n‖, the fast iterate's rate and, if asked, ‖w‖. When the sum of
the first is not finite, nothing was changed.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from lyapswitch.optim import kernels
from lyapswitch.optim.tensors import Slot, adam_directions, gather, not_finite, weight_norm

SHARE = 0.2
"""How much of the fast iterate's step reaches the weights at once."""
PARALLEL_THREADS, PARALLEL_WEIGHTS = 4, 2**20
"""Beyond both, torch's many passes on all threads are preferred to the kernels' few on one."""

Reshape = Callable[[Slot, Tensor | np.ndarray, Tensor | None], None]
"""An update rule. It changes the direction in place, and learns nothing if the third argument is given and true.

The compiled step gives it the direction as a flat array.
"""


class Plan(NamedTuple):
    """What the host has decided about one tensor's step."""

    rate: float
    """The fast iterate's, before the cap."""
    longest: float
    """The cap on the norm of the fast iterate's step."""
    ceiling: float
    blend: float
    """0 for AdamW's step at the ceiling, 1 for the averaged step."""
    release: float
    """The newest iterate's weight in the average, which is the share of the lead that passes to the weights."""


def _decay(slot: Slot, plan: Plan) -> float:
    """The weight decay, limited so that no step takes more than the whole weight."""
    rate = plan.blend * plan.rate + (1 - plan.blend) * plan.ceiling
    decay = float(slot.group["weight_decay"])
    return decay if decay * rate <= 1 else 1 / rate


def move(slot: Slot, plan: Plan, adam: Tensor, direction: Tensor, rate: Tensor, live: Tensor) -> None:
    """Move the weights and the lead, unless the scalar `live` is 0. `adam` and `direction` are used up."""
    weights, lead = slot.weights, slot.state["lead"]
    if decay := _decay(slot, plan):
        adam.sub_(weights, alpha=decay)
        direction.sub_(weights, alpha=decay)
    direction.mul_(rate)
    lead.add_(direction, alpha=plan.blend * (1 - SHARE))
    change = direction.mul_(plan.blend * SHARE).add_(lead, alpha=plan.blend * plan.release)
    change.add_(adam, alpha=(1 - plan.blend) * plan.ceiling)
    bound = adam.abs_().mul_(live * plan.ceiling)
    weights.add_(change.clamp_(-bound, bound))
    lead.mul_(1 - live * plan.release)


def restart(slot: Slot) -> None:
    """Halve a lead that points uphill, or it would carry the weights past a minimum (O'Donoghue and Candès, 2015)."""
    lead = slot.state["lead"]
    lead.mul_(1 - 0.5 * ((slot.state["exp_avg"] * lead).sum() > 0))


def step_on_device(slots: Sequence[Slot], plans: Sequence[Plan], reshape: Reshape, weigh: bool) -> Tensor:
    """Decide the skip and the cap with tensors, so that the host never waits for a value."""
    flat = [(slot.gradient.view(-1), slot.state["exp_avg"].view(-1)) for slot in slots]
    products = gather([g.dot(g) for g, _ in flat] + [g.dot(m) for g, m in flat])
    skip = not_finite(products[: len(slots)]).any()
    lengths, rates = [], []
    for slot, plan, adam in zip(slots, plans, adam_directions(slots, skip), strict=True):
        state, group, unusable = slot.state, slot.group, skip.to(adam.device)
        dtype = state["lead"].dtype
        gradient, live = slot.gradient.masked_fill(unusable, 0).to(dtype), (~unusable).to(dtype)
        unbias = (1 - float(group["betas"][1]) ** state["step"].clamp(min=1).to(dtype)).rsqrt_()
        direction = gradient.div(state["exp_avg_sq"].to(dtype).sqrt().mul_(unbias).add_(group["eps"])).neg_()
        lengths.append(vector_norm(direction))
        rates.append((plan.longest / lengths[-1]).clamp_(max=plan.rate).nan_to_num_(0) * live)
        if plan.blend:
            reshape(slot._replace(gradient=gradient), direction, unusable)
        move(slot, plan, adam.to(dtype), direction, rates[-1], live)
    return torch.cat([products, gather(lengths + rates + ([weight_norm(slot) for slot in slots] if weigh else []))])


def step_on_host(slots: Sequence[Slot], plans: Sequence[Plan], reshape: Reshape, weigh: bool) -> list[float]:
    """The same step by compiled kernels, for contiguous float32 or float64 tensors on the CPU."""
    flat = [(slot.gradient.numpy().ravel(), kernels.view(slot.state["exp_avg"])) for slot in slots]
    squares, overlaps = zip(*(kernels.products(g, m) for g, m in flat), strict=True)
    if not math.isfinite(sum(squares)):
        return [*squares, *overlaps]
    lengths, rates = [], []
    for slot, plan, (g, m) in zip(slots, plans, flat, strict=True):
        state, group = slot.state, slot.group
        n, v = np.empty_like(g), kernels.view(state["exp_avg_sq"])
        options = float(group["betas"][0]), float(group["betas"][1]), float(group["eps"])
        length, count = kernels.advance(g, m, v, kernels.view(state["step"]), n, *options)
        rate = plan.rate if plan.rate * length <= plan.longest else plan.longest / length
        if plan.blend:
            reshape(slot, n, None)
        numbers = count, *options, _decay(slot, plan), rate, plan.ceiling, plan.blend, SHARE, plan.release
        kernels.move(slot.weights.numpy().ravel(), kernels.view(state["lead"]), n, m, v, numbers)
        lengths.append(length)
        rates.append(rate)
    torch.autograd.graph.increment_version([slot.weights for slot in slots])
    return [*squares, *overlaps, *lengths, *rates, *([weight_norm(slot).item() for slot in slots] if weigh else [])]


def _suits_kernels(slots: Sequence[Slot]) -> bool:
    if torch.get_num_threads() > PARALLEL_THREADS and sum(slot.weights.numel() for slot in slots) > PARALLEL_WEIGHTS:
        return False
    return all(w.is_cpu and w.element_size() >= 4 and w.is_contiguous() for w in (slot.weights for slot in slots))


def step(slots: Sequence[Slot], plans: Sequence[Plan], reshape: Reshape, weigh: bool) -> Tensor | list[float]:
    """Take the step, and return its report."""
    return (step_on_host if _suits_kernels(slots) else step_on_device)(slots, plans, reshape, weigh)
