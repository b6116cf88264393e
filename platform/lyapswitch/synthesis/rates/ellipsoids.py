"""Ellipsoids that a graph's arcs take inside one another."""

from collections.abc import Sequence

import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.core.rates.norms import Ellipsoids
from lyapswitch.synthesis import conic
from lyapswitch.synthesis.large.lmi import FACTORISED, Inequality, Programme, Term
from lyapswitch.synthesis.rates.polytopes import Map

MOST_ENTRIES = 20_000  # in the semidefinite programme, past which a general solver is the slower
JOINS = 150
Link = tuple[int, int, np.ndarray]


def fit(maps: Sequence[Map], count: int, n: int) -> Ellipsoids | None:
    """Forms P with Mᵀ·P·M at the target below P at the source, if some are found. They are still to be checked."""
    links = [(arc.source, arc.target, _discrete(arc)) for arc in maps]
    try:
        if not all(np.abs(matrix).max() < 1e50 for *_, matrix in links):
            return None
        if len(links) == count == 1:
            forms = [_series(links[0][2])]
        elif is_small(links, n):
            forms = by_clarabel(links, count, n)
        elif count * n * (n + 1) // 2 < FACTORISED:
            forms = by_structure(links, count, n)
        else:
            forms = _joins(links, count, n)
        factors = [np.linalg.cholesky(form).T for form in forms]
    except np.linalg.LinAlgError:
        return None
    return Ellipsoids(factors) if np.isfinite(factors).all() else None


def is_small(links: list[Link], n: int) -> bool:
    return len(links) * (n * (n + 1) // 2) ** 2 <= MOST_ENTRIES


def _discrete(arc: Map) -> np.ndarray:
    """For a flow, its Cayley transform, which has the same quadratic Lyapunov functions."""
    if not arc.step:
        return arc.matrix
    scaled, one = arc.matrix / (1.3 * np.linalg.norm(arc.matrix, 2) or 1.0), np.eye(len(arc.matrix))
    return np.linalg.solve(one - scaled, one + scaled)


def _series(matrix: np.ndarray) -> np.ndarray:
    """Σ (Mᵏ)ᵀ·Mᵏ, by doubling."""
    form = np.eye(len(matrix))
    for _ in range(48):
        form, matrix = form + matrix.T @ form @ matrix, matrix @ matrix
    return form


def by_clarabel(links: list[Link], count: int, n: int) -> list[np.ndarray]:
    """The forms of a given total trace that meet the inequalities by the widest margin."""
    from scipy import sparse

    i, j = np.tril_indices(n)
    size, diagonal = len(i), (i == j) * 1.0
    units, nodes = np.zeros((size, n, n)), sparse.eye_array(count, format="csr")
    units[np.arange(size), i, j] = units[np.arange(size), j, i] = np.where(i == j, 1.0, 0.5**0.5)
    rows = [sparse.csc_array(np.append(np.tile(diagonal, count), 0.0)[None])]
    for source, target, matrix in [*links, *((node, node, np.zeros((n, n))) for node in range(count))]:
        image = (matrix.T @ units @ matrix).reshape(size, -1) @ units.reshape(size, -1).T
        parts = sparse.kron(nodes[[target]], image.T) - sparse.kron(nodes[[source]], sparse.eye_array(size))
        rows.append(sparse.hstack([parts, diagonal[:, None]]))
    whole = sparse.vstack(rows, format="csc")
    cost, limits = np.append(np.zeros(count * size), -1.0), np.append(count * n, np.zeros(whole.shape[0] - 1))
    _, x = conic.minimise(cost, whole, limits, zero=1, semidefinite=[n] * (len(rows) - 1), tolerance=1e-11)
    return list(np.tensordot(x[:-1].reshape(count, size), units, 1))


def by_structure(links: list[Link], count: int, n: int) -> list[np.ndarray]:
    """The same inequalities, by the method that uses their Kronecker structure. The forms are zero if it finds none."""
    one = np.eye(n)
    inequalities = []
    for k in range(count):  # 0 ≺ P ≺ I
        inequalities += [Inequality.of([Term(k, one / 2, one)]), Inequality.of([Term(k, -one / 2, one)], 1.0)]
    for source, target, matrix in links:
        change = np.linalg.norm(matrix - one, 2) if source == target else 1.0
        size = np.clip(change, 1e-6, 1.0)  # a short step changes a form little
        terms = [Term(source, one / 2 / size, one), Term(target, -matrix.T / 2 / size, matrix.T)]
        inequalities.append(Inequality.of(terms))
    programme = Programme(inequalities, n, count, 0)
    start = programme.point([one / 2] * count, np.zeros(0))
    found = programme.feasible(start, 1e-7)
    return list(programme.unpack(0 * start if found is None else found)[0])


def _joins(links: list[Link], count: int, n: int) -> list[np.ndarray]:
    """For many states: raise each form to its least upper bound with each image, until none sticks out."""
    forms = [np.eye(n) for _ in range(count)]
    for _ in range(JOINS):
        raised = False
        for source, target, matrix in links:
            check_time()
            factor = np.linalg.cholesky(forms[source])
            moved = np.linalg.solve(factor, matrix.T)
            values, vectors = np.linalg.eigh(moved @ forms[target] @ moved.T)
            if values[-1] > 1 - 1e-9:
                frame, raised = factor @ vectors, True
                forms[source] = frame * np.maximum(1.002 * values, 1.0) @ frame.T
        if not raised:
            break
    return forms
