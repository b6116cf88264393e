"""A tighter remainder for a model, from a pass backward through the tape that made it.

Going forward, each operation adds the sizes of its arguments' remainders, so errors that cancel are counted in full.
But the result's error is Σ adjoint · own error over the operations, where the adjoint is the result's slope with
respect to that operation's value. An adjoint is held as a first-order model: a value, n slopes and a radius. The cubic
terms that the operations dropped are summed before they are bounded, so they cancel too.
"""

import numpy as np

from lyapswitch.core.arithmetic.kernels import compiled, inlined
from lyapswitch.core.arithmetic.simd import Lanes, advance, at_least, bits, spread, where
from lyapswitch.core.expressions.graph import Op
from lyapswitch.core.taylor.models import (
    BLAME,
    COUNT,
    CURVED,
    FIRST,
    LINEAR,
    OP,
    QUADRATIC,
    TARGET,
    TINY,
    TOGETHER,
    adjoint_row,
    magnitude,
    memo_row,
    rows,
    slack,
    terms,
)

MOST_CUBIC = 12  # variables, up to which the cubic terms are summed
ROUNDING = 2.0**-20  # of the forward remainder, which bounds the sizes of all the terms in this pass
LARGEST = 1e50  # of an argument, beyond which an underflow here could matter


@inlined
def _through_sums(code: np.ndarray, step: int, n: int, memory: Lanes, sources: np.ndarray, weights: np.ndarray) -> None:
    """Add to the adjoints of the curved sources of one sum, or of four that share them."""
    first, gap, radius = np.uint64(code[step, FIRST]), np.uint64(code[step, COUNT]), adjoint_row(n) + n + 1
    for row in range(adjoint_row(n), radius + 1):
        a0 = a1 = a2 = a3 = memory[code[step, TARGET] + row]
        if code[step, TOGETHER] > 1:
            a1, a2 = memory[code[step + 1, TARGET] + row], memory[code[step + 2, TARGET] + row]
            a3 = memory[code[step + 3, TARGET] + row]
        for k in range(first, first + np.uint64(code[step, CURVED])):
            cell = advance(memory, sources[k] + row)
            if code[step, TOGETHER] == 1:
                cell[0] += abs(weights[k]) * a0 + TINY if row == radius else weights[k] * a0
                continue
            w0, w1, w2, w3 = weights[k], weights[k + gap], weights[k + gap + gap], weights[k + gap + gap + gap]
            if row == radius:
                cell[0] = cell[0] + TINY + abs(w0) * a0 + abs(w1) * a1 + abs(w2) * a2 + abs(w3) * a3
            else:
                cell[0] = cell[0] + w0 * a0 + w1 * a1 + w2 * a2 + w3 * a3


@inlined
def _through_argument(
    adjoint: Lanes, tilt: Lanes, n: int, target: Lanes, slope: Lanes, scale: Lanes, by: Lanes
) -> Lanes:
    """target += adjoint · J, where J = slope + scale · (the model `by`, less its centre). Returns a bound on J."""
    m = terms(n)
    radius = abs(scale) * (by[m + QUADRATIC] + 0.5 * by[m])
    swing = abs(scale) * by[m + LINEAR] + radius
    target[0] += adjoint[0] * slope
    for i in range(1, n + 1):
        target[i] += slope * adjoint[i] + adjoint[0] * scale * by[i]
    target[n + 1] += abs(adjoint[0]) * radius + tilt * swing + adjoint[n + 1] * (abs(slope) + swing) + TINY
    return abs(slope) + swing


@inlined
def _add_cubic(cubic: Lanes, n: int, weight: Lanes, linear: Lanes, quadratic: Lanes) -> None:
    """Row i·m + r of `cubic` multiplies e_i times the monomial that a model has in row r."""
    m = terms(n)
    for i in range(n):
        factor, block = weight * linear[1 + i], advance(cubic, i * m)
        for row in range(1 + n, m):
            block[row] += factor * quadratic[row]


@inlined
def _absorb_cubic(model: Lanes, n: int, cubic: Lanes, trusted: Lanes) -> Lanes:
    """Add what e_i² e_k = e_k/2 ± 1/2 and e_i³ = 3e_i/4 ± 1/4 give to the slopes, and return a bound on the rest."""
    m, total = terms(n), spread(0.0)
    blame = advance(model, m + BLAME)
    for i in range(n):
        for j in range(i, n):
            row_i, row_j = m - terms(n - i - 1) - i, m - terms(n - j - 1) - j  # row_i + k is that of e_i e_k
            for k in range(j, n):
                term = cubic[i * m + row_j + k]
                if j > i:
                    term += cubic[j * m + row_i + k]
                if k > j:
                    term += cubic[k * m + row_i + j]
                share = 0.75 if i == k else 0.5 if j in (i, k) else 0.0
                model[1 + (k if j == i else i)] += where(trusted, share * term, 0.0)
                rest = (1.0 - share) * abs(term)
                total += rest
                for side in (i, j, k):
                    blame[side] += 0.8 * rest
    for row in range(n * m):
        cubic[row] = spread(0.0)
    return total


@compiled
def refine(code: np.ndarray, sources: np.ndarray, weights: np.ndarray, last: int, memory: Lanes, n: int) -> None:
    """Tighten the model that instruction `last` made, and say which sides are to blame for its remainder.

    Every model beneath it must still be as `run` left it. All adjoints are zero before and after.
    """
    m, model = terms(n), advance(memory, code[last, TARGET])
    blame, cubic = advance(model, m + BLAME), advance(memory, code[len(code) - 1, TARGET] + rows(n))
    total = largest = spread(0.0)
    model[adjoint_row(n)], model[adjoint_row(n) + n + 1] = spread(1.0), spread(TINY)
    while not code[last, TOGETHER]:
        last -= 1
    for step in range(last, -1, -1):
        reached, first = False, code[step, FIRST]
        for member in range(step, step + code[step, TOGETHER]):
            out = advance(memory, code[member, TARGET])
            adjoint, memo = advance(out, adjoint_row(n)), advance(out, memo_row(n))
            if bits(adjoint[n + 1] <= 0.0):  # whatever adds to an adjoint adds TINY to its radius
                continue
            reached, tilt = True, spread(0.0)
            for i in range(1, n + 1):
                tilt += abs(adjoint[i])
            size = abs(adjoint[0]) + tilt + adjoint[n + 1]
            if code[step, OP] == Op.SUM.value:
                total += size * (out[m] - memo[0])
                continue
            own, dropped, product = out[m], spread(0.0), code[step, OP] == Op.PRODUCT.value
            for k in range(code[step, CURVED]):
                argument = advance(memory, sources[first + k])
                by = advance(memory, sources[first + 1 - k]) if product else argument
                slope, scale = (by[0], spread(1.0)) if product else (memo[0], memo[1])
                target = advance(argument, adjoint_row(n))
                own -= _through_argument(adjoint, tilt, n, target, slope, scale, by) * argument[m]
                largest += magnitude(argument, m) + magnitude(by, m)
                if n <= MOST_CUBIC:
                    _add_cubic(cubic, n, adjoint[0] * scale, by, argument)
                    dropped += abs(scale) * by[m + LINEAR] * argument[m + QUADRATIC]
            error = at_least(size * own - abs(adjoint[0]) * dropped, 0.0)
            total += error
            for k in range(first, first + code[step, COUNT]):
                argument = advance(memory, sources[k])
                swing = where(argument[m] > argument[m + LINEAR], argument[m], argument[m + LINEAR])
                share = error / (code[step, COUNT] * swing + TINY)  # no side is blamed for the argument's remainder
                for i in range(n):
                    blame[i] += share * abs(argument[1 + i])
        if reached and code[step, OP] == Op.SUM.value:
            _through_sums(code, step, n, memory, sources, weights)
        for member in range(step, step + code[step, TOGETHER] * reached):
            for row in range(adjoint_row(n), rows(n)):
                memory[code[member, TARGET] + row] = spread(0.0)
    total += ROUNDING * model[m] + slack(n) * magnitude(model, m) + TINY
    trusted = (largest < LARGEST) & (total < LARGEST)
    if n <= MOST_CUBIC:
        total += _absorb_cubic(model, n, cubic, trusted)
    model[m], model[m + LINEAR] = where(trusted, total, model[m]), spread(0.0)
    for i in range(1, n + 1):
        model[m + LINEAR] += abs(model[i])
