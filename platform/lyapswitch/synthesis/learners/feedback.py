"""Saturated state feedback in training: linear, or linear beside one layer of tanh neurons."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np


class Law(NamedTuple):
    """u = rest + gain · y + output · (tanh(weights · y + biases) − tanh(biases)), before it is clipped."""

    rest: np.ndarray
    gain: np.ndarray
    weights: np.ndarray
    biases: np.ndarray
    output: np.ndarray

    @classmethod
    def linear(cls, rest: np.ndarray, gain: np.ndarray) -> Law:
        return cls(rest, gain, gain[:0], rest[:0], gain[:, :0])

    def __call__(self, y: np.ndarray) -> np.ndarray:
        """At rows of states. Laws may be stacked along a first axis, each with rows of its own."""
        gain, weights, output = (part.swapaxes(-1, -2) for part in (self.gain, self.weights, self.output))
        rest, biases = self.rest[..., None, :], self.biases[..., None, :]
        return rest + y @ gain + (np.tanh(y @ weights + biases) - np.tanh(biases)) @ output

    def slopes(self, y: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """The derivative of factors · u by each parameter, in the order of `Feedback.parameters`; a row a point."""
        hidden, start = np.tanh(y @ self.weights.T + self.biases), np.tanh(self.biases)
        back = factors @ self.output
        inner = back * (1 - hidden**2)
        parts = [
            factors[:, :, None] * y[:, None],
            inner[:, :, None] * y[:, None],
            inner - back * (1 - start**2),
            factors[:, :, None] * (hidden - start)[:, None],
        ]
        return np.hstack([part.reshape(len(y), int(np.prod(part.shape[1:]))) for part in parts])

    def scaled(self, states: np.ndarray, inputs: np.ndarray) -> Law:
        """The law from z to inputs · u, where y = states · z."""
        column = inputs[:, None]
        gain, weights = column * self.gain @ states, self.weights @ states
        return Law(inputs * self.rest, gain, weights, self.biases, column * self.output)

    def widened(self, neurons: int, basis: np.ndarray, random: np.random.Generator) -> Law:
        """The same function, with more neurons that vary over the unit ball of z = basis · y."""
        weights = random.standard_normal((neurons, len(basis))) * 2 / np.sqrt(len(basis)) @ basis
        return self._replace(
            weights=np.vstack([self.weights, weights]),
            biases=np.append(self.biases, random.uniform(-1, 1, neurons)),
            output=np.pad(self.output, ((0, 0), (0, neurons))),
        )


@dataclass(frozen=True, eq=False)
class Feedback:
    """The laws of a system whose inputs stand in a point's `columns`, as if they were parameters.

    `serves` has the number of each mode's law. `limits` has the inputs' low and high ends, which may be infinite, and
    `units` a typical size of each.
    """

    laws: tuple[Law, ...]
    serves: dict[str, int]
    columns: slice
    limits: np.ndarray
    units: np.ndarray

    def __call__(self, mode: str, y: np.ndarray) -> np.ndarray:
        return self.laws[self.serves[mode]](y).clip(*self.limits)

    def scaled(self, states: np.ndarray, inputs: np.ndarray) -> Feedback:
        laws = tuple(law.scaled(states, inputs) for law in self.laws)
        return replace(self, laws=laws, limits=self.limits * inputs, units=self.units * inputs)

    @property
    def parameters(self) -> np.ndarray:
        return np.concatenate([part.ravel() for law in self.laws for part in law[1:]])

    def at(self, parameters: np.ndarray) -> Feedback:
        """Laws of the same shape, with those parameters."""
        laws, start = [], 0
        for law in self.laws:
            parts = [law.rest]
            for part in law[1:]:
                parts.append(parameters[start : start + part.size].reshape(part.shape))
                start += part.size
            laws.append(Law(*parts))
        return replace(self, laws=tuple(laws))

    def __str__(self) -> str:
        neurons = len(self.laws[0].biases)
        kind = "saturated linear feedback" if np.isfinite(self.limits).any() else "linear feedback"
        return f"{kind} with {neurons} tanh neurons" if neurons else kind
