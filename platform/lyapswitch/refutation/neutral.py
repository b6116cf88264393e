"""Modes whose linearisation decides nothing, or that have none, and which still do not bring the state to x*."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from lyapswitch.arithmetic.tape import Tape, sign_of
from lyapswitch.expressions.calculus import jacobian
from lyapswitch.expressions.conditions import Atom
from lyapswitch.expressions.exact import is_zero
from lyapswitch.expressions.graph import ONE, ZERO, Expr, Op, dot, substitute, total, walk
from lyapswitch.refutation.claim import Claim, Effort, Leg
from lyapswitch.refutation.exploration import FOREVER
from lyapswitch.refutation.growth import rates
from lyapswitch.refutation.tangent import Tangent, floats, times
from lyapswitch.systems.flow import flow_of

PROBE = 1e-4  # the distance from x* at which fields are tried, as a share of the domain


def suspects(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    problem, scale = tangent.problem, tangent.problem.domain.scale
    for name, mode in problem.modes.items():
        matrix = floats(tangent.fields[name]) if name in tangent.fields else np.zeros((problem.n, problem.n))
        if name in tangent.fields and rates(matrix, problem.discrete) < -1e-7 * np.abs(matrix).max():
            continue
        if not (problem.rests(mode.field) and tangent.near(mode.where)):
            continue
        legs, tape = (Leg(name),), Tape(mode.field)
        vectors = np.linalg.eig(matrix)[1].T.real
        plain = np.array(list(itertools.product((0, 1, -1), repeat=problem.n))) if problem.n < 5 else np.eye(problem.n)
        rays = np.vstack([plain, -plain, vectors, -vectors])
        rays = np.unique(rays[rays.any(axis=1)] / np.abs(rays[rays.any(axis=1)]).max(axis=1, keepdims=True), axis=0)
        points = PROBE * scale.min() * rays
        moves = tape(problem.points(points)) - problem.discrete * points
        outward = (moves * points).sum(axis=1) / np.linalg.norm(moves, axis=1) / np.linalg.norm(points, axis=1)
        for ray in rays[outward > 1 - 1e-9].tolist():
            yield Claim("ray", legs, tuple(str(Fraction(part).limit_denominator(10_000)) for part in ray))
        if tangent.all_round(mode.where):
            yield from [Claim("repeller", legs)] * bool((outward > 0).all())
            if name in tangent.fields and (effort.scale > 1 or not _settles(tangent, name, matrix)):
                yield from (Claim(kind, legs) for kind in ("weak instability", "centre"))


def _settles(tangent: Tangent, name: str, matrix: np.ndarray) -> bool:
    """Whether short runs plainly creep toward x* from both sides of the one neutral direction, if there is just one."""
    problem, (values, vectors) = tangent.problem, np.linalg.eig(matrix)
    neutral = values.real >= -1e-7 * np.abs(matrix).max()
    if problem.discrete or neutral.sum() != 1:
        return False
    scale, ray = problem.domain.scale, vectors[:, neutral.argmax()].real
    flow, start = flow_of(problem.modes[name].field, (), tuple(scale)), 10 * PROBE * ray / np.abs(ray / scale).max()
    paths = [flow.advance(way * start, FOREVER, steps=200).rows[:, 1:] @ ray for way in (1, -1)]
    return all(0 < path[-1] / path[len(path) // 2] < 1 - 1e-6 for path in paths)


def confirm_ray(tangent: Tangent, claim: Claim) -> bool:
    """Exact: the field is parallel to the ray all along it, points outward near x*, and the mode may stay on it."""
    problem, mode, r = tangent.problem, tangent.problem.modes[claim.legs[0].mode], tangent.problem.y[0]
    if not claim.point or not problem.rests(mode.field):
        return False
    direction, ray = claim.exact, {i: part * r for i, part in enumerate(claim.exact)}

    def sign(expr: Expr) -> int:
        return sign_of(substitute([tangent.form(expr)], {0: ONE})[0])

    def sure(atom: Atom) -> bool:
        (along,) = substitute([atom.expr], ray)
        return (atom.relation != "==" and sign(along) < 0) or (atom.relation != "<" and is_zero(along))

    move = [part - int(problem.discrete) * ray[i] for i, part in enumerate(substitute(mode.field, ray))]
    speed, length = dot(move, direction), dot(direction, direction)
    parallel = all(is_zero(length * part - speed * axis) for part, axis in zip(move, direction, strict=True))
    return parallel and sign(speed) > 0 and any(all(map(sure, case)) for case in mode.where)


def confirm_repeller(tangent: Tangent, claim: Claim) -> bool:
    """By the verifier: the distance from x* grows at every other point of a small ball."""
    from lyapswitch.obligations.obligation import Obligation
    from lyapswitch.obligations.places import Place
    from lyapswitch.search.dispatch import Dispatcher
    from lyapswitch.search.prover import Prover

    problem, mode = tangent.problem, tangent.problem.modes[claim.legs[0].mode]
    if not (problem.rests(mode.field) and tangent.all_round(mode.where)):
        return False
    gain = dot(mode.field, mode.field) - dot(problem.y, problem.y) if problem.discrete else dot(mode.field, problem.y)
    place = Place(inner=ZERO, outer=problem.domain.inradius * Fraction(1, 10_000))
    return not Prover(problem, Dispatcher(workers=0)).failures([Obligation("growth", mode.name, -gain, place)], 200_000)


def confirm_centre(tangent: Tangent, claim: Claim) -> bool:
    """Exact: x* cannot attract, as the mode keeps a volume, or is linear with an eigenvalue that is not stable."""
    from flint import fmpq_poly

    from lyapswitch.refutation import balls

    problem, name, n = tangent.problem, claim.legs[0].mode, tangent.problem.n
    if not tangent.rests or name not in tangent.free_modes:
        return False
    field, matrix = problem.modes[name].field, tangent.fields[name]
    if field == times(matrix, problem.y) and (exact := balls.rational(matrix)) is not None:
        polynomial = exact.charpoly()
        mirror = fmpq_poly(polynomial.coeffs()[::-1]) if problem.discrete else polynomial(fmpq_poly([0, -1]))
        return polynomial.gcd(mirror).degree() > 0
    if any(node.op is Op.POWER for node in walk(field)):  # the field may not be Lipschitz
        return False
    slopes = jacobian(field, n)
    if problem.discrete:
        volume = slopes[0] if n == 1 else slopes[0] * slopes[3] - slopes[1] * slopes[2]
        return n <= 2 and is_zero(volume * volume - 1)
    divergence = total(slopes[:: n + 1])
    positions = [y + centre for y, centre in zip(problem.y, problem.equilibrium, strict=True)]
    if is_zero(divergence):
        return True
    # Populations keep the volume that is measured in the logarithms of their sizes.
    positive = all(sign_of(centre) > 0 for centre in problem.equilibrium)
    return positive and is_zero(divergence - total(f / x for f, x in zip(field, positions, strict=True)))
