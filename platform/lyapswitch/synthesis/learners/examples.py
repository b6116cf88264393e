"""Conditions at sample points, as rows that are linear in V and its gradient."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.functions.function import Function
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.synthesis.learners.learner import ahead_and_present, follows_a_mode
from lyapswitch.synthesis.learners.sampling import Sampler, norms


class Rows(NamedTuple):
    """Row i stands for Σ_k weight[i, k] · V(point[i, k]) + ∇V(point[i, k]) · direction[i, k], over two slots k.

    The first slot has the term that looks ahead, and the second V at the present state.

    V is function number `function[i, k]`, or absent if that is −1. Points are in the learner's coordinates
    z = basis · y, followed by the clock. A condition's rows are divided by `scale`, the size that they naturally have.
    """

    function: np.ndarray
    weight: np.ndarray
    point: np.ndarray
    direction: np.ndarray
    scale: np.ndarray

    def take(self, index: np.ndarray) -> Rows:
        return Rows(*(part.take(index, axis=0) for part in self))

    def scaled(self, factor: float | np.ndarray) -> Rows:
        factor = np.reshape(factor, (-1, 1))
        return self._replace(weight=self.weight * factor, direction=self.direction * factor[:, :, None])

    def slots(self) -> Iterable[tuple[int, np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]]:
        """For each function in each slot: its number, the rows, and their (weight, point, direction)."""
        for k in range(2):
            for function in np.flatnonzero(np.bincount(self.function[:, k] + 1)[1:]).tolist():
                rows = np.flatnonzero(self.function[:, k] == function)
                yield function, rows, (self.weight[rows, k], self.point[rows, k], self.direction[rows, k])


def join(parts: Sequence[Rows]) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


class Examples:
    """The rows of one condition.

    With a `degree`, they are divided by |z|^degree and by the speed of the motion, so that one margin suits every
    distance from the equilibrium and every time scale. `gauges` are squared norms to use for |z|², one a function.
    """

    def __init__(
        self,
        assignment: FunctionAssignment,
        condition: Condition,
        basis: np.ndarray,
        degree: int,
        random: np.random.Generator,
        gauges: Sequence[Function] = (),
    ) -> None:
        self.condition, self.basis, self.degree, self.n = condition, basis, degree, assignment.system.n
        self.sampler = Sampler(assignment.system, condition.where, random)
        nothing = (ZERO,) * (self.n + 1)
        terms = ahead_and_present(condition)
        vectors = [term.point if term else nothing for term in terms]
        vectors += [tuple(t.weight * part for part in t.direction) if t and t.direction else nothing for t in terms]
        self._tape = Tape([part for vector in vectors for part in vector])
        self._gauge = Tape([gauges[condition.present.function].value(condition.present.point)]) if gauges else None
        self._functions = np.array([term.function if term else -1 for term in terms])
        self._weights = np.array([approximate(t.weight) if t and not t.direction else 0.0 for t in terms])

    def squares(self, points: np.ndarray) -> np.ndarray:
        return self._gauge(points)[:, 0] if self._gauge else norms(points[:, : self.n] @ self.basis.T) ** 2

    def rows(self, points: np.ndarray) -> Rows:
        n = self.n
        vectors = self._tape(points).reshape(len(points), 4, n + 1)
        vectors[~np.isfinite(vectors)] = 0.0
        vectors[:, :, :n] = (vectors[:, :, :n].reshape(-1, n) @ self.basis.T).reshape(-1, 4, n)
        size = norms(points[:, :n] @ self.basis.T) + 1e-30
        scale = (np.sqrt(self.squares(points)) + 1e-30 if self._gauge else size) ** self.degree
        if self.degree and follows_a_mode(self.condition):
            if self._weights[0]:
                speed = np.minimum(1.0, norms(vectors[:, 0, :n] - vectors[:, 1, :n]) / size)
            else:
                speed = norms(vectors[:, 2, :n]) / size + vectors[:, 2, n]
            scale = scale * (speed + 1e-12)
        functions = np.broadcast_to(self._functions, (len(points), 2))
        return Rows(
            functions, self._weights / scale[:, None], vectors[:, :2], vectors[:, 2:] / scale[:, None, None], scale
        )

    def draw(self, count: int) -> Rows:
        return self.rows(self.sampler.draw(count))

    def worst(self, value: Callable[[Rows], np.ndarray], points: np.ndarray, keep: int, rounds: int) -> Rows:
        """The rows at local maxima of `value`, climbing from the best of the points."""
        return self.rows(self.sampler.climb(lambda trial: value(self.rows(trial)), points, keep, rounds)[0])


def on_boundary(
    assignment: FunctionAssignment,
    conditions: Sequence[Condition],
    basis: np.ndarray,
    count: int,
    random: np.random.Generator,
) -> Rows:
    """Rows of V at samples of each condition's set. Conditions that share a set share its samples."""
    drawn: dict[ClosedSet, np.ndarray] = {}
    slots, vectors = np.zeros((0, 2)), np.zeros((0, 2, len(basis) + 1))
    parts = [Rows(slots.astype(int), slots, vectors, vectors, np.zeros(0))]  # no motion may be able to leave
    for condition in conditions:
        examples = Examples(assignment, condition, basis, 0, random)
        if condition.where not in drawn:
            drawn[condition.where] = examples.sampler.draw(count)
        parts.append(examples.rows(drawn[condition.where]))
    return join(parts)
