"""The search for a proof by matrix inequalities: over the functions, the dwell time and the sectors' reach."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np

from lyapswitch.checking.session import Session
from lyapswitch.core.expressions.graph import ZERO, Expr, number
from lyapswitch.core.model.lure import Lure
from lyapswitch.core.model.system import MAX_DWELL_STEPS, System
from lyapswitch.core.proof.parts import Computed
from lyapswitch.core.questions.large.ellipsoids import MatrixProof, matrices_of
from lyapswitch.core.questions.large.sectors import Sectors
from lyapswitch.core.questions.large.structured import spans
from lyapswitch.core.questions.stability import Stability
from lyapswitch.synthesis.large.quadratics import Quadratics, Solution
from lyapswitch.synthesis.large.slopes import estimate
from lyapswitch.synthesis.large.splits import decay_rate

# Reaches that are tried, as shares of those of the linearisation's ellipsoid.
REACHES = (1.0, 0.7, 0.5, 0.35, 0.25, 0.17, 0.12, 0.08, 0.05, 0.03, 0.01, 3e-3, 1e-3, 1e-4)
PADDINGS = (1.02, 1.2, 2.0)  # by which sampled sectors are widened, until the verifier proves them
BUDGET = 300_000  # boxes for one sector
QUICK_FAILURE = 40  # states, up to which reaches are tried from the widest down
RATE_SHARES = (0.95, 0.8, 0.5, 0.2, 0.02)  # of the linearisation's rate; nonlinear terms need at least half of it
DWELL_PRECISION = 0.01
CLEAR_MARGIN = 1e-5


def sectors_within(
    system: System, lures: Mapping[str, Lure], P: np.ndarray | Mapping[str, np.ndarray], share: float, padding: float
) -> dict[str, Sectors]:
    """Over that share of the ellipsoid yᵀPy ≤ 1, or of each mode's."""
    found = {}
    for name, lure in lures.items():
        C, own = lure.C.middle, P if isinstance(P, np.ndarray) else P[name]
        reaches = np.sqrt((C.T * np.linalg.solve(own, C.T)).sum(axis=0)) if len(C) else np.zeros(0)
        found[name] = estimate(system, lure, share * reaches, padding)
    return found


def sectors_over_domain(system: System, lures: Mapping[str, Lure], padding: float) -> dict[str, Sectors]:
    return {name: estimate(system, lure, spans(system.domain, lure.C), padding) for name, lure in lures.items()}


class MatrixSearch:
    """`confined` says that the nonlinear terms, and not the domain, limit the last region found."""

    def __init__(self, question: Stability, session: Session, make: Callable[..., MatrixProof]) -> None:
        self.question, self.system, self.session, self.make = question, question.system, session, make
        self.lures, self.jumps = matrices_of(self.system)
        self.linear = not any(lure.channels for lure in self.lures.values())
        self.confined = False
        scale = self.system.domain.scale
        near = sectors_within(self.system, self.lures, np.diag(scale**-2.0), 1e-5, PADDINGS[0])
        self._near = {  # the sectors at the equilibrium, with reaches that are no limit
            name: near[name]._replace(reaches=np.abs(lure.C.middle) @ scale) for name, lure in self.lures.items()
        }

    def proofs(self) -> Iterator[MatrixProof]:
        """Ever larger regions, each with its sectors and its matrix inequalities proved."""
        if not self._defined:
            return
        ranged = any(self.system.stay(name).most for name in self.lures)
        for first in self._plans():
            self.session.say("solving matrix inequalities")
            for plan in (first, replace(first, grid=17)) if ranged else (first,):
                if not (solution := plan.solve()):
                    break
                found = False
                for proof in self._grown(plan, solution):
                    found = True
                    yield proof
                if found:
                    return
            self.session.record("matrix inequalities", f"{first.count} × quadratic", "no candidate")

    def decaying(self) -> Iterator[MatrixProof]:
        """As `proofs`, for one function that falls at a share of the slowest linearisation's rate."""
        plan = Quadratics(self.system, dict.fromkeys(self.system.modes, 0), self.system.dwell or ZERO, self._near)
        if not self._defined or not (slowest := self._exponent(plan)) > 0:
            return
        for share in RATE_SHARES[0 if self.linear else 2 :]:
            self.session.say("solving matrix inequalities")
            proof, slowed = None, replace(plan, rate=share * slowest)
            for proof in self._grown(slowed, solution) if (solution := slowed.solve()) else ():
                yield proof
            if proof:
                return

    @property
    def _defined(self) -> bool:
        return all(np.isfinite(sectors.spreads).all() for sectors in self._near.values())

    def _plans(self) -> Iterator[Quadratics]:
        """One function for all modes, and then one each, at the problem's dwell time or the least that seems to do."""
        system, wait = self.system, self.system.dwell or ZERO
        each = Quadratics(system, {name: k for k, name in enumerate(system.modes)}, wait, self._near)
        yield replace(each, serves=dict.fromkeys(system.modes, 0))
        if system.average:
            slowest = self._exponent(each)
            for share in (0.8, 0.5, 0.95, 0.25) if slowest > 0 else ():
                yield replace(each, rate=share * slowest)
        elif each.count > 1 and (system.timed or system.discrete or wait is not ZERO or not system.arbitrary):
            yield each
        if system.dwell is None and self.jumps and (least := self._least_dwell(each)):
            for allowance in (1.0, 1.02, 1.1, 1.5) if self.linear else (1.05, 1.2, 1.5):
                yield replace(each, wait=self._rounded(least * allowance))

    def _slowest(self, plan: Quadratics) -> float:
        """The least rate of decay among the modes that have no `dwell` of their own."""
        fields = [field for name, field in plan.fields.items() if not self.system.modes[name].stay]
        return min((decay_rate(field, self.system.discrete) for field in fields), default=0.0)

    def _exponent(self, plan: Quadratics) -> float:
        """That rate, as an exponent in discrete time too."""
        slowest = self._slowest(plan)
        return -math.log1p(-min(slowest, 0.99)) if self.system.discrete else slowest

    def _rounded(self, time: float) -> Expr:
        return number(min(math.ceil(time), MAX_DWELL_STEPS) if self.system.discrete else Fraction(f"{time:.4g}"))

    def _least_dwell(self, plan: Quadratics) -> float | None:
        def feasible(time: float) -> bool:
            self.session.say(f"trying a dwell time of {time:.4g}")
            return bool(replace(plan, wait=self._rounded(time)).solve(False, CLEAR_MARGIN))

        if not (slowest := self._slowest(plan)) > 0:
            return None
        trials = [2.0**k / slowest for k in range(8)]
        trials = [min(math.ceil(time), MAX_DWELL_STEPS) for time in trials] if self.system.discrete else trials
        if (high := next(filter(feasible, trials), None)) is None:
            return None
        low = 0.0
        for _ in range(12):  # until the precision is relative to the answer
            if high - low <= (1 if self.system.discrete else DWELL_PRECISION * high):
                break
            middle = (low + high) // 2 if self.system.discrete else (low + high) / 2
            low, high = (low, middle) if feasible(middle) else (middle, high)
        return high

    def _grown(self, plan: Quadratics, linear: Solution) -> Iterator[MatrixProof]:
        """From the linearisation's solution: the widest sectors that can be met, and narrower while they gain."""
        if self.linear:
            yield from filter(None, [self._proof(plan, linear)])
            return
        shapes, start = {name: linear[0][k] / 1.05 for name, k in plan.serves.items()}, np.linalg.inv(linear[0][0])
        best, paddings = -math.inf, list(PADDINGS)
        whole = self.question.whole_domain and not self.system.is_global

        def attempt(share: float, search: bool = True) -> MatrixProof | None:
            """A proof with that reach, if it is the best so far."""
            while paddings:
                if whole:
                    sectors = sectors_over_domain(self.system, self.lures, paddings[0])
                else:
                    sectors = sectors_within(self.system, self.lures, shapes, share, paddings[0])
                if not all(np.isfinite(part.spreads).all() for part in sectors.values()):
                    break
                solution = replace(plan, sectors=sectors).solve(search, start=start, search=search)
                if not (proof := solution and self._proof(plan, solution)) or _size(proof) <= best:
                    break
                if self._sectors_hold(proof):
                    self.confined = share < 1
                    return proof
                paddings.pop(0)
            return None

        if whole:
            yield from filter(None, [attempt(1.0)])
            return
        shares = list(REACHES)
        if not plan.cheap or self.system.n > QUICK_FAILURE:  # failing is slow, so climb from what is at hand
            for k, share in enumerate(REACHES):
                if proof := attempt(share, search=False):
                    best = _size(proof)
                    shares = [share] if k == 0 and plan.cheap else shares[:k][::-1]
                    yield proof
                    break
        for share in shares:
            if share < 1 and best > self.system.n * math.log(share) + np.linalg.slogdet(start)[1] / 2:
                return  # this reach could hardly hold a larger region
            if proof := attempt(share):
                best = _size(proof)
                yield proof
            elif best > -math.inf:
                return

    def _proof(self, plan: Quadratics, solution: Solution) -> MatrixProof | None:
        """The proof at the highest level, if its matrix inequalities hold."""
        proof = self.make(self.question, plan.wait, 1.0, solution[0], plan.serves, solution[1])
        facts, highest = proof.analysis()
        if any(isinstance(fact, Computed) and fact.failure for fact in facts) or not min(highest.values()) > 1e-200:
            return None
        return replace(proof, level=min(highest.values()) * (1 - 1e-6))

    def _sectors_hold(self, proof: MatrixProof) -> bool:
        parts = [
            part
            for name, lure in self.lures.items()
            for part in proof.sectors[name].obligations(self.system, lure, name)
        ]
        return not self.session.prove("the sectors", proof.family, parts, BUDGET)


def _size(proof: MatrixProof) -> float:
    """The logarithm of the first ellipsoid's volume, over that of a unit ball."""
    return float(-np.linalg.slogdet(proof.matrices[0] / proof.level)[1] / 2)
