"""A feedback for a question of stability: a regulator, then linear and neural feedback trained together with V."""

from dataclasses import replace
from typing import Any

import numpy as np

from lyapswitch.checking.certificate import StabilityCertificate
from lyapswitch.core.expressions.graph import ZERO, number
from lyapswitch.core.functions import storage
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.stability import decay
from lyapswitch.synthesis import schedule
from lyapswitch.synthesis.assignments import assignments
from lyapswitch.synthesis.controllers.loops import ClosedLoops
from lyapswitch.synthesis.controllers.regulator import regulator
from lyapswitch.synthesis.learners.cloud import Cloud
from lyapswitch.synthesis.learners.feedback import Feedback, Law
from lyapswitch.synthesis.learners.growth import RegionLearner
from lyapswitch.synthesis.learners.guess import LinearGuess
from lyapswitch.synthesis.learners.learner import Shape, Task
from lyapswitch.synthesis.learners.level_sets import LevelSetLearner, Proposal
from lyapswitch.synthesis.learners.piecewise_growth import PieceLearner
from lyapswitch.synthesis.loop import Loop
from lyapswitch.synthesis.schedule import Plan
from lyapswitch.synthesis.stability.completion import SHRINK, Synthesis, decay_goal
from lyapswitch.synthesis.stability.growing import Allowance, Growth
from lyapswitch.synthesis.stability.maxima import grow_maximum
from lyapswitch.synthesis.stability.region import (
    MOST_NEURAL_STATES,
    QUADRATIC_ROUNDS,
    ellipsoid,
    first_region,
    learner_for,
    piece_learner,
    start_from,
)
from lyapswitch.synthesis.stability.shortfall import falls_short

SECONDS = 60.0  # by default
EFFORTS = (1.0, 0.01, 100.0, 1e-5)  # of the regulators that are tried over the whole domain
NEURONS = 8  # that a feedback gains each time that V widens


class Design(Growth):
    """Grows the regions of a plant's closed loops. `synthesis` is that of the last one."""

    def __init__(self, loops: ClosedLoops, loop: Loop) -> None:
        """`loop` keeps the checkpoint, and makes the random choices."""
        self.loops, self.plant, self.feedback = loops, loops.plant, regulator(loops.plant)
        super().__init__(self._synthesis_for(self.feedback), Allowance(loops.session, SECONDS))
        self.loop, hole = loop, min(self.synthesis.largest_hole, self.plant.system.inradius / 100)
        self._untrained = hole * SHRINK**2  # the radius within which the feedback is not trained

    def _synthesis_for(self, feedback: Feedback) -> Synthesis:
        return Synthesis(self.loops.question(feedback), Loop(self.loops.session, self.loops.options))

    @property
    def regional(self) -> bool:
        return self.loops.regional or self.synthesis.question.regional

    @property
    def best(self) -> StabilityCertificate | None:
        return self.loops.best if isinstance(self.loops.best, StabilityCertificate) else None

    @property
    def finished(self) -> bool:
        return super().finished if self.regional else self.best is not None

    @property
    def training_time(self) -> float:
        return 0.0 if self.finished or self.plant.system.n > MOST_NEURAL_STATES else self.allowance.left

    def _adopt(self, feedback: Feedback, earlier: FunctionAssignment) -> FunctionAssignment:
        """Turn to that closed loop, and return the same assignment for it."""
        self.feedback, self.synthesis = feedback, self._synthesis_for(feedback)
        return FunctionAssignment(
            self.synthesis.system, earlier.dwell, earlier.serves, earlier.clocked, earlier.unlimited
        )

    def family_of(self, learner: LevelSetLearner, proposal: Proposal) -> Family:
        return Family(self._adopt(proposal.feedback or self.feedback, learner.assignment), proposal.functions)

    def rows_of(self, learner: LevelSetLearner, points: np.ndarray) -> np.ndarray:
        if not learner.feedback:
            return points
        return np.insert(points, [self.plant.columns.start] * len(self.plant.names), 0.0, axis=1)

    def proved(self, proposal: Proposal, family: Family) -> None:
        if self.loops.offer(self.synthesis.best, self.feedback):
            laws = [[part.tolist() for part in law] for law in self.feedback.laws]
            self.loop.remember("design", self.state_of(proposal) | {"laws": laws})

    def certify(self, learner: RegionLearner, proposal: Proposal) -> bool:
        """Over the whole domain there are no walls, and the set must have spread past all of it."""
        if self.regional:
            return super().certify(learner, proposal)
        if proposal.level < 1 or proposal.volume < learner.cloud.volume(np.inf):
            return proposal.level >= 1
        family, hole = self.family_of(learner, proposal), self.hole
        failures = self._prove(family, family.obligations(decay(family.assignment, number(hole))))
        for failure in failures:
            learner.learn(self.rows_of(learner, failure.points))
        if not failures and self.synthesis.complete(lambda hole, last: family, hole):
            self.proved(proposal, family)
        return not failures

    def run(self) -> None:
        if self.trainable:
            self._regulate()
            self._improve()
        if not self.best or self.best.bound or self.out_of_reach:
            self._by_the_ordinary_solver(self.feedback if self.out_of_reach else self.loops.feedback or self.feedback)

    @property
    def trainable(self) -> bool:
        """Training needs a known dwell time, few states, and inputs that can hold x*."""
        system = self.plant.system
        held = all(map(self.plant.holds, filter(system.active_at_origin, system.modes)))
        return system.dwell is not None and system.n <= MOST_NEURAL_STATES and held

    def _by_the_ordinary_solver(self, feedback: Feedback, candidate: str | None = None) -> bool:
        """It knows more kinds of proof. If it fails with that feedback, it is given a stronger regulator."""
        feedbacks = feedback, regulator(self.plant, EFFORTS[1])
        return any(self.loops.solve(each, SECONDS / 2, candidate) for each in feedbacks)

    def _improve(self) -> None:
        """Train the feedback together with V, from the cheapest functions to the costliest."""
        system, candidate = self.plant.system, self.loops.options.candidate
        assert system.dwell is not None
        if candidate == "auto" and self.synthesis.question.may_grow and not self.regional and self._falls_short():
            self.loops.regional = True
            self._regulate()
        choices = assignments(replace(system, norm=self.loops.norm or system.norm), system.dwell, self.loop.random)
        general = next(schedule.networks(choices, (16, 16)), None)
        resumed = self._resume([choices[0], *([general.assignment] if general else [])])
        neural = general is not None and candidate != "quadratic"
        learner = None if resumed else self._train(None, choices[0], (), QUADRATIC_ROUNDS if neural else np.inf)
        if candidate == "auto" and self.regional and PieceLearner.suits(choices[0]):
            self._hold(choices[0], resumed)
        elif general and neural:
            for shape in self.widenings(general.shape):
                learner = self._train(learner, general.assignment, shape)

    def _falls_short(self) -> bool:
        """Whether the regulators' proofs on the whole domain gave no region, or one that is far too small."""
        return not self.best or falls_short(self.best, self.synthesis.loop.linearisation, MOST_NEURAL_STATES)

    def _regulate(self) -> None:
        """Try the regulators as they are."""
        for effort in EFFORTS:
            feedback = regulator(self.plant, effort)
            synthesis = self._synthesis_for(feedback)
            choices = assignments(synthesis.system, synthesis.system.dwell or ZERO, synthesis.random)
            if self.regional:
                first_region(synthesis, Plan(choices[0], LinearGuess, (2,)))
            else:
                any(map(synthesis.over_domain, schedule.polynomials(choices, (2,))))
            if synthesis.best:
                self.loops.offer(synthesis.best, feedback)
                self.feedback, self.synthesis = feedback, synthesis
                return

    def _resume(self, choices: list[FunctionAssignment]) -> bool:
        """Prove again the design that a checkpoint holds. Says whether it has a network."""
        saved: dict[str, Any] | None = self.loop.recall("design")
        if not saved:
            return False
        n = self.plant.system.n
        laws = [Law(*map(np.array, law)) for law in saved["laws"]]
        feedback = replace(self.feedback, laws=tuple(law._replace(weights=law.weights.reshape(-1, n)) for law in laws))
        functions = [storage.decode(item, n) for item in saved["functions"]]
        family = Family(self._adopt(feedback, choices[-1 if functions[0].opaque else 0]), functions)
        self.synthesis.complete(lambda hole, last: family, self.hole, saved["level"] if self.regional else None)
        return self.loops.offer(self.synthesis.best, feedback) and functions[0].opaque

    def _hold(self, assignment: FunctionAssignment, resumed: bool) -> None:
        """Grow a maximum for the regulator or the trained feedback, as it is. Training both ends in high gains."""
        if not (resumed or self.finished):
            learner = learner_for(self, self._adopt(regulator(self.plant), assignment), ())
            self.grow(learner, f"{self.feedback}, quadratic", QUADRATIC_ROUNDS)
        if not self.finished:
            closed = self._adopt(self.loops.feedback or self.feedback, assignment)
            grow_maximum(self, piece_learner(self, closed), f"{self.feedback}, maximum of quadratics")

    def _train(
        self, last: RegionLearner | None, assignment: FunctionAssignment, hidden: Shape, rounds: float = np.inf
    ) -> RegionLearner | None:
        """Grow on from the best certificate or, if there is none, from the last learner or a small ellipsoid."""
        if self.finished:
            return last
        system, random, linearisation = assignment.system, self.loop.random, self.synthesis.loop.linearisation
        basis, feedback = linearisation.basis(), self.loops.feedback or self.feedback
        start = ellipsoid(basis, assignment)
        if self.best:
            start = start_from(self.best, assignment)
        elif last and last.feedback:
            value, feedback = last.value, last.feedback
            start = lambda points: np.repeat(value(points)[:, :1], assignment.count, axis=1)  # noqa: E731
        cloud = Cloud.following(system, start, basis, random)
        if hidden:
            feedback = replace(feedback, laws=tuple(law.widened(NEURONS, cloud.basis, random) for law in feedback.laws))
        goal = decay_goal(assignment, number(self._untrained))
        task = Task(assignment, goal.conditions, goal.boundary if self.regional else list, linearisation, random)
        learner = RegionLearner(task, hidden, start, cloud, feedback)
        self.grow(learner, f"{feedback}, {'network' if hidden else 'quadratic'}", rounds)
        return learner
