"""Polynomials, which may vary with the clock, in the form in which a region is grown."""

import math
from dataclasses import replace

import numpy as np

from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.polynomial import Polynomial
from lyapswitch.synthesis.learners.features import monomial_powers, row_shares

CLOCK_DEGREE = 4


class Polynomials:
    """Σ b_k(s) · p_k(y), for Bernstein's polynomials b_k of the clock s, and p_k with terms of degree 2 and more.

    Unlike a network that reads a clock, it is flat at the equilibrium at every reading. Rows are in z = basis · y, and
    the learner changes `basis` in place; the parameters stay those of the coordinates that it had at first.
    """

    def __init__(self, basis: np.ndarray, degree: int, clocked: bool) -> None:
        self.basis, self.n = basis, len(basis)
        last = CLOCK_DEGREE if clocked else 0
        waits = range(last + 1)
        monomials = [monomial for each in range(2, degree + 1) for monomial in monomial_powers(self.n, each)]
        powers = np.array([[*monomial, wait, 0] for monomial in monomials for wait in waits])
        self.size = len(powers)
        self._shape = Polynomial(basis.copy(), powers, 0 * basis, np.zeros(self.size))
        self._shares = row_shares(replace(self._shape, basis=np.eye(self.n)).monomials, self.n + 1)
        bernstein = [[math.comb(last, j) * math.comb(j, k) * (-1) ** (j + k) for k in waits] for j in waits]
        self._to_weights = np.kron(np.eye(len(monomials)), bernstein)

    def centred(
        self, parameters: np.ndarray, weight: np.ndarray, point: np.ndarray, direction: np.ndarray, jacobian: bool
    ) -> np.ndarray:
        change = np.eye(self.n + 1)
        change[: self.n, : self.n] = self._shape.basis @ np.linalg.inv(self.basis)
        shares = self._shares(np.column_stack([weight, point @ change.T, direction @ change.T]))
        return shares @ (self._to_weights if jacobian else self._to_weights @ parameters)

    def rebased(self, parameters: np.ndarray, change: np.ndarray) -> np.ndarray:
        return parameters

    def function(self, parameters: np.ndarray) -> Function:
        return replace(self._shape, weights=self._to_weights @ parameters)
