"""Choosing the levels and the radius: estimated by hill climbing, then proved, and moved until they are."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from lyapswitch.arithmetic.tape import Tape, approximate
from lyapswitch.candidates.functions import Network, Polynomial, Quadratic
from lyapswitch.certify.certificate import Family
from lyapswitch.certify.session import Session
from lyapswitch.expressions.conditions import Atom
from lyapswitch.expressions.graph import Expr, number
from lyapswitch.learning.sampling import Sampler
from lyapswitch.obligations.clauses import Clause, Term
from lyapswitch.obligations.obligation import Obligation, evaluate, oblige
from lyapswitch.obligations.places import Place
from lyapswitch.search.prover import UNLIMITED

ATTEMPTS = 14


class Site(NamedTuple):
    """A place and the function whose least value there is wanted; `known` is that value, where a formula gives it."""

    place: Place
    value: Expr
    known: float | None = None


def _short(value: float) -> float:
    return float(f"{value:.5g}")


def _lowest(tape: Tape, points: np.ndarray) -> np.ndarray:
    """The least of the tape's values at each point, negated so that climbing lowers it."""
    return -np.fmin.reduce(tape(points), axis=1)


class Levels:
    def __init__(self, session: Session, family: Family, random: np.random.Generator) -> None:
        self.session, self.family, self.random, self.problem = session, family, random, session.problem
        self.neural = neural = any(isinstance(function, Network) for function in family.functions)
        self.allowance = 0.002 if self.problem.n <= 2 else 0.01 if self.problem.n == 3 or not neural else 0.03
        self.samples = 600 if self.problem.goal == "region" else 150
        self.flat = self.problem.goal == "region" and neural  # near that region's edge, so the level must be close
        # A polynomial's level in many states is proved by a matrix at once, or else is better moved than searched.
        self.budget = UNLIMITED if neural or self.problem.n <= 4 else 300_000

    def _sites(self, clauses: Sequence[Clause], sign: int) -> list[Site]:
        terms = [(clause.place, clause.minus or clause.plus) for clause in clauses]
        return [
            Site(place, sign * evaluate(term, self.family.functions), self._by_eigenvalue(place, term, sign))
            for place, term in terms
            if term
        ]

    def _by_eigenvalue(self, place: Place, term: Term, sign: int) -> float | None:
        """A quadratic's least value outside a ball, or its greatest inside one."""
        function, radius = self.family.functions[term.function], place.inner if sign > 0 else place.outer
        if not isinstance(function, Quadratic) or place.atoms or radius is None or term.point[:-1] != self.problem.y:
            return None
        if approximate(radius) > approximate(self.problem.domain.inradius):
            return None
        return np.linalg.eigvalsh(sign * function.matrix)[0] * approximate(radius) ** 2

    def _least(self, sites: Sequence[Site], count: int = 150) -> float:
        n, least = self.problem.n + self.family.layout.clocked, np.inf
        sampled: dict[Place, list[Expr]] = {}
        for place, value, known in sites:
            if known is None:
                sampled.setdefault(place, []).append(value)
            else:
                least = min(least, known)
        for place, values in sampled.items():
            self.session.prover.check_time()
            sampler, score = Sampler(self.problem, place, self.random), partial(_lowest, Tape(values))
            rounds = 0 if n <= 2 and not place.atoms else n * n
            _, scores = sampler.climb(score, sampler.draw(count * n), 12, rounds)
            least = min(least, -scores.max(initial=-np.inf))
        return least

    def _prove_under(
        self,
        stage: str,
        estimate: float,
        allowance: float,
        sites: Sequence[Site],
        claims: Callable[[float], list[Obligation]],
    ) -> float | None:
        """A number just under the least value at the sites. `claims(number)` says so, one obligation a site."""
        for _ in range(ATTEMPTS if np.isfinite(estimate) else 0):
            level = _short(estimate - allowance * abs(estimate))
            obligations = claims(level)
            failures = self.session.prove(stage, self.family, obligations, self.budget)
            if not failures:
                return level
            allowance, estimate = min(allowance * 1.6, 0.5), level
            for failure in failures:
                tape = Tape([sites[obligations.index(failure.obligation)].value])
                estimate = min(estimate, np.nan_to_num(tape(failure.points), nan=np.inf).min(initial=np.inf))
        return None

    def _obligations(self, clauses: Sequence[Clause], level: float) -> list[Obligation]:
        return [oblige(clause, self.family.functions, number(level)) for clause in clauses]

    def _region_sites(self, hole: float) -> list[Site]:
        """The barriers and, if the conditions are needed only inside the region, the places where they fail."""
        layout, functions = self.family
        sites = self._sites(layout.barriers(), 1)
        for clause in layout.decay(number(hole)) if self.problem.goal == "region" else ():
            (failing,) = clause.place.cases(((Atom(-oblige(clause, functions).quantity),),))
            sites.append(Site(failing, evaluate(clause.now, functions)))
        return sites

    def estimate_region(self, hole: float) -> float:
        return self._least(self._region_sites(hole), self.samples)

    def region(self, hole: float) -> float | None:
        """The level c."""
        barriers = self.family.layout.barriers()

        def claims(level: float) -> list[Obligation]:
            decay = self.family.decay(number(hole), under=number(level)) if self.problem.goal == "region" else []
            return self._obligations(barriers, level) + decay

        sites = self._region_sites(hole)
        estimate = self._least(sites, self.samples)
        if estimate == np.inf:  # no state can reach the edge, so any level will do
            estimate = -2 * self._least(self._sites(self.family.layout.beyond(number(hole)), -1))
        return self._prove_under("the region", estimate, self.allowance / (8 if self.flat else 1), sites, claims)

    def inner(self, hole: float) -> float | None:
        """The highest level in the hole, or one move from it."""
        clauses = self.family.layout.reach(number(hole))
        sites = self._sites(clauses, -1)
        estimate = min(self._least(sites), -1e-30)
        negated = self._prove_under(
            "the hole", estimate, 0.01 + self.allowance, sites, lambda level: self._obligations(clauses, -level)
        )
        return None if negated is None else -negated

    def radius(self, hole: float, inner: float) -> float | None:
        """The radius of a ball that holds the hole and all that is under the inner level."""
        function = self.family.functions[0]
        degree = function.degrees.min() if isinstance(function, Polynomial) else 2
        radius, wanted = hole, inner * (1.01 + self.allowance)
        for _ in range(6 * ATTEMPTS):
            clauses = self.family.layout.beyond(number(radius))
            least = self._least(self._sites(clauses, 1))
            if least > wanted:
                if not self.session.prove("the bound", self.family, self._obligations(clauses, inner), self.budget):
                    return radius
                least = 0.9 * wanted
            growth = (wanted / least) ** (1 / degree) if least > 0 else np.inf
            radius = _short(radius * 1.01 * min(growth, 1.4 if self.neural else 4.0))
        return None
