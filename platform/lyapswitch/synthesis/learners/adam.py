"""The published learner (Huang, Li and Yin, arXiv 2601.00587): Adam on hinge losses with a constant margin.

The loss is each mode's mean of max(0, decrease + ε), α times its mean of max(0, ε − V), and β times each guard's mean
of max(0, switch + ε). Only the verifier's counterexamples join the samples.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from lyapswitch.core.deadline import check_time
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.network import Network
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.questions.question import Question
from lyapswitch.core.questions.stability import Stability
from lyapswitch.synthesis.learners.examples import Examples, Rows, join
from lyapswitch.synthesis.learners.learner import Learner, Shape, Task, follows_a_mode, is_static

EPSILON = 0.003
ALPHA, BETA = 1.0, 1.0
RATE = 0.02
GAIN = 3.0  # the first layer's initial weights, on a domain scaled to radius 1
SAMPLES = 500  # for each condition, in two states
ROUND = 500  # steps before the verifier is asked, unless the loss is zero sooner; more while a sample fails
WINDOW = 3000  # steps in which the least loss must fall by a fifth, or the learner gives up
MOST_STEPS = 60_000

type Layer = tuple[torch.Tensor, torch.Tensor]


@contextmanager
def _training() -> Iterator[None]:
    """Gradients on, and one thread: the matrices are too small to share."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32, device="cpu")


class AdamLearner(Learner):
    name, rounds, neural, alone = "adam", 2000, True, True

    @classmethod
    def refusal(cls, question: Question) -> str:
        if question.system.inputs:
            return "is the published method, which designs no controller"
        if not isinstance(question, Stability):
            return "is the published method for stability, which has no such question"
        return "is the published method, which has no `goal: region`" if question.regional else ""

    def __init__(self, task: Task, hidden: Shape) -> None:
        assignment, conditions, random = task.assignment, task.conditions, task.random
        system = assignment.system
        self.n, self.steps = system.n, 0
        self.basis, self.inputs = np.diag(1 / system.domain.scale), system.n + assignment.clocked
        self.examples = {condition: Examples(assignment, condition, self.basis, 0, random) for condition in conditions}
        self.samples = {condition: rows.draw(SAMPLES * max(1, self.n - 1)) for condition, rows in self.examples.items()}
        first = [
            (random.standard_normal((outputs, inputs)) / np.sqrt(inputs), random.uniform(-1, 1, outputs))
            for inputs, outputs in itertools.pairwise([self.inputs, *hidden, 1])
        ]
        first[0][0][:] *= GAIN
        self.networks = [
            [(_tensor(weight).requires_grad_(), _tensor(bias).requires_grad_()) for weight, bias in first]
            for _ in range(assignment.count)
        ]
        parameters = [part for layers in self.networks for layer in layers for part in layer]
        self.optimizer = torch.optim.Adam(parameters, lr=RATE, fused=True)

    def _values(self, rows: Rows) -> Callable[[], torch.Tensor]:
        """A function that gives the rows' values under the present weights."""
        batches = []
        for function, slots in itertools.groupby(sorted(rows.slots(), key=lambda slot: slot[0]), lambda slot: slot[0]):
            index, *data = map(np.concatenate, zip(*((at, *data) for _, at, data in slots), strict=True))
            weight, point, direction = map(_tensor, data)
            batches.append(
                (function, torch.from_numpy(index), weight, point[:, : self.inputs], direction[:, : self.inputs])
            )
        clock = _tensor(np.arange(self.inputs) == self.n)

        def values() -> torch.Tensor:
            total = clock.new_zeros(len(rows.scale))
            for function, index, weight, point, direction in batches:
                value, rate = _forward(self.networks[function], point, direction)
                count = len(point) if self.inputs > self.n else 1
                value_0, rate_0 = _forward(self.networks[function], point[:count] * clock, direction[:count] * clock)
                total = total.index_add(0, index, weight * (value - value_0) + rate - rate_0)
            return total

        return values

    def propose(self) -> list[Function] | None:
        values = self._values(join(list(self.samples.values())))
        counts = {condition: len(rows.scale) for condition, rows in self.samples.items()}
        shares = [
            (ALPHA if is_static(c) else 1.0 if follows_a_mode(c) else BETA) / max(1, k) for c, k in counts.items()
        ]
        weights = _tensor(np.repeat(shares, list(counts.values())))
        least = earlier = np.inf
        with _training():
            for step in range(1, MOST_STEPS - self.steps + 1):
                check_time()
                self.steps += 1
                hinges = torch.relu(values() + EPSILON)
                if not hinges.any() or (step >= ROUND and (hinges < EPSILON).all()):
                    return self.attempt()
                loss = weights @ hinges
                least = min(least, loss.item())
                if not loss.isfinite() or (step % WINDOW == 0 and least > 0.8 * earlier):
                    break
                earlier = earlier if step % WINDOW else least
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
        return None

    def attempt(self) -> list[Function] | None:
        functions: list[Function] = []
        for layers in self.networks:
            weights, biases = (
                [part.detach().double().numpy() for part in parts] for parts in zip(*layers, strict=True)
            )
            if not all(np.isfinite(part).all() for part in weights + biases):
                return None
            weights[0][:, : self.n] = weights[0][:, : self.n] @ self.basis
            functions.append(Network(weights, biases, self.n))
        return functions

    def learn(self, condition: Condition, points: np.ndarray) -> None:
        self.samples[condition] = join([self.samples[condition], self.examples[condition].rows(points)])


def _forward(layers: Sequence[Layer], signal: torch.Tensor, tangent: torch.Tensor) -> Layer:
    """The network's value and its rate of change along `tangent`, both less the output's bias, which V cancels."""
    for weight, bias in layers[:-1]:
        signal = torch.tanh(torch.addmm(bias, signal, weight.T))
        tangent = (1 - signal * signal) * (tangent @ weight.T)
    return signal @ layers[-1][0][0], tangent @ layers[-1][0][0]
