"""The native verifier."""

import functools
import time
from typing import ClassVar

import numpy as np

from lyapswitch.core.arithmetic.simd import WIDTH
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import variable
from lyapswitch.core.proof.coverage import CELL, DEPTH, Answer, Finding, Query, roots, spans, weight
from lyapswitch.core.taylor import branching
from lyapswitch.core.taylor.tape import Tape

SLICE = 0.02  # seconds in the kernel between looks at the clock
LEVELS_A_SIDE = 52
PATIENCE = 10_000
GLEANING = 1500  # boxes spent, after the first finding, on finding others
NEIGHBOURHOODS = (1e-12, 1e-6, 1e-3)  # of the whole width, in which a point is confirmed
CONFIRMATION_BOXES = 200
MAX_VARIABLES = 64  # the memory for one box grows with the cube of their number


class NativeEngine:
    external: ClassVar[bool] = False

    @classmethod
    def start(cls) -> None:
        _load_kernels()

    def __init__(self, query: Query) -> None:
        if len(query.variables) > MAX_VARIABLES:
            raise InputError(f"a condition reads more variables than the limit of {MAX_VARIABLES} for a proof by boxes")
        self._tape = Tape([query.quantity, *(atom.expr for atom in query.atoms)], boxes=True)
        self._equalities = np.array([False, *(atom.relation == "==" for atom in query.atoms)])
        self._query, self._span = query, spans(query)
        work = (len(self._tape.program[1]) + 10) * (len(self._span) + 2) ** 2
        self._stride = max(WIDTH, min(GLEANING, 50_000_000 // work))

    def _lost_in_rounding(self, box: np.ndarray) -> bool:
        """Whether the box is tiny and the quantity there is zero to within rounding, where a search would crawl."""
        n = len(self._span)
        if ((box[n : 2 * n] - box[:n]) > 1e-7 * self._span).any():
            return False
        point = np.zeros((1, self._query.boxes.shape[2]))
        point[0, self._query.variables] = box[:n]
        value, error = Tape([self._query.quantity]).enclose(point)
        return bool(abs(value.item()) <= 8 * error.item())

    def explore(self, boxes: np.ndarray, seconds: float, budget: int) -> Answer:
        n, tape = len(self._span), self._tape
        levels = int(max(boxes[:, DEPTH].tolist(), default=0)) + LEVELS_A_SIDE * n + 1
        stack = np.empty((len(boxes) + (LEVELS_A_SIDE * n + 4) * 2 * WIDTH, 2 * n + 2))
        stack[: len(boxes)] = boxes
        closed, found = np.zeros(levels, np.int64), np.zeros((branching.CELLS, n + 1))
        fixed = (*tape.program, tape.kept, tape.outputs, self._equalities, tape.memory(), self._span, stack)
        top, seen, gleaning = len(boxes), 0, False
        now = time.monotonic()
        deadline = now + seconds
        while top:
            top, count = branching.explore(*fixed, top, min(self._stride, budget - seen), closed, found)
            seen, before, now = seen + count, now, time.monotonic()
            if count >= self._stride:
                self._stride = max(WIDTH, min(4 * count, int(count * SLICE / (now - before + 1e-9))))
            if top and seen > PATIENCE and not gleaning and self._lost_in_rounding(stack[top - 1]):
                found[int(stack[top - 1, CELL])] = *stack[top - 1, :n], 1
            if not gleaning and top and found[:, n].any():
                gleaning, budget = True, seen + max(GLEANING, seen // 2)
            if not count or seen >= budget or now >= deadline:
                break
        findings = [Finding(row[:n], bool(row[n] == 2)) for row in found.take(found[:, n].nonzero()[0], axis=0)]
        return Answer(weight(closed), stack[:top].copy(), findings, seen)


def confirm(query: Query, point: np.ndarray) -> Finding:
    """A sure violation at the point or, as on a surface it must be, right next to it; else the point, unsure."""
    engine, ends = NativeEngine(query), query.ends
    low, high = ends[np.abs(point.clip(ends[:, 0], ends[:, 1]) - point).sum(axis=1).argmin()]
    for share in NEIGHBOURHOODS:
        corners = (point + np.outer([-share, share], spans(query))).clip(low, high)
        box = np.array([[*corners.ravel(), branching.CELL_DEPTH, 0]])
        for finding in engine.explore(box, 0.05, CONFIRMATION_BOXES).findings:
            if finding.sure:
                return finding
    return Finding(point, False)


@functools.cache
def _load_kernels() -> None:
    query = Query(variable(0) ** 2 - 2, (), np.array([[[0.0], [1.0]]]))
    NativeEngine(query).explore(roots(query), 1.0, 1)
    Tape([query.quantity])(query.boxes[0])
