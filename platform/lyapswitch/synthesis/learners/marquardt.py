"""The fast learner: networks trained by `Descent`, on samples that it attacks and adds to."""

from functools import partial

import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.functions.function import Function
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.questions.stability import containment
from lyapswitch.synthesis.learners.descent import Descent
from lyapswitch.synthesis.learners.examples import Examples, Rows, join, on_boundary
from lyapswitch.synthesis.learners.learner import Learner, Shape, Task, is_static
from lyapswitch.synthesis.learners.perceptron import Perceptrons

GAIN = 1.1  # the size of the first layer's initial weights
MANY_STATES = 5
MARGIN = 0.08
SPARE = 0.1  # of the margin, which every sample must keep
INSIDE = 0.7  # V is drawn under this in the domain, and held above 1 on the boundary
PULL = 0.3
RIDGE = 1e-7
PATIENCE = 8
STEPS, SETTLED = 25, 0.2


class NetworkLearner(Learner):
    """Trains until dense sampling and hill climbing find no violation. On a stall it gives up region, then margin."""

    name, rounds, neural = "fast", 40, True

    def __init__(self, task: Task, hidden: Shape) -> None:
        assignment, conditions, random = task.assignment, task.conditions, task.random
        system = assignment.system
        self.n, basis = system.n, task.linearisation.basis(flattest=0.1)
        self.model = Perceptrons(basis, assignment.clocked, hidden)
        # With many states the verifier is the cost, and a gentle network with a wide margin needs far fewer boxes.
        many = self.n >= MANY_STATES
        gain = min(GAIN, 0.03 * sum(hidden) / self.n) if many else GAIN
        self.descent = Descent(self.model, self.model.initial(assignment.count, gain, random))
        self.count = max(200, 2 * self.model.size)
        self.examples = {condition: Examples(assignment, condition, basis, 2, random) for condition in conditions}
        self.rows = join([examples.draw(self.count) for examples in self.examples.values()])
        self.walls = on_boundary(assignment, task.boundary(), basis, self.count // 2, random)
        if not (len(self.walls.scale) or system.domain.origin_on_a_side):  # with no wall to hold V up, training is slow
            self.walls = on_boundary(assignment, containment(assignment, ZERO), basis, self.count // 2, random)
        inside = []
        for condition in conditions:
            if is_static(condition):
                examples = Examples(assignment, condition, basis, 0, random)
                points = examples.sampler.draw(self.count)
                points[:, : self.n] = system.domain.sample(len(points), random)
                inside.append(examples.rows(examples.sampler.settle(points)[0]).scaled(-1.0))
        self.inside = join(inside)
        self.margin, self.pull, self.stalls = MARGIN * (1.5 if many else 1), PULL, 0
        self._dense: dict[Examples, tuple[np.ndarray, Rows]] = {}
        self._start_round()

    def _start_round(self) -> None:
        """Begin from V ≈ |z|², by least squares on the output weights."""
        theta, last = self.descent.theta, self.model.widths[-1]
        rows = self.inside
        squares = np.sum(rows.point[:, 1, : self.n] ** 2, axis=1)
        data = (1 / (squares + 0.05), rows.point[:, 1], rows.direction[:, 1])
        features = self.model.centred(theta[0], *data, jacobian=True)[:, -last:]
        gram = features.T @ features + 1e-4 * max(1, len(squares)) * np.eye(last)
        theta[:, -last:] = np.linalg.solve(gram, features.T @ (squares / (squares + 0.05)))

    def _train(self) -> float:
        """The worst of the conditions' rows after training."""
        pull = self.pull / np.sqrt(len(self.inside.scale))
        parts = [(self.rows, self.margin), (self.walls.scaled(0.3), 0.3), (self.inside.scaled(pull), -INSIDE * pull)]
        offset = np.concatenate([np.full(len(rows.scale), value) for rows, value in parts])
        values = self.descent.run(join([rows for rows, _ in parts]), offset, STEPS, RIDGE, SETTLED)
        return values[: len(self.rows.scale)].max()

    def _attack(self) -> bool:
        """Add rows that have lost most of their margin; say whether any is nearly violated."""
        found = []
        for examples in self.examples.values():
            check_time()
            if self.n > 2 or examples not in self._dense:  # in a plane, the verifier is as cheap as fresh samples
                points = examples.sampler.draw(self.count * self.n * 2)
                self._dense[examples] = points, examples.rows(points)
            points, rows = self._dense[examples]
            values = self.descent.values(rows)
            bad = np.flatnonzero(values > -0.5 * self.margin)
            found.append(rows.take(bad[:: 1 + len(bad) // (self.count // 4)]))
            if self.n > 2:
                found.append(examples.worst(self.descent.values, points[np.argsort(-values)[:64]], 64, 3 * self.n))
        rows = join(found)
        values = self.descent.values(rows)
        self.rows = join([self.rows, rows.take(np.flatnonzero(values > -0.5 * self.margin))])
        return bool((values > -SPARE * self.margin).any())

    def propose(self) -> list[Function] | None:
        previous = np.inf
        for _ in range(20 + 10 * self.n):
            worst = self._train()
            if worst < -SPARE * self.margin:
                previous = np.inf
                if not self._attack():
                    return self.attempt()
            elif worst > previous - 0.3 * abs(previous):
                self.stalls, previous = self.stalls + 1, worst
                if self.stalls > PATIENCE:
                    break
                self.pull, self.margin = self.pull * 0.5, self.margin * (0.5 if self.stalls > 2 else 1.0)
            else:
                previous = worst
        return None

    def attempt(self) -> list[Function] | None:
        return list(map(self.model.network, self.descent.theta))

    def learn(self, condition: Condition, points: np.ndarray) -> None:
        examples = self.examples[condition]
        climb = partial(examples.worst, self.descent.values, keep=64, rounds=3 * self.n)
        self.rows = join([self.rows, examples.rows(points[:64]), climb(points)])
