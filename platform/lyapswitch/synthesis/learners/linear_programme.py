"""Linear programmes with far more rows than unknowns, by HiGHS on the rows that matter."""

import highspy
import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.synthesis.learners.learner import SolverError

MOST_ROUNDS = 60
TOLERANCE = 1e-6


def new_solver() -> highspy.Highs:
    solver = highspy.Highs()
    # HiGHS has one pool of threads a process, and refuses to run if asked for another number of them.
    for option, value in (("output_flag", False), ("presolve", "off"), ("solver", "simplex"), ("parallel", "off")):
        solver.setOptionValue(option, value)
    return solver


def add_rows(solver: highspy.Highs, matrix: np.ndarray, low: np.ndarray | float, high: np.ndarray | float) -> None:
    rows, columns = np.nonzero(np.abs(matrix) > 1e-9)
    starts, count = np.searchsorted(rows, np.arange(len(matrix))), len(matrix)
    solver.addRows(count, np.full(count, low), np.full(count, high), len(rows), starts, columns, matrix[rows, columns])


def is_feasible(solver: highspy.Highs) -> bool:
    """Solve. Raises SolverError unless that ends with the optimum or with a proof that there is no solution."""
    solver.setOptionValue("time_limit", solver.getRunTime() + min(check_time(), 30.0))
    solver.run()
    if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        solver.clearSolver()  # the warm start may be what went wrong
        solver.run()
    if (status := solver.getModelStatus()) not in (
        highspy.HighsModelStatus.kOptimal,
        highspy.HighsModelStatus.kInfeasible,
    ):
        check_time()
        raise SolverError(f"HiGHS ended with the status '{solver.modelStatusToString(status)}'")
    return status == highspy.HighsModelStatus.kOptimal


def minimise(
    cost: np.ndarray, matrix: np.ndarray, high: np.ndarray, largest: float, first: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The x of least cost with matrix · x ≤ high and no entry over `largest` in size, and the rows that bind; or None.

    It starts with the rows `first`, and adds others as they are violated.
    """
    solver, size = new_solver(), len(cost)
    solver.addVars(size, np.full(size, -largest), np.full(size, largest))
    solver.changeColsCost(size, np.arange(size), cost)
    lengths = np.abs(matrix).max(axis=1).clip(1.0)
    rows, used = first, np.zeros(len(matrix), bool)
    for _ in range(MOST_ROUNDS):
        add_rows(solver, matrix[rows] / np.sqrt(lengths[rows, None]), -np.inf, high[rows] / np.sqrt(lengths[rows]))
        used[rows] = True
        if not is_feasible(solver):
            return None
        solution = np.array(solver.getSolution().col_value)
        excess = (matrix @ solution - high) / np.sqrt(lengths)
        if not len(violated := np.flatnonzero((excess > TOLERANCE) & ~used)):
            return solution, np.argsort(-excess)[: 2 * size]
        rows = np.union1d(violated[:: 1 + len(violated) // (2 * size)], violated[excess[violated].argmax()])
    raise SolverError("the linear programme did not settle")
