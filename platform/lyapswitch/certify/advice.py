"""What to tell the user when the answer is undecided."""

import numpy as np

from lyapswitch.certify.result import Counterexample
from lyapswitch.certify.session import Session
from lyapswitch.expressions.conditions import ALWAYS, both, closure, compare
from lyapswitch.expressions.graph import ONE, ZERO
from lyapswitch.learning.sampling import Sampler
from lyapswitch.obligations.obligation import Obligation
from lyapswitch.obligations.places import Place
from lyapswitch.search.prover import Outcome
from lyapswitch.systems.problem import Problem


def idle_reset(problem: Problem, random: np.random.Generator) -> str:
    """If a reset within a mode leaves some state where it is, no V falls at it, and no candidate is worth trying."""
    if problem.discrete or problem.dwell is not ZERO or problem.goal == "region":
        return ""
    for switch in problem.switches:
        if switch.reset and switch.source == switch.target:
            still = [compare(image - y, "==") for image, y in zip(switch.reset, problem.y, strict=True)]
            where = both([problem.allowed(switch), closure(problem.modes[switch.source].where), *still])
            for place in Place(inner=problem.exclude).cases(where):
                for point in Sampler(problem, place, random).draw(200)[:1, : problem.n] + problem.centre:
                    state = Counterexample("switch", switch.source, point).place(problem)
                    return (
                        f"The condition 'switch' in mode '{switch.source}' cannot hold at {state}: the reset leaves "
                        "that state as it is, so V cannot fall. Keep such states out of the guard, or give a `dwell`."
                    )
    return ""


def explain(session: Session, outcome: Outcome | None) -> str:
    """The condition and the place that resisted, and what to try."""
    problem, condition = session.problem, outcome and outcome.obligation.condition
    if condition == "exit":
        advice = "A motion may get stuck there: allow a switch to a mode that can flow on from that point."
        advice += " A dwell time may forbid that switch." * (problem.dwell is not ZERO)
    elif condition == "defined":
        advice = "A root's argument touches zero there; write it inside abs(...) or max(0, ...)."
    else:
        tries = ["a smaller domain or `goal: region`"] if problem.goal == "domain" else []
        tries += ["a narrower guard or a (longer) `dwell`"] if problem.switches else []
        advice = f"Try {', '.join([*tries, 'a larger `exclude`'])}, or another seed."
    return f"{session.describe(outcome)} {advice}" if outcome else advice


def idle_guards(session: Session) -> str:
    """A guard that misses the domain is allowed, as the domain may have been shrunk, but may be a slip."""
    claims = {
        switch: [Obligation("guard", switch.source, ONE, place) for place in Place().cases(switch.guard)]
        for switch in session.problem.switches
        if switch.guard != ALWAYS
    }
    idle = [switch for switch, empty in claims.items() if not session.prover.failures(empty, budget=1)]
    names = ", ".join(f"from '{switch.source}' to '{switch.target}'" for switch in idle[:5])
    return f"Note: the guard {names} is empty within the domain, so that switch never happens." * bool(idle)
