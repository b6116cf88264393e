"""The learners of barriers and of ranking functions. Both minimise a squared hinge on samples."""

from __future__ import annotations

import numpy as np

from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.synthesis.learners.examples import Rows, join
from lyapswitch.synthesis.learners.learner import Shape, Task, ahead_and_present
from lyapswitch.synthesis.learners.sampling import norms
from lyapswitch.synthesis.safety.fitting import Fit

SPARE = 0.1  # of its margin, which every sample must keep
MARGINS = {"positive": 0.03, "progress": 0.08, "switch": 0.02}  # of a ranking function, relative to it
SLACKENING = 2.5  # the factor by which a barrier's rate λ rises when a fit stalls


def _weighted(rows: Rows, ahead: float | np.ndarray, present: float | np.ndarray) -> Rows:
    """Rows of `ahead` times the term that looks ahead, and `present` times V."""
    rows = rows.scaled(ahead)
    return rows._replace(weight=np.column_stack([rows.weight[:, 0], np.broadcast_to(present, rows.scale.shape)]))


class BarrierLearner(Fit):
    """B must fall only where it is zero, which is not a convex condition. The learner asks for dB/dt < λ|B| instead.

    With the sign of B at each sample taken from the last fit, that is linear in B, and each fit improves on the last.
    A small λ makes the problem nearly convex and a large one nearly exact, so λ rises whenever the fit stalls.
    """

    name = "barrier"

    def __init__(self, task: Task, shape: Shape) -> None:
        super().__init__(task, shape)
        self.slowest, fastest = self.hints.paces
        self.rate, self.most = 1 / self.slowest, (60 if self.model.growth != 1 else 6) / fastest
        self.seeds = join([self.at(self.hints.inside), self.at(self.hints.outside).scaled(-1.0)])
        self.wanted = self.at(self.hints.wanted)
        self.pull = 1.0 / np.sqrt(len(self.wanted.scale) + 1)

    def _choices(self, condition: Condition, rows: Rows) -> tuple[Rows, Rows]:
        """Two forms of each row, of which either implies the condition: for a state inside the region, and outside."""
        ahead = ahead_and_present(condition)[0] if condition.terms else None
        if ahead is None:
            only = _weighted(rows, 0.0, approximate(condition.terms[0].weight) if condition.terms else -1.0)
            return only, only
        if ahead.direction:
            share = 1 / (norms(rows.direction[:, 0]) + self.rate)
            return _weighted(rows, share, self.rate * share), _weighted(rows, share, -self.rate * share)
        slack = self.rate * (1.0 if self.system.discrete else self.slowest)
        leap = norms(rows.point[:, 0] - rows.point[:, 1]) + (rows.function[:, 0] != rows.function[:, 1])
        share = 1 / (np.minimum(leap, 1.0) + slack)
        return _weighted(rows, (1 + slack) * share, -share), _weighted(rows, share, -(1 + slack) * share)

    def _tamed(self, rows: Rows) -> Rows:
        return rows.scaled(np.abs(rows.point[:, 1]).max(axis=1, initial=1.0) ** -self.model.growth)

    def _descend(self) -> tuple[float, float]:
        """One fit. Returns the worst row and the loss."""
        choices = [(self.seeds, self.seeds), *(self._choices(*item) for item in self.samples.items())]
        inner, outer = (join(side) for side in zip(*choices, strict=True))
        count, values = len(inner.scale), self.descent.values
        rows = self._tamed(join([inner, outer]).take(np.arange(count) + count * (values(outer) < values(inner))))
        # A wanted state that the functions cannot reach must not drag them far: its loss grows slowly.
        pulls = self.pull * np.maximum(values(self.wanted) + 1, 1.0) ** -0.75
        self.descent.damping = min(self.descent.damping, 1e-2 if self.neural else 1e-7)
        offset = np.concatenate([np.ones(count), pulls])
        steps, ridge = (25, 1e-5) if self.neural else (10, 1e-9)
        found = self.descent.run(join([rows, self.wanted.scaled(pulls)]), offset, steps, ridge, 0.1)[:count]
        return found.max(initial=-1.0), np.sum(np.maximum(found + 1, 0) ** 2)

    def _train(self) -> bool:
        if not self.descent.theta.any() and len(self.wanted.scale):
            for _ in range(6):  # let the region grow before anything is proposed
                self._descend()
                self.rate = min(self.rate * 1.6, self.most / SLACKENING)
        previous = np.inf
        for _ in range(40):
            worst, loss = self._descend()
            if worst < -SPARE:
                return True
            if loss > 0.75 * previous:
                if self.rate > self.most and (self.pull < 1e-3 or not len(self.wanted.scale)):
                    break
                self.rate, self.pull = min(self.rate * SLACKENING, 2 * self.most), self.pull * 0.6
            previous = loss
        return False


class RankingLearner(Fit):
    """The conditions are linear in W. Rows are divided by the last fit's W, so that margins are relative to it."""

    name = "ranking"

    def __init__(self, task: Task, shape: Shape) -> None:
        super().__init__(task, shape)
        self.wanted = self.at(self.hints.wanted)
        self.pull, self.fitted = 0.03 / np.sqrt(len(self.wanted.scale) + 1), False

    def _size(self, rows: Rows) -> np.ndarray:
        return np.maximum(self.present(rows), 1.0) if self.fitted else 1 + norms(rows.point[:, 1]) ** 2

    def _row(self, condition: Condition, rows: Rows) -> tuple[Rows, np.ndarray, np.ndarray]:
        """The rows, their constant parts, and their margins."""
        ahead, weight = ahead_and_present(condition)[0], approximate(condition.terms[-1].weight)
        gain = 1.0 if ahead is None else weight if ahead.direction else 1 + weight  # of W, in unit time or a step
        kind = "positive" if ahead is None else "progress" if gain else "switch"
        share = 1 / (self._size(rows) * (gain or 1.0))
        margins = np.full(len(share), MARGINS[kind])
        return _weighted(rows, share, weight * share), approximate(condition.offset) * share, margins

    def _train(self) -> bool:
        previous, stalls = np.inf, 0
        while self.samples and stalls < 3:
            parts, constants, margins = zip(*(self._row(*item) for item in self.samples.items()), strict=True)
            constant, margin = np.concatenate(constants), np.concatenate(margins)
            rows = join([*parts, self.wanted.scaled(self.pull / self._size(self.wanted))])
            self.descent.damping = min(self.descent.damping, 1e-2 if self.neural else 1e-9)
            offset = np.concatenate([constant + margin, np.zeros(len(self.wanted.scale))])
            found = self.descent.run(rows, offset, 30 if self.neural else 15, 1e-8 if self.neural else 1e-12, 0.05)
            worst = ((found[: len(margin)] + constant) / margin).max(initial=-1.0)
            if worst < -SPARE and self.fitted:
                return True
            if worst + 1 > 0.7 * (previous + 1):
                stalls, self.pull = stalls + 1, self.pull * 0.2
            previous, self.fitted = worst if self.fitted else np.inf, True
        return not self.samples


class NeuralBarrierLearner(BarrierLearner):
    name, neural = "neural barrier", True


class NeuralRankingLearner(RankingLearner):
    name, neural = "neural ranking", True
