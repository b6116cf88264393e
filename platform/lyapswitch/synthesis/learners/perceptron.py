"""Tanh perceptrons in training, with the Jacobian of a row by the weights."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lyapswitch.core.functions.network import Network
from lyapswitch.synthesis.learners.examples import Rows
from lyapswitch.synthesis.learners.passes import sweep

LINEAR_RANGE = 0.002

type Blocks = dict[tuple[int, int], np.ndarray]  # of a symmetric matrix, by pairs of functions; the others are zero


class Perceptrons:
    """The shape shared by all the functions. Their parameters are the rows of one array, `theta`.

    V must be flat at the equilibrium, and training towards that is slow. So, unless there is a clock, the slope
    there is subtracted in training, and one neuron of each layer is kept back to do so in the finished network.
    """

    def __init__(self, basis: np.ndarray, clocked: bool, hidden: Sequence[int]) -> None:
        self.basis, self.n, self.clocked = basis, len(basis), clocked
        self.widths = np.array([self.n + clocked, *(width - (not clocked) for width in hidden)], np.int64)
        self.size = int((self.widths[:-1] + 1) @ self.widths[1:] + self.widths[-1])

    def initial(self, count: int, gain: float, random: np.random.Generator) -> np.ndarray:
        theta = np.zeros(self.size)
        for k, layer in enumerate(self._layers(theta)):
            layer[:] = random.standard_normal(layer.shape) * (gain if k == 0 else 1.0) / np.sqrt(layer.shape[1] - 1)
            layer[:, -1] = random.choice([-1, 1], len(layer)) * random.uniform(0.3, 1.0, len(layer))
        return np.tile(theta, (count, 1))

    def _layers(self, parameters: np.ndarray) -> list[np.ndarray]:
        """Views of each hidden layer's weights, its biases being the last column. The output's weights come last."""
        layers, start = [], 0
        for inputs, outputs in itertools.pairwise(self.widths):
            layers.append(parameters[start : start + outputs * (inputs + 1)].reshape(outputs, inputs + 1))
            start += layers[-1].size
        return layers

    def centred(
        self, parameters: np.ndarray, weight: np.ndarray, point: np.ndarray, direction: np.ndarray, jacobian: bool
    ) -> np.ndarray:
        """`sweep` for V(z, s) = v(z, s) − v(0, s), or V(z) = v(z) − v(0) − ∇v(0) · z."""
        rows = partial(sweep, parameters, self.widths, weight)
        if self.clocked:
            clock = np.eye(self.n + 1)[-1]
            return rows(point, direction, jacobian) - rows(point * clock, direction * clock, jacobian)
        return rows(point, direction, jacobian, self._at_origin(parameters, jacobian))

    def _at_origin(self, parameters: np.ndarray, jacobian: bool) -> np.ndarray:
        """v(0), and then ∇v(0)."""
        unit = np.eye(self.n + 1)
        return sweep(parameters, self.widths, unit[0], 0 * unit, unit[:, 1:], jacobian)

    def evaluator(self, rows: Rows) -> Callable[[np.ndarray], np.ndarray]:
        """The rows' values as a function of theta. Each network makes one pass, over both slots."""
        parts = []
        for function in np.flatnonzero(np.bincount(rows.function.ravel() + 1)[1:]).tolist():
            index = np.nonzero(rows.function == function)
            parts.append((function, index[0], (rows.weight[index], rows.point[index], rows.direction[index])))

        def values(theta: np.ndarray) -> np.ndarray:
            result = np.zeros(len(rows.scale))
            for function, index, data in parts:
                result += np.bincount(index, self.centred(theta[function], *data, jacobian=False), len(result))
            return result

        return values

    def normal_equations(self, theta: np.ndarray, rows: Rows, residuals: np.ndarray) -> tuple[Blocks, np.ndarray]:
        """JᵀJ and Jᵀr, block by block: a row touches two functions at most."""
        count, gradient = len(theta), np.zeros(theta.shape)
        matrix: Blocks = {}
        pairs = rows.function @ [count + 1, 1]
        for pair in np.unique(pairs):
            index = np.flatnonzero(pairs == pair)
            blocks: dict[int, np.ndarray] = {}
            for function, _, data in rows.take(index).slots():
                block = self.centred(theta[function], *data, jacobian=True)
                blocks[function] = blocks[function] + block if function in blocks else block
            for f, block in blocks.items():
                gradient[f] += residuals[index] @ block
                for g, other in blocks.items():
                    matrix[f, g] = matrix.get((f, g), 0.0) + block.T @ other
        return matrix, gradient

    def network(self, parameters: np.ndarray) -> Network:
        """The function in y itself."""
        layers = self._layers(parameters.copy())
        weights = [*(layer[:, :-1].copy() for layer in layers), parameters[None, -self.widths[-1] :].copy()]
        biases = [np.append(layer[:, -1], [] if self.clocked else [0.0]) for layer in layers]
        if not self.clocked:  # tanh is all but linear for so small a signal
            slope = self._at_origin(parameters, jacobian=False)[1:]
            gain = LINEAR_RANGE / (np.linalg.norm(slope) + LINEAR_RANGE)
            weights = [np.vstack([weights[0], gain * slope]), *(np.pad(w, (0, 1)) for w in weights[1:])]
            for w in weights[1:]:
                w[-1, -1] = 1.0
            weights[-1] = np.append(weights[-1][0, :-1], -1 / gain)[None]
        weights[0][:, : self.n] = weights[0][:, : self.n] @ self.basis
        return Network(weights, [*biases, np.zeros(1)], self.n)
