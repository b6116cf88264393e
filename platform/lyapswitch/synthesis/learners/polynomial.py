"""Quadratics and polynomials by linear programming: the conditions are linear in the weights."""

from contextlib import suppress
from functools import cached_property

import highspy
import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.core.functions.function import Function
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.synthesis.learners.examples import Examples, join, on_boundary
from lyapswitch.synthesis.learners.features import LATER, Features
from lyapswitch.synthesis.learners.learner import Learner, Shape, SolverError, Task, is_static
from lyapswitch.synthesis.learners.linear_programme import add_rows, is_feasible, new_solver

LEAST_MARGIN = 2e-6
MARGIN_KEPT = 0.3  # of the best margin, while the rest is traded for a larger region
MOST_ENTRIES = 10_000_000  # in the first samples' matrix
LARGEST_WEIGHT = 1e3
ROWS_A_WEIGHT = 6
MOST_HARD = 1500  # points kept for each condition


class PolynomialLearner(Learner):
    """First the largest margin for functions of a given mean size, then the highest level on the boundary.

    Rows join the programme once they are violated and leave when they are idle, so it stays small.
    """

    name, rounds = "lp", 30

    def __init__(self, task: Task, degrees: Shape) -> None:
        assignment, conditions, random = task.assignment, task.conditions, task.random
        system, self.task = assignment.system, task
        features = self.features = Features(assignment, degrees, task.linearisation, conditions[0].where.outer)
        self.examples = {
            c: Examples(assignment, c, features.basis, degrees[0], random, features.gauges) for c in conditions
        }
        self.count = min(
            4000, 60 * features.size + 40 * system.n, 20 + MOST_ENTRIES // (len(conditions) * features.unknowns)
        )
        self.hard, drawn = {} if task.hard is None else task.hard, []
        for index, examples in enumerate(self.examples.values()):
            points, inside = examples.sampler.settle(self.hard.setdefault(index, np.zeros((0, system.width))))
            drawn.append(examples.rows(np.vstack([examples.sampler.draw(self.count), points[inside]])))
        self.pool = self.features.matrix(join(drawn))
        self.attacks = 12 if features.size * system.n > 20 or assignment.clocked else 0
        sizes = []  # V where a trajectory starts, which the region wants small, and a little of V at other times
        for condition, examples in self.examples.items():
            if is_static(condition):
                points = examples.sampler.draw(64)
                sizes.append(-LATER * self.features.matrix(examples.rows(points)))
                points[:, system.clock.data] = features.ready.get(condition.present.function, 1.0)
                if condition.present.function in features.ready:
                    sizes.append(-self.features.matrix(examples.rows(points)))
        mean = np.vstack(sizes).sum(axis=0, keepdims=True) / (64 * len(features.ready))
        self.solver = new_solver()
        limits = np.append(np.full(features.unknowns, LARGEST_WEIGHT), [1.0, 1e3])
        self.solver.addVars(len(limits), -limits, limits)
        self.solver.changeObjectiveSense(highspy.ObjSense.kMaximize)
        self._add(mean, (0, 0), 1.0, 1.0)
        self.weights, self.margin = np.zeros(features.unknowns), 0.0

    @cached_property
    def walls(self) -> np.ndarray:
        """Rows of V where it should be high. They are drawn only once some functions have a margin."""
        task, features = self.task, self.features
        if task.assignment.system.is_global or not (boundary := task.boundary()):
            return self.pool[:0]
        return features.matrix(on_boundary(task.assignment, boundary, features.basis, self.count, task.random))

    def _add(self, matrix: np.ndarray, tail: tuple[int, int], low: float = -np.inf, high: float = 0.0) -> None:
        """Rows over the weights, and then the margin and the level."""
        add_rows(self.solver, np.hstack([matrix, np.tile(tail, (len(matrix), 1))]), low, high)

    def _prune(self) -> None:
        """Take the rows with most slack out of the programme. They come back if they are violated again."""
        kept = ROWS_A_WEIGHT * len(self.weights) + 100
        if self.solver.getNumRow() > 1.5 * kept and self.solver.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            idle = np.sort(np.argsort(self.solver.getSolution().row_value)[:-kept])
            self.solver.deleteRows(len(idle), idle)

    def _maximise(self, column: int, floor: float) -> bool:
        """Maximise the margin (column 0) or the level (1), with the margin at least `floor`."""
        first = len(self.weights)
        self._prune()
        self.solver.changeColBounds(first, floor, 1.0)
        self.solver.changeColsCost(2, np.array([first, first + 1]), np.eye(2)[column])
        batch = 10 + 3 * len(self.weights)
        for _ in range(200):
            if not is_feasible(self.solver):
                return False
            *weights, margin, level = self.solver.getSolution().col_value
            if margin < LEAST_MARGIN:
                self.weights = np.array(weights)
                return False
            families = [(self.pool, (1, 0), 0.9 * margin)]
            families += [(self.walls, (0, 1), level - 0.01 * abs(level))] if column else []
            done = True
            for matrix, tail, allowance in families:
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
            for condition, examples in self.examples.items():
                check_time()
                points = examples.sampler.draw(self.count)
                values = self.features.matrix(examples.rows(points)) @ self.weights
                self.learn(condition, points[values >= min(-0.5 * self.margin, np.sort(values)[-24:].min(initial=1))])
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
            with suppress(SolverError):  # a larger region is not worth losing the functions that have a margin
                if self._withstands(1, floor, self.attacks):
                    return self.attempt()
            if self.solver.getModelStatus() != highspy.HighsModelStatus.kInfeasible:
                self.weights = safe
                return self.attempt()
        return None

    def attempt(self) -> list[Function] | None:
        return self.features.functions(self.weights)

    def learn(self, condition: Condition, points: np.ndarray) -> None:
        examples, index = self.examples[condition], list(self.examples).index(condition)
        worst, _ = examples.sampler.climb(
            lambda trial: self.features.matrix(examples.rows(trial)) @ self.weights, points, 24, 2 + 2 * self.features.n
        )
        self.hard[index] = np.vstack([self.hard[index], worst])[-MOST_HARD:]
        self.pool = np.vstack([self.pool, self.features.matrix(examples.rows(np.vstack([worst, points[:128]])))])
