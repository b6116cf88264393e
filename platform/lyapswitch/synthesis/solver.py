"""What `certify` needs of the code that answers one kind of question."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

from lyapswitch.checking.certificate import Certificate
from lyapswitch.checking.session import Session
from lyapswitch.core.deadline import OutOfTimeError, until
from lyapswitch.core.questions.question import Question
from lyapswitch.falsification import Observation, Witness
from lyapswitch.synthesis.loop import Options

type Merit = tuple[bool, float]


def merit(certificate: Certificate | None) -> Merit:
    """The rank of a certificate among those of one question: convergence first, and then the region's share."""
    return (not certificate.columns().get("bound"), certificate.share) if certificate else (False, -1.0)


class Solver(ABC):
    """Holds the best answer so far, so that nothing is lost when the time limit passes.

    `witness` is a proof that the answer is no. `observations` are runs that suggest so and were not proved.
    """

    most_states: ClassVar[int] = 32

    def __init__(self, question: Question, session: Session, options: Options) -> None:
        self.session, self.options = session, options
        self.witness: Witness | None = None
        self.observations: list[Observation] = []

    @classmethod
    def prepared(cls, question: Any) -> Question:
        """The question in the form in which it is best answered."""
        return question

    @contextmanager
    def limited(self, seconds: float) -> Iterator[None]:
        """Leave the block after that long, or at the time limit."""
        deadline = self.session.deadline
        self.session.deadline = min(deadline, time.monotonic() + seconds)
        try:
            with suppress(OutOfTimeError), until(self.session.deadline):
                yield
        finally:
            self.session.deadline = deadline

    @property
    def training_time(self) -> float:
        """The seconds for which it may still train, in a way in which another seed might do better."""
        return 0.0

    @property
    @abstractmethod
    def certificate(self) -> Certificate | None:
        """The best certificate that `Session.accepts`, if there is one."""

    @abstractmethod
    def solve(self) -> str:
        """Look for an answer, and return the reason why it is not better. Raises OutOfTimeError at the time limit."""
