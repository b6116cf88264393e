"""Whether a region is worth growing, by a few simulated runs. It proves nothing."""

import math
from contextlib import suppress

import numpy as np

from lyapswitch.checking.certificate import StabilityCertificate
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.simulation.simulate import simulate
from lyapswitch.simulation.trajectory import End
from lyapswitch.synthesis.linearisation import Linearisation
from lyapswitch.synthesis.schedule import scale_free

SAMPLES, RUNS = 400, 16
SMALL = 0.6  # of the domain
SMALL_IF_FREE = 0.2  # the same where a switch is free, so that a random run says little of the worst one
GAIN = 0.5  # of the region, which the starts outside it must add
MOST_STATES = 4  # with more, growing takes long and gains little
TIME_CONSTANTS = 8


def falls_short(
    certificate: StabilityCertificate, linearisation: Linearisation, most_states: int = MOST_STATES
) -> bool:
    """Whether the region is small, and half as much again of the domain seems to converge.

    Only a region of convergence with plain conditions counts, since growth serves no other. Nor does one of a
    homogeneous system with cones or timers, whose polynomials are hard to better.
    """
    system, assignment = certificate.system, certificate.family.assignment
    if certificate.bound or certificate.question.regional or system.n > most_states or system.projection:
        return False
    timed, walled = system.timed or system.dwell is not ZERO, any(m.where != ALWAYS for m in system.modes.values())
    if assignment.relaxed or ((timed or walled) and scale_free(system)):
        return False
    starts = system.domain.sample(SAMPLES, np.random.default_rng(0)) + system.centre
    distinct = {(assignment.starts[name].present, mode.where): name for name, mode in system.modes.items()}
    outside = starts[~np.any([certificate.contains(mode, starts) for mode in distinct.values()], axis=0)]
    share, free = 1 - len(outside) / SAMPLES, any(system.modes[s.source].where == ALWAYS for s in system.switches)
    if share > (SMALL_IF_FREE if free and not any(mode.stay for mode in system.modes.values()) else SMALL):
        return False
    needed, drawn = max(2, RUNS * GAIN * share / (1 - share)), 0
    duration = _settling_time(linearisation)
    for k, start in enumerate(outside[:RUNS]):
        if drawn >= needed or drawn + RUNS - k < needed:
            break
        with suppress(InputError):  # no mode is active there
            run = simulate(certificate.problem, start, duration=duration, switching="random" if free else "never")
            stayed = run.ended in (End.DURATION, End.CONVERGED)
            drawn += stayed and certificate.contains(run.modes[-1], run.states[-1:])[0]
    return drawn >= needed


def _settling_time(linearisation: Linearisation) -> float:
    values = np.linalg.eigvals(list(linearisation.jacobians.values())).ravel()
    rates = -np.log(np.abs(values).clip(1e-9)) if linearisation.system.discrete else -values.real
    fastest = max(np.abs(values).max(), 1e-9)
    time = TIME_CONSTANTS / rates[rates > 1e-3 * fastest].min(initial=fastest)
    return math.ceil(min(time, 1000)) if linearisation.system.discrete else float(time)
