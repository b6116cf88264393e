"""The norms of many points in one polytope, by a simplex method that runs on all of them at once."""

import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.core.rates.norms import Combination

MANY = 100  # vertices in a plane, past which sorting them is faster
MOST_PRICES = 400_000  # points times vertices, in one batch


def solid_first(vertices: np.ndarray) -> np.ndarray:
    """An order of the rows that starts with a well-conditioned basis."""
    rest, chosen = vertices.copy(), list[int]()
    for _ in range(vertices.shape[1]):
        lengths = np.linalg.norm(rest, axis=1)
        lengths[chosen] = -1.0
        chosen.append(int(lengths.argmax()))
        unit = rest[chosen[-1]] / lengths.max()
        rest -= np.outer(rest @ unit.conj(), unit)
    return np.append(chosen, np.delete(np.arange(len(vertices)), chosen))


def inside(vertices: np.ndarray, points: np.ndarray, limit: np.ndarray | float) -> tuple[np.ndarray, Combination]:
    """Which points are combinations of the vertices and their conjugates with Σ|weight| ≤ limit, and how."""
    if vertices.shape[1] == 2 and not np.iscomplexobj(vertices) and len(vertices) > MANY:
        planar = _by_angle(vertices, points)
        return np.abs(planar.weights).sum(axis=1) <= limit, planar
    limits, start = np.broadcast_to(limit, len(points)), solid_first(vertices)[: vertices.shape[1]]
    columns = np.vstack([vertices, vertices.conj()]) if np.iscomplexobj(vertices) else vertices
    size = max(16, min(MOST_PRICES // len(columns), MOST_PRICES // vertices.shape[1] ** 2))
    batches = [slice(k, k + size) for k in range(0, max(len(points), 1), size)]
    found = [_simplex(columns, start, points[batch], limits[batch]) for batch in batches]
    indices, weights = map(np.concatenate, zip(*found, strict=True))
    return np.abs(weights).sum(axis=1) <= limits, Combination(indices, weights)


def _by_angle(vertices: np.ndarray, points: np.ndarray) -> Combination:
    """In a plane, each point is a combination of the two ends of the side that its ray meets."""
    check_time()
    both = np.vstack([vertices, -vertices])
    angles = np.arctan2(both[:, 1], both[:, 0])
    order = np.argsort(angles)
    order = np.roll(order, -np.linalg.norm(both[order], axis=1).argmax()).tolist()
    (x, y), hull = both.T.tolist(), list[int]()
    for c in [*order, order[0]]:  # Graham's scan, from a point that is surely a corner
        while len(hull) > 1 and (x[b := hull[-1]] - x[a := hull[-2]]) * (y[c] - y[b]) <= (y[b] - y[a]) * (x[c] - x[b]):
            hull.pop()
        hull.append(c)
    corners = np.array(hull[:-1])[np.argsort(angles[hull[:-1]])]
    after = np.searchsorted(angles[corners], np.arctan2(points[:, 1], points[:, 0]))
    ends = corners[np.column_stack([after - 1, after % len(corners)])]
    weights = np.linalg.solve(both[ends].transpose(0, 2, 1), points[:, :, None])[:, :, 0]
    return Combination(ends % len(vertices), np.where(ends < len(vertices), weights, -weights))


def _real(rows: np.ndarray) -> np.ndarray:
    return np.concatenate([rows.real, rows.imag], axis=-1) if np.iscomplexobj(rows) else rows


def _simplex(columns: np.ndarray, start: np.ndarray, points: np.ndarray, limits: np.ndarray) -> Combination:
    """Minimise Σx over x ≥ 0 with Σ x·phase·column = point, until that is known to be under the limit or over it.

    The phases are signs, or complex numbers of size 1. Any basis is feasible once its signs are chosen.
    """
    n, imaginary, goals = len(start), np.iscomplexobj(columns), _real(points)
    first, turns = (np.tile(start, 2), np.repeat([1, 1j], n)) if imaginary else (start, np.ones(n))
    inverse = np.linalg.inv(_real(turns[:, None] * columns[first]).T)
    signs = np.where(goals @ inverse.T < 0, -1.0, 1.0)
    indices, phases, inverses = np.tile(first, (len(points), 1)), signs * turns, signs[:, :, None] * inverse
    active, lengths = np.arange(len(points)), np.linalg.norm(columns, axis=1) + 1e-300
    for step in range(40 + (40 if imaginary else 10) * n):
        check_time()
        x, duals = np.einsum("kij,kj->ki", inverses, goals[active]), inverses.sum(axis=1)
        duals = duals[:, :n] + 1j * duals[:, n:] if imaginary else duals
        prices, rows, cost = duals.conj() @ columns.T, np.arange(len(active)), np.abs(x).sum(axis=1)
        entering = np.abs(prices).argmax(axis=1)
        price = prices[rows, entering]
        going = (limits[active] < cost) & (cost <= limits[active] * np.abs(price)) & (np.abs(price) > 1 + 1e-14)
        if not step:  # a point on the ray of a vertex is settled by that vertex, which pricing is slow to find
            overlaps = points.conj() @ (columns / lengths[:, None]).T
            nearest = np.abs(overlaps).argmax(axis=1)
            parallel = np.abs(overlaps[rows, nearest]) > (1 - 1e-13) * np.linalg.norm(points, axis=1)
            entering, price = np.where(parallel, nearest, entering), np.where(parallel, overlaps[rows, nearest], price)
        if not going.any():
            break
        active, inverses, x, entering, price = (part[going] for part in (active, inverses, x, entering, price))
        phase, rows = price.conj() / np.abs(price), np.arange(len(active))
        direction = np.einsum("kij,kj->ki", inverses, _real(phase[:, None] * columns[entering]))
        usable = direction > 1e-10 * np.abs(direction).max(axis=1, keepdims=True)
        ratios = np.divide(np.maximum(x, 0) + 1e-15, direction, out=np.full_like(x, np.inf), where=usable)
        leaving = ratios.argmin(axis=1)
        pivot = inverses[rows, leaving] / direction[rows, leaving, None]
        inverses -= direction[:, :, None] * pivot[:, None, :]
        inverses[rows, leaving], indices[active, leaving], phases[active, leaving] = pivot, entering, phase
    bases = _real(phases[:, :, None] * columns[indices]).transpose(0, 2, 1)
    bad = ~np.isfinite(np.linalg.slogdet(np.nan_to_num(bases))[1])
    bases[bad] = np.eye(bases.shape[1])
    x = np.linalg.solve(bases, goals[:, :, None])[:, :, 0]
    return Combination(indices, np.where(bad[:, None], np.inf, x * phases))
