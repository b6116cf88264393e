"""Boxes that hold every motion from each of many boxes, for any course of the parameters."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import Formula
from lyapswitch.core.expressions.graph import ONE, Expr, Op, Vector, apply, dot, substitute, unknown, variable
from lyapswitch.core.expressions.operators import slope
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape

CELLS = 1024
PAD = 2.0**-50  # relative; it covers the few roundings between a box's ends and its centre and radius


class Boxes(NamedTuple):
    """A row for each box. NaN means that nothing is known."""

    low: np.ndarray
    high: np.ndarray


def _widened(centre: np.ndarray, radius: np.ndarray) -> np.ndarray:
    return radius + PAD * (np.abs(centre) + radius)


def _either_way() -> Expr:
    return 2 * unknown() - 1


@lru_cache(maxsize=4096)
def _any_slope(node: Expr) -> Expr:
    """Its enclosure holds the node's slope; for |u| that is the sign of u, and all of [−1, 1] next to the kink."""
    if node.op is not Op.ABS:
        return slope(node)
    return apply(Op.TANH, 2**50 * node.args[0] + 100 * _either_way()) + _either_way() / 2**50


class Ranges:
    """Bounds of the roots over boxes in `width` variables: the tighter of the plain and the mean-value enclosure.

    The mean-value form is taken in the first `n` variables.
    """

    def __init__(self, roots: Sequence[Expr], n: int, width: int) -> None:
        offsets, others = ([variable(width + i) * _either_way() for i in range(width)] for _ in range(2))
        anywhere = {i: variable(i) + offset for i, offset in enumerate(others)}
        forms = substitute(roots, anywhere)
        slopes = [derivative(roots, {i: ONE}, _any_slope) for i in range(n)]
        self._count = len(roots)
        if any(entry.free for column in slopes for entry in column):
            centres = substitute(roots, {i: anywhere[i] for i in range(n, width)})
            rows = zip(*(substitute(column, anywhere) for column in slopes), strict=True)
            forms += [centre + dot(row, offsets[:n]) for centre, row in zip(centres, rows, strict=True)]
        self._tape = Tape(forms)

    def __call__(self, *parts: Boxes) -> Boxes:
        """The parts give the variables in order. A part with one row serves for all."""
        count = len(parts[0].low)
        low, high = (
            np.hstack([np.broadcast_to(x, (count, x.shape[1])) for x in ends]) for ends in zip(*parts, strict=True)
        )
        centre = 0.5 * (low + high)
        values, errors = self._tape.enclose(np.hstack([centre, _widened(centre, 0.5 * (high - low))]))
        errors = _widened(values, errors)
        low, high, k = values - errors, values + errors, self._count
        return Boxes(np.fmax(low[:, :k], low[:, -k:]), np.fmin(high[:, :k], high[:, -k:]))


def cells_of(box: np.ndarray, variables: int, most: int = CELLS) -> Boxes:
    """The box, or each of a stack, cut into at `most` so many parts along the variables in that bit mask."""
    read = [bool(variables >> k & 1) for k in range(box.shape[-1])]
    return grid(box, np.where(read, int(most ** (1 / sum(read)) + 1e-9), 1))


def grid(box: np.ndarray, counts: np.ndarray) -> Boxes:
    """The box, or each of a stack, cut into so many equal parts along each variable."""
    edges = [np.linspace(box[0, ..., k], box[1, ..., k], count + 1, axis=-1) for k, count in enumerate(counts)]
    strides = np.cumprod(counts) // counts
    places = list(zip(edges, np.arange(counts.prod()) // strides[:, None] % counts[:, None], strict=True))
    return Boxes(*(np.stack([own[..., k + side] for own, k in places], axis=-1) for side in (0, 1)))


def parameter_box(system: System) -> Boxes:
    low, high = system.box[:, None, system.n : system.clock.data]
    return Boxes(low, high)


class Motion:
    """The motions of one mode, over `steps` steps of the time `step`, which is ignored in discrete time."""

    def __init__(self, system: System, field: Vector, step: Expr, steps: int) -> None:
        self.system, self.steps, self._parameters = system, steps, parameter_box(system)
        n, width = system.n, system.clock.data
        if system.discrete:
            self._next = Ranges(field, n, width)
            return
        # The variables: the start and its parameters; a point of the tube with its own; and a third set of parameters.
        tube = {i: variable(width + i) for i in range(width)}
        along = substitute(field, tube)
        other = substitute(field, tube | {i: variable(2 * width + i - n) for i in range(n, width)})
        curvature = derivative(along, {width + i: rate for i, rate in enumerate(other)})
        self._euler = Ranges([y + step * rate for y, rate in zip(system.y, along, strict=True)], 0, 2 * width)
        terms = zip(system.y, field, curvature, strict=True)
        self._taylor = Ranges([y + step * rate + step * step * bend / 2 for y, rate, bend in terms], n, 3 * width - n)

    def __call__(self, start: Boxes) -> Iterator[tuple[Boxes, Boxes]]:
        """For each step, where the state is during it (in discrete time, before it), and where it is after it."""
        for _ in range(self.steps):
            during, start = (start, self._next(start, self._parameters)) if self.system.discrete else self._flow(start)
            yield during, start

    def _flow(self, start: Boxes) -> tuple[Boxes, Boxes]:
        """If start + [0, step] · f(guess) is strictly inside the guess, no motion can be the first to leave it."""
        p, tube = self._parameters, start
        for _ in range(3):
            margin = 0.2 * (tube.high - tube.low) + 1e-9 * self.system.domain.scale
            guess = Boxes(tube.low - margin, tube.high + margin)
            end = self._euler(start, p, guess, p)
            tube = Boxes(np.minimum(start.low, end.low), np.maximum(start.high, end.high))
            held = ((guess.low < tube.low) & (tube.high < guess.high)).all(axis=1)
            if held.all():
                break
        tube.low[~held] = tube.high[~held] = end.low[~held] = end.high[~held] = np.nan
        finer = self._taylor(start, p, tube, p, p)
        finer.low[~held] = finer.high[~held] = np.nan
        return tube, Boxes(np.fmax(end.low, finer.low), np.fmin(end.high, finer.high))


class SetTest:
    """Which boxes surely lie in a set of states, or surely miss it."""

    def __init__(self, system: System, formula: Formula) -> None:
        self.formula = formula
        exprs = list(dict.fromkeys(atom.expr for case in formula for atom in case))
        self.exprs = exprs or [ONE]
        self._cases = [[exprs.index(atom.expr) for atom in case] for case in formula]
        self._surfaces = [np.array([atom.relation == "==" for atom in case], bool) for case in formula]
        self._ranges = Ranges(self.exprs, system.n, system.n)

    def __call__(self, boxes: Boxes, falling: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those inside; those outside; and those in which the set cannot be left, if those of `exprs` are `falling`."""
        low, high = self._ranges(boxes)
        inside, outside, kept = np.zeros(len(low), bool), np.ones(len(low), bool), np.ones(len(low), bool)
        for case, surfaces in zip(self._cases, self._surfaces, strict=True):
            holds = (high[:, case] < 0) & ~surfaces
            misses = ((low[:, case] > 0) | ((high[:, case] < 0) & surfaces)).any(axis=1)
            inside |= holds.all(axis=1)
            outside &= misses
            kept &= misses if falling is None else misses | (holds | (falling[:, case] & ~surfaces)).all(axis=1)
        return inside, outside, kept | inside
