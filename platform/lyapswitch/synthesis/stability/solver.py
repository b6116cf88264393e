"""From a stability question to its verdict: when to learn, and when to look for a witness."""

import time
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from lyapswitch.checking.candidates import definedness_of
from lyapswitch.checking.certificate import Certificate
from lyapswitch.checking.session import Session
from lyapswitch.core.deadline import check_time
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import closure
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, number
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.continuation import continuation
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.proof.family import Family
from lyapswitch.core.proof.prover import UNLIMITED, Outcome
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.stability import Stability, decay
from lyapswitch.falsification import Depth, Witness, find_witness
from lyapswitch.falsification.confirm.kinds import UNSTABLE
from lyapswitch.importers.candidates import given_family, storable
from lyapswitch.synthesis import schedule
from lyapswitch.synthesis.assignments import has_idle_resets, lyapunov_assignments
from lyapswitch.synthesis.loop import Loop, Options
from lyapswitch.synthesis.own_time import own_time
from lyapswitch.synthesis.schedule import Plan
from lyapswitch.synthesis.solver import Solver
from lyapswitch.synthesis.stability.advice import (
    after_refutation,
    clock_state,
    crossed_side,
    distant_equilibrium,
    explain,
    idle_guards,
    idle_reset,
)
from lyapswitch.synthesis.stability.bounded_region import BoundedRegions, bound_by_the_linearisations
from lyapswitch.synthesis.stability.completion import CLOCKED_BUDGET, Synthesis
from lyapswitch.synthesis.stability.dwell import minimise_dwell, minimise_dwell_for_a_bound
from lyapswitch.synthesis.stability.frame import in_its_own_shape
from lyapswitch.synthesis.stability.region import FEW_STATES, MOST_NEURAL_STATES, Regions, region_stages
from lyapswitch.synthesis.stability.shortfall import falls_short

PATIENCE = 0.5  # seconds of quadratics before a thorough look for a witness
WHOLE_DOMAIN_SECONDS = (3.0, 20.0)  # for few states and for more, after which a region will do if no `goal` is stated
REGION_ALONE = "The conditions are proved in the region alone, as with `goal: region`."
DEAD_ENDS = "The region leaves out the starts from which a mode's `dwell` may leave a motion stuck."
SMALL_BOUND = 0.2  # of the domain's half-widths
BOUND_ATTEMPTS = 2  # candidates tried for an ultimate bound after a witness against convergence is found


class StabilitySolver(Solver):
    def __init__(self, question: Stability, session: Session, options: Options) -> None:
        super().__init__(question, session, options)
        self.question, self.system = question, question.system
        self.synthesis = Synthesis(question, Loop(session, options))
        self._regions = Regions(self.synthesis, self.options.candidate)
        self._searched: set[Depth] = set()
        self._rests = self.system.rests(self.system.motions)
        self._may_bound = options.candidate != "neural"
        automatic = options.candidate == "auto" and self.system.dwell is not None
        self._may_grow = self._may_fall_back = automatic and question.may_grow
        self._sought_region, self._begun = False, own_time()
        self._bound_attempts = 0 if self._rests else BOUND_ATTEMPTS
        self._orbit: Witness | None = None  # the witness, if an ultimate bound may hold it, so that it refutes nothing

    @classmethod
    def prepared(cls, question: Stability) -> Stability:
        return question if question.system.inputs else in_its_own_shape(question)

    @property
    def certificate(self) -> Certificate | None:
        return self.synthesis.best

    @property
    def training_time(self) -> float:
        growing = self.synthesis.question.regional and self.system.n <= MOST_NEURAL_STATES
        return self._regions.allowance.left if growing and not self._regions.finished else 0.0

    def solve(self) -> str:
        try:
            reason = self._decide()
            reason = self._bound_instead() or reason
        finally:
            self.witness = None if self.witness is self._orbit else self.witness
        if self._orbit and not self.certificate:
            advice = "" if self._may_bound and not self.options.given else " The candidate `auto` looks for one."
            return f"{self._orbit.description} So there can be an ultimate bound only, and none was found.{advice}"
        return after_refutation(self.question, self.witness) if self.witness else reason

    def _decide(self) -> str:
        question, system, session, synthesis = self.question, self.system, self.session, self.synthesis
        session.require(definedness(system))
        dwell = ZERO if system.dwell is None else system.dwell
        given = self._given_family(dwell)
        decays = not system.ranges and synthesis.loop.linearisation.all_decay()
        if self._rests and not decays and self._refuted(Depth.LINEARISATIONS):
            return ""
        if obligations := [*definedness(system), *continuation(system, dwell)]:
            for failure in session.prove("the system", "none", obligations):
                return self._past(failure, dwell)
        if self._never_active():
            return "No mode may be active anywhere in the domain, so every region would be empty."
        if given:
            synthesis.from_given(given)
        elif hopeless := self._learn(dwell):
            return "" if self._refuted(Depth.THOROUGH, Depth.EXHAUSTIVE) else hopeless
        else:
            self._fall_back(dwell)
        if best := synthesis.best:
            if not self._rests:
                self.witness = None
            elif best.bound and not self._refuted(Depth.THOROUGH) and not synthesis.loop.linearisation.neutral():
                self._refuted(Depth.EXHAUSTIVE)
            if not (self.witness or given):
                self._enlarge(dwell)
            if not self.witness and self._may_bound:
                synthesis.narrow()
            alone = REGION_ALONE if self._sought_region and best.question.regional else ""
            why_a_bound = [synthesis.shortfall, distant_equilibrium(question)] if best.bound else []
            notes = [alone, *why_a_bound, idle_guards(session)]
            return " ".join(filter(None, notes))
        if self.certificate:  # another kind of proof has answered
            return ""
        if self._refuted(Depth.THOROUGH) or (not given and self._refuted(Depth.EXHAUSTIVE)):
            return ""
        check_time()
        if given:
            detail = explain(question, session, session.resisted) if session.resisted else synthesis.shortfall
            return f"Your functions give no certificate, which says nothing of the system. {detail}"
        return self._resistance()

    def _past(self, failure: Outcome, dwell: Expr) -> str:
        """Answer for a system that fails its own conditions: a motion may get stuck, or a term may be undefined."""
        synthesis, session = self.synthesis, self.session
        if self.question.sliding or synthesis.can_settle:  # or else a bound is sought, which no orbit refutes
            self._refuted(Depth.THOROUGH)
        elif self._may_bound and self.system.dwell is not None and not self.options.given:
            others = [*definedness(self.system), *continuation(self.system, dwell, but_dead_ends=True)]
            if not session.prover.failures(others) and synthesis.bounded(dwell):
                synthesis.narrow()
                return f"{synthesis.shortfall} {DEAD_ENDS}"
        return explain(self.question, session, failure)

    def _bound_instead(self) -> str:
        """With no `goal`, prefer a small ultimate bound to a witness that rests in a dead zone round x*."""
        synthesis, witness = self.synthesis, self.witness
        if not (witness and witness.kind == "equilibrium" and self._may_grow):
            return ""
        limits = SMALL_BOUND * self.system.domain.scale
        if synthesis.loop.linearisation.all_decay() or (np.abs(witness.claim.start) > limits).any():
            return ""
        if (synthesis.best or synthesis.bounded(self.system.dwell or ZERO)) and synthesis.best:
            synthesis.narrow()
            if (np.abs(synthesis.best.boxes[-1]) <= limits).all():
                self.witness = None
                return f"{witness.description} So there is a bound only."
        return ""

    def _given_family(self, dwell: Expr) -> Family | None:
        if self.options.given is None:
            return None
        if self.system.dwell is None:
            raise InputError("your own functions read no clock, so they cannot go with `dwell: minimize`")
        family = given_family(self.system, dwell, self.options.given)
        self.session.require(definedness_of(family, partial(decay, family.assignment, self.question.exclude)))
        return Family(family.assignment, [storable(self.system, function) for function in family.functions])

    def _learn(self, dwell: Expr) -> str:
        """Try for convergence or for an ultimate bound, the likelier first. Returns why no candidate can do, if so."""
        synthesis, sliding = self.synthesis, self.question.sliding
        bound_first = self._may_bound and (sliding or not synthesis.can_settle)
        if bound_first and self._bounded() and not (sliding and synthesis.best and synthesis.best.bound):
            self._grow_round_the_bound()
            return ""
        exact = schedule.exact_plans(self.system, dwell, (2,)) if has_idle_resets(self.system, dwell) else []
        if any(map(self._attempt, exact + schedule.sampler_plans(self.system, synthesis.random))):
            return ""
        if not synthesis.best and (hopeless := self._hopeless(dwell)):
            return hopeless
        self._try_candidates(dwell)
        if self._may_bound and not (synthesis.best or bound_first or self._rests):
            self._bounded()
        return ""

    def _bounded(self) -> bool:
        synthesis, dwell = self.synthesis, self.system.dwell
        if dwell is None:
            return minimise_dwell_for_a_bound(synthesis)
        synthesis.bounded(dwell)
        if synthesis.question.regional and not self.question.sliding:
            bound_by_the_linearisations(synthesis, dwell)
        return synthesis.best is not None

    def _hopeless(self, dwell: Expr) -> str:
        """Why no candidate can do, if the system alone shows it."""
        synthesis = self.synthesis
        return (
            clock_state(self.question)
            or idle_reset(self.question, synthesis.random)
            or crossed_side(self.question, self.session, dwell, synthesis.smallest_hole)
        )

    def _grow_round_the_bound(self) -> None:
        """Under `goal: region`, grow the region from which motions reach an ultimate bound."""
        best, grows = self.synthesis.best, self.options.candidate == "auto" and self.system.n <= MOST_NEURAL_STATES
        if grows and best and best.bound and best.question.regional:
            BoundedRegions(self.synthesis).enlarge()

    def _enlarge(self, dwell: Expr) -> None:
        """With no `goal` stated, grow a region of convergence that simulation shows to be far too small."""
        best = self.synthesis.best
        may_grow = best and self._may_grow and best.family is not self.synthesis.filling
        if best and may_grow and falls_short(best, self.synthesis.loop.linearisation):
            self._turn_to(replace(self.question, regional=True))
            self._try_candidates(dwell)

    def _fall_back(self, dwell: Expr) -> bool:
        """With no `goal` stated, no certificate and nothing against the domain, look for a region. Only once.

        If x* does not rest, a witness that lies within the ultimate bound says nothing against it.
        """
        synthesis, allowed, self._may_fall_back = self.synthesis, self._may_fall_back, False
        if not allowed or self.certificate:
            return False
        if not self._refuted(Depth.THOROUGH, Depth.EXHAUSTIVE) and self.observations:
            return False
        if self.witness and (self._rests or self.witness.kind in UNSTABLE or not self.witness.claim.point):
            return False
        self._turn_to(replace(self.question, regional=True))
        self._sought_region = True
        if not self.witness:
            self._learn(dwell)
        elif synthesis.bounded(dwell) and synthesis.best:
            low, high = np.array(synthesis.best.boxes[-1]) - self.witness.claim.start
            if (low > 0).any() or (high < 0).any():
                synthesis.best = self._orbit = None
        if not synthesis.best:
            self._turn_to(self.question)
        return synthesis.best is not None

    def _turn_to(self, question: Stability) -> None:
        self.synthesis.question = question
        self._regions = Regions(self.synthesis, self.options.candidate)

    def _never_active(self) -> bool:
        if any(map(self.system.active_at_origin, self.system.modes)):
            return False
        parts = [part for mode in self.system.modes.values() for part in ClosedSet().cases(closure(mode.where))]
        return not self.session.prover.failures(Obligation("active", "", ONE, part) for part in parts)

    def _try_candidates(self, dwell: Expr) -> None:
        candidate, learner = self.options.candidate, self.options.learner
        if self.system.dwell is None:
            minimise_dwell(self.synthesis, candidate, learner, self._attempt)
            return
        choices = lyapunov_assignments(self.system, dwell, self.synthesis.random)
        regional = self.synthesis.question.regional
        for stage in region_stages(choices, candidate) if regional else [schedule.ladder(choices, candidate, learner)]:
            for plan in stage:
                weary = own_time() > self._begun + WHOLE_DOMAIN_SECONDS[self.system.n > FEW_STATES]
                if (weary and not regional and self._fall_back(dwell)) or self._attempt(plan):
                    break

    def _attempt(self, plan: Plan) -> bool:
        """Try to certify with the plan. Says whether there is no need to try another."""
        costly = plan.shape != (2,) or plan.assignment.joined or time.monotonic() > self.session.start + PATIENCE
        converges = self.synthesis.best is not None and not self.synthesis.best.bound
        first = plan.learner.neural and self.system.n <= 2 and not self._searched - {Depth.LINEARISATIONS}
        depth = Depth.NO_ORBITS if first else Depth.THOROUGH  # a small network is quicker than a search for orbits
        if self.session.rounds and costly and not converges and self._refuted(depth):
            if not self._bound_attempts:
                return True
            self._bound_attempts -= 1  # if f(x*) ≠ 0, prefer an ultimate bound to a refutation
        if self.synthesis.question.regional:
            return self._regions.attempt(plan)
        hurried = self._may_fall_back and plan.assignment.clocked  # a region would do, and is proved far sooner
        return self.synthesis.over_domain(plan, CLOCKED_BUDGET if hurried else UNLIMITED)

    @cached_property
    def _problem(self) -> Problem:
        """The problem as a witness's file will give it, with Euclidean distances."""
        return Problem(self.question) if self.system.norm.euclidean else Problem(self.question).replace()

    def _refuted(self, *depths: Depth) -> bool:
        """Look for a witness at each depth in turn, but never twice at one."""
        for depth in depths:
            if not self.witness and depth not in self._searched:
                self._searched.add(depth)
                self.session.say("looking for a witness of instability")
                found = find_witness(
                    self._problem,
                    depth,
                    seed=self.options.seed,
                    deadline=self.session.deadline,
                    observations=self.observations,
                )
                self._orbit = found if found and found.kind not in UNSTABLE and self._asks_for_a_bound else None
                self.witness = found
        return self.witness is not None

    @property
    def _asks_for_a_bound(self) -> bool:
        """Whether something moves x*, and no `exclude` says how near to it motions must come."""
        limited = "exclude" in self.question.statement.source
        return not (self._rests or limited or self.question.sliding or self.synthesis.can_settle)

    def _resistance(self) -> str:
        session, synthesis = self.session, self.synthesis
        if (last := synthesis.loop.last_attempt) and not synthesis.shortfall:
            obligations = last.obligations(decay(last.assignment, number(synthesis.largest_hole)))
            session.prove("the conditions", last, obligations, 100_000)
        tried = replace(self.question, regional=True) if self._sought_region else self.question
        sentences = [
            "No candidate met every condition, and no witness of instability was found.",
            *synthesis.loop.solver_errors.values(),
            "" if session.resisted else synthesis.shortfall,
            explain(tried, session, session.resisted),
            "" if self.options.candidate == "auto" else "Or try the candidate `auto`, with the learner `fast`.",
        ]
        return " ".join(filter(None, sentences))
