"""Choosing the levels and the radius: estimated by hill climbing, then proved, and moved until they are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lyapswitch.checking.session import Session
from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, number
from lyapswitch.core.functions.polynomial import Polynomial, Quadratic
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.proof.conditions import Condition, Term
from lyapswitch.core.proof.family import Family
from lyapswitch.core.proof.prover import UNLIMITED
from lyapswitch.core.questions.stability import bounding, confinement, decay, trapping
from lyapswitch.core.questions.ultimate import absorption
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.synthesis.learners.sampling import Sampler
from lyapswitch.synthesis.stability.frame import may_touch

ATTEMPTS = 14
PILOT = 16  # points for each state, which show whether a set is worth sampling
ON_A_WALL = 50  # points for each state, on a part of the domain's edge


class Extremum(NamedTuple):
    """A set and the function whose least value there is wanted; `known` is that value, where a formula gives it."""

    where: ClosedSet
    value: Expr
    known: float | None = None


def _short(value: float) -> float:
    return float(f"{value:.5g}")


def _lowest(tape: Tape, points: np.ndarray) -> np.ndarray:
    """The least of the tape's values at each point, negated so that climbing lowers it."""
    return -np.fmin.reduce(tape(points), axis=1)


class Levels:
    def __init__(self, session: Session, family: Family, random: np.random.Generator, regional: bool) -> None:
        self.regional = regional
        self.fills = False  # whether the last `region` is all of the domain
        self.session, self.family, self.random, self.system = session, family, random, session.system
        self.neural = neural = any(function.opaque for function in family.functions)
        self.allowance = 0.002 if self.system.n <= 2 else 0.01 if self.system.n == 3 or not neural else 0.03
        self._spectra: dict[Quadratic, list[float]] = {}
        self.samples = 600 if self.regional else 150
        self.flat = self.regional and neural  # near that region's edge, so the level must be close
        # A polynomial's level in many states is proved by a matrix at once, or else is better moved than searched.
        self.budget = UNLIMITED if neural or self.system.n <= 4 else 300_000

    def _extrema(self, conditions: Sequence[Condition], sign: int) -> list[Extremum]:
        """For conditions on a level: V (sign 1) or its negative, on each one's set."""
        extrema = []
        for condition in conditions:
            term = condition.terms[0]._replace(weight=ONE)
            known = self._by_eigenvalue(condition.where, term, sign)
            extrema.append(Extremum(condition.where, sign * term.value(self.family.functions), known))
        return extrema

    def _by_eigenvalue(self, where: ClosedSet, term: Term, sign: int) -> float | None:
        """A quadratic's least value outside a ball, or its greatest inside one."""
        function, radius = self.family.functions[term.function], where.inner if sign > 0 else where.outer
        if not isinstance(function, Quadratic) or where.atoms or radius is None or term.point[:-1] != self.system.y:
            return None
        if approximate(radius) > self.system.inradius * (1 + 1e-9):
            return None
        return sign * self._spectrum(function)[0 if sign > 0 else -1] * approximate(radius) ** 2

    def _spectrum(self, function: Quadratic) -> list[float]:
        """Its eigenvalues in the system's norm, from the least."""
        if function not in self._spectra:
            inverse = self.system.norm.inverse
            matrix = function.matrix if inverse is None else inverse.T @ function.matrix @ inverse
            self._spectra[function] = np.linalg.eigvalsh(matrix).tolist()
        return self._spectra[function]

    def _least(self, extrema: Sequence[Extremum], count: int = 150) -> float:
        n, least = self.system.n + self.family.assignment.clocked, np.inf
        sampled: dict[ClosedSet, list[Expr]] = {}
        for where, value, known in extrema:
            if known is None:
                sampled.setdefault(where, []).append(value)
            else:
                least = min(least, known)
        for where, values in sampled.items():
            check_time()
            sampler = Sampler(self.system, where, self.random)
            curve = where.face is not None or (where.inner is not None and where.inner is self.system.domain.radius)
            piloted = bool(where.atoms) and not self.regional
            if piloted and not len(sampler.draw(PILOT * n)):
                continue  # as at a wall that no motion crosses; if the set is not empty, the verifier will say so
            rounds = 0 if n <= 2 and (curve or not where.atoms) else n * n
            points = sampler.draw((ON_A_WALL if piloted and curve and not self.neural else count) * n)
            _, scores = sampler.climb(partial(_lowest, Tape(values)), points, 12, rounds)
            least = min(least, -scores.max(initial=-np.inf))
        return least

    def _prove_under(
        self,
        stage: str,
        estimate: float,
        allowance: float,
        extrema: Sequence[Extremum],
        claims: Callable[[float], list[Condition]],
    ) -> float | None:
        """A number just under the least value at the extrema. `claims(number)` says so, one condition each."""
        if not np.isfinite(estimate):
            return None
        for _ in range(ATTEMPTS):
            level = _short(estimate - allowance * abs(estimate))
            pairs = zip(claims(level), extrema, strict=True)
            obligations = {part: extremum for claim, extremum in pairs for part in self.family.obligations([claim])}
            failures = self.session.prove(stage, self.family, obligations, self.budget)
            if not failures:
                return level
            allowance, estimate = min(allowance * 1.6, 0.5), level
            for failure in failures:
                tape = Tape([obligations[failure.obligation].value])
                estimate = min(estimate, np.nan_to_num(tape(failure.points), nan=np.inf).min(initial=np.inf))
        return None

    def _falling(self, hole: float | None) -> list[Condition]:
        """The conditions that limit the region: outside the hole or, with none, where V ≥ 0.

        One that is not strict holds by exact algebra, at every level or at none.
        """
        if not self.regional:
            return []
        assignment = self.family.assignment
        conditions = absorption(assignment, ZERO, ClosedSet()) if hole is None else decay(assignment, number(hole))
        return [condition for condition in conditions if condition.strict]

    def _region_extrema(self, hole: float | None) -> list[Extremum]:
        """The boundary and, if the conditions are needed only inside the region, the sets on which they fail."""
        assignment, functions = self.family
        extrema = self._extrema(confinement(assignment, ZERO, may_touch(self.system)), 1)
        # For these a search is quicker than samples, each of which would wander in search of an empty set.
        quick = self.system.n <= 3 and all(isinstance(function, Quadratic) for function in functions)
        for condition in self._falling(hole):
            obligation = condition.obligation(functions)
            (failing,) = obligation.where.cases(((Atom(-obligation.quantity),),))
            empty = quick and not self.session.prover.failures([obligation], budget=1)
            extrema.append(Extremum(failing, condition.present.value(functions), np.inf if empty else None))
        return extrema

    def estimate_region(self, hole: float) -> float:
        return self._least(self._region_extrema(hole), self.samples)

    def region(self, hole: float | None) -> float | None:
        """The level c."""
        assignment = self.family.assignment

        def claims(level: float) -> list[Condition]:
            inside = self._falling(hole)
            conditions = confinement(assignment, number(level), may_touch(self.system))
            return conditions + [c.under(number(level)) for c in inside]

        high = self._above_a_ball()
        if high and not self.session.prove("the region", self.family, self.family.obligations(claims(high))):
            self.fills = True
            return high
        extrema = self._region_extrema(hole)
        estimate = self._least(extrema, self.samples)
        if unlimited := estimate == np.inf:  # no state can reach the edge, so any level will do
            estimate = self._above_all()
        level = self._prove_under("the region", estimate, self.allowance / (8 if self.flat else 1), extrema, claims)
        self.fills = unlimited and level is not None and level > 0.9 * estimate
        return level

    def _above_a_ball(self) -> float | None:
        """A level over V all over a ball, if V is a multiple of |y|². Where that decays, no motion leaves the ball."""
        (function, *others), radius = self.family.functions, self.system.domain.centred_radius
        if self.regional or others or radius is None or not isinstance(function, Quadratic):
            return None
        values = self._spectrum(function)
        is_round = values[0] == values[-1] and self.system.norm.euclidean and may_touch(self.system)
        return _short(2 * len(values) * values[0] * approximate(radius) ** 2) if is_round else None

    def _above_all(self) -> float:
        """A level well over V all over the domain. On a sphere, a quadratic is at most n times its mean."""
        system, (assignment, functions) = self.system, self.family
        points = system.points(system.domain.sample(self.samples * system.n, self.random))
        values = Tape([site.present.value(functions) for site in assignment.starts.values()])(points)
        return 2 * system.n * np.abs(np.nan_to_num(values)).max()

    def inner(self, hole: float) -> float | None:
        """The highest level in the hole, or one move from it."""
        assignment = self.family.assignment

        def claims(negated_level: float) -> list[Condition]:
            return trapping(assignment, number(hole), number(-negated_level))

        extrema = self._extrema(trapping(assignment, number(hole)), -1)
        estimate = min(self._least(extrema), -1e-30)
        negated = self._prove_under("the hole", estimate, 0.01 + self.allowance, extrema, claims)
        return None if negated is None else -negated

    def radius(self, hole: float, inner: float) -> float | None:
        """The radius of a ball that holds the hole and all that is under the inner level."""
        function = self.family.functions[0]
        degree = function.degrees.min() if isinstance(function, Polynomial) else 2
        radius, wanted = hole, inner * (1.01 + self.allowance)
        for _ in range(6 * ATTEMPTS):
            conditions = bounding(self.family.assignment, number(radius), number(inner))
            least = self._least(self._extrema(conditions, 1))
            if least > wanted:
                if not self.session.prove("the bound", self.family, self.family.obligations(conditions), self.budget):
                    return radius
                least = 0.9 * wanted
            growth = (wanted / least) ** (1 / degree) if least > 0 else np.inf
            radius = _short(radius * 1.01 * min(growth, 1.4 if self.neural else 4.0))
        return None
