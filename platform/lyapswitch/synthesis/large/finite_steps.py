"""The search for a proof by a function that falls after several steps."""

from contextlib import suppress
from dataclasses import replace

from lyapswitch.checking.kinds.large import FiniteStepCertificate
from lyapswitch.checking.session import Session
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.questions.stability import Stability

STEPS = (32, 512)  # within which the function may fall, in turn


def by_finite_steps(question: Stability, session: Session) -> FiniteStepCertificate | None:
    """An accepted certificate, if the system is a piecewise-linear map that has one."""
    system = question.system
    if all(mode.where == ALWAYS for mode in system.modes.values()) or system.dwell is None:
        return None
    with suppress(InputError):
        for steps in STEPS:
            session.say(f"following the directions for {steps} steps")
            trial = FiniteStepCertificate(question, system.dwell, 1.0, steps)
            if (level := trial.highest_level()) and session.accepts(found := replace(trial, level=level)):
                session.record("finite steps", found.family, "proved")
                return found
    return None
