"""Clauses at sample points, as rows that are linear in V and its gradient."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from lyapswitch.arithmetic.tape import Tape
from lyapswitch.candidates.functions import Function
from lyapswitch.expressions.graph import ZERO
from lyapswitch.learning.sampling import Sampler, norms
from lyapswitch.obligations.clauses import Clause, Layout
from lyapswitch.obligations.places import Place


class Learner(Protocol):
    def propose(self) -> list[Function] | None:
        """Functions that meet the clauses at every sample; None if it has no more to offer."""
        ...

    def attempt(self) -> list[Function] | None:
        """The functions that it has now, good or not, if any."""
        ...

    def learn(self, clause: Clause, points: np.ndarray) -> None:
        """Take in points where the last proposal failed."""
        ...


class Rows(NamedTuple):
    """Row i stands for Σ_k weight[i, k] · V(point[i, k]) + ∇V(point[i, k]) · direction[i, k], over two slots k.

    V is function number `function[i, k]`, or absent if that is −1. Points are in the learner's coordinates
    z = basis · y, followed by the clock. A clause's rows are divided by `scale`, the size that they naturally have.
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
    """The rows of one clause. With a `degree`, they are divided by |z|^degree and by the speed of the motion, so that
    one margin suits every distance from the equilibrium and every time scale. `gauges` are squared norms to use
    in place of |z|², one a function."""

    def __init__(
        self,
        layout: Layout,
        clause: Clause,
        basis: np.ndarray,
        degree: int,
        random: np.random.Generator,
        gauges: Sequence[Function] = (),
    ) -> None:
        self.clause, self.basis, self.degree, self.n = clause, basis, degree, layout.problem.n
        self.sampler = Sampler(layout.problem, clause.place, random)
        nothing = (ZERO,) * (self.n + 1)
        terms = (clause.plus, clause.minus)
        vectors = [term.point if term else nothing for term in terms]
        vectors += [(term and term.direction) or nothing for term in terms]
        self._tape = Tape([part for vector in vectors for part in vector])
        self._gauge = Tape([gauges[clause.now.function].value(clause.now.point)]) if gauges else None
        self._functions = np.array([term.function if term else -1 for term in terms])
        self._weights = np.array([clause.plus is not None and clause.plus.direction is None, -1.0])

    def squares(self, points: np.ndarray) -> np.ndarray:
        return self._gauge(points)[:, 0] if self._gauge else norms(points[:, : self.n] @ self.basis.T) ** 2

    def rows(self, points: np.ndarray) -> Rows:
        n = self.n
        vectors = self._tape(points).reshape(len(points), 4, n + 1)
        vectors[~np.isfinite(vectors)] = 0.0
        vectors[:, :, :n] = (vectors[:, :, :n].reshape(-1, n) @ self.basis.T).reshape(-1, 4, n)
        size = norms(points[:, :n] @ self.basis.T) + 1e-30
        scale = (np.sqrt(self.squares(points)) + 1e-30 if self._gauge else size) ** self.degree
        if self.degree and self.clause.condition == "decrease":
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


def on_barriers(
    layout: Layout, clauses: Sequence[Clause], basis: np.ndarray, count: int, random: np.random.Generator
) -> Rows:
    """Rows of V at samples of each clause's place. Switches into one mode often share a place, and then its samples."""
    drawn: dict[Place, np.ndarray] = {}
    parts = []
    for clause in clauses:
        examples = Examples(layout, clause, basis, 0, random)
        if clause.place not in drawn:
            drawn[clause.place] = examples.sampler.draw(count)
        parts.append(examples.rows(drawn[clause.place]))
    return join(parts)
