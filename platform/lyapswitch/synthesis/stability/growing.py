"""Growing a region in rounds: train, prove, and keep the best proof, for as long as that gains and time allows."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from lyapswitch.checking.certificate import StabilityCertificate
from lyapswitch.checking.session import DEFAULT_TIMEOUT, Session
from lyapswitch.core.expressions.graph import number
from lyapswitch.core.functions import storage
from lyapswitch.core.proof.conditions import Condition, Obligation
from lyapswitch.core.proof.family import Family
from lyapswitch.core.proof.prover import Outcome
from lyapswitch.core.questions.stability import confinement, decay
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.synthesis.learners.growth import RegionLearner
from lyapswitch.synthesis.learners.learner import Shape
from lyapswitch.synthesis.learners.level_sets import LevelSetLearner, Proposal
from lyapswitch.synthesis.own_time import own_time
from lyapswitch.synthesis.stability.completion import SHRINK, Synthesis
from lyapswitch.synthesis.stability.frame import may_touch

ENOUGH = 0.97  # of the domain
WORTH_PROVING, WORTH_GOING_ON = 1.003, 1.02  # factors by which a region must grow
PROMISING = 1.15  # the same for a region that is not proved yet
FEW_STATES = 3
CLEAN, RELAPSE = 0.99, 0.93  # in few states, a round that ends under that level or share of the best is tried again
FIRST_BATCHES, LENGTHENING = 12, 1.6  # of a round's two halves, and from one round to the next
LEVELS_TRIED, MENDINGS = 4, 2  # for one proposal; and proposals that a round makes after counterexamples
SLACKS = (0.001, 0.005, 0.04)  # under the learner's level: for up to two states, for three, and for more
LOWER = (1 / 256, 1 / 64, 1 / 16, 1 / 4, 1 / 2)
LONG_PROOFS, LEAP = 5, 4.0  # from so many states, a lower level is proved first if it gains that factor
FIRST_BOXES = 300_000  # for each obligation
SPARE = 0.85  # the share of the time that is planned for


class Allowance:
    """The time for growth: `seconds`, or all of a time limit that is longer than the default.

    It counts `own_time`, and the wait for actors.
    """

    def __init__(self, session: Session, seconds: float) -> None:
        self.session = session
        self.patient = (session.timeout or math.inf) > DEFAULT_TIMEOUT  # whether small gains are worth a long wait
        self.seconds = SPARE * (session.timeout or math.inf if self.patient else seconds)
        self._start, self._waited = own_time(), 0.0

    @property
    def spent(self) -> float:
        return own_time() - self._start + self._waited

    @property
    def left(self) -> float:
        return min(self.seconds - self.spent, SPARE * (self.session.deadline - time.monotonic()))

    @contextmanager
    def proving(self) -> Iterator[None]:
        idle = time.monotonic() - time.thread_time()
        yield
        if self.session.has_actors:
            self._waited += time.monotonic() - time.thread_time() - idle


class Growth:
    """Grows the region of a synthesis. A design grows those of many closed loops, and overrides the hooks."""

    def __init__(self, synthesis: Synthesis, allowance: Allowance) -> None:
        self.synthesis, self.session, self.allowance = synthesis, synthesis.session, allowance
        self.loop, self._proof_seconds = synthesis.loop, 0.0
        self.worth = WORTH_GOING_ON
        self.out_of_reach = False  # whether a proof by boxes takes too long even at a low level

    @property
    def best(self) -> StabilityCertificate | None:
        return self.synthesis.best

    @property
    def share(self) -> float:
        return self.best.share if self.best else 0.0

    @property
    def hole(self) -> float:
        """Where convergence is to be proved, one so small that it is closed at the first try."""
        best = self.synthesis.best
        if best and best.hole and not best.bound:
            return min(best.hole, self.synthesis.largest_hole * SHRINK)
        return self.synthesis.largest_hole

    @property
    def trained_hole(self) -> float:
        """The smaller one outside which V is trained to fall."""
        return self.hole * SHRINK

    @property
    def finished(self) -> bool:
        """Growth cannot keep terms that cancel exactly, as they must where a move may leave V as it is."""
        moves = self.best.family.assignment.moves if self.best and not self.best.system.timed else []
        full = bool(self.best and self.best.family is self.synthesis.filling) or self.share > ENOUGH
        return full or self.out_of_reach or any(move.may_idle for move in moves)

    def widenings(self, shape: Shape) -> Iterator[Shape]:
        """The shape, and then wider ones, while the last one gained and there is time to begin again."""
        for factor in (1, 1.5, 2):
            before = self.share
            yield tuple(int(width * factor) for width in shape)
            idle = self.share <= WORTH_GOING_ON * before
            if idle or self.finished or self.allowance.left < 3 * self.allowance.spent:
                return

    def family_of(self, learner: LevelSetLearner, proposal: Proposal) -> Family:
        """The proposal's functions, for the system of `synthesis`."""
        return Family(learner.assignment, proposal.functions)

    def rows_of(self, learner: LevelSetLearner, points: np.ndarray) -> np.ndarray:
        """The verifier's points, as rows of the learner's system."""
        return points

    def state_of(self, proposal: Proposal) -> dict[str, Any]:
        """What a checkpoint keeps of a proposal."""
        return {"functions": list(map(storage.encode, proposal.functions)), "level": proposal.level}

    def grow(self, learner: RegionLearner, label: str, rounds: float = math.inf) -> None:
        """Train and prove for at most that many rounds."""
        batches, idle, pace, reached = FIRST_BATCHES, 0.0, 0.0, learner.cloud.volume()
        while rounds and idle < (2 if self.allowance.patient else 1) and not self.finished:
            left = self.allowance.left - 1.5 * self._proof_seconds
            if left <= pace * FIRST_BATCHES / 2:
                break
            batches = int(min(batches, left / pace) if pace else batches)
            before, begun = self.share, self.allowance.spent
            self.session.say(f"growing the region from {100 * before:.3g}% of the domain ({label})")
            learner.spread(batches)
            proposal = learner.settle(batches)
            pace = (self.allowance.spent - begun) / batches
            faltered = learner.n <= FEW_STATES and (proposal.level < CLEAN or proposal.volume < RELAPSE * reached)
            proposal = self._mend(learner, proposal, pace)
            if proposal.level < 0.5:
                learner.ease /= 2  # the margins cannot be met
            gained = self.share > self.worth * before or proposal.volume > PROMISING * reached
            reached = max(reached, proposal.volume)
            idle = 0 if gained else idle + (1 if proposal.level > 0.95 and not faltered else 0.5)
            batches, rounds = int(batches * LENGTHENING), rounds - 1

    def _mend(self, learner: RegionLearner, proposal: Proposal, pace: float) -> Proposal:
        """Prove the proposal, or one that is mended. A batch takes `pace` seconds."""
        for _ in range(MENDINGS if learner.n > 3 else 0):  # a proof costs more than mending what is known
            if 0.2 < proposal.level < 0.95 and self.allowance.left > pace * 2 * FIRST_BATCHES:
                proposal = learner.settle(FIRST_BATCHES // 2, mending=True)
        for mendings in range(MENDINGS, -1, -1):
            if self.certify(learner, proposal) or not mendings or self.allowance.left < pace * FIRST_BATCHES:
                break
            proposal = learner.settle(FIRST_BATCHES // 2, mending=True)
        return proposal

    def certify(self, learner: RegionLearner, proposal: Proposal) -> bool:
        """Prove the proposal at as high a level as holds. Says False if mending it may give a larger region."""
        family, level = self.family_of(learner, proposal), proposal.level
        slack = SLACKS[int(np.clip(learner.n - 2, 0, 2))]
        before = self.share
        for lower in level * np.array(LOWER) if learner.n >= LONG_PROOFS else ():  # these are far quicker to prove
            leaps = self.share_at(family, lower) > LEAP * self.share
            if leaps and self._at_level(learner, proposal._replace(level=lower), family, 0.15) is None:
                self.out_of_reach = self.share == before
                return True
        for _ in range(LEVELS_TRIED):
            level *= 1 - slack
            poor = learner.cloud.volume(level) < learner.cloud.volume() / 2
            if self.share_at(family, level) <= (LEAP if poor else WORTH_PROVING) * self.share:
                return level > 0.98 - slack
            if (holds := self._at_level(learner, proposal._replace(level=level), family)) is None:
                return True
            if holds == math.inf:
                return level > 0.9
            level, slack = min(level, holds, learner.level()), 2 * slack
        return False

    def share_at(self, family: Family, level: float) -> float:
        if not level > 0:
            return 0.0
        return StabilityCertificate(self.synthesis.question, family, self.hole, level, 0, self.hole).share

    def conditions(self, family: Family, level: float) -> list[Condition]:
        """What must hold for that level set to be a region of attraction."""
        assignment = family.assignment
        walls = confinement(assignment, number(level), may_touch(assignment.system, True))
        return walls + [condition.under(number(level)) for condition in decay(assignment, number(self.hole))]

    def complete(self, proposal: Proposal, family: Family) -> None:
        """Make a certificate of a level set whose `conditions` hold."""
        with self.allowance.proving():
            self.synthesis.complete(lambda hole, last: family, self.hole, proposal.level)
        self.proved(proposal, family)

    def _at_level(self, learner: RegionLearner, proposal: Proposal, family: Family, part: float = 0.5) -> float | None:
        """The least V at a counterexample: infinite if the region is proved, and None if the proof is too long."""
        begun, least = self.allowance.spent, float(f"{proposal.level:.5g}")
        present = {each: c.present for c in self.conditions(family, least) for each in family.obligations([c])}
        if not (failures := self._prove(family, list(present), part)):
            self.complete(proposal._replace(level=least), family)
            self._proof_seconds = self.allowance.spent - begun
            return math.inf
        if not (failures := [failure for failure in failures if len(failure.points)]):
            learner.ease *= 2  # a wider margin shortens it
            return None
        learner.learn(self.rows_of(learner, np.vstack([failure.points for failure in failures])))
        for failure in failures:
            values = Tape([present[failure.obligation].value(family.functions)])(failure.points)
            least = min(least, np.nan_to_num(values).min())
        return least

    def proved(self, proposal: Proposal, family: Family) -> None:
        if self.best and self.best.family is family:
            self.loop.remember("region", self.state_of(proposal))

    def _prove(self, family: Family, obligations: list[Obligation], part: float = 0.5) -> list[Outcome]:
        """The failures. A proof that would take over that part of the time left is given up."""
        budget, begun, limit = FIRST_BOXES, self.allowance.spent, part * self.allowance.left
        while True:
            with self.allowance.proving():
                failures = self.session.prove("the region", family, obligations, budget)
            unfinished = failures and not any(len(failure.points) for failure in failures)
            if not unfinished or 2 * (self.allowance.spent - begun) > limit or budget > 1 << 40:
                return failures
            budget *= 2
