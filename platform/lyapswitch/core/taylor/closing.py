"""What closes a box, and what shows a violation in it. Every proof by boxes rests on this judgement."""

import numpy as np

from lyapswitch.core.arithmetic.kernels import compiled, inlined
from lyapswitch.core.arithmetic.simd import WIDTH, Lanes, advance, at_least, bits, doubles, spread, where
from lyapswitch.core.taylor.bounds import highest, negative, subtract, tighten, trimming, usable
from lyapswitch.core.taylor.models import LINEAR, QUADRATIC, TINY, UNIT, magnitude, memo_row, rows, slack, terms
from lyapswitch.core.taylor.multipliers import MOST, nearest_point, residual

ALL = (1 << WIDTH) - 1
NOTES, WORKSPACE, TIGHTEST, TRIAL, TRIMS = range(5)  # the scratch registers, which follow those of the variables


@inlined
def scratch(memory: Lanes, n: int, register: int) -> Lanes:
    return advance(memory, (n + register) * rows(n))


@inlined
def _sway(model: Lanes, n: int) -> Lanes:
    """How far the value may be from its polynomial, with room for the rounding of a few sums."""
    return model[terms(n)] + 4 * slack(n) * magnitude(model, terms(n))


@inlined
def holds_throughout(constraint: Lanes, n: int) -> Lanes:
    m = terms(n)
    return constraint[0] + _sway(constraint, n) + constraint[m + LINEAR] + constraint[m + QUADRATIC] <= 0.0


@inlined
def trim(box: np.ndarray, memory: Lanes, lane: int, n: int) -> float:
    """After `judge`: take the proved slices off the box, rounding so that too little goes and never too much.

    Returns the share of its volume that is left.
    """
    trims, left = doubles(scratch(memory, n, TRIMS)), 1.0
    for i in range(n):
        low, high = box[i], box[n + i]
        radius, rounding = 0.5 * (high - low), 8 * UNIT * (abs(low) + abs(high)) + TINY
        box[i] = min(max(low, low + trims[i * WIDTH + lane] * radius - rounding), high)
        box[n + i] = max(min(high, high - trims[(n + i) * WIDTH + lane] * radius + rounding), box[i])
        left *= (box[n + i] - box[i] + TINY) / (high - low + TINY)
    return left


@compiled
def _keep_tighter(memory: Lanes, n: int, bound: Lanes) -> Lanes:
    """Trim by TRIAL, and let it replace TIGHTEST where its bound is under that one's `bound`. Returns the lower."""
    tightest, trial = scratch(memory, n, TIGHTEST), scratch(memory, n, TRIAL)
    tighter = trimming(trial, 1.0, n, scratch(memory, n, WORKSPACE), scratch(memory, n, TRIMS))
    better = tighter < bound
    for row in range(memo_row(n)):
        tightest[row] = where(better, trial[row], tightest[row])
    return where(better, tighter, bound)


@compiled
def _tighten_by_all(memory: Lanes, outputs: np.ndarray, live: int, n: int) -> None:
    """TRIAL = quantity − Σ λ · constraint, with each λ ≥ 0, over the inequalities in the bit mask `live`."""
    quantity, point, trial = advance(memory, outputs[0]), scratch(memory, n, WORKSPACE), scratch(memory, n, TRIAL)
    nearest_point(memory, outputs, live, n, point)
    excess, weight = residual(quantity, -1.0, point, n)
    own = at_least(excess * weight, 1e-6 * weight * quantity[terms(n) + LINEAR])
    for row in range(memo_row(n)):
        trial[row] = quantity[row]
    for k in range(1, min(len(outputs), MOST)):
        if live >> k & 1:
            constraint = advance(memory, outputs[k])
            excess, weight = residual(constraint, 1.0, point, n)
            multiplier = excess * weight / own
            wanted = (multiplier > 0.0) & usable(multiplier)
            if bits(wanted):
                subtract(trial, trial, where(wanted, multiplier, 0.0), constraint, n)


@compiled
def judge(memory: Lanes, outputs: np.ndarray, equalities: np.ndarray, n: int) -> tuple[int, int, Lanes]:
    """Bit masks of the boxes that are proved and of those that surely hold a violation, and the least bound found.

    `outputs` are the offsets of the quantity's model and then of the constraints'. TIGHTEST is left with the model
    that gave the bound, and rows n to 2n of NOTES with where in the box, from −1 to 1, a violation lies. TRIMS is left
    with the slices in which the query is proved, as `trimming` gives them.
    """
    m, size = terms(n), memo_row(n)
    violation, workspace = advance(scratch(memory, n, NOTES), n), scratch(memory, n, WORKSPACE)
    tightest, trial = scratch(memory, n, TIGHTEST), scratch(memory, n, TRIAL)
    quantity, trims = advance(memory, outputs[0]), scratch(memory, n, TRIMS)
    for row in range(2 * n):
        trims[row] = spread(0.0)
    bound = trimming(quantity, 1.0, n, workspace, trims)
    proved = bound < 0.0
    if bits(proved) == ALL:
        return ALL, 0, bound
    for row in range(size):
        tightest[row] = quantity[row]
    for i in range(n):
        violation[i] = spread(0.0)
    least_at_centre = quantity[0] - _sway(quantity, n)
    fails_at_centre = least_at_centre >= 0.0
    fails_throughout = least_at_centre - quantity[m + LINEAR] - quantity[m + QUADRATIC] >= 0.0
    surfaces, live, inequalities = 0, 1, 0
    for k in range(1, len(outputs)):
        constraint = advance(memory, outputs[k])
        centre, slope, sway = constraint[0], constraint[m + LINEAR], _sway(constraint, n)
        if equalities[k]:  # by the intermediate value theorem, between two opposite corners
            surfaces += 1
            fails_throughout = fails_throughout & (abs(centre) + sway + constraint[m + QUADRATIC] < slope)
            for sign in (1.0, -1.0):  # a surface trims nothing, since that test needs room on both sides of it
                proved = proved | (highest(constraint, sign, n, workspace) < 0.0)
            for i in range(n):
                violation[i] = where(constraint[1 + i] < 0.0, centre, -centre) / slope
        else:
            holds = holds_throughout(constraint, n)
            fails_at_centre, fails_throughout = fails_at_centre & (centre + sway <= 0.0), fails_throughout & holds
            if bits(holds | proved) == ALL:
                continue
            live, inequalities = live | (k < MOST) << k % MOST, inequalities + 1
            proved = proved | (trimming(constraint, -1.0, n, workspace, trims) < 0.0)
        if tighten(trial, tightest, constraint, equalities[k], n):
            bound = _keep_tighter(memory, n, bound)
            proved = proved | (bound < 0.0)
    if inequalities > 1 and bits(proved) != ALL:
        _tighten_by_all(memory, outputs, live, n)
        bound = _keep_tighter(memory, n, bound)
        proved = proved | (bound < 0.0)
    for i in range(n):
        proved = proved | (trims[i] + trims[n + i] > 2.000001)
    if n > 2 and bits(proved) != ALL:
        proved = proved | negative(tightest, n, workspace) | negative(quantity, n, workspace)
    return bits(proved), 0 if surfaces > 1 else bits(fails_throughout if surfaces else fails_at_centre), bound
