"""Modes whose linearisation decides nothing, or that have none, and which still do not bring the state to x*."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from lyapswitch.arithmetic.tape import Tape, bounds
from lyapswitch.expressions.calculus import derivative, jacobian
from lyapswitch.expressions.conditions import Atom
from lyapswitch.expressions.exact import is_zero
from lyapswitch.expressions.graph import ONE, ZERO, Expr, Op, dot, substitute, total, walk
from lyapswitch.refutation.claim import Claim, Effort, Leg
from lyapswitch.refutation.growth import rates
from lyapswitch.refutation.tangent import Matrix, Tangent, floats, times

PROBE = 1e-4  # the distance from x* at which fields are tried, as a share of the domain
MAX_DEGREE, MAX_MONOMIALS = 8, 500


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
            yield from (Claim(kind, legs) for kind in ("weak instability", "centre") if name in tangent.fields)


def confirm_ray(tangent: Tangent, claim: Claim) -> bool:
    """Exact: the field is parallel to the ray all along it, points outward near x*, and the mode may stay on it."""
    problem, mode, r = tangent.problem, tangent.problem.modes[claim.legs[0].mode], tangent.problem.y[0]
    if not claim.point or not problem.rests(mode.field):
        return False
    direction, ray = claim.exact, {i: part * r for i, part in enumerate(claim.exact)}

    def sign(expr: Expr) -> int:
        low, high = bounds(substitute([tangent.form(expr)], {0: ONE})[0])
        return int(low > 0) - int(high < 0)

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


def _rational(matrix: Matrix) -> Any:
    from flint import fmpq, fmpq_mat

    values = [entry.rational for row in matrix for entry in row]
    exact = [fmpq(value.numerator, value.denominator) for value in values if value is not None]
    return fmpq_mat(len(matrix), len(matrix), exact) if len(exact) == len(values) else None


def confirm_centre(tangent: Tangent, claim: Claim) -> bool:
    """Exact: the mode keeps a volume, or is linear with an eigenvalue on the edge of stability. So x* does not attract."""
    from flint import fmpq_poly

    problem, name, n = tangent.problem, claim.legs[0].mode, tangent.problem.n
    if not tangent.rests or name not in tangent.free_modes:
        return False
    field, matrix = problem.modes[name].field, tangent.fields[name]
    if field == times(matrix, problem.y) and (exact := _rational(matrix)) is not None:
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
    positive = all(bounds(centre)[0] > 0 for centre in problem.equilibrium)
    return positive and is_zero(divergence - total(f / x for f, x in zip(field, positions, strict=True)))


def confirm_weak_instability(tangent: Tangent, claim: Claim) -> bool:
    """Exact: the first Lyapunov coefficient that is not zero shows growth on the centre manifold.

    With one neutral eigenvalue or pair, and the rest stable, the linearisation keeps one linear or quadratic form Q.
    Degree by degree, W = Q + … is chosen so that its change along the mode is c·Q^k and terms of higher order.
    """
    from flint import fmpq, fmpq_mat, fmpq_mpoly_ctx

    from lyapswitch.refutation import balls

    problem, name, n = tangent.problem, claim.legs[0].mode, tangent.problem.n
    field = problem.modes[name].field
    if name not in tangent.free_modes or (matrix := _rational(tangent.fields[name])) is None:
        return False
    if any(node.op in (Op.ABS, Op.POWER) and problem.rests(node.args) for node in walk(field)):
        return False
    with balls.precision():
        roots = [root for root, count in matrix.charpoly().complex_roots() for _ in range(count)]
        neutral = [root for root in roots if not (abs(root) < 1 if problem.discrete else root.real < 0)]
        if not (len(neutral) == 1 or (len(neutral) == 2 and neutral[0].imag * neutral[1].imag < 0)):
            return False
    ring = fmpq_mpoly_ctx.get(("y", n))
    y, zero = ring.gens(), ring.constant(0)
    linear = [sum((matrix[i, j] * y[j] for j in range(n)), zero) for i in range(n)]

    def change(function: Any, image: list[Any]) -> Any:
        if problem.discrete:
            return function.compose(*image) - function
        return sum((function.derivative(i) * part for i, part in enumerate(image)), zero)

    series, function, kept, order = [zero] * n, zero, None, 0
    partials: dict[tuple[int, ...], list[Expr]] = {(): list(field)}
    for degree in range(1, MAX_DEGREE + 1):
        indices = list(itertools.combinations_with_replacement(range(n), degree))
        if len(indices) > MAX_MONOMIALS or (problem.discrete and degree > 6):
            return False
        powers = [tuple(map(index.count, range(n))) for index in indices]
        basis = [ring.from_dict({power: 1}) for power in powers]
        for index, power, monomial in zip(indices, powers, basis, strict=True):
            partials[index] = derivative(partials[index[:-1]], {index[-1]: ONE})
            for i, part in enumerate(partials[index]):
                if (value := problem.expansion.origin(part).rational) is None:
                    return False
                series[i] += monomial * fmpq(value.numerator, value.denominator * math.prod(map(math.factorial, power)))
        # Solve change(Σ w·monomial) − c·Q^k = −(what the lower degrees leave), by reducing the augmented matrix.
        resonant = [kept ** (degree // order)] if kept is not None and degree % order == 0 else []
        columns = [change(monomial, linear) for monomial in basis] + resonant + [change(function, series)]
        terms = [column.to_dict() for column in columns]
        reduced, rank = fmpq_mat([[column.get(power, 0) for column in terms] for power in powers]).rref()
        pivots = {next(j for j, entry in enumerate(row) if entry): row for row in reduced.tolist()[:rank]}
        if len(columns) - 1 in pivots or (resonant and len(basis) not in pivots):
            return False
        if kept is None and rank < len(basis):
            (spare,) = set(range(len(basis))) - pivots.keys()
            kept, order = basis[spare] - sum((row[spare] * basis[j] for j, row in pivots.items()), zero), degree
            function = kept = kept * (
                -1 if order == 2 and sum(kept.derivative(i).derivative(i) for i in range(n))(*[0] * n) < 0 else 1
            )
        elif kept is None and degree == 2:
            return False
        elif resonant and (coefficient := pivots[len(basis)][-1]):
            return coefficient > 0 or (order == 1 and degree % 2 == 0)
        else:
            function -= sum((row[-1] * basis[j] for j, row in pivots.items() if j < len(basis)), zero)
    return False
