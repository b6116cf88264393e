"""Keeping BLAS to one thread while a problem is solved. Its matrices are small, so threads would only compete."""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import threadpoolctl

_controller = functools.cache(threadpoolctl.ThreadpoolController)
_lock, _limit = threading.Lock(), ExitStack()
_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so of calls that overlap, the first sets it and the last takes it off."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
