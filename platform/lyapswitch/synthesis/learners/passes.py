"""A tanh perceptron's forward and backward passes, compiled, eight rows at a time. They prove nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lyapswitch.core.arithmetic.elementary import hyperbolic
from lyapswitch.core.arithmetic.kernels import compiled, kernel
from lyapswitch.core.arithmetic.simd import WIDTH, Lanes, advance, doubles, spread, vectors


def sweep(
    parameters: np.ndarray,
    widths: np.ndarray,
    weight: np.ndarray,
    point: np.ndarray,
    direction: np.ndarray,
    jacobian: bool,
    plane: np.ndarray | None = None,
) -> np.ndarray:
    """weight · v(point) + ∇v(point) · direction for each row or, with `jacobian`, its derivative by each parameter.

    The parameters are each hidden neuron's weights and then its bias, and at the end the output's weights.
    `plane`, if given, is this function's result for v(0) and each part of ∇v(0); v is then taken less that plane.
    """
    result = np.empty((len(weight), len(parameters) if jacobian else 1))
    buffer = np.empty((4 * widths.sum() + len(parameters) + 2) * WIDTH)
    plane = result[:0] if plane is None else plane.reshape(-1, result.shape[1])
    _sweep(*map(np.ascontiguousarray, (parameters, widths, weight, point, direction, plane)), jacobian, buffer, result)
    return result if jacobian else result[:, 0]


def warm_up() -> None:
    """Load or compile the kernel."""
    sweep(np.zeros(3), np.ones(2, np.int64), np.zeros(1), np.zeros((1, 1)), np.zeros((1, 1)), False)


@compiled
def _forward(parameters: np.ndarray, widths: np.ndarray, signal: Lanes, tangent: Lanes) -> None:
    """Fill in each neuron's output, and its rate along the inputs' rates."""
    first, at = 0, 0
    for layer in range(1, len(widths)):
        last = first + widths[layer - 1]
        for j in range(last, last + widths[layer]):
            total, push = spread(parameters[at + last - first]), spread(0.0)
            for i in range(first, last):
                total += parameters[at] * signal[i]
                push += parameters[at] * tangent[i]
                at += 1
            signal[j], tangent[j], at = total, push, at + 1
        for j in range(last, last + widths[layer]):
            activity = hyperbolic(signal[j], spread(0.0), False)[0]
            signal[j], tangent[j] = activity, (1.0 - activity * activity) * tangent[j]
        first = last


@compiled
def _backward(parameters: np.ndarray, widths: np.ndarray, neurons: int, signal: Lanes, out: Lanes) -> None:
    """The hidden layers' derivatives, from those by the last layer's outputs and rates."""
    tangent, by_signal, by_tangent = (
        advance(signal, neurons),
        advance(signal, 2 * neurons),
        advance(signal, 3 * neurons),
    )
    end, at = neurons, len(parameters) - widths[-1]
    for layer in range(len(widths) - 1, 0, -1):
        last = end - widths[layer]
        first = last - widths[layer - 1]
        for i in range(first, last):
            by_signal[i], by_tangent[i] = spread(0.0), spread(0.0)
        for j in range(end - 1, last - 1, -1):
            slope = 1.0 - signal[j] * signal[j]
            by_total = by_signal[j] * slope - 2.0 * by_tangent[j] * signal[j] * tangent[j]
            by_push = by_tangent[j] * slope
            at -= 1
            out[at] = by_total
            for i in range(last - 1, first - 1, -1):
                at -= 1
                out[at] = by_total * signal[i] + by_push * tangent[i]
                by_signal[i] += parameters[at] * by_total
                by_tangent[i] += parameters[at] * by_push
        end = last


@kernel
def _sweep(digest: int) -> Callable[..., Any]:
    def sweep(
        parameters: np.ndarray,
        widths: np.ndarray,
        weight: np.ndarray,
        point: np.ndarray,
        direction: np.ndarray,
        plane: np.ndarray,
        jacobian: bool,
        buffer: np.ndarray,
        result: np.ndarray,
    ) -> None:
        neurons = 0 * digest
        for width in widths:
            neurons += width
        signal = vectors(buffer)
        tangent, out = advance(signal, neurons), advance(signal, 4 * neurons)
        for start in range(0, len(weight), WIDTH):
            count = min(WIDTH, len(weight) - start)
            for lane in range(WIDTH):
                row = start + min(lane, count - 1)
                doubles(out)[lane] = weight[row]
                for i in range(widths[0]):
                    doubles(signal)[i * WIDTH + lane] = point[row, i]
                    doubles(tangent)[i * WIDTH + lane] = direction[row, i]
            _forward(parameters, widths, signal, tangent)
            scale, value = out[0], spread(0.0)
            for back in range(1, widths[-1] + 1):
                j, at = neurons - back, len(parameters) - back
                out[at] = scale * signal[j] + tangent[j]
                value += parameters[at] * out[at]
                signal[2 * neurons + j], signal[3 * neurons + j] = parameters[at] * scale, spread(parameters[at])
            if jacobian:
                _backward(parameters, widths, neurons, signal, out)
            else:
                out[0] = value
            for i in range(len(plane)):
                factor = scale * signal[i - 1] + tangent[i - 1] if i else scale
                for at in range(result.shape[1]):
                    out[at] -= plane[i, at] * factor
            for lane in range(count):
                for at in range(result.shape[1]):
                    result[start + lane, at] = doubles(out)[at * WIDTH + lane]

    return sweep
