"""The kinds of candidate. Each turns its numbers into an exact expression, and that expression is what is proved."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from lyapswitch.expressions.calculus import derivative
from lyapswitch.expressions.graph import ONE, ZERO, Expr, Op, affine, apply, dot, substitute
from lyapswitch.expressions.parser import Requirement
from lyapswitch.systems.parts import Vector

FLOW_TERMS = 14
CARRIED, LOPSIDED = 1, 2
_DIFFERENCE = np.array([1.0, -1.0])


@dataclass(eq=False)
class Function(ABC):
    """V(y, s), where y = x − x* and s is the clock. Its `inputs` are expressions for the n states and then for s."""

    _values: dict[Vector, Expr] = field(default_factory=dict, init=False, repr=False)
    _rates: dict[tuple[Vector, Vector], Expr] = field(default_factory=dict, init=False, repr=False)

    @property
    def clocked(self) -> bool:
        """Whether V depends on s."""
        return False

    @abstractmethod
    def _build(self, inputs: Vector) -> Expr: ...

    def value(self, inputs: Vector) -> Expr:
        inputs = inputs if self.clocked else (*inputs[:-1], ONE)
        if inputs not in self._values:
            self._values[inputs] = self._build(inputs)
        return self._values[inputs]

    def rate(self, inputs: Vector, direction: Vector) -> Expr:
        """dV/dt when the inputs, each a variable or a constant, change at the rates `direction`."""
        if (inputs, direction) not in self._rates:
            self._rates[inputs, direction] = self._build_rate(inputs, direction)
        return self._rates[inputs, direction]

    def _build_rate(self, inputs: Vector, direction: Vector) -> Expr:
        rates = {part.data: rate for part, rate in zip(inputs, direction, strict=True) if part.free}
        return derivative([self.value(inputs)], rates)[0]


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

    @property
    def clocked(self) -> bool:
        return bool(self.powers[:, -2].any() or self._flagged(CARRIED).any())

    @property
    def degrees(self) -> np.ndarray:
        return self.powers[:, :-2].sum(axis=1) + 3 * self._flagged(LOPSIDED)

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
        series = [np.linalg.matrix_power(self.flow * 0.5**squarings, k) / math.factorial(k) for k in range(FLOW_TERMS)]
        waits = [wait**k for k in range(FLOW_TERMS)]
        step = [[affine(entry, waits) for entry in row] for row in np.stack(series, axis=-1)]
        for _ in range(squarings):
            step = [[dot(row, column) for column in zip(*step, strict=True)] for row in step]
        return [dot(row, z) for row in step]

    def _build(self, inputs: Vector) -> Expr:
        return affine(self.weights, self.monomials(inputs))

    def __str__(self) -> str:
        degree = int(self.degrees.max())
        return ("quadratic" if degree == 2 else f"polynomial of degree {degree}") + " with a clock" * self.clocked


def monomial_powers(states: int, degree: int) -> list[list[int]]:
    choices = itertools.combinations_with_replacement(range(states), degree)
    return [[choice.count(i) for i in range(states)] for choice in choices]


@dataclass(eq=False)
class Network(Function):
    """v(y, s) − v(0, s) for a tanh perceptron v with one output. It reads y + `shift`, if that is set."""

    weights: Sequence[np.ndarray]
    biases: Sequence[np.ndarray]
    states: int
    shift: Vector | None = None
    _sums: dict[Vector, list[list[Expr]]] = field(default_factory=dict, init=False, repr=False)

    @property
    def clocked(self) -> bool:
        return self.weights[0].shape[1] > self.states

    def _hidden(self, inputs: Vector) -> list[list[Expr]]:
        """What each hidden neuron receives."""
        inputs = inputs[: self.weights[0].shape[1]]
        if inputs not in self._sums:
            signal = [a + b for a, b in zip(inputs, self.shift, strict=True)] if self.shift else list(inputs)
            layers = self._sums[inputs] = []
            for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
                signal = [apply(Op.TANH, z) for z in layers[-1]] if layers else signal
                layers.append([affine(row, signal, bias) for row, bias in zip(weights, biases.tolist(), strict=True)])
        return self._sums[inputs]

    def _build(self, inputs: Vector) -> Expr:
        here, origin = (
            affine(self.weights[-1][0], [apply(Op.TANH, z) for z in self._hidden(point)[-1]])
            for point in (inputs, (*[ZERO] * self.states, inputs[-1]))
        )
        return affine(_DIFFERENCE, [here, origin])

    def _gradient(self, inputs: Vector) -> list[Expr]:
        """Backward through the layers, so that the neurons cancel one another before the field multiplies them."""
        *layers, last = self._hidden(inputs)
        signal = [affine(w, [apply(Op.SECH2, z)]) for w, z in zip(self.weights[-1].T, last, strict=True)]
        for weights, layer in zip(self.weights[-2:0:-1], layers[::-1], strict=True):
            signal = [affine(w, signal) * apply(Op.SECH2, z) for w, z in zip(weights.T, layer, strict=True)]
        return [affine(column, signal) for column in self.weights[0].T]

    def _build_rate(self, inputs: Vector, direction: Vector) -> Expr:
        gradient = self._gradient(inputs)
        if self.clocked and direction[-1] is not ZERO:
            gradient[-1] = gradient[-1] - self._gradient((*[ZERO] * self.states, inputs[-1]))[-1]
        return dot(gradient, direction[: len(gradient)])

    def __str__(self) -> str:
        return "network " + "×".join(str(len(w)) for w in self.weights[:-1]) + " with a clock" * self.clocked


@dataclass(eq=False)
class Symbolic(Function):
    """expr(y) − expr(0), for an expression of the user's."""

    expr: Expr
    requirements: tuple[Requirement, ...] = ()

    def _build(self, inputs: Vector) -> Expr:
        here, origin = (
            substitute([self.expr], dict(enumerate(y)))[0] for y in (inputs[:-1], [ZERO] * len(inputs[:-1]))
        )
        return here - origin

    def __str__(self) -> str:
        return "given function"
