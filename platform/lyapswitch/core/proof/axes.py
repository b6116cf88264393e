"""A query in other coordinates, y = Tz, in which a quadratic and its rate of change are both diagonal at the origin.

Boxes along the states suit a stiff system badly. Any regular T gives a query that implies the first, so the choice of T
is no part of the proof.
"""

import itertools

import numpy as np

from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import Expr, affine, substitute
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.coverage import Query
from lyapswitch.core.taylor.tape import Tape

PROBE = 1e-5  # the step of second differences, as a share of the domain


def _curvature(system: System, expr: Expr) -> np.ndarray:
    """A multiple of the Hessian at the origin, for states in shares of the domain."""
    steps, tape, total = np.diag(PROBE * system.domain.scale), Tape([expr]), np.zeros(system.n**2)
    for a, b in itertools.product((1, -1), repeat=2):
        total += a * b * tape(system.points((a * steps[:, None] + b * steps).reshape(-1, system.n)))[:, 0]
    return total.reshape(system.n, system.n)


def principal_axes(system: System, level: Expr, rate: Expr) -> np.ndarray | None:
    """A matrix T that makes both Hessians diagonal; None if that of `level` is not positive definite."""
    try:
        root = np.linalg.inv(np.linalg.cholesky(_curvature(system, level))).T
        return system.domain.scale[:, None] * root @ np.linalg.eigh(root.T @ _curvature(system, rate) @ root)[1]
    except np.linalg.LinAlgError:
        return None


def along(query: Query, system: System, axes: np.ndarray) -> Query | None:
    """The query at y = axes · z, over a cube of z whose image holds its box. None if `axes` is not shown regular.

    For any C, z = Cy + (I − CT)z. So if ‖I − CT‖ < 1/4 in the maximum norm, T is regular and ‖z‖ < 2‖Cy‖.
    """
    n, inverse = system.n, np.linalg.pinv(np.nan_to_num(axes) / system.domain.scale[:, None]) / system.domain.scale
    residual = np.abs(np.eye(n) - inverse @ axes) + (n + 4) * 2.0**-51 * (np.abs(inverse) @ np.abs(axes))
    if not residual.sum(axis=1).max() < 0.25:
        return None
    boxes = query.boxes.copy()
    reach = 2 * (np.abs(inverse) @ np.abs(boxes[:, :, :n]).max(axis=(0, 1))).max()
    boxes[:, 0, :n], boxes[:, 1, :n] = -reach, reach
    y = {i: affine(row, system.y) for i, row in enumerate(axes)}
    quantity, *parts = substitute([query.quantity, *(atom.expr for atom in query.atoms)], y)
    return Query(quantity, tuple(Atom(part, a.relation) for part, a in zip(parts, query.atoms, strict=True)), boxes)
