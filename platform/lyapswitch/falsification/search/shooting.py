"""Refining a guess at a periodic motion by Newton's method on the simulator. This proves nothing."""

from collections.abc import Iterator

import numpy as np

from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.taylor.tape import Tape, bounds
from lyapswitch.falsification.confirm.periodic_orbits import Orbit
from lyapswitch.falsification.confirm.tangent import Tangent
from lyapswitch.falsification.confirm.witness_data import Claim, admissible, written

FINE, COARSE = 1e-13, 1e-11  # the simulator's tolerances, for the equations and for their slopes
Lap = tuple[float, float, np.ndarray]  # how far it misses its start, relative to its size; its duration; its start


def shoot(tangent: Tangent, claim: Claim, backward: bool = False) -> Iterator[Claim]:
    """The claim after Newton's method, if that settles on a motion of about the same size that seems to be allowed."""
    orbit, n = Orbit(tangent, claim, backward), tangent.system.n
    if not orbit.finite:
        return
    equations = Tape(orbit.equations())

    def follow(z: np.ndarray, tolerance: float) -> tuple[np.ndarray, list[np.ndarray]]:
        unknowns, durations = orbit.guess + orbit.units * z, orbit.durations.copy()
        durations[orbit.free] = unknowns[n + orbit.grows :]
        return unknowns, orbit.arcs(unknowns[:n], durations, tolerance)

    def residual(z: np.ndarray, tolerance: float) -> np.ndarray:
        unknowns, arcs = follow(z, tolerance)
        return equations(np.concatenate([unknowns, *(arc[-1, 1:] for arc in arcs)])[None])[0]

    z = np.zeros(len(orbit.guess))
    for _ in range(12):
        gap = residual(z, COARSE)
        slopes = np.array([residual(z + 1e-6 * axis, COARSE) - gap for axis in np.eye(len(z))]).T / 1e-6
        if not np.isfinite(slopes).all() or not np.linalg.det(slopes):
            return
        step = np.linalg.solve(slopes, residual(z, FINE))
        aim = np.abs(orbit.start / orbit.size + (z - step)[:n]).max()  # x* itself solves the equations
        z = z - step * min(1.0, 0.2 / np.abs(step).max())
        if not np.abs(z).max() <= 1 or aim < 1e-2 * np.abs(orbit.start / orbit.size).max():
            return
        if np.abs(step).max() < 1e-8:
            unknowns, arcs = follow(z, COARSE)
            legs = tuple(leg._replace(duration=float(arc[-1, 0])) for leg, arc in zip(claim.legs, arcs, strict=True))
            grows_if_it_must = not orbit.grows or unknowns[n] > 1
            if grows_if_it_must and admissible(tangent.system, legs) and _seems_allowed(orbit, arcs):
                yield Claim(claim.kind, legs, written(unknowns[:n]))
            return


def _seems_allowed(orbit: Orbit, arcs: list[np.ndarray]) -> bool:
    system, reach = orbit.system, max(np.linalg.norm(arc[:, 1:], axis=1).max() for arc in arcs)
    if not (orbit.grows or reach > bounds(orbit.tangent.excluded)[1]):
        return False
    for k, arc in enumerate(arcs):
        (where, guard), points = orbit.conditions(k), system.points(arc[:, 1:])
        slack = 1e-7 * max(reach, reach**2)
        if not (satisfied(where, points[1:-1], slack).all() and satisfied(guard, points[-1:], slack).all()):
            return False
    return True


def lap(rows: np.ndarray, scale: np.ndarray) -> Lap | None:
    """The nearest of the first few returns to the plane across the flow at the first row."""
    if len(rows) < 12:
        return None
    offsets = (rows[:, 1:] - rows[0, 1:]) / scale
    heights = offsets @ offsets[1]
    crossings = np.flatnonzero((heights[:-1] < 0) & (heights[1:] >= 0))[:4]
    laps = []
    for k in crossings:
        share = heights[k] / (heights[k] - heights[k + 1])
        miss = np.abs(offsets[k] + share * (offsets[k + 1] - offsets[k])).max() / np.abs(offsets[: k + 1]).max()
        laps.append((float(miss), float(rows[k, 0] + share * (rows[k + 1, 0] - rows[k, 0]) - rows[0, 0]), rows[0, 1:]))
    return next((one for one in laps if one[0] < 0.02), None) or min(laps, key=lambda one: one[0], default=None)
