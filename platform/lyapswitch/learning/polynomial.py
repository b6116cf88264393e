"""Quadratics and polynomials by linear programming: the clauses are linear in the weights."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import highspy
import numpy as np

from lyapswitch.arithmetic.tape import Tape, approximate
from lyapswitch.candidates.functions import Function, Polynomial, Quadratic, monomial_powers
from lyapswitch.expressions.calculus import derivative
from lyapswitch.expressions.graph import variable
from lyapswitch.learning.examples import Examples, Rows, join
from lyapswitch.learning.linearisation import Linearisation
from lyapswitch.obligations.clauses import Clause, Layout

LEAST_MARGIN = 2e-6
MARGIN_KEPT = 0.3  # of the best margin, while the rest is traded for a larger region
LARGEST_WEIGHT = 1e3
CLOCK_TERMS = ((0, 1), (1, 1), (2, 1), (1, 0), (2, 0))  # the power of the time left, and whether z is carried


class PolynomialLearner:
    """First the largest margin for functions of a given mean size, then the highest level on the barriers.

    Rows join the programme only once they are violated, so it stays small however many samples there are.
    """

    def __init__(
        self,
        layout: Layout,
        decay: Sequence[Clause],
        barriers: Sequence[Clause],
        degrees: Sequence[int],
        linearisation: Linearisation,
        random: np.random.Generator,
        check_time: Callable[[], None],
    ) -> None:
        problem, self.check_time = layout.problem, check_time
        self.n, self.degrees, self.layout = problem.n, tuple(degrees), layout
        outer = decay[0].place.outer
        basis = linearisation.basis()
        self.basis = basis if outer is None else basis / (np.linalg.norm(basis, 2) * approximate(outer))
        tails = CLOCK_TERMS if layout.clocked else ((0, 0),)
        powers = np.array([[*p, *tail] for d in degrees for p in monomial_powers(self.n, d) for tail in tails])
        self.shapes = [Polynomial(np.eye(self.n), powers, 0 * basis, np.zeros(len(powers)))]
        gauges = []
        if layout.clocked:  # each mode gets its own coordinates, and is measured against where its flow will take it
            self.shapes, squares = [], np.hstack([2 * np.eye(self.n), np.tile([0, 1], (self.n, 1))])
            for location in layout.assignment:
                own = linearisation.basis([location.mode]) * np.linalg.norm(self.basis) / np.linalg.norm(basis)
                flow = linearisation.flow(location.mode, own, approximate(layout.dwell))
                self.shapes.append(Polynomial(own @ np.linalg.inv(self.basis), powers, flow, np.zeros(len(powers))))
                gauges.append(Polynomial(own, squares, flow, np.ones(self.n)))
        self.tapes = [self._feature_tape(shape) for shape in self.shapes]
        self.size = len(powers)
        self.examples = {clause: Examples(layout, clause, self.basis, degrees[0], random, gauges) for clause in decay}
        self.count = min(4000, 60 * self.size + 40 * self.n)
        self.pool = self._matrix(join([examples.draw(self.count) for examples in self.examples.values()]))
        walls = [Examples(layout, clause, self.basis, 0, random).draw(self.count) for clause in barriers]
        self.walls = self._matrix(join(walls)) if walls else self.pool[:0]
        self.attacks = 12 if self.size * self.n > 20 or layout.clocked else 0
        ready = {index for location, index in layout.assignment.items() if not location.wait}
        sizes = []  # V where a trajectory starts, which the region wants small, and a little of V at other times
        for clause, examples in self.examples.items():
            if clause.plus is None:
                points = examples.sampler.draw(64)
                sizes.append(-0.01 * self._matrix(examples.rows(points)))
                points[:, problem.clock.data] = 1.0
                sizes += [-self._matrix(examples.rows(points))] * (clause.now.function in ready)
        mean = np.vstack(sizes).sum(axis=0, keepdims=True) / (64 * len(ready))
        self.solver = highspy.Highs()
        for option, value in (("output_flag", False), ("presolve", "off"), ("threads", 1), ("time_limit", 30.0)):
            self.solver.setOptionValue(option, value)
        limits = np.append(np.full(layout.count * self.size, LARGEST_WEIGHT), [1.0, 1e3])
        self.solver.addVars(len(limits), -limits, limits)
        self.solver.changeObjectiveSense(highspy.ObjSense.kMaximize)
        self._add(mean, (0, 0), 1.0, 1.0)
        self.weights, self.margin = np.zeros(layout.count * self.size), 0.0

    def _feature_tape(self, shape: Polynomial) -> Tape:
        """Each monomial's share of a row, from the row's weight, point and direction."""
        k = self.n + 1
        monomials = shape.monomials(tuple(variable(1 + i) for i in range(k)))
        rates = derivative(monomials, {1 + i: variable(1 + k + i) for i in range(k)})
        return Tape([variable(0) * monomial + rate for monomial, rate in zip(monomials, rates, strict=True)])

    def _matrix(self, rows: Rows) -> np.ndarray:
        matrix = np.zeros((len(rows.scale), self.layout.count, self.size), np.float64)
        for function, index, data in rows.slots():
            matrix[index, function] += self.tapes[function % len(self.tapes)](np.column_stack(data))
        return np.nan_to_num(matrix, copy=False).reshape(len(matrix), self.layout.count * self.size).clip(-1e9, 1e9)

    def _add(self, matrix: np.ndarray, tail: tuple[int, int], low: float = -np.inf, high: float = 0.0) -> None:
        """Rows over the weights, and then the margin and the level."""
        full = np.hstack([matrix, np.tile(tail, (len(matrix), 1))])
        rows, columns = np.nonzero(np.abs(full) > 1e-9)
        starts, count = np.searchsorted(rows, np.arange(len(full))), len(full)
        self.solver.addRows(
            count, np.full(count, low), np.full(count, high), len(rows), starts, columns, full[rows, columns]
        )

    def _maximise(self, column: int, floor: float) -> bool:
        """Maximise the margin (column 0) or the level (1), with the margin at least `floor`."""
        first = len(self.weights)
        self.solver.changeColBounds(first, floor, 1.0)
        self.solver.changeColsCost(2, np.array([first, first + 1]), np.eye(2)[column])
        batch = 10 + 3 * len(self.weights)
        for _ in range(200):
            self.check_time()
            self.solver.run()
            if self.solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
                self.solver.clearSolver()  # the warm start may be what went wrong
                self.solver.run()
            if self.solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
                return False
            *weights, margin, level = self.solver.getSolution().col_value
            if margin < LEAST_MARGIN:
                self.weights = np.array(weights)
                return False
            families = [(self.pool, (1, 0), 0.9 * margin), (self.walls, (0, 1), level - 0.01 * abs(level))]
            done = True
            for matrix, tail, allowance in families[: 1 + column]:
                excess = matrix @ weights + allowance
                if len(violated := np.flatnonzero(excess > 2e-7)):
                    spread = violated[:: 1 + len(violated) // batch]
                    self._add(matrix[np.append(spread, excess.argmax())], tail)
                    done = False
            if done:
                self.weights, self.margin = np.array(weights), margin
                return True
        return False

    def _withstands(self, column: int, floor: float, attacks: int) -> bool:
        """Maximise until fresh samples, and climbs from the worst of them, leave half the margin."""
        while (found := self._maximise(column, floor)) and attacks:
            attacks, size = attacks - 1, len(self.pool)
            for clause, examples in self.examples.items():
                points = examples.sampler.draw(self.count)
                values = self._matrix(examples.rows(points)) @ self.weights
                self.learn(clause, points[values >= min(-0.5 * self.margin, np.sort(values)[-24:].min(initial=1))])
            if (self.pool[size:] @ self.weights).max(initial=-1) < -0.5 * self.margin:
                break
        return found

    def feasible(self) -> bool:
        """Whether some functions seem to have a margin."""
        return self._withstands(0, -1.0, self.attacks)

    def propose(self) -> list[Function] | None:
        while self.feasible():
            if not len(self.walls):
                return self.attempt()
            safe, floor = self.weights, max(self.margin * MARGIN_KEPT, min(self.margin * 0.7, 1e-3), LEAST_MARGIN)
            if self._withstands(1, floor, self.attacks):
                return self.attempt()
            if self.solver.getModelStatus() != highspy.HighsModelStatus.kInfeasible:
                self.weights = safe
                return self.attempt()
        return None

    def attempt(self) -> list[Function] | None:
        functions = [self._function(i, weights) for i, weights in enumerate(self.weights.reshape(-1, self.size))]
        return functions if self.weights.any() else None

    def _function(self, index: int, weights: np.ndarray) -> Function:
        shape = self.shapes[index % len(self.shapes)]
        if self.degrees != (2,) or self.layout.clocked:
            return replace(shape, basis=shape.basis @ self.basis, weights=weights)
        upper = np.zeros((self.n, self.n))
        upper[np.triu_indices(self.n)] = weights
        return Quadratic(self.basis.T @ (upper + upper.T) / 2 @ self.basis)

    def learn(self, clause: Clause, points: np.ndarray) -> None:
        examples = self.examples[clause]
        worst = examples.worst(lambda rows: self._matrix(rows) @ self.weights, points, 24, 2 + 2 * self.n)
        self.pool = np.vstack([self.pool, self._matrix(join([worst, examples.rows(points[:128])]))])
