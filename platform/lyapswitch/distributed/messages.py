"""The messages between a pool and its broker. Functions, arguments and results stay pickled on their way."""

import pickle
import queue
from contextlib import suppress
from typing import IO, NamedTuple


class Start(NamedTuple):
    """Start actors that run `verifier` from the source that `code` names. With `workers` None, one for each CPU."""

    verifier: str
    code: str
    workers: int | None
    address: str | None


class SetFunction(NamedTuple):
    """Each actor calls `factory` once, for the function that runs the tasks from now on."""

    factory: bytes


class Task(NamedTuple):
    actor: int
    arguments: bytes


class Launch(NamedTuple):
    """Run a background job on an actor of its own, whose priority is lowered by `niceness`."""

    job: int
    function: bytes
    niceness: int


class Cancel(NamedTuple):
    job: int


class Stop(NamedTuple):
    pass


class Ready(NamedTuple):
    actor: int
    node: str


class Done(NamedTuple):
    actor: int
    result: bytes


class Lost(NamedTuple):
    actor: int


class Reported(NamedTuple):
    job: int
    value: bytes


class Ended(NamedTuple):
    """`error` is empty if the job's function returned."""

    job: int
    error: str


class Failed(NamedTuple):
    """A task raised an error or, if `fatal`, the broker cannot go on."""

    error: Exception
    fatal: bool


Request = SetFunction | Task | Launch | Cancel | Stop  # from the pool, after its Start
Reply = Ready | Done | Lost | Reported | Ended | Failed


def pump[Message](source: IO[bytes], inbox: queue.SimpleQueue[Message], last: Message) -> None:
    """Move messages from a pipe to a queue, so that the writer never blocks, and add `last` when the pipe closes."""
    try:
        with source, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                inbox.put(pickle.load(source))
    finally:
        inbox.put(last)
