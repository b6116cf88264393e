"""From the tensor operations of a trained policy to the layers that a problem holds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.model.layers import MAX_WIDTH, Layer

SUPPORTED = "linear layers, batch normalisation, ReLU, leaky ReLU, tanh, sigmoid, sin, cos, abs and clipping"


class UnsupportedError(Exception):
    """The operation, as it is used, is no layer."""


class Tensor(NamedTuple):
    """`value` is None if the tensor depends on the states. `neurons` numbers its entries, if layers compute them.

    A constant that the policy computes, such as N(0) in N(x) − N(0), has both. Where it is added, its layers are kept,
    so that the difference at the equilibrium is exactly zero. Where it multiplies, it is a weight.
    """

    value: np.ndarray | None
    neurons: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.value if self.neurons is None else self.neurons)  # type: ignore[arg-type]

    @property
    def constant(self) -> np.ndarray:
        if self.value is None:
            raise UnsupportedError("both of its operands depend on the states")
        return np.asarray(self.value, float)


def constant(value: Any) -> Tensor:
    return Tensor(np.asarray(value))


class Layering:
    """Collects layers. Each method takes tensors, and returns the neurons of the result in the result's shape."""

    def __init__(self, inputs: int) -> None:
        self._layers: list[Layer] = []
        self._starts = [0, inputs]  # the first neuron of each layer, and of the next

    def _append(self, layer: Layer, shape: Sequence[int]) -> np.ndarray:
        self._layers.append(layer)
        self._starts.append(self._starts[-1] + int(np.prod(shape)))
        return np.arange(*self._starts[-2:]).reshape(shape)

    def _affine(self, weights: np.ndarray, neurons: np.ndarray, bias: Any, shape: Sequence[int]) -> np.ndarray:
        sources = np.unique(np.searchsorted(self._starts, neurons, side="right") - 1).tolist()
        read = np.concatenate([np.arange(*self._starts[k : k + 2]) for k in sources])
        spread = np.zeros((len(weights), len(read)))
        np.add.at(spread.T, np.searchsorted(read, neurons.ravel()), weights.T)
        bias = np.broadcast_to(bias, shape).ravel().astype(float)
        return self._append(Layer(spread, bias if bias.any() else None, sources=tuple(sources)), shape)

    def neurons(self, x: Tensor, shape: Sequence[int] | None = None) -> np.ndarray:
        """Those of x, broadcast to that shape. A plain constant gets a layer that holds it."""
        shape = x.shape if shape is None else shape
        size = _size(shape)
        if x.neurons is None:
            return self._affine(np.zeros((size, 1)), np.zeros(1, int), x.constant, shape)
        return np.broadcast_to(x.neurons, shape)

    def sum(self, *terms: tuple[Any, Tensor]) -> np.ndarray:
        """Σ factor · tensor, entry by entry."""
        shape = np.broadcast_shapes(*(np.shape(factor) for factor, _ in terms), *(x.shape for _, x in terms))
        _size(shape)
        plain = [k for k, (_, x) in enumerate(terms) if k and x.neurons is None]
        bias = sum(terms[k][0] * terms[k][1].constant for k in plain)
        rest = [term for k, term in enumerate(terms) if k not in plain]
        weights = np.hstack([np.diag(np.broadcast_to(factor, shape).ravel()) for factor, _ in rest])
        return self._affine(weights, np.concatenate([self.neurons(x, shape).ravel() for _, x in rest]), bias, shape)

    def multiply(self, a: Tensor, b: Tensor) -> np.ndarray:
        a, b = (b, a) if _rank(b) > _rank(a) else (a, b)
        return self.sum((b.constant, a))

    def divide(self, a: Tensor, b: Tensor) -> np.ndarray:
        if b.value is None or not b.constant.all():
            raise UnsupportedError("it divides by zero, or by a value that depends on the states")
        return self.sum((1 / b.constant, a))

    def matmul(self, a: Tensor, b: Tensor, bias: Tensor | None = None) -> np.ndarray:
        """a @ b + bias."""
        left = _rank(a) >= _rank(b)
        x, matrix = (a, b.constant) if left else (b, a.constant)
        shape = np.matmul(np.zeros(a.shape), np.zeros(b.shape)).shape
        _size(shape)
        neurons = self.neurons(x)
        units = np.eye(neurons.size).reshape(-1, *x.shape)
        weights = np.array([(unit @ matrix if left else matrix @ unit).ravel() for unit in units]).T
        if bias is None or bias.value is not None:
            return self._affine(weights, neurons, 0.0 if bias is None else bias.constant, shape)
        return self.sum((1.0, Tensor(None, self._affine(weights, neurons, 0.0, shape))), (1.0, bias))

    def normalise(self, x: Tensor, statistics: Sequence[Tensor], epsilon: float) -> np.ndarray:
        """Batch normalisation with a fixed scale, offset, mean and variance."""
        scale, offset, mean, variance = (t.constant.reshape(-1, *[1] * (len(x.shape) - 2)) for t in statistics)
        factor = scale / np.sqrt(variance + epsilon)
        return self.sum((factor, x), (1.0, constant(offset - factor * mean)))

    def activate(self, x: Tensor, activation: str, **settings: Any) -> np.ndarray:
        neurons = self.neurons(x)
        k = int(np.searchsorted(self._starts, neurons.flat[0], side="right")) - 1
        if not np.array_equal(neurons.ravel(), np.arange(*self._starts[k : k + 2])):
            self._affine(np.eye(neurons.size), neurons, 0.0, x.shape)
            k = len(self._layers)
        return self._append(Layer(activation=activation, sources=(k,), **settings), x.shape)

    def clip(self, x: Tensor, low: Tensor | None, high: Tensor | None) -> np.ndarray:
        ends = [-np.inf if low is None else low.constant, np.inf if high is None else high.constant]
        shape = np.broadcast_shapes(x.shape, *map(np.shape, ends))
        least, most = (np.broadcast_to(end, shape).ravel() for end in ends)
        least, most = np.where(least < -3e38, -np.inf, least), np.where(most > 3e38, np.inf, most)  # "no limit"
        return self.activate(Tensor(None, self.neurons(x, shape)), "clip", low=np.minimum(least, most), high=most)

    def extreme(self, a: Tensor, b: Tensor, largest: bool) -> np.ndarray:
        a, b = (b, a) if _rank(b) > _rank(a) else (a, b)
        if b.value is not None:
            return self.clip(a, b, None) if largest else self.clip(a, None, b)
        excess = Tensor(None, self.activate(Tensor(None, self.sum((1.0, a), (-1.0, b))), "relu"))
        return self.sum((1.0, b), (1.0, excess)) if largest else self.sum((1.0, a), (-1.0, excess))

    def finish(self, output: Tensor) -> list[Layer]:
        """The layers that the output needs, the last being the output."""
        neurons = self.neurons(output)
        if not self._layers or not np.array_equal(neurons.ravel(), np.arange(*self._starts[-2:])):
            self._affine(np.eye(neurons.size), neurons, 0.0, neurons.shape)
        needed = {0, len(self._layers)}
        for k in range(len(self._layers), 0, -1):
            if k in needed:
                needed.update(self._layers[k - 1].sources or ())
        place = {k: i for i, k in enumerate(sorted(needed))}
        layers = []
        for k in list(place)[1:]:
            sources = tuple(place[source] for source in self._layers[k - 1].sources or ())
            layers.append(replace(self._layers[k - 1], sources=None if sources == (place[k] - 1,) else sources))
        return layers


def _rank(x: Tensor) -> int:
    """Of two operands, the one of higher rank is the signal, and the other the weight."""
    return 2 if x.value is None else int(x.neurons is not None)


def _size(shape: Sequence[int]) -> int:
    if not 1 <= (size := int(np.prod(shape))) <= MAX_WIDTH:
        raise UnsupportedError(f"it has {size:,} neurons, and the limit is {MAX_WIDTH:,}")
    return size
