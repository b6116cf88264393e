"""`growth_rate`: from a problem to proved bounds."""

import math
import time
from contextlib import suppress

import numpy as np
import threadpoolctl

from lyapswitch.checking.kinds.rate import RateCertificate
from lyapswitch.checking.session import Progress, Session
from lyapswitch.core.deadline import OutOfTimeError, check_time, until
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.questions.growth_rate import GrowthRate
from lyapswitch.core.questions.problem import Problem, asked_by
from lyapswitch.core.rates.matrices import NotLinearError
from lyapswitch.falsification import Depth, find_witness
from lyapswitch.falsification.confirm.worst_cycle import is_conic, slowed
from lyapswitch.falsification.rate_witness import SteeredWitness
from lyapswitch.falsification.search.worst_cycle import CycleSearch
from lyapswitch.reporting.rate import Rate
from lyapswitch.synthesis.line_search import bisect
from lyapswitch.synthesis.rates.bracket import Bracket
from lyapswitch.synthesis.rates.linear import LinearSearch

FEWEST, FEW = 4, 8  # states, from which matrix inequalities are tried, and up to which boxes may still do better
MOST_BOXED = 32


def growth_rate(
    problem: Problem,
    *,
    tolerance: float = 1e-7,
    timeout: float | None = 20.0,
    overshoot: bool = False,
    seed: int = 0,
    workers: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> Rate:
    """Proved lower and upper bounds on the worst growth under the allowed switching.

    That is the factor a step (the joint spectral radius) in discrete time, and the exponent in continuous time.

    Args:
        problem: from `load` or `Problem`. Every mode and reset must rest at its equilibrium.
        tolerance: the search ends once the bounds are this close.
        timeout: seconds, or None for no limit. The best bounds so far are returned when they have passed.
        overshoot: bound the overshoot of a linear system too, at the cost of a wider gap. A nonlinear one's always is.
        seed: fixes every random choice.
        workers, address, progress: as for `certify`.

    Returns:
        The bounds, each with its proof.

    Raises:
        InputError: for a bad argument, a problem that has no growth rate, or a term that is undefined in the domain.
    """
    if not (isinstance(tolerance, int | float) and 0 < tolerance < math.inf):
        raise InputError(f"tolerance must be a positive number, not {tolerance!r}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number, zero or more, not {seed!r}")
    question = GrowthRate.of(asked_by(problem))
    session = Session(question, timeout, "native", workers, address, progress)
    bracket, reason = Bracket(question, session, tolerance), "No better proof was found."
    try:
        with session, threadpoolctl.threadpool_limits(limits=1, user_api="blas"), np.errstate(all="ignore"):
            session.require(definedness(question.system))
            _narrow(bracket, overshoot, int(seed))
    except OutOfTimeError:
        reason = f"The time limit of {timeout:g} s passed; a longer one may narrow the gap."
    found = bracket.lower, bracket.upper, bracket.certificate, bracket.witness
    return Rate(problem, *found, time.monotonic() - session.start, "" if bracket.tight else reason)


def _narrow(bracket: Bracket, overshoot: bool, seed: int) -> None:
    """Norms first, if the system is linear. Then Lyapunov functions, unless the norms have seen all that matters."""
    system, linear = bracket.question.system, None
    with suppress(NotLinearError):
        linear = LinearSearch(bracket)
    timed = not system.discrete and (system.timed or system.dwell is not ZERO)
    guarded = any(formula != ALWAYS for formula in system.formulas)
    unseen = guarded or bool(system.signs or system.average or (system.ranges and timed))
    if linear and not unseen and not overshoot:
        linear.start()
        linear.tighten()
        return
    with suppress(OutOfTimeError), until(time.monotonic() + check_time() / 4):
        bracket.offer_cycle(CycleSearch(bracket.linearised).search(1).phases)
        if linear and not overshoot:
            linear.start()
            linear.tighten(2)
    if bracket.tight:
        return
    spare = _by_matrices(bracket) if system.n >= FEWEST else None
    try:
        if system.n <= (FEW if spare else MOST_BOXED):
            _by_boxes(bracket, seed, guarded)
    finally:
        if spare and (bracket.exponents[1] >= 0 or (system.n > FEW and spare.rate < bracket.upper)):
            bracket.certificate = spare


def _by_matrices(bracket: Bracket) -> RateCertificate | None:
    """The proof of decay with the largest region. It leaves half the time to boxes, if they are to follow."""
    from lyapswitch.synthesis.rates.matrices import decays

    best, share = None, 0.5 if bracket.question.system.n <= FEW else 1.0
    with suppress(OutOfTimeError), until(time.monotonic() + share * check_time()):
        for found in decays(bracket.question, bracket.session):
            best = found
    return best


def _by_boxes(bracket: Bracket, seed: int, guarded: bool) -> None:
    from lyapswitch.synthesis.rates.lyapunov import LyapunovSearch

    search = LyapunovSearch(bracket, seed)
    steered = guarded and is_conic(bracket.question)
    with suppress(OutOfTimeError), until(time.monotonic() + check_time() * (0.6 if steered else 1)):
        search.run()
    check_time()
    if steered:
        _raise_lower_bound(bracket, seed, search.speed)


def _raise_lower_bound(bracket: Bracket, seed: int, speed: float) -> None:
    """Where the state decides the switches: the highest rate whose removal leaves a system with a witness."""
    problem, discrete = Problem(bracket.question.stability), bracket.question.system.discrete

    def refuted(rate: float) -> bool:
        bracket.say(f"looking for a motion that grows at {rate:.6g}")
        deadline = time.monotonic() + min(check_time() / 4, 5.0)
        if found := find_witness(slowed(bracket.question, rate), Depth.THOROUGH, seed=seed, deadline=deadline):
            bracket.witness = SteeredWitness(problem, found.claim, rate)
        return found is not None

    if math.isfinite(high := bracket.upper):
        span = high if discrete else 4 * max(abs(high), speed)
        bisect(refuted, max(bracket.lower, high - span), high, 2e-4 * span)
