"""The time limit of the present call. Whatever may take long looks at it, however deep it lies."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTimeError(Exception):
    """The time limit passed."""


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """Within this block, `check_time` raises once `time.monotonic()` passes the deadline."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def check_time() -> float:
    """The seconds left. Raises OutOfTimeError if there are none."""
    if (left := _deadline.get() - time.monotonic()) <= 0:
        raise OutOfTimeError
    return left
