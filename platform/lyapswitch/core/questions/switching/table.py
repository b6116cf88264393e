"""A switching law as a table over a grid, proved by enclosing the motions from each cell."""

import base64
import itertools
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import NEVER, Atom, Formula, either, without
from lyapswitch.core.expressions.graph import ZERO, Expr, number, unknown
from lyapswitch.core.functions.storage import stored_array
from lyapswitch.core.model.sets import ClosedSet, inside
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation, fact
from lyapswitch.core.proof.reachable import Boxes, Motion, Ranges, SetTest, parameter_box
from lyapswitch.core.questions.switching.question import Box, Law, SwitchingDesign
from lyapswitch.core.taylor.tape import bounds

MAX_CELLS = 1 << 22
MAX_STATES = 6
MAX_STEPS = 256
BLUR = 2.0**-44  # relative: some hundreds of roundings of a double
CHUNK = 4096  # cells at a time, which the processor's cache holds


@dataclass(frozen=True, eq=False)
class Grid:
    """The box from `low` to `high` in the system's coordinates, cut into `counts` equal parts.

    Each cell reaches past its sides by `blur`, so a law may round a state into either of two neighbours.
    """

    system: System
    low: np.ndarray
    high: np.ndarray
    counts: tuple[int, ...]

    @cached_property
    def edges(self) -> list[np.ndarray]:
        return [np.linspace(a, b, count + 1) for a, b, count in zip(self.low, self.high, self.counts, strict=True)]

    @cached_property
    def blur(self) -> np.ndarray:
        """For each state, more than doubles can err in taking the origin from it and measuring it in cells."""
        least, most = np.array(list(map(bounds, self.system.origin))).T
        return most - least + BLUR * (np.abs(least) + np.abs(self.low) + np.abs(self.high))

    def blurred(self, boxes: Boxes) -> Boxes:
        return Boxes(boxes.low - self.blur, boxes.high + self.blur)

    def boxes(self, cells: np.ndarray) -> Boxes:
        places = list(zip(self.edges, np.unravel_index(cells, self.counts), strict=True))
        return self.blurred(Boxes(*(np.column_stack([edges[k + side] for edges, k in places]) for side in (0, 1))))

    def blocks(self, boxes: Boxes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first and the last cell that each box meets, by their indices, and whether the grid holds the box."""
        (first, low_within), (last, high_within) = map(self._places, self.blurred(boxes))
        return first, np.maximum(first, last), low_within & high_within

    def _places(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        index = np.column_stack([np.searchsorted(e, x, "right") - 1 for e, x in zip(self.edges, y.T, strict=True)])
        return index.clip(0, np.array(self.counts) - 1), np.asarray(((index >= 0) & (index < self.counts)).all(axis=1))


class Moves(NamedTuple):
    """What one hold of a mode does to the motions from each of some cells.

    If `allowed`, they break no demand and end in the cells from `first` to `last`. If they surely meet the goal on the
    way, or if the game `settles` stay in it all the way, they `arrive`. If that is all that is asked, and they broke no
    demand before, they are `done`.
    """

    allowed: np.ndarray
    arrive: np.ndarray
    done: np.ndarray
    first: np.ndarray
    last: np.ndarray


class Game:
    """The demands on a motion: it keeps in the domain, avoids `unsafe`, never leaves `remain`, and meets the `goal`.

    With no `target` the game `settles`: a motion may pass through `remain`, and must come to cells that keep it there.
    Where stability is asked, the box `ultimate` stands for `remain`.
    """

    def __init__(self, question: SwitchingDesign, hold: Expr, steps: int, ultimate: Box | None) -> None:
        self.system = system = question.system
        remain: Formula | None = question.remain
        if ultimate:
            sides = zip(system.y, *(map(number, ends) for ends in ultimate), strict=True)
            remain = (tuple(Atom(gap) for y, low, high in sides for gap in (low - y, y - high)),)
        goal = remain if question.target is None else question.target
        astray = NEVER if remain is None else without(question.target or NEVER, remain)
        self.has_goal, self._ends = goal is not None, question.title == "reach"
        self.settles = question.target is None and remain is not None
        self._domain = SetTest(system, (inside(system, system.y),))
        self._forbidden = SetTest(system, either([question.unsafe or NEVER, astray]))
        self._goal, self._remain = SetTest(system, goal or NEVER), SetTest(system, remain or NEVER)
        self._motions = [Motion(system, mode.field, hold / steps, steps) for mode in system.modes.values()]
        self._rates = [
            Ranges(derivative(self._remain.exprs, dict(enumerate(mode.field))), system.n, system.clock.data)
            for mode in system.modes.values()
        ]

    def _harmless(self, boxes: Boxes) -> np.ndarray:
        return self._domain(boxes)[0] & self._forbidden(boxes)[1]

    def _remains(self, mode: int, during: Boxes, after: Boxes) -> np.ndarray:
        if self.system.discrete:
            return self._remain(during)[1] | self._remain(after)[0]
        return self._remain(during, self._rates[mode](during, parameter_box(self.system)).high < 0)[2]

    def moves(self, grid: Grid, mode: int, cells: np.ndarray) -> Moves:
        after = grid.boxes(cells)
        allowed, arrive = np.ones(len(cells), bool), self._goal(after)[0]
        done = arrive & self._domain(after)[0]
        for during, after in self._motions[mode](after):  # noqa: B020
            allowed &= self._harmless(during)
            if self.settles:
                arrive &= self._goal(during)[0]
                continue
            if self._remain.formula:
                allowed &= self._remains(mode, during, after)
            if self.has_goal:
                there = self._goal(after)[0]
                arrive |= there
                done |= there & allowed & (self._ends and self._domain(after)[0])
        first, last, within = grid.blocks(after)
        return Moves(allowed & within, arrive, done & self._ends, first, last)


def greatest(table: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The greatest entry in each block from `first` to `last`, from 2ⁿ windows that cover it and no more."""
    powers, result = np.frexp(last - first + 1)[1] - 1, np.zeros(len(first), table.dtype)
    kinds = np.ravel_multi_index(tuple(powers.T), (32,) * table.ndim)
    for kind in np.unique(kinds):
        rows, windows = np.flatnonzero(kinds == kind), table
        for axis, power in enumerate(powers[rows[0]]):
            for shift in 2 ** np.arange(power):
                along = np.swapaxes(windows, 0, axis)
                windows = np.swapaxes(np.maximum(along[:-shift], along[shift:]), 0, axis)
        ends = zip(first[rows].T, (last[rows] + 1 - 2 ** powers[rows]).T, strict=True)
        for corner in itertools.product(*ends):
            result[rows] = np.maximum(result[rows], windows[corner])
    return result


@dataclass(frozen=True, eq=False)
class TableLaw(Law):
    """`choices` has each cell's mode, counted from 1, or 0 where the law keeps the present mode.

    The region is the states all of whose cells have an entry of `ranks` that is not 0: from such a cell the goal, if
    there is one, is met within that many holds, and for good if it is no `target`. A hold is enclosed in `steps`
    steps.
    """

    kind = "table"
    question: SwitchingDesign
    hold: Expr
    steps: int
    grid: Grid
    choices: np.ndarray
    ranks: np.ndarray
    box: Box | None = None

    def __post_init__(self) -> None:
        question = self.question
        if self.hold is ZERO or (question.system.discrete and self.hold.rational != self.steps):
            raise InputError("a table needs a 'hold', which in discrete time is its 'steps'")
        if question.converges != bool(self.box) or (self.box and (question.target, question.remain) != (None, None)):
            raise InputError("a table has a 'box' exactly when stability is asked, and then no `target` or `remain`")
        if question.system.is_global or self.choices.max() > len(question.system.modes):
            raise InputError("the table names a mode that the problem lacks, or the problem has no domain")

    def __str__(self) -> str:
        return f"a table of {'×'.join(map(str, self.grid.counts))} cells"

    @property
    def ultimate(self) -> Box | None:
        return self.box

    def obligations(self) -> list[Obligation]:
        with np.errstate(all="ignore"):
            return self._failures or [fact("the table", True)]

    @cached_property
    def _failures(self) -> list[Obligation]:
        """An obligation that cannot be decided for each demand that the enclosures do not show to be met."""
        game, choices = Game(self.question, self.hold, self.steps, self.box), self.choices.ravel()
        ranks = np.where(self.ranks > 0, self.ranks, np.int64(1 << 20))
        failed = {"rank": np.flatnonzero((self.ranks.ravel() > 0) & (choices == 0))}
        parts, cells = [], [np.flatnonzero(choices == k + 1) for k in range(len(self.question.system.modes))]
        for mode, own in enumerate(cells):
            parts += [game.moves(self.grid, mode, own[k : k + CHUNK]) for k in range(0, len(own), CHUNK)]
        if parts:
            allowed, arrive, done, first, last = map(np.concatenate, zip(*parts, strict=True))
            order = np.concatenate(cells)
            failed["invariance"] = order[~done & (~allowed | greatest(self.choices == 0, first, last))]
            if game.has_goal:
                rank, following = self.ranks.ravel()[order], greatest(ranks, first, last)
                there = arrive & (following == 1) if game.settles else arrive
                failed["progress"] = order[(rank > 0) & ~there & (following >= rank)]
        found = [self._undecided(name, self.grid.boxes(own[:1])) for name, own in failed.items() if len(own)]
        return found + [self._undecided("initial", boxes) for boxes in self.uncovered()[:1]]

    def contains(self, y: np.ndarray) -> np.ndarray:
        """Which rows lie in the region."""
        first, last, within = self.grid.blocks(Boxes(y, y))
        return within & ~greatest(self.ranks == 0, first, last)

    def uncovered(self) -> list[Boxes]:
        """Boxes outside the region that may meet `initial`: cells, and the slabs of the domain round the grid."""
        if self.question.initial is None:
            return []
        system, lost = self.question.system, np.flatnonzero(self.ranks == 0)
        slabs = Boxes(*np.repeat(system.domain.box[:, None], 2 * system.n, axis=1))
        np.fill_diagonal(slabs.high[: system.n], np.maximum(self.grid.low, system.domain.box[0]))
        np.fill_diagonal(slabs.low[system.n :], np.minimum(self.grid.high, system.domain.box[1]))
        test = SetTest(system, tuple(case + inside(system, system.y) for case in self.question.initial))
        cells = (self.grid.boxes(lost[k : k + CHUNK]) for k in range(0, len(lost), CHUNK))
        every = itertools.chain([self.grid.blurred(slabs)], cells)
        return [Boxes(own.low[met], own.high[met]) for own in every if (met := ~test(own)[1]).any()]

    def _undecided(self, name: str, boxes: Boxes) -> Obligation:
        system = self.question.system
        centre = zip(system.states, (boxes.low[0] + boxes.high[0]) / 2 + system.centre, strict=True)
        place = ", ".join(f"{state} = {x:.6g}" for state, x in centre)
        return Obligation(f"{name} of the table, near {place}", "", 2 * unknown() - 1, ClosedSet(), literal=True)

    def emptiness(self) -> list[Obligation] | None:
        return None if self.ranks.any() else []

    def encode(self) -> dict[str, Any]:
        grid = {"low": self.grid.low.tolist(), "high": self.grid.high.tolist(), "counts": self.grid.counts}
        tables = {name: np.asarray(getattr(self, name), "<u2").tobytes() for name in ("choices", "ranks")}
        packed = {name: base64.b64encode(zlib.compress(table)).decode() for name, table in tables.items()}
        return {"steps": self.steps, "box": self.box, **grid, **packed}

    @classmethod
    def decode(cls, question: SwitchingDesign, hold: Expr, data: dict[str, Any]) -> Self:
        n, steps = question.system.n, data.get("steps")
        low, high, counts = (stored_array(data.get(key), key, n) for key in ("low", "high", "counts"))
        if n > MAX_STATES or (counts % 1).any() or counts.min() < 1 or counts.prod() > MAX_CELLS:
            raise InputError(f"a grid is past the limit of {MAX_STATES} states or {MAX_CELLS:,} whole cells")
        grid = Grid(question.system, low, high, tuple(map(int, counts)))
        if not all((np.diff(edges) > 0).all() for edges in grid.edges):
            raise InputError("the grid's cells must have some width")
        if type(steps) is not int or not 1 <= steps <= MAX_STEPS:
            raise InputError(f"'steps' must be a whole number from 1 to {MAX_STEPS}")
        box = None if data.get("box") is None else tuple(map(tuple, stored_array(data["box"], "box", 2, n).tolist()))
        choices, ranks = (_unpacked(data.get(key), key, grid.counts) for key in ("choices", "ranks"))
        return cls(question, hold, steps, grid, choices, ranks, box)  # type: ignore[arg-type]


def _unpacked(text: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(text), 4 * MAX_CELLS)
        return np.frombuffer(content, "<u2").reshape(shape)
    except ValueError, TypeError, zlib.error:
        raise InputError(f"'{name}' must have a 16-bit number for each cell, packed as base64 of zlib") from None
