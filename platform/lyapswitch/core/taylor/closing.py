"""What closes a box, and what shows a violation in it. Every proof by boxes rests on this judgement."""

import numpy as np

from lyapswitch.core.arithmetic.simd import WIDTH, Lanes, advance, bits, compiled, inlined, spread, where
from lyapswitch.core.taylor.bounds import highest, negative, tighten
from lyapswitch.core.taylor.models import LINEAR, QUADRATIC, magnitude, rows, slack, terms

ALL = (1 << WIDTH) - 1
NOTES, WORKSPACE, TIGHTEST, TRIAL = range(4)  # the scratch registers, which follow those of the variables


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


@compiled
def judge(memory: Lanes, outputs: np.ndarray, equalities: np.ndarray, n: int) -> tuple[int, int, Lanes]:
    """Bit masks of the boxes that are proved and of those that surely hold a violation, and the least bound found.

    `outputs` are the offsets of the quantity's model and then of the constraints'. TIGHTEST is left with the model
    that gave the bound, and rows n to 2n of NOTES with where in the box, from −1 to 1, a violation lies.
    """
    m, size = terms(n), rows(n)
    violation, workspace = advance(scratch(memory, n, NOTES), n), scratch(memory, n, WORKSPACE)
    tightest, trial = scratch(memory, n, TIGHTEST), scratch(memory, n, TRIAL)
    quantity = advance(memory, outputs[0])
    bound = highest(quantity, 1.0, n, workspace)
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
    surfaces = 0
    for k in range(1, len(outputs)):
        constraint = advance(memory, outputs[k])
        centre, slope, sway = constraint[0], constraint[m + LINEAR], _sway(constraint, n)
        if equalities[k]:  # by the intermediate value theorem, between two opposite corners
            surfaces += 1
            fails_throughout = fails_throughout & (abs(centre) + sway + constraint[m + QUADRATIC] < slope)
            proved = proved | (highest(constraint, 1.0, n, workspace) < 0.0)
            for i in range(n):
                violation[i] = where(constraint[1 + i] < 0.0, centre, -centre) / slope
        else:
            holds = holds_throughout(constraint, n)
            fails_at_centre, fails_throughout = fails_at_centre & (centre + sway <= 0.0), fails_throughout & holds
            if bits(holds | proved) == ALL:
                continue
        proved = proved | (highest(constraint, -1.0, n, workspace) < 0.0)
        tighten(trial, tightest, constraint, equalities[k], n)
        tighter = highest(trial, 1.0, n, workspace)
        better = tighter < bound
        bound = where(better, tighter, bound)
        proved = proved | (bound < 0.0)
        for row in range(size):
            tightest[row] = where(better, trial[row], tightest[row])
    if n > 2 and bits(proved) != ALL:
        proved = proved | negative(tightest, n, workspace) | negative(quantity, n, workspace)
    return bits(proved), 0 if surfaces > 1 else bits(fails_throughout if surfaces else fails_at_centre), bound
