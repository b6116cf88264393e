"""Matrices in midpoint and radius, at the speed of BLAS. Each result holds the exact one, whatever the rounding.

A sum of k products, added in any order, is off by at most (k + 2)·UNIT times the sum of their sizes. TINY covers
underflow. LAPACK only ever suggests: each factor or eigenvalue that it returns is checked by these products.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

UNIT = 2.0**-52  # the largest relative error of one operation, in any rounding mode
TINY = 1e-150
SERIES_TERMS = 18  # of exp(X) for ‖X‖ ≤ 1/2, after which the rest is below 1e-21
ALLOWANCES = (1e-10, 1e-7, 1e-4, 1e-2)  # added in turn to an estimated eigenvalue, until it is proved


def rounded_up(radius: np.ndarray, operations: int = 4) -> np.ndarray:
    """An upper bound of a sum of products that are not negative, from its value in floating point."""
    return radius * (1 + (operations + 4) * 2 * UNIT) + TINY


@dataclass(frozen=True, eq=False)
class Enclosure:
    """The real matrices that are within `radius` of `middle`, entry by entry. A NaN makes every test fail.

    Sums, products and `exp` also take stacks of matrices, as NumPy does.
    """

    middle: np.ndarray
    radius: np.ndarray

    @staticmethod
    def exact(values: np.ndarray | float) -> Enclosure:
        middle = np.asarray(values, float)
        return Enclosure(middle, np.zeros_like(middle))

    @staticmethod
    def rounded(values: np.ndarray) -> Enclosure:
        """Numbers of which these are the nearest doubles."""
        return Enclosure(values, rounded_up(UNIT * np.abs(values)))

    @staticmethod
    def between(ends: np.ndarray) -> Enclosure:
        """Columns whose entries lie between `ends[0]` and `ends[1]`."""
        middle = ends.mean(axis=0)
        return Enclosure(middle[..., None], np.nextafter(np.abs(ends - middle).max(axis=0), math.inf)[..., None])

    @staticmethod
    def block(rows: list[list[Enclosure]]) -> Enclosure:
        middles, radii = (
            [[part.middle for part in row] for row in rows],
            [[part.radius for part in row] for row in rows],
        )
        return Enclosure(np.block(middles), np.block(radii))

    def __len__(self) -> int:
        return len(self.middle)

    def __getitem__(self, index: Any) -> Enclosure:
        return Enclosure(self.middle[index], self.radius[index])

    def reshape(self, *shape: int) -> Enclosure:
        return Enclosure(self.middle.reshape(shape), self.radius.reshape(shape))

    def diagonal(self) -> Enclosure:
        """The diagonal matrix of this vector's entries."""
        return Enclosure(np.diag(self.middle), np.diag(self.radius))

    @property
    def T(self) -> Enclosure:
        return Enclosure(self.middle.T, self.radius.T)

    @property
    def size(self) -> np.ndarray:
        """An upper bound of each entry's absolute value."""
        return rounded_up(np.abs(self.middle) + self.radius)

    @property
    def ends(self) -> np.ndarray:
        """The least and the greatest matrix, rounded outward."""
        low, high = self.middle - self.radius, self.middle + self.radius
        return np.array([np.nextafter(low, -math.inf), np.nextafter(high, math.inf)])

    def __neg__(self) -> Enclosure:
        return Enclosure(-self.middle, self.radius)

    def __add__(self, other: Enclosure) -> Enclosure:
        middle = self.middle + other.middle
        return Enclosure(middle, rounded_up(self.radius + other.radius + UNIT * np.abs(middle)))

    def __sub__(self, other: Enclosure) -> Enclosure:
        return self + -other

    def __mul__(self, factors: np.ndarray | float) -> Enclosure:
        """Entry by entry, with exact factors that NumPy broadcasts."""
        middle = self.middle * factors
        return Enclosure(middle, rounded_up(self.radius * np.abs(factors) + UNIT * np.abs(middle)))

    def __matmul__(self, other: Enclosure) -> Enclosure:
        terms = self.middle.shape[-1]
        radius = np.abs(self.middle) @ rounded_up(other.radius + (terms + 2) * UNIT * np.abs(other.middle))
        if self.radius.any():
            radius += self.radius @ other.size
        return Enclosure(self.middle @ other.middle, rounded_up(radius, terms))

    def __pow__(self, exponent: int) -> Enclosure:
        if exponent < 2:
            return self if exponent else Enclosure.exact(np.eye(len(self)))
        half = self ** (exponent // 2)
        return half @ half @ self if exponent % 2 else half @ half

    def norm(self) -> float:
        """An upper bound of the largest sum over a row or a column, and so of the spectral norm."""
        size = self.size
        sums = np.concatenate([size.sum(axis=-2), size.sum(axis=-1)], axis=-1)
        return float(rounded_up(sums, sum(size.shape)).max(initial=0.0))

    def row_squares(self) -> np.ndarray:
        """An upper bound of each row's squared length."""
        return rounded_up(np.square(self.size).sum(axis=1), self.middle.shape[1])

    def exp(self) -> Enclosure:
        """The matrix exponential, by Taylor's series and squaring. It is NaN if the norm is too large to scale."""
        if not (norm := self.norm()) < 1 / TINY:
            return self * math.nan
        squarings = max(0, math.frexp(norm)[1] + 1)
        small, identity = self * math.ldexp(1.0, -squarings), Enclosure.exact(np.eye(self.middle.shape[-1]))
        result = identity
        for k in range(SERIES_TERMS, 0, -1):
            product = small @ result
            quotient = product.middle / k
            result = identity + Enclosure(quotient, rounded_up(product.radius / k + UNIT * np.abs(quotient)))
        return Enclosure(result.middle, rounded_up(result.radius + 1e-21)) ** (1 << squarings)

    def positive(self) -> bool:
        """True only if yᵀMy > 0 for every y ≠ 0 and every M that is enclosed.

        With its diagonal scaled to about 1, M = LLᵀ + shift·I + E for a Cholesky factor L, and ‖E‖ < shift.
        """
        n, diagonal = len(self), np.diag(self.middle)
        if not (diagonal > 0).all():
            return False
        scale = 2.0 ** -np.round(np.log2(diagonal) / 2)
        scaled = (self + self.T) * (scale[:, None] / 2) * scale
        shift = 2 * Enclosure.exact(scaled.radius).norm() + 8 * n * (n + 4) * UNIT
        shifted = scaled - Enclosure.exact(shift * np.eye(n))
        try:
            factor = Enclosure.exact(np.linalg.cholesky(shifted.middle))
        except np.linalg.LinAlgError:
            return False
        return (shifted - factor @ factor.T).norm() < shift

    def surely_not_positive(self) -> bool:
        """True only if, for some y, yᵀMy < 0 for every M that is enclosed."""
        if not np.isfinite(self.middle).all():
            return False
        y = Enclosure.exact(np.linalg.eigh(self.middle + self.middle.T)[1][:, :1])
        value = y.T @ self @ y
        return bool(value.middle.item() < -value.radius.item())


def ceiling(form: Enclosure, metric: Enclosure) -> float:
    """A λ with form ≺ λ · metric, near the least; infinity if none is proved.

    The form may have more rows than the metric, which is then padded with zeros.
    """
    n, matrix = len(metric), (form.middle + form.middle.T) / 2
    try:
        schur = matrix[:n, :n] - matrix[:n, n:] @ np.linalg.solve(matrix[n:, n:], matrix[n:, :n])
        whiten = np.linalg.inv(np.linalg.cholesky(metric.middle))
        values = np.linalg.eigvalsh(whiten @ schur @ whiten.T)
    except np.linalg.LinAlgError:
        return math.inf
    for allowance in ALLOWANCES:
        bound = float(values[-1] + allowance * np.abs(values).max() + 1e-60)
        if (padded(metric, len(form)) * bound - form).positive():
            return bound
    return math.inf


def padded(matrix: Enclosure, size: int) -> Enclosure:
    """A square matrix, with rows and columns of zeros after it."""
    return Enclosure(*(np.pad(part, (0, size - len(matrix))) for part in (matrix.middle, matrix.radius)))


def inverse_root(matrix: Enclosure) -> Enclosure | None:
    """A Z with P⁻¹ ≺ ZZᵀ, so that (cᵀy)² ≤ |Zᵀc|² · yᵀPy. None unless P is proved positive definite."""
    try:
        guess = np.linalg.inv(np.linalg.cholesky(matrix.middle)).T
    except np.linalg.LinAlgError:
        return None
    for allowance in ALLOWANCES:
        root = Enclosure.exact(guess * (1 + allowance))
        if (root.T @ matrix @ root - Enclosure.exact(np.eye(len(matrix)))).positive():
            return root
    return None
