"""The deadzones that a maximum of quadratics reads, found from the system's own saturations."""

from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.graph import Expr, Op, linear_form, walk
from lyapswitch.core.expressions.planes import is_plane
from lyapswitch.core.model.system import System
from lyapswitch.synthesis.learners.sampling import norms

MOST_ZONES = 2  # each one triples the cases of a proof
FARTHEST = 5.0  # kinks are ignored beyond so many times the region's radius


def deadzones(system: System, basis: np.ndarray) -> np.ndarray:
    """Rows as a `Maximum` has them, for the kinks on planes that pass nearest the origin, and not through it.

    Distances are those of z = basis · y. Parallel planes on either side of the origin make one deadzone.
    """
    edges: dict[Expr, list[Fraction]] = {}
    for argument in (node.args[0] for node in walk(system.motions) if node.op is Op.ABS):
        if is_plane(argument, system.n) and (constant := system.expansion.origin(argument).rational):
            terms = linear_form(argument)[1]
            lead = next(terms[y] for y in system.y if y in terms)
            edges.setdefault((argument - constant) / lead, []).append(-constant / lead)
    rows = []
    for signal, values in edges.items():
        weights = np.array([linear_form(signal)[1].get(y, 0) for y in system.y], float)
        far = 4 * np.abs(weights) @ system.domain.scale
        low, high = max([-far, *(v for v in values if v < 0)]), min([far, *(v for v in values if v > 0)])
        rows.append([*weights, low, high])
    zones = np.array(rows, float).reshape(-1, system.n + 2)
    distances = np.abs(zones[:, -2:]).min(axis=1) / reaches(zones, basis)
    return zones[np.argsort(distances)[: min(MOST_ZONES, (distances < FARTHEST).sum())]]


def reaches(zones: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """How large each signal gets on the unit ball of z."""
    return norms(zones[:, :-2] @ np.linalg.inv(basis))
