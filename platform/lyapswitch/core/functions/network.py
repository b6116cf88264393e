"""Neural Lyapunov functions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lyapswitch.core.expressions.graph import ZERO, Expr, Op, Vector, affine, apply, dot
from lyapswitch.core.functions.function import Function, describe

_DIFFERENCE = np.array([1.0, -1.0])


@dataclass(eq=False)
class Network(Function):
    """v(y, s) − v(0, s) for a tanh perceptron v with one output. It reads y + `shift`, if that is set."""

    opaque = True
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
        return describe("network " + "×".join(str(len(w)) for w in self.weights[:-1]), self.clocked)
