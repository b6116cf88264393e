"""Upper bounds of a Taylor model over its box, and their tightening by a constraint."""

from lyapswitch.core.arithmetic.kernels import compiled, inlined
from lyapswitch.core.arithmetic.simd import Lanes, advance, at_least, at_most, bits, spread, where
from lyapswitch.core.taylor.models import BLAME, LINEAR, QUADRATIC, TINY, magnitude, slack, terms

SWEEPS = 3  # of coordinate ascent
NEWTON_STEPS = 2


@compiled
def highest(model: Lanes, sign: float, n: int, scratch: Lanes) -> Lanes:
    """An upper bound of sign · value. It is the polynomial's true maximum wherever that is monotone or separable.

    Flip the axes so that each slope is positive. A term h e_i e_j with h > 0 is at most h, which the corner attains.
    With h < 0, part of it is paid for by the slopes, as −e_i e_j ≤ 1 − e_i − e_j, and the rest by the squares, as
    −e_i e_j ≤ (e_i² + e_j²)/2. What is left is a sum of parabolas in one variable each. `scratch` is left
    with their slopes, then their curvatures, then their maxima.
    """
    m = terms(n)
    bound = sign * model[0]
    for i in range(n):
        scratch[i] = abs(model[1 + i])
        scratch[n + i] = spread(0.0)
    row = 1 + n
    for i in range(n):
        slope, curve = scratch[i], scratch[n + i] + sign * model[row]
        row += 1
        for j in range(i + 1, n):
            h = model[row]
            row += 1
            against = where(sign * h * model[1 + i] * model[1 + j] < 0.0, abs(h), 0.0)
            paid = at_most(at_most(against, slope), scratch[j])
            slope -= paid
            scratch[j] -= paid
            curve += 0.5 * (against - paid)
            scratch[n + j] += 0.5 * (against - paid)
            bound += abs(h) - against + paid
        top = where(slope < -2.0 * curve, 0.25 * slope * (slope / -curve), slope + curve)
        scratch[i], scratch[n + i], scratch[2 * n + i] = slope, curve, top
        bound += top
    return bound + model[m] + 4 * slack(n) * magnitude(model, m)


@compiled
def trimming(model: Lanes, sign: float, n: int, scratch: Lanes, trims: Lanes) -> Lanes:
    """`highest`, which also finds slices of the box where sign · value < 0: e_i < trims[i] − 1, e_i > 1 − trims[n + i].

    A trim is raised to as far as the bound stays negative when one parabola is taken there, and not at its maximum. A
    convex parabola lies under its chord, and a concave one under its tangents, so Newton's steps never go too far.
    """
    bound = highest(model, sign, n, scratch)
    raised = bound + 4 * slack(n) * magnitude(model, terms(n))
    for i in range(n):
        curve = at_most(scratch[n + i], 0.0)
        level = raised - scratch[2 * n + i] + scratch[n + i] - curve
        if not bits(level + curve < scratch[i]):
            continue
        slope = where(sign * model[1 + i] < 0.0, -scratch[i], scratch[i])
        for end in range(2):
            e = spread(-1.0)
            for _ in range(NEWTON_STEPS):
                value, rise = level + e * (slope + curve * e), slope + 2.0 * curve * e
                e = where((value < 0.0) & (rise > 0.0), at_most(e - value / rise, 1.0), e)
            trims[end * n + i] = at_least(trims[end * n + i], 1.0 + e)
            slope = -slope
    return bound


@inlined
def _slope(model: Lanes, n: int, i: int, point: Lanes) -> tuple[Lanes, Lanes]:
    """(a, b) for which the polynomial is a·e_i + b·e_i² and a constant, with the other coordinates at the point."""
    slope, row = model[1 + i], 1 + n + i
    for j in range(i):
        slope += model[row] * point[j]
        row += n - 1 - j
    for j in range(i + 1, n):
        slope += model[row + j - i] * point[j]
    return slope, model[row]


@compiled
def negative(model: Lanes, n: int, scratch: Lanes) -> Lanes:
    """Where the value is proved negative all over the box. Unlike `highest`, it is nearly sharp if that is concave.

    For any d ≥ 0, value ≤ polynomial + R + Σ d_i (1 − e_i²) on the box. That is a quadratic form in (1, e), and is
    negative if the pivots of its LDLᵀ factorisation are. The d_i are the multipliers at a guess of the maximum.
    """
    m = terms(n)
    point = advance(scratch, m)
    for i in range(n):
        point[i] = spread(0.0)
    for _ in range(SWEEPS):
        for i in range(n):
            slope, curve = _slope(model, n, i, point)
            inside = abs(slope) < -2.0 * curve
            point[i] = where(inside, -0.5 * slope / curve, where(slope < 0.0, -1.0, spread(1.0)))
    for row in range(m):
        scratch[row] = 0.5 * model[row]
    row, paid = 1 + n, spread(0.0)
    for i in range(n):
        slope, curve = _slope(model, n, i, point)
        d = at_least(0.5 * abs(slope) + curve, 0.0)
        scratch[row] = curve - d
        paid += d
        row += n - i
    scratch[0] = model[0] + model[m] + paid + 16 * slack(n) * (magnitude(model, m) + paid)
    proved, row = scratch[0] < 0.0, 0
    for size in range(n + 1, 1, -1):
        if not bits(proved):
            break
        inverse, target = 1.0 / scratch[row], row + size
        for i in range(1, size):
            ratio = scratch[row + i] * inverse
            for j in range(i, size):
                scratch[target] -= ratio * scratch[row + j]
                target += 1
        row += size
        proved = proved & (scratch[row] < 0.0)
    return proved


@compiled
def subtract(out: Lanes, model: Lanes, multiplier: Lanes, constraint: Lanes, n: int) -> None:
    """out = model − multiplier · constraint. `out` may be `model`, and the multiplier is 0 or `usable`."""
    m = terms(n)
    size = magnitude(model, m) + abs(multiplier) * magnitude(constraint, m)
    out[0] = model[0] - multiplier * constraint[0]
    out[m] = model[m] + abs(multiplier) * constraint[m] + slack(n) * size + TINY
    for part in range(2):
        norm = spread(0.0)
        for row in range(1 + n if part else 1, m if part else 1 + n):
            out[row] = model[row] - multiplier * constraint[row]
            norm += abs(out[row])
        out[m + LINEAR + part] = norm
    for row in range(m + BLAME, m + BLAME + n):
        out[row] = model[row] + abs(multiplier) * constraint[row]


@inlined
def usable(multiplier: Lanes) -> Lanes:
    return (abs(multiplier) < 1e100) & (abs(multiplier) > 1e-100)


@compiled
def tighten(out: Lanes, model: Lanes, constraint: Lanes, equality: bool, n: int) -> bool:
    """out = model − λ · constraint, which is at least the model where constraint ≤ 0 (λ ≥ 0) or is 0 (any λ).

    λ is the best of the values that cancel one slope. Returns whether it is other than zero for any box.
    """
    m = terms(n)
    multiplier, best = spread(0.0), model[m + LINEAR]
    for k in range(1, n + 1):
        trial = model[k] / constraint[k]
        trial = trial if equality else at_least(trial, 0.0)
        cost = abs(trial) * (constraint[m] + 0.25 * constraint[m + QUADRATIC]) - trial * constraint[0]
        for i in range(1, n + 1):
            cost += abs(model[i] - trial * constraint[i])
        better = (cost < best) & usable(trial)
        multiplier, best = where(better, trial, multiplier), where(better, cost, best)
    subtract(out, model, multiplier, constraint, n)
    return bits(abs(multiplier) > 0.0) > 0
