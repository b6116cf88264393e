"""A clock for work that is planned by time, and is to give the same result on a busy machine and at a first run."""

import threading
import time

from numba.core import event


class _Compiling(threading.local, event.Listener):
    """The CPU seconds for which this thread has held the compiler's lock, which it may take again while it holds it."""

    seconds, _depth, _since = 0.0, 0, 0.0

    def on_start(self, happening: event.Event) -> None:
        self._since, self._depth = self._since if self._depth else time.thread_time(), self._depth + 1

    def on_end(self, happening: event.Event) -> None:
        self._depth -= 1
        if not self._depth:
            self.seconds += time.thread_time() - self._since


_COMPILING = _Compiling()
event.register("numba:compiler_lock", _COMPILING)


def own_time() -> float:
    """This thread's CPU seconds, less those spent compiling."""
    return time.thread_time() - _COMPILING.seconds
