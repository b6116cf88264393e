"""The learners of barriers and of ranking functions. Both minimise a squared hinge on samples."""

import numpy as np

from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.synthesis.learners.learner import Shape, Task, ahead_and_present
from lyapswitch.synthesis.learners.sampling import norms
from lyapswitch.synthesis.safety.fitting import INSIDE, OUTSIDE, WANTED, Fit
from lyapswitch.synthesis.safety.models import CENTRED

SPARE = 0.1  # of its margin, which every sample must keep
MARGINS = {"positive": 0.03, "progress": 0.08, "switch": 0.02}  # of a ranking function, relative to it
SLACKENING = 2.5  # the factor by which a barrier's rate λ rises when a fit stalls
CONVEX_RATES = (0.3, 0.1, 0.02)  # α in dB/dt < −αB, times the slowest state's pace
FIRST_RATE = 0.3  # λ at first, times the slowest state's pace
EASING = 5  # the factor by which λ falls again for new samples
FEW_ROUNDS = 3
IDLE = 3  # rises of λ in a row that gain nothing, after which a sweep ends
PULL = 8.0  # of all the wanted states together, at first, beside that of one sample of a condition
REGAIN = 2.0  # the factor by which that pull recovers for new samples
GROW = 8  # fits in which a region grows before it is proposed


class BarrierLearner(Fit):
    """B must fall only where it is zero, which is not a convex condition.

    The learner first asks for dB/dt < −αB, which is, for as long as some α fits. Then it asks for dB/dt < λ|B|.
    With the sign of B at each sample taken from the last fit, that is linear in B, and each fit improves on the last.
    A small λ makes the problem nearly convex and a large one nearly exact, so λ rises whenever the fit stalls.
    """

    name = "barrier"

    def __init__(self, task: Task, shape: Shape) -> None:
        super().__init__(task, shape)
        self.slowest, fastest = self.hints.paces
        self.rate, self.most = FIRST_RATE / self.slowest, (60 if self.model.growth != 1 else 6) / fastest
        # Dividing rows by their speed evens them out, but hides a plane's normal that must cancel a stiff field.
        self.evenness = 0.0 if self.model.growth == 1 else 0.5 if shape == CENTRED else 1.0
        self.sweeps = int(self.model.growth > 2)
        if self.model.growth in (1, 2) and self.system.n <= 2:  # these soon show whether they fit
            self.rounds = FEW_ROUNDS * self.model.growth
        self._sizes = self._measured(0)
        self.grows = bool(self.hints.wanted)
        self.convex_rates = [] if self.grows else [factor / self.slowest for factor in CONVEX_RATES]
        self.pull = PULL / np.sqrt((self.owners == WANTED).sum() + 1)
        self.signs = np.zeros(len(self.conditions) + 3)  # of B in each owner's rows, or 0 if they look ahead
        self.signs[[INSIDE, OUTSIDE, WANTED]] = 1, -1, 1
        for k, condition in enumerate(self.conditions):
            if not condition.terms or ahead_and_present(condition)[0] is None:
                self.signs[k] = approximate(condition.terms[0].weight) if condition.terms else -1.0

    def _measured(self, first: int) -> np.ndarray:
        """For each row from that one on: the length of its move, its speed, and what offsets the functions' growth."""
        rows = self.table.rows
        point, function = rows.point[first:], rows.function[first:]
        leap = np.minimum(norms(point[:, 0] - point[:, 1]) + (function[:, 0] != function[:, 1]), 1.0)
        tame = np.abs(point[:, 1]).max(axis=1, initial=1.0) ** -self.model.growth
        return np.column_stack([leap, norms(rows.direction[first:, 0]), tame])

    def _weights(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row has two forms, for a state inside the region and outside, and either implies its condition."""
        rows, (ahead, present), sign = self.table.rows, self.table.slots(), self.signs[self.owners]
        moves, rate = rows.weight[:, 0] > 0, self.rate
        slack = rate * (1.0 if self.system.discrete else self.slowest)
        if len(self._sizes) < len(self.owners):
            self._sizes = np.vstack([self._sizes, self._measured(len(self._sizes))])
        leap, speed, tame = self._sizes.T
        share = (1 + np.where(moves, leap / slack, speed / rate)) ** -self.evenness
        inner = (present + np.where(moves, ahead, 0.0) <= 0) | bool(self.convex_rates)
        on_ahead = np.where(moves, inner + 1 / slack, 1 / rate) * share
        on_present = np.where(moves, inner - 1 - 1 / slack, 2 * inner - 1) * share
        # A wanted state that the functions cannot reach must not drag them far: its loss grows slowly.
        offset = np.where(self.owners == WANTED, self.pull * np.maximum(present + 1, 1.0) ** -0.75, 1.0)
        return np.where(sign, 0.0, on_ahead) * tame, np.where(sign, sign, on_present) * tame * offset, offset

    def _descend(self) -> tuple[float, float]:
        """One fit. Returns the worst row and the loss."""
        found = self.table.minimise(*self._weights(), 1e-9)[self.owners != WANTED]
        return found.max(initial=-1.0), np.sum(np.maximum(found + 1, 0) ** 2)

    def _train(self) -> bool:
        """At a large λ the zero level can hardly cross a sample, so a sweep that fails is made again from the least."""
        while self.convex_rates:
            self.rate = self.convex_rates[0]
            if self._descend()[0] < -SPARE:
                return True
            del self.convex_rates[0]
        self.rate = max(self.rate / EASING, FIRST_RATE / self.slowest)
        if self.trained:
            self.pull *= REGAIN
        while not self._sweep():
            if not self.sweeps:
                return False
            self.rate, self.sweeps = FIRST_RATE / self.slowest, self.sweeps - 1
        return True

    def _sweep(self) -> bool:
        if self.grows and not self.trained:  # let the region grow before it is proposed
            for _ in range(GROW):
                self._descend()
                self.rate = min(self.rate * 1.6, self.most / SLACKENING)
        previous, at_last_rate, idle, self.trained = np.inf, np.inf, 0, True
        for _ in range(40):
            worst, loss = self._descend()
            if worst < -SPARE:
                return True
            if loss > 0.75 * previous:
                idle = idle + 1 if loss > 0.8 * at_last_rate else 0
                at_last_rate = loss
                if (self.rate > self.most or idle >= IDLE) and (self.pull < 1e-3 or not self.grows):
                    break
                self.rate, self.pull = min(self.rate * SLACKENING, 2 * self.most), self.pull * 0.6
            previous = loss
        return False


class RankingLearner(Fit):
    """The conditions are linear in W. Rows are divided by the last fit's W, so that margins are relative to it."""

    name, density = "ranking", 5

    def __init__(self, task: Task, shape: Shape) -> None:
        super().__init__(task, shape)
        self.pull = 0.03 / np.sqrt((self.owners == WANTED).sum() + 1)
        self.forms = np.zeros((len(self.conditions) + 3, 4))  # the weights of the two slots, the constant, the margin
        for k, condition in enumerate(self.conditions):
            ahead, weight = ahead_and_present(condition)[0], approximate(condition.terms[-1].weight)
            gain = 1.0 if ahead is None else weight if ahead.direction else 1 + weight  # of W, in unit time or a step
            margin = MARGINS["positive" if ahead is None else "progress" if gain else "switch"]
            gain = gain or self._at_a_switch(condition)
            self.forms[k] = 1 / gain, weight / gain, approximate(condition.offset), margin

    def _at_a_switch(self, condition: Condition) -> float:
        """What weighs a switch like the flow before it. Where stays are brief, W can fall only a little in each."""
        stay = self.system.stay(condition.mode, self.assignment.dwell)
        rates = [approximate(c.terms[-1].weight) for c in self.conditions if c.terms[0].direction]
        fall = max(rates, default=0.0) * approximate(stay.least)
        return min(fall * MARGINS["progress"] / MARGINS["switch"], 1.0) or 1.0

    def _train(self) -> bool:
        previous, stalls, hard = np.inf, 0, self.owners >= 0
        while stalls < 3:
            self.forms[WANTED, 1] = self.pull
            if self.trained:
                size = np.maximum(self.table.slots()[1], 1.0)
            else:
                size = 1 + norms(self.table.rows.point[:, 1]) ** 2
            ahead, present, constant, margin = self.forms[self.owners].T
            found = self.table.minimise(ahead / size, present / size, constant / size + margin, 1e-12)
            worst = ((found + constant / size)[hard] / margin[hard]).max(initial=-1.0)
            if worst < -SPARE and self.trained:
                return True
            if not worst + 1 < 0.7 * (previous + 1):
                stalls, self.pull = stalls + 1, self.pull * 0.2
            previous = worst if self.trained else np.inf
            self.trained = True
        return False


class NeuralBarrierLearner(BarrierLearner):
    name, neural = "neural barrier", True


class NeuralRankingLearner(RankingLearner):
    name, neural = "neural ranking", True
