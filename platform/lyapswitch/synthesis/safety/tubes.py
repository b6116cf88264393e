"""The search for a bound on the reachable states: a box of starts, and limits that the motions from it keep within."""

import functools
import itertools
import math

import numpy as np

from lyapswitch.checking.kinds.large import Structured
from lyapswitch.checking.kinds.tubes import TubeCertificate
from lyapswitch.checking.session import Session
from lyapswitch.core.proof.reachable import Boxes
from lyapswitch.core.questions.large.flowpipes import Transient
from lyapswitch.core.questions.large.outputs import hull, outputs_of
from lyapswitch.core.questions.large.tubes import MAX_STAGES, Tube, followed, is_attracted
from lyapswitch.core.questions.safety import Safety
from lyapswitch.synthesis.large.solver import LargeSolver
from lyapswitch.synthesis.line_search import bisect
from lyapswitch.synthesis.loop import Options
from lyapswitch.synthesis.safety.extents import box_round
from lyapswitch.synthesis.safety.samples import Samples
from lyapswitch.synthesis.safety.transients import is_endless, through_the_transient

ROUNDS = 12  # in which the limits are widened
WIDENING = 0.04  # of a limit's width, in the first round
SHRINKING = 0.97  # the factor by which a stage must narrow the last bounds, on average
MOST_HALVINGS = 8.0
DOUBLINGS = 4  # of the simulated runs' length, in which they must settle
BUDGET = 200_000  # boxes
PAD = 1e-6  # of the domain's half-widths, round the initial set


def _padded(question: Safety, box: np.ndarray) -> np.ndarray:
    return box + np.outer([-PAD, PAD], question.system.domain.scale)


def _initial_box(question: Safety) -> np.ndarray:
    """A guess at the least box round `initial`."""
    boxes = [box_round(question.system, case) for formula in (question.initial or {}).values() for case in formula]
    return _padded(question, hull(np.stack(boxes, axis=1)))


def _enclosed(question: Safety, start: np.ndarray) -> tuple[np.ndarray, Tube] | None:
    """Limits, widened until they hold the bounds that follow from them, and those bounds. None if these fail."""
    outputs = outputs_of(question)
    rows = outputs.rows.middle
    limits = rows @ start.mean(axis=0) + np.outer([-0.5, 0.5], np.abs(rows) @ (start[1] - start[0]))
    for count in range(1, ROUNDS):
        tube = Tube(*outputs.bounds(start, limits))
        whole = hull(tube.bounds)
        if not (np.isfinite(whole).all() and outputs.unsafe(Boxes(*tube.bounds))[1].all()):
            return None
        if (limits[0] < whole[0]).all() and (whole[1] < limits[1]).all():
            return limits, tube
        if question.confined and not outputs.stays(whole):
            return None
        limits = whole + np.outer([-count, count], WIDENING * (whole[1] - whole[0]))
    return None


def _certificate(
    question: Safety, start: np.ndarray, stability: Structured | None, transient: Transient | None = None
) -> TubeCertificate | None:
    """One for that box of starts, which is likely to be proved."""
    head = transient and followed(question, start, transient)
    later = head.bounds[:, -1, : question.system.n] if head else start

    def with_time(tube: Tube, limits: np.ndarray | None, stages: int) -> TubeCertificate | None:
        if (time := None if question.destination is None else tube.arrival(question)) == math.inf:
            return None
        time = time if time is None or question.system.discrete else float(f"{1.05 * time:.3g}")
        return TubeCertificate(question, start, limits, stages, time, stability, transient)

    if head and head.ended:
        return with_time(head, None, 0)
    if stability and question.title == "stability" and is_attracted(stability, later):
        return TubeCertificate(question, start, None, 0, None, stability, transient)
    if not (found := _enclosed(question, later)):
        return None
    limits, tube = found
    for stages in range(1, MAX_STAGES + 1):
        last = tube.bounds[:, -1]
        certificate = with_time(head.then(tube) if head else tube, limits, stages)
        if certificate and (not stability or is_attracted(stability, last)):
            return certificate
        tube = tube.extended(outputs_of(question))
        if not np.mean(np.diff(tube.bounds[:, -1], axis=0) / np.diff(last, axis=0)) < SHRINKING:
            break
    return None


def _largest(question: Safety, stability: Structured | None) -> TubeCertificate | None:
    """For about the largest copy of the domain's box, shrunk towards the origin, that has one."""
    found: list[TubeCertificate] = []

    def holds(halvings: float) -> bool:
        new = _certificate(question, question.system.domain.box * 2.0**-halvings, stability)
        found.extend(filter(None, [new]))
        return new is not None

    if holds(MOST_HALVINGS):
        bisect(holds, MOST_HALVINGS, 0.0, 0.2)
    return found[-1] if found else None


def _from_initial(question: Safety, stability: Structured | None, samples: Samples | None) -> TubeCertificate | None:
    """By bounds alone, or by a flowpipe. For a claim without end, that lasts until bounds hold where the runs are."""
    start = _initial_box(question)
    if (found := _certificate(question, start, stability)) or not (samples and samples.runs):
        return found
    for duration, ends in itertools.islice(samples.later_ends(), DOUBLINGS):
        rest = _padded(question, hull(np.array([ends, ends])))
        if not is_endless(question) or (stability and is_attracted(stability, rest)) or _enclosed(question, rest):
            ending = functools.partial(_certificate, question, start, stability)
            return through_the_transient(samples, start, duration, ending)
    return None


def by_reachable_bounds(
    question: Safety, session: Session, options: Options, samples: Samples | None = None
) -> TubeCertificate | None:
    """A proved certificate, or None. Raises InputError, with the cause, if the theorem does not apply.

    A flowpipe is tried only with `samples` to guide it.
    """
    for candidate in ("quadratic", "auto") if question.stability else ("",):
        stability = None
        if question.stability:
            stability = LargeSolver(question.stability, session, options._replace(candidate=candidate)).by_structure()
            if not stability:
                continue
        session.say("bounding the reachable states")
        found = _from_initial(question, stability, samples) if question.initial else _largest(question, stability)
        if (
            found
            and not session.prove("the bounds", found.method, found.obligations(), BUDGET)
            and session.accepts(found)
        ):
            return found
    return None
