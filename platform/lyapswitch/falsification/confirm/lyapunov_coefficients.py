"""Lyapunov coefficients, in exact arithmetic: do the higher terms of a neutral mode drive the state away from x*?

With one neutral eigenvalue or pair, and the rest stable, the linearisation keeps one linear or quadratic form Q. Degree
by degree, W = Q + … is chosen so that its change along the mode is c·Q^k and terms of higher order. On the centre
manifold W measures the distance from x*, so the first c that is not zero decides.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from flint import fmpq, fmpq_mat, fmpq_mpoly_ctx

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.graph import ONE, Expr, Op, Vector, walk
from lyapswitch.core.model.system import System
from lyapswitch.falsification.confirm import balls
from lyapswitch.falsification.confirm.boundaries import exactly
from lyapswitch.falsification.confirm.tangent import Tangent
from lyapswitch.falsification.confirm.witness_data import Claim

MAX_DEGREE, MAX_UNKNOWNS, MAX_TERMS = 8, 500, 200_000
Polynomial = Any


def confirm(tangent: Tangent, claim: Claim) -> bool:
    system, name = tangent.system, claim.legs[0].mode
    field = system.modes[name].field
    if name not in tangent.free_modes or (matrix := balls.rational(tangent.fields[name])) is None:
        return False
    if any(node.op in (Op.ABS, Op.POWER) and system.rests(node.args) for node in walk(field)):
        return False
    with balls.precision():
        counted: Any = matrix.charpoly().complex_roots()
        roots = [root for root, count in counted for _ in range(count)]
        neutral = [root for root in roots if not (abs(root) < 1 if system.discrete else root.real < 0)]
        simple = len(neutral) == 1 or (len(neutral) == 2 and neutral[0].imag * neutral[1].imag < 0)
    return simple and _grows(tangent, field)


def _taylor(system: System, field: Vector) -> Iterator[tuple[list[Polynomial], list[Polynomial]]]:
    """For each degree from 1, its monomials and the field's Taylor polynomials, while those are rational and small."""
    n, ring = system.n, fmpq_mpoly_ctx.get(("y", system.n))
    series: list[Polynomial] = [ring.constant(0)] * n
    partials: dict[tuple[int, ...], list[Expr]] = {(): list(field)}
    for degree in range(1, MAX_DEGREE + 1):
        if math.comb(n + degree - 1, degree) > MAX_UNKNOWNS:
            return
        if system.discrete and math.comb(n + degree * (degree - 1), n) > MAX_TERMS:
            return
        monomials = []
        for index in itertools.combinations_with_replacement(range(n), degree):
            power = tuple(map(index.count, range(n)))
            monomials.append(ring.from_dict({power: 1}))
            partials[index] = derivative(partials[index[:-1]], {index[-1]: ONE})
            for i, part in enumerate(partials[index]):
                if (value := system.expansion.origin(part).rational) is None:
                    return
                weight = fmpq(value.numerator, value.denominator * math.prod(map(math.factorial, power)))
                series[i] = series[i] + weight * monomials[-1]
        yield monomials, list(series)


def _positive_in_domain(tangent: Tangent, form: Polynomial) -> bool:
    """Whether the linear form is positive in some direction along which the domain reaches from x*."""
    n = tangent.system.n
    slopes = [form.derivative(i)[(0,) * n] for i in range(n)]
    axes = (tuple((ONE if slopes[i] > 0 else -ONE) * int(j == i) for j in range(n)) for i in range(n) if slopes[i])
    return any(exactly(tangent.inward, axis) for axis in axes)


def _grows(tangent: Tangent, field: Vector) -> bool:
    system = tangent.system

    def change(function: Polynomial, image: list[Polynomial]) -> Polynomial:
        if system.discrete:
            return function.compose(*image) - function
        return sum(function.derivative(i) * part for i, part in enumerate(image))

    kept: Polynomial = None
    for degree, (basis, series) in enumerate(_taylor(system, field), 1):
        if degree == 1:
            linear, function, order = series, 0 * basis[0], 0
        # Solve change(Σ w·monomial) + c·Q^k = what the lower degrees leave, by reducing the augmented matrix.
        resonant = [kept ** (degree // order)] if order and degree % order == 0 else []
        columns = [*(change(monomial, linear) for monomial in basis), *resonant, change(function, series)]
        reduced, rank = fmpq_mat([[column[monomial.monoms()[0]] for column in columns] for monomial in basis]).rref()
        pivots = {next(j for j, entry in enumerate(row) if entry): row for row in reduced.tolist()[:rank]}
        if len(columns) - 1 in pivots or (resonant and len(basis) not in pivots):
            return False
        if not order and rank == len(basis) - 1:
            (spare,) = set(range(len(basis))) - pivots.keys()
            kept, order = basis[spare] - sum(row[spare] * basis[j] for j, row in pivots.items()), degree
            trace = sum(kept.derivative(i).derivative(i)[(0,) * system.n] for i in range(system.n))
            function = kept = -kept if trace < 0 else kept
        elif not order and (degree == 2 or rank < len(basis)):
            return False
        elif resonant and (coefficient := pivots[len(basis)][-1]):
            if order == 1 and degree % 2 == 0:  # it escapes on one side only
                return _positive_in_domain(tangent, coefficient * kept)
            return bool(coefficient > 0)
        else:
            function = function - sum(row[-1] * basis[j] for j, row in pivots.items() if j < len(basis))
    return False
