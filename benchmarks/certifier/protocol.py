"""A worker's side of the benchmark. It needs the standard library alone, so that Fossil's interpreter can run it.

A job is a line of JSON. The worker prepares, says "ready", does the timed work, says "stopped", and sends its row. It
waits for an empty line after each of those two words, while the supervisor reads the clocks of its children.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

Row = dict[str, Any]
Timed = Callable[[], AbstractContextManager[None]]


def serve(work: Callable[[Row, Timed], Row]) -> None:
    """`work(job, timed)` returns a row, and does what is to be measured inside `with timed():`."""
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    times: Row = {}

    def say(message: object) -> None:
        print(json.dumps(message), file=channel, flush=True)

    @contextmanager
    def timed() -> Iterator[None]:
        say("ready")
        sys.stdin.readline()
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        times.update(wall_seconds=time.perf_counter() - wall, cpu_seconds=time.process_time() - cpu)
        say("stopped")
        sys.stdin.readline()

    while line := sys.stdin.readline():
        times.clear()
        say(work(json.loads(line), timed) | times)
