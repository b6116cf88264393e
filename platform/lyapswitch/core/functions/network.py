"""Neural Lyapunov functions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ZERO, Expr, Op, Vector, affine, apply, dot
from lyapswitch.core.functions.function import Function, describe
from lyapswitch.core.functions.storage import MAX_WEIGHTS, stored_array

MAX_LAYERS = 32  # in a file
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

    def encode(self) -> dict[str, Any]:
        if self.shift is not None:
            raise TypeError("a network's shift must be folded into its biases before it is stored")
        parts = {name: [layer.tolist() for layer in getattr(self, name)] for name in ("weights", "biases")}
        return {"kind": "network", **parts}

    @classmethod
    def decode(cls, data: dict[str, Any], n: int) -> Self:
        weights, biases = data["weights"], data["biases"]
        if not (isinstance(weights, list) and isinstance(biases, list) and len(weights) == len(biases) > 1):
            raise InputError("a network must have 'weights' and 'biases' for each of two layers or more")
        layers = [stored_array(layer, "weights", None, None) for layer in weights[:MAX_LAYERS]]
        if len(weights) > MAX_LAYERS or sum(layer.size for layer in layers) > MAX_WEIGHTS:
            raise InputError(f"a network is past the limit of {MAX_LAYERS} layers or {MAX_WEIGHTS:,} weights")
        inputs, outputs = [layer.shape[1] for layer in layers], [len(layer) for layer in layers]
        if inputs[0] not in (n, n + 1) or [*inputs[1:], 1] != outputs:
            raise InputError("a network's layers do not fit one another, the states and one output")
        return cls(layers, [stored_array(b, "biases", size) for b, size in zip(biases, outputs, strict=True)], n)

    def __str__(self) -> str:
        return describe("network " + "×".join(str(len(w)) for w in self.weights[:-1]), self.clocked)
