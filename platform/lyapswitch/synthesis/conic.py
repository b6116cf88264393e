"""Conic programmes, by Clarabel. It is imported at the first call, since most small problems never need it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lyapswitch.core.deadline import check_time


def minimise(
    cost: np.ndarray,
    matrix: Any,
    limits: np.ndarray,
    *,
    zero: int = 0,
    nonnegative: int = 0,
    semidefinite: Sequence[int] = (),
    ridge: np.ndarray | None = None,
    tolerance: float = 1e-8,
    seconds: float = np.inf,
    **options: Any,
) -> tuple[str, np.ndarray]:
    """Minimise cost · x + ½ Σ ridge · x², with limits − matrix · x in a product of cones.

    Args:
        matrix: sparse. Its rows are those of each cone in turn.
        zero, nonnegative: the numbers of equations and of inequalities.
        semidefinite: the order of each matrix that must be positive semidefinite, given by its scaled triangle.
        seconds: a time limit, which the run's own may shorten.
        options: Clarabel's other settings.

    Returns:
        Clarabel's status, and its last x.
    """
    import clarabel
    from scipy import sparse

    settings = clarabel.DefaultSettings()
    options |= dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tolerance)
    options |= {"verbose": False, "max_threads": 1, "time_limit": min(check_time(), seconds)}
    for name, value in options.items():
        setattr(settings, name, value)
    cones = [clarabel.ZeroConeT(zero), clarabel.NonnegativeConeT(nonnegative)]
    cones += map(clarabel.PSDTriangleConeT, semidefinite)
    squares = sparse.csc_array((len(cost),) * 2) if ridge is None else sparse.diags_array(ridge, format="csc")
    answer = clarabel.DefaultSolver(squares, cost, sparse.csc_array(matrix), limits, cones, settings).solve()
    return str(answer.status), np.array(answer.x)
