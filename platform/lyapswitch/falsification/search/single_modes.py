"""Looking for a mode that is unstable on its own: by its linearisation or, if that is neutral, by its other terms."""

import itertools
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from lyapswitch.core.taylor.tape import Tape
from lyapswitch.falsification.confirm.tangent import Tangent, floats
from lyapswitch.falsification.confirm.witness_data import Claim, Leg
from lyapswitch.falsification.search.effort import Effort
from lyapswitch.falsification.search.exploration import FOREVER
from lyapswitch.simulation.flow import flow_of

PROBE = 1e-4  # the distance from x* at which fields are tried, as a share of the domain


def rates(matrices: np.ndarray, discrete: bool) -> np.ndarray:
    """How far the eigenvalues of each matrix reach past the edge of stability."""
    values = np.linalg.eigvals(np.nan_to_num(matrices, posinf=0.0, neginf=0.0))
    return np.abs(values).max(axis=-1) - 1 if discrete else values.real.max(axis=-1)


def linearisations(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    for name in tangent.free_modes:
        if rates(floats(tangent.fields[name]), tangent.system.discrete) > 0:
            yield Claim("linearisation", (Leg(name),))


def suspects(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    system, scale = tangent.system, tangent.system.domain.scale
    for name, mode in system.modes.items():
        matrix = floats(tangent.fields[name]) if name in tangent.fields else np.zeros((system.n, system.n))
        if name in tangent.fields and rates(matrix, system.discrete) < -1e-7 * np.abs(matrix).max():
            continue
        if not (system.rests(mode.field) and tangent.near(mode.where)):
            continue
        legs, tape = (Leg(name),), Tape(mode.field)
        vectors = np.linalg.eig(matrix)[1].T.real
        plain = np.array(list(itertools.product((0, 1, -1), repeat=system.n))) if system.n < 5 else np.eye(system.n)
        rays = np.vstack([plain, -plain, vectors, -vectors])
        rays = np.unique(rays[rays.any(axis=1)] / np.abs(rays[rays.any(axis=1)]).max(axis=1, keepdims=True), axis=0)
        points = PROBE * scale.min() * rays
        moves = tape(system.points(points)) - system.discrete * points
        outward = (moves * points).sum(axis=1) / np.linalg.norm(moves, axis=1) / np.linalg.norm(points, axis=1)
        for ray in rays[outward > 1 - 1e-9].tolist():
            yield Claim("ray", legs, tuple(str(Fraction(part).limit_denominator(10_000)) for part in ray))
        if tangent.all_round(mode.where):
            if (outward > 0).all():
                yield Claim("repeller", legs)
            if name in tangent.fields and (effort.scale > 1 or not _settles(tangent, name, matrix)):
                yield from (Claim(kind, legs) for kind in ("weak instability", "centre"))


def _settles(tangent: Tangent, name: str, matrix: np.ndarray) -> bool:
    """Whether short runs plainly creep toward x* from both sides of the one neutral direction, if there is just one."""
    system, (values, vectors) = tangent.system, np.linalg.eig(matrix)
    neutral = values.real >= -1e-7 * np.abs(matrix).max()
    if system.discrete or neutral.sum() != 1:
        return False
    scale, ray = system.domain.scale, vectors[:, neutral.argmax()].real
    flow, start = flow_of(system.modes[name].field, (), tuple(scale)), 10 * PROBE * ray / np.abs(ray / scale).max()
    paths = [flow.advance(way * start, FOREVER, steps=200).rows[:, 1:] @ ray for way in (1, -1)]
    return all(0 < path[-1] / path[len(path) // 2] < 1 - 1e-6 for path in paths)
