"""The monomials of polynomial candidates, in whose weights every row is linear."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.graph import Expr, Vector, variable
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.polynomial import CARRIED, LOPSIDED, Polynomial, Quadratic
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.synthesis.average_dwell import decay_rate
from lyapswitch.synthesis.learners.examples import Rows
from lyapswitch.synthesis.linearisation import Linearisation

CLOCK_TERMS = ((0, CARRIED), (1, CARRIED), (2, CARRIED), (1, 0), (2, 0))  # the power of the time left, and the flags
MOST_WEIGHTING = 100.0  # the logarithm of the factor between |z| with no switches in hand and with all
LATER = 0.01  # how much V counts towards its size at times when no trajectory starts


def monomial_powers(states: int, degree: int) -> list[list[int]]:
    choices = itertools.combinations_with_replacement(range(states), degree)
    return [[choice.count(i) for i in range(states)] for choice in choices]


def row_shares(terms: Callable[[Vector], list[Expr]], inputs: int) -> Tape:
    """Each term's share of a row, from the row's weight, point and direction. The terms read that many inputs."""
    values = terms(tuple(variable(1 + i) for i in range(inputs)))
    rates = derivative(values, {1 + i: variable(1 + inputs + i) for i in range(inputs)})
    return Tape([variable(0) * value + rate for value, rate in zip(values, rates, strict=True)])


def _powers(assignment: FunctionAssignment, degrees: Sequence[int]) -> Iterator[list[int]]:
    clock_terms = CLOCK_TERMS if assignment.clocked else [(0, 0)]
    for degree in degrees:
        for powers in monomial_powers(assignment.system.n, degree):
            for wait, flags in clock_terms:
                yield [*powers, wait, flags | LOPSIDED if degree < degrees[0] else flags]


def _gauge(assignment: FunctionAssignment, function: int, linearisation: Linearisation, zoom: float) -> Polynomial:
    """|z|² in the coordinates of the function's own modes, taken where the state will be when its clock runs out."""
    n, modes = assignment.system.n, [own.mode for own, index in assignment.serves.items() if index == function]
    basis, clock = zoom * linearisation.unsheared_basis(modes), assignment.clocks.get(modes[0])
    span = approximate(clock.span) if clock else 0.0
    if clock and clock.cost:  # V is an exponential of the switches in hand, times a function of the state
        flow = -min(decay_rate(linearisation) * span, MOST_WEIGHTING) * np.eye(n)
    else:
        flow = linearisation.flow(modes[0], basis, span)
    return Polynomial(basis, np.hstack([2 * np.eye(n, dtype=int), np.tile([0, CARRIED], (n, 1))]), flow, np.ones(n))


class Features:
    """Monomials of those degrees in z = basis · y. A degree below the first is made up to it by the factor |z|³.

    `unknowns` is the number of weights of all the functions together, and `ready` has the functions in which a
    trajectory starts, with the clock's reading then. With a clock, each mode has its own coordinates, and `gauges`
    measure a state by where it will be carried.
    """

    def __init__(
        self, assignment: FunctionAssignment, degrees: Sequence[int], linearisation: Linearisation, outer: Expr | None
    ) -> None:
        self.assignment, self.degrees, self.n = assignment, tuple(degrees), assignment.system.n
        basis = linearisation.unsheared_basis() if assignment.clocked else linearisation.basis()
        zoom = 1.0 if outer is None else 1 / (np.linalg.norm(basis, 2) * approximate(outer))
        self.basis, powers = zoom * basis, np.array(list(_powers(assignment, degrees)))
        self.size, self.unknowns = len(powers), len(powers) * assignment.count
        self.ready = {site.present.function: approximate(site.present.point[-1]) for site in assignment.starts.values()}
        self._shapes = [Polynomial(np.eye(self.n), powers, 0 * basis, np.zeros(self.size))]
        self.gauges: list[Polynomial] = []
        if assignment.clocked:
            self.gauges = [_gauge(assignment, function, linearisation, zoom) for function in range(assignment.count)]
            inverse = np.linalg.inv(self.basis)
            self._shapes = [replace(self._shapes[0], basis=own.basis @ inverse, flow=own.flow) for own in self.gauges]
        self._tapes = [row_shares(shape.monomials, self.n + 1) for shape in self._shapes]

    def matrix(self, rows: Rows, functions: Sequence[int] | None = None) -> np.ndarray:
        """The rows' values are this matrix times the weights: of those functions, or by default of all."""
        functions = range(self.assignment.count) if functions is None else functions
        matrix = np.zeros((len(rows.scale), len(functions), self.size))
        for function, index, data in rows.slots():
            values = self._tapes[function % len(self._tapes)](np.column_stack(data))
            which = index if len(index) < len(matrix) else slice(None)
            matrix[which, functions.index(function)] += np.where(np.abs(values) < 1e12, values, 0.0)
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
        if self.degrees != (2,) or self.assignment.clocked:
            return replace(shape, basis=shape.basis @ self.basis, weights=weights)
        upper = np.zeros((self.n, self.n))
        upper[np.triu_indices(self.n)] = weights
        return Quadratic(self.basis.T @ (upper + upper.T) / 2 @ self.basis)
