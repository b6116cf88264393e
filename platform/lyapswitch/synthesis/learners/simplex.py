"""Dense linear programmes with a few unknowns and many rows, by the dual simplex method, compiled.

A general solver keeps a sparse factor with a row for each constraint. Here the basis is only the n rows that bind, with
a dense inverse, so a step costs about n² and is many times quicker. Nothing that it returns is taken as proved.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import register_jitable

from lyapswitch.core.arithmetic.kernels import kernel
from lyapswitch.core.deadline import check_time
from lyapswitch.synthesis.learners.learner import SolverError

MOST_ROUNDS = 60
STEPS_AN_UNKNOWN = 30  # in one round
TOLERANCE = 1e-6
LEAST_PIVOT = 1e-9  # beside the largest
PERTURBATION = 1e-10  # of each cost, so that no two vertices tie
SOLVED, INFEASIBLE, UNFINISHED = range(3)


class Programme:
    """The x of least cost, with no entry over `largest` in size, that meets the rows added so far.

    Only some rows are worked on; the others join them once they are violated. A solve starts where the last ended.
    `work` counts the multiplications so far.
    """

    def __init__(self, cost: np.ndarray, largest: float) -> None:
        n, sides = len(cost), np.where(cost > 0, -1.0, 1.0)
        self._cost, self._basis = cost - sides * PERTURBATION * np.linspace(1, 2, n), np.arange(n)
        self._blocks: list[np.ndarray] = []  # rows of unit length, each with its limit and its tolerance
        self._working, self.work = np.zeros((0, n + 2)), 0
        self.add(np.vstack([np.diag(sides), -np.diag(sides)]), largest, slice(None))

    def add(self, matrix: np.ndarray, high: np.ndarray | float, likely: np.ndarray | slice = slice(0)) -> None:
        """Ask for matrix · x ≤ high. The rows `likely` are expected to bind."""
        lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix)).clip(1e-9)
        block = np.column_stack([matrix, np.broadcast_to(high, len(matrix)), TOLERANCE * np.sqrt(lengths.clip(1.0))])
        block /= lengths[:, None]
        self._blocks.append(block)
        self._working = np.vstack([self._working, block[likely]])

    def solve(self) -> np.ndarray | None:
        """None if no x meets the rows. Raises SolverError if it does not settle."""
        for attempt in range(MOST_ROUNDS):
            check_time()
            rows, limits = np.ascontiguousarray(self._working[:, :-2]), self._working[:, -2].copy()
            try:
                inverse = np.ascontiguousarray(np.linalg.inv(rows[self._basis]).T)
                multipliers, room = np.maximum(-(inverse @ self._cost), 0.0), np.empty(2 * len(inverse) + len(rows))
                status, steps = _pivot(rows, limits, self._working[:, -1] / 2, self._basis, inverse, multipliers, room)
                solution = np.linalg.solve(rows[self._basis], limits[self._basis])
            except np.linalg.LinAlgError:
                break
            self.work += (steps + 10) * (rows.size + 4 * inverse.size) + 2 * sum(b.size for b in self._blocks)
            if status == INFEASIBLE:
                return None
            if status == SOLVED and ((attempt and not steps) or not self._take_violated(solution)):
                return solution
        raise SolverError("the linear programme did not settle")

    def _take_violated(self, solution: np.ndarray) -> bool:
        """Work on the worst row of each block too, and on a spread of the others that are violated."""
        excesses = [block @ np.append(solution, [-1.0, -1.0]) for block in self._blocks]
        stride, taken = 1 + sum(np.count_nonzero(excess > 0) for excess in excesses) // (3 * len(solution)), []
        for block, excess in zip(self._blocks, excesses, strict=True):
            if len(violated := np.flatnonzero(excess > 0)):
                taken.append(block[np.append(violated[1::stride], excess.argmax())])
        self._working = np.vstack([self._working, *taken])
        return bool(taken)


@register_jitable(fastmath={"reassoc", "contract"})
def _multiply(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(matrix)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        out[i] = total


@kernel
def _pivot(digest: int) -> Callable[..., Any]:
    def pivot(
        rows: np.ndarray,
        limits: np.ndarray,
        tolerances: np.ndarray,
        basis: np.ndarray,
        inverse: np.ndarray,
        multipliers: np.ndarray,
        room: np.ndarray,
    ) -> tuple[int, int]:
        """Bring the most violated row into the basis until none is. `inverse` is that of its rows, transposed.

        It is written in loops, since each kind of expression in arrays takes Numba a while to compile.
        """
        n = len(basis) + 0 * digest
        point, shares, values = room[:n], room[n : 2 * n], room[2 * n :]
        for steps in range(STEPS_AN_UNKNOWN * n):
            for j in range(n):
                point[j] = 0.0
            for i in range(n):
                limit = limits[basis[i]]
                for j in range(n):
                    point[j] += limit * inverse[i, j]
            _multiply(rows, point, values)
            for i in range(n):
                values[basis[i]] = -np.inf
            entering, most = -1, 0.0
            for k in range(len(rows)):
                excess = values[k] - limits[k] - tolerances[k]
                if excess > most:
                    entering, most = k, excess
            if entering < 0:
                return SOLVED, steps
            _multiply(inverse, rows[entering], shares)
            least, reach, leaving = 0.0, np.inf, -1
            for i in range(n):
                least = max(least, LEAST_PIVOT * abs(shares[i]))
            for i in range(n):  # Harris's test: of the rows that nearly tie, that with the largest pivot leaves
                if shares[i] > least:
                    reach = min(reach, (multipliers[i] + PERTURBATION / 100) / shares[i])
            for i in range(n):
                if shares[i] > least and multipliers[i] <= reach * shares[i]:
                    leaving, least = i, shares[i]
            if leaving < 0:
                return INFEASIBLE, steps
            step = multipliers[leaving] / shares[leaving]
            for j in range(n):
                inverse[leaving, j] /= shares[leaving]
            for i in range(n):
                if i != leaving:
                    multipliers[i] = max(multipliers[i] - step * shares[i], 0.0)
                    for j in range(n):
                        inverse[i, j] -= shares[i] * inverse[leaving, j]
            basis[leaving], multipliers[leaving] = entering, step
        return UNFINISHED, STEPS_AN_UNKNOWN * n

    return pivot
