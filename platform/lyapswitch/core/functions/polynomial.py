"""Quadratics and polynomials."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, affine, dot
from lyapswitch.core.functions.function import Function, describe
from lyapswitch.core.functions.storage import stored_array

CARRIED, LOPSIDED = 1, 2
MAX_DEGREE, MAX_MONOMIALS = 64, 10_000  # in a file


@dataclass(eq=False)
class Quadratic(Function):
    """yᵀPy."""

    matrix: np.ndarray

    def _build(self, inputs: Vector) -> Expr:
        return dot(inputs[:-1], [affine(row, inputs[:-1]) for row in self.matrix])

    def encode(self) -> dict[str, Any]:
        return {"kind": "quadratic", "weights": self.matrix.tolist()}

    @classmethod
    def decode(cls, data: dict[str, Any], n: int) -> Self:
        return cls(stored_array(data["weights"], "weights", n, n))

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

    def encode(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).tolist() for name in ("basis", "powers", "flow", "weights")}
        return {"kind": "polynomial", **parts, "flow_terms": self.flow_terms}

    @classmethod
    def decode(cls, data: dict[str, Any], n: int) -> Self:
        powers, flow = stored_array(data["powers"], "powers", None, n + 2), stored_array(data["flow"], "flow", n, n)
        if (powers % 1).any() or powers.min() < 0 or powers[:, -1].max() > 3:
            raise InputError("'powers' must be whole numbers, none negative")
        if powers.sum(axis=1).max() > MAX_DEGREE or len(powers) > MAX_MONOMIALS or np.abs(flow).max() > 1e4:
            raise InputError(f"a polynomial is past the limit of degree {MAX_DEGREE} or {MAX_MONOMIALS:,} terms")
        basis = stored_array(data["basis"], "basis", n, n)
        weights = stored_array(data["weights"], "weights", len(powers))
        if type(terms := data.get("flow_terms")) is not int or not 1 <= terms <= MAX_DEGREE:
            raise InputError(f"'flow_terms' must be a whole number from 1 to {MAX_DEGREE}")
        return cls(basis, powers.astype(int), flow, weights, terms)

    def __str__(self) -> str:
        degree = int(self.degrees.max())
        return describe("quadratic" if degree == 2 else f"polynomial of degree {degree}", self.clocked)
