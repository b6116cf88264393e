"""The compiled branch and bound: depth first, a batch of boxes at a time, so that memory stays bounded."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lyapswitch.arithmetic import taylor
from lyapswitch.arithmetic.kernels import kernel
from lyapswitch.arithmetic.lanes import (
    WIDTH,
    Lanes,
    advance,
    at_least,
    bits,
    compiled,
    doubles,
    spread,
    vectors,
    where,
)
from lyapswitch.arithmetic.taylor import TINY, magnitude, rows, slack, terms
from lyapswitch.search.bounds import highest, tighten

CUT = 0.4921875  # off centre, so that a surface such as x == 0 passes through boxes and not only between them
FINEST = 2.0**-48  # of a side's first width
CELL_DEPTH = 6  # boxes with the same first splits form a cell, and each cell reports one finding
CELLS = 256
ALL = (1 << WIDTH) - 1


@compiled
def _judge(memory: Lanes, outputs: np.ndarray, equalities: np.ndarray, n: int) -> tuple[int, int]:
    """Bit masks of the boxes that are proved and of those that surely hold a violation.

    The first scratch register gets how much splitting each side would help, and where in the box the violation is.
    """
    m, size = terms(n), rows(n)
    advice, scratch = advance(memory, n * size), advance(memory, (n + 1) * size)
    best, trial = advance(memory, (n + 2) * size), advance(memory, (n + 3) * size)
    quantity = advance(memory, outputs[0])
    bound = highest(quantity, 1.0, n, scratch)
    proved = bound < 0.0
    if bits(proved) == ALL:
        return ALL, 0
    for row in range(size):
        best[row] = quantity[row]
    for i in range(2 * n):
        advice[i] = spread(0.0)
    fuzz = 4 * slack(n)
    sway = quantity[m] + fuzz * magnitude(quantity, m)
    at_centre = quantity[0] - sway >= 0.0
    throughout = quantity[0] - sway - quantity[m + 1] - quantity[m + 2] >= 0.0
    surfaces = 0
    for k in range(1, len(outputs)):
        constraint = advance(memory, outputs[k])
        centre, slope = constraint[0], constraint[m + 1]
        sway = constraint[m] + fuzz * magnitude(constraint, m)
        holds = centre + sway + slope + constraint[m + 2] <= 0.0
        if equalities[k]:  # by the intermediate value theorem, between two opposite corners
            surfaces += 1
            throughout = throughout & (abs(centre) + sway + constraint[m + 2] < slope)
            proved = proved | (highest(constraint, 1.0, n, scratch) < 0.0)
            for i in range(n):
                advice[n + i] = where(constraint[1 + i] < 0.0, centre, -centre) / slope
            holds = holds & ~holds
        else:
            at_centre, throughout = at_centre & (centre + sway <= 0.0), throughout & holds
            if bits(holds | proved) == ALL:
                continue
        proved = proved | (highest(constraint, -1.0, n, scratch) < 0.0)
        tighten(trial, best, constraint, equalities[k], n)
        tighter = highest(trial, 1.0, n, scratch)
        better = tighter < bound
        bound = where(better, tighter, bound)
        proved = proved | (bound < 0.0)
        for row in range(size):
            best[row] = where(better, trial[row], best[row])
        weight = where(holds, 0.0, 1.0 / (magnitude(constraint, m) + TINY))
        for i in range(n):
            advice[i] += weight * (abs(constraint[1 + i]) + constraint[m + 3 + i])
    blamed = spread(0.0)
    row = 1 + n
    for i in range(n):
        advice[i] = 0.25 * advice[i] * at_least(bound, 0.0) + best[m + 3 + i] + 0.05 * abs(best[1 + i])
        blamed += best[m + 3 + i]
    for i in range(n):
        for j in range(i, n):
            advice[i] += 0.15 * abs(best[row])
            advice[j] += 0.15 * abs(best[row])
            row += 1
    advice[2 * n] = 0.1 * best[m] + at_least(best[m] - 2.0 * blamed, 0.0)  # shared out by width
    return bits(proved), 0 if surfaces > 1 else bits(throughout if surfaces else at_centre)


@compiled
def _side_to_split(box: np.ndarray, span: np.ndarray, advice: Lanes, lane: int, n: int) -> int:
    """−1 if every side is as thin as it may be."""
    side, most = -1, -1.0
    widths = 1e-300
    for i in range(n):
        widths += (box[n + i] - box[i]) / span[i]
    unblamed = advice[2 * n * WIDTH + lane] / widths
    for i in range(n):
        low, high = box[i], box[n + i]
        width = (high - low) / span[i]
        if width > FINEST and low < low + CUT * (high - low) < high:
            gain = advice[i * WIDTH + lane] + unblamed * width
            gain = gain if 0.0 <= gain < 1e290 else 1e290 * width
            if gain > most:
                side, most = i, gain
    return side


@kernel
def explore(digest: int) -> Callable[..., Any]:
    def explore(
        code: np.ndarray,
        sources: np.ndarray,
        weights: np.ndarray,
        constants: np.ndarray,
        fixed: int,
        outputs: np.ndarray,
        equalities: np.ndarray,
        buffer: np.ndarray,
        span: np.ndarray,
        stack: np.ndarray,
        top: int,
        budget: int,
        closed: np.ndarray,
        findings: np.ndarray,
    ) -> tuple[int, int]:
        """Work on `stack[:top]` for about `budget` boxes; return the new top and the boxes seen.

        `closed` counts proved boxes by depth. Row `cell` of `findings` gets a point, then 2 if it surely violates the
        query or 1 if its box could not be decided; the rest of that cell is then dropped.
        """
        memory, n = vectors(buffer), len(span) + 0 * digest
        size, depth, cell = rows(n), 2 * n, 2 * n + 1
        advice = doubles(advance(memory, n * size))
        batch = stack[len(stack) - WIDTH :]
        seen = 0
        while top and seen < budget and top + 2 * WIDTH < len(stack):
            count = 0
            while top and count < WIDTH:
                top -= 1
                if not findings[int(stack[top, cell]), n]:
                    for column in range(2 * n + 2):
                        batch[count, column] = stack[top, column]
                    count += 1
            if not count:
                break
            for i in range(n):
                register = advance(memory, i * size)
                ends = doubles(register)
                for lane in range(WIDTH):
                    ends[lane] = batch[min(lane, count - 1), i]
                    ends[WIDTH + lane] = batch[min(lane, count - 1), n + i]
                low, high = register[0], register[1]
                centre = 0.5 * (low + high)
                # The model's error term holds the rounding of this radius, so that its corners stay in the box.
                radius = 0.5 * (high - low)
                taylor.load(register, n, i, centre, radius)
            taylor.run(code, sources, weights, constants, fixed if seen else 0, memory, n)
            seen += count
            proved, violated = _judge(memory, outputs, equalities, n)
            for lane in range(count - 1, -1, -1):
                box = batch[lane]
                if proved >> lane & 1:
                    closed[int(box[depth])] += 1
                    continue
                side = _side_to_split(box, span, advice, lane, n)
                sure = violated >> lane & 1
                if side < 0 or (sure and box[depth] >= CELL_DEPTH):
                    finding = findings[int(box[cell])]
                    if finding[n] < 1 + sure:
                        finding[n] = 1 + sure
                        for i in range(n):
                            offset = advice[(n + i) * WIDTH + lane] if sure else 0.0
                            finding[i] = 0.5 * (box[i] + box[n + i]) + 0.5 * offset * (box[n + i] - box[i])
                    continue
                cut = box[side] + CUT * (box[n + side] - box[side])
                for half in range(2):
                    for column in range(2 * n):
                        stack[top, column] = box[column]
                    stack[top, side + n * half] = cut
                    stack[top, depth] = box[depth] + 1
                    stack[top, cell] = (2 * int(box[cell]) + half) % CELLS if box[depth] < CELL_DEPTH else box[cell]
                    top += 1
        return top, seen

    return explore
