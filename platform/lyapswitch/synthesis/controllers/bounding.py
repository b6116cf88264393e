"""A feedback for a plant that nothing brings to rest, as under a disturbance: it is to give an ultimate bound.

Training for convergence would fight the disturbance next to x*, with ever higher gains. So a regulator is proved first,
and training leaves out a ball round that regulator's bound.
"""

from typing import Any

import numpy as np

from lyapswitch.synthesis.controllers.stabilising import Design
from lyapswitch.synthesis.loop import Loop
from lyapswitch.synthesis.stability.bounded_region import TRAINED
from lyapswitch.synthesis.stability.completion import Synthesis
from lyapswitch.synthesis.stability.ultimate import radius_round

ROOM = 4.0  # the hole's radius, over that of the regulator's bound
WIDEST = 0.2  # the most that it may be, as a share of the distance to the edge
LARGE = 0.8  # a share of the domain with which the regulator will do


class BoundingDesign(Design):
    @property
    def hole(self) -> float:
        return self._untrained / TRAINED

    @property
    def trained_hole(self) -> float:
        return self._untrained

    @property
    def training_time(self) -> float:
        """Seeds do not race, since a rival's larger region would come before its bound is narrowed."""
        return 0.0

    def run(self) -> None:
        loops = self.loops
        loops.regional = self.synthesis.question.may_grow
        self._by_the_ordinary_solver(self.feedback, "quadratic" if self.trainable else None)
        if not self.trainable or (loops.best and (loops.best.share > LARGE or not self.regional)):
            return
        first, self.feedback = loops.best, loops.feedback or self.feedback
        loops.norm = (first.system if first else self.synthesis.system).norm
        self.synthesis = self._synthesis_for(self.feedback)
        hole = min(ROOM * _radius(first) if first else np.inf, WIDEST * self.synthesis.system.inradius)
        self._untrained = TRAINED * hole
        self._improve()
        if loops.best is first:
            loops.norm = None
            self._by_the_ordinary_solver(self.feedback)
        else:
            self._narrow()

    def _narrow(self) -> None:
        assert self.best
        self.session.turn_to(self.best.question)
        synthesis = Synthesis(self.best.question, Loop(self.session, self.loops.options))
        synthesis.best = self.best
        try:
            synthesis.narrow()
        finally:
            self.loops.best = synthesis.best


def _radius(certificate: Any) -> float:
    """Of a ball, in the system's norm, that holds the ultimate bound."""
    box = np.transpose(list(certificate.ultimate.values())) - certificate.system.centre
    return radius_round(certificate.system, box)
