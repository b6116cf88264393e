"""Upper bounds of a Taylor model over its box, and their tightening by a constraint."""

from lyapswitch.core.arithmetic.simd import Lanes, at_least, at_most, compiled, spread, where
from lyapswitch.core.taylor.models import BLAME, LINEAR, QUADRATIC, TINY, magnitude, slack, terms


@compiled
def highest(model: Lanes, sign: float, n: int, scratch: Lanes) -> Lanes:
    """An upper bound of sign · value. It is the polynomial's true maximum wherever that is monotone or separable.

    Flip the axes so that each slope is positive. A term h e_i e_j with h > 0 is at most h, which the corner attains.
    With h < 0, part of it is paid for by the slopes, as −e_i e_j ≤ 1 − e_i − e_j, and the rest by the squares, as
    −e_i e_j ≤ (e_i² + e_j²)/2. What is left is a sum of parabolas in one variable each.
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
        bound += where(slope < -2.0 * curve, 0.25 * slope * (slope / -curve), slope + curve)
    return bound + model[m] + 4 * slack(n) * magnitude(model, m)


@compiled
def tighten(out: Lanes, model: Lanes, constraint: Lanes, equality: bool, n: int) -> None:
    """out = model − λ · constraint, which is at least the model where constraint ≤ 0 (λ ≥ 0) or is 0 (any λ).

    λ is the best of the values that cancel one slope.
    """
    m = terms(n)
    multiplier, best = spread(0.0), model[m + LINEAR]
    for k in range(1, n + 1):
        trial = model[k] / constraint[k]
        trial = trial if equality else at_least(trial, 0.0)
        cost = abs(trial) * (constraint[m] + 0.25 * constraint[m + QUADRATIC]) - trial * constraint[0]
        for i in range(1, n + 1):
            cost += abs(model[i] - trial * constraint[i])
        better = (cost < best) & (abs(trial) < 1e100) & (abs(trial) > 1e-100)
        multiplier, best = where(better, trial, multiplier), where(better, cost, best)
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
