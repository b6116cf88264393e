"""The averaged step, and the measurements that the auto preset reads from it.

A fast iterate moves along a mix of n = −g / √v and Adam's step, reshaped by an update rule. The weights stay at
(1 − SHARE) of its running average plus SHARE of itself (Defazio et al., "The Road Less Scheduled", 2024), so they serve
both for the next gradient and for evaluation. Only the fast iterate's *lead* over the weights is stored.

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
from torch._utils import _flatten_dense_tensors, _unflatten_dense_tensors

from lyapswitch.optim import kernels
from lyapswitch.optim.tensors import Slot, adam_directions, bundles, norms, not_finite, weight_norm

SHARE = 0.35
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
    momentum: float
    """The share of the direction that is Adam's, and not the latest gradient's."""


def _decay(slot: Slot, plan: Plan) -> float:
    """The weight decay, limited so that no step takes more than the whole weight."""
    rate = plan.blend * plan.rate + (1 - plan.blend) * plan.ceiling
    decay = float(slot.group["weight_decay"])
    return decay if decay * rate <= 1 else 1 / rate


def restart(slot: Slot) -> None:
    """Halve a lead that points uphill, or it would carry the weights past a minimum (O'Donoghue and Candès, 2015)."""
    lead = slot.state["lead"]
    lead.mul_(1 - 0.5 * ((slot.state["exp_avg"] * lead).sum() > 0))


def _products(bundle: Sequence[Slot]) -> Tensor:
    """‖g‖² and g · m, a row each. Norms take one kernel for the whole bundle, and dot products one for each tensor."""
    g, m = [slot.gradient for slot in bundle], [slot.state["exp_avg"] for slot in bundle]
    squares = torch.stack(norms([*g, *m, *torch._foreach_sub(g, m)])).square_().view(3, -1)
    return torch.stack([squares[0], (squares[0] + squares[1] - squares[2]) / 2])


def _scaled_gradients(bundle: Sequence[Slot], skip: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """g and −g / √v, in the lead's dtype. Both are zero if the step is skipped."""
    group, dtype = bundle[0].group, bundle[0].state["lead"].dtype
    gradients = [slot.gradient for slot in bundle]
    gradients = _unflatten_dense_tensors(_flatten_dense_tensors(gradients).masked_fill(skip, 0).to(dtype), gradients)
    counts = torch.stack([slot.state["step"] for slot in bundle]).clamp_(min=1).to(dtype)
    roots = torch._foreach_sqrt([slot.state["exp_avg_sq"].to(dtype) for slot in bundle])
    torch._foreach_mul_(roots, (1 - float(group["betas"][1]) ** counts).rsqrt_().neg_().unbind())
    torch._foreach_sub_(roots, float(group["eps"]))
    return gradients, list(torch._foreach_div(gradients, roots))


def _move(bundle: Sequence[Slot], plans: Sequence[Plan], adam: list[Tensor], fast: list[Tensor], live: Tensor) -> None:
    """Move the weights and the leads, unless the scalar `live` is 0. Adam's steps and the `fast` ones are used up."""
    leads = [slot.state["lead"] for slot in bundle]
    torch._foreach_add_(leads, fast, alpha=1 - SHARE)
    released = torch._foreach_mul(leads, [plan.release for plan in plans])
    torch._foreach_mul_(released, live)
    torch._foreach_sub_(leads, released)
    changes = fast
    torch._foreach_mul_(changes, SHARE)
    torch._foreach_mul_(adam, live * plans[0].ceiling)
    if any(plan.blend < 1 for plan in plans):
        torch._foreach_lerp_(released, adam, [1 - plan.blend for plan in plans])
    torch._foreach_add_(changes, released)
    torch._foreach_abs_(adam)
    torch._foreach_clamp_max_(changes, adam)
    torch._foreach_neg_(adam)
    torch._foreach_clamp_min_(changes, adam)
    torch._foreach_add_([slot.weights for slot in bundle], changes)


def _step_bundle(bundle: Sequence[Slot], plans: Sequence[Plan], reshape: Reshape, skip: Tensor) -> Tensor:
    """Returns the directions' lengths and the rates, a row each."""
    skip, dtype = skip.to(bundle[0].weights.device), bundle[0].state["lead"].dtype
    live = (~skip).to(dtype)
    adam = [direction.to(dtype) for direction in adam_directions(bundle, skip)]
    gradients, directions = _scaled_gradients(bundle, skip)
    lengths = norms(directions)
    rates = torch._foreach_reciprocal(lengths)
    torch._foreach_mul_(rates, [plan.longest for plan in plans])
    torch._foreach_clamp_max_(rates, [plan.rate for plan in plans])
    torch._foreach_mul_(rates, live)
    torch._foreach_lerp_(directions, adam, [plan.momentum for plan in plans])
    for slot, plan, gradient, direction in zip(bundle, plans, gradients, directions, strict=True):
        if plan.blend:
            reshape(slot._replace(gradient=gradient), direction, skip)
    if bundle[0].group["weight_decay"]:
        decays = [_decay(slot, plan) for slot, plan in zip(bundle, plans, strict=True)]
        shrinking = torch._foreach_mul([slot.weights.to(dtype) for slot in bundle], decays)
        torch._foreach_sub_(adam, shrinking)
        torch._foreach_sub_(directions, shrinking)
    torch._foreach_mul_(directions, torch._foreach_mul(rates, [plan.blend for plan in plans]))
    _move(bundle, plans, adam, directions, live)
    return torch.stack([*lengths, *rates]).view(2, -1)


def step_on_device(slots: Sequence[Slot], plans: Sequence[Plan], reshape: Reshape, weigh: bool) -> Tensor:
    """Decide the skip and the cap with tensors, so that the host never waits for a value."""
    runs, device = list(bundles(slots)), slots[0].weights.device
    products = torch.cat([_products(slots[run]).to(device) for run in runs], dim=1)
    skip = not_finite(products[0]).any()
    steps = torch.cat([_step_bundle(slots[run], plans[run], reshape, skip).to(device) for run in runs], dim=1)
    sizes = [torch.stack(norms([slot.weights for slot in slots[run]])).to(device) for run in runs if weigh]
    return torch.cat([*products, *steps, *sizes])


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
        length, count = kernels.advance(g, m, v, kernels.view(state["step"]), n, *options, plan.momentum)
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
