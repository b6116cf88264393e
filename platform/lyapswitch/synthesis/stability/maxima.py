"""Growing a region with a maximum of quadratics: spread it, cool it, and mend it with the verifier's counterexamples.

Samples miss the last violations, which lie in corners where many pieces meet. A proof of such a function is quick
enough to be the search for them, so the level is fixed, and each round of mending learns from every failure.
"""

import itertools

import numpy as np

from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.family import Family
from lyapswitch.core.proof.prover import Outcome
from lyapswitch.synthesis.learners.piecewise_growth import PieceLearner
from lyapswitch.synthesis.stability.growing import WORTH_PROVING, Growth

LEVEL = 0.97  # just outside the set that is proved, V must still fall
FIRST_PIECES = (3, 1)  # for each state, with one more in each later round; the second for a map, whose proof is longer
SPREADING = 0.33  # the share of the time left for which the set may spread
SPLIT_EVERY, SPLITTING = 3, 0.8  # steps; and the share of the spreading in which pieces are split
WINDOW, STALLED = 50, 1.01  # spreading ends when so many steps gain less than that factor
PULL, MOMENTUM = 2.4, 0.75
COOLED, COOLING_STEPS, COOLING_MOMENTUM = 0.8, 30, 0.5  # the first is the pull after those steps
LEAST_PULL = 0.1  # each mending halves the pull, and drops it from here
MOST_MENDINGS = 50
MENDING_STEPS, MOST_STEPS = 14, 42  # with a pull, and in all
CLEAN_STEPS = 5  # before the verifier is asked again, which takes as long as some fifty steps
CAUTION = 1.1  # the factor on the margins after each look at all the obligations
GLANCE, MOST_BOXES = 4000, 1_000_000  # for each obligation: at first, and before its margin is widened instead
POINTS = 8  # that are learnt from each failure
WORTH_ANOTHER = 1.03  # the gain of a round after which there is another
OVERTIME = 1.5  # times the allowance, up to which a round that is being mended may go on


def _where_it_stalled(failure: Outcome) -> Outcome:
    return failure if failure.unfinished is None else failure._replace(points=failure.unfinished[None])


class _Round:
    def __init__(self, growth: Growth, learner: PieceLearner) -> None:
        self.growth, self.learner, self.allowance = growth, learner, growth.allowance
        self._most_boxes = MOST_BOXES

    @property
    def _overdue(self) -> bool:
        return self.allowance.spent > OVERTIME * self.allowance.seconds

    def spread(self, pieces: int) -> None:
        learner, volumes = self.learner, []
        begun, seconds = self.allowance.spent, SPREADING * self.allowance.left
        for step in itertools.count(1):
            if (progress := (self.allowance.spent - begun) / max(seconds, 1e-9)) >= 1:
                break
            learner.step(PULL, MOMENTUM)
            volumes.append(learner.cloud.volume())
            if step % SPLIT_EVERY == 0 and progress < SPLITTING:
                learner.split(pieces)
            last, earlier = np.mean(volumes[-WINDOW:]), np.mean(volumes[-2 * WINDOW : -WINDOW] or 0)
            if step > SPLIT_EVERY * pieces + 2 * WINDOW and last < STALLED * earlier:
                break
        for pull in np.geomspace(PULL, COOLED, COOLING_STEPS):
            learner.step(pull, COOLING_MOMENTUM)

    def mend(self) -> None:
        """Until the region is proved, or is no larger than the best so far."""
        growth, learner, pull, suspects = self.growth, self.learner, COOLED, list[int]()
        for _ in range(MOST_MENDINGS):
            if self._overdue:
                return
            proposal = learner.proposal(LEVEL)
            family = growth.family_of(learner, proposal)
            obligations = family.obligations(growth.conditions(family, LEVEL))
            failures = [each for each in self._prove(family, [obligations[i] for i in suspects]) if len(each.points)]
            if not failures:
                if growth.share_at(family, LEVEL) <= WORTH_PROVING * growth.share:
                    return
                if not (failures := self._failures(family, obligations)):
                    growth.complete(proposal, family)
                    return
                learner.ease *= CAUTION
            suspects = [obligations.index(failure.obligation) for failure in failures]
            learner.learn(growth.rows_of(learner, np.vstack([failure.points[:POINTS] for failure in failures])))
            steps, pull = (MENDING_STEPS, pull / 2) if pull > LEAST_PULL / 2 else (2, 0.0)
            self._settle(steps, pull)

    def _settle(self, steps: int, pull: float) -> None:
        """So many steps with the pull, and then more without it, until the searches have found nothing for a while."""
        clean = 0
        for step in range(MOST_STEPS):
            self.learner.step(pull if step < steps else 0.0)
            clean += step >= steps and self.learner.clean
            if clean == CLEAN_STEPS:
                return

    def _prove(self, family: Family, obligations: list[Obligation], budget: int = GLANCE) -> list[Outcome]:
        with self.allowance.proving():
            return self.growth.session.prove("the region", family, obligations, budget, True) if obligations else []

    def _failures(self, family: Family, obligations: list[Obligation]) -> list[Outcome]:
        """Those with counterexamples. If there are none, those that take too long, each with where it has stalled."""
        budget = GLANCE
        while failures := self._prove(family, obligations, budget):
            if violated := [failure for failure in failures if len(failure.points)]:
                return violated
            if budget >= self._most_boxes or self._overdue:
                self._most_boxes *= 4
                return list(map(_where_it_stalled, failures))
            budget *= 4
        return []


def grow_maximum(growth: Growth, learner: PieceLearner, label: str) -> None:
    """Train and prove in rounds, with more pieces in each, while that gains and there is time for another."""
    allowance, ease, idle = growth.allowance, learner.ease, 0
    for pieces in itertools.count(FIRST_PIECES[learner.system.discrete] * learner.n + 2, learner.n):
        before, begun, learner.ease = growth.share, allowance.spent, ease
        if growth.finished or allowance.left <= 0:
            return
        growth.session.say(f"growing the region from {100 * before:.3g}% of the domain ({label})")
        current = _Round(growth, learner)
        try:
            current.spread(pieces)
            current.mend()
        except np.linalg.LinAlgError:  # the set has collapsed, and the best region so far stands
            return
        idle = 0 if growth.share > WORTH_ANOTHER * before else idle + 1
        if idle > allowance.patient or allowance.left < allowance.spent - begun:
            return
