"""Modes whose linearisation decides nothing, or that have none, and which still do not bring the state to x*."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, dot, substitute, total, walk
from lyapswitch.core.taylor.tape import Tape, sign_of
from lyapswitch.falsification.claim import Claim, Effort, Leg
from lyapswitch.falsification.exploration import FOREVER
from lyapswitch.falsification.growth import rates
from lyapswitch.falsification.tangent import Tangent, floats, times
from lyapswitch.simulation.flow import flow_of

PROBE = 1e-4  # the distance from x* at which fields are tried, as a share of the domain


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
            yield from [Claim("repeller", legs)] * bool((outward > 0).all())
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


def confirm_ray(tangent: Tangent, claim: Claim) -> bool:
    """Exact: the field is parallel to the ray all along it, points outward near x*, and the mode may stay on it."""
    system, mode, r = tangent.system, tangent.system.modes[claim.legs[0].mode], tangent.system.y[0]
    if not claim.point or not system.rests(mode.field):
        return False
    direction, ray = claim.exact, {i: part * r for i, part in enumerate(claim.exact)}

    def sign(expr: Expr) -> int:
        return sign_of(substitute([tangent.form(expr)], {0: ONE})[0])

    def sure(atom: Atom) -> bool:
        (along,) = substitute([atom.expr], ray)
        return (atom.relation != "==" and sign(along) < 0) or (atom.relation != "<" and is_zero(along))

    move = [part - int(system.discrete) * ray[i] for i, part in enumerate(substitute(mode.field, ray))]
    speed, length = dot(move, direction), dot(direction, direction)
    parallel = all(is_zero(length * part - speed * axis) for part, axis in zip(move, direction, strict=True))
    return parallel and sign(speed) > 0 and any(all(map(sure, case)) for case in mode.where)


def confirm_repeller(tangent: Tangent, claim: Claim) -> bool:
    """By the verifier: the distance from x* grows at every other point of a small ball."""
    from lyapswitch.core.model.sets import ClosedSet
    from lyapswitch.core.proof.conditions import Obligation
    from lyapswitch.core.proof.prover import Prover
    from lyapswitch.core.proof.searcher import LocalSearcher

    system, mode = tangent.system, tangent.system.modes[claim.legs[0].mode]
    if not (system.rests(mode.field) and tangent.all_round(mode.where)):
        return False
    gain = dot(mode.field, mode.field) - dot(system.y, system.y) if system.discrete else dot(mode.field, system.y)
    place = ClosedSet(inner=ZERO, outer=system.domain.inradius * Fraction(1, 10_000))
    return not Prover(system, LocalSearcher()).failures([Obligation("growth", mode.name, -gain, place)], 200_000)


def confirm_centre(tangent: Tangent, claim: Claim) -> bool:
    """Exact: x* cannot attract, as the mode keeps a volume, or is linear with an eigenvalue that is not stable."""
    from flint import fmpq_poly

    from lyapswitch.falsification import balls

    system, name, n = tangent.system, claim.legs[0].mode, tangent.system.n
    if not tangent.rests or name not in tangent.free_modes:
        return False
    field, matrix = system.modes[name].field, tangent.fields[name]
    if field == times(matrix, system.y) and (exact := balls.rational(matrix)) is not None:
        polynomial = exact.charpoly()
        mirror = fmpq_poly(polynomial.coeffs()[::-1]) if system.discrete else polynomial(fmpq_poly([0, -1]))
        return polynomial.gcd(mirror).degree() > 0
    if any(node.op is Op.POWER for node in walk(field)):  # the field may not be Lipschitz
        return False
    slopes = jacobian(field, n)
    if system.discrete:
        volume = slopes[0] if n == 1 else slopes[0] * slopes[3] - slopes[1] * slopes[2]
        return n <= 2 and is_zero(volume * volume - 1)
    divergence = total(slopes[:: n + 1])
    positions = [y + centre for y, centre in zip(system.y, system.origin, strict=True)]
    if is_zero(divergence):
        return True
    # Populations keep the volume that is measured in the logarithms of their sizes.
    positive = all(sign_of(centre) > 0 for centre in system.origin)
    return positive and is_zero(divergence - total(f / x for f, x in zip(field, positions, strict=True)))
