"""Networks for a region of attraction that is thought to fill much of the domain.

The Zubov inequality is that of `growth`, but samples come from the whole domain and V is drawn down everywhere at once.
So the set does not have to find its way out through a narrow neck near the equilibrium.
"""

import numpy as np

from lyapswitch.core.functions.function import Function
from lyapswitch.synthesis.learners.descent import Descent
from lyapswitch.synthesis.learners.examples import Examples, Rows, join, on_boundary
from lyapswitch.synthesis.learners.learner import Shape, Task, is_static
from lyapswitch.synthesis.learners.perceptron import Perceptrons
from lyapswitch.synthesis.learners.sampling import norms

MARGIN = 0.001
INSIDE = 0.3  # ω where V ≤ 1
OUTSIDE, WARMING = 4.0, 1.5  # ω elsewhere, and its growth with each proposal
PULL, COOLING = 4.0, 0.6
TARGET = 0.3  # V is drawn down to this
RESAMPLINGS, STEPS = 10, 4
RIDGE = 1e-7


class DomainLearner:
    """Each proposal trains on from the last, drawing V down more gently, so that fewer violations are left."""

    def __init__(self, task: Task, hidden: Shape) -> None:
        """The set begins as a small ellipsoid, a level set of the linearisations' Lyapunov functions."""
        assignment, decay, random, start = task.assignment, task.conditions, task.random, task.linearisation.basis()
        system, self.random = assignment.system, random
        self.n, basis = system.n, np.diag(1 / system.domain.scale)
        self.model = Perceptrons(basis, assignment.clocked, hidden)
        self.descent = Descent(self.model, self.model.initial(assignment.count, 2.0, random))
        self.count = min(3 * self.model.size, 1500)
        self.examples = {condition: Examples(assignment, condition, basis, 2, random) for condition in decay}
        self.sites = [Examples(assignment, condition, basis, 0, random) for condition in decay if is_static(condition)]
        self.walls = on_boundary(assignment, task.boundary(), basis, self.count // 4, random)
        self.hard = self.walls.take(np.arange(0))
        self.pull, self.outside = PULL, OUTSIDE
        rows = join([site.draw(self.count) for site in self.sites])
        target = 3 * norms(rows.point[:, 1, : self.n] * system.domain.scale @ start.T) ** 2
        target = 3 * target / (2 + target)
        weight = 1 / (target + 0.05)
        both = join([rows.scaled(weight), rows.scaled(-weight)])
        self.descent.run(both, np.concatenate([target * weight, -target * weight]), 15, 1e-5)

    def _zubov(self, rows: Rows) -> tuple[Rows, np.ndarray]:
        """row + ω(1 − V) + margin. V at the present state is in the second slot, or else in the first."""
        slot = (rows.function[:, 1] >= 0).astype(int)
        unit = np.eye(2)[slot]
        present = self.descent.values(rows._replace(weight=unit, direction=0 * rows.direction))
        omega = np.where(present > 1, self.outside, INSIDE)
        return rows._replace(weight=rows.weight - omega[:, None] * unit), omega + MARGIN

    def _excess(self, rows: Rows) -> np.ndarray:
        rows, offset = self._zubov(rows)
        return self.descent.values(rows) + offset

    def _step(self) -> None:
        fresh = join([examples.draw(self.count * 4) for examples in self.examples.values()])
        excess = self._excess(fresh)
        worst = np.flatnonzero(excess > 0)
        self.hard = join([fresh.take(self.random.permutation(worst)[: self.count // 4]), self.hard])
        self.hard = self.hard.take(np.arange(min(len(self.hard.scale), 2 * self.count * len(self.sites))))
        near = np.argsort(-excess)[len(worst) : len(worst) + self.count]
        rows, offset = self._zubov(join([self.hard, fresh.take(near), fresh.take(np.arange(0, len(excess), 8))]))
        sites = join([site.draw(self.count) for site in self.sites])
        pull = self.pull * np.sqrt(2 / self.count)
        parts = [rows, self.walls, sites.scaled(-pull)]
        offsets = [offset, np.full(len(self.walls.scale), 1.02), np.full(len(sites.scale), -TARGET * pull)]
        self.descent.run(join(parts), np.concatenate(offsets), STEPS, RIDGE, 0.0)

    def propose(self) -> list[Function]:
        for _ in range(RESAMPLINGS):
            self._step()
        self.pull *= COOLING
        self.outside *= WARMING
        return list(map(self.model.network, self.descent.theta))
