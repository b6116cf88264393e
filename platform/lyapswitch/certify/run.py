"""`certify`: from a problem to a verdict."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import threadpoolctl

from lyapswitch.certify import plans
from lyapswitch.certify.advice import explain, idle_guards, idle_reset
from lyapswitch.certify.dwell import minimise_dwell
from lyapswitch.certify.region import largest_region
from lyapswitch.certify.result import Result, Verdict
from lyapswitch.certify.session import DEFAULT_TIMEOUT, Progress, Session
from lyapswitch.certify.synthesis import Synthesis
from lyapswitch.deadline import until
from lyapswitch.documents import Node
from lyapswitch.errors import InputError
from lyapswitch.expressions.conditions import closure
from lyapswitch.expressions.graph import ONE, ZERO, number
from lyapswitch.learning import passes
from lyapswitch.learning.layouts import layouts
from lyapswitch.obligations import system
from lyapswitch.obligations.continuation import continuation
from lyapswitch.obligations.obligation import Obligation
from lyapswitch.obligations.places import Place
from lyapswitch.refutation import Depth, Observation, Witness, find_witness
from lyapswitch.search.dispatch import OutOfTimeError
from lyapswitch.systems.problem import Problem
from lyapswitch.systems.simulation import simulate

if TYPE_CHECKING:
    from lyapswitch.certify.checkpoint import Checkpoint

PATIENCE = 0.5  # seconds of quadratics before a thorough look for a witness
_threads: Callable[[], Any] = functools.cache(threadpoolctl.ThreadpoolController)


@functools.cache
def _load_kernels() -> None:
    """Those of the learner and of the search for a witness. Compiling must not count against a time limit."""
    passes.warm_up()
    simulate(Problem(states=["x"], domain={"ball": 1}, modes={"only": {"A": [[-1]]}}), [0.5], duration=1)


def certify(
    problem: Problem,
    *,
    seed: int = 0,
    timeout: float | None = DEFAULT_TIMEOUT,
    candidate: str = "auto",
    learner: str = "fast",
    verifier: str = "native",
    workers: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
    checkpoint: Checkpoint | None = None,
) -> Result:
    """Prove the system stable, or find a witness that it is not. Writes no file unless given a `checkpoint`.

    `candidate` is `auto`, `quadratic` or `neural`; `learner` is `fast` or `adam` (the published method); `verifier` is
    `native` or `dreal`. `workers` is the number of Ray actors: 0 for none, and by default as many as there are cores
    once a search outlasts their start-up. `progress` is called with a line of text now and then.
    """
    candidate = Node(str(candidate), "candidate").choice(plans.CANDIDATES)
    learner = Node(str(learner), "learner").choice(plans.LEARNERS)
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number, zero or more, not {seed!r}")
    if candidate == "quadratic" and learner == "adam":
        raise InputError("the learner 'adam' trains networks, so it cannot go with the candidate 'quadratic'")
    if learner == "adam" and getattr(problem, "goal", None) == "region":
        raise InputError("the learner 'adam' is the published method, which has no `goal: region`")
    _load_kernels()
    session = Session(
        problem, timeout, verifier, workers, address, progress, checkpoint.searches if checkpoint else None
    )
    run = _Run(Synthesis(session, int(seed), checkpoint), int(seed), candidate, learner)
    # The matrices are small: threads would only fight one another, and the actors.
    with session.dispatcher, _threads().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        try:
            with until(session.dispatcher.deadline):
                reason = run.decide()
        except OutOfTimeError:
            reason = session.out_of_time()
    if run.witness:
        return session.result(Verdict.REFUTED, witness=run.witness)
    if run.synthesis.best:
        return session.result(Verdict.CERTIFIED, certificate=run.synthesis.best, reason=reason)
    observation = next(iter(run.observations), None)
    reason = f"{observation.description} {reason}" if observation else reason
    return session.result(Verdict.UNDECIDED, reason=reason, observation=observation)


class _Run:
    def __init__(self, synthesis: Synthesis, seed: int, candidate: str, learner: str) -> None:
        self.synthesis, self.session, self.problem = synthesis, synthesis.session, synthesis.problem
        self.seed, self.candidate, self.learner = seed, candidate, learner
        self.witness: Witness | None = None
        self.observations: list[Observation] = []
        self._searched: set[Depth] = set()

    def _refuted(self, *depths: Depth) -> bool:
        """Look for a witness at each depth in turn, but never twice at one."""
        for depth in depths:
            if not self.witness and depth not in self._searched:
                self._searched.add(depth)
                self.session.say("looking for a witness of instability")
                deadline = self.session.dispatcher.deadline
                self.witness = find_witness(
                    self.problem, depth, seed=self.seed, deadline=deadline, observations=self.observations
                )
        return self.witness is not None

    def decide(self) -> str:
        """Leave a witness or a certificate if there is one, and return the reason why the answer is not better."""
        problem, session, synthesis = self.problem, self.session, self.synthesis
        session.require(system.definedness(problem))
        rests = problem.rests(problem.motions)
        if rests and self._refuted(Depth.LINEARISATIONS):
            return ""
        dwell = ZERO if problem.dwell is None else problem.dwell
        if exits := [*system.definedness(problem), *continuation(problem, dwell)]:
            for failure in session.prove("the system", "none", exits):
                self._refuted(Depth.THOROUGH)
                return explain(session, failure)
        active = [place for mode in problem.modes.values() for place in Place().cases(closure(mode.where))]
        claims = [Obligation("active", "", ONE, place) for place in active]
        if not any(map(problem.active_at_rest, problem.modes)) and not session.prover.failures(claims):
            return "No mode may be active anywhere in the domain, so every region would be empty."
        if hopeless := idle_reset(problem, synthesis.random):
            return "" if self._refuted(Depth.THOROUGH, Depth.EXHAUSTIVE) else hopeless

        spare = iter([False, False])

        def attempt(plan: plans.Plan) -> bool:
            costly = plan.shape != (2,) or time.monotonic() > session.start + PATIENCE
            # Where a mode does not rest, a bound outranks a witness, so one is still tried for, briefly.
            if session.rounds and costly and self._refuted(Depth.THOROUGH) and (rests or next(spare, True)):
                return True
            return largest_region(synthesis, plan) if problem.goal == "region" else synthesis.over_domain(plan)

        if problem.dwell is None:
            minimise_dwell(synthesis, self.candidate, self.learner, attempt)
        elif problem.goal == "region":
            for stage in plans.region_stages(layouts(problem, dwell, synthesis.random), self.candidate):
                any(map(attempt, stage))
        else:
            any(map(attempt, plans.ladder(layouts(problem, dwell, synthesis.random), self.candidate, self.learner)))
        if synthesis.best:
            if not rests:
                self.witness = None
            elif synthesis.best.bound and not self._refuted(Depth.THOROUGH) and not synthesis.linearisation.neutral():
                self._refuted(Depth.EXHAUSTIVE)
            return f"{synthesis.shortfall * bool(synthesis.best.bound)} {idle_guards(session)}".strip()
        if self._refuted(Depth.THOROUGH, Depth.EXHAUSTIVE):
            return ""
        session.prover.check_time()
        return self._resistance()

    def _resistance(self) -> str:
        session, nearest = self.session, self.synthesis.nearest
        if nearest and not self.synthesis.shortfall:
            session.prove("the conditions", nearest, nearest.decay(number(self.synthesis.largest_hole)), 100_000)
        opening = "No candidate met every condition, and no witness of instability was found."
        hint = "Or try the candidate `auto`." * (self.candidate != "auto")
        detail = "" if session.resisted else self.synthesis.shortfall
        return " ".join(
            filter(
                None,
                [opening, *self.synthesis.solver_errors.values(), detail, explain(session, session.resisted), hint],
            )
        )
