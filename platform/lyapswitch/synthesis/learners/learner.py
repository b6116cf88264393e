"""What every learner does: it proposes functions that meet a list of conditions, and learns from counterexamples."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lyapswitch.core.expressions.graph import ONE, ZERO
from lyapswitch.core.functions.function import Function
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.conditions import Condition, Term
from lyapswitch.core.questions.question import Question
from lyapswitch.synthesis.linearisation import Linearisation

type Shape = tuple[int, ...]  # a polynomial's degrees, or a network's hidden widths


class SolverError(Exception):
    """A solver failed, or the programme is too large for it. That says nothing of whether a candidate exists."""


class Task(NamedTuple):
    """`conditions` must hold. `boundary()` lists places on which V should be high, so that the region is large."""

    assignment: FunctionAssignment
    conditions: Sequence[Condition]
    boundary: Callable[[], Sequence[Condition]]
    linearisation: Linearisation
    random: np.random.Generator
    hints: Any = None  # whatever else the question's solver and its learners share
    hard: dict[int, np.ndarray] | None = None  # for each condition, points that were hard in like tasks


def ahead_and_present(condition: Condition) -> tuple[Term | None, Term | None]:
    """The term that looks ahead (a rate, or V after a move) and the multiple of V at the present state."""
    *ahead, last = condition.terms
    if last._replace(weight=ONE) != condition.present:
        return last, None
    return (ahead[0] if ahead else None), last


def is_static(condition: Condition) -> bool:
    """Whether the condition reads V at the present state alone."""
    return ahead_and_present(condition)[0] is None


def follows_a_mode(condition: Condition) -> bool:
    """Whether the condition is on V's change along a mode's own flow or step."""
    return condition.target is None and not is_static(condition)


class Learner(ABC):
    """`name` stands for it in checkpoints. It is asked for at most `rounds` proposals. `neural`: they are networks."""

    name: ClassVar[str]
    rounds: int
    neural: ClassVar[bool] = False
    alone: ClassVar[bool] = False  # whether no other learner may help it, once the user has asked for it
    margin = 0.0  # by which the last functions meet the conditions at the samples, if the learner measures that

    @abstractmethod
    def __init__(self, task: Task, shape: Shape) -> None:
        """Raises SolverError if the task is too large."""

    @classmethod
    def refusal(cls, question: Question) -> str:
        """Why the user cannot ask for this learner with that question. Empty if they can."""
        return ""

    @classmethod
    def accepts(cls, condition: Condition) -> bool:
        """By default: a constant multiple of V at the present state, and one term that looks ahead, with no offset."""
        terms = [term for term in ahead_and_present(condition) if term]
        plain = condition.strict and condition.offset is ZERO and not condition.premises
        return plain and len(terms) == len(condition.terms) and not any(term.weight.free for term in terms)

    def feasible(self) -> bool:
        """Whether some functions seem to meet the conditions. This may be cheaper than a proposal."""
        return self.propose() is not None

    @abstractmethod
    def propose(self) -> list[Function] | None:
        """Functions that meet the conditions at every sample; None if it has no more to offer."""

    @abstractmethod
    def attempt(self) -> list[Function] | None:
        """The functions that it has now, good or not, if any."""

    @abstractmethod
    def learn(self, condition: Condition, points: np.ndarray) -> None:
        """Take in points where the last proposal failed."""
