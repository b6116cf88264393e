"""Fences from conserved quantities. No learned barrier can stand in for one, since it must fall strictly."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.graph import ONE, Expr, number, substitute
from lyapswitch.core.functions.offset import Offset
from lyapswitch.core.functions.polynomial import Polynomial
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.barriers import Scope
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.synthesis.learners.features import monomial_powers
from lyapswitch.synthesis.safety.completion import Completion

MOST_STATES, MOST_QUANTITIES = 6, 4
ALLOWANCES = (1e-4, 3e-3, 5e-2)  # beyond the initial set, as shares of the quantity's range over the domain


def _changes(system: System, monomials: list[Expr]) -> list[list[Expr]]:
    """For each mode and each reset, the rate or the change of each monomial."""
    fields = [mode.field for mode in system.modes.values()]
    images = [switch.reset for switch in system.switches if switch.reset]
    if system.discrete:
        images, fields = images + fields, []
    changes = [derivative(monomials, dict(enumerate(field))) for field in fields]
    for image in images:
        changes.append([a - b for a, b in zip(substitute(monomials, dict(enumerate(image))), monomials, strict=True)])
    return changes


def conserved(system: System, random: np.random.Generator) -> Iterator[Polynomial]:
    """Polynomials of degree 2 (4 in the plane) that seem to be conserved. Their weights are whole numbers, so exact."""
    n, degrees = system.n, range(1, 5 if system.n <= 2 else 3)
    powers = np.array([[*row, 0, 0] for degree in degrees for row in monomial_powers(n, degree)])
    monomials = Polynomial(np.eye(n), powers, np.zeros((n, n)), np.zeros(len(powers))).monomials((*system.y, ONE))
    changes = _changes(system, monomials)
    points = random.uniform(system.box[0], system.box[1], (len(powers) + 8, system.width))
    values = np.nan_to_num(np.vstack([Tape(change)(points) for change in changes]))
    if np.linalg.svd(values / (np.abs(values).max(axis=0) + 1e-300), compute_uv=False)[-1] > 1e-9:
        return
    from flint import fmpz_mat

    rows = []
    for point in random.integers(1, 200, points.shape).tolist():
        fractions = {k: number(Fraction(x, 97)) for k, x in enumerate(point)}
        for change in changes:
            exact = [part.rational for part in substitute(change, fractions)]
            if len(known := [value for value in exact if value is not None]) < len(exact):
                return
            common = math.lcm(*(value.denominator for value in known))
            rows.append([int(value * common) for value in known])
    basis, count = fmpz_mat(rows).nullspace()
    first = None
    for k in range(min(count, MOST_QUANTITIES)):
        weights = [int(basis[i, k]) for i in range(len(powers))]
        weights = [weight // math.gcd(*weights) for weight in weights]
        used = np.flatnonzero(weights)
        degree = powers[used].sum(axis=1).max()
        first = first or degree
        if max(map(abs, weights)) < 2**53 and (n > 2 or degree == first):  # in the plane the others are its powers
            yield Polynomial(np.eye(n), powers[used], np.zeros((n, n)), np.array(weights, float)[used])


def conserved_fences(assignment: FunctionAssignment, completion: Completion) -> list[Family]:
    """Bounds on each conserved quantity, from above and below, that are proved on the initial set."""
    system, samples, fences = assignment.system, completion.samples, []
    if system.n > MOST_STATES or not samples.starts:
        return []
    starts, spread = np.vstack(list(samples.starts.values())), system.domain.sample(100, samples.random)
    conditions = completion.question.at_starts("initial", Scope(assignment))
    try:
        quantities = list(conserved(system, samples.random))
    except ZeroDivisionError:
        return []
    for quantity in quantities:
        for inner in (quantity, Polynomial(quantity.basis, quantity.powers, quantity.flow, -quantity.weights)):
            tape = Tape([inner.value((*system.y, ONE))])
            for level in (tape(starts).max() + allowance * np.ptp(tape(spread)) for allowance in ALLOWANCES):
                fence = Family(assignment, [Offset(inner, np.zeros(system.n), -float(level), system.n)])
                if not completion.session.prove("a fence", fence, fence.obligations(conditions), completion.budget):
                    fences.append(fence)
                    break
    return fences
