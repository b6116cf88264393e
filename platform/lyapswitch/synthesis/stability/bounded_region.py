"""`goal: region` with nothing to converge to: growing the region from which motions reach an ultimate bound."""

import time

from lyapswitch.synthesis.assignments import reads_timers
from lyapswitch.synthesis.learners.polynomial_growth import degrees_for
from lyapswitch.synthesis.stability.completion import Synthesis
from lyapswitch.synthesis.stability.growing import Allowance, Growth
from lyapswitch.synthesis.stability.region import grow_polynomials, learner_for

SECONDS = 5.0  # of growth by default; narrowing the bound takes about as long again
TRAINED = 0.8  # the share of the hole's radius beyond which V is trained to fall


class BoundedRegions(Growth):
    """The hole is a ball that holds the ultimate set of the best certificate so far."""

    def __init__(self, synthesis: Synthesis) -> None:
        assert synthesis.best
        allowance, left = Allowance(synthesis.session, SECONDS), synthesis.session.deadline - time.monotonic()
        allowance.seconds = min(allowance.seconds, left / 2)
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
            shape = () if reads_timers(self._assignment) else (16, 16)
            self.grow(learner_for(self, self._assignment, shape), "round the ultimate bound")
