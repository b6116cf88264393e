"""The way to the actors, without importing Ray.

Ray takes seconds to start and to stop, cannot be interrupted meanwhile, and ends the process that it runs in when it
loses its cluster. So the broker of `lyapswitch.distributed.actors` runs in a child process, which can be ended at once.
Only when this process has already initialised Ray is it a thread.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

import psutil

from lyapswitch.distributed.messages import Failed, Reply, Request, Start, Stop, pump

_GONE = Failed(RuntimeError("Ray's process ended."), fatal=True)


class BrokerClient(ABC):
    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[Reply] = queue.SimpleQueue()

    @abstractmethod
    def send(self, message: Request) -> None: ...

    def receive(self, seconds: float) -> Reply | None:
        """The next message, if one comes in that time."""
        with suppress(queue.Empty):
            return self._inbox.get(timeout=max(0.0, seconds))
        return None

    @abstractmethod
    def close(self) -> None: ...


def start_broker(start: Start) -> BrokerClient:
    """Returns at once; the actors report as they become ready."""
    return _InThread(start) if has_ray() else _InChildProcess(start)


def has_ray() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


class _InThread(BrokerClient):
    def __init__(self, start: Start) -> None:
        from lyapswitch.distributed.actors import Inbox, serve

        super().__init__()
        self._outbox = Inbox()
        self._thread = threading.Thread(target=serve, args=(start, self._outbox, self._inbox.put), daemon=True)
        self._thread.start()

    def send(self, message: Request) -> None:
        self._outbox.put(message)

    def close(self) -> None:
        self.send(Stop())
        self._thread.join(0.7)


class _InChildProcess(BrokerClient):
    def __init__(self, start: Start) -> None:
        super().__init__()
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
        self._root = psutil.Process(self._process.pid)
        self.send(start)
        threading.Thread(target=pump, args=(self._process.stdout, self._inbox, _GONE), daemon=True).start()

    def send(self, message: Start | Request) -> None:
        assert self._process.stdin
        with suppress(OSError):  # `receive` tells of its end
            self._process.stdin.write(pickle.dumps(message))
            self._process.stdin.flush()

    def receive(self, seconds: float) -> Reply | None:
        message = super().receive(seconds)
        if message is not _GONE:
            return message
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 600))
        return Failed(RuntimeError(f"{_GONE.error} {self._log.read().decode(errors='replace')}".strip()), fatal=True)

    def close(self) -> None:
        """A private Ray has nothing to save, and a cluster frees the actors of a driver that is gone."""
        assert self._process.stdin
        family = [self._root]
        with suppress(psutil.NoSuchProcess):
            family += self._root.children(recursive=True)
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
