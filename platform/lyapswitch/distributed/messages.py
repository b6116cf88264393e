"""What passes between a pool and its broker."""

from __future__ import annotations

import pickle
import queue
from contextlib import suppress
from typing import IO, Any, NamedTuple

Message = tuple[Any, ...]


class Order(NamedTuple):
    """Actors that run `verifier` from the source that `code` names. With `workers` None, one for each CPU."""

    verifier: str
    code: str
    workers: int | None
    address: str | None


def pump(source: IO[bytes], inbox: queue.SimpleQueue[Message], last: Message) -> None:
    """Move messages from a pipe to a queue, so that the writer never blocks, and add `last` when the pipe closes."""
    try:
        with source, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                inbox.put(pickle.load(source))
    finally:
        inbox.put(last)
