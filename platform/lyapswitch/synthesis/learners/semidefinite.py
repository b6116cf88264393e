"""Quadratics for many states or a dwell time, by a semidefinite programme.

Samples cannot cover many dimensions, but matrices can. With f(y) = A(y) y, a condition is yᵀM(y)y < 0, and asking for
M(y) ≺ 0 needs samples only of the clock and of the few states that A depends on. The verifier proves it in that form.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.functions.function import Function
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.synthesis import conic
from lyapswitch.synthesis.learners.examples import Examples, Rows
from lyapswitch.synthesis.learners.features import CLOCK_TERMS, LATER, Features
from lyapswitch.synthesis.learners.learner import (
    Learner,
    Shape,
    SolverError,
    Task,
    ahead_and_present,
    follows_a_mode,
    is_static,
)

ROUNDS = 15
LEAST_MARGIN = 1e-7
MARGIN_KEPT = 0.25  # of the best margin, while the rest is traded for a larger region
SPARE, CLOCK_SPARE = 0.5, 0.1  # of the margin, which new samples must keep; with a clock, a solve costs more than boxes
CLOCK_SAMPLES = 17
CLOCK_RIDGE = 1e-7  # without it the weights run to their limit, and V swings between the samples of the clock
LARGEST_WEIGHT = 1e3
MOST_SIDES = 8  # pairs of them, up to which each has its own inequality
MOST_ENTRIES = 6_000_000  # in the programme's matrices, which keeps the solver under 2 GB
MOST_WORK = 2e10  # operations in one of its iterations, between which alone it looks at the clock


def _functions(condition: Condition) -> list[int]:
    return sorted({term.function for term in condition.terms})


def _require_room(assignment: FunctionAssignment, conditions: Mapping[Condition, int], rows: int = 0) -> None:
    """Refuse a programme with that many matrices for each condition, and that many single rows, if it is too large."""
    triangle = assignment.system.n * (assignment.system.n + 1) // 2
    size = triangle * (len(CLOCK_TERMS) if assignment.clocked else 1)
    widths = np.array([triangle + size * len(_functions(condition)) for condition in conditions], float)
    entries = np.array(list(conditions.values())) * triangle * widths
    if entries.sum() + rows * 2 * size > MOST_ENTRIES or entries @ widths > MOST_WORK:
        raise SolverError("the semidefinite programme is too large")


class _Inequality:
    """A condition with no guard, as a matrix at each kept point.

    Its entries are linear in the `unknowns`: the weights of the condition's own functions, the margin and the level.
    """

    def __init__(self, features: Features, examples: Examples, slopes: Tape) -> None:
        self.features, self.examples, self.slopes, n = features, examples, slopes, features.n
        system, self.condition = features.assignment.system, examples.condition
        self.columns, self.rows = np.tril_indices(n)  # the order of the solver's triangle
        probes = np.eye(n)[self.rows] + np.eye(n)[self.columns] * (self.rows != self.columns)[:, None]
        self.inverse = np.linalg.inv(features.basis)
        self.probes = probes @ self.inverse.T
        self.unknowns = np.append(features.columns(_functions(self.condition)), features.unknowns + np.arange(2))
        self.timed = bool(self.condition.present.point[-1].free)
        self.varies = len(slopes.variables) + self.timed
        points = system.points(np.zeros((CLOCK_SAMPLES if self.timed else 1, n)))
        points[:, system.clock.data] = np.linspace(1, 0, len(points))
        self.edges = self._edges()
        self.kept = np.concatenate([self._entries(points, edge) for edge in self.edges])

    def _edges(self) -> np.ndarray:
        """Forms at the probes, each under 1 in the region: a box's pairs of sides, or else the ellipsoid inside it."""
        domain = self.features.assignment.system.domain
        sides = ((self.probes / domain.scale) ** 2).T * is_static(self.condition)
        by_sides = is_static(self.condition) and domain.radius is None and not self.timed and len(sides) <= MOST_SIDES
        return sides if by_sides else sides.sum(axis=0, keepdims=True)

    def _entries(self, points: np.ndarray, edge: np.ndarray, solution: np.ndarray | None = None) -> np.ndarray:
        """The form's value at e_i and at e_i + e_j gives each entry of its matrix: by unknown, or for a `solution`."""
        n, count, basis = self.features.n, len(self.probes), self.features.basis
        slopes = np.nan_to_num(self.slopes(points)).reshape(len(points), 3, n, n)
        images = (
            ((basis @ slopes).reshape(-1, n) @ self.probes.T).reshape(len(points), 3 * n, count).mT.reshape(-1, 3, n)
        )
        probed = np.repeat(points, count, axis=0)
        probed[:, :n] = np.tile(self.probes, (len(points), 1))
        rows = self.examples.rows(points).take(np.arange(len(probed)) // count)  # of degree 0, so not divided
        rows.point[:, :, :n], rows.direction[:, 0, :n] = images[:, :2], images[:, 2]
        speed = np.ones(len(points))
        if follows_a_mode(self.condition):
            discrete = self.features.assignment.system.discrete
            motion = slopes[:, 0] - slopes[:, 1] if discrete else slopes[:, 2]
            speed = np.linalg.norm(basis @ motion @ self.inverse, axis=(1, 2)) / n**0.5 + 1e-12
            speed = speed.clip(max=1.0) if discrete else speed + rows.direction[0, 0, n]
        weights = self.features.matrix(rows, _functions(self.condition)) / np.repeat(speed, count)[:, None]
        margin = self.examples.squares(probed)
        if is_static(self.condition):
            margin = 0.05 * margin  # or it would distort the level
        values = np.column_stack([weights, margin, np.tile(edge, len(points))])
        values = (values if solution is None else values @ solution[self.unknowns]).reshape(len(points), count, -1)
        diagonal = values[:, self.rows == self.columns]
        mixed = (values - diagonal[:, self.rows] - diagonal[:, self.columns]) / 2
        return np.where((self.rows == self.columns)[:, None], values, mixed)

    def learn(self, points: np.ndarray, solution: np.ndarray) -> bool:
        """Keep the worst points near these at which `solution` fails; say if there were any."""

        def largest_eigenvalues(trial: np.ndarray) -> np.ndarray:
            matrices = np.zeros((len(trial), self.features.n, self.features.n))
            matrices[:, self.columns, self.rows] = self._entries(trial, self.edges[0], solution)[:, :, 0]
            return np.linalg.eigvalsh(matrices)[:, -1]

        def score(trial: np.ndarray) -> np.ndarray:
            batches = 1 + len(trial) * self.kept[0].size // MOST_ENTRIES
            return np.concatenate(
                [largest_eigenvalues(batch) for batch in np.array_split(trial, batches) if len(batch)]
            )

        if not self.varies or not len(points):
            return False
        if self.timed:  # the clock has many local maxima, so keep each
            points = points[np.argsort(points[:, -2])]
            scores = np.pad(score(points), 1, constant_values=-np.inf)
            points = points[(scores[1:-1] >= scores[:-2]) & (scores[1:-1] >= scores[2:])]
        points, scores = self.examples.sampler.climb(score, points, 10 if self.timed else 4, 4 * self.varies - 3)
        if (scores > 0).any():
            self.kept = np.concatenate([self.kept, self._entries(points[scores > 0], self.edges[0])])
        return bool((scores > 0).any())


class SemidefiniteLearner(Learner):
    """Conditions with guards, or with kinks at the origin, are asked at sample points instead."""

    name, rounds = "sdp", 12

    def __init__(self, task: Task, shape: Shape) -> None:
        assignment, conditions, random = task.assignment, task.conditions, task.random
        system = assignment.system
        _require_room(
            assignment,
            {condition: CLOCK_SAMPLES if condition.present.point[-1].free else 1 for condition in conditions},
        )
        features = self.features = Features(assignment, (2,), task.linearisation, conditions[0].where.outer)
        self.inequalities: dict[Condition, _Inequality] = {}
        self.examples: dict[Condition, Examples] = {}
        nothing = (ZERO,) * (system.n + 1)
        self.size = np.zeros(features.unknowns + 2)
        for condition in conditions:
            ahead, present = ahead_and_present(condition)
            maps = [term.point if term else nothing for term in (ahead, present)]
            maps.append((ahead and ahead.direction) or nothing)
            parts = tuple(part for vector in maps for part in vector[:-1])
            secants = list(map(system.expansion.secant, parts)) if system.rests(parts) else [None]
            sampled = None in secants or bool(ahead and condition.where.atoms)
            examples = Examples(assignment, condition, features.basis, 2 if sampled else 0, random, features.gauges)
            if sampled:
                self.examples[condition] = examples
                continue
            slopes = Tape([(secant or {}).get(i, ZERO) for secant in secants for i in range(system.n)])
            item = self.inequalities[condition] = _Inequality(features, examples, slopes)
            if is_static(condition):  # V's mean over the domain
                spread = features.basis * system.domain.scale**2 @ features.basis.T
                spread = ((2 - np.eye(system.n)) * spread)[item.rows, item.columns] / np.trace(spread)
                traces = -spread @ item.kept[:, :, :-2] / len(features.ready)
                self.size[item.unknowns[:-2]] += LATER * traces.mean(axis=0)
                if (start := features.ready.get(condition.present.function)) is not None:
                    self.size[item.unknowns[:-2]] += traces[0 if start else -1]
        self.pool: list[tuple[np.ndarray, np.ndarray]] = []  # rows at sample points, and the unknowns that they read
        _require_room(assignment, {}, 40 * system.n * len(self.examples))
        for condition, examples in self.examples.items():
            self._keep(condition, examples.draw(40 * system.n))
        self.solution, self.margin, self.hopeful = np.zeros(len(self.size)), 0.0, True

    def _sampled(self, condition: Condition, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        functions = _functions(condition)
        matrix = self.features.matrix(rows, functions)
        unknowns = np.append(self.features.columns(functions), self.features.unknowns)
        return np.column_stack([matrix, np.ones(len(matrix))]), unknowns

    def _keep(self, condition: Condition, rows: Rows) -> None:
        self.pool.append(self._sampled(condition, rows))

    def _solve(self, margin: float | None) -> bool:
        """Maximise the margin or, given that, the level on the edge of the domain."""
        from scipy import sparse

        count, n = len(self.size), self.features.n
        goal, fixed = (-2, -1) if margin is None else (-1, -2)
        rows = sum(len(matrix) for matrix, _ in self.pool)
        _require_room(self.features.assignment, {c: len(item.kept) for c, item in self.inequalities.items()}, rows)
        everything, signs = np.arange(count), np.repeat([1.0, 1.0, -1.0], [1, count, count])
        singles = signs[:, None], np.concatenate([everything[[fixed]], everything, everything])[:, None]
        blocks = [(self.size[None], everything), singles, *self.pool] + [
            (item.kept * np.where(item.rows == item.columns, 1, 2**0.5)[:, None], item.unknowns)
            for item in self.inequalities.values()
        ]
        lengths = np.concatenate([np.full(block.size // block.shape[-1], block.shape[-1]) for block, _ in blocks])
        columns = np.concatenate([np.broadcast_to(columns, block.shape).ravel() for block, columns in blocks])
        entries = np.concatenate([block.ravel() for block, _ in blocks])
        matrix = sparse.csr_array((entries, columns, np.append(0, lengths.cumsum())), (len(lengths), count))
        matrix.eliminate_zeros()
        limits = np.zeros(matrix.shape[0])
        limits[: 2 + 2 * count] = [1.0, margin or 0.0, *[LARGEST_WEIGHT] * (2 * count)]
        clocked = self.features.assignment.clocked
        status, solution = conic.minimise(
            np.where(everything == count + goal, -1.0, 0.0),
            matrix,
            limits,
            zero=2,
            nonnegative=2 * count + rows,
            semidefinite=[n for item in self.inequalities.values() for _ in item.kept],
            ridge=np.append(np.full(count - 2, CLOCK_RIDGE), [0.0, 0.0]) if clocked else None,
            seconds=120.0,
        )
        if status in ("PrimalInfeasible", "AlmostPrimalInfeasible"):
            return False
        if status not in ("Solved", "AlmostSolved"):
            check_time()
            raise SolverError(f"Clarabel ended with the status '{status}'")
        self.solution = solution
        self.margin = self.solution[-2]
        return self.margin > LEAST_MARGIN

    def _withstands(self, margin: float | None, rounds: int) -> bool:
        """Solve until fresh samples, and climbs from the worst of them, leave some of the margin."""
        attacked = {condition: item.examples for condition, item in self.inequalities.items() if item.varies}
        attacked |= self.examples
        for _ in range(rounds):
            if not self._solve(margin):
                break
            failed = [self._learn(condition, examples.sampler.draw(200)) for condition, examples in attacked.items()]
            if not any(failed):
                return True
        return False

    def feasible(self) -> bool:
        """Whether some functions seem to have a margin."""
        return self._withstands(None, ROUNDS)

    def propose(self) -> list[Function] | None:
        if not (self.hopeful and self.feasible()):
            return None
        safe, self.hopeful = self.solution, False
        if self.features.assignment.system.is_global:  # every region is the whole space
            return self.attempt()
        with suppress(SolverError):  # a larger region is not worth losing the functions that have a margin
            if self._withstands(self.margin * MARGIN_KEPT, ROUNDS // 2):
                return self.attempt()
        self.solution = safe
        return self.attempt()

    def attempt(self) -> list[Function] | None:
        return self.features.functions(self.solution[:-2])

    def _learn(self, condition: Condition, points: np.ndarray) -> bool:
        spare = CLOCK_SPARE if self.features.assignment.clocked else SPARE
        lenient = np.append(self.solution[:-2], [spare * self.solution[-2], 0.0])
        if condition in self.inequalities:
            return self.inequalities[condition].learn(points, lenient)

        def values(rows: Rows) -> np.ndarray:
            matrix, unknowns = self._sampled(condition, rows)
            return matrix @ lenient[unknowns]

        worst = self.examples[condition].worst(values, points, 24, 6 * self.features.n)
        self._keep(condition, worst)
        return bool((values(worst) > 0).any())

    def learn(self, condition: Condition, points: np.ndarray) -> None:
        self.hopeful |= self._learn(condition, points)
