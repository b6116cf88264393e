"""The closed loops of one plant, proved one after another in one session."""

import math
import time
from dataclasses import replace
from typing import Any

from lyapswitch.checking.certificate import Certificate
from lyapswitch.checking.session import Session
from lyapswitch.core.deadline import OutOfTimeError, check_time, until
from lyapswitch.core.model.norm import Norm
from lyapswitch.core.questions.stability import Stability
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
        self.regional = False  # whether a region will do, though no `goal` asks for one
        self.norm: Norm | None = None  # that all later loops share, in place of each one's own

    def question(self, feedback: Feedback) -> Any:
        """The question about that closed loop, to which the session turns."""
        question = self.plant.closed(feedback).question
        if self.norm is None:
            question = self.solver.prepared(question)
        elif isinstance(question, Stability) and not self.norm.euclidean:
            question = question.measured(self.norm)
        self.session.turn_to(question)
        return replace(question, regional=True) if self.regional and isinstance(question, Stability) else question

    def offer(self, certificate: Certificate | None, feedback: Feedback) -> bool:
        """Keep the certificate if it is the best so far, and say whether it is."""
        if not certificate or (self.best and merit(certificate) <= merit(self.best)):
            return False
        self.best, self.feedback = certificate, feedback
        return True

    def solve(self, feedback: Feedback, seconds: float = math.inf, candidate: str | None = None) -> bool:
        """Give that closed loop to the question's own solver, for at most that long. Says whether it certified."""
        options = self.options._replace(candidate=candidate or self.options.candidate)
        solver = self.solver(self.question(feedback), self.session, options)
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
