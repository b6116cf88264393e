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
LARGEST_WEIGHT = 1e4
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
        modes = {index: location.mode for location, index in layout.assignment.items()}
        flows = [
            linearisation.flow(modes[i], self.basis, approximate(layout.dwell)) if layout.clocked else 0 * basis
            for i in range(layout.count if layout.clocked else 1)
        ]
        self.shapes = [Polynomial(np.eye(self.n), powers, flow, np.zeros(len(powers))) for flow in flows]
        self.tapes = [self._feature_tape(shape) for shape in self.shapes]
        self.size = len(powers)
        self.examples = {clause: Examples(layout, clause, self.basis, degrees[0], random) for clause in decay}
        self.count = min(4000, 60 * self.size + 40 * self.n)
        self.pool = self._matrix(join([examples.draw(self.count) for examples in self.examples.values()]))
        walls = [Examples(layout, clause, self.basis, 0, random).draw(self.count) for clause in barriers]
        self.walls = self._matrix(join(walls)) if walls else self.pool[:0]
        positive = [examples.draw(64) for clause, examples in self.examples.items() if clause.condition == "positive"]
        mean = -self._matrix(join(positive))
        self.solver = highspy.Highs()
        for option, value in (("output_flag", False), ("presolve", "off"), ("threads", 1), ("time_limit", 30.0)):
            self.solver.setOptionValue(option, value)
        limits = np.append(np.full(layout.count * self.size, LARGEST_WEIGHT), [1.0, 1e3])
        self.solver.addVars(len(limits), -limits, limits)
        self.solver.changeObjectiveSense(highspy.ObjSense.kMaximize)
        self._add(mean.sum(axis=0, keepdims=True) / max(1, len(mean)), (0, 0), 1.0, 1.0)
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

    def feasible(self, attacks: int = 0) -> bool:
        """Whether some function has a margin at the samples, and at the worst points that `attacks` climbs find."""
        while (found := self._maximise(0, -1.0)) and attacks:
            attacks, size = attacks - 1, len(self.pool)
            for clause, examples in self.examples.items():
                self.learn(clause, examples.sampler.draw(self.count // 4))
            if (self.pool[size:] @ self.weights).max(initial=-1) < -0.5 * self.margin:
                break
        return found

    def propose(self) -> list[Function] | None:
        if not self.feasible(attacks=20 if self.size * self.n > 20 else 0):
            return None
        if len(self.walls):
            self._maximise(1, max(self.margin * MARGIN_KEPT, min(self.margin * 0.8, 1e-3), LEAST_MARGIN))
        return self.attempt()

    def attempt(self) -> list[Function] | None:
        functions = [self._function(i, weights) for i, weights in enumerate(self.weights.reshape(-1, self.size))]
        return functions if self.weights.any() else None

    def _function(self, index: int, weights: np.ndarray) -> Function:
        shape = self.shapes[index % len(self.shapes)]
        if self.degrees != (2,) or self.layout.clocked:
            return replace(shape, basis=self.basis, weights=weights)
        upper = np.zeros((self.n, self.n))
        upper[np.triu_indices(self.n)] = weights
        return Quadratic(self.basis.T @ (upper + upper.T) / 2 @ self.basis)

    def learn(self, clause: Clause, points: np.ndarray) -> None:
        examples = self.examples[clause]
        worst = examples.worst(lambda rows: self._matrix(rows) @ self.weights, points, 24, 2 + 2 * self.n)
        self.pool = np.vstack([self.pool, self._matrix(join([worst, examples.rows(points[:32])]))])
