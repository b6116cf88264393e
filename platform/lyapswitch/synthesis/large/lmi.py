"""An interior-point method for linear matrix inequalities of Lyapunov's kind. It only proposes: nothing trusts it.

Each inequality is a sum of terms L·X·Rᵀ, so the Newton system has Kronecker structure that a general solver cannot
use. It is built and factorised while that is cheap, and beyond that solved by conjugate gradients, in O(n³) a product.
The directions are Nesterov and Todd's.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from lyapswitch.core.deadline import check_time

FACTORISED = 3000  # the most unknowns for which the Newton system is built
MOST_STEPS = 60
MOST_PRODUCTS = 400  # of conjugate gradients in one step
LEAST_MARGIN = 1e-10
COLLAPSED = 1e-5  # the size of matrices that shrink to zero, as they do when there is no solution


class Term(NamedTuple):
    """L·X·Rᵀ + R·X·Lᵀ, for the unknown matrix of that number."""

    unknown: int
    left: np.ndarray
    right: np.ndarray


@dataclass(eq=False)
class Inequality:
    """constant + Σ terms + Σ sign · scalar[owner] · g·gᵀ ≻ 0, over the columns g.

    If `diagonal`, only the diagonal counts. `weight` is that of its log det in the objective.
    """

    constant: np.ndarray
    terms: list[Term]
    columns: np.ndarray
    owners: np.ndarray
    signs: np.ndarray
    diagonal: bool = False
    weight: float = 0.0

    @staticmethod
    def of(terms: list[Term], constant: float = 0.0, diagonal: bool = False) -> Inequality:
        size = len(terms[0].left)
        return Inequality(constant * np.eye(size), terms, np.zeros((size, 0)), np.zeros(0, int), np.zeros(0), diagonal)

    def plus(self, columns: np.ndarray, owners: np.ndarray, sign: float) -> Inequality:
        signs = np.append(self.signs, np.full(len(owners), sign))
        return Inequality(
            self.constant, self.terms, np.hstack([self.columns, columns]), np.append(self.owners, owners), signs
        )


class Programme:
    """Inequalities in `count` symmetric matrices of order n, and in `scalars` numbers.

    A point is a vector: for each matrix U + Uᵀ the upper triangle U, and then the scalars.
    """

    def __init__(self, inequalities: Sequence[Inequality], n: int, count: int, scalars: int) -> None:
        self.inequalities, self.n, self.count, self.scalars = inequalities, n, count, scalars
        self._upper = np.triu_indices(n)
        self._each = len(self._upper[0])
        self.size = count * self._each + scalars

    def point(self, matrices: Sequence[np.ndarray], scalars: np.ndarray) -> np.ndarray:
        return np.concatenate([*((X - np.diag(np.diag(X)) / 2)[self._upper] for X in matrices), scalars])

    def unpack(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        upper = np.zeros((self.count, self.n, self.n))
        upper[:, *self._upper] = x[: self.size - self.scalars].reshape(self.count, -1)
        return upper + upper.transpose(0, 2, 1), x[self.size - self.scalars :]

    def _linear(self, x: np.ndarray) -> Iterator[np.ndarray]:
        matrices, scalars = self.unpack(x)
        for item in self.inequalities:
            half = sum(left @ matrices[k] @ right.T for k, left, right in item.terms)
            half = half + (item.columns * (item.signs * scalars[item.owners] / 2)) @ item.columns.T
            yield np.diag(2 * np.diag(half)) if item.diagonal else half + half.T

    def values(self, x: np.ndarray) -> list[np.ndarray]:
        return [item.constant + part for item, part in zip(self.inequalities, self._linear(x), strict=True)]

    def _adjoint(self, duals: Sequence[np.ndarray]) -> np.ndarray:
        matrices, scalars = np.zeros((self.count, self.n, self.n)), np.zeros(self.scalars)
        for item, Z in zip(self.inequalities, duals, strict=True):
            for k, left, right in item.terms:
                matrices[k] += left.T @ Z @ right
            np.add.at(scalars, item.owners, item.signs * (item.columns * (Z @ item.columns)).sum(axis=0))
        return np.concatenate([2 * (matrices + matrices.transpose(0, 2, 1))[:, *self._upper].ravel(), scalars])

    def _hessian(self, scalings: Sequence[np.ndarray]) -> np.ndarray:
        (i, j), each, first = self._upper, self._each, self.size - self.scalars
        H = np.zeros((self.size, self.size))
        pairs: dict[tuple[int, int], list[tuple[np.ndarray, np.ndarray]]] = {}
        for item, W in zip(self.inequalities, scalings, strict=True):
            weighted, owned = W @ item.columns, np.eye(self.scalars)[item.owners] * item.signs[:, None]
            H[first:, first:] += owned.T @ np.square(item.columns.T @ weighted) @ owned
            for k, left, right in item.terms:
                own, a, b = slice(k * each, (k + 1) * each), left.T @ weighted, right.T @ weighted
                H[own, first:] += 2 * (a[i] * b[j] + a[j] * b[i]) @ owned
                if item.diagonal:  # it has one term
                    rows = 2 * (left.T[i] * right.T[j] + left.T[j] * right.T[i]) * np.diag(W)
                    H[own, own] += rows @ rows.T
            for (k, L, R), (other, M, S) in itertools.product(() if item.diagonal else item.terms, repeat=2):
                if k <= other:
                    pairs.setdefault((k, other), []).extend([(L.T @ W @ S, R.T @ W @ M), (L.T @ W @ M, R.T @ W @ S)])
        for (k, other), factors in pairs.items():
            check_time()
            U, V = np.array([*factors, *(pair[::-1] for pair in factors)]).transpose(1, 2, 0, 3)
            products = (U[i].transpose(0, 2, 1) @ V[j]).reshape(each, -1)
            block = products.take(i * self.n + j, axis=1) + products.take(j * self.n + i, axis=1)
            H[k * each : (k + 1) * each, other * each : (other + 1) * each] += 2 * block
        return H

    def _newton(self, scalings: Sequence[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
        """The solver of the Newton system."""
        if self.size <= FACTORISED:
            H = self._hessian(scalings)
            H[np.diag_indices_from(H)] *= 1 + 1e-13
            factor = linalg.cho_factor(H.T, lower=True, overwrite_a=True, check_finite=False)
            return lambda rhs: linalg.cho_solve(factor, rhs, check_finite=False)

        def product(x: np.ndarray) -> np.ndarray:
            check_time()
            return self._adjoint([W @ part @ W for W, part in zip(scalings, self._linear(x), strict=True)])

        operator = LinearOperator((self.size, self.size), product, dtype=float)
        inverse = LinearOperator((self.size, self.size), self._jacobi(scalings), dtype=float)
        return lambda rhs: cg(operator, rhs, M=inverse, rtol=1e-3, maxiter=MOST_PRODUCTS)[0]

    def _jacobi(self, scalings: Sequence[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
        """A preconditioner: the Newton system's diagonal, in a basis that diagonalises its two sides together."""
        sides: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in range(self.count)]
        scalars = np.full(self.scalars, 1e-300)
        for item, W in zip(self.inequalities, scalings, strict=True):
            owned = np.eye(self.scalars)[item.owners] * item.signs[:, None]
            scalars += (owned * (np.square(item.columns.T @ W @ item.columns) @ owned)).sum(axis=0)
            for k, left, right in () if item.diagonal else item.terms:
                sides[k].append((left.T @ W @ left, right.T @ W @ right))
        bases, diagonals = [], []
        for pairs in sides:
            basis = linalg.eigh(*np.sum(pairs, axis=0))[1]
            U, V = (basis * (np.array(pairs) @ basis)).sum(axis=2).transpose(1, 0, 2)
            bases.append(basis)
            diagonals.append(2 * (U.T @ V + V.T @ U))

        def inverse(residual: np.ndarray) -> np.ndarray:
            matrices, rest = self.unpack(residual)
            matrices /= 1 + np.eye(self.n)
            solved = [T @ (T.T @ G @ T / d) @ T.T for G, T, d in zip(matrices, bases, diagonals, strict=True)]
            return self.point(solved, rest / scalars)

        return inverse

    def path(
        self, x: np.ndarray, objective: np.ndarray, start: float, floor: float
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Ever better points within the inequalities, from one that is; each with its duality gap per dimension.

        They maximise objective · x + Σ weight · log det. The barrier's weight falls from `start` to `floor`.
        """
        slacks, weights = self.values(x), [item.weight for item in self.inequalities]
        duals = [(start + weight) * np.linalg.inv(S) for S, weight in zip(slacks, weights, strict=True)]
        barrier, centring = start, 0.5
        for _ in range(MOST_STEPS):
            try:
                inverses, scalings = zip(*map(_scaling, slacks, duals, strict=True), strict=True)
                aims = [(max(centring * barrier, floor) + w) * S for S, w in zip(inverses, weights, strict=True)]
                move = self._newton(scalings)(objective + self._adjoint(aims))
                changes = list(self._linear(move))
                turns = [aim - Z - W @ D @ W for aim, Z, W, D in zip(aims, duals, scalings, changes, strict=True)]
                primal = min(map(_step, slacks, changes, strict=True))
                dual = min(map(_step, duals, turns, strict=True))
            except np.linalg.LinAlgError, ValueError:  # too near the boundary for doubles
                return
            x, duals = x + primal * move, [Z + dual * turn for Z, turn in zip(duals, turns, strict=True)]
            slacks = self.values(x)
            free = [(S, Z) for S, Z, weight in zip(slacks, duals, weights, strict=True) if not weight]
            barrier = sum(np.vdot(S, Z) for S, Z in free) / sum(len(S) for S, _ in free)
            centring = max(0.1, 1 - min(primal, dual))
            yield x, barrier
            if barrier < 1.5 * floor and primal == dual == 1:
                return

    def feasible(self, x: np.ndarray, least: float = LEAST_MARGIN) -> np.ndarray | None:
        """A point within the inequalities, or None if their margin seems to be under `least`.

        The point x must meet those that have a constant, which bound the unknowns. The others are homogeneous.
        """
        loose = [not item.constant.any() for item in self.inequalities]
        margin = min(np.linalg.eigvalsh(S)[0] for S, moves in zip(self.values(x), loose, strict=True) if moves)
        if margin > least:
            return x
        widened = [
            item.plus(np.eye(len(item.constant)), np.full(len(item.constant), self.scalars), -1.0) if moves else item
            for item, moves in zip(self.inequalities, loose, strict=True)
        ]
        programme = Programme(widened, self.n, self.count, self.scalars + 1)
        x, objective = np.append(x, 1.5 * margin - 1e-3), np.append(0 * x, 1.0)
        total = sum(np.trace(np.linalg.inv(S)) for S, moves in zip(programme.values(x), loose, strict=True) if moves)
        order = sum(len(item.constant) for item in widened)
        shortfalls = []
        for point, barrier in programme.path(x, objective, 1 / total, least / order / 10):
            if point[-1] > least / 10:
                return point[:-1]
            shortfalls.append(-point[-1])
            stalled = self.size > FACTORISED and len(shortfalls) > 4 and shortfalls[-1] > 0.7 * shortfalls[-4]
            collapsed = np.abs(point[: self.size - self.scalars]).max() < COLLAPSED
            if stalled or collapsed or point[-1] + 2 * order * barrier < least:
                break
        return None


def _scaling(slack: np.ndarray, dual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """S⁻¹, and the W with W·S·W = Z."""
    check_time()
    factor = np.linalg.cholesky(slack)
    values, vectors = np.linalg.eigh(factor.T @ dual @ factor)
    basis = linalg.solve_triangular(factor.T, vectors, check_finite=False)
    return basis @ basis.T, (basis * np.sqrt(values)) @ basis.T


def _step(matrix: np.ndarray, change: np.ndarray) -> float:
    """The longest step, up to 1, that keeps well within the cone."""
    return 0.9 / max(0.9, -linalg.eigh(change, matrix, eigvals_only=True, driver="gv")[0])
