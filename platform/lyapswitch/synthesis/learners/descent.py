"""Levenberg–Marquardt on the squared hinge."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from scipy.linalg import solveh_banded

from lyapswitch.core.deadline import check_time
from lyapswitch.synthesis.learners.examples import Rows
from lyapswitch.synthesis.learners.perceptron import Blocks


def damped_solver(matrix: Blocks, gradient: np.ndarray) -> Callable[[float], np.ndarray]:
    """The solution of (matrix + damping · I) step = gradient, given the damping; NaN if rounding spoils it.

    Only a switch ties two functions together. With neighbours put side by side the matrix is a band, so the cost grows
    with the number of functions and not with its cube.
    """
    count, size = gradient.shape
    order = np.arange(count)
    if count > 2:
        from scipy.sparse import csgraph, csr_array

        ties = np.zeros((count, count))
        for pair in matrix:
            ties[pair] = 1
        order = csgraph.reverse_cuthill_mckee(csr_array(ties), symmetric_mode=True)
    place = np.argsort(order)
    reach = 1 + max((place[f] - place[g] for f, g in matrix), default=0)
    columns = np.zeros((count, size, (reach + 1) * size))  # each from its block on the diagonal down
    for (f, g), block in matrix.items():
        if (below := place[f] - place[g]) >= 0:
            columns[place[g], :, below * size : (below + 1) * size] = block.T
    strides = (columns.strides[0], columns.strides[1] + columns.itemsize, columns.itemsize)
    diagonals = np.lib.stride_tricks.as_strided(columns, (count, size, reach * size), strides)

    def solve(damping: float) -> np.ndarray:
        band = diagonals.copy().reshape(gradient.size, -1).T
        band[0] += damping
        try:
            step = solveh_banded(band, gradient[order].ravel(), overwrite_ab=True, lower=True, check_finite=False)
        except np.linalg.LinAlgError:
            return gradient * np.nan
        return step.reshape(count, size)[place]

    return solve


class Model(Protocol):
    """What is trained. Its rows are `Rows`, or anything else that has `take`."""

    def evaluator(self, rows: Any, /) -> Callable[[np.ndarray], np.ndarray]: ...

    def normal_equations(self, theta: np.ndarray, rows: Any, residuals: np.ndarray, /) -> tuple[Blocks, np.ndarray]: ...


class Descent:
    """Minimises Σ max(0, row + offset)² + ridge · |θ|². Rows within `slack` of zero add their curvature to a step."""

    def __init__(self, model: Model, theta: np.ndarray, slack: float = 0.0) -> None:
        self.model, self.theta, self.slack = model, theta, slack
        self.damping, self.least_damping = 1.0, 1e-9

    def values(self, rows: Rows) -> np.ndarray:
        return self.model.evaluator(rows)(self.theta)

    def run(self, rows: Any, offset: np.ndarray, steps: int, ridge: float, settled: float = 0.01) -> np.ndarray:
        """Take steps until three together gain less than the share `settled`; return the rows' values."""
        evaluate = self.model.evaluator(rows)

        def measure(theta: np.ndarray) -> tuple[np.ndarray, float]:
            values = evaluate(theta)
            return values, np.sum(np.maximum(values + offset, 0) ** 2) + ridge * np.sum(theta**2)

        values, loss = measure(self.theta)
        losses = [loss]
        self.damping = max(min(self.damping, 1.0), self.least_damping)
        for _ in range(steps):
            active = np.flatnonzero(values + offset > -self.slack)
            residuals = np.maximum(values + offset, 0)[active]
            matrix, gradient = self.model.normal_equations(self.theta, rows.take(active), residuals)
            step = damped_solver(matrix, gradient + ridge * self.theta)
            for _ in range(10):
                check_time()
                trial = self.theta - step(self.damping + ridge)
                trial_values, trial_loss = measure(trial)
                if trial_loss < loss:
                    self.theta, values, loss = trial, trial_values, trial_loss
                    self.damping = max(self.damping / 2, self.least_damping)
                    break
                self.damping *= 4
            losses.append(loss)
            if len(losses) > 3 and loss > (1 - settled) * losses[-4]:
                break
        return values
