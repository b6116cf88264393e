"""The auto preset's passes over flat arrays, compiled. Each does in one pass what takes torch several."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from torch import Tensor

Flat = NDArray[Any]
SMALLEST = 1e-30
"""Well above the numbers whose reciprocal overflows in single precision."""

_views: dict[int, tuple[int, Flat]] = {}


def view(tensor: Tensor) -> Flat:
    """A state tensor's memory as a flat array. Making one costs as much as a small kernel, so it is kept for reuse."""
    address, array = _views.get(id(tensor), (None, None))
    if array is None:
        weakref.finalize(tensor, _views.pop, id(tensor), None)
    elif address == tensor.data_ptr():
        return array
    _views[id(tensor)] = tensor.data_ptr(), tensor.detach().numpy().ravel()
    return _views[id(tensor)][1]


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Sums may be reordered, but infinities and NaN keep their meaning: they are how a bad gradient is noticed."""
    kernel = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})(function)
    with suppress(RuntimeError):  # there may be no folder that can be written to
        kernel.enable_caching()
    return kernel


@_compiled
def products(g: Flat, m: Flat) -> tuple[float, float]:
    """‖g‖² and g · m."""
    square = overlap = g.dtype.type(0)
    for i in range(len(g)):
        square += g[i] * g[i]
        overlap += g[i] * m[i]
    return square, overlap


@_compiled
def advance(
    g: Flat, m: Flat, v: Flat, step: Flat, direction: Flat, beta1: float, beta2: float, eps: float, mix: float
) -> tuple[float, float]:
    """Advance Adam's moments, and return the norm of n = −g / (√v + eps) and the step's number.

    `direction` gets the share `mix` of Adam's step, and the rest of n.
    """
    real = g.dtype.type
    step[0] += 1
    count = np.float64(step[0])
    new1, new2, unbias, least = real(1 - beta1), real(1 - beta2), real((1 - beta2**count) ** -0.5), real(eps)
    latest, past = real(1 - mix), real(mix / (1 - beta1**count))
    square = real(0)
    for i in range(len(g)):
        first = m[i] + new1 * (g[i] - m[i])
        second = v[i] + new2 * (g[i] * g[i] - v[i])
        factor = real(-1) / (np.sqrt(second) * unbias + least)
        scaled = g[i] * factor
        m[i], v[i], direction[i] = first, second, latest * scaled + past * first * factor
        square += scaled * scaled
    return np.sqrt(square), count


@_compiled
def _dot(a: Flat, b: Flat) -> Any:
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@_compiled
def _add(target: Flat, factor: float, source: Flat) -> None:
    real = target.dtype.type(factor)
    for i in range(len(target)):
        target[i] += real * source[i]


@_compiled
def follow_sharpest(g: Flat, basis: Flat, sketch: Flat, cuts: Flat, weight: float, shift: float, power: float) -> None:
    """`rules.follow_sharpest`, with Gram-Schmidt in place of QR. The shift keeps that well conditioned."""
    real, rank, columns = g.dtype.type, len(cuts), len(basis) // len(cuts)
    basis, sketch = basis.reshape(rank, columns), sketch.reshape(rank, columns)
    sketch *= real(1 - weight)
    for start in range(0, len(g), columns):
        row = g[start : start + columns]
        for j in range(rank):
            _add(sketch[j], weight * _dot(row, basis[j]), row)
    largest = real(0)
    for value in sketch.ravel():
        largest = max(largest, abs(value))
    for j in range(rank):
        basis[j] *= real(shift)
        if largest > SMALLEST:
            _add(basis[j], 1 / largest, sketch[j])
        for earlier in range(j):
            _add(basis[j], -_dot(basis[j], basis[earlier]), basis[earlier])
        cuts[j] = np.sqrt(_dot(basis[j], basis[j]))
        basis[j] *= real(1 / cuts[j])
    least = cuts.min()
    for j in range(rank):
        cuts[j] = (least / cuts[j]) ** power - 1


@_compiled
def cut_sharpest(direction: Flat, basis: Flat, cuts: Flat) -> None:
    """`rules.cut_sharpest`, four directions at a time. They are orthogonal, so one cut does not disturb another."""
    columns = len(basis) // len(cuts)
    basis = basis.reshape(len(cuts), columns)
    for start in range(0, len(direction), columns):
        row = direction[start : start + columns]
        for j in range(0, len(basis), 4):
            a = b = c = d = direction.dtype.type(0)
            for i in range(columns):
                a += row[i] * basis[j, i]
                b += row[i] * basis[j + 1, i]
                c += row[i] * basis[j + 2, i]
                d += row[i] * basis[j + 3, i]
            a, b, c, d = a * cuts[j], b * cuts[j + 1], c * cuts[j + 2], d * cuts[j + 3]
            for i in range(columns):
                row[i] += a * basis[j, i] + b * basis[j + 1, i] + c * basis[j + 2, i] + d * basis[j + 3, i]


@_compiled
def move(w: Flat, lead: Flat, direction: Flat, m: Flat, v: Flat, numbers: tuple[float, ...]) -> None:
    """`averaged._move`, with Adam's step worked out from the moments."""
    real = w.dtype.type
    count, beta1, beta2, eps, decay, rate, ceiling, blend, share, release = numbers
    unbias1, unbias2, least = real(-1 / (1 - beta1**count)), real((1 - beta2**count) ** -0.5), real(eps)
    shrink, lr, plain = real(decay), real(ceiling), real((1 - blend) * ceiling)
    at_once, later = real(blend * rate * share), real(blend * rate * (1 - share))
    released, kept = real(blend * release), real(1 - release)
    for i in range(len(w)):
        adam = m[i] * unbias1 / (np.sqrt(v[i]) * unbias2 + least) - shrink * w[i]
        fast = direction[i] - shrink * w[i]
        ahead = lead[i] + later * fast
        change, bound = plain * adam + at_once * fast + released * ahead, lr * abs(adam)
        change = bound if change > bound else change
        w[i] += -bound if change < -bound else change
        lead[i] = kept * ahead
