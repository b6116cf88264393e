"""The search for a flowpipe through the transient: its step, its pieces, and how long to follow it."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from lyapswitch.checking.kinds.tubes import TubeCertificate
from lyapswitch.core.model.sets import as_box
from lyapswitch.core.questions.large.flowpipes import MAX_STEPS, Transient, flowpipe
from lyapswitch.core.questions.large.outputs import hull, outputs_of
from lyapswitch.core.questions.safety import Safety
from lyapswitch.synthesis.safety.samples import Samples

LADDER = ((1, 0), (2, 4), (2, 7), (4, 7), (8, 9))  # a divisor of the first step, and how often the pieces are doubled
MOST_ENTRIES = 60_000  # the pieces times the square of the states
FEWEST_STEPS = 40  # in a simulated run's time
LONGER = 1.4  # the factor on the time, between one try at ending the flowpipe and the next
THIN = 1e-4  # of the domain's half-width: a side of the box that is not worth cutting


def _first_step(samples: Samples, duration: float) -> float:
    """Short beside the fastest linearisation that the runs meet."""
    system, outputs, fastest = samples.system, outputs_of(samples.question), 0.0
    pad = np.abs(outputs.rows.middle) @ system.domain.scale / 100
    for name, mode in zip(system.modes, outputs.modes, strict=True):
        if name in samples.reached:
            values = samples.reached[name][::4] @ outputs.rows.middle.T
            slopes = mode.within(np.array([values - pad, values + pad]), 1)[0].middle
            fastest = max(fastest, np.abs(np.linalg.eigvals(np.abs(slopes))).max())
    return float(f"{1 / max(2 * fastest, FEWEST_STEPS / duration):.2g}")


def _grids(question: Safety, start: np.ndarray, step: float) -> Iterator[tuple[tuple[int, ...], float]]:
    """Ever more pieces, each cut across its widest side, and ever shorter steps."""
    system, cuts = question.system, np.ones(question.system.n, int)
    widths = (start[1] - start[0]) / system.domain.scale
    for divisor, doublings in LADDER:
        while cuts.prod() < min(1 << doublings, MOST_ENTRIES / 2 / system.n**2) and (widths / cuts).max() > THIN:
            cuts[np.argmax(widths / cuts)] *= 2
        yield tuple(cuts.tolist()), 1.0 if system.discrete else step / divisor


def is_endless(question: Safety) -> bool:
    """Whether neither arriving nor leaving the domain can settle the question for a motion."""
    return bool(question.stability) or (question.confined and question.title != "reach")


def through_the_transient(
    samples: Samples, start: np.ndarray, duration: float, ending: Callable[[Transient], TubeCertificate | None]
) -> TubeCertificate | None:
    """The first certificate that `ending` makes of a flowpipe from that box. The runs settle within `duration`."""
    question, scale = samples.question, samples.system.domain.scale
    if question.title == "reach":
        duration = max(min(samples.explorer.arrival(run), run.path.times[-1]) for run in samples.runs) or duration
    for cuts, step in dict.fromkeys(_grids(question, start, _first_step(samples, duration))):
        pipe, steps, most = flowpipe(question, as_box(start), cuts, step), 8, min(3 * duration / step, MAX_STEPS)
        earliest = duration / 4 / step if is_endless(question) else most
        while pipe.reaches(steps):
            if question.confined and not outputs_of(question).stays(hull(np.stack(pipe.during, axis=1))):
                break
            if (pipe.closed or steps >= earliest) and (found := ending(Transient(cuts, step, len(pipe.during)))):
                return found
            if pipe.closed or steps >= most or (np.diff(pipe.after[-1], axis=0)[0, : len(scale)] > 4 * scale).any():
                break
            steps = min(math.ceil(steps * LONGER), MAX_STEPS)
    return None
