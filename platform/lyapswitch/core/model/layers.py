"""A controller's network, as a problem's document holds it: a list of layers with exact weights.

A layer computes activation(weights · v + bias), where v is the output of the layer before it, or the outputs of the
layers in its `from`, end to end. Layer 0 is what the network reads. Every weight is a double, and means exactly itself.
"""

import base64
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from lyapswitch.core.documents import Node
from lyapswitch.core.expressions.graph import ONE, Expr, Op, Vector, apply, clipped, combine, number, rebuild

MAX_LAYERS = 128
MAX_WIDTH = 1024
MAX_WEIGHTS = 250_000  # that are not zero
_KEYS = ("from", "weights", "bias", "activation", "slope", "low", "high")
_SETTINGS = {"slope": "leaky_relu", "low": "clip", "high": "clip"}


def _leaky(z: Expr, slope: Fraction = Fraction(0)) -> Expr:
    return combine([((1 + slope) / 2, z), ((1 - slope) / 2, apply(Op.ABS, z))])


def _sigmoid(z: Expr) -> Expr:
    return (ONE + apply(Op.TANH, z / 2)) / 2


_PLAIN: dict[str, Callable[[Expr], Expr]] = {
    "relu": _leaky,
    "tanh": lambda z: apply(Op.TANH, z),
    "sigmoid": _sigmoid,
    "sin": lambda z: apply(Op.SIN, z),
    "cos": lambda z: apply(Op.COS, z),
}
ACTIVATIONS = (*_PLAIN, "leaky_relu", "clip")


@dataclass(frozen=True, eq=False)
class Layer:
    """With no `weights` the values pass straight to the activation, and with no `activation` the layer is linear.

    Attributes:
        weights: a row for each neuron.
        sources: the layers that it reads, counted from 1; None for the one before it.
        slope: of a leaky ReLU, below zero.
        low, high: of a clip, for each neuron. They may be infinite.
    """

    weights: np.ndarray | None = None
    bias: np.ndarray | None = None
    activation: str | None = None
    sources: tuple[int, ...] | None = None
    slope: float | None = None
    low: np.ndarray | None = None
    high: np.ndarray | None = None

    def document(self) -> dict[str, Any]:
        """The layer as an entry of a controller's `network`."""
        arrays = {name: getattr(self, name) for name in ("weights", "bias", "low", "high")}
        entry = {"from": self.sources, "activation": self.activation, "slope": self.slope}
        entry |= {name: _pack(array) for name, array in arrays.items() if array is not None}
        return {key: value for key, value in entry.items() if value is not None}

    def apply(self, values: Sequence[Expr]) -> list[Expr]:
        if self.weights is not None:
            bias = np.zeros(len(self.weights)) if self.bias is None else self.bias
            values = [_neuron(row, values, b) for row, b in zip(self.weights, bias.tolist(), strict=True)]
        if self.activation == "leaky_relu":
            return [_leaky(z, Fraction(self.slope or 0)) for z in values]
        if self.low is not None and self.high is not None:
            return list(map(_clip, values, self.low.tolist(), self.high.tolist(), strict=True))
        return list(map(_PLAIN[self.activation], values) if self.activation else values)


def _neuron(weights: np.ndarray, values: Sequence[Expr], bias: float) -> Expr:
    used = np.flatnonzero(weights)
    args = [values[k] for k in used.tolist()]
    if len(args) <= 1 or (np.abs(weights[used]) == 1).all():  # as an exact sum, in which equal terms cancel
        return combine(zip(map(Fraction, weights[used].tolist()), args, strict=True), Fraction(bias))
    return rebuild(Op.AFFINE, args, (bias, weights[used]))


def _clip(z: Expr, low: float, high: float) -> Expr:
    if high == np.inf:
        return z if low == -np.inf else _leaky(z - Fraction(low)) + Fraction(low)
    return Fraction(high) - _leaky(Fraction(high) - z) if low == -np.inf else clipped(z, number(low), number(high))


def outputs(layers: Sequence[Layer], inputs: Sequence[Expr]) -> Vector:
    """The last layer's values."""
    values = [list(inputs)]
    for layer in layers:
        read = values[-1] if layer.sources is None else [value for k in layer.sources for value in values[k]]
        values.append(layer.apply(read))
    return tuple(values[-1])


def _pack(array: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(np.asarray(array, "<f8").tobytes())).decode()


def _array(node: Node, size: int, rows: bool = False, infinite: bool = False) -> np.ndarray:
    """`size` numbers, or rows of as many, from a list or from the packed form."""
    try:
        if isinstance(node.value, str):
            stream = zlib.decompressobj()
            array = np.frombuffer(stream.decompress(base64.b64decode(node.value), 8 * MAX_WIDTH**2 + 1), "<f8")
            array = array.reshape((-1, size) if rows else size) if stream.eof else np.zeros(0)
        else:
            array = np.array(node.plain(), float)
    except ValueError, TypeError, zlib.error:
        array = np.zeros(0)
    if array.shape[rows:] != (size,) or not 1 <= len(array) <= MAX_WIDTH:
        shape = f"from 1 to {MAX_WIDTH} rows of {size} numbers" if rows else f"{size} numbers, one a neuron"
        node.fail(f"expected {shape}, as a list or packed as base64 of zlib of little-endian doubles")
    if np.isnan(array).any() or not (infinite or np.isfinite(array).all()):
        node.fail("holds a number that is NaN or infinite")
    return array


def read_layers(node: Node, inputs: int) -> list[Layer]:
    """The network of that many inputs. Raises InputError if a layer is malformed or does not fit."""
    if not 1 <= len(node.items()) <= MAX_LAYERS:
        node.fail(f"there must be at least one layer, and the limit is {MAX_LAYERS}")
    layers, widths, count = [], [inputs], 0
    for item in node.items():
        layer, width = _layer(item, widths)
        layers.append(layer)
        widths.append(width)
        count += 0 if layer.weights is None else int(np.count_nonzero(layer.weights))
        if count > MAX_WEIGHTS:
            node.fail(f"the network is past the limit of {MAX_WEIGHTS:,} weights")
    return layers


def _layer(node: Node, widths: list[int]) -> tuple[Layer, int]:
    keys, sources, width = node.mapping(_KEYS), None, widths[-1]
    if "from" in keys:
        earlier = [str(k) for k in range(len(widths))]
        sources = tuple(int(item.choice(earlier)) for item in keys["from"].items())
        width = sum(widths[k] for k in sources)
        if not 1 <= width <= 4 * MAX_WIDTH:
            keys["from"].fail(f"a layer must read at least one value, and the limit is {4 * MAX_WIDTH}")
    weights = _array(keys["weights"], width, rows=True) if "weights" in keys else None
    width = width if weights is None else len(weights)
    if "bias" in keys and weights is None:
        keys["bias"].fail("a bias needs `weights`")
    bias = _array(keys["bias"], width) if "bias" in keys else None
    activation = keys["activation"].choice(ACTIVATIONS) if "activation" in keys else None
    for key in keys.keys() & _SETTINGS.keys():
        if activation != _SETTINGS[key]:
            keys[key].fail(f"goes only with `activation: {_SETTINGS[key]}`")
    slope = low = high = None
    if activation == "leaky_relu":
        given = node.mapping(required=("slope",))["slope"]
        slope = _array(Node([given], given.source, given.key, given.line), 1).item()
    if activation == "clip":
        low = _array(keys["low"], width, infinite=True) if "low" in keys else np.full(width, -np.inf)
        high = _array(keys["high"], width, infinite=True) if "high" in keys else np.full(width, np.inf)
        if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
            node.fail("the low end of a clip is above its high end")
    return Layer(weights, bias, activation, sources, slope, low, high), width
