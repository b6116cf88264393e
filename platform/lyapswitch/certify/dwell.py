"""The least dwell time that can be proved."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from lyapswitch.certify import plans
from lyapswitch.certify.plans import Plan
from lyapswitch.certify.synthesis import Synthesis
from lyapswitch.expressions.graph import ZERO, Expr, number
from lyapswitch.learning.layouts import layouts
from lyapswitch.learning.polynomial import PolynomialLearner
from lyapswitch.learning.semidefinite import SemidefiniteLearner
from lyapswitch.learning.solvers import SolverError
from lyapswitch.obligations.continuation import continuation
from lyapswitch.systems.reader import MAX_DWELL_STEPS

PRECISION = 1e-3
ALLOWANCES = (1.001, 1.004, 1.015, 1.05, 1.15, 1.5)  # over the time at which a margin first appears
IMPROVING_UNKNOWNS = 80  # the most that are spent on bettering a time that is already proved
CLEAR_MARGIN = 5e-5
WORTH_WHILE = 0.99  # a higher degree must promise at least this much


def minimise_dwell(synthesis: Synthesis, candidate: str, learner: str, certify_at: Callable[[Plan], bool]) -> None:
    """Bisect on the samples, where a trial is cheap, and prove just above; then try a higher degree."""
    problem = synthesis.problem
    if not problem.switches or any(map(certify_at, plans.polynomials(_layouts(synthesis, ZERO), (2,)))):
        if candidate != "neural" and problem.switches:
            return
        synthesis.best = None
        if any(map(certify_at, plans.ladder(_layouts(synthesis, ZERO), candidate, learner))):
            return
    prover = synthesis.session.prover
    if prover.failures(continuation(problem, number(2))):  # waiting could leave it stuck
        any(map(certify_at, plans.ladder(_layouts(synthesis, ZERO), candidate, learner)))
        return
    shapes = [(2,), plans.forms(problem, (4,))[-1], (6,) if plans.scale_free(problem) else (2, 3, 4)]
    known = math.inf
    for shape in shapes[:1] if candidate == "quadratic" else shapes:
        if known < math.inf and shape == shapes[-1]:  # the last is slow, and is kept for when the others fail
            break
        if (least := _threshold(synthesis, shape, known * WORTH_WHILE)) is None:
            continue
        for dwell in dict.fromkeys(_rounded(synthesis, least * allowance, least) for allowance in ALLOWANCES):
            choices = _layouts(synthesis, dwell)[-1:]
            neural = candidate == "neural" or learner == "adam"
            tries = plans.networks(choices, learner, (32,)) if neural else plans.polynomials(choices, shape)
            if dwell.data[0] >= known or any(map(certify_at, tries)):
                known = min(known, float(dwell.data[0]))
                break


def _layouts(synthesis: Synthesis, dwell: Expr) -> list[plans.Layout]:
    return layouts(synthesis.problem, dwell, synthesis.random)


def _rounded(synthesis: Synthesis, time: float, least: float = 0.0) -> Expr:
    if synthesis.problem.discrete:
        return number(min(MAX_DWELL_STEPS, int(least) if time < least * 1.005 else math.ceil(time)))
    return number(Fraction(f"{time:.5g}"))


def _threshold(synthesis: Synthesis, shape: tuple[int, ...], ceiling: float) -> float | None:
    """About the least time under `ceiling` at which polynomials of that shape have a margin."""
    problem, session = synthesis.problem, synthesis.session
    hole = number(synthesis.largest_hole)
    outer = hole * 4 if problem.goal == "region" else None

    def feasible(time: float) -> bool:
        session.say(f"trying a dwell time of {time:.5g}")
        layout = _layouts(synthesis, _rounded(synthesis, time))[-1]
        plan = next(plans.polynomials([layout], shape), None)
        if plan is None or (ceiling < math.inf and plan.unknowns > IMPROVING_UNKNOWNS):
            return False
        tools = (synthesis.linearisation, synthesis.random, session.prover.check_time)
        try:
            learner = plan.learner(layout.decay(hole, outer), *tools)
            assert isinstance(learner, PolynomialLearner | SemidefiniteLearner)
            return learner.feasible() and learner.margin > (1e-6 if problem.discrete else CLEAR_MARGIN)
        except SolverError as error:
            synthesis.solver_failed(plan, error)
            return False

    speed = max(np.abs(np.linalg.eigvals(matrix)).max() for matrix in synthesis.linearisation.jacobians.values())
    unit = 1.0 if problem.discrete or speed < 1e-9 else 1 / speed
    trials = [unit * 2**k for k in range(8 if problem.discrete else 14)]
    if ceiling < math.inf:
        trials = [math.floor(ceiling)][: int(ceiling)] if problem.discrete else [ceiling]
    if (high := next(filter(feasible, trials), None)) is None:
        return None
    low = high / 2 if ceiling == math.inf and high > unit else 0.0
    while high - low > (1 if problem.discrete else PRECISION * max(high, unit / 10)):
        middle = (low + high) // 2 if problem.discrete else max((low + high) / 2, 0.95 * high * (high == ceiling))
        low, high = (low, middle) if feasible(middle) else (middle, high)
    return high
