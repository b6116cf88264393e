"""Polynomials for `goal: region`, by a linear programme at each step.

The conditions are those of `growth`, but each sample has its own multiplier ω, chosen so that the present function
meets the inequality there if it can. The inequality is then linear in the weights, and the programme lowers V on the
edge of the set as far as the samples and a trust region allow.
"""

import math
from contextlib import suppress

import numpy as np

from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.synthesis.assignments import reads_timers
from lyapswitch.synthesis.learners.examples import Rows
from lyapswitch.synthesis.learners.growth import RegionLearner, Survey, Tuning
from lyapswitch.synthesis.learners.joint import Form
from lyapswitch.synthesis.learners.learner import Shape, SolverError
from lyapswitch.synthesis.learners.monomials import Polynomials
from lyapswitch.synthesis.learners.simplex import Programme

DEGREES, MOST_WEIGHTS = (4, 6), 75
NEAR = 0.8  # above this V, a sample at which V rises may leave the set instead of being mended
SPARE, MOST_MULTIPLIER = 2.0, 1000.0  # the first is the factor on the least ω that would do
WINDOW, STALLED = 4, 1.05  # spreading ends when so many steps gain less than that factor
EDGE, FAR = 0.05, 2.0  # V is lowered where it is within the first of 1, and raised a little above the second
LIFT, PENALTY = 0.05, 30.0  # the worth of that rise, and the cost of leaving the violations, beside V on the edge
PULL, MOST_FALL, RISE = 0.5, 0.9, 1.5  # shares of itself by which V may change in one step
DEEP = 0.7  # a violation under this level is mended with the whole pull
LARGEST = 10.0  # of any unknown
LIKELY = 100  # rows of each kind with which a programme starts


def degrees_for(assignment: FunctionAssignment) -> list[int]:
    """Those at which a programme is small enough to be quicker than training a network."""
    n = assignment.system.n
    weights = {degree: math.comb(n + degree, n) - n - 1 for degree in DEGREES}
    small = [degree for degree in DEGREES if assignment.count * weights[degree] <= MOST_WEIGHTS]
    return [] if reads_timers(assignment) else small


class PolynomialRegionLearner(RegionLearner):
    """`shape` is the polynomials' degree. The pull is the share of itself by which V may fall in one step."""

    def _tuned(self) -> Tuning:
        return super()._tuned()._replace(inside=0.1, pull=PULL, clearance=0.005, floor=0.02, samples=20)

    def _form(self, shape: Shape) -> Form:
        return Polynomials(self.basis, shape[0], clocked=False)

    def _fit(self, rows: Rows, target: np.ndarray, last: np.ndarray | None) -> np.ndarray:
        return np.linalg.lstsq(self._matrix(rows)[:, : self.form.size], target)[0]

    def _multiplier(self, lack: np.ndarray, present: np.ndarray) -> np.ndarray:
        leaving = np.clip(SPARE * lack / np.abs(present - 1).clip(1e-9), 1, MOST_MULTIPLIER)
        staying = np.clip(present - 1, 0, 1) + self.tuning.inside * self.ease
        return np.where((lack > 0) & (present > NEAR), leaving, staying)

    def spread(self, batches: int) -> None:
        """Until the set stops growing."""
        for _ in range(batches):
            before = self.cloud.volume()
            super().spread(WINDOW)
            if self.cloud.volume() < STALLED * before:
                return

    def _matrix(self, rows: Rows) -> np.ndarray:
        return self.model.jacobian(np.zeros((self.model.count, self.form.size)), rows, float)

    def _train(self, survey: Survey, pull: float, damping: float) -> None:
        with suppress(SolverError, np.linalg.LinAlgError):  # the next survey has other samples
            self.descent.theta = self.descent.theta + self._step(survey, pull if survey.level > DEEP else PULL)

    def _step(self, survey: Survey, pull: float) -> np.ndarray | float:
        """The change in the weights. The programme's last unknown is the share of each violation that is left."""
        rows, present = self._site_rows(np.vstack([survey.fresh, self._full(self.cloud.beyond(self.count))]))
        rows, present = rows.take(np.flatnonzero(present > 0)), present[present > 0]
        falls = self._matrix(rows) / present[:, None]
        moments = falls.T @ falls / len(falls)  # a step is measured by the change that it makes in V
        whitening = np.linalg.inv(np.linalg.cholesky(moments + 1e-12 * np.diag(np.diag(moments) + 1))).T
        edge, _ = self._site_rows(self._full(self.cloud.between(1 - EDGE, 1 + EDGE, self.count)))
        cost = LIFT * (present > FAR) @ falls / len(falls) - self._matrix(edge).sum(axis=0) / max(len(edge.scale), 1)
        programme = Programme(np.append(cost @ whitening, PENALTY), LARGEST)
        programme.add(-np.eye(len(cost) + 1)[-1:], 0.0, slice(None))
        conditions = np.vstack([self._matrix(found.batch.rows) for found in survey.found]) @ whitening
        excess = np.concatenate([found.excess for found in survey.found])
        programme.add(np.column_stack([conditions, -excess.clip(0)]), -excess, np.argsort(-excess)[: 2 * LIKELY])
        falls, freedom = np.pad(falls @ whitening, ((0, 0), (0, 1))), present.clip(1, 3)
        programme.add(falls, np.minimum(pull * freedom, MOST_FALL), slice(LIKELY))
        programme.add(-falls, RISE * freedom, slice(LIKELY))
        solution = programme.solve()
        return 0.0 if solution is None else whitening @ solution[:-1]
