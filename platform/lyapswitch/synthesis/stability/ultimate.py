"""Ultimate bounds, for systems with ripple, friction or a disturbance: first some absorbing set, then smaller boxes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from lyapswitch.checking.certificate import StabilityCertificate
from lyapswitch.checking.session import Session
from lyapswitch.core.expressions.graph import ZERO, Expr, number
from lyapswitch.core.functions.polynomial import Polynomial
from lyapswitch.core.model.sets import Box, ClosedSet, as_box
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.stability import Stability, confinement
from lyapswitch.core.questions.ultimate import Refinement, absorption, beyond, enclosure
from lyapswitch.synthesis.assignments import lyapunov_assignments
from lyapswitch.synthesis.learners.absorbing import AbsorbingLearner, Fit, Rates
from lyapswitch.synthesis.line_search import bisect
from lyapswitch.synthesis.stability.frame import may_touch
from lyapswitch.synthesis.stability.levels import Levels

MOST_WEIGHTS = 130  # of all the functions together
ROUNDS = 8  # of learning from counterexamples
BUDGET = 3_000_000  # boxes for one obligation
PRECISION = 1e-3  # of a limit, as a share of the box that is narrowed
WORTH_WHILE = 0.01  # by which a side must move, as a share of the box's width
SWEEPS = 4  # over all the sides
NARROW_ENOUGH = 2e-4  # as a share of the domain
MOST_WORK = 2000  # on refinements, for each state, in the units of `AbsorbingLearner.work`
BOXES_A_MILLISECOND = 800
MOST_REFINED = 6  # states
INFORMATIVE = 0.9  # of the domain's width, which an ultimate bound must be under in some state
LARGE_ENOUGH = 0.7  # of the domain, for a region
REGIONAL_SHARES = (1.0, 0.5, 0.25, 0.1)  # of the domain, on which functions are fitted under `goal: region`


def _degrees(assignment: FunctionAssignment) -> list[int]:
    def weights(degree: int) -> int:
        return math.comb(assignment.system.n + degree, degree) * assignment.count * (3 if assignment.clocked else 1)

    return [degree for degree in (2, 4, 6) if weights(degree) <= MOST_WEIGHTS * (3 if degree == 2 else 1)]


def radius_round(system: System, box: Box | np.ndarray) -> float:
    """Of a ball about the origin, in the system's norm, that holds the box."""
    corner = np.abs(box).max(axis=0)
    return float(np.linalg.norm(corner if system.norm.matrix is None else np.abs(system.norm.matrix) @ corner))


class UltimateBounds:
    def __init__(self, question: Stability, session: Session, random: np.random.Generator) -> None:
        self.question, self.system, self.session, self.random = question, question.system, session, random
        self._work = 0.0

    def _proved(
        self,
        learner: AbsorbingLearner,
        fit: Fit | None,
        refit: Callable[[Rates], Fit | None],
        conditions: list[Condition],
        budget: int = BUDGET,
    ) -> Family | None:
        """The fit's functions, fitted again to the verifier's counterexamples until they meet the conditions."""
        for _ in range(ROUNDS):
            if fit is None:
                break
            family = learner.family(fit)
            failures = self.session.prove("the ultimate bound", family, family.obligations(conditions), budget)
            if not failures:
                return family
            if not len(points := np.vstack([failure.points for failure in failures])):
                break
            learner.learn(self.random.permutation(points))
            fit = refit(fit.rates)
        return None

    def limit(self, family: Family, level: float, where: ClosedSet, state: int, end: int) -> float:
        """A proved limit, low (end 0) or high (1), of that state on the part of the set with V at most the level."""
        ends = where.box(self.system)[:, state].tolist()

        def holds(limit: float) -> bool:
            conditions = beyond(family.assignment, number(level), where, state, end, limit)
            return not self.session.prover.failures(family.obligations(conditions), BUDGET // 10)

        return bisect(holds, ends[end], ends[1 - end], PRECISION * (ends[1] - ends[0]))

    def box(self, family: Family, level: float) -> Box:
        limits = [
            [self.limit(family, level, ClosedSet(), state, end) for state in range(self.system.n)] for end in (0, 1)
        ]
        return as_box(np.sort(limits, axis=0))

    def certificates(self, dwell: Expr) -> Iterator[StabilityCertificate]:
        """Certificates with no hole, from the simplest functions on. Each still has to be accepted."""
        choices = lyapunov_assignments(self.system, dwell, self.random)
        for share in REGIONAL_SHARES if self.question.regional else REGIONAL_SHARES[:1]:
            for degree in (2, 4, 6):
                for assignment in choices:
                    if degree in _degrees(assignment) and (found := self._absorbing(assignment, degree, share)):
                        yield found

    def enlargements(self, certificate: StabilityCertificate) -> Iterator[StabilityCertificate]:
        """Certificates with ever larger regions, from higher degrees, while that gains. Each has to be accepted."""
        assignment, function = certificate.family.assignment, certificate.family.functions[0]
        assert isinstance(function, Polynomial)
        for degree in (degree for degree in _degrees(assignment) if degree > function.degrees.max()):
            if certificate.share > LARGE_ENOUGH or self.system.is_global:
                return
            found = self._absorbing(assignment, degree, 1.0, MOST_WORK / 3)
            if found is None or found.share < 1.05 * certificate.share:
                return
            yield (certificate := found)

    def _absorbing(
        self, assignment: FunctionAssignment, degree: int, share: float, most_work: float = math.inf
    ) -> StabilityCertificate | None:
        system, touching = self.system, may_touch(self.system)
        self.session.say(f"looking for an absorbing set (polynomial of degree {degree})")
        box = as_box(share * system.domain.box)
        learner = AbsorbingLearner(assignment, ClosedSet(within=box), degree, self.random)
        learner.most_work = most_work
        high = learner.values_on(
            confinement(assignment, ZERO, touching) + enclosure(assignment, ZERO, ClosedSet(), box)
        )

        def distance(points: np.ndarray) -> np.ndarray:
            return np.mean((points[:, : system.n] @ learner.shape.basis) ** 2, axis=1) / 2

        falling = absorption(assignment, ZERO, ClosedSet())
        conditions = [c.under(number(0.9)) for c in falling] if self.question.regional else falling
        family = self._proved(
            learner,
            learner.best_fit(distance, None, high),
            lambda rates: learner.robust_fit(distance, rates, high),
            conditions,
        )
        if family is None:
            return None
        if not (level := Levels(self.session, family, self.random, self.question.regional).region(None)):
            return None
        box = self.box(family, 0.0)
        if not (np.diff(box, axis=0) < INFORMATIVE * 2 * system.domain.scale).any():
            return None
        radius = 1.001 * radius_round(system, box)
        return StabilityCertificate(self.question, family, None, max(level, 1e-9), 0.0, radius, None, touching, box)

    def refinements(self, certificate: StabilityCertificate) -> Iterator[StabilityCertificate]:
        """The certificate with ever smaller boxes. Each still has to be accepted."""
        system, assignment = self.system, certificate.family.assignment
        if system.n > MOST_REFINED:
            return
        if certificate.box is None:
            yield (certificate := replace(certificate, box=self.box(certificate.family, certificate.inner_level)))
        for choice in lyapunov_assignments(system, assignment.dwell, self.random):
            if choice.clocked == assignment.clocked:  # the last is the most general
                assignment = choice
        rates: dict[int, Rates] = {}
        for degree in _degrees(assignment):
            for _ in range(SWEEPS if degree < 6 else 1):
                before = certificate
                for state, end in np.ndindex(system.n, 2):
                    if degree == 6 and state and certificate is before:
                        return  # that degree is slow, and has gained nothing on the first state
                    if refinement := self._narrowed(assignment, degree, certificate.boxes[-1], state, end, rates):
                        certificate = replace(certificate, refinements=(*certificate.refinements, refinement))
                yield certificate
                if (np.diff(certificate.boxes[-1], axis=0) > 0.8 * np.diff(before.boxes[-1], axis=0)).all():
                    break

    def _narrowed(
        self, assignment: FunctionAssignment, degree: int, box: Box, state: int, end: int, rates: dict[int, Rates]
    ) -> Refinement | None:
        """A function that moves one side of the box inward, if that gains enough."""
        width, sign, where = box[1][state] - box[0][state], 2 * end - 1, ClosedSet(within=box)
        left = MOST_WORK * self.system.n - self._work
        if left < 0 or width < NARROW_ENOUGH * self.system.domain.scale[state]:
            return None
        self.session.say(f"narrowing the ultimate bound on {self.system.states[state]}")
        learner = AbsorbingLearner(assignment, where, degree, self.random)
        learner.most_work = min(left, MOST_WORK / 3)

        def outward(points: np.ndarray) -> np.ndarray:
            return sign * (points[:, state] - box[end][state]) / width

        fit, family = learner.best_fit(outward, rates.get(state)), None
        ends, boxes = np.array(box), self.session.prover.boxes
        if fit and fit.cost < -WORTH_WHILE:
            rates[state], conditions = fit.rates, absorption(assignment, ZERO, where)
            refit = partial(learner.robust_fit, outward, high=None)
            family = self._proved(learner, fit, refit, conditions, int(left * BOXES_A_MILLISECOND / 4))
        if family:
            ends[end, state] = self.limit(family, 0.0, where, state, end)
        self._work += 30 + learner.work + (self.session.prover.boxes - boxes) / BOXES_A_MILLISECOND
        return Refinement(family, as_box(ends)) if family and ends[end, state] != box[end][state] else None
