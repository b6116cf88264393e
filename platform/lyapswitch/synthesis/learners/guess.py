"""The candidates that need no learning."""

import numpy as np

from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.polynomial import Quadratic
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.synthesis.learners.learner import Learner, Shape, Task


class RoundGuess(Learner):
    """Offers |y|² once, if it suits the linearisations. On a ball, no function could have a larger region."""

    name, rounds = "guess", 1

    def __init__(self, task: Task, shape: Shape) -> None:
        system, linearisation = task.assignment.system, task.linearisation
        identity = np.eye(system.n)
        changes = [a.T @ a - identity if system.discrete else a.T + a for a in linearisation.jacobians.values()]
        self._offer = identity / system.domain.scale**2 if np.linalg.eigvalsh(changes).max() < -1e-8 else None

    def propose(self) -> list[Function] | None:
        offer, self._offer = self._offer, None
        return None if offer is None else [Quadratic(offer)]

    def attempt(self) -> None:
        return None

    def learn(self, condition: Condition, points: np.ndarray) -> None:
        """A guess that fails is simply dropped."""


class LinearGuess(RoundGuess):
    """Offers once the quadratic from the linearisations' Lyapunov equations, if it decays along each of them."""

    name = "linear guess"

    def __init__(self, task: Task, shape: Shape) -> None:
        system, basis = task.assignment.system, task.linearisation.basis(flattest=1e-7)
        matrices = [basis @ a @ np.linalg.inv(basis) for a in task.linearisation.jacobians.values()]
        changes = np.linalg.eigvalsh([a.T @ a - np.eye(system.n) if system.discrete else a.T + a for a in matrices])
        decays = changes.max() < -1e-8 * max(1.0, np.abs(changes).max())
        self._offer = basis.T @ basis if decays else None
