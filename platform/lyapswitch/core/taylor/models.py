"""Second-order Taylor models, and the interpreter that pushes them through a tape.

Over a box with coordinates e ∈ [−1, 1]ⁿ, a model says |value − (c + Σ g_i e_i + Σ_{i≤j} h_ij e_i e_j)| ≤ R. Its rows:

    c | g (n rows) | h (n(n+1)/2 rows) | R | Σ|g| | Σ|h| | blame (n rows)

`terms(n)` is the row of R. Blame estimates how much of R each side of the box causes; it steers splitting and plays
no part in a proof. Coefficients are computed in plain floating point, and each operation adds to R `slack` times the
size of what it handled, and TINY for underflow: docs/proofs.md shows that this covers every rounding.
"""

import numpy as np

from lyapswitch.core.arithmetic import elementary
from lyapswitch.core.arithmetic.simd import Lanes, advance, compiled, inlined, spread, where
from lyapswitch.core.expressions.graph import Op
from lyapswitch.core.expressions.operators import compiled_dispatch

UNIT = 2.0**-52  # the largest relative error of one operation, in any rounding mode
TINY = 1e-100
WIDE = 16  # terms, from which sums over the same sources are taken together
OP, TARGET, FIRST, COUNT, CURVED = range(5)  # the columns of a tape's code
LINEAR, QUADRATIC, BLAME = 1, 2, 3  # the rows of Σ|g|, of Σ|h| and of the first blame, counted from that of R
_expand = compiled_dispatch(lambda operator: operator.enclosure, elementary.unknown)


@inlined
def terms(n: int) -> int:
    return (n + 1) * (n + 2) // 2


@inlined
def rows(n: int) -> int:
    return terms(n) + BLAME + n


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
    for row in range(1, rows(n)):
        out[row] = spread(0.0)
    out[0] = centre
    out[m] = TINY + 4 * UNIT * (abs(centre) + radius)  # for the rounding of both
    if side < 0:
        out[m] += radius
    else:
        out[1 + side] = radius
        out[m + LINEAR] = radius


@inlined
def _sum_rows(out: Lanes, n: int, memory: Lanes, sources: np.ndarray, weights: np.ndarray, curved: int) -> None:
    """The g, h and blame of Σ weight · source. Only the first `curved` sources have second-order terms or blame."""
    m = terms(n)
    for row in range(1, m):
        value = spread(0.0)
        for k in range(len(sources) if row <= n else curved):
            value += weights[k] * memory[sources[k] + row]
        out[row] = value
    for row in range(m + BLAME, m + BLAME + n):
        value = spread(0.0)
        for k in range(curved):
            value += abs(weights[k]) * memory[sources[k] + row]
        out[row] = value


@compiled
def _layer_rows(code: np.ndarray, step: int, n: int, memory: Lanes, sources: np.ndarray, weights: np.ndarray) -> None:
    """The same for four instructions in a row that have the same sources, which are then fetched only once."""
    m, first, count, curved = terms(n), code[step, FIRST], code[step, COUNT], code[step, CURVED]
    for part in range(3):
        start, end = (1, 1 + n) if part == 0 else (1 + n, m) if part == 1 else (m + BLAME, m + BLAME + n)
        for row in range(start, end, 2):
            other = min(row + 1, end - 1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = spread(0.0)
            for k in range(np.uint64(first), np.uint64(first + (curved if part else count))):
                source, gap = advance(memory, sources[k]), np.uint64(count)
                a, b = source[row], source[other]
                w0, w1, w2, w3 = weights[k], weights[k + gap], weights[k + gap + gap], weights[k + gap + gap + gap]
                if part == 2:
                    w0, w1, w2, w3 = abs(w0), abs(w1), abs(w2), abs(w3)
                a0, a1, a2, a3 = a0 + w0 * a, a1 + w1 * a, a2 + w2 * a, a3 + w3 * a
                b0, b1, b2, b3 = b0 + w0 * b, b1 + w1 * b, b2 + w2 * b, b3 + w3 * b
            for j, pair in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                out = advance(memory, code[step + j, TARGET])
                out[row], out[other] = pair


@inlined
def _starts_layer(code: np.ndarray, step: int, sources: np.ndarray) -> bool:
    first, count = code[step, FIRST], code[step, COUNT]
    if count < WIDE or step + 4 > len(code):
        return False
    alike = True
    for k in range(step + 1, step + 4):
        alike &= code[k, OP] == Op.SUM.value and code[k, COUNT] == count and code[k, CURVED] == code[step, CURVED]
    for k in range(first, first + 3 * count if alike else first):
        alike &= sources[k] == sources[k + count]
    return alike


@inlined
def _finish_sum(out: Lanes, n: int, memory: Lanes, sources: np.ndarray, weights: np.ndarray, constant: float) -> None:
    """The rest of constant + Σ weight · source, once its g and h are in place."""
    m, count = terms(n), len(sources)
    centre, remainder, size = spread(constant), spread(TINY), spread(abs(constant))
    for k in range(count):
        source = advance(memory, sources[k])
        weight = abs(weights[k]) + 1e-290
        centre += weights[k] * source[0]
        remainder += weight * source[m]
        size += (weight + 1e-270) * magnitude(source, m)
    out[0] = centre
    out[m] = remainder + (slack(n) + 2 * count * UNIT) * size
    for part in range(2):
        norm = spread(0.0)
        for row in range(1 + n if part else 1, m if part else 1 + n):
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
    if n:
        # The second-order part is taken to depend on the sides as the linear part does.
        via_a = (rest_b + 2.0 * b[m + LINEAR] * a[m + QUADRATIC] / (a[m + LINEAR] + a[m + QUADRATIC] + TINY)) * (1 / 3)
        via_b = (rest_a + 2.0 * a[m + LINEAR] * b[m + QUADRATIC] / (b[m + LINEAR] + b[m + QUADRATIC] + TINY)) * (1 / 3)
        size_a, size_b = abs(ca) + a[m + LINEAR], abs(cb) + b[m + LINEAR]
        for i in range(1, n + 1):
            out[m + BLAME + i - 1] = (
                size_b * a[m + BLAME + i - 1] + size_a * b[m + BLAME + i - 1] + via_a * abs(a[i]) + via_b * abs(b[i])
            )


@inlined
def _function(out: Lanes, n: int, a: Lanes, op: int, exponent: float) -> None:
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
    fresh = where(flat, half_range, fresh) * inverse
    linear, quadratic = spread(0.0), spread(0.0)
    row = 1 + n
    for i in range(1, n + 1):
        unit = a[i] * inverse
        value = first * unit
        out[i] = value
        linear += abs(value)
        out[m + BLAME + i - 1] = (abs(first) * inverse + fresh) * a[m + BLAME + i - 1] + fresh * abs(a[i])
        unit = second * unit
        for j in range(i, n + 1):
            value = first * (a[row] * inverse) + unit * (a[j] * inverse)
            if j == i:
                unit = unit + unit
            out[row] = value
            quadratic += abs(value)
            row += 1
    out[m + LINEAR] = linear
    out[m + QUADRATIC] = quadratic


@compiled
def run(
    code: np.ndarray, sources: np.ndarray, weights: np.ndarray, constants: np.ndarray, start: int, memory: Lanes, n: int
) -> None:
    """Carry out the instructions from `start` on. The variables' registers are already loaded."""
    summed = 0  # the instructions before this one have their g, h and blame
    for step in range(start, len(code)):
        op, first = code[step, OP], code[step, FIRST]
        out = advance(memory, code[step, TARGET])
        if op == Op.SUM.value:
            last = first + code[step, COUNT]
            if n and step >= summed and _starts_layer(code, step, sources):
                _layer_rows(code, step, n, memory, sources, weights)
                summed = step + 4
            elif step >= summed:
                _sum_rows(out, n, memory, sources[first:last], weights[first:last], code[step, CURVED])
            _finish_sum(out, n, memory, sources[first:last], weights[first:last], constants[step])
        elif op == Op.PRODUCT.value:
            _product(out, n, advance(memory, sources[first]), advance(memory, sources[first + 1]))
        elif op == Op.UNKNOWN.value:
            load(out, n, np.int64(-1), spread(0.5), spread(0.5))
        else:
            _function(out, n, advance(memory, sources[first]), op, constants[step])
