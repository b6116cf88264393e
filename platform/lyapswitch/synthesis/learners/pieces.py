"""A maximum of quadrics in training.

A row of V is the worst of one row for each piece, and each of those is linear in the weights once the piece that is
active at the present state is fixed. Fixing it can only overstate the row, so a step solves a convex problem.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.arithmetic.kernels import kernel
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.maximum import Maximum
from lyapswitch.synthesis.learners.descent import Descent
from lyapswitch.synthesis.learners.examples import Rows
from lyapswitch.synthesis.learners.joint import Batch, Joint
from lyapswitch.synthesis.learners.perceptron import Blocks
from lyapswitch.synthesis.learners.sampling import norms

FORESIGHT = 2.5  # a piece must fall if it would be active after moving 1/FORESIGHT of the distance from the origin
NEAR, MOST_NEAR = 0.25, 5  # a piece's row is trained on if it is so near to failing, and among so many worst
DEPTH = 0.1  # by which every piece but the first is under zero at the origin
FLOOR = 0.05  # the first piece is at least this many times |z|²
FIRM = 10.0  # the weight of the rows that keep those two


@kernel
def _features(digest: int) -> Callable[..., Any]:
    def features(weight: np.ndarray, point: np.ndarray, direction: np.ndarray) -> np.ndarray:
        n = point.shape[1] - 1 + 0 * digest
        result = np.empty((len(weight), (n + 1) * (n + 2) // 2))
        for row in range(len(weight)):
            column = 0
            for i in range(n):
                lead = weight[row] * point[row, i] + direction[row, i]
                for j in range(i, n):
                    result[row, column] = lead * point[row, j] + point[row, i] * direction[row, j]
                    column += 1
                result[row, column] = lead
                column += 1
            result[row, column] = weight[row]
        return result

    return features


def features(weight: np.ndarray, point: np.ndarray, direction: np.ndarray | None = None) -> np.ndarray:
    """weight · φ(point) + ∇φ(point) · direction, for the products φ that a `Quadric` weighs."""
    return _features(*map(np.ascontiguousarray, (weight, point, 0 * point if direction is None else direction)))


@kernel
def _accumulate(digest: int) -> Callable[..., Any]:
    def accumulate(
        vectors: np.ndarray, pieces: np.ndarray, residuals: np.ndarray, matrix: np.ndarray, gradient: np.ndarray
    ) -> None:
        """Add JᵀJ and Jᵀr for the rows of a `Linear`."""
        width = vectors.shape[2] + 0 * digest
        for row in range(len(vectors)):
            for first in range(2):
                for i in range(width):
                    value, line = vectors[row, first, i], pieces[row, first] * width + i
                    gradient[line] += value * residuals[row]
                    for second in range(2 if value else 0):
                        target, source = matrix[line, pieces[row, second] * width :], vectors[row, second]
                        for j in range(width):
                            target[j] += value * source[j]

    return accumulate


class Maxima:
    """The form of one function. Its parameters are the weights of each piece in turn, the first a quadratic form."""

    def __init__(self, basis: np.ndarray, pieces: int) -> None:
        self.basis, self.n, self.pieces = basis, len(basis), pieces
        self.upper = np.triu_indices(self.n + 1)
        self.width = len(self.upper[0])
        self.size = pieces * self.width

    def matrices(self, parameters: np.ndarray) -> np.ndarray:
        """Each piece as a symmetric form in (z, 1)."""
        half = np.zeros((self.pieces, self.n + 1, self.n + 1))
        half[:, *self.upper] = parameters.reshape(self.pieces, -1) / 2
        return half + half.swapaxes(1, 2)

    def parameters(self, matrices: np.ndarray) -> np.ndarray:
        return (matrices[:, *self.upper] * np.where(np.equal(*self.upper), 1, 2)).ravel()

    def each(self, parameters: np.ndarray, point: np.ndarray) -> np.ndarray:
        """A column for each piece."""
        return features(np.ones(len(point)), point) @ parameters.reshape(self.pieces, -1).T

    def centred(
        self, parameters: np.ndarray, weight: np.ndarray, point: np.ndarray, direction: np.ndarray, jacobian: bool
    ) -> np.ndarray:
        """Values alone: `Pieces` has the rates and the derivatives."""
        return weight * self.each(parameters, point).max(axis=1)

    def rebased(self, parameters: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The parameters of z ↦ V(change · z)."""
        whole = np.eye(self.n + 1)
        whole[:-1, :-1] = change
        return self.parameters(whole.T @ self.matrices(parameters) @ whole)

    def function(self, parameters: np.ndarray) -> Function:
        weights = self.rebased(parameters, self.basis).reshape(self.pieces, -1)
        weights[1:, -1] = weights[1:, -1].clip(max=-DEPTH / 2)
        return Maximum(weights)


class Linear(NamedTuple):
    """Row i is Σ vectors[i, k] · the weights of piece number pieces[i, k], counted over all the functions.

    The first of the two slots k has the piece that looks ahead, and the second the one that is active at present.
    """

    vectors: np.ndarray
    pieces: np.ndarray

    def take(self, index: np.ndarray) -> Linear:
        return Linear(*(part.take(index, axis=0) for part in self))


class Pieces(Joint):
    """`count` maxima, with no feedback."""

    form: Maxima

    def _products(self, functions: np.ndarray, vectors: np.ndarray, function: np.ndarray) -> np.ndarray:
        """Each vector times the weights of each piece of its function."""
        products = vectors @ functions.reshape(-1, self.form.width).T
        if self.count == 1:
            return products
        return products.reshape(len(vectors), self.count, self.form.pieces)[np.arange(len(vectors)), function]

    def _by_pieces(self, functions: np.ndarray, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The rows' values for each piece; the vectors of the two slots of a `Linear`; and the active pieces."""
        first, second = rows.function.T
        index, slot, steps = np.arange(len(first)), (second >= 0).astype(int), (first >= 0) & (second >= 0)
        here, function = rows.point[index, slot], rows.function[index, slot]
        lead, size = rows.weight[:, 0] * steps, norms(here[:, :-1]) + 1e-30
        # Each row gets this share of its piece's gap to V. Without it, rows would jump where the active piece changes.
        share = FORESIGHT * norms(rows.direction[:, 0, :-1]) / size
        if steps.any():
            stride = FORESIGHT * norms(rows.point[:, 0, :-1] - here[:, :-1]) / size
            share -= lead * (first == second) * (1 - stride).clip(0)
        present = features(np.ones(len(here)), here)
        heights = self._products(functions, present, function)
        active, weight = heights.argmax(axis=1), rows.weight[index, slot] - share
        ahead = features(lead, rows.point[:, 0], rows.direction[:, 0]) + share[:, None] * present
        table = self._products(functions, ahead, first) + (weight * heights[index, active])[:, None]
        return table, ahead, weight[:, None] * present, function * self.form.pieces + active

    def values(self, functions: np.ndarray, rows: Rows) -> np.ndarray:
        if (rows.function[:, 0] >= 0).any():
            return self._by_pieces(functions, rows)[0].max(axis=1)
        heights = self._products(functions, features(np.ones(len(rows.scale)), rows.point[:, 1]), rows.function[:, 1])
        return rows.weight[:, 1] * heights.max(axis=1)

    def lags(self, functions: np.ndarray, rows: Rows) -> np.ndarray:
        """By how much each piece's row is under the worst."""
        table = self._by_pieces(functions, rows)[0]
        return table.max(axis=1, keepdims=True) - table

    def linear(self, functions: np.ndarray, rows: Rows, offset: np.ndarray) -> tuple[Linear, np.ndarray]:
        """A row for the worst piece of each, and for others that are near to failing, and their offsets."""
        table, ahead, present, active = self._by_pieces(functions, rows)
        worst = np.argsort(-table, axis=1)[:, :MOST_NEAR]
        near = (np.take_along_axis(table, worst, axis=1) + offset[:, None] > -NEAR) & (rows.function[:, :1] >= 0)
        near[:, 0] = True
        index, rank = np.nonzero(near)
        leading = rows.function[index, 0].clip(0) * self.form.pieces + worst[index, rank]
        vectors = np.stack([ahead[index], present[index]], axis=1)
        return Linear(vectors, np.stack([leading, active[index]], axis=1)), offset[index]

    def shapes(self, functions: np.ndarray) -> tuple[Linear, np.ndarray]:
        """Rows that keep each first piece positive definite, and the others under it at the origin."""
        form, vectors, pieces, offsets = self.form, [], [], []
        for number, parameters in enumerate(functions):
            axes = np.linalg.eigh(form.matrices(parameters)[0, :-1, :-1])[1].T
            vectors += [features(-np.ones(form.n), np.pad(axes, ((0, 0), (0, 1))))]
            vectors += [np.eye(form.width)[[-1] * (form.pieces - 1)]]
            pieces += [[number * form.pieces + k] * 2 for k in [0] * form.n + list(range(1, form.pieces))]
            offsets += [FLOOR] * form.n + [DEPTH] * (form.pieces - 1)
        return Linear(np.vstack(vectors)[:, None] * [[FIRM], [0]], np.array(pieces)), FIRM * np.array(offsets)


class LinearModel(NamedTuple):
    """What `Descent` minimises in one step."""

    form: Maxima

    def evaluator(self, rows: Linear) -> Callable[[np.ndarray], np.ndarray]:
        return lambda theta: np.einsum("ikm,ikm->i", rows.vectors, theta.reshape(-1, self.form.width)[rows.pieces])

    def normal_equations(self, theta: np.ndarray, rows: Linear, residuals: np.ndarray) -> tuple[Blocks, np.ndarray]:
        matrix, gradient, form = np.zeros((theta.size, theta.size)), np.zeros(theta.size), self.form
        _accumulate(*rows, residuals, matrix, gradient)
        fixed = np.add.outer(np.arange(0, theta.size, form.size), np.flatnonzero(form.upper[1] == form.n)).ravel()
        matrix[fixed], matrix[:, fixed], gradient[fixed] = 0, 0, 0  # a first piece stays a quadratic form
        return {(0, 0): matrix}, gradient[None]


class PieceDescent(Descent):
    def __init__(self, pieces: Pieces, theta: np.ndarray, slack: float) -> None:
        super().__init__(LinearModel(pieces.form), theta, slack)
        self.pieces = pieces

    def run(self, rows: Batch, offset: np.ndarray, steps: int, ridge: float, settled: float = 0.01) -> np.ndarray:
        functions = self.pieces.split(self.theta)[0]
        sampled, offset = self.pieces.linear(functions, rows.rows, offset)
        shapes, floors = self.pieces.shapes(functions)
        joined = Linear(*map(np.concatenate, zip(sampled, shapes, strict=True)))
        return super().run(joined, np.append(offset, floors), steps, ridge, settled)
