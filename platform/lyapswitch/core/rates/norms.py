"""Norms, one for each node of a graph, and upper bounds on what an arc can do to them.

The gain of an arc is the norm of its matrix or, for a flow, the logarithmic norm. All doubles mean exactly themselves.
A bound that fails comes out as NaN or infinite.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from flint import acb_mat, arb_mat

from lyapswitch.core.deadline import check_time
from lyapswitch.core.rates.graph import Arc
from lyapswitch.core.rates.matrices import ROUNDING, above, doubles


class Combination(NamedTuple):
    """For each vertex of an arc's source, a row: its image is about Σ weight · vertex `index` of the target.

    With K vertices there, the indices from K on stand for their complex conjugates.
    """

    indices: np.ndarray
    weights: np.ndarray


def _sizes(matrix: arb_mat | acb_mat) -> np.ndarray:
    return np.array([above(abs(entry)) for entry in matrix.entries()]).reshape(matrix.nrows(), matrix.ncols())


def _slack(terms: int) -> float:
    """More than the relative error of a sum of that many products of complex doubles, and of its modulus."""
    return 4 * (terms + 4) * ROUNDING


@dataclass(eq=False)
class Polytopes:
    """The unit ball at a node is all Σ c·v with Σ|c| ≤ 1, over the rows v of its `vertices` and their conjugates.

    The c may be complex, so a complex vertex stands for an ellipse. The first rows are a basis.
    """

    vertices: list[np.ndarray]
    combinations: list[Combination]  # one for each arc

    @property
    def size(self) -> int:
        return self.vertices[0].shape[1]

    def __str__(self) -> str:
        kind = "polytope" if len(self.vertices) == 1 else "polytopes"
        return f"{kind} with {sum(map(len, self.vertices)):,} vertices"

    @cached_property
    def units(self) -> list[np.ndarray]:
        """At each node, at least the norm of each axis's unit vector."""
        inverses = [acb_mat(rows[: self.size].astype(complex).tolist()).inv() for rows in self.vertices]
        return [_sizes(inverse).sum(axis=1) * (1 + _slack(self.size)) for inverse in inverses]

    @cached_property
    def reach(self) -> list[np.ndarray]:
        """At each node, at least the size of each coordinate on the unit ball."""
        return [np.abs(rows).max(axis=0) * (1 + _slack(0)) for rows in self.vertices]

    def gain(self, number: int, arc: Arc) -> float:
        """At least the gain of the arc of that number: the worst Σ|weight| at a vertex, plus the norm of the rest."""
        (indices, weights), (matrix, radii) = self.combinations[number], doubles(arc.matrix)
        rows, others = self.vertices[arc.source], self.vertices[arc.target]
        terms = weights[:, :, None] * np.vstack([others, others.conj()])[indices]
        slack, lengths = _slack(self.size + weights.shape[1]), np.abs(weights)
        error = np.abs(rows) @ (radii + slack * np.abs(matrix)).T + slack * np.abs(terms).sum(axis=1) + 1e-290
        left = (np.abs(rows @ matrix.T - terms.sum(axis=1)) + error) @ self.units[arc.target]
        own = arc.flow & (indices == np.arange(len(rows))[:, None])  # a flow along the vertex counts with its sign
        total = np.where(own, weights.real, lengths).sum(axis=1) + left
        return float((total + 2 * slack * (lengths.sum(axis=1) + left)).max())


@dataclass(eq=False)
class Ellipsoids:
    """The norm at a node is |F·z|, for its matrix F of `factors`."""

    factors: list[np.ndarray]

    @property
    def size(self) -> int:
        return len(self.factors[0])

    def __str__(self) -> str:
        return "ellipsoid" if len(self.factors) == 1 else f"{len(self.factors)} ellipsoids"

    @cached_property
    def _inverses(self) -> list[arb_mat]:
        return [arb_mat(factor.tolist()).inv() for factor in self.factors]

    @cached_property
    def units(self) -> list[np.ndarray]:
        return [np.abs(factor).sum(axis=0) * (1 + _slack(self.size)) for factor in self.factors]

    @cached_property
    def reach(self) -> list[np.ndarray]:
        return [_sizes(inverse).sum(axis=1) * (1 + _slack(self.size)) for inverse in self._inverses]

    def gain(self, number: int, arc: Arc) -> float:
        matrix = arb_mat(self.factors[arc.target].tolist()) * arc.matrix * self._inverses[arc.source]
        if arc.flow:
            return _largest_eigenvalue((matrix + matrix.transpose()) / 2)
        return float(np.sqrt(_largest_eigenvalue(matrix.transpose() * matrix))) * (1 + _slack(0))


def _largest_eigenvalue(symmetric: arb_mat) -> float:
    """An upper bound, by Gershgorin's discs in a basis of approximate eigenvectors."""
    if not np.isfinite(centres := doubles(symmetric)[0]).all():
        return np.nan
    basis = arb_mat(np.linalg.eigh(centres)[1].tolist())
    rows = basis.solve(symmetric * basis).tolist()
    edges = [sum(map(abs, row[:i] + row[i + 1 :]), row[i]) for i, row in enumerate(rows)]
    return float(np.max([above(edge) for edge in edges]))


Norms = Polytopes | Ellipsoids


def block(arc: Arc, start: int, stop: int) -> Arc:
    """The arc with only that diagonal block of its matrix."""
    if stop - start == arc.matrix.nrows():
        return arc
    return arc._replace(matrix=arb_mat([[arc.matrix[i, j] for j in range(start, stop)] for i in range(start, stop)]))


def excess(norms: Sequence[Norms], arcs: Sequence[Arc]) -> float:
    """A number that is negative only if no arc lengthens a vector. The norm is the sum of one for each block of z.

    Raises:
        ZeroDivisionError: if a unit ball is not shown to be solid and bounded.
    """
    edges, worst = np.cumsum([0, *(norm.size for norm in norms)]).tolist(), [-1.0]
    owner = np.repeat(np.arange(len(norms)), np.diff(edges))
    for number, arc in enumerate(arcs):
        check_time()
        centres, radii = doubles(arc.matrix)
        units = np.concatenate([norm.units[arc.target] for norm in norms])
        spill = units @ np.where(owner[:, None] == owner, 0.0, np.abs(centres) + radii)
        for norm, start, stop in zip(norms, edges, edges[1:], strict=False):
            leak = spill[start:stop] @ norm.reach[arc.source] * (1 + _slack(2 * len(owner))) + 1e-290
            worst.append(norm.gain(number, block(arc, start, stop)) - (0.0 if arc.flow else 1.0) + 2 * leak)
    return float(np.max(worst))
