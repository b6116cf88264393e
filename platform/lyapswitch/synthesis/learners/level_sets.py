"""What the learners that grow a region share: samples that follow the set {V ≤ 1}, and its proposals."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lyapswitch.core.functions.function import Function
from lyapswitch.synthesis.learners.cloud import Cloud
from lyapswitch.synthesis.learners.examples import Examples
from lyapswitch.synthesis.learners.feedback import Feedback
from lyapswitch.synthesis.learners.learner import Task, is_static
from lyapswitch.synthesis.linearisation import Linearisation

LEAST_EASE = 0.005
Start = Callable[[np.ndarray], np.ndarray]  # from full rows to a column for each function


class Proposal(NamedTuple):
    """Functions that seem to meet the conditions under `level`, the volume there, and the feedback that they need."""

    functions: list[Function]
    level: float
    volume: float
    feedback: Feedback | None


class LevelSetLearner(ABC):
    """Grows a set that `cloud` follows, in coordinates z = basis · y in which the set is round.

    Attributes:
        ease: the share of the usual margins that is asked for. More gives a smaller set and a shorter proof.
    """

    def __init__(self, task: Task, cloud: Cloud) -> None:
        self.assignment, self.random, self.cloud = task.assignment, task.random, cloud
        self.system, self.n, self.basis = task.assignment.system, task.assignment.system.n, cloud.basis
        self.walls, self.ease = list(task.boundary()), _ease(task.linearisation)
        statics = filter(is_static, task.conditions)
        self.sites = [Examples(self.assignment, condition, self.basis, 0, self.random) for condition in statics]

    @abstractmethod
    def value(self, points: np.ndarray) -> np.ndarray:
        """Each function at full rows."""

    @abstractmethod
    def learn(self, points: np.ndarray) -> None:
        """Take in full rows at which the verifier found a condition to fail."""

    @property
    def feedback(self) -> Feedback | None:
        """From y to the inputs in their own units, if one is trained."""
        return None

    def _full(self, y: np.ndarray) -> np.ndarray:
        """Full rows, with the parameters and the clock at random and often at an end of their range."""
        low, high = self.sites[0].sampler.box[:, self.n :]
        return np.hstack([y, low + (high - low) * self.random.uniform(-0.5, 1.5, (len(y), len(low))).clip(0, 1)])

    def _least(self, y: np.ndarray) -> np.ndarray:
        """The least V among the modes that may be active at each state."""
        points = self.system.points(y)
        values, least = self.value(points), np.full(len(y), np.inf)
        for site in self.sites:
            allowed = site.sampler.allows(points)
            least[allowed] = np.minimum(least, values[:, site.condition.present.function])[allowed]
        return least


def _ease(linearisation: Linearisation) -> float:
    """Less than 1 if light damping or stiffness keeps every function's margin small."""
    ease = 1.0
    for matrix in linearisation.jacobians.values():
        values = np.linalg.eigvals(matrix)
        decay, speed = (
            (1 - abs(values), abs(values - 1)) if linearisation.system.discrete else (-values.real, abs(values))
        )
        if decay.min() > 1e-6 * speed.max() > 1e-12:
            ease = min(ease, 5 * (decay / speed).min(), 5 * np.sqrt(speed.min() / speed.max()))
    return max(ease, LEAST_EASE)
