"""Functions for a sampler that may fire again at once, by linear programming.

A sample that changes nothing leaves V as it is, so V's form must show exactly that it cannot rise:
V = P(x) + Σ w·e² + s·U(y, s), for the states x that a sample leaves, the errors e that it removes, and the clock s.
"""

import itertools
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.graph import Expr, combine, number, variable
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.symbolic import Symbolic
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.proof.idle_resets import sampled_states
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.synthesis.learners.learner import Learner, Shape, Task, is_static
from lyapswitch.synthesis.learners.sampling import Sampler
from lyapswitch.synthesis.learners.simplex import Programme

CLOCK_DEGREE = 3
LEAST_MARGIN = 1e-6
MARGIN_KEPT = 0.3  # of the best margin, while the rest is traded for a larger region
LARGEST_WEIGHT = 1e3
SAMPLES, ATTACKS, ATTACKERS = 200, 25, 24  # for each state; and in one proposal


def _terms(system: System, mode: str, clocked: bool) -> list[Expr]:
    """Those of one mode's function. The variable after the states is the clock."""
    units = [number(Fraction(f"{1 / size:.2g}")) for size in system.domain.scale]
    z, s = [unit * y for unit, y in zip(units, system.y, strict=True)], variable(system.n)
    errors = {
        i: units[i] * (system.y[i] - (switch.reset or system.y)[i])
        for switch in system.switches
        for i in (sampled_states(system, switch) if switch.source == mode else ())
    }

    def squares(parts: Sequence[Expr]) -> list[Expr]:
        return [a * b for a, b in itertools.combinations_with_replacement(parts, 2)]

    first = squares([part for i, part in enumerate(z) if i not in errors]) + [e * e for e in errors.values()]
    later = squares([errors.get(i, part) for i, part in enumerate(z)])
    if not clocked:
        return first
    return first + [s**k * term for k in range(1, CLOCK_DEGREE + 1) for term in later]


class SamplerLearner(Learner):
    """First the largest margin for functions of a given mean size, then the highest level on the boundary."""

    name, rounds = "sampler", 20

    @classmethod
    def accepts(cls, condition: Condition) -> bool:
        return not (condition.premises or condition.offset.rational)

    def __init__(self, task: Task, shape: Shape) -> None:
        assignment, self.random = task.assignment, task.random
        system = self.system = assignment.system
        modes = {index: location.mode for location, index in assignment.serves.items()}
        self.terms = [_terms(system, modes[k], modes[k] in assignment.clocks) for k in range(assignment.count)]
        self._parts = [[self._function(term) for term in own] for own in self.terms]
        self._starts = np.cumsum([0, *map(len, self.terms)])
        self._pace = max((1 / approximate(clock.span) for clock in assignment.clocks.values()), default=1.0)
        self.samplers = {c: Sampler(system, c.where, task.random) for c in task.conditions}
        self.tapes = {condition: self._tapes(condition) for condition in task.conditions}
        rows = {c: self._rows(c, sampler.draw(SAMPLES * system.n)) for c, sampler in self.samplers.items()}
        self.size = -np.vstack([own for condition, own in rows.items() if is_static(condition)]).mean(axis=0)
        self.pool, self.weights = list(rows.values()), np.zeros(self._starts[-1])
        self.walls = [
            self._values(self._tapes(c), Sampler(system, c.where, task.random).draw(SAMPLES)) for c in task.boundary()
        ]

    def _function(self, expr: Expr) -> Symbolic:
        return Symbolic(expr, timed=bool(expr.free >> self.system.n))

    def _tapes(self, condition: Condition) -> list[tuple[int, Tape]]:
        """For each term of the condition, its function's number, and the share of each of that function's weights."""
        return [
            (term.function, Tape([term._replace(function=0).value([part]) for part in self._parts[term.function]]))
            for term in condition.terms
        ]

    def _values(self, tapes: Sequence[tuple[int, Tape]], points: np.ndarray) -> np.ndarray:
        matrix = np.zeros((len(points), self._starts[-1]))
        for function, tape in tapes:
            matrix[:, self._starts[function] : self._starts[function + 1]] += np.nan_to_num(tape(points))
        return matrix

    def _rows(self, condition: Condition, points: np.ndarray) -> np.ndarray:
        """The condition for each weight, over the size that it should have."""
        matrix, scale = self._values(self.tapes[condition], points), self.system.domain.scale
        size = ((points[:, : self.system.n] / scale) ** 2).sum(axis=1, keepdims=True) + 1e-300
        if not condition.strict:  # only the errors are left in it
            errors = np.abs(matrix).sum(axis=1, keepdims=True)
            return (matrix / errors)[(errors > 1e-6 * size)[:, 0]]
        return matrix / size / (self._pace if condition.terms[0].direction else 1.0)

    def _solve(self, floor: float | None) -> bool:
        """Maximise the margin or, with the margin at that floor, the level; until attacks leave half the margin."""
        programme = Programme(np.append(np.zeros(len(self.size)), -1.0), LARGEST_WEIGHT)
        programme.add(np.append(self.size, 0.0)[None], 1.0, slice(None))
        if floor:
            for rows in self.walls:
                programme.add(np.column_stack([rows, np.ones(len(rows))]), 0.0)
        known = 0
        for _ in range(ATTACKS):
            for rows in self.pool[known:]:
                programme.add(np.column_stack([rows, np.full(len(rows), 0.0 if floor else 1.0)]), -(floor or 0.0))
            if (solution := programme.solve()) is None or (margin := floor or solution[-1]) < LEAST_MARGIN:
                return False
            known, self.weights, self.margin = len(self.pool), solution[:-1], margin
            for condition, sampler in self.samplers.items():
                self.learn(condition, sampler.draw(SAMPLES * self.system.n))
            if all((rows @ self.weights < -margin / 2).all() for rows in self.pool[known:]):
                return True
        return floor is None

    def propose(self) -> list[Function] | None:
        if not self._solve(None):
            return None
        safe = self.weights
        if any(map(len, self.walls)) and not self.system.is_global and not self._solve(MARGIN_KEPT * self.margin):
            self.weights = safe
        return self.attempt()

    def attempt(self) -> list[Function] | None:
        parts = zip(np.split(self.weights, self._starts[1:-1]), self.terms, strict=True)
        sums = [combine(zip(map(Fraction, own), terms, strict=True)) for own, terms in parts]
        return [self._function(expr) for expr in sums] if self.weights.any() else None

    def learn(self, condition: Condition, points: np.ndarray) -> None:
        if condition.strict and len(points):
            worst, _ = self.samplers[condition].climb(
                lambda trial: self._rows(condition, trial) @ self.weights, points, ATTACKERS, 4 * self.system.n
            )
            self.pool.append(self._rows(condition, worst))
