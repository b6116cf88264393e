"""Linear programmes with far more rows than unknowns, by HiGHS on the rows that matter."""

import highspy
import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.synthesis.learners.learner import SolverError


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
