"""Lyapunov functions and a feedback as one model, so that `Descent` trains them together."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.polynomial import Quadratic
from lyapswitch.synthesis.learners.examples import Rows, join
from lyapswitch.synthesis.learners.feedback import Feedback
from lyapswitch.synthesis.learners.perceptron import Blocks, Perceptrons

LEAK = 0.05  # an input that is saturated at the wrong end counts as this much worse, so that it has a gradient


class Form(Protocol):
    """A kind of function of z, with `size` parameters."""

    size: int

    def centred(
        self, parameters: np.ndarray, weight: np.ndarray, point: np.ndarray, direction: np.ndarray, jacobian: bool
    ) -> np.ndarray: ...

    def rebased(self, parameters: np.ndarray, change: np.ndarray) -> np.ndarray: ...

    def function(self, parameters: np.ndarray) -> Function: ...


class Quadratics:
    """zᵀPz, with what `Joint` uses of `Perceptrons`. The parameters are P's upper triangle."""

    def __init__(self, basis: np.ndarray) -> None:
        self.basis, self.n = basis, len(basis)
        self.upper = np.triu_indices(self.n)
        self.size = len(self.upper[0])

    def matrix(self, parameters: np.ndarray) -> np.ndarray:
        half = np.zeros((self.n, self.n))
        half[self.upper] = parameters
        return half + np.triu(half, 1).T

    def centred(
        self, parameters: np.ndarray, weight: np.ndarray, point: np.ndarray, direction: np.ndarray, jacobian: bool
    ) -> np.ndarray:
        z = point[:, : self.n]
        other = weight[:, None] * z + 2 * direction[:, : self.n]
        if not jacobian:
            return np.einsum("ij,ij->i", z @ self.matrix(parameters), other)
        i, j = self.upper
        return (z[:, i] * other[:, j] + z[:, j] * other[:, i]) * np.where(i == j, 0.5, 1.0)

    def rebased(self, parameters: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The parameters of z ↦ V(change · z)."""
        return (change.T @ self.matrix(parameters) @ change)[self.upper]

    def function(self, parameters: np.ndarray) -> Function:
        matrix = self.basis.T @ self.matrix(parameters) @ self.basis
        return Quadratic((matrix + matrix.T) / 2)


class Networks(Perceptrons):
    def rebased(self, parameters: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The parameters of z ↦ V(change · z)."""
        result = parameters.copy()
        self._layers(result)[0][:, : self.n] @= change
        return result

    def function(self, parameters: np.ndarray) -> Function:
        return self.network(parameters)


def present_slot(rows: Rows) -> np.ndarray:
    """1 in the slot that has V at the present state, and 0 in the other."""
    return np.eye(2)[(rows.function[:, 1] >= 0).astype(int)]


class Batch(NamedTuple):
    """Rows, and how their first slot moves with the inputs, to first order.

    Row i was made at `state[i]` with the inputs `applied[i]` of the law numbered `law[i]`, or −1 if none acts.
    `shift[i, k]` and `turn[i, k]` are the derivatives of the slot's point and direction by input k.
    """

    rows: Rows
    law: np.ndarray
    state: np.ndarray
    applied: np.ndarray
    shift: np.ndarray
    turn: np.ndarray

    @classmethod
    def plain(cls, rows: Rows, inputs: int) -> Batch:
        """Rows that no input changes."""
        count, _, width = rows.point.shape
        still = np.zeros((count, inputs, width))
        return cls(rows, np.full(count, -1), rows.point[:, 1, :-1], still[:, :, 0], still, still)

    @classmethod
    def join(cls, parts: Sequence[Batch]) -> Batch:
        rows, *others = zip(*parts, strict=True)
        return cls(join(rows), *map(np.concatenate, others))

    def take(self, index: np.ndarray) -> Batch:
        return Batch(self.rows.take(index), *(part.take(index, axis=0) for part in self[1:]))


class Joint:
    """`count` functions of one form, and perhaps a feedback from z to inputs of unit size. theta is a single row."""

    def __init__(self, form: Form, count: int, feedback: Feedback | None) -> None:
        self.form, self.count, self.feedback = form, count, feedback

    def split(self, theta: np.ndarray) -> tuple[np.ndarray, Feedback | None]:
        """A row of parameters for each function, and the feedback."""
        end = self.count * self.form.size
        return theta[0, :end].reshape(self.count, -1), self.feedback and self.feedback.at(theta[0, end:])

    def pack(self, functions: np.ndarray, feedback: Feedback | None) -> np.ndarray:
        return np.append(functions, feedback.parameters if feedback else [])[None]

    def values(self, functions: np.ndarray, rows: Rows) -> np.ndarray:
        result = np.zeros(len(rows.scale))
        for function, index, data in rows.slots():
            result[index] += self.form.centred(functions[function], *data, jacobian=False)
        return result

    def jacobian(self, functions: np.ndarray, rows: Rows, dtype: type, width: int = 0) -> np.ndarray:
        """The rows' derivatives by the functions' parameters, and then zeros up to `width` columns."""
        size = self.form.size
        result: np.ndarray = np.zeros((len(rows.scale), width or functions.size), dtype)
        for function, index, data in rows.slots():
            block = self.form.centred(functions[function], *data, jacobian=True)
            result[index, function * size : (function + 1) * size] += block
        return result

    def _steered(self, theta: np.ndarray, batch: Batch) -> tuple[Rows, np.ndarray, np.ndarray]:
        """The rows under theta's feedback; by how much each input overshoots its range; the rows' slopes by each."""
        functions, feedback = self.split(theta)
        asked = batch.applied.copy()
        if feedback is None:
            return batch.rows, asked, asked
        for number, law in enumerate(feedback.laws):
            index = np.flatnonzero(batch.law == number)
            asked[index] = law(batch.state[index])
        applied = np.where(batch.law[:, None] < 0, asked, asked.clip(*feedback.limits))
        rows = batch.rows._replace(point=batch.rows.point.copy(), direction=batch.rows.direction.copy())
        rows.point[:, 0] += np.einsum("ik,ikj->ij", applied - batch.applied, batch.shift)
        rows.direction[:, 0] += np.einsum("ik,ikj->ij", applied - batch.applied, batch.turn)
        slopes = np.zeros(asked.shape)
        for function, parameters in enumerate(functions):
            index = np.flatnonzero((batch.law >= 0) & (rows.function[:, 0] == function))
            moves = batch.turn[index] + rows.weight[index, :1, None] * batch.shift[index]
            for k in range(asked.shape[1]):
                slopes[index, k] = self.form.centred(
                    parameters, np.zeros(len(index)), rows.point[index, 0], moves[:, k], jacobian=False
                )
        return rows, asked - applied, slopes

    def evaluator(self, batch: Batch) -> Callable[[np.ndarray], np.ndarray]:
        def values(theta: np.ndarray) -> np.ndarray:
            rows, beyond, slopes = self._steered(theta, batch)
            functions = self.split(theta)[0]
            return self.values(functions, rows) + LEAK * np.maximum(np.tanh(beyond) * slopes, 0).sum(axis=1)

        return values

    def normal_equations(self, theta: np.ndarray, batch: Batch, residuals: np.ndarray) -> tuple[Blocks, np.ndarray]:
        functions, feedback = self.split(theta)
        rows, beyond, slopes = self._steered(theta, batch)
        jacobian = self.jacobian(functions, rows, np.float32, theta.size)  # twice as fast, and enough for a step
        factors = slopes * np.where(beyond == 0, 1, LEAK * (beyond * slopes > 0) * (1 - np.tanh(beyond) ** 2))
        start = functions.size
        for number, law in enumerate(feedback.laws if feedback else ()):
            index = np.flatnonzero(batch.law == number)
            block = law.slopes(batch.state[index], factors[index])
            jacobian[index, start : start + block.shape[1]] = block
            start += block.shape[1]
        return {(0, 0): jacobian.T @ jacobian}, residuals[None].astype(np.float32) @ jacobian
