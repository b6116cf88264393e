"""The one candidate that needs no learning."""

import numpy as np

from lyapswitch.candidates.functions import Function, Quadratic
from lyapswitch.learning.linearisation import Linearisation
from lyapswitch.obligations.clauses import Clause


class RoundGuess:
    """Offers |y|² once, if it suits the linearisations. On a ball, no function could have a larger region."""

    def __init__(self, linearisation: Linearisation) -> None:
        problem = linearisation.problem
        identity = np.eye(problem.n)
        changes = [a.T @ a - identity if problem.discrete else a.T + a for a in linearisation.jacobians.values()]
        self._offer = identity / problem.domain.scale**2 if np.linalg.eigvalsh(changes).max() < -1e-8 else None

    def propose(self) -> list[Function] | None:
        offer, self._offer = self._offer, None
        return None if offer is None else [Quadratic(offer)]

    def attempt(self) -> None:
        return None

    def learn(self, clause: Clause, points: np.ndarray) -> None:
        """A guess that fails is simply dropped."""
