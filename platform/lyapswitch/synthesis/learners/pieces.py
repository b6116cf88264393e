"""The weights of a maximum of quadrics: a row for each piece, in which its values and rates are linear."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from lyapswitch.core.arithmetic.kernels import allocating_kernel

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}, "no_cpython_wrapper": True}
helper: Callable[[Any], Any] = numba.njit(forceinline=True, **_OPTIONS)
_UNCOUNTED: dict[str, Any] = {"_nrt": False}  # reference counts would take much of the time
subroutine: Callable[[Any], Any] = numba.njit(**_OPTIONS, **_UNCOUNTED)


@helper
def fill_products(weight: float, point: np.ndarray, direction: np.ndarray, out: np.ndarray) -> None:
    """weight · φ(point) + ∇φ(point) · direction, for the products φ that a `Quadric` weighs."""
    column = 0
    for i in range(len(point)):
        lead = weight * point[i] + direction[i]
        for j in range(i, len(point)):
            out[column] = lead * point[j] + point[i] * direction[j]
            column += 1
        out[column] = lead
        column += 1
    out[column] = weight


@helper
def inner(a: np.ndarray, b: np.ndarray) -> float:
    """`b` may be the longer."""
    total = a[0] * b[0]
    for i in range(1, len(a)):
        total += a[i] * b[i]
    return total


@helper
def fill_features(zones: np.ndarray, frame: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    """frame · (y, the deadzones at y)."""
    n = len(y)
    for i in range(len(frame)):
        out[i] = inner(y, frame[i])
    for k in range(len(zones)):
        signal = inner(y, zones[k])
        beyond = signal - min(max(signal, zones[k, n]), zones[k, n + 1])
        for i in range(len(frame)):
            out[i] += frame[i, n + k] * beyond


@allocating_kernel
def products(digest: int) -> Callable[..., Any]:
    def products(zones: np.ndarray, frame: np.ndarray, states: np.ndarray) -> np.ndarray:
        """φ at the features of each row."""
        size = len(frame) + 0 * digest
        result, vectors = np.empty((len(states), (size + 1) * (size + 2) // 2)), np.zeros((2, size))
        for row in range(len(states)):
            fill_features(zones, frame, states[row], vectors[0])
            fill_products(1.0, vectors[0], vectors[1], result[row])
        return result

    return products


def matrices_of(weights: np.ndarray, n: int) -> np.ndarray:
    """Each piece as a symmetric form in (z, 1)."""
    half = np.zeros((*weights.shape[:-1], n + 1, n + 1))
    half[..., *np.triu_indices(n + 1)] = weights / 2
    return half + half.swapaxes(-1, -2)


def weights_of(matrices: np.ndarray) -> np.ndarray:
    rows, columns = np.triu_indices(matrices.shape[-1])
    return np.ascontiguousarray(matrices[..., rows, columns] * np.where(rows == columns, 1, 2))


def rebased(weights: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The weights of z ↦ V(change · z)."""
    whole = np.eye(len(change) + 1)
    whole[:-1, :-1] = change
    return weights_of(whole.T @ matrices_of(weights, len(change)) @ whole)
