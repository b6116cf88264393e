"""Each function g of one argument over an interval c ± ρ, with every error accounted for.

Each takes (c, ρ, lo, hi, p), where p is the exponent of a power.
The result is (T0, …, T4, error, low, high): for each true argument c + ρt, g lies within `error` of Σ T_k t^k, and in
[low, high]. `lo` and `hi` are the interval's ends, rounded outward. NaN means "nothing is known". The system's maths
library is never used: exp, log, sin, cos, atan and erf are series whose errors docs/proofs.md bounds.
"""

import math

from lyapswitch.core.arithmetic.kernels import compiled, inlined
from lyapswitch.core.arithmetic.simd import Lanes, at_least, at_most, binary_exponent, floor, spread, two_to, where

ERROR = 2.0**-42  # sixteen times the error of exp, log, sin, cos or atan, and four times that of erf
SMALLEST = 1e-290

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10  # the first has 32 bits
_PI_HIGH, _PI_LOW = 3.1415926534682512, 1.2154201013012384e-10
_EXP = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_SIN = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))
_COS = tuple((-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1))
_ERF_SLOPE, _ERF_TERMS, _ERF_FLAT = 2 / math.sqrt(math.pi), 96, 5.5
_ATAN = tuple((-1) ** k / (2 * k + 1) for k in range(21, -1, -1))
_ATANH = tuple(2 / (2 * k + 1) for k in range(10, -1, -1))


@inlined
def _horner(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    result = spread(coefficients[0])
    for k in range(1, len(coefficients)):
        result = result * x + coefficients[k]
    return result


@inlined
def _exp(x: Lanes) -> Lanes:
    """exp(max(x, −700)); infinite above 700."""
    clamped = at_most(at_least(x, -700.0), 700.0)
    k = floor(clamped * 1.4426950408889634 + 0.5)
    return where(x > 700.0, math.inf, _horner(_EXP, clamped - k * _LN2_HIGH - k * _LN2_LOW) * two_to(k))


@compiled
def _log(x: Lanes) -> Lanes:
    k = binary_exponent(x * 1.4142135623730951)
    mantissa = x * two_to(-k)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    return where((x >= SMALLEST) & (x <= 1e300), k * _LN2_HIGH + (k * _LN2_LOW + z * _horner(_ATANH, z * z)), math.nan)


@inlined
def _fourth(x: Lanes) -> Lanes:
    return (x * x) * (x * x)


@compiled
def exponential(c: Lanes, rho: Lanes, lo: Lanes, hi: Lanes, p: float) -> Lanes:
    t0, top = _exp(c), _exp(hi) * (1.0 + ERROR)
    t1 = t0 * rho
    t2 = t1 * rho * 0.5
    t3 = t2 * rho * (1 / 3)
    error = top * (_fourth(rho) * rho * (1 / 120)) + ERROR * (t0 * _fourth(1.0 + rho))
    return t0, t1, t2, t3, t3 * rho * 0.25, error, spread(0.0), top


@compiled
def logarithm(c: Lanes, rho: Lanes, lo: Lanes, hi: Lanes, p: float) -> Lanes:
    t0, low, high = _log(c), _log(lo), _log(hi)
    q, far = rho / c, rho / lo
    slack = ERROR * (1.0 + abs(low) + abs(high))
    error = _fourth(far) * far * 0.2 + slack
    return t0, q, q * q * -0.5, q * q * q * (1 / 3), _fourth(q) * -0.25, error, low - slack, high + slack


@compiled
def reciprocal(c: Lanes, rho: Lanes, lo: Lanes, hi: Lanes, p: float) -> Lanes:
    near = where(lo > SMALLEST, lo, where(hi < -SMALLEST, -hi, spread(math.nan)))
    t0 = 1.0 / c
    q = -rho * t0
    t4 = t0 * _fourth(q)
    return t0, t0 * q, t0 * q * q, t0 * q * q * q, t4, abs(t4) * (rho / near), 1.0 / hi, 1.0 / lo + near * 0.0


@compiled
def fractional_power(c: Lanes, rho: Lanes, lo: Lanes, hi: Lanes, p: float) -> Lanes:
    """max(x, 0)^p. Where the interval reaches zero, only the range is known, and only for p > 0."""
    log_lo, log_hi = _log(at_least(lo, SMALLEST)), _log(at_least(hi, SMALLEST))
    relative = ERROR * (1.0 + abs(p)) * (1.0 + abs(log_lo) + abs(log_hi))
    inside = lo > SMALLEST
    least = _exp(p * (log_lo if p > 0 else log_hi)) * (1.0 - relative)
    most = _exp(p * (log_hi if p > 0 else log_lo)) * (1.0 + relative)
    q, far = rho / c, rho / lo
    t0 = _exp(p * _log(c))
    t1 = t0 * q * p
    t2 = t1 * q * ((p - 1) / 2)
    t3 = t2 * q * ((p - 2) / 3)
    fifth = abs(p * (p - 1) * (p - 2) * (p - 3) * (p - 4)) / 120 + ERROR * (1 + abs(p)) ** 5
    error = most * (fifth * _fourth(far) * far) + t0 * (relative * _fourth(1.0 + (1 + abs(p)) * q))
    low = where(inside, least, 0.0 if p > 0 else math.nan)
    return t0, t1, t2, t3, t3 * q * ((p - 3) / 4), where(inside, error, math.nan), low, most


@compiled
def absolute(c: Lanes, rho: Lanes, lo: Lanes, hi: Lanes, p: float) -> Lanes:
    """Across the kink, |x| lies between its chord and the parallel through the kink."""
    across = abs(c) < rho
    half_gap = where(across, 0.5 * (rho - c * (c / rho)), 0.0)
    t1 = at_most(at_least(c, -rho), rho)
    zero = spread(0.0)
    return where(across, rho - half_gap, abs(c)), t1, zero, zero, zero, abs(half_gap), zero, abs(c) + rho


@compiled
def _sinusoid(c: Lanes, rho: Lanes, cosine: bool) -> Lanes:
    k = floor(c * (1 / math.pi) + 0.5)
    y = c - k * _PI_HIGH - k * _PI_LOW
    sign = 1.0 - 2.0 * (k - 2.0 * floor(k * 0.5))
    sin, cos = sign * y * _horner(_SIN, y * y), sign * _horner(_COS, y * y)
    t0, t1 = (cos, -sin * rho) if cosine else (sin, cos * rho)
    square = rho * rho
    error = square * square * rho * (1 / 120) + ERROR * (1.0 + abs(c)) * _fourth(1.0 + rho)
    t2 = t0 * square * -0.5
    error = where(abs(c) < 1e10, error, math.nan)
    return t0, t1, t2, t1 * square * (-1 / 6), t2 * square * (-1 / 12), error, spread(-1.0), spread(1.0)


@inlined
def hyperbolic(c: Lanes, rho: Lanes, derivative: bool) -> Lanes:
    """tanh, or its derivative s = sech². With t = tanh, the next derivatives are s times a polynomial in t.

    The fifth derivative of tanh is at most 16 s in size and the sixth 59 s. Over the interval s is at most `peak`: it
    grows no faster than exp(2ρ) ≤ (1 − ρ/2)⁻⁴, and it is under 4 exp(−2|x|).
    """
    e = _exp(-2.0 * abs(c))
    inverse = 1.0 / (1.0 + e)
    t = where(c < 0.0, e - 1.0, 1.0 - e) * inverse
    s = 4.0 * e * inverse * inverse
    tail = two_to(floor(at_least(3.0 - 2.88 * at_least(abs(c) - rho, 1.0), -1000.0)))
    peak = at_most(tail, s / _fourth(at_least(1.0 - 0.5 * rho, 1e-9))) * (1.0 + ERROR)
    peak = where(rho < 1.9, peak, tail)
    tt, square = t * t, rho * rho
    d2, d3, d4 = -2.0 * t * s, s * (6.0 * tt - 2.0), t * s * (16.0 - 24.0 * tt)
    fifth = peak * (square * square * rho)
    slack = ERROR * (1.0 + 4.0 * s * _fourth(1.0 + rho))
    if derivative:
        t4 = s * (2.0 + 15.0 * tt * (tt - 1.0)) * (square * square * (1 / 3))
        t3 = d4 * (square * rho * (1 / 6))
        return s, d2 * rho, d3 * square * 0.5, t3, t4, fifth * (59 / 120) + slack, spread(0.0), peak
    reach = peak * rho + ERROR
    t3, t4 = d3 * (square * rho * (1 / 6)), d4 * (square * square * (1 / 24))
    low, high = at_least(t - reach, -1.0), at_most(t + reach, 1.0)
    return t, s * rho, d2 * square * 0.5, t3, t4, fifth * (16 / 120) + slack, low, high


@compiled
def error_function(c: Lanes, rho: Lanes, lo: Lanes, hi: Lanes, p: float) -> Lanes:
    """erf x = g(x) Σ x (2x²)^k / (2k + 1)!!, where g = erf'. The next derivatives are g times Hermite's polynomials.

    By Cramér's inequality, the fifth is at most 25 exp(−x²/2) in size.
    """
    x = at_most(at_least(c, -_ERF_FLAT), _ERF_FLAT)
    series = spread(1.0)
    for k in range(_ERF_TERMS, 0, -1):
        series = series * (x * x * (2 / (2 * k + 1))) + 1.0
    t0, t1 = _ERF_SLOPE * _exp(-x * x) * x * series, _ERF_SLOPE * _exp(-c * c) * rho
    t2, t3 = -t1 * rho * c, t1 * rho * rho * (2.0 * c * c - 1.0) * (1 / 3)
    t4 = t2 * rho * rho * (2.0 * c * c - 3.0) * (1 / 6)
    near = at_least(abs(c) - rho, 0.0)
    tail = _exp(-0.5 * near * near)
    error = tail * (_fourth(rho) * rho * (25 / 120)) + ERROR * _fourth(1.0 + rho)
    reach = 1.13 * tail * tail * rho + ERROR * (1.0 + rho)
    low, high = at_least(t0 - reach, -1.0), at_most(t0 + reach, 1.0)
    return t0, t1, t2, t3, t4, where(abs(c) < 1e10, error, math.nan), low, high


@compiled
def _atan(x: Lanes) -> Lanes:
    """atan a = π/2 − atan(1/a) brings |x| under 1, and atan a = π/4 + atan((a − 1)/(a + 1)) under 0.415."""
    a = where(abs(x) > 1.0, 1.0 / abs(x), abs(x))
    z = where(a > 0.4142, (a - 1.0) / (a + 1.0), a)
    angle = z * _horner(_ATAN, z * z) + where(a > 0.4142, spread(math.pi / 4), 0.0)
    angle = where(abs(x) > 1.0, math.pi / 2 - angle, angle)
    return where(x < 0.0, -angle, angle)


@compiled
def arctangent(c: Lanes, rho: Lanes, lo: Lanes, hi: Lanes, p: float) -> Lanes:
    """The k-th derivative is at most (k − 1)! (1 + x²)^(−k/2) in size."""
    q, near = rho / (1.0 + c * c), at_least(abs(c) - rho, 0.0)
    t2, t3, t4 = -c * q * q, (c * c - 1 / 3) * q * q * q, c * (1.0 - c * c) * _fourth(q)
    square = rho * rho / (1.0 + near * near)
    error = square * square * (rho / at_least(near, 1.0)) * 0.2 + ERROR * _fourth(1.0 + rho)
    return _atan(c), q, t2, t3, t4, where(abs(c) < 1e10, error, math.nan), _atan(lo) - ERROR, _atan(hi) + ERROR


@inlined
def sine(c: Lanes, rho: Lanes, lo: Lanes, hi: Lanes, p: float) -> Lanes:
    return _sinusoid(c, rho, False)


@inlined
def cosine(c: Lanes, rho: Lanes, lo: Lanes, hi: Lanes, p: float) -> Lanes:
    return _sinusoid(c, rho, True)


@inlined
def tanh(c: Lanes, rho: Lanes, lo: Lanes, hi: Lanes, p: float) -> Lanes:
    return hyperbolic(c, rho, False)


@inlined
def sech_squared(c: Lanes, rho: Lanes, lo: Lanes, hi: Lanes, p: float) -> Lanes:
    return hyperbolic(c, rho, True)


@inlined
def unknown(c: Lanes, rho: Lanes, lo: Lanes, hi: Lanes, p: float) -> Lanes:
    nan = spread(math.nan)
    return nan, nan, nan, nan, nan, nan, nan, nan
