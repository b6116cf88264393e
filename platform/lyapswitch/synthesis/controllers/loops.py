"""The closed loops of one plant, proved one after another in one session."""

import math
import time
from typing import Any

from lyapswitch.checking.certificate import Certificate
from lyapswitch.checking.session import Session
from lyapswitch.core.deadline import OutOfTimeError, check_time, until
from lyapswitch.core.questions.question import Question
from lyapswitch.synthesis.controllers.plant import Plant
from lyapswitch.synthesis.learners.feedback import Feedback
from lyapswitch.synthesis.loop import Options
from lyapswitch.synthesis.solver import Solver, merit


class ClosedLoops:
    """`best` is the best certificate of any of them, and `feedback` its controller.

    `reason` is what the last solver said. A witness against one closed loop says nothing of the plant, and is dropped.
    """

    def __init__(self, plant: Plant, solver: type[Solver], session: Session, options: Options) -> None:
        self.plant, self.solver, self.session = plant, solver, session
        self.options = options._replace(checkpoint=None)
        self.best: Certificate | None = None
        self.feedback: Feedback | None = None
        self.reason = ""

    def question(self, feedback: Feedback) -> Any:
        """The question about that closed loop, to which the session turns."""
        question: Question = self.solver.prepared(self.plant.closed(feedback).question)
        self.session.turn_to(question)
        return question

    def offer(self, certificate: Certificate | None, feedback: Feedback) -> bool:
        """Keep the certificate if it is the best so far, and say whether it is."""
        if not certificate or (self.best and merit(certificate) <= merit(self.best)):
            return False
        self.best, self.feedback = certificate, feedback
        return True

    def solve(self, feedback: Feedback, seconds: float = math.inf) -> bool:
        """Give that closed loop to the question's own solver, for at most that long. Says whether it certified."""
        solver = self.solver(self.question(feedback), self.session, self.options)
        try:
            with until(min(self.session.deadline, time.monotonic() + seconds)):
                reason = solver.solve()
        except OutOfTimeError:
            reason = ""
        certificate = None if solver.witness else solver.certificate
        if self.offer(certificate, feedback) or not self.best:
            self.reason = "It fails: " + solver.witness.description if solver.witness else reason
        check_time()
        return certificate is not None
