"""Upper bounds from Lyapunov functions, for nonlinear systems and for those whose guards matter."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from lyapswitch.checking.kinds.rate import LyapunovCertificate
from lyapswitch.core.deadline import OutOfTimeError, check_time, until
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, dot, number
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.growth_rate import growth, sandwich, walls
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.synthesis import schedule
from lyapswitch.synthesis.assignments import assignments
from lyapswitch.synthesis.learners.sampling import Sampler
from lyapswitch.synthesis.line_search import bisect
from lyapswitch.synthesis.loop import Goal, Loop, Options
from lyapswitch.synthesis.rates.bracket import Bracket
from lyapswitch.synthesis.schedule import Plan

BOXES = 3_000_000  # for each obligation
PRECISION = 1e-3  # of the search for a rate, as a share of the system's speed
ALLOWANCES = (1, 4, 16, 64)  # over the rate at which a margin first appears, in units of that precision
SHARES = (0.99, 0.95, 0.8, 0.5, 0.1)  # of an estimated least value, tried in turn as a proved one
SHRINK, SHRINKINGS = 0.8, 24
QUICK_UNKNOWNS = 60
SHARE_KEPT = 0.8  # of the region, when a better rate replaces a decay that is already proved


class LyapunovSearch:
    """All rates here are exponents: in discrete time, logarithms."""

    def __init__(self, bracket: Bracket, seed: int) -> None:
        self.bracket, self.session, self.system = bracket, bracket.session, bracket.question.system
        self.loop = Loop(self.session, Options(seed))
        jacobians = self.loop.linearisation.jacobians.values()
        speed = max(np.abs(np.linalg.eigvals(np.nan_to_num(matrix))).max() for matrix in jacobians)
        far = self._speed_in_the_domain()
        self.speed = 1.0 if self.system.discrete else float(speed if speed > 1e-3 * far else far) or 1.0
        bracket.speed = self.speed
        self._widest = 0.0
        self.homogeneous = schedule.scale_free(self.system)

    def _speed_in_the_domain(self) -> float:
        """A typical |f(y)|/|y|, which gives the scale where the linearisation vanishes."""
        y = self.system.domain.sample(200, self.loop.random)
        fields = [Tape(mode.field)(self.system.points(y)) for mode in self.system.modes.values()]
        return float(np.median(np.nan_to_num(np.linalg.norm(fields, axis=2) / np.linalg.norm(y, axis=1))))

    def run(self) -> None:
        """Decay on the whole domain or, failing that, on the largest ball that has some. Or else the least growth."""
        may_decay = not self.homogeneous and self.bracket.exponents[0] < -1e-9 * self.speed
        radius = self._widest_decay() if may_decay and self.bracket.exponents[1] >= 0 else None
        for plan in self._plans(radius):
            if self.bracket.exponents[1] - self.bracket.exponents[0] > 3 * PRECISION * self.speed:
                self._improve(plan, radius)

    def _widest_decay(self) -> float | None:
        """Shrink a ball until a quadratic decays in it, then widen it while polynomials do. None is the domain."""
        whole, wanted = approximate(self.system.domain.inradius), max(self.bracket.exponents[0] / 20, -self.speed / 20)
        radii = [None, *(float(f"{whole * SHRINK**k:.3g}") for k in range(1, SHRINKINGS))]

        def decays(k: int, quadratic: bool) -> bool:
            plans = [plan for plan in self._plans(radii[k]) if (plan.shape == (2,)) == quadratic]
            quick = [plan for plan in plans if quadratic or plan.unknowns <= QUICK_UNKNOWNS]
            return any(
                self._seems(plan, radii[k], wanted) and self._prove(plan, radii[k], wanted, True) for plan in quick
            )

        tries = ((k, quadratic) for quadratic in (True, False) for k in range(0, len(radii), 1 if quadratic else 4))
        if (first := next((k for k, quadratic in tries if decays(k, quadratic)), None)) is None:
            return None
        self._improve(self._plans(radii[first])[0], radii[first])
        with suppress(OutOfTimeError), until(time.monotonic() + check_time() / 3):
            while first and decays(first - 1, False):
                first -= 1
        return radii[first]

    def _plans(self, radius: float | None) -> list[Plan]:
        system, outer = self.system, number(radius) if radius else None
        choices = assignments(system, system.dwell or ZERO, self.loop.random, outer)
        shapes = schedule.forms(system, schedule.HIGHER_DEGREES[: 4 if self.homogeneous else 2])
        if not self.homogeneous:
            shapes = [(2, 3, 4), (2, 3, 4, 5, 6), *shapes]
        return list(schedule.polynomials(list(dict.fromkeys([choices[0], choices[-1]])), (2,), *shapes))

    def _rate(self, exponent: float) -> float:
        return float(f"{math.exp(exponent) if self.system.discrete else exponent:.6g}")

    def _goal(self, plan: Plan, radius: float | None, exponent: float) -> Goal:
        rate, outer = self._rate(exponent), number(radius) if radius else None
        conditions = growth(plan.assignment, rate, plan.shape[0], outer)
        confined = exponent < 0 and not self.bracket.question.scales
        boundary = partial(_nearest_walls, plan.assignment, outer, ZERO)
        return Goal("the rate", (rate, radius), conditions, boundary if confined else list, BOXES)

    def _seems(self, plan: Plan, radius: float | None, exponent: float) -> bool:
        """Whether the plan has a margin on the samples, where a trial is cheap."""
        self.bracket.say(f"trying a rate of {self._rate(exponent):.6g} ({plan})")
        return self.loop.margin(plan, self._goal(plan, radius, exponent)._replace(boundary=list)) > 1e-5

    def _prove(self, plan: Plan, radius: float | None, exponent: float, wider: bool = False) -> bool:
        """Whether that gives a better certificate: a lower rate on much the same region, or else a `wider` region."""
        family = self.loop.solve(plan, self._goal(plan, radius, exponent))
        certificate = family and self._complete(family, self._rate(exponent), plan.shape[0], radius)
        if not certificate or certificate.share < (1.05 if wider else SHARE_KEPT) * self._widest:
            return False
        proved = self.bracket.offer_certificate(certificate, wider)
        if proved and certificate.level and not self.homogeneous:
            self._widest = max(self._widest, certificate.share)
        return proved

    def _improve(self, plan: Plan, radius: float | None) -> None:
        """Bisect on the samples, and prove just above."""
        feasible, (low, high) = partial(self._seems, plan, radius), self.bracket.exponents
        low, step = max(low, min(high, 0.0) - 8 * self.speed), PRECISION * self.speed
        step = min(step, abs(low) / 100) if low < -1e-3 * step else step
        trials = [high - 2 * step] if high < math.inf else [max(low, 0.0) + self.speed * 4.0**k for k in range(-1, 5)]
        if (start := next(filter(feasible, trials), None)) is None:
            return
        least = bisect(feasible, start, low, step)
        step = step if self.homogeneous or least >= 0 else -least / 100  # the margin buys a region, and less overshoot
        for allowance in ALLOWANCES:
            exponent = least + allowance * step
            if exponent >= high or self._prove(plan, radius, exponent):
                return

    def _complete(self, family: Family, rate: float, degree: int, radius: float | None) -> LyapunovCertificate | None:
        """Add the overshoot and, if the functions decay, the level of a region that they keep in the domain."""
        question, assignment, outer = self.bracket.question, family.assignment, number(radius) if radius else None
        size, both = dot(self.system.y, self.system.y) ** (degree // 2), partial(sandwich, assignment, degree, outer)
        floor = self._least(family, lambda low: both(low, None), lambda value: value / size)
        inverse = self._least(family, lambda low: both(None, ONE / low), lambda value: size / value)
        confined = rate <= self.system.discrete and not question.scales
        level = self._least(family, partial(_nearest_walls, assignment, outer), lambda v: v) if confined else None
        if floor is None or inverse is None or (confined and level is None and (radius or self._widest)):
            return None
        overshoot = float(f"{(floor * inverse) ** (-1 / degree) * 1.001:.4g}")
        return LyapunovCertificate(question, rate, family, degree, floor, overshoot, level, radius)

    def _least(
        self, family: Family, claims: Callable[[Expr], Sequence[Condition]], measure: Callable[[Expr], Expr]
    ) -> float | None:
        """A positive number for which the claims are proved, just under the least measure of V on their sets."""
        estimate = min(self._estimates(family, claims(ONE), measure), default=1.0)
        for share in SHARES if estimate > 0 else ():
            value = float(f"{estimate * share:.5g}")
            if not self.session.prove("the bounds", family, family.obligations(claims(number(value))), BOXES):
                return value
        return None

    def _estimates(
        self, family: Family, conditions: Iterable[Condition], measure: Callable[[Expr], Expr]
    ) -> Iterator[float]:
        for condition in conditions:
            sampler = Sampler(self.system, condition.where, self.loop.random)
            score = partial(_negated, Tape([measure(condition.present.value(family.functions))]))
            _, scores = sampler.climb(score, sampler.draw(150 * self.system.n), 12, 4 + self.system.n**2)
            yield from (-scores[np.isfinite(scores)]).tolist()


def _nearest_walls(assignment: FunctionAssignment, radius: Expr | None, level: Expr) -> list[Condition]:
    """Those of the ball, if there is one, since it lies inside the domain."""
    return [wall for wall in walls(assignment, radius, level) if radius is None or wall.name == "ball"]


def _negated(tape: Tape, points: np.ndarray) -> np.ndarray:
    return np.nan_to_num(-tape(points)[:, 0], nan=-np.inf)
