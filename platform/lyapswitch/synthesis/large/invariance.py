"""The search for a quadratic that falls only in the states that `converge` reads."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from lyapswitch.checking.kinds.large import InvarianceCertificate
from lyapswitch.checking.session import Session
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ZERO, Expr
from lyapswitch.core.expressions.polynomials import Powers, Series
from lyapswitch.core.functions.polynomial import Polynomial
from lyapswitch.core.model.sets import as_box
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.questions.large.invariance import asked_states, in_the_whole_state
from lyapswitch.core.questions.stability import Stability, decay
from lyapswitch.synthesis.learners.exact import ExactLearner
from lyapswitch.synthesis.learners.learner import SolverError, Task
from lyapswitch.synthesis.linearisation import Linearisation

SHARES = (1.0, 0.7, 0.5, 0.3, 0.1, 0.03)  # of the domain's widths, on which a function is sought in turn
BUDGET = 200_000  # boxes for one obligation


class PartialLearner(ExactLearner):
    """The states that need not converge have no weight, so every term in them alone must cancel."""

    def _state_weights(self) -> list[int]:
        return [int(i in asked_states(self.system)) for i in range(self.n)]

    def _rows(self, condition: Condition, points: np.ndarray) -> np.ndarray:
        """V need not fall where the asked states are zero."""
        return super()._rows(condition, points[np.abs(points[:, : self.n] / self.reach) @ self.weights > 1e-6])

    def _forbidden(self, condition: Condition, column: Series) -> Iterator[tuple[tuple[Powers, Expr], Fraction]]:
        """On one side of a surface, an asked state may remain on its own, as friction leaves −|v|."""
        for (powers, term), value in super()._forbidden(condition, column):
            if not (condition.where.atoms and sum(powers) == 1 == self.weights @ powers):
                yield (powers, term), value


def _matrix(function: Polynomial, n: int) -> np.ndarray:
    upper = np.zeros((n, n))
    for powers, weight in zip(function.powers, function.weights, strict=True):
        upper[tuple(np.repeat(np.arange(n), powers[:n]))] = weight
    return (upper + upper.T) / 2


def by_invariance(question: Stability, session: Session, random: np.random.Generator) -> InvarianceCertificate | None:
    """An accepted certificate, if one is found. Its question is about the whole state."""
    try:
        whole = in_the_whole_state(question)
        system = whole.system
        trial = InvarianceCertificate(whole, system.dwell or ZERO, 1.0, np.eye(system.n))
    except InputError:
        return None
    assignment, linearisation = trial.family.assignment, Linearisation(system)
    for share in SHARES if len(asked_states(system)) < system.n else ():
        session.say("looking for a function that falls only in the states that must converge")
        box = as_box(share * system.domain.box)
        conditions = [replace(c, where=replace(c.where, within=box)) for c in decay(assignment, ZERO)]
        try:
            learner = PartialLearner(Task(assignment, conditions, list, linearisation, random), (2,))
            functions = learner.propose()
        except SolverError:
            continue
        if not learner.basis:
            break
        if functions and isinstance(functions[0], Polynomial):
            trial = replace(trial, matrix=_matrix(functions[0], system.n))
            if level := share**2 * trial.highest_level():
                found = replace(trial, level=level)
                if not session.prover.failures(found.obligations(), BUDGET) and session.accepts(found):
                    session.record("invariance", found.family, "proved")
                    return found
    return None
