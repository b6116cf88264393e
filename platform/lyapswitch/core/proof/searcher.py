"""Running a search in this process."""

import time
from collections.abc import Callable
from typing import Protocol

from lyapswitch.core.deadline import check_time
from lyapswitch.core.proof.coverage import Search
from lyapswitch.core.proof.native import NativeEngine

TURN = 0.2  # seconds between looks at the time limit, and reports of progress


class Searcher(Protocol):
    def advance(self, search: Search, budget: int) -> None:
        """Carry on until the search is proved, has a finding, or has looked at about `budget` more boxes.

        However this ends, all that is not yet proved is in `search.pending`. Raises OutOfTimeError at the time limit.
        """


class LocalSearcher:
    """A `Searcher` on the native engine. `watch` is called with the search after each turn."""

    def __init__(self, watch: Callable[[Search], None] = lambda search: None) -> None:
        self.watch = watch

    def advance(self, search: Search, budget: int, most_seconds: float = float("inf")) -> None:
        """It also stops once the search has had `most_seconds` in all."""
        engine, limit = NativeEngine(search.query), search.seen + budget
        try:
            while search.open and search.seen < limit and search.seconds < most_seconds:
                seconds, start, given = min(TURN, check_time()), time.monotonic(), search.lend()
                search.record(given, engine.explore(given, seconds, limit - search.seen))
                search.seconds += time.monotonic() - start
                self.watch(search)
        finally:
            search.recall()
