"""Sets that hold every motion from a box, step after step. The lemma is in docs/large-systems.md."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.arithmetic.matrices import Enclosure
from lyapswitch.core.arithmetic.zonotopes import Zonotopes
from lyapswitch.core.deadline import check_time
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.model.sets import Box
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.family import stored_number
from lyapswitch.core.proof.reachable import Boxes, SetTest, grid
from lyapswitch.core.questions.large.outputs import hull, outputs_of
from lyapswitch.core.questions.safety import Safety

MAX_PIECES, MAX_STEPS = 4096, 20_000
MAX_ENTRIES = 1 << 18  # the pieces times the square of the states, which sets the memory
CELLS = 16  # into which a nonlinear term's box is cut
GUESSES = 4  # at the bounds that hold during a step
MARGIN = 0.06  # of their width, by which the first guess is widened


class Transient(NamedTuple):
    """The box is cut into so many parts along each state, and followed for `steps` steps of the time `step`."""

    cuts: tuple[int, ...]
    step: float
    steps: int

    @staticmethod
    def decode(system: System, data: Any) -> Transient:
        cuts, steps = (data.get(key) if isinstance(data, dict) else None for key in ("cuts", "steps"))
        whole = isinstance(cuts, list) and len(cuts) == system.n and all(type(k) is int and k > 0 for k in cuts)
        most = min(MAX_PIECES, MAX_ENTRIES // system.n**2)
        if not (cuts and whole and math.prod(cuts) <= most):
            raise InputError(f"'cuts' must have a count for each state, whose product is at most {most}")
        if type(steps) is not int or not 0 < steps <= MAX_STEPS:
            raise InputError(f"'steps' must be a whole number from 1 to {MAX_STEPS}")
        if not 1e-100 < (step := stored_number(data, "step")) < 1e100:
            raise InputError("'step' must be a positive number")
        return Transient(tuple(cuts), step, steps)


class Flowpipe:
    """Each of `during` bounds the outputs over one step, and each of `after` at its end, for the pieces still open.

    A piece is closed once the question is settled for all its motions. A discrete step's bounds are its start's.
    """

    def __init__(self, question: Safety, start: Box, cuts: tuple[int, ...], step: float) -> None:
        self.question, self.system, self.outputs = question, question.system, outputs_of(question)
        system, names = self.system, list(question.system.modes)
        self.step = 1.0 if system.discrete else step
        self.during: list[np.ndarray] = []
        self.after: list[np.ndarray] = []
        self.sets = Zonotopes.of_boxes(np.array(grid(np.array(start), np.array(cuts))), system.domain.scale)
        self._active = np.ones((len(self.sets.centres), len(names)), bool)  # the modes that each piece may be in
        self._now = self.sets.values(self.outputs.rows).ends[..., 0]
        self._swept = 0 * self._now  # how far the last step's bounds reached beyond those at its start
        self._wheres = [SetTest(system, mode.where) for mode in system.modes.values()]
        self._switches = []
        for switch in () if system.arbitrary else system.switches:
            reads_parameters = any(atom.expr.free >> system.n for case in switch.guard for atom in case)
            test = SetTest(system, ALWAYS if reads_parameters else switch.guard)
            self._switches.append((names.index(switch.source), names.index(switch.target), test))

    @property
    def closed(self) -> bool:
        return not len(self._active)

    def reaches(self, steps: int) -> bool:
        """Whether so many steps are bounded, or all until every piece is closed, with none near `unsafe`."""
        with np.errstate(all="ignore"):
            while len(self.during) < steps and not self.closed:
                check_time()
                if not self._advance():
                    return False
        return True

    def _advance(self) -> bool:
        question, outputs = self.question, self.outputs
        if not (found := self._step()):
            return False
        sets, now, during, active = found
        if not outputs.unsafe(Boxes(*outputs.in_the_domain(during)))[1].all():
            return False
        closed = outputs.target(Boxes(*during))[0] if question.title == "reach" else np.zeros(len(active), bool)
        if not (question.confined or question.stability):
            closed |= (outputs.walls(now).low > 0).any(axis=1)
        self.during.append(hull(during))
        self.after.append(hull(now if closed.all() else now[:, ~closed]))
        self.sets, self._active = sets.only(~closed), active[~closed]
        self._now, self._swept = now[:, ~closed], (during - self._now)[:, ~closed]
        return True

    def _step(self) -> tuple[Zonotopes, np.ndarray, np.ndarray, np.ndarray] | None:
        """The next sets, the outputs' bounds on them and during the step, and the modes that may be active in it."""
        rows, known = self.outputs.rows, self._now + self._swept
        for guess in range(GUESSES):
            margin = MARGIN * 3**guess * (known[1] - known[0]) + 1e-12 * np.abs(known).max(axis=0)
            known = self._now if self.system.discrete else known + np.array([-margin, margin])
            active = self._modes_within(inside := self.outputs.in_the_domain(known))
            A, inputs = self._linearised(inside, active)
            if not np.isfinite([inputs.middle, inputs.radius]).all():
                return None
            if self.system.discrete:
                sets = self.sets.stepped(A, inputs)
                return sets, sets.values(rows).ends[..., 0], known, active
            sets, stray = self.sets.flowed(A, inputs, self.step)
            now = sets.values(rows).ends[..., 0]
            during = (Enclosure.between(hull(np.stack([self._now, now], axis=1))) + rows @ stray).ends[..., 0]
            if ((known[0] < during[0]) & (during[1] < known[1])).all():
                return sets, now, during, active
            known = during
        return None

    def _modes_within(self, known: np.ndarray) -> np.ndarray:
        """Those that any chain of switches may lead to, and whose `where` may hold."""
        boxes, reached = Boxes(*known[..., : self.system.n]), self._active | self.system.arbitrary
        allowed = [(source, target, ~test(boxes)[1]) for source, target, test in self._switches]
        for _ in self._wheres:
            for source, target, may in allowed:
                reached[:, target] |= reached[:, source] & may
        return reached & ~np.column_stack([test(boxes)[1] for test in self._wheres])

    def _linearised(self, known: np.ndarray, active: np.ndarray) -> tuple[np.ndarray, Enclosure]:
        """An A for each piece, and bounds on f − A·(y − centre) in its modes. They are NaN for a piece with none."""
        flags = zip(self.outputs.modes, active.T, strict=True)
        modes = [(mode.within(known, CELLS), own) for mode, own in flags if own.any()]
        n, ends = self.system.n, np.full((2, *self.sets.centres.shape), np.nan)
        A = np.zeros((len(active), n, n))
        for (M, _, _), own in modes:
            A[own] += M.middle[own] / active[own].sum(axis=1)[:, None, None]
        states, rest = Enclosure.between(known[..., :n]), Enclosure.exact(A) @ Enclosure.exact(self.sets.centres)
        for (M, G, box), own in modes:
            low, high = ((M - Enclosure.exact(A)) @ states + G @ Enclosure.between(box) + rest).ends[:, own]
            low, high = np.where(np.isnan(low), -math.inf, low), np.where(np.isnan(high), math.inf, high)
            ends[:, own] = np.fmin(ends[0, own], low), np.fmax(ends[1, own], high)
        return A, Enclosure.between(ends[..., 0])


flowpipe = lru_cache(maxsize=4)(Flowpipe)  # a search that was cut short goes on where it stopped
