"""Polynomials in which some terms must cancel exactly, which no solver in floating point can promise.

That happens next to a neutral linearisation, where the low orders of dV/dt must vanish, at a reset that leaves some
states unmoved, and on a wall on which two functions must agree. The weights are sought in the exact null space of those
terms, and are whole numbers, so doubles hold them without rounding.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy import linalg

from lyapswitch.core.expressions.expansion import NoExpansionError
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, combine, linear_form
from lyapswitch.core.expressions.planes import on_planes
from lyapswitch.core.expressions.polynomials import Powers, Series, all_series, monomial, series, summed
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.polynomial import Polynomial
from lyapswitch.core.functions.symbolic import Symbolic
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.synthesis.learners.features import monomial_powers
from lyapswitch.synthesis.learners.learner import Learner, Shape, Task, is_static
from lyapswitch.synthesis.learners.sampling import Sampler
from lyapswitch.synthesis.learners.simplex import Programme
from lyapswitch.synthesis.linearisation import Linearisation

LEAST_MARGIN = 1e-6
RESOLUTION = 2.0**20  # of each coefficient on the null space
SAMPLES = 500


def state_weights(linearisation: Linearisation, order: int) -> list[int] | None:
    """1 for the states that span the neutral directions, and order/2 for the rest. None if no states span them."""
    system, slow = linearisation.system, np.zeros(linearisation.system.n, bool)
    for matrix in linearisation.jacobians.values():
        scaled = matrix * system.domain.scale / system.domain.scale[:, None]
        tolerance = 1e-6 * max(np.abs(scaled).max(), 1e-3)

        def neutral(value: complex, tolerance: float = tolerance) -> bool:
            return (abs(value) - 1 if system.discrete else value.real) > -tolerance

        _, vectors, count = linalg.schur(scaled, output="complex", sort=neutral)
        own = np.abs(vectors[:, :count]).max(axis=1, initial=0) > 1e-6
        if own.sum() != count:
            return None
        slow |= own
    return [1 if flag else order // 2 for flag in slow]


class ExactLearner(Learner):
    """Its shape is the order of dV/dt in the neutral states, or 2 if there are none."""

    name, rounds = "exact", 8

    @classmethod
    def accepts(cls, condition: Condition) -> bool:
        return super().accepts(replace(condition, strict=True))

    def __init__(self, task: Task, shape: Shape) -> None:
        system, (self.order,), self.task = task.assignment.system, shape, task
        self.n, self.system = system.n, system
        self.units = 2.0 ** np.round(np.log2(system.domain.scale / system.domain.scale.max()))  # exact to divide by
        weights = self._state_weights()
        self.weights = np.array(weights or [1] * self.n)
        candidates = (p for degree in range(2, self.order + 1) for p in monomial_powers(self.n, degree))
        own = [[*p, 0, 0] for p in candidates if sum(p) == 2 or self.weights @ p <= self.order]
        self.powers = np.array(own * task.assignment.count)  # those of each function in turn
        self._series: dict[Condition, list[Series]] = {}
        try:
            self.basis = self._null_space() if weights else []
            self.tapes = {condition: self._tape(condition) for condition in task.conditions}
        except NoExpansionError:
            self.basis, self.tapes = [], {}
        self.samplers = {condition: Sampler(system, condition.where, task.random) for condition in self.tapes}
        self.reach = np.abs(task.conditions[0].where.box(system)[:, : self.n]).max(axis=0)
        self.rows = {c: self._rows(c, self._drawn(c)) for c in self.tapes if self.basis}
        self.functions: list[Function] | None = None

    def _state_weights(self) -> list[int] | None:
        return [1] * self.n if self.order == 2 else state_weights(self.task.linearisation, self.order)

    def _polynomials(self, weights: Sequence[int]) -> list[Function]:
        scaled = np.array(weights, float) / np.prod(self.units ** self.powers[:, : self.n], axis=1)
        found: list[Function] = []
        for own in scaled.reshape(self.task.assignment.count, -1):
            used = np.flatnonzero(own) if own.any() else [0]
            found.append(Polynomial(np.eye(self.n), self.powers[used], np.zeros((self.n, self.n)), own[used]))
        return found

    @cached_property
    def _alone(self) -> list[list[Function]]:
        """For each weight, the functions that have no other."""
        count, scales = self.task.assignment.count, np.prod(self.units ** self.powers[:, : self.n], axis=1)
        terms = [monomial(tuple(p[: self.n])) / Fraction(s) for p, s in zip(self.powers.tolist(), scales, strict=True)]
        owners = [k * count // len(terms) for k in range(len(terms))]
        nothing = Symbolic(ZERO)
        return [
            [Symbolic(t) if k == own else nothing for k in range(count)] for t, own in zip(terms, owners, strict=True)
        ]

    def _columns(self, condition: Condition) -> list[Series]:
        """The condition's quantity, multiplied out, for each weight alone."""
        if condition not in self._series:
            quantities = [condition.obligation(functions).quantity for functions in self._alone]
            self._series[condition] = all_series(on_planes(quantities, condition.where.atoms), self.n)
        return self._series[condition]

    def _tape(self, condition: Condition) -> Tape:
        """The condition's quantity for each vector of the basis, in which terms have cancelled."""
        sums = [summed(column) for column in self._columns(condition)] if self.basis else []
        return Tape([combine((w, part) for w, part in zip(vector, sums, strict=True) if w) for vector in self.basis])

    def _null_space(self) -> list[list[int]]:
        """Whole vectors that span the weights for which each term that must vanish does."""
        from flint import fmpq, fmpq_mat

        count = len(self.powers)
        equations: dict[object, dict[int, Fraction]] = defaultdict(dict)
        multipliers = 0
        for index, condition in enumerate(c for c in self.task.conditions if not is_static(c)):
            columns = list(enumerate(self._columns(condition)))
            if not condition.strict:  # multiples of the guard's own terms may remain
                for atom in on_planes([atom.expr for atom in condition.where.atoms], condition.where.atoms):
                    columns.append((count + multipliers, series(atom, self.n)))
                    multipliers += 1
            for column, terms in columns:
                for key, value in self._forbidden(condition, terms):
                    equations[index, key][column] = value
        if not equations:
            return np.eye(count, dtype=int).tolist()
        width = count + multipliers
        entries = [
            fmpq(*Fraction(row.get(k, 0)).as_integer_ratio()) for row in equations.values() for k in range(width)
        ]
        null, nullity = fmpq_mat(len(equations), width, entries).numer_denom()[0].nullspace()
        vectors = [[int(null[row, k]) for row in range(count)] for k in range(nullity)]
        vectors = [[entry // math.gcd(*vector) for entry in vector] for vector in vectors if any(vector)]
        return [vector for vector in vectors if max(map(abs, vector)) < 2**30]

    def _forbidden(self, condition: Condition, column: Series) -> Iterator[tuple[tuple[Powers, Expr], Fraction]]:
        for powers, coefficient in column.items():
            if condition.strict:
                low = self.weights @ powers < self.order
            else:  # a reset may lower V by squares
                low = self.task.assignment.joined or max(powers) != sum(powers)
            if low and not coefficient.free & ((1 << self.n) - 1):
                constant, terms = linear_form(coefficient)
                yield from (((powers, term), value) for term, value in [(ONE, constant), *terms.items()])

    def _drawn(self, condition: Condition) -> np.ndarray:
        """Samples of the set, and the same drawn in along the curves on which every state matters alike."""
        sampler = self.samplers[condition]
        points = sampler.draw(SAMPLES * self.n)
        nearer = points.copy()
        nearer[:, : self.n] *= (0.02 ** self.task.random.random((len(points), 1))) ** self.weights
        nearer, inside = sampler.settle(nearer)
        return np.vstack([points, nearer[inside]])

    def _rows(self, condition: Condition, points: np.ndarray) -> np.ndarray:
        """The quantity for each vector of the basis, over the size that it should have."""
        z = np.abs(points[:, : self.n]) / self.reach + 1e-30
        if is_static(condition):
            size = (z**2).sum(axis=1)
        elif condition.strict:
            size = (z[:, self.weights > 0] ** (self.order / self.weights[self.weights > 0])).sum(axis=1)
        else:
            landing = Tape(condition.terms[0].point[: self.n])(points)
            size = (((landing - points[:, : self.n]) / self.reach) ** 2).sum(axis=1) + 1e-30
            moved = size > 1e-8 * (z**2).sum(axis=1)
            points, size = points[moved], size[moved]
        return np.nan_to_num(self.tapes[condition](points)) / size[:, None]

    def propose(self) -> list[Function] | None:
        if not self.basis:
            return None
        vectors = np.array(self.basis, float)
        sizes = np.abs(vectors) @ np.prod((self.reach / self.units) ** self.powers[:, : self.n], axis=1)
        blocks = [rows / sizes for rows in self.rows.values() if len(rows)]
        matrix = np.vstack([rows / max(np.median(np.abs(rows).max(axis=1)), 1e-30) for rows in blocks])
        programme = Programme(np.append(np.zeros(len(sizes)), -1.0), 1.0)
        programme.add(np.column_stack([matrix, np.ones(len(matrix))]), 0.0)
        if (found := programme.solve()) is None or found[-1] < LEAST_MARGIN:
            return None
        shares = found[:-1] / sizes
        scale = min(RESOLUTION * sizes.max(), 2.0**52 / (np.abs(shares) @ np.abs(vectors)).max())
        self.functions = self._polynomials((np.round(shares * scale) @ vectors).tolist())
        return self.attempt()

    def attempt(self) -> list[Function] | None:
        return self.functions

    def learn(self, condition: Condition, points: np.ndarray) -> None:
        points = points[np.abs(points[:, : self.n]).any(axis=1)]
        more = self._rows(condition, np.vstack([points, self._drawn(condition)]))
        self.rows[condition] = np.vstack([self.rows[condition], more])
