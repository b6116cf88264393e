"""Where a search runs: in this process, or on Ray actors."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from lyapswitch.errors import InputError
from lyapswitch.search.memory import SearchMemory
from lyapswitch.search.native import NativeEngine
from lyapswitch.search.work import Engine, Search

TURN = 0.2  # seconds between reports of progress


class OutOfTimeError(Exception):
    """The deadline passed."""


def engine_class(verifier: str) -> type[Engine]:
    if verifier == "native":
        return NativeEngine
    if verifier == "dreal":
        from lyapswitch.search.dreal import DrealEngine

        return DrealEngine
    raise InputError(f"unknown verifier '{verifier}'; expected native or dreal")


class Dispatcher:
    """Runs searches until `deadline`, a time on `time.monotonic`. Use it as a context manager.

    `workers` is the number of actors: 0 for none, and None to start in this process and move to actors when a search
    outlasts their start-up. `watch` is called with a search now and then while it runs.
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
        self.engine, self.workers, self.address = engine_class(verifier), workers, address
        self.deadline, self.watch, self.memory = deadline, watch, memory

    def __enter__(self) -> Dispatcher:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def advance(self, search: Search, budget: int) -> None:
        """Carry on until the search is proved, has a finding, or has looked at about `budget` more boxes."""
        engine, limit = self.engine(search.query), search.seen + budget
        while search.open and search.seen < limit:
            if (left := self.deadline - time.monotonic()) <= 0:
                raise OutOfTimeError
            given = search.lend()
            search.record(given, engine.explore(given, min(TURN, left), limit - search.seen))
            self.watch(search)
