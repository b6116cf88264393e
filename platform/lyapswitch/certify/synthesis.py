"""The counterexample-guided loop, and the steps from its functions to a certificate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lyapswitch.arithmetic.tape import approximate, bounds
from lyapswitch.candidates import storage
from lyapswitch.candidates.functions import Network
from lyapswitch.certify import plans
from lyapswitch.certify.certificate import Certificate, Family
from lyapswitch.certify.levels import Levels
from lyapswitch.certify.plans import Plan
from lyapswitch.certify.session import Session
from lyapswitch.expressions.graph import ZERO, Expr, number
from lyapswitch.learning.layouts import layouts
from lyapswitch.learning.linearisation import Linearisation
from lyapswitch.learning.solvers import SolverError
from lyapswitch.obligations import system
from lyapswitch.obligations.obligation import oblige
from lyapswitch.search.prover import UNLIMITED, Status

if TYPE_CHECKING:
    from lyapswitch.certify.checkpoint import Checkpoint

ROUNDS = {"guess": 1, "lp": 30, "sdp": 12, "fast": 40, "adam": 2000}
SHRINKINGS = 5
SHRINK = 0.25
LOCAL_BUDGET = 20_000_000


class Synthesis:
    """`best` is the best certificate so far, all its obligations proved. `shortfall` says why it has a bound."""

    def __init__(self, session: Session, seed: int, checkpoint: Checkpoint | None = None) -> None:
        self.session, self.problem, self.checkpoint = session, session.problem, checkpoint
        self.random = np.random.default_rng(seed)
        self.best: Certificate | None = None
        self.shortfall = ""
        self.solver_errors: dict[str, str] = {}  # a sentence on each
        self.nearest: Family | None = None  # the last proposal, or the last attempt of a learner that gave up
        self._proposals = (checkpoint and checkpoint.load()) or {}
        self._resumed = dict(self._proposals)
        self._local: dict[Expr, Family | None] = {}

    @cached_property
    def linearisation(self) -> Linearisation:
        return Linearisation(self.problem)

    @property
    def largest_hole(self) -> float:
        return bounds(self.problem.exclude)[0]

    def refine(self, plan: Plan, inner: Expr, outer: Expr | None = None) -> Family | None:
        """Functions proved to decay between those radii: learn, verify, and learn from what the verifier finds."""
        try:
            return self._refine(plan, inner, outer)
        except SolverError as error:
            self.solver_failed(plan, error)
            return None

    def solver_failed(self, plan: Plan, error: SolverError) -> None:
        self.session.record("learning", plan, "solver failed")
        self.solver_errors.setdefault(str(error), f"For the candidate '{plan}', {error}.")

    def _refine(self, plan: Plan, inner: Expr, outer: Expr | None) -> Family | None:
        session, clauses = self.session, plan.layout.decay(inner, outer)
        stage = "convergence" if inner is ZERO else "the conditions"
        key = repr((str(plan), *plan[1:], *(part and approximate(part) for part in (plan.layout.dwell, inner, outer))))
        saved, unsure = self._resumed.pop(key, None), 0
        session.say(f"learning ({plan})")
        learner = plan.learner(clauses, self.linearisation, self.random, session.prover.check_time)
        for _ in range(0 if saved == [] else ROUNDS[plan.method]):
            functions = [storage.decode(item, self.problem.n) for item in saved] if saved else learner.propose()
            if functions is None:
                break
            self._remember(key, list(map(storage.encode, functions)) if self.checkpoint else [])
            family, saved = Family(plan.layout, functions), None
            by_obligation = {oblige(clause, functions): clause for clause in clauses}
            failures = session.prove(stage, family, by_obligation, UNLIMITED if outer is None else LOCAL_BUDGET)
            if not failures:
                return family
            unsure = 0 if any(failure.status is Status.VIOLATED for failure in failures) else unsure + 1
            if unsure > 2 or not any(len(failure.points) for failure in failures):
                break
            session.say(f"learning ({plan})")
            for failure in failures:
                learner.learn(by_obligation[failure.obligation], failure.points)
        if outer is None and (attempt := learner.attempt()):
            self.nearest = Family(plan.layout, attempt)
        self._remember(key, [])
        session.record(stage, plan, "no candidate")
        return None

    def _remember(self, key: str, functions: list[dict[str, object]]) -> None:
        if self.checkpoint:
            self._proposals[key] = functions
            self.checkpoint.save(self._proposals)

    def over_domain(self, plan: Plan) -> bool:
        """Try to certify with functions that decay all over the domain."""

        def decaying(hole: float, last: Family | None) -> Family | None:
            if last and not self.session.prove("the conditions", last, last.decay(number(hole))):
                return last
            return self.refine(plan, number(hole))

        return self.complete(decaying)

    def complete(self, functions_for: Callable[[float, Family | None], Family | None]) -> bool:
        """Find the levels, the bound and convergence, shrinking the hole while that may help. Says if it certified.

        `functions_for(hole, the last functions)` gives functions for a hole.
        """
        hole, family, certified = self.largest_hole, None, False
        for _ in range(SHRINKINGS):
            if (family := functions_for(hole, family)) is None:
                break
            levels = Levels(self.session, family, self.random)
            level = levels.region(hole)
            inner = levels.inner(hole) if level is not None else None
            if level is not None and inner is not None and inner < level and (radius := levels.radius(hole, inner)):
                certificate = Certificate(family, hole, level, inner, radius)
                if self._closes_itself(certificate):
                    return self._accept(replace(certificate, local=family)) or certified
                certified |= self._accept(certificate)
                if local := self._close(certificate):
                    return self._accept(replace(certificate, local=local)) or certified
                if certified and not self._can_close(family.layout.dwell):
                    break
            elif level is not None and inner is not None:
                self.session.resisted = None
                self.shortfall = "One move from the hole reaches above the region's level, so nothing is trapped."
            hole *= SHRINK
        return certified

    def _accept(self, certificate: Certificate) -> bool:
        """The one way to `best`: every obligation of the certificate, as `check` would list them, is proved."""
        if self.session.prover.failures(certificate.obligations()) or self.session.emptiness(certificate):
            return False
        if self.best is None or self._rank(certificate, self.best) > self._rank(self.best, certificate):
            self.best = certificate
        return True

    def _rank(self, certificate: Certificate, rival: Certificate) -> tuple[float, ...]:
        share = certificate.share if self.problem.goal == "region" and certificate.family is not rival.family else 0
        return certificate.bound == 0, -(certificate.dwell or 0), share, -certificate.bound

    def _obstacle(self, radius: Expr) -> str:
        """Why no local certificate exists in that ball, if the system alone shows it."""
        for failure in self.session.prover.failures(system.rest(self.problem, radius)):
            obligation = failure.obligation
            what = f"The reset{obligation.scope}" if obligation.target else f"The mode '{obligation.mode}'"
            return f"{what} was not shown to rest exactly at the equilibrium, so there is a bound only."
        for mode in self.linearisation.neutral():
            return f"The linearisation of the mode '{mode}' does not decay, so there is a bound only."
        return ""

    def local(self, dwell: Expr, radius: float, degrees: tuple[int, ...] = (2, *plans.HIGHER_DEGREES)) -> Family | None:
        """Homogeneous functions proved to decay in the whole ball, right up to the equilibrium."""
        choices = layouts(self.problem, dwell, self.random, number(radius))
        for shape in plans.forms(self.problem, degrees):
            for plan in plans.polynomials(choices if shape == (2,) else choices[-1:], shape):
                if family := self.refine(plan, ZERO, number(radius)):
                    return family
        return None

    def _can_close(self, dwell: Expr) -> bool:
        """Whether a small enough hole could be closed."""
        tiny = self.largest_hole * SHRINK**SHRINKINGS
        if dwell not in self._local:
            self._local[dwell] = None if self._obstacle(number(tiny)) else self.local(dwell, tiny)
        return self._local[dwell] is not None

    def _closes_itself(self, certificate: Certificate) -> bool:
        family, radius = certificate.family, number(certificate.radius)
        return (
            not isinstance(family.functions[0], Network) and not self._obstacle(radius) and self._decays(family, radius)
        )

    def _close(self, certificate: Certificate) -> Family | None:
        family, radius = certificate.family, number(certificate.radius)
        if obstacle := self._obstacle(radius):
            self.shortfall = obstacle
            return None
        self.shortfall = "No local certificate closed the hole, so there is a bound only; try a smaller `exclude`."
        dwell = family.layout.dwell
        if local := self.local(dwell, certificate.radius, (2,)):
            return local
        nearby = self._local[dwell] if self._can_close(dwell) else None
        return nearby if nearby and self._decays(nearby, radius) else None

    def _decays(self, family: Family, radius: Expr) -> bool:
        return not self.session.prove("convergence", family, family.decay(ZERO, radius), LOCAL_BUDGET)
