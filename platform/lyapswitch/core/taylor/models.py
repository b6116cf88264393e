"""Second-order Taylor models, and the interpreter that pushes them through a tape.

Over a box with coordinates e ∈ [−1, 1]ⁿ, a model says |value − (c + Σ g_i e_i + Σ_{i≤j} h_ij e_i e_j)| ≤ R. Its rows:

    c | g (n rows) | h (n(n+1)/2 rows) | R | Σ|g| | Σ|h| | blame (n rows) | memo (2 rows) | adjoint (n + 2 rows)

`terms(n)` is the row of R. The last three parts serve `adjoints.refine`. Blame estimates how much of R each side of the
box causes; it steers splitting and plays no part in a proof. A sum's memo is the part of R that its curved sources
bring, and a function's is the two derivatives of the parabola that stands for it.

Coefficients are computed in plain floating point, and each operation adds to R `slack` times the size of what it
handled, and TINY for underflow: docs/proofs.md shows that this covers every rounding.
"""

import numpy as np

from lyapswitch.core.arithmetic import elementary
from lyapswitch.core.arithmetic.kernels import compiled, inlined
from lyapswitch.core.arithmetic.simd import Lanes, advance, spread, where
from lyapswitch.core.expressions.graph import Op
from lyapswitch.core.expressions.operators import compiled_dispatch

UNIT = 2.0**-52  # the largest relative error of one operation, in any rounding mode
TINY = 1e-100
WIDE = 4  # terms, from which sums over the same sources are taken together
# The columns of a tape's code. Only the first CURVED of the COUNT sources have second-order terms. TOGETHER is 4 for
# the first of four sums over the same sources, 0 for the other three, and else 1. ROOT is 1 + the output's index, or 0.
OP, TARGET, FIRST, COUNT, CURVED, TOGETHER, ROOT = range(7)
LINEAR, QUADRATIC, BLAME = 1, 2, 3  # the rows of Σ|g|, of Σ|h| and of the first blame, counted from that of R
_expand = compiled_dispatch(lambda operator: operator.enclosure, elementary.unknown)


@inlined
def terms(n: int) -> int:
    return (n + 1) * (n + 2) // 2


@inlined
def memo_row(n: int) -> int:
    return terms(n) + BLAME + n


@inlined
def adjoint_row(n: int) -> int:
    return memo_row(n) + 2


@inlined
def rows(n: int) -> int:
    return adjoint_row(n) + n + 2


@inlined
def slack(n: int) -> float:
    return (2 * terms(n) + 64) * UNIT


@inlined
def magnitude(model: Lanes, m: int) -> Lanes:
    return abs(model[0]) + model[m] + model[m + LINEAR] + model[m + QUADRATIC]


@compiled
def load(out: Lanes, n: int, side: int, centre: Lanes, radius: Lanes) -> None:
    """The model of centre + radius · e_side; with side < 0, of any value within `radius` of the centre."""
    m = terms(n)
    for row in range(1, m + BLAME):
        out[row] = spread(0.0)
    out[0] = centre
    out[m] = TINY + 4 * UNIT * (abs(centre) + radius)  # for the rounding of both
    if side < 0:
        out[m] += radius
    else:
        out[1 + side] = radius
        out[m + LINEAR] = radius


@inlined
def _sum_rows(
    code: np.ndarray, step: int, n: int, end: int, memory: Lanes, sources: np.ndarray, weights: np.ndarray
) -> None:
    """Rows 1 to `end` of Σ weight · source: for one sum, or for four that then share each fetch of a source."""
    first, gap = np.uint64(code[step, FIRST]), np.uint64(code[step, COUNT])
    for row in range(1, end if code[step, TOGETHER] else 0):
        last, cells = first + np.uint64(code[step, COUNT if row <= n else CURVED]), advance(memory, row)
        a0 = a1 = a2 = a3 = spread(0.0)
        if code[step, TOGETHER] == 1:
            for k in range(first, last):
                a0 += weights[k] * cells[sources[k]]
        else:
            for k in range(first, last):
                source = cells[sources[k]]
                a0, a1 = a0 + weights[k] * source, a1 + weights[k + gap] * source
                a2, a3 = a2 + weights[k + gap + gap] * source, a3 + weights[k + gap + gap + gap] * source
            cells[code[step + 1, TARGET]], cells[code[step + 2, TARGET]], cells[code[step + 3, TARGET]] = a1, a2, a3
        cells[code[step, TARGET]] = a0


@inlined
def _finish_sum(
    out: Lanes, n: int, memory: Lanes, sources: np.ndarray, weights: np.ndarray, constant: float, curved: int
) -> None:
    """The rest of constant + Σ weight · source, once its g and h are in place."""
    m, count = terms(n), len(sources)
    centre, remainder, size = spread(constant), spread(0.0), spread(abs(constant))
    for part in range(2):
        out[memo_row(n)] = remainder
        for k in range(curved if part else 0, count if part else curved):
            source = advance(memory, sources[k])
            weight = abs(weights[k]) + 1e-290
            centre += weights[k] * source[0]
            remainder += weight * source[m]
            size += (weight + 1e-270) * magnitude(source, m)
    out[0] = centre
    out[m] = remainder + (slack(n) + 2 * count * UNIT) * size + TINY
    for part in range(2):
        norm = spread(0.0)
        for row in range(1 + n if part else 1, m if part and curved else 1 + n):
            norm += abs(out[row])
        out[m + LINEAR + part] = norm


@inlined
def _product(out: Lanes, n: int, a: Lanes, b: Lanes) -> None:
    m = terms(n)
    ca, cb = a[0], b[0]
    linear, quadratic = spread(0.0), spread(0.0)
    row = 1 + n
    for i in range(1, n + 1):
        ai, bi = a[i], b[i]
        value = ca * bi + cb * ai
        out[i] = value
        linear += abs(value)
        for j in range(i, n + 1):
            value = ca * b[row] + cb * a[row] + ai * b[j]
            if j > i:
                value += bi * a[j]
            out[row] = value
            quadratic += abs(value)
            row += 1
    rest_a, rest_b = a[m] + a[m + QUADRATIC], b[m] + b[m + QUADRATIC]
    dropped = a[m + LINEAR] * rest_b + rest_a * (b[m + LINEAR] + rest_b)
    out[0] = ca * cb
    out[m] = abs(ca) * b[m] + abs(cb) * a[m] + dropped + slack(n) * (magnitude(a, m) * magnitude(b, m)) + TINY
    out[m + LINEAR] = linear
    out[m + QUADRATIC] = quadratic


@inlined
def _function(out: Lanes, n: int, a: Lanes, op: int, exponent: float, curved: int) -> None:
    """g(a). Chebyshev's t³ ≈ 3t/4 ± 1/4 and t⁴ ≈ t² − 1/8 ± 1/8 bring g's expansion down to second order."""
    m = terms(n)
    c = a[0]
    rho = (a[m] + a[m + LINEAR] + a[m + QUADRATIC]) * (1.0 + slack(n))
    reach = rho + 4 * UNIT * (abs(c) + rho)
    t0, t1, t2, t3, t4, error, low, high = _expand(op, (c, rho, c - reach, c + reach, exponent))
    inverse = 1.0 / rho
    first, second = t1 + 0.75 * t3, t2 + t4
    rest = (a[m] + a[m + QUADRATIC]) * inverse
    fresh = error + 0.25 * abs(t3) + 0.125 * abs(t4) + abs(second) * rest * (2.0 * a[m + LINEAR] * inverse + rest)
    size = abs(t0) + abs(t1) + abs(t2) + abs(t3) + abs(t4) + error
    remainder = fresh + abs(first) * (a[m] * inverse) + 4 * slack(n) * size
    half_range = 0.5 * (high - low) + slack(n) * (abs(low) + abs(high))
    flat = ~(remainder <= half_range)
    first, second = where(flat, 0.0, first), where(flat, 0.0, second)
    out[0] = where(flat, 0.5 * (low + high), t0 - 0.125 * t4)
    poison = (abs(c) + rho) * 1e10 * 0.0  # NaN unless the argument is well within the range of doubles
    out[m] = where(flat, half_range, remainder) + TINY + poison
    out[memo_row(n)], out[memo_row(n) + 1] = first * inverse, 2.0 * second * inverse * inverse
    linear, quadratic = spread(0.0), spread(0.0)
    row = 1 + n
    for i in range(1, n + 1):
        unit = a[i] * inverse
        value = first * unit
        out[i] = value
        linear += abs(value)
        unit = second * unit
        for j in range(i, n + 1):
            value = unit * (a[j] * inverse)
            if curved:
                value += first * (a[row] * inverse)
            if j == i:
                unit = unit + unit
            out[row] = value
            quadratic += abs(value)
            row += 1
    out[m + LINEAR] = linear
    out[m + QUADRATIC] = quadratic


@compiled
def run(
    code: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    constants: np.ndarray,
    start: int,
    memory: Lanes,
    n: int,
    kept: bool,
) -> None:
    """Carry out the instructions from `start` on. The variables' registers are already loaded.

    If every model is `kept` in a register of its own, the h of a linear one is zero already.
    """
    for step in range(start, len(code)):
        op, first, curved = code[step, OP], code[step, FIRST], code[step, CURVED]
        out = advance(memory, code[step, TARGET])
        if op == Op.SUM.value:
            last = first + code[step, COUNT]
            _sum_rows(code, step, n, 1 + n if kept and not curved else terms(n), memory, sources, weights)
            _finish_sum(out, n, memory, sources[first:last], weights[first:last], constants[step], curved)
        elif op == Op.PRODUCT.value:
            _product(out, n, advance(memory, sources[first]), advance(memory, sources[first + 1]))
        elif op == Op.UNKNOWN.value:
            load(out, n, -1, spread(0.5), spread(0.5))
        else:
            _function(out, n, advance(memory, sources[first]), op, constants[step], curved)
