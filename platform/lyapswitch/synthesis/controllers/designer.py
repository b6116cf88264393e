"""From a question about a plant with no controller to a certificate of one of its closed loops."""

import math

from lyapswitch.checking.certificate import Certificate
from lyapswitch.checking.session import Session
from lyapswitch.core.errors import InputError
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.question import Question
from lyapswitch.core.questions.safety import Safety
from lyapswitch.core.questions.stability import Stability
from lyapswitch.synthesis.controllers.bounding import BoundingDesign
from lyapswitch.synthesis.controllers.loops import ClosedLoops
from lyapswitch.synthesis.controllers.plant import Plant
from lyapswitch.synthesis.controllers.regulator import regulator, unreachable
from lyapswitch.synthesis.controllers.set_points import set_point
from lyapswitch.synthesis.controllers.stabilising import Design
from lyapswitch.synthesis.controllers.steering import steer
from lyapswitch.synthesis.loop import Loop, Options
from lyapswitch.synthesis.safety.initial import require_starts
from lyapswitch.synthesis.solver import Solver
from lyapswitch.synthesis.stability.solver import REGION_ALONE


def first_loop(question: Question) -> Question:
    """A closed loop of the plant, with which a session can begin. Raises InputError if none can be designed."""
    if not isinstance(question, Stability | Safety):
        raise InputError("a controller is not designed for this kind of question; give a `controller`")
    plant = Plant(Problem(question), question.system.origin)
    return plant.closed(regulator(plant)).question


class Designer(Solver):
    """It has no witness, since one would have to hold against every controller."""

    def __init__(self, question: Question, session: Session, options: Options, solver: type[Solver]) -> None:
        """`solver` answers the same question about a closed loop."""
        super().__init__(question, session, options)
        self.question, self.loop = question, Loop(session, options)
        self.plant = Plant(Problem(question), set_point(question, self.loop.random))
        self.loops = ClosedLoops(self.plant, solver, session, options)
        self._design: Design | None = None

    @property
    def certificate(self) -> Certificate | None:
        return self.loops.best

    @property
    def training_time(self) -> float:
        if isinstance(self.question, Safety):
            return math.inf
        return self._design.training_time if self._design else 0.0

    def solve(self) -> str:
        question = self.question
        if isinstance(self.session.question, Safety):
            require_starts(self.session.question, self.session)
        obstacle, final = self._obstacle() if "stability" in question.title else ("", False)
        if final:
            return obstacle
        try:
            if isinstance(question, Safety):
                steer(self.loops, question, self.loop.random)
            else:
                self._design = Design(self.loops, self.loop)
                if not self._design.synthesis.can_settle:
                    self._design = BoundingDesign(self.loops, self.loop)
                self._design.run()
        finally:
            if self.loops.best:
                self.session.turn_to(self.loops.best.question)
        if best := self.loops.best:
            reason = f"{REGION_ALONE if self.loops.regional else ''} {self.loops.reason}".strip()
            return f"{obstacle} {reason}".strip() if obstacle and best.columns().get("bound") else reason
        last = f"Of the last one tried: {self.loops.reason}" if self.loops.reason else ""
        whole = isinstance(question, Stability) and question.whole_domain and not obstacle
        advice = "`goal: region` asks only for the part of the domain that can be brought back." if whole else ""
        return " ".join(filter(None, ["No controller was found that could be proved.", obstacle, last, advice]))

    def _obstacle(self) -> tuple[str, bool]:
        """What the linearisation has against convergence, and whether that makes a search pointless."""
        plant, system = self.plant, self.plant.system
        for mode in filter(system.active_at_origin, system.modes):
            if not plant.holds(mode):
                return f"No input in its range was found to hold the mode '{mode}' at the equilibrium.", False
            if found := unreachable(plant, mode):
                value = f"{found[0].real:.4g}" if not found[0].imag else f"{found[0]:.4g}"
                sentence = (
                    f"The linearisation of the mode '{mode}' cannot be stabilised: no input moves its eigenvalue "
                    f"{value}. Add an input that reaches it."
                )
                return sentence, found[1] and len(system.modes) == 1
        return "", False
