"""Quadratics for many states, by a semidefinite programme.

Samples cannot cover many dimensions, but matrices can. With f(y) = A(y) y, a clause is yᵀM(y)y < 0, and asking for
M(y) ≺ 0 needs samples only of the few states that A depends on. The verifier proves it in that same form.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lyapswitch.arithmetic.tape import Tape
from lyapswitch.candidates.functions import Function, Quadratic
from lyapswitch.expressions.graph import ZERO
from lyapswitch.learning.examples import Examples, Rows
from lyapswitch.learning.sampling import Sampler
from lyapswitch.obligations.clauses import Clause, Layout

ROUNDS = 12
MARGIN_KEPT = 0.5


class _Inequality:
    """A clause that holds everywhere, as matrices at sample points."""

    def __init__(self, layout: Layout, clause: Clause, slopes: Tape, random: np.random.Generator) -> None:
        self.clause, self.slopes, self.scale = clause, slopes, layout.problem.domain.scale
        self.sampler = Sampler(layout.problem, clause.place, random)
        self.kept = self._slopes(self.sampler.draw(1))
        change = self.kept[0] - np.eye(len(self.scale)) * layout.problem.discrete
        self.speed = np.linalg.norm(change, 2) + 1e-12 if clause.condition == "decrease" else 1.0

    def _slopes(self, points: np.ndarray) -> np.ndarray:
        n = len(self.scale)
        return np.nan_to_num(self.slopes(points)).reshape(-1, n, n) * self.scale / self.scale[:, None]

    def matrix(self, a: Any, functions: Sequence[Any]) -> Any:
        """M for the slopes `a`, with arrays or with CVXPY's variables."""
        plus, minus = self.clause.plus, self.clause.minus
        assert plus is not None
        left = np.swapaxes(a, -1, -2) @ functions[plus.function]
        return (left @ a - functions[minus.function] if minus else left + functions[plus.function] @ a) / self.speed

    def attack(self, functions: Sequence[np.ndarray], margin: float) -> bool:
        """Keep the worst slopes, if they lose half the margin."""

        def score(points: np.ndarray) -> np.ndarray:
            return np.linalg.eigvalsh(self.matrix(self._slopes(points), functions))[:, -1]

        varies = len(self.slopes.variables)
        points, scores = self.sampler.climb(score, self.sampler.draw(300 if varies else 1), 4, 4 * varies)
        self.kept = np.concatenate([self.kept, self._slopes(points[scores > -margin / 2])])
        return bool((scores > -margin / 2).any())


class SemidefiniteLearner:
    """Clauses with guards, or with kinks at the origin, are asked at sample points instead."""

    def __init__(
        self, layout: Layout, decay: Sequence[Clause], random: np.random.Generator, check_time: Callable[[], None]
    ) -> None:
        problem, self.layout, self.check_time = layout.problem, layout, check_time
        self.basis = np.diag(1 / problem.domain.scale)
        self.inequalities: list[_Inequality] = []
        self.examples: dict[Clause, Examples] = {}
        for clause in decay:
            if clause.plus is None:
                continue
            image = (clause.plus.direction or clause.plus.point)[:-1]
            secants = [problem.expansion.secant(part) for part in image] if problem.rests(image) else [None]
            if clause.place.atoms or None in secants:
                self.examples[clause] = Examples(layout, clause, self.basis, 2, random)
            else:
                slopes = Tape([(secant or {}).get(i, ZERO) for secant in secants for i in range(problem.n)])
                self.inequalities.append(_Inequality(layout, clause, slopes, random))
        self.pool = [self._matrix(examples.draw(40 * problem.n)) for examples in self.examples.values()]
        self.values, self.hopeful = np.zeros((layout.count, problem.n, problem.n)), True

    def _matrix(self, rows: Rows) -> np.ndarray:
        n = self.layout.problem.n
        matrix = np.zeros((len(rows.scale), self.layout.count, n, n))
        for function, index, (weight, point, direction) in rows.slots():
            partner = weight[:, None] * point[:, :n] + 2 * direction[:, :n]
            matrix[index, function] += point[:, :n, None] * partner[:, None, :]
        return matrix.reshape(len(matrix), self.layout.count * n * n)

    def _solve(self, floor: float | None) -> float:
        """The best margin; or, given a margin, the roundest level sets. Returns the margin, 0 on failure."""
        import cvxpy as cp

        self.check_time()
        identity = np.eye(self.layout.problem.n)
        functions = [cp.Variable(identity.shape, symmetric=True) for _ in self.values]
        least = cp.Variable()
        margin = least if floor is None else floor
        constraints = [sum(map(cp.trace, functions)) == len(functions) * len(identity)]
        constraints += [function >> least * identity for function in functions]
        constraints += [
            item.matrix(a, functions) << -margin * identity for item in self.inequalities for a in item.kept
        ]
        if sum(map(len, self.pool)):
            constraints.append(np.vstack(self.pool) @ cp.hstack([cp.vec(f, order="C") for f in functions]) <= -margin)
        try:
            with warnings.catch_warnings(action="ignore"):
                cp.Problem(cp.Maximize(least), constraints).solve(solver=cp.CLARABEL, time_limit=30.0)
        except cp.SolverError:
            return 0.0
        if least.value is None:
            return 0.0
        self.values = np.array([function.value for function in functions])
        return float(least.value) if floor is None else floor

    def _attack(self, margin: float) -> bool:
        found = [item.attack(list(self.values), margin) for item in self.inequalities]
        for clause, examples in self.examples.items():
            self.learn(clause, examples.sampler.draw(500))
            found.append((self.pool[-1] @ self.values.ravel()).max(initial=-1) > -margin / 2)
        return any(found)

    def propose(self) -> list[Function] | None:
        for _ in range(ROUNDS if self.hopeful else 0):
            if (margin := self._solve(None)) < 1e-7:
                return None
            if self._attack(margin):
                continue
            safe = self.values
            for _ in range(ROUNDS // 3):
                if self._solve(margin * MARGIN_KEPT) and not self._attack(margin * MARGIN_KEPT):
                    safe = self.values
                    break
            self.values, self.hopeful = safe, False
            return self.attempt()
        return None

    def attempt(self) -> list[Function] | None:
        return [Quadratic(self.basis @ value @ self.basis) for value in self.values] if self.values.any() else None

    def learn(self, clause: Clause, points: np.ndarray) -> None:
        self.hopeful = True
        if examples := self.examples.get(clause):
            rounds = 6 * self.layout.problem.n
            worst = examples.worst(lambda rows: self._matrix(rows) @ self.values.ravel(), points, 24, rounds)
            self.pool.append(self._matrix(worst))
        for item in self.inequalities:
            if item.clause == clause:
                item.kept = np.concatenate([item.kept, item._slopes(points[:3])])
