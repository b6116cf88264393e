"""The least dwell time that can be proved."""

import math
from collections.abc import Callable
from fractions import Fraction

from lyapswitch.core.expressions.graph import ZERO, Expr, number
from lyapswitch.core.model.system import MAX_DWELL_STEPS
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.continuation import continuation
from lyapswitch.synthesis import schedule
from lyapswitch.synthesis.assignments import lyapunov_assignments
from lyapswitch.synthesis.learners.learner import Learner
from lyapswitch.synthesis.line_search import bisect
from lyapswitch.synthesis.schedule import Plan
from lyapswitch.synthesis.stability.completion import Synthesis, decay_goal

PRECISION = 1e-3
ALLOWANCES = (1.001, 1.004, 1.015, 1.05, 1.15, 1.5)  # over the time at which a margin first appears
IMPROVING_UNKNOWNS = 80  # the most that are spent on bettering a time that is already proved
CLEAR_MARGIN = 5e-5
WORTH_WHILE = 0.99  # a higher degree must promise at least this much
BOUND_DOUBLINGS, BOUND_PRECISION = 7, 0.03  # for an ultimate bound, whose trials cost more


def minimise_dwell(
    synthesis: Synthesis, candidate: str, learner: type[Learner], certify_at: Callable[[Plan], bool]
) -> None:
    """Bisect on the samples, where a trial is cheap, and prove just above; then try a higher degree."""
    system = synthesis.system

    def needs_no_dwell() -> bool:
        return any(map(certify_at, schedule.ladder(_assignments(synthesis, ZERO), candidate, learner)))

    if not system.switches or any(map(certify_at, schedule.polynomials(_assignments(synthesis, ZERO), (2,)))):
        if candidate != "neural" and system.switches:
            return
        synthesis.best = None  # the quadratic only showed that a network is worth trying
        if needs_no_dwell():
            return
    if synthesis.session.prover.failures(continuation(system, number(2))):  # waiting could leave it stuck
        needs_no_dwell()
        return
    shapes = [(2,), schedule.forms(system, (4,))[-1], (6,) if schedule.scale_free(system) else (2, 3, 4)]
    known = math.inf
    for shape in shapes[:1] if candidate == "quadratic" else shapes:
        if known < math.inf and shape == shapes[-1]:  # the last is slow, and is kept for when the others fail
            break
        if (least := _threshold(synthesis, shape, known * WORTH_WHILE)) is None:
            continue
        for dwell in dict.fromkeys(_rounded(synthesis, least * allowance, least) for allowance in ALLOWANCES):
            choices = _assignments(synthesis, dwell)[-1:]
            neural = candidate == "neural"
            tries = (
                schedule.networks(choices, (32,), learner=learner) if neural else schedule.polynomials(choices, shape)
            )
            if dwell.data[0] >= known or any(map(certify_at, tries)):
                known = min(known, float(dwell.data[0]))
                break


def minimise_dwell_for_a_bound(synthesis: Synthesis) -> bool:
    """The same where there is only an ultimate bound, so that each trial is a whole proof. Says if one was found."""
    system = synthesis.system

    def bounded(time: float) -> bool:
        synthesis.session.say(f"trying a dwell time of {time:.5g}")
        dwell = _rounded(synthesis, time)
        return not synthesis.session.prover.failures(continuation(system, dwell)) and synthesis.bounded(dwell)

    trials = [0.0, *_doublings(synthesis)[:BOUND_DOUBLINGS]] if system.switches else [0.0]
    if high := next(filter(bounded, trials), 0.0):
        bisect(bounded, high, trials[trials.index(high) - 1], BOUND_PRECISION * high, whole=system.discrete)
    return synthesis.best is not None


def _doublings(synthesis: Synthesis) -> list[float]:
    """Times to try, from one step or the quickest mode's time constant."""
    discrete, speed = synthesis.system.discrete, synthesis.loop.linearisation.speed
    unit = 1.0 if discrete or speed < 1e-9 else 1 / speed
    return [unit * 2**k for k in range(8 if discrete else 14)]


def _assignments(synthesis: Synthesis, dwell: Expr) -> list[FunctionAssignment]:
    return lyapunov_assignments(synthesis.system, dwell, synthesis.random)


def _rounded(synthesis: Synthesis, time: float, least: float = 0.0) -> Expr:
    if synthesis.system.discrete:
        return number(min(MAX_DWELL_STEPS, int(least) if time < least * 1.005 else math.ceil(time)))
    return number(Fraction(f"{time:.5g}"))


def _threshold(synthesis: Synthesis, shape: tuple[int, ...], ceiling: float) -> float | None:
    """About the least time under `ceiling` at which polynomials of that shape have a margin."""
    system, session = synthesis.system, synthesis.session
    hole = number(synthesis.largest_hole)
    outer = hole * 4 if synthesis.question.regional else None

    def feasible(time: float) -> bool:
        session.say(f"trying a dwell time of {time:.5g}")
        assignment = _assignments(synthesis, _rounded(synthesis, time))[-1]
        plan = next(schedule.polynomials([assignment], shape), None)
        if plan is None or (ceiling < math.inf and plan.unknowns > IMPROVING_UNKNOWNS):
            return False
        margin = synthesis.loop.margin(plan, decay_goal(assignment, hole, outer))
        return margin > (1e-6 if system.discrete else CLEAR_MARGIN)

    trials = _doublings(synthesis)
    unit = trials[0]
    if ceiling < math.inf and not system.discrete:
        trials = [ceiling]
    elif ceiling < math.inf:
        trials = [math.floor(ceiling)] if ceiling >= 1 else []
    if (high := next(filter(feasible, trials), None)) is None:
        return None
    low = high / 2 if ceiling == math.inf and high > unit else 0.0
    if high == ceiling and not system.discrete:  # a higher degree seldom gains much, so look close by first
        low, high = (0.0, 0.95 * high) if feasible(0.95 * high) else (0.95 * high, high)
    return bisect(feasible, high, low, PRECISION * max(high, unit / 10), whole=system.discrete)
