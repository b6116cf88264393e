"""A query in other coordinates, y = Tz, in which a function and its rate of change are both diagonal at the origin.

Boxes along the states suit a thin level set badly. Any regular T gives a query that implies the first, so the choice
of T is no part of the proof.
"""

import itertools

import numpy as np

from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import Expr, Op, affine, linear_form, substitute, walk
from lyapswitch.core.expressions.planes import is_plane
from lyapswitch.core.model.norm import inverse_residual
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.coverage import Query
from lyapswitch.core.taylor.tape import Tape

PROBE = 1e-5  # the step of second differences, as a share of the domain
WASTE = 2.0  # how many times larger the box round a level set must be along the states than along its own axes
SLANT = 0.05  # about the least angle between two kinks that both get a coordinate
SAMPLES, FULL = 100, 0.6  # a level set with that share of the domain has more the domain's shape than its own


def _curvature(system: System, expr: Expr) -> np.ndarray:
    """Half the Hessian at the origin, for states in shares of the domain."""
    steps, tape, total = np.diag(PROBE * system.domain.scale), Tape([expr]), np.zeros(system.n**2)
    for a, b in itertools.product((1, -1), repeat=2):
        total += a * b * tape(system.points((a * steps[:, None] + b * steps).reshape(-1, system.n)))[:, 0]
    return total.reshape(system.n, system.n) / (8 * PROBE**2)


def _normals(system: System, expr: Expr) -> np.ndarray:
    """A row for each plane on which the expression has a kink."""
    kinks = [node.args[0] for node in walk([expr]) if node.op is Op.ABS]
    rows = [[linear_form(kink)[1].get(y, 0) for y in system.y] for kink in kinks if is_plane(kink, system.n)]
    return np.array(rows, float).reshape(-1, system.n)


def _independent(rows: np.ndarray) -> np.ndarray:
    """Unit vectors along those of the rows that are not nearly combinations of earlier ones."""
    kept = rows[:0]
    for row in rows[rows.any(axis=1)]:
        trial = np.vstack([kept, row / np.linalg.norm(row)])
        kept = trial if np.linalg.matrix_rank(trial, tol=SLANT) == len(trial) else kept
    return kept


def principal_axes(system: System, level: Expr, rate: Expr, held: int | None = None) -> np.ndarray | None:
    """A matrix T that leaves the state `held` as it is, and has a coordinate across each kink of `level`.

    The other coordinates make both Hessians diagonal. None unless the set `level` ≤ 0 is like an ellipsoid round the
    origin, and the states' own axes suit it badly.
    """
    axes, turning = np.eye(system.n), np.flatnonzero(np.arange(system.n) != held)
    block, scale, normals = np.ix_(turning, turning), system.domain.scale[turning], _normals(system, level)
    points = np.vstack([np.zeros(system.n), system.domain.sample(SAMPLES, np.random.default_rng(0))])
    depths = -Tape([level])(system.points(points))[:, 0]
    if not depths[0] > 0 or ((depths > 0).mean() > FULL and not len(normals)):
        return None
    try:
        root = np.linalg.inv(np.linalg.cholesky(_curvature(system, level)[block] / depths[0])).T
        if not (len(normals) or np.prod(np.linalg.norm(root, axis=1) / np.diag(root)) > WASTE):
            return None
        across = _independent(normals[:, turning] * scale @ root)
        rest = np.linalg.qr(across.T, mode="complete")[0][:, len(across) :]
        rest = rest @ np.linalg.eigh(rest.T @ root.T @ _curvature(system, rate)[block] @ root @ rest)[1]
        axes[block] = scale[:, None] * root @ np.linalg.inv(np.vstack([across, rest.T]))
    except np.linalg.LinAlgError:
        return None
    return axes


def along(query: Query, system: System, axes: np.ndarray) -> Query | None:
    """The query at y = axes · z, over a box of z whose image holds its own. None if `axes` is not shown regular.

    For any C, z = Cy + (I − CT)z. So if ‖I − CT‖ < 1/4 in the maximum norm, T is regular and ‖z‖ < 2‖Cy‖. The sides of
    a box domain become constraints, so that a violation is still one of the first query.
    """
    n, scale = system.n, system.domain.scale
    axes = np.nan_to_num(axes)
    sizes = np.abs(axes / scale[:, None]).max(axis=0) + 1e-100
    inverse = np.linalg.pinv(axes / scale[:, None] / sizes) / scale / sizes[:, None]
    residual = inverse_residual(inverse, axes).sum(axis=1)
    if not residual.max() < 0.25:
        return None
    boxes, turned = query.boxes.copy(), np.flatnonzero((axes != np.eye(n)).any(axis=1))
    reach = np.abs(inverse) @ np.abs(boxes[:, :, :n]).max(axis=(0, 1))
    reach = 1.001 * (reach + 2 * reach.max() * residual)
    boxes[:, 0, turned], boxes[:, 1, turned] = -reach[turned], reach[turned]
    y = {i: affine(axes[i], system.y) for i in turned.tolist()}
    walls = [wall for wall in system.domain.walls(system.y) if any(wall.free >> i & 1 for i in y)]
    atoms = [*query.atoms, *map(Atom, walls if system.domain.radius is None else ())]
    quantity, *parts = substitute([query.quantity, *(atom.expr for atom in atoms)], y)
    moved = tuple(Atom(part, atom.relation) for part, atom in zip(parts, atoms, strict=True))
    return Query(quantity, moved, boxes, axes=axes)
