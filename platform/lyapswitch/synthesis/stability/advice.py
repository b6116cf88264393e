"""What to tell the user when the answer is undecided."""

import numpy as np

from lyapswitch.checking.session import Session
from lyapswitch.core.expressions.formulas import ALWAYS, both, closure, compare
from lyapswitch.core.expressions.graph import ONE, ZERO
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.prover import Outcome
from lyapswitch.core.questions.stability import Stability
from lyapswitch.reporting.result import Counterexample
from lyapswitch.synthesis.learners.sampling import Sampler


def idle_reset(question: Stability, random: np.random.Generator) -> str:
    """If a reset within a mode leaves some state where it is, no V falls at it, and no candidate is worth trying."""
    system = question.system
    if system.discrete or system.average or system.dwell is None or question.regional:
        return ""
    for switch in system.switches:
        if switch.reset and switch.source == switch.target and system.stay(switch.source).least is ZERO:
            still = [compare(image - y, "==") for image, y in zip(switch.reset, system.y, strict=True)]
            where = both([system.allowed(switch), closure(system.modes[switch.source].where), *still])
            for place in ClosedSet(inner=question.exclude).cases(where):
                for point in Sampler(system, place, random).draw(200)[:1, : system.n] + system.centre:
                    state = Counterexample("switch", switch.source, point).place(system.states)
                    return (
                        f"The condition 'switch' in mode '{switch.source}' cannot hold at {state}: the reset leaves "
                        "that state as it is, so V cannot fall. Keep such states out of the guard, or give each stay a "
                        "positive least time with `dwell`, however small."
                    )
    return ""


def explain(question: Stability, session: Session, outcome: Outcome | None) -> str:
    """The condition and the place that resisted, and what to try."""
    system, condition = session.system, outcome and outcome.obligation.condition
    if condition == "exit":
        advice = "A motion may get stuck there: allow a switch to a mode that can flow on from that point."
        if system.dwell is not ZERO or system.timed:
            advice += " A dwell time may forbid that switch."
    elif condition == "expiry":
        advice = "The mode's time may be up there, and no switch is allowed: widen a guard."
    elif str(condition).startswith("range of"):
        advice = "What must converge reads that state, or it may escape to infinity, so it must keep within the domain."
    elif condition == "defined":
        advice = "A root's argument touches zero there; write it inside abs(...) or max(0, ...)."
    else:
        tries = (
            [] if question.regional else ["a `domain`" if system.is_global else "a smaller domain or `goal: region`"]
        )
        tries += ["a narrower guard or a (longer) `dwell`"] if system.switches else []
        advice = f"Try {', '.join([*tries, 'a larger `exclude`'])}, or another seed."
    return f"{session.describe(outcome)} {advice}" if outcome else advice


def idle_guards(session: Session) -> str:
    """A guard that misses the domain is allowed, as the domain may have been shrunk, but may be a slip."""
    claims = {
        switch: [Obligation("guard", switch.source, ONE, place) for place in ClosedSet().cases(switch.guard)]
        for switch in session.system.switches
        if switch.guard != ALWAYS
    }
    idle = [switch for switch, empty in claims.items() if not session.prover.failures(empty, budget=1)]
    names = ", ".join(f"from '{switch.source}' to '{switch.target}'" for switch in idle[:5])
    return f"Note: the guard {names} is empty within the domain, so that switch never happens." if idle else ""
