"""Closing a polytope under a graph's arcs: the invariant polytope method of Guglielmi and Protasov.

The claimed rate is a little above the true one, so the closure ends even where several products tie.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lyapswitch.core.rates.norms import Combination, Polytopes
from lyapswitch.synthesis.rates.gauge import inside, solid_first

LONGEST_RUN = 400
AXES = 1e-2  # the size of the vertices that make a polytope solid, beside that of its seeds


class Map(NamedTuple):
    """An arc in doubles. A flow has a `step`, for Euler's method. Images must fall inside by the share `margin`."""

    source: int
    target: int
    matrix: np.ndarray
    step: float
    margin: float

    def spin(self, rows: np.ndarray) -> np.ndarray | float:
        """The rate at which the flow turns each complex vertex's phase, which changes no norm."""
        if not np.iscomplexobj(rows):
            return 0.0
        return 1j * ((rows.conj() * (rows @ self.matrix.T)).sum(axis=1).imag / (np.abs(rows) ** 2).sum(axis=1))[:, None]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows + self.step * (rows @ self.matrix.T - self.spin(rows) * rows) if self.step else rows @ self.matrix.T

    def run(self, rows: np.ndarray) -> list[np.ndarray]:
        """The rows and, if they are few and this is a loop that hardly moves them, their next images too."""
        found = [rows]
        if self.source == self.target and len(rows):
            change = self.step * self.matrix if self.step else self.matrix - np.eye(len(self.matrix))
            for _ in range(int(np.fmin(0.3 / np.linalg.norm(change), LONGEST_RUN / len(rows)))):
                found.append(self(found[-1]) * (1 + self.margin))
        return found

    def restated(self, rows: np.ndarray, found: Combination) -> Combination:
        """From the combination for Euler's step, that for the flow itself."""
        if not self.step:
            return found
        own = np.zeros((len(rows), 1)) + self.spin(rows) - 1 / self.step
        indices = np.column_stack([found.indices, np.arange(len(rows))])
        return Combination(indices, np.hstack([found.weights / self.step, own]))


def close(maps: Sequence[Map], seeds: Sequence[np.ndarray], budget: int) -> Polytopes | None:
    """Polytopes that hold each node's seeds and that every map takes inside; None if that needs too many vertices."""
    n, kind = seeds[0].shape[1], np.result_type(*seeds)
    sizes = [np.abs(rows).max(initial=0.0) for rows in seeds]
    sizes = [size or min(filter(None, sizes), default=1.0) for size in sizes]
    vertices = [
        np.vstack([AXES * size * np.eye(n), rows]).astype(kind) for size, rows in zip(sizes, seeds, strict=True)
    ]
    fresh, pruned, work = [rows.astype(kind) for rows in seeds], sum(map(len, vertices)), 0
    while True:
        whole = not any(map(len, fresh))
        if whole:  # now the axes have their turn, and whatever rounding let through
            vertices = [_extreme(rows, rows) for rows in vertices]
            vertices = [rows[solid_first(rows)] for rows in vertices]
            fresh = list(vertices)
        outside, combinations = [[rows[:0]] for rows in vertices], []
        for arc in maps:
            if len(rows := fresh[arc.source]):
                held, found = inside(vertices[arc.target], images := arc(rows), 1 - arc.margin / 2)
                outside[arc.target] += arc.run(images[~held] * (1 + arc.margin))
                combinations.append(arc.restated(rows, found))
        fresh = [_distinct(np.vstack(parts)) for parts in outside]
        if whole and not any(map(len, fresh)):
            return Polytopes(vertices, combinations)
        work += 1 + sum(map(len, fresh))
        if work > 4 * budget or not all((np.abs(rows) < 1e12).all() for rows in fresh):
            return None
        fresh = [_extreme(np.vstack([old, new]), new) for old, new in zip(vertices, fresh, strict=True)]
        vertices = [np.vstack([old, new]) for old, new in zip(vertices, fresh, strict=True)]
        if sum(map(len, vertices)) > 1.5 * pruned + 20:
            vertices = [_extreme(rows, rows) for rows in vertices]
            if (pruned := sum(map(len, vertices))) > budget:
                return None


def _extreme(vertices: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows that are not shown to lie strictly inside the polytope."""
    return rows[~inside(vertices, rows, 1 - 1e-12)[0]] if len(rows) else rows


def _distinct(rows: np.ndarray) -> np.ndarray:
    """One of each set of rows that differ only by rounding, a phase or conjugation."""
    probes = np.random.default_rng(0).standard_normal((rows.shape[1], 3))
    marks = np.round(np.log(np.abs(rows @ probes) + 1e-300), 12)
    return rows[np.sort(np.unique(marks, axis=0, return_index=True)[1])]
