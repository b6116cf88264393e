"""The counterexample-guided loop: learn, verify, and learn from what the verifier finds."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.checking.session import Session
from lyapswitch.core.functions import storage
from lyapswitch.core.functions.function import Function
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.proof.family import Family
from lyapswitch.core.proof.prover import UNLIMITED, Status
from lyapswitch.synthesis.learners.learner import Learner, SolverError, Task
from lyapswitch.synthesis.learners.marquardt import NetworkLearner
from lyapswitch.synthesis.linearisation import Linearisation, linearisation_of
from lyapswitch.synthesis.saved_state import SavedState
from lyapswitch.synthesis.schedule import Plan

MOST_UNSURE = 2  # rounds in a row in which the verifier neither proves nor refutes, after which a learner is dropped


class Options(NamedTuple):
    """The arguments of `certify` that steer the search."""

    seed: int = 0
    candidate: str = "auto"
    learner: type[Learner] = NetworkLearner  # of the networks
    checkpoint: SavedState | None = None
    given: Mapping[str, Any] | None = None  # the user's own function for each mode, if `candidate` is "given"


class Goal(NamedTuple):
    """Conditions to be met, and where V should be high. `stage` names them in the table of rounds.

    `key` tells them from others of the same run in a checkpoint. `budget` is the boxes allowed for each obligation.
    """

    stage: str
    key: tuple[object, ...]
    conditions: Sequence[Condition]
    boundary: Callable[[], Sequence[Condition]] = list
    budget: int = UNLIMITED
    hints: Any = None


class Loop:
    """`last_attempt` is that of the last learner to give up. `solver_errors` has a sentence on each failure."""

    def __init__(self, session: Session, options: Options) -> None:
        self.session, self.checkpoint = session, options.checkpoint
        self.random = np.random.default_rng(options.seed)
        self.last_attempt: Family | None = None
        self.solver_errors: dict[str, str] = {}
        self._proposals = (self.checkpoint and self.checkpoint.load()) or {}
        self._resumed = dict(self._proposals)
        self._hard: dict[object, dict[int, np.ndarray]] = {}  # kept from one dwell time to the next

    @cached_property
    def linearisation(self) -> Linearisation:
        return linearisation_of(self.session.system)

    def task(self, plan: Plan, goal: Goal) -> Task:
        like = (plan.shape, goal.stage, len(goal.conditions))
        hard = self._hard.setdefault(like, {}) if plan.assignment.clocked else None
        return Task(plan.assignment, goal.conditions, goal.boundary, self.linearisation, self.random, goal.hints, hard)

    def margin(self, plan: Plan, goal: Goal) -> float:
        """By how much the plan's functions seem able to meet the conditions, on samples; 0 if they do not."""
        try:
            learner = plan.learner(self.task(plan, goal), plan.shape)
            return learner.margin if learner.feasible() else 0.0
        except SolverError as error:
            self._solver_failed(plan, goal, error)
            return 0.0

    def propose(self, plan: Plan, goal: Goal) -> Family | None:
        """The learner's first functions, which are not proved."""
        try:
            functions = plan.learner(self.task(plan, goal), plan.shape).propose()
        except SolverError as error:
            self._solver_failed(plan, goal, error)
            return None
        return None if functions is None else Family(plan.assignment, functions)

    def solve(self, plan: Plan, goal: Goal) -> Family | None:
        """Functions that are proved to meet the conditions, or None if the plan's learner finds none."""
        if not all(map(plan.learner.accepts, goal.conditions)):
            return None
        try:
            return self._rounds(plan, goal)
        except SolverError as error:
            self._solver_failed(plan, goal, error)
            return None

    def _solver_failed(self, plan: Plan, goal: Goal, error: SolverError) -> None:
        self.session.record(goal.stage, plan, "solver failed")
        self.solver_errors.setdefault(str(error), f"For the candidate '{plan}', {error}.")

    def _rounds(self, plan: Plan, goal: Goal) -> Family | None:
        session, key = self.session, repr((str(plan), plan.learner.name, plan.shape, *goal.key))
        saved, unsure = self.recall(key), 0
        session.say(f"learning ({plan})")
        learner = plan.learner(self.task(plan, goal), plan.shape)
        rounds = 0 if saved == [] else learner.rounds  # an empty list says that the learner gave up
        for _ in range(rounds):
            functions = [storage.decode(item, session.system.n, True) for item in saved] if saved else learner.propose()
            if functions is None:
                break
            self._remember(key, functions)
            family, saved = Family(plan.assignment, functions), None
            by_obligation = dict(zip(family.obligations(goal.conditions), goal.conditions, strict=True))
            failures = session.prove(goal.stage, family, by_obligation, goal.budget)
            if not failures:
                return family
            unsure = 0 if any(failure.status is Status.VIOLATED for failure in failures) else unsure + 1
            if unsure > MOST_UNSURE or not any(len(failure.points) for failure in failures):
                break
            session.say(f"learning ({plan})")
            for failure in failures:
                learner.learn(by_obligation[failure.obligation], failure.points)
        if goal.budget == UNLIMITED and (attempt := learner.attempt()):
            self.last_attempt = Family(plan.assignment, attempt)
        self._remember(key, [])
        session.record(goal.stage, plan, "no candidate")
        return None

    def _remember(self, key: str, functions: Sequence[Function]) -> None:
        if self.checkpoint:
            self.remember(key, list(map(storage.encode, functions)))

    def remember(self, key: str, value: Any) -> None:
        """Keep JSON values in the checkpoint, if there is one. Nothing in them may be taken as proved."""
        if self.checkpoint:
            self._proposals[key] = value
            self.checkpoint.save(self._proposals)

    def recall(self, key: str) -> Any:
        """What an earlier run remembered under that key, once; else None."""
        return self._resumed.pop(key, None)
