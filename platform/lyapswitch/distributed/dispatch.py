"""Where a search runs: in this process, or on Ray actors."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from lyapswitch.backends.engines import engine_class
from lyapswitch.core.deadline import OutOfTimeError, check_time
from lyapswitch.core.errors import say
from lyapswitch.core.proof.coverage import Engine, Search
from lyapswitch.core.proof.searcher import TURN
from lyapswitch.distributed import in_job
from lyapswitch.distributed.mapping import Mapper
from lyapswitch.distributed.pool import Pool
from lyapswitch.distributed.sharing import Sharing

if TYPE_CHECKING:
    from lyapswitch.distributed.memory import SearchMemory

LONG = 0.1  # seconds after which a search is worth saving, and worth moving to actors that are there
MOST_SHORT = 50  # searches too short to gain from actors, after which only long ones go to them


class Dispatcher:
    """A `Searcher` that works until `deadline`, a time on `time.monotonic`. Use it as a context manager.

    `workers` is the number of actors: 0 for none, and None for one a CPU. With None, no `address` and no Ray job,
    searches start in this process and move to actors when they outlast the actors' start-up. `watch` is called with a
    search now and then while it runs. Long searches are noted in `memory`, and taken up from it. `counts` says what the
    actors did.
    """

    def __init__(
        self,
        verifier: str = "native",
        workers: int | None = None,
        address: str | None = None,
        deadline: float = math.inf,
        watch: Callable[[Search], None] = lambda search: None,
        memory: SearchMemory | None = None,
    ) -> None:
        self.engine, self.pool = engine_class(verifier), Pool(verifier, workers, address, deadline - time.monotonic())
        self.deadline, self.watch, self.memory = deadline, watch, memory
        self.sharing, self._mapper = Sharing(self.pool), Mapper(self.pool)
        self.counts = self.sharing.counts
        self._long = 0.0  # seconds spent on long searches
        self._short = 0  # searches that ended before they were long

    def __enter__(self) -> Dispatcher:
        self.pool.start()  # Ray starts while the first candidate is learned
        return self

    def __exit__(self, *error: object) -> None:
        self.pool.close()
        if (counts := self.counts).chunks and (self.pool.address or in_job()):
            say(
                f"{self.pool.peak} actor(s) on {len(counts.boxes)} node(s) searched {counts.boxes.total():,} boxes "
                f"in {counts.chunks:,} chunks; {counts.redone} lost chunk(s) were redone"
            )

    def advance(self, search: Search, budget: int) -> None:
        if self.memory:
            self.memory.restore(search, self.pool.verifier)
        engine: Engine | None = None
        limit = search.seen + budget
        try:
            while search.open and search.seen < limit:
                start = time.monotonic()
                if (seconds := min(TURN, self.deadline - start, check_time())) <= 0:
                    raise OutOfTimeError
                self.pool.start(self._long)
                self.sharing.listen()
                if self.pool.has_actors and (search.seconds > LONG or (self.pool.asked and self._short < MOST_SHORT)):
                    self.sharing.turn(search, limit, seconds)
                elif self.pool.asked and self.pool.worth_waiting and not self.pool.has_actors:
                    self.sharing.listen(seconds)
                    continue
                elif search.open and search.seen < limit:
                    engine, given = engine or self.engine(search.query), search.lend()
                    search.record(given, engine.explore(given, seconds, limit - search.seen))
                self._record_time(search, min(time.monotonic() - start, 2 * TURN))  # compilation makes no search long
                self.watch(search)
            self.sharing.settle(self.deadline)
            self._short += search.seconds < LONG
        finally:
            self.sharing.release()
            search.recall()

    def map[Item, Value](self, function: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
        """The function's value at each item, from the actors if there are any. No proof may rest on those values.

        The function, the items and the values must pickle.
        """
        self.sharing.forget()
        return self._mapper.map(function, items)

    def _record_time(self, search: Search, seconds: float) -> None:
        search.seconds += seconds
        if search.seconds > LONG:
            self._long += seconds
            if self.memory:
                self.memory.note(search, self.pool.verifier)
