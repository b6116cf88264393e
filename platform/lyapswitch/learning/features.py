"""The monomials of polynomial candidates, in whose weights every row is linear."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lyapswitch.arithmetic.tape import Tape, approximate
from lyapswitch.candidates.functions import CARRIED, LOPSIDED, Function, Polynomial, Quadratic, monomial_powers
from lyapswitch.expressions.calculus import derivative
from lyapswitch.expressions.graph import Expr, variable
from lyapswitch.learning.examples import Rows
from lyapswitch.learning.linearisation import Linearisation
from lyapswitch.obligations.clauses import Layout

CLOCK_TERMS = ((0, CARRIED), (1, CARRIED), (2, CARRIED), (1, 0), (2, 0))  # the power of the time left, and the flags
LATER = 0.01  # how much V counts towards its size at times when no trajectory starts


def _powers(layout: Layout, degrees: Sequence[int]) -> Iterator[list[int]]:
    for degree in degrees:
        for powers in monomial_powers(layout.problem.n, degree):
            for wait, flags in CLOCK_TERMS if layout.clocked else ((0, 0),):
                yield [*powers, wait, flags | LOPSIDED * (degree < degrees[0])]


class Features:
    """Monomials of those degrees in z = basis · y. A degree below the first is made up to it by the factor |z|³.

    `unknowns` is the number of weights of all the functions together, and `ready` the functions in which a trajectory
    starts. With a clock, each mode has its own coordinates, and `gauges` measure a state by where it will be carried.
    """

    def __init__(
        self, layout: Layout, degrees: Sequence[int], linearisation: Linearisation, outer: Expr | None
    ) -> None:
        self.layout, self.degrees, self.n = layout, tuple(degrees), layout.problem.n
        basis = linearisation.basis()
        zoom = 1.0 if outer is None else 1 / (np.linalg.norm(basis, 2) * approximate(outer))
        self.basis, powers = zoom * basis, np.array(list(_powers(layout, degrees)))
        self.size, self.unknowns = len(powers), len(powers) * layout.count
        self.ready = {index for location, index in layout.assignment.items() if not location.wait}
        self._shapes = [] if layout.clocked else [Polynomial(np.eye(self.n), powers, 0 * basis, np.zeros(self.size))]
        self.gauges: list[Function] = []
        squares = np.hstack([2 * np.eye(self.n, dtype=int), np.tile([0, CARRIED], (self.n, 1))])
        for location in layout.assignment if layout.clocked else ():
            own = zoom * linearisation.basis([location.mode])
            flow = linearisation.flow(location.mode, own, approximate(layout.dwell))
            self._shapes.append(Polynomial(own @ np.linalg.inv(self.basis), powers, flow, np.zeros(self.size)))
            self.gauges.append(Polynomial(own, squares, flow, np.ones(self.n)))
        self._tapes = list(map(self._tape, self._shapes))

    def _tape(self, shape: Polynomial) -> Tape:
        """Each monomial's share of a row, from the row's weight, point and direction."""
        k = self.n + 1
        monomials = shape.monomials(tuple(variable(1 + i) for i in range(k)))
        rates = derivative(monomials, {1 + i: variable(1 + k + i) for i in range(k)})
        return Tape([variable(0) * monomial + rate for monomial, rate in zip(monomials, rates, strict=True)])

    def matrix(self, rows: Rows, functions: Sequence[int] | None = None) -> np.ndarray:
        """The rows' values are this matrix times the weights: of those functions, or by default of all."""
        functions = range(self.layout.count) if functions is None else functions
        matrix = np.zeros((len(rows.scale), len(functions), self.size))
        for function, index, data in rows.slots():
            values = self._tapes[function % len(self._tapes)](np.column_stack(data))
            matrix[index, functions.index(function)] += np.where(np.abs(values) < 1e12, values, 0.0)
        return matrix.reshape(len(matrix), len(functions) * self.size)

    def columns(self, functions: Sequence[int]) -> np.ndarray:
        """Where the weights of those functions stand among all."""
        return (self.size * np.array(functions)[:, None] + np.arange(self.size)).ravel()

    def functions(self, weights: np.ndarray) -> list[Function] | None:
        """None while there are no weights yet."""
        parts = enumerate(weights.reshape(-1, self.size))
        return [self._function(index, part) for index, part in parts] if weights.any() else None

    def _function(self, index: int, weights: np.ndarray) -> Function:
        shape = self._shapes[index % len(self._shapes)]
        if self.degrees != (2,) or self.layout.clocked:
            return replace(shape, basis=shape.basis @ self.basis, weights=weights)
        upper = np.zeros((self.n, self.n))
        upper[np.triu_indices(self.n)] = weights
        return Quadratic(self.basis.T @ (upper + upper.T) / 2 @ self.basis)
