"""From functions that decay to a certificate: its levels, its ultimate bound, and convergence."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from lyapswitch.checking.certificate import StabilityCertificate
from lyapswitch.core.expressions.graph import ZERO, Expr, number
from lyapswitch.core.functions.polynomial import Quadratic
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.family import Family
from lyapswitch.core.proof.prover import UNLIMITED
from lyapswitch.core.questions.stability import Stability, confinement, decay
from lyapswitch.core.taylor.tape import approximate, bounds
from lyapswitch.synthesis import schedule
from lyapswitch.synthesis.assignments import has_idle_resets, lyapunov_assignments
from lyapswitch.synthesis.loop import Goal, Loop
from lyapswitch.synthesis.schedule import Plan
from lyapswitch.synthesis.stability.frame import may_touch
from lyapswitch.synthesis.stability.levels import Levels
from lyapswitch.synthesis.stability.ultimate import UltimateBounds

SHRINKINGS = 5
SHRINK = 0.25
LOCAL_BUDGET = 20_000_000
CLOCKED_BUDGET = 100_000  # boxes for one obligation with a clock, while other functions may be quicker to prove


def decay_goal(assignment: FunctionAssignment, inner: Expr, outer: Expr | None = None, grown: bool = False) -> Goal:
    """The Lyapunov conditions between those radii."""
    key = tuple(part and approximate(part) for part in (assignment.dwell, inner, outer))
    goal = Goal("convergence" if inner is ZERO else "the conditions", key, decay(assignment, inner, outer))
    if outer:
        return goal._replace(budget=LOCAL_BUDGET)
    return goal._replace(boundary=partial(confinement, assignment, ZERO, may_touch(assignment.system, grown)))


class Synthesis:
    """`best` is the best certificate so far, all its obligations proved. `shortfall` says why it has a bound."""

    def __init__(self, question: Stability, loop: Loop) -> None:
        self.question, self.system, self.loop = question, question.system, loop
        self.session, self.random = loop.session, loop.random
        self.best: StabilityCertificate | None = None
        self.shortfall = ""
        self.filling: Family | None = None  # functions whose region is all of the domain
        self._local: dict[Expr, Family | None] = {}

    @property
    def largest_hole(self) -> float:
        return bounds(self.question.exclude)[0]

    @property
    def smallest_hole(self) -> float:
        return self.largest_hole * SHRINK**SHRINKINGS

    def over_domain(self, plan: Plan, budget: int = UNLIMITED) -> bool:
        """Try to certify with functions that decay all over the domain, by so many boxes for each obligation."""

        def decaying(hole: float, last: Family | None) -> Family | None:
            goal = decay_goal(plan.assignment, number(hole))._replace(budget=budget)
            if last and not self.session.prove(goal.stage, last, last.obligations(goal.conditions), budget):
                return last
            return self.loop.solve(plan, goal)

        return self.complete(decaying)

    def from_given(self, family: Family) -> None:
        """Try to certify with the user's functions."""

        def decaying(hole: float, last: Family | None) -> Family | None:
            obligations = [] if self.question.regional else family.obligations(decay(family.assignment, number(hole)))
            return None if obligations and self.session.prove("the conditions", family, obligations) else family

        self.complete(decaying)

    def complete(
        self,
        functions_for: Callable[[float, Family | None], Family | None],
        hole: float | None = None,
        known: float | None = None,
        shrinkings: int = SHRINKINGS,
    ) -> bool:
        """Find the levels, the bound and convergence, shrinking the hole while that may help. Says if it certified.

        `functions_for(hole, the last functions)` gives functions for a hole. A first `hole`, and a level that is
        `known` to hold with it, may be given.
        """
        hole, family, certified = hole or self.largest_hole, None, False
        for _ in range(shrinkings):
            if (family := functions_for(hole, family)) is None:
                break
            levels = Levels(self.session, family, self.random, self.question.regional)
            level = known or levels.region(hole)
            self.filling = family if levels.fills else self.filling
            inner = levels.inner(hole) if level is not None else None
            if level is not None and inner is not None and inner < level and (radius := levels.radius(hole, inner)):
                stated = hole if hole <= self.largest_hole else None  # past `exclude`, the inner level stands for it
                certificate = StabilityCertificate(
                    self.question, family, stated, level, inner, radius, touching=may_touch(self.system, bool(known))
                )
                if self._closes_itself(certificate, CLOCKED_BUDGET if family.assignment.clocked else LOCAL_BUDGET):
                    return self._accept(replace(certificate, local=family)) or certified
                certified |= self._accept(certificate)
                if local := self._close(certificate):
                    return self._accept(replace(certificate, local=local)) or certified
                if certified and not self._can_close(family.assignment.dwell):
                    break
            elif level is not None and inner is not None:
                self.session.resisted = None
                self.shortfall = "V is no lower next to the equilibrium, or one move from there, than at the edge."
            hole *= SHRINK
        return certified

    @property
    def can_settle(self) -> bool:
        """Whether the system alone allows convergence: nothing that moves the equilibrium acts next to it."""
        return not self.session.prover.failures(self.question.settling(number(self.smallest_hole)))

    def bounded(self, dwell: Expr) -> bool:
        """Try to certify with an absorbing level set in place of a hole. Says if it did."""
        search = UltimateBounds(self.question, self.session, self.random)
        for certificate in search.certificates(dwell):
            if self._accept(certificate):
                if local := self._close(certificate):
                    self._accept(replace(certificate, local=local))
                else:
                    for larger in search.enlargements(certificate):
                        self.best = larger if self.session.accepts(larger) else self.best
                return True
        return False

    def narrow(self) -> None:
        """Make the best certificate's ultimate bound as small as it can be made."""
        if self.best and self.best.bound:
            for certificate in UltimateBounds(self.question, self.session, self.random).refinements(self.best):
                if self.session.accepts(certificate):
                    self.best = certificate

    def _accept(self, certificate: StabilityCertificate) -> bool:
        """The one way to `best`: every obligation of the certificate, as `check` would list them, is proved."""
        if (certificate.bound and self.system.is_global) or not self.session.accepts(certificate):
            return False
        if self.best is None or self._rank(certificate, self.best) > self._rank(self.best, certificate):
            self.best = certificate
        return True

    def _rank(self, certificate: StabilityCertificate, rival: StabilityCertificate) -> tuple[float, ...]:
        same = certificate.family is rival.family and certificate.level == rival.level
        share = certificate.share if self.question.regional and not same else 0
        return certificate.bound == 0, -(certificate.dwell or 0), share, -certificate.bound

    def _obstacle(self, radius: Expr) -> str:
        """Why no local certificate exists in that ball, if the system alone shows it."""
        for failure in self.session.prover.failures(self.question.settling(radius)):
            obligation = failure.obligation
            what = f"The reset{obligation.scope}" if obligation.target else f"The mode '{obligation.mode}'"
            if self.question.sliding:
                return "The motion was not shown to slide all round the equilibrium, so there is a bound only."
            return f"{what} does not rest at the equilibrium, or was not shown to, so there is a bound only."
        return ""

    def local(self, dwell: Expr, radius: float, degrees: tuple[int, ...] = schedule.HIGHER_DEGREES) -> Family | None:
        """Quadratics, or else forms of those degrees, proved to decay in the ball right up to the equilibrium."""
        system, sliding = self.question.local_system, self.question.sliding
        if sliding and len(sliding.surfaces) == system.n:  # they meet at x* alone, so any function will do
            return Family(lyapunov_assignments(system, dwell, self.random)[0], [Quadratic(np.eye(system.n))])
        plans: Iterable[Plan]
        if self._neutral or has_idle_resets(system, dwell):
            plans = schedule.exact_plans(system, dwell, (4, 6) if self._neutral else (2,))
        else:
            choices = lyapunov_assignments(system, dwell, self.random, number(radius))
            higher = schedule.polynomials(choices[-1:], *schedule.forms(self.system, degrees))
            plans = itertools.chain(schedule.quadratics(choices), higher)
        for plan in plans:
            if family := self.loop.solve(plan, decay_goal(plan.assignment, ZERO, number(radius))):
                return family
        return None

    @property
    def _neutral(self) -> list[str]:
        return [] if self.question.sliding else self.loop.linearisation.neutral()

    def _can_close(self, dwell: Expr) -> bool:
        """Whether a small enough hole could be closed."""
        tiny = self.smallest_hole
        if dwell not in self._local:
            self._local[dwell] = None if self._obstacle(number(tiny)) else self.local(dwell, tiny)
        return self._local[dwell] is not None

    def _closes_itself(self, certificate: StabilityCertificate, budget: int) -> bool:
        family, radius = certificate.family, number(certificate.radius)
        if family.functions[0].opaque or self.question.sliding or self._neutral:
            return False
        return not self._obstacle(radius) and self._decays(family, radius, budget)

    def _close(self, certificate: StabilityCertificate) -> Family | None:
        family, radius = certificate.family, number(certificate.radius)
        if obstacle := self._obstacle(radius):
            self.shortfall = obstacle
            return None
        self.shortfall = "No local certificate closed the hole, so there is a bound only; try a smaller `exclude`."
        if self._neutral:
            self.shortfall = (
                f"The linearisation of the mode '{self._neutral[0]}' does not decay, and no function of higher order "
                "closed the hole, so there is a bound only."
            )
        dwell = family.assignment.dwell
        if local := self.local(dwell, certificate.radius, ()):
            return local
        if family.assignment.clocked and self._closes_itself(certificate, LOCAL_BUDGET):
            return family
        nearby = self._local[dwell] if self._can_close(dwell) else None
        return nearby if nearby and self._decays(nearby, radius, LOCAL_BUDGET) else None

    def _decays(self, family: Family, radius: Expr, budget: int) -> bool:
        obligations = family.obligations(decay(family.assignment, ZERO, radius))
        return not self.session.prove("convergence", family, obligations, budget)
