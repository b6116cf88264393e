"""Quadratics and polynomials."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, affine, dot
from lyapswitch.core.functions.function import Function, describe

CARRIED, LOPSIDED = 1, 2


@dataclass(eq=False)
class Quadratic(Function):
    """yᵀPy."""

    matrix: np.ndarray

    def _build(self, inputs: Vector) -> Expr:
        return dot(inputs[:-1], [affine(row, inputs[:-1]) for row in self.matrix])

    def __str__(self) -> str:
        return "quadratic"


@dataclass(eq=False)
class Polynomial(Function):
    """Σ weight · monomial, in z = basis · y. A row of `powers` has the powers of z, then that of 1 − s, then flags.

    With the flag CARRIED, the monomial is in w ≈ exp((1 − s) · flow) z instead: where a linear flow would carry z by
    the end of the dwell time. Such a term hardly changes along that flow, however fast it turns. With the flag
    LOPSIDED, it is multiplied by |z|³, which gives a homogeneous function of even degree an odd part.
    """

    basis: np.ndarray
    powers: np.ndarray
    flow: np.ndarray
    weights: np.ndarray
    flow_terms: int = 14  # in the series for the exponential

    @property
    def clocked(self) -> bool:
        return bool(self.powers[:, -2].any() or self._flagged(CARRIED).any())

    @property
    def degrees(self) -> np.ndarray:
        return self.powers[:, :-2].sum(axis=1) + 3 * self._flagged(LOPSIDED)

    @property
    def vanishes_at_origin(self) -> bool:
        return bool(self.degrees.min() > 0)

    def _flagged(self, flag: int) -> np.ndarray:
        return self.powers[:, -1].astype(int) & flag > 0

    def monomials(self, inputs: Vector) -> list[Expr]:
        wait = ONE - inputs[-1]
        z = [affine(row, inputs[:-1]) for row in self.basis]
        frames = [z, self._carried(z, wait) if self._flagged(CARRIED).any() and wait is not ZERO else z]
        cubes = [dot(frame, frame) ** Fraction(3, 2) if self._flagged(LOPSIDED).any() else ONE for frame in frames]
        return [
            math.prod(
                (part**k for part, k in zip([*frames[flag & CARRIED], wait], powers, strict=True) if k),
                start=cubes[flag & CARRIED] if flag & LOPSIDED else ONE,
            )
            for *powers, flag in self.powers.astype(int).tolist()
        ]

    def _carried(self, z: list[Expr], wait: Expr) -> list[Expr]:
        """Scaling and squaring of a Taylor polynomial. Its error needs no bound: it is part of the candidate."""
        squarings = max(0, math.ceil(math.log2(np.abs(self.flow).sum(axis=1).max() / 2 + 1e-9)))
        series = [
            np.linalg.matrix_power(self.flow * 0.5**squarings, k) / math.factorial(k) for k in range(self.flow_terms)
        ]
        waits = [wait**k for k in range(self.flow_terms)]
        step = [[affine(entry, waits) for entry in row] for row in np.stack(series, axis=-1)]
        for _ in range(squarings):
            step = [[dot(row, column) for column in zip(*step, strict=True)] for row in step]
        return [dot(row, z) for row in step]

    def _build(self, inputs: Vector) -> Expr:
        return affine(self.weights, self.monomials(inputs))

    def __str__(self) -> str:
        degree = int(self.degrees.max())
        return describe("quadratic" if degree == 2 else f"polynomial of degree {degree}", self.clocked)
