"""Sharing a search among actors. The driver keeps each chunk of boxes until its answer arrives."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from lyapswitch.backends.engines import engine_class
from lyapswitch.core.proof.coverage import Answer, Search, partition, spans
from lyapswitch.distributed.pool import Pool
from lyapswitch.distributed.portable import pack, unpack

BOXES_PER_ACTOR = 8
PARTITION_DEPTH = 12  # below this, only an engine knows where a cut helps
SHORTEST, LONGEST = 0.02, 0.25  # seconds a chunk, when a search is new and once it is under way
SECONDS_PER_ACTOR = 0.005  # with many actors, chunks grow so that answers arrive this far apart


@dataclass
class Counts:
    """What the actors did. `boxes` counts by node, and `redone` the chunks of lost or silent actors."""

    chunks: int = 0
    redone: int = 0
    boxes: Counter[str] = field(default_factory=Counter)


@dataclass(eq=False)
class Chunk:
    boxes: np.ndarray
    budget: int


def _explorer(verifier: str, query: bytes) -> Callable[[np.ndarray, float, int], Answer]:
    return engine_class(verifier)(unpack(query)).explore


class Sharing:
    """`outstanding` holds the chunks whose answers are awaited. The answer to any other is dropped."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self.counts = pool, Counts()
        self.outstanding: set[Chunk] = set()
        self._search: Search | None = None
        self._answers = 0

    def listen(self, seconds: float = 0.0) -> None:
        """Record the answers that have come, and take back what was lost. Waits that long for news."""
        for chunk, node, answer in self.pool.collect(seconds):
            if chunk not in self.outstanding or not self._search:
                continue
            self.outstanding.remove(chunk)
            if answer is None:
                self._search.recall(chunk.boxes)
                self.counts.redone += 1
            else:
                self._search.record(chunk.boxes, answer)
                self._answers += 1
                self.counts.chunks += 1
                self.counts.boxes[node] += answer.seen

    def turn(self, search: Search, limit: int, seconds: float) -> None:
        """Keep the actors at work for that long, or until the search is decided or has seen `limit` boxes."""
        if search is not self._search:
            self.forget()
            self.pool.set_function(partial(_explorer, self.pool.verifier, pack(search.query)))
            self._search, self._answers = search, 0
        end = time.monotonic() + seconds
        while search.open and search.seen < limit and self.pool.has_actors and (left := end - time.monotonic()) > 0:
            self._hand_out(search, limit)
            self.listen(left)

    def settle(self, deadline: float) -> None:
        """Wait a little for the chunks that are out: they hold work done, and counterexamples from elsewhere."""
        end = min(deadline, time.monotonic() + 1.0 + self._longest)
        while self.outstanding and (left := end - time.monotonic()) > 0:
            self.listen(left)

    def release(self) -> None:
        """Take back every chunk."""
        self.outstanding = set()
        if self._search:
            self._search.recall()

    def forget(self) -> None:
        """Release the search, since the actors are to be given another function."""
        self.release()
        self._search = None

    @property
    def _longest(self) -> float:
        return max(LONGEST, SECONDS_PER_ACTOR * len(self.pool.nodes))

    def _hand_out(self, search: Search, limit: int) -> None:
        """A search starts on two actors and doubles with each wave of answers, so that a small one stays cheap."""
        width = min(len(self.pool.nodes), 2 + self._answers)
        if (free := min(len(self.pool.idle), width - len(self.outstanding))) <= 0:
            return
        if len(search.pending) < 2 * free:
            search.pending = partition(search.pending, spans(search.query), BOXES_PER_ACTOR * free, PARTITION_DEPTH)
        seconds = min(self._longest, max(SHORTEST, search.seconds / 2))
        reserve = seconds > SHORTEST  # a share is kept for whoever finishes early
        unspent = limit - search.seen - sum(chunk.budget for chunk in self.outstanding)
        for parts in range(free, 0, -1):
            if unspent <= 0 or (self.outstanding and not len(search.pending)):
                return
            chunk = Chunk(search.lend(parts + reserve), min(unspent, -((search.seen - limit) // width)))
            unspent -= chunk.budget
            self.outstanding.add(chunk)
            self.pool.submit(chunk, (chunk.boxes, seconds, chunk.budget), seconds)
