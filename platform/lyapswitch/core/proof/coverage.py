"""A share of a search, its answer, and the count that shows that the answers cover the whole set.

A box is a row: its low ends, its high ends (for `query.variables`), its depth and its cell. Halves share their cut
exactly, and a box at depth d weighs 2^−d of a root, so exact sums of weights show that nothing was lost or doubled.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from lyapswitch.core.expressions.formulas import Conjunction
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.taylor.branching import CELL_DEPTH, CELLS
from lyapswitch.core.taylor.cutting import CUT

MAX_DEPTH = 4096
DEPTH, CELL = -2, -1  # the last columns of a box


@dataclass(frozen=True)
class Query:
    """`quantity < 0` at each point of the boxes where the atoms hold, `<` being read as `<=`.

    `boxes` has shape (count, 2, variables): low ends, then high ends. If `polar`, the states' variables are a direction
    u and the last variable is r, for the point y = r·u. If there are `axes`, they are z, for the point y = axes · z.
    """

    quantity: Expr
    atoms: Conjunction
    boxes: np.ndarray = field(compare=False)
    polar: bool = False
    axes: np.ndarray | None = field(default=None, compare=False)

    @cached_property
    def variables(self) -> list[int]:
        """The variables that matter."""
        free = self.quantity.free
        for atom in self.atoms:
            free |= atom.expr.free
        return [i for i in range(free.bit_length()) if free >> i & 1]

    @cached_property
    def ends(self) -> np.ndarray:
        """`boxes`, in those variables."""
        return self.boxes.take(self.variables, axis=2)

    @cached_property
    def key(self) -> tuple[Expr, Conjunction, bytes]:
        return self.quantity, self.atoms, self.ends.tobytes()


class Finding(NamedTuple):
    """A point, by the query's variables. If not `sure`, the verifier could neither prove nor refute the query there."""

    values: np.ndarray
    sure: bool


class Answer(NamedTuple):
    """`closed` is the weight proved, `remaining` the boxes not yet decided, and `seen` the boxes looked at."""

    closed: int
    remaining: np.ndarray
    findings: list[Finding]
    seen: int


class Engine(Protocol):
    """A verifier at work on one query. Its class is called with the query, and is sent to the actors."""

    external: ClassVar[bool]  # whether it is another solver, to which every obligation is sent as a formula

    def __init__(self, query: Query) -> None: ...

    @classmethod
    def start(cls) -> None:
        """Load, compile or start whatever it needs. Raises InputError if it cannot run here."""

    def explore(self, boxes: np.ndarray, seconds: float, budget: int) -> Answer:
        """Work on the boxes for about `seconds`, or for about `budget` boxes if that comes first."""
        ...


def roots(query: Query) -> np.ndarray:
    ends = query.ends.reshape(len(query.boxes), -1)
    boxes = np.zeros((len(ends), ends.shape[1] + 2))
    boxes[:, :DEPTH], boxes[:, CELL] = ends, np.arange(len(ends)) % 16
    return boxes


def spans(query: Query) -> np.ndarray:
    """The whole width along each of the query's variables; never zero."""
    return np.array([max(max(highs) - min(lows), 1e-280) for lows, highs in query.ends.T.tolist()], float)


def weight(counts: np.ndarray) -> int:
    """The weight of `counts[d]` boxes at each depth d, a root weighing 2^MAX_DEPTH."""
    return sum([count << (MAX_DEPTH - depth) for depth, count in enumerate(counts.tolist()) if count])


def weigh(boxes: np.ndarray) -> int:
    return weight(np.bincount(boxes[:, DEPTH].astype(np.intp))) if len(boxes) else 0


def partition(boxes: np.ndarray, span: np.ndarray, count: int, deepest: int = MAX_DEPTH - 1) -> np.ndarray:
    """Halve the boxes across their widest sides, as the kernel would cut them, until there are `count` or more."""
    n = len(span)
    while n and len(boxes) < count:
        rows, side = np.arange(len(boxes)), ((boxes[:, n:DEPTH] - boxes[:, :n]) / span).argmax(axis=1)
        low, high = boxes[rows, side], boxes[rows, n + side]
        cut = low + CUT * (high - low)
        split = (low < cut) & (cut < high) & (boxes[:, DEPTH] < deepest)
        if not split.any():
            break
        parts = [boxes[~split]]
        for half in range(2):
            part = boxes[split]
            part[np.arange(len(part)), side[split] + n * half] = cut[split]
            part[:, CELL] = np.where(part[:, DEPTH] < CELL_DEPTH, (2 * part[:, CELL] + half) % CELLS, part[:, CELL])
            part[:, DEPTH] += 1
            parts.append(part)
        boxes = np.concatenate(parts)
    return boxes


class CoverageError(RuntimeError):
    """An answer does not account for the boxes that were handed out."""


@dataclass(eq=False)
class Search:
    """The state of the search for one query. It is proved only when the closed weight is all that there is.

    Until there is a finding, every part of the domain is `closed`, `pending` or `lent`. Each method changes these in
    one assignment, so that holds wherever Ctrl-C falls.
    """

    query: Query
    pending: np.ndarray = field(init=False)
    closed: int = 0
    seen: int = 0
    findings: list[Finding] = field(default_factory=list)
    seconds: float = 0.0  # spent searching
    lent: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.pending = roots(self.query)

    @property
    def whole(self) -> int:
        return len(self.query.boxes) << MAX_DEPTH

    @property
    def proved(self) -> bool:
        return self.closed == self.whole and not (self.findings or self.lent or len(self.pending))

    @property
    def open(self) -> bool:
        return not self.proved and not self.findings

    @property
    def undecided(self) -> np.ndarray:
        return np.concatenate([self.pending, *self.lent.values()])

    def lend(self, parts: int = 1) -> np.ndarray:
        """Set aside one of that many like shares of the pending boxes, until it is recorded or recalled.

        Engines start from the last box. The deepest come last, so boxes are closed before shallower ones are opened,
        and their number stays bounded.
        """
        if not len(self.pending):
            raise CoverageError("no box is left, yet the answers do not cover the domain")
        given, rest = self.pending, self.pending[:0]
        if parts > 1:
            ordered = given[np.argsort(given[:, DEPTH], kind="stable")]
            given, rest = ordered[::parts].copy(), ordered[np.arange(len(ordered)) % parts > 0]
        self.pending, self.lent = rest, self.lent | {id(given): given}
        return given

    def record(self, given: np.ndarray, answer: Answer) -> None:
        """Take in the answer for boxes that `lend` returned."""
        if id(given) not in self.lent:
            raise CoverageError("an answer came for boxes that were not handed out")
        if not answer.findings and answer.closed + weigh(answer.remaining) != weigh(given):
            raise CoverageError("a verifier's answer does not cover the boxes that it was given")
        lent = self.lent.copy()
        del lent[id(given)]
        pending, findings = np.concatenate([self.pending, answer.remaining]), self.findings + answer.findings
        self.pending, self.lent, self.closed, self.findings = pending, lent, self.closed + answer.closed, findings
        self.seen += answer.seen

    def recall(self, given: np.ndarray | None = None) -> None:
        """Make lent boxes, by default all of them, pending again."""
        if given is not None:
            self.record(given, Answer(0, given, [], 0))
        elif self.lent:
            self.pending, self.lent = self.undecided, {}
