"""The way to the actors, without importing Ray.

Ray takes seconds to start and to stop, cannot be interrupted meanwhile, and ends the process that it runs in when it
loses its cluster. So the broker of `lyapswitch.distributed.actors` runs in a child process, which can be ended at once.
Only when this process has already initialised Ray is it a thread.
"""

from __future__ import annotations

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import psutil

from lyapswitch.distributed.messages import Message, Order, pump

_GONE: Message = ("gone",)


class Crew(Protocol):
    def send(self, message: Message) -> None: ...

    def receive(self, seconds: float) -> Message | None:
        """The next message, if one comes in that time."""
        ...

    def close(self) -> None: ...


def hire(order: Order) -> Crew:
    """Returns at once; the actors report as they become ready."""
    return _Thread(order) if has_ray() else _Child(order)


def has_ray() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def _next(inbox: queue.SimpleQueue[Message], seconds: float) -> Message | None:
    try:
        return inbox.get(timeout=max(0.0, seconds))
    except queue.Empty:
        return None


class _Thread:
    def __init__(self, order: Order) -> None:
        from lyapswitch.distributed.actors import serve

        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._thread = threading.Thread(target=serve, args=(order, self._outbox, self._inbox.put), daemon=True)
        self._thread.start()

    def send(self, message: Message) -> None:
        self._outbox.put(message)

    def receive(self, seconds: float) -> Message | None:
        return _next(self._inbox, seconds)

    def close(self) -> None:
        self.send(("stop",))
        self._thread.join(0.7)


class _Child:
    def __init__(self, order: Order) -> None:
        self._inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the child)
        environment = os.environ.copy()
        if (root := Path(__file__).parents[2]).name not in ("site-packages", "dist-packages"):
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(root), os.environ.get("PYTHONPATH")]))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from lyapswitch.distributed.actors import main; main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
            start_new_session=True,
        )
        self._family = psutil.Process(self._process.pid)
        self.send(order)
        threading.Thread(target=pump, args=(self._process.stdout, self._inbox, _GONE), daemon=True).start()

    def send(self, message: Message) -> None:
        assert self._process.stdin
        with suppress(OSError):  # `receive` tells of its end
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()

    def receive(self, seconds: float) -> Message | None:
        message = _next(self._inbox, seconds)
        if message is not _GONE:
            return message
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 600))
        return "ended", RuntimeError(f"Ray's process ended. {self._log.read().decode(errors='replace')}".strip())

    def close(self) -> None:
        """A private Ray has nothing to save, and a cluster frees the actors of a driver that is gone."""
        assert self._process.stdin
        family = [self._family]
        with suppress(psutil.NoSuchProcess):
            family += self._family.children(recursive=True)
        if hasattr(os, "killpg"):  # this also reaches a process that started just now, or lost its parent
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        with suppress(OSError):
            self._process.stdin.close()
        self._log.close()
