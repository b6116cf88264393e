"""How far each tensor may move in a step, in its own units.

    reach = max(scale · exp(boost), FOLLOW · (how much the weights have grown)) · exp(trim)

`scale` is the root mean square of the first weights. That says little about a tensor that starts at zero, is tiny, or
lies far from its optimum, so `boost` rises while the tensor keeps moving one way. As far as the weights have grown
into it, it passes to the scale and fades no more. `trim` shifts reach from the tensors that overshoot to those that
fall short. All live on the host, as plain numbers in the parameter's state.
"""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from lyapswitch.optim.pretrained import pretrained
from lyapswitch.optim.tensors import Slot, gather, weight_norm

State = dict[str, Any]

LEAST_SCALE, FIRST_REACH = 1e-6, 0.02
"""When every tensor is zero, the reach starts at the second, and may fall to the first."""
FOLLOW = 0.1
LIFT = 4.0
"""A tensor that is smaller than the median one has its scale raised towards that, by at most this factor."""
GENTLE = 0.015
"""The share of their size that is the scale of pretrained weights, which hold what a longer step would erase."""
LEVERAGE, THAW_RATE = 10.0, 0.01
"""While steps do not overshoot, that share grows by `THAW_RATE` a step to `LEVERAGE` / Σ √(a matrix's columns).

A step's effect on the outputs grows with that sum, so a small network bears longer steps. A large one stays `GENTLE`.
"""
BOOST_RATE, BOOST_ABOVE, FADE_UNDER, MAX_BOOST = 0.2, 0.5, -0.15, 30.0
"""The boost grows while the alignment is above `BOOST_ABOVE`, and fades while it is under `FADE_UNDER`."""
SMALL, OUTGROWN, SMALL_RATE = 0.03, 0.6, 0.1
"""Any positive alignment boosts a reach that is under `SMALL`, or under `OUTGROWN` of what the weights have grown.

Such a scale is more often a way to start near zero than a unit.
"""
SPRINT_RATE, SPRINT_UNDER = 0.4, 0.05
"""The boost's growth while the gradient hardly bends: while ‖g − its running mean‖² / ‖g‖² is under `SPRINT_UNDER`."""
TRIM_RATE, TRIM_LEAK, MAX_TRIM = 0.012, 0.002, 2.0
MODERATE = 0.3
"""The slow adjustments treat any alignment beyond this as this."""


def clip(value: float, limit: float) -> float:
    """`value`, brought within ±limit."""
    return limit if value > limit else -limit if value < -limit else value


def ramp(value: float, low: float, high: float) -> float:
    """0 under `low`, 1 over `high`, and linear between them."""
    return 0.0 if value < low else 1.0 if value > high else (value - low) / (high - low)


def start(slots: Sequence[Slot]) -> None:
    """Give new tensors a scale. Only this waits for the device.

    Zeros borrow the median of the other scales. A constant, such as a norm layer's gain, takes at most that.
    """
    new = [slot for slot in slots if "scale" not in slot.state]
    if not new:
        return
    norms = gather([weight_norm(slot) for slot in new]).tolist()
    ranges = gather([slot.weights.max() - slot.weights.min() for slot in new]).tolist()
    sizes = [norm / math.sqrt(slot.weights.numel()) for slot, norm in zip(new, norms, strict=True)]
    known = [scale for scale in (*sizes, *(slot.state.get("scale", 0.0) for slot in slots)) if scale > 0]
    median = statistics.median(known) if known else 0.0
    trained = pretrained([slot.weights for slot in new])
    leverage = sum(math.sqrt(slot.weights[0].numel()) for slot in slots if slot.weights.ndim > 1)
    thaw = max(0.0, math.log(LEVERAGE / max(LEVERAGE, leverage) / GENTLE))  # what log(scale) has yet to gain
    for slot, size, varies, gentle in zip(new, sizes, ranges, trained, strict=True):
        state = slot.state
        state.update(dict.fromkeys(("boost", "trim", "drive", "power", "alignment", "mass", "mean_square"), 0.0))
        state.update(size=size, origin=0.0 if varies else size, bend=4 * SPRINT_UNDER, pretrained=gentle, thaw=0.0)
        if known:
            state["scale"] = max(size, min(median, LIFT * size)) if varies and size else min(size, median) or median
        else:
            state.update(scale=LEAST_SCALE, boost=math.log(FIRST_REACH / LEAST_SCALE))
        if gentle:
            state.update(scale=GENTLE * state["scale"], origin=size, thaw=thaw)


def reach(state: State) -> float:
    """The length, per weight, that the target step is a share of."""
    grown = FOLLOW * (state["size"] - state["origin"])
    return max(state["scale"] * math.exp(state["boost"]), grown) * math.exp(state["trim"])


def align(state: State, square: float, overlap: float, beta: float) -> float:
    """The alignment of a step, from its ‖g‖² and g · m, for m the momentum before it.

    That is g · m over a running mean of |g · (the new m)|. It is near 1 while steps fall short, near 0 when noise
    dominates, and negative when they overshoot.
    """
    mass, mean_square = state["mass"], state["mean_square"]  # m / mass is the running mean of g; ‖m‖²
    state["mass"] = beta * mass + 1 - beta
    state["mean_square"] = beta * beta * mean_square + (1 - beta) * (2 * beta * overlap + (1 - beta) * square)
    if not square:
        return 0.0
    if mass:
        state["bend"] += 0.5 * (min(1.0, 1 + (mean_square / mass - 2 * overlap) / mass / square) - state["bend"])
    weight = 0.1 if state["power"] else 1.0
    state["power"] += weight * (square - state["power"])
    state["drive"] += weight * (abs(beta * overlap + (1 - beta) * square) - state["drive"])
    alignment = clip(overlap / state["drive"], 2.0) if state["drive"] else 0.0
    state["alignment"] += 0.1 * (alignment - state["alignment"])
    return alignment


def adapt(state: State, latest: float, overall: float, present: float, at_ceiling: bool, stretched: bool) -> None:
    """Move the boost and the trim, given the tensor's latest alignment, the mean over all, and its present reach.

    Neither grows unless that would lengthen the steps: not at the ceiling, and the boost only if the tensor is
    `stretched`, using much of the reach that it has. Otherwise they would wind up, and let a later spike through.
    """
    mean = state["alignment"]
    change = BOOST_RATE * (max(0.0, min(1.0, mean, latest + 0.2) - BOOST_ABOVE) + min(0.0, mean - FADE_UNDER))
    if present < max(SMALL, OUTGROWN * (state["size"] - state["origin"])) and not state.get("pretrained"):
        change = max(change, SMALL_RATE * min(MODERATE, mean))
    if state["bend"] < SPRINT_UNDER:
        change = SPRINT_RATE
    if change < 0 or (stretched and not at_ceiling):
        state["boost"] = min(MAX_BOOST, max(0.0, state["boost"] + change))
    if state["boost"] and (grown := state["size"] - state["origin"]) > state["scale"]:
        kept = min(state["boost"], math.log(grown / state["scale"]))
        state.update(scale=state["scale"] * math.exp(kept), boost=state["boost"] - kept)
    if state.get("thaw") and mean > FADE_UNDER and stretched and not at_ceiling:
        thawed = min(state["thaw"], THAW_RATE)
        state.update(scale=state["scale"] * math.exp(thawed), thaw=state["thaw"] - thawed)
    lead = clip(mean, MODERATE) - clip(overall, MODERATE)
    change = 0.0 if at_ceiling and lead > 0 else TRIM_RATE * lead
    state["trim"] = clip((1 - TRIM_LEAK) * state["trim"] + change, MAX_TRIM)
