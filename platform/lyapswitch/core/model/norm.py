"""The norm in which distances from the origin are measured, so that a ball need not mix amps with volts."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lyapswitch.core.expressions.graph import Expr, Vector, affine, dot


def inverse_residual(inverse: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Bounds on the entries of |I − inverse · matrix|, to within their own rounding."""
    rounding = (len(matrix) + 4) * 2.0**-51 * (np.abs(inverse) @ np.abs(matrix))
    return np.abs(np.eye(len(matrix)) - inverse @ matrix) + rounding


@dataclass(frozen=True, eq=False)
class Norm:
    """|y| = ‖matrix · y‖₂, or the Euclidean length if there is no matrix. The doubles mean exactly themselves."""

    matrix: np.ndarray | None = None
    _squares: dict[Vector, Expr] = field(default_factory=dict, init=False, repr=False)

    @property
    def euclidean(self) -> bool:
        return self.matrix is None

    @cached_property
    def inverse(self) -> np.ndarray | None:
        """About the matrix's inverse."""
        return None if self.matrix is None else np.linalg.inv(self.matrix)

    def square(self, y: Vector) -> Expr:
        if y not in self._squares:
            z = y if self.matrix is None else [affine(row, y) for row in self.matrix]
            self._squares[y] = dot(z, z)
        return self._squares[y]

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        """|y| for each row, in floating point."""
        rows = rows if self.matrix is None else rows @ self.matrix.T
        return np.sqrt(np.einsum("...i,...i->...", rows, rows))

    def reach(self, radius: float, box: np.ndarray) -> np.ndarray:
        """For each state, a bound on its size at the points of the box with |y| ≤ radius.

        For any C, y = C(By) + (I − CB)y. The second term is bounded over the box, with room for the rounding in CB.
        """
        if self.matrix is None or self.inverse is None:
            return np.full(box.shape[1], radius)
        residual = inverse_residual(self.inverse, self.matrix)
        lengths = np.linalg.norm(self.inverse, axis=1) + 1e-150  # their squares may underflow
        reach = radius * lengths + residual @ np.abs(box).max(axis=0)
        return reach * (1 + (len(reach) + 4) * 2.0**-49) + 1e-100
