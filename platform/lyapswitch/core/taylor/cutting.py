"""Where to cut a box that is not closed. This decides how long a proof takes, and never whether it is right."""

import numpy as np

from lyapswitch.core.arithmetic.kernels import compiled
from lyapswitch.core.arithmetic.simd import WIDTH, Lanes, advance, at_least, spread, where
from lyapswitch.core.taylor.closing import NOTES, TIGHTEST, TRIMS, WORKSPACE, holds_throughout, scratch
from lyapswitch.core.taylor.models import BLAME, LINEAR, QUADRATIC, TINY, magnitude, terms

CUT = 0.4921875  # off centre, so that a surface such as x == 0 passes through boxes and not only between them
WORTH_A_LOOK = 0.4  # a box that is trimmed to under this share of its volume is judged again, uncut
ROOM = 0.3  # of an inequality's range over the box, by which it should hold at a violation
FINEST = 2.0**-48  # of a side's first width


@compiled
def weigh_sides(memory: Lanes, outputs: np.ndarray, equalities: np.ndarray, n: int, bound: Lanes) -> None:
    """After `judge`: the first n rows of NOTES get how much a cut of each side would help, and row 2n the rest."""
    m, gains, tightest = terms(n), scratch(memory, n, NOTES), scratch(memory, n, TIGHTEST)
    for i in range(n):
        gains[i] = spread(0.0)
    for k in range(1, len(outputs)):
        constraint = advance(memory, outputs[k])
        weight = 1.0 / (magnitude(constraint, m) + TINY)
        weight = weight if equalities[k] else where(holds_throughout(constraint, n), 0.0, weight)
        square = 1 + n  # a side that is centred on a square's vertex has no slope, and must still be cut
        for i in range(n):
            gains[i] += weight * (abs(constraint[1 + i]) + 0.1 * abs(constraint[square]) + constraint[m + BLAME + i])
            square += n - i
    blamed = spread(0.0)
    for i in range(n):
        gains[i] = 0.1 * gains[i] * at_least(bound, 0.0) + tightest[m + BLAME + i] + 0.02 * abs(tightest[1 + i])
        blamed += tightest[m + BLAME + i]
    row = 1 + n
    for i in range(n):
        for j in range(i, n):
            gain = (0.02 if i == j else 0.08) * abs(tightest[row])
            gains[i] += gain
            gains[j] += gain
            row += 1
    trims = scratch(memory, n, TRIMS)
    for i in range(n):
        gains[i] *= 1.0 - 0.5 * (trims[i] + trims[n + i])
    gains[2 * n] = 0.03 * tightest[m] + at_least(tightest[m] - 2.0 * blamed, 0.0)  # shared out by width


@compiled
def lean(memory: Lanes, outputs: np.ndarray, equalities: np.ndarray, n: int) -> None:
    """After `judge`: row i of WORKSPACE is positive if a violation seems likelier in the upper half of side i.

    That half is searched first. In a fixed order, a search would end in a corner of the violating set, where nothing
    is sure. Here each inequality pulls by what it lacks in the middle of the trimmed box.
    """
    m, pulls, trims = terms(n), scratch(memory, n, WORKSPACE), scratch(memory, n, TRIMS)
    for i in range(n):
        pulls[i] = spread(0.0)
    for k in range(len(outputs)):
        if not equalities[k]:
            model = advance(memory, outputs[k])
            scale = (-1.0 if k else 1.0) / (model[m] + model[m + LINEAR] + model[m + QUADRATIC] + TINY)
            middle = model[0]
            for i in range(n):
                middle += 0.5 * (trims[i] - trims[n + i]) * model[1 + i]
            lack = at_least(ROOM - scale * middle, 0.0)
            for i in range(n):
                pulls[i] += lack * lack * scale * model[1 + i]


@compiled
def side_to_cut(box: np.ndarray, span: np.ndarray, notes: Lanes, lane: int, n: int) -> int:
    """−1 if every side is as thin as it may be."""
    side, most = -1, -1.0
    widths = 1e-300
    for i in range(n):
        widths += (box[n + i] - box[i]) / span[i]
    unblamed = notes[2 * n * WIDTH + lane] / widths
    for i in range(n):
        low, high = box[i], box[n + i]
        width = (high - low) / span[i]
        if width > FINEST and low < low + CUT * (high - low) < high:
            gain = notes[i * WIDTH + lane] + unblamed * width
            gain = gain if 0.0 <= gain < 1e290 else 1e290 * width
            if gain > most:
                side, most = i, gain
    return side
