"""Uncertain affine models, z⁺ = A z + b + w: a ridge fit, and a bound on w from data that the fit never saw."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lyapswitch.core.errors import InputError

Array = NDArray[np.float64]
Shape = Literal["box", "ellipsoid"]

MAX_STATES = 8
"""A box has 2ⁿ vertices, and each is a matrix inequality."""


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The set {axes · u : ‖u‖ ≤ 1}, in the maximum norm for a box and the Euclidean norm for an ellipsoid."""

    shape: Shape
    axes: Array
    width: float
    """The longest half-axis, in root-mean-square residuals."""
    coverage: float
    """The share of the held-out residuals that lie inside."""

    @classmethod
    def around(cls, residuals: Array, scale: Array, shape: Shape, min_width: float, max_width: float) -> Uncertainty:
        """The smallest such set that holds every residual (a row each), as far as its limits allow."""
        if shape not in ("box", "ellipsoid"):
            raise InputError(f"uncertainty must be 'box' or 'ellipsoid', not {shape!r}")
        moments = residuals.T @ residuals / len(residuals) + np.diag((1e-6 * scale) ** 2)
        unit = np.diag(np.sqrt(np.diag(moments))) if shape == "box" else np.linalg.cholesky(moments)
        whitened = np.linalg.solve(unit, residuals.T).T
        sizes = np.abs(whitened) if shape == "box" else np.linalg.norm(whitened, axis=1, keepdims=True)
        widths = np.clip(sizes.max(axis=0) * (1 + 1e-9), min_width, max_width)
        return cls(shape, unit * widths, float(widths.max()), float((sizes <= widths).all(axis=1).mean()))

    @cached_property
    def vertices(self) -> Array:
        """The corners of the box, or of a cross-polytope that encloses the ellipsoid, a row each."""
        n = len(self.axes)
        if self.shape == "box":
            return np.array(list(itertools.product((-1.0, 1.0), repeat=n))) @ self.axes.T
        return np.sqrt(n) * np.vstack([self.axes.T, -self.axes.T])

    @cached_property
    def sigma_points(self) -> Array:
        """Points, a row each, with mean zero and the second moments of an ellipsoid's residuals."""
        if self.shape != "ellipsoid":
            raise InputError("a certificate in expectation needs uncertainty='ellipsoid', which keeps the covariance")
        return self.vertices / self.width

    def contains(self, residuals: Array) -> NDArray[np.bool_]:
        """Whether each residual, a row each, lies in the set."""
        u = np.linalg.solve(self.axes, residuals.T).T
        return np.linalg.norm(u, ord=np.inf if self.shape == "box" else 2, axis=-1) <= 1


@dataclass(frozen=True, eq=False)
class AffineModel:
    """One mode's dynamics. Its vertices are the pairs (A, b + w), for w a vertex of `uncertainty`."""

    A: Array
    b: Array
    uncertainty: Uncertainty

    @property
    def spectral_radius(self) -> float:
        """The largest modulus among the eigenvalues of A. The model is stable when this is under 1."""
        return spectral_radius(self.A)

    @property
    def coverage(self) -> float:
        """The share of held-out steps inside the uncertainty."""
        return self.uncertainty.coverage

    def predict(self, z: Array) -> Array:
        """The nominal next state, of one state or of a row each."""
        return z @ self.A.T + self.b


def spectral_radius(matrix: Array) -> float:
    """The largest modulus among the eigenvalues."""
    return float(np.abs(np.linalg.eigvals(matrix)).max())


def spread(points: Array) -> Array:
    """Each column's standard deviation, or 1 for a column that is constant."""
    deviation = points.std(axis=0)
    return np.where(deviation > 1e-12 * np.abs(points).max(axis=0), deviation, 1.0)


def ridge_regression(inputs: Array, outputs: Array, penalty: Array) -> Array:
    """The W that minimises ‖inputs · Wᵀ − outputs‖² + Σⱼ penaltyⱼ ‖column j of W‖²."""
    return np.linalg.solve(inputs.T @ inputs + np.diag(penalty), inputs.T @ outputs).T.astype(float)


def usable_runs(runs: Sequence[ArrayLike]) -> list[Array]:
    """The runs as arrays, each cut at its first non-finite state, less those that hold no transition."""
    kept = []
    for run in runs:
        array = np.asarray(run, dtype=float)
        if array.ndim != 2 or not 1 <= array.shape[1] <= MAX_STATES:
            raise InputError(f"a run must have a row a step and 1 to {MAX_STATES} columns, not shape {array.shape}")
        array = array[np.logical_and.accumulate(np.isfinite(array).all(axis=1))]
        if len(array) > 1:
            kept.append(array)
    if len({run.shape[1] for run in kept}) > 1:
        raise InputError("the runs have different numbers of columns")
    return kept


def fit_mode(
    runs: Sequence[ArrayLike], *, ridge: float = 1e-3, uncertainty: Shape = "box", max_width: float = np.inf
) -> AffineModel:
    """Fit one mode's model to runs of that mode alone.

    The last third of the runs (at least one) is held out to bound the residuals. A single run is split instead.

    Args:
        runs: arrays of states, a row a step. A run that diverged is used up to its first non-finite state.
        ridge: the penalty per step on A, in standardised coordinates. The offset b is not penalised.
        uncertainty: "box" or "ellipsoid".
        max_width: a limit on the set's half-width, in residual standard deviations. By default it holds them all.

    Raises:
        InputError: if the runs are too short to fit.
    """
    if not ridge > 0 or not max_width >= 1:
        raise InputError(f"ridge must be positive and max_width at least 1, not {ridge} and {max_width}")
    pairs = [np.stack([run[:-1], run[1:]], axis=1) for run in usable_runs(runs)]
    if len(pairs) == 1:
        pairs = np.array_split(pairs[0], 3)
    held = max(1, len(pairs) // 3)
    if sum(map(len, pairs[:-held])) < 2 or not sum(map(len, pairs[-held:])):
        raise InputError("too few finite steps to fit a model; collect longer runs, or lower the learning rate")
    before, after = np.concatenate(pairs[:-held]).transpose(1, 0, 2)
    scale = spread(before)
    penalty = np.full(len(scale), ridge * len(before))
    A = ridge_regression((before - before.mean(axis=0)) / scale, after - after.mean(axis=0), penalty) / scale
    b = after.mean(axis=0) - A @ before.mean(axis=0)
    before, after = np.concatenate(pairs[-held:]).transpose(1, 0, 2)
    return AffineModel(A, b, Uncertainty.around(after - before @ A.T - b, scale, uncertainty, 1.0, max_width))
