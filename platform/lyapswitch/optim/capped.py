"""An Adam step with a rate and a longest length for each tensor, and the measurements that the auto preset reads.

The report lists, for all tensors in turn: ‖g‖², g · m, ‖d‖, the rate used and, if asked, ‖w‖. When the sum of the
first is not finite, nothing was changed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.linalg import vector_norm

from lyapswitch.optim.tensors import Slot, adam_directions, gather, move, not_finite, weight_norm

Limits = tuple[list[float], list[float]]
"""Each tensor's rate before the cap, and the norm of its longest step."""


def _products(slots: Sequence[Slot]) -> list[Tensor]:
    squares, overlaps = [], []
    for slot in slots:
        g, m = slot.gradient, slot.state["exp_avg"]
        if g.ndim != 1:
            g, m = g.ravel(), m.ravel()
        squares.append(g.dot(g))
        overlaps.append(g.dot(m))
    return squares + overlaps


def step_on_device(slots: Sequence[Slot], limits: Limits, weigh: bool) -> Tensor:
    """Decide the skip and the cap with tensors, so that the host never waits for a value."""
    products = gather(_products(slots))
    skip = not_finite(products[: len(slots)]).any()
    directions = adam_directions(slots, skip.float())
    lengths = gather([vector_norm(direction) for direction in directions])
    wanted, longest = torch.tensor(limits, dtype=lengths.dtype).to(lengths.device, non_blocking=lengths.is_cuda)
    rates = torch.fmin(wanted, longest / lengths).masked_fill_(skip, 0)
    for slot, direction, rate in zip(slots, directions, rates, strict=True):
        move(slot, direction, rate)
    return torch.cat([products, lengths, rates, *([gather([weight_norm(slot) for slot in slots])] if weigh else [])])


def step_on_host(slots: Sequence[Slot], limits: Limits, weigh: bool) -> list[float]:
    """The same step for tensors on the CPU, where reading a value is free and each small kernel is not."""
    products = [product.item() for product in _products(slots)]
    if not math.isfinite(sum(products[: len(slots)])):
        return products
    lengths, rates = [], []
    for slot, direction, wanted, longest in zip(slots, adam_directions(slots, None), *limits, strict=True):
        length = vector_norm(direction).item()
        rate = wanted if wanted * length <= longest else longest / length
        move(slot, direction, rate)
        lengths.append(length)
        rates.append(rate)
    return products + lengths + rates + ([weight_norm(slot).item() for slot in slots] if weigh else [])


def step(slots: Sequence[Slot], limits: Limits, weigh: bool) -> Tensor | list[float]:
    """Take the step, and return its report."""
    on_host = all(slot.weights.is_cpu for slot in slots)
    return (step_on_host if on_host else step_on_device)(slots, limits, weigh)
