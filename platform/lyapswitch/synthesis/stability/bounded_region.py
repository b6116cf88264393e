"""`goal: region` with nothing to converge to: growing the region from which motions reach an ultimate bound."""

import time

import numpy as np

from lyapswitch.checking.certificate import StabilityCertificate
from lyapswitch.core.expressions.graph import Expr, number
from lyapswitch.synthesis.assignments import lyapunov_assignments, reads_timers
from lyapswitch.synthesis.learners.guess import LinearGuess
from lyapswitch.synthesis.learners.polynomial_growth import degrees_for
from lyapswitch.synthesis.schedule import Plan
from lyapswitch.synthesis.stability.completion import Synthesis, decay_goal
from lyapswitch.synthesis.stability.growing import FEW_STATES, Allowance, Growth
from lyapswitch.synthesis.stability.region import grow_polynomials, learner_for

SECONDS = (5.0, 20.0)  # of growth by default, for few states and for more
TRAINED = 0.8  # the share of the hole's radius beyond which V is trained to fall
WIDENING = 1.5  # of the hole, from one try to the next
LOOSE = 4.0  # a bound this many times wider than the linearisations need is taken to hold some other attractor


def bound_by_the_linearisations(synthesis: Synthesis, dwell: Expr) -> None:
    """Try their quadratic, outside a hole that widens until it serves. It replaces a far looser bound, or none."""
    system, hole, earlier = synthesis.system, synthesis.largest_hole, synthesis.best
    assignment = lyapunov_assignments(system, dwell, synthesis.random)[0]
    family = synthesis.loop.propose(Plan(assignment, LinearGuess, (2,)), decay_goal(assignment, number(hole)))
    local = Synthesis(synthesis.question, synthesis.loop)
    while family and hole < (earlier.radius / LOOSE if earlier else system.inradius):
        if local.complete(lambda *_: family, hole, shrinkings=1) and local.best:
            if not earlier or LOOSE * _width(local.best) < _width(earlier):
                synthesis.best, synthesis.shortfall = local.best, local.shortfall
            return
        hole *= WIDENING


def _width(certificate: StabilityCertificate) -> float:
    return float((np.abs(certificate.boxes[-1]) / certificate.system.domain.scale).max())


class BoundedRegions(Growth):
    """The hole is a ball that holds the ultimate set of the best certificate so far."""

    def __init__(self, synthesis: Synthesis) -> None:
        assert synthesis.best
        self._few, session = synthesis.system.n <= FEW_STATES, synthesis.session
        allowance = Allowance(session, SECONDS[not self._few])
        allowance.seconds = min(allowance.seconds, (session.deadline - time.monotonic()) / 2)
        super().__init__(synthesis, allowance)
        self._assignment, self._hole = synthesis.best.family.assignment, synthesis.best.radius

    @property
    def hole(self) -> float:
        return self._hole

    @property
    def trained_hole(self) -> float:
        return TRAINED * self._hole

    def enlarge(self) -> None:
        for degree in degrees_for(self._assignment)[:1]:
            grow_polynomials(self, self._assignment, degree)
        if not self.finished:
            shape = (16, 16) if self._few and not reads_timers(self._assignment) else ()
            self.grow(learner_for(self, self._assignment, shape), "round the ultimate bound")
