"""dReal as a verifier. Only its `unsat` closes a box; a point that it returns counts only once it is confirmed."""

import atexit
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import ClassVar

import numpy as np

from lyapswitch.backends.dreal_server import Reply, Request
from lyapswitch.backends.dreal_terms import BeyondDrealError, Script, script
from lyapswitch.core.errors import InputError
from lyapswitch.core.proof.coverage import Answer, Finding, Query, partition, spans, weigh
from lyapswitch.core.proof.native import NativeEngine, confirm

INTERPRETER = "LYAPSWITCH_DREAL_PYTHON"  # the environment variable that names a Python which imports dReal
START_SECONDS = 60.0
DELTAS = (1e-3, 1e-6, 1e-9, 1e-12, 1e-15)  # a proof costs the same at any δ, so few and long steps restart least
BOXES_PER_SECOND = 10_000  # dReal does not count its boxes, so budgets are kept by the clock
PART_SECONDS = 0.7  # seconds for a part of a shared search, which is then cut up; this bounds how late an answer is
FAILED = Reply(status="failed", point=None)


def interpreter() -> str:
    """The Python in which dReal runs: the one that the user names, or else this one."""
    return os.path.expanduser(os.environ.get(INTERPRETER) or sys.executable)  # noqa: PTH111, as Path drops a "./"


def _unavailable(cause: object) -> InputError:
    named = f"{INTERPRETER} names {interpreter()}" if os.environ.get(INTERPRETER) else f"{INTERPRETER} is not set"
    return InputError(
        f"the verifier 'dreal' cannot start ({cause}); {named}. dReal has no wheel past Python 3.11, so it runs in an "
        "interpreter of its own. Install IBEX, CLP and NLopt (https://github.com/dreal/dreal4#how-to-install), run "
        f"`python3.11 -m venv DIR && DIR/bin/pip install dreal`, and set {INTERPRETER}=DIR/bin/python. "
        "The default verifier needs none of this."
    )


class _Server:
    """This process's connection to `dreal_server`."""

    def __init__(self) -> None:
        self.forget()
        atexit.register(self.close)
        os.register_at_fork(after_in_child=self.forget)

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._link: tuple[subprocess.Popen[bytes], Connection] | None = None

    def require(self) -> None:
        with self._lock:
            self._connection()

    def ask(self, request: Request) -> Reply:
        with self._lock:
            try:
                connection = self._connection()
                connection.send(request)
                return connection.recv()
            except EOFError, ConnectionError:
                self.close()
                return FAILED
            except BaseException:  # a reply left unread would answer the next request
                self.close()
                raise

    def _connection(self) -> Connection:
        if self._link and self._link[0].poll() is None:
            return self._link[1]
        self.close()
        try:
            return self._start()
        except BaseException:
            self.close()
            raise

    def _start(self) -> Connection:
        """A server that has imported dReal. With -E, it sees no package that PYTHONPATH holds for this interpreter."""
        ours, theirs = Pipe()
        command = [interpreter(), "-E", str(Path(__file__).with_name("dreal_server.py")), str(theirs.fileno())]
        try:
            with theirs:
                quiet, kept = subprocess.DEVNULL, [theirs.fileno()]
                self._link = subprocess.Popen(command, stdin=quiet, stdout=quiet, pass_fds=kept, process_group=0), ours
            fault = ours.recv() if ours.poll(START_SECONDS) else f"no answer in {START_SECONDS:g} s"
        except EOFError:
            fault = "its interpreter ended with no answer"
        except OSError as error:
            fault = error.strerror
        if fault:
            raise _unavailable(fault)
        return ours

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            link[1].close()
            if link[0].returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(link[0].pid, signal.SIGKILL)
                link[0].wait()


@dataclass
class _Task:
    """What outlives an engine, so that the next one for the query continues the solve where it was suspended."""

    script: Script | None
    tightenings: int = 0
    name: int = field(default_factory=itertools.count().__next__)


_server = _Server()
_tasks: weakref.WeakKeyDictionary[Query, _Task] = weakref.WeakKeyDictionary()


class DrealEngine:
    """A whole box is one call of dReal, however many turns that takes. The parts of a shared search may each go to any
    actor next, so one that takes long is cut up instead."""

    external: ClassVar[bool] = True

    @classmethod
    def start(cls) -> None:
        _server.require()
        NativeEngine.start()  # which confirms its points

    def __init__(self, query: Query) -> None:
        self._query, self._span = query, spans(query)
        try:
            self._task = _tasks.get(query) or _tasks.setdefault(query, _Task(script(query)))
        except BeyondDrealError:
            self._task = _Task(None)

    def explore(self, boxes: np.ndarray, seconds: float, budget: int) -> Answer:
        start, task, n = time.monotonic(), self._task, len(self._span)
        deadline = start + min(seconds, budget / BOXES_PER_SECOND)
        stack, closed, findings = list(boxes), 0, list[Finding]()
        while stack and not findings:
            box, delta = stack[-1], DELTAS[task.tightenings]
            parts = list(partition(box[None], self._span, 4)) if box[-2] else [box]
            wait = PART_SECONDS if len(parts) > 1 else max(deadline - time.monotonic(), 0.01)
            name, sides = (task.name, box.tobytes(), delta), box[:-2].reshape(2, n).T.tolist()
            reply = FAILED
            if task.script:
                rows, questions = task.script
                reply = _server.ask(
                    Request(name=name, rows=rows, questions=questions, box=sides, delta=delta, seconds=wait)
                )
            status, point = reply["status"], reply["point"]
            if status == "unsat":
                closed += weigh(stack.pop()[None])
            elif status == "paused":
                stack[-1:] = parts
            elif point is None:
                findings.append(Finding(0.5 * (box[:n] + box[n:-2]), False))
            elif (finding := confirm(self._query, np.array(point))).sure or delta == DELTAS[-1]:
                findings.append(finding)
            else:
                task.tightenings += 1
            if time.monotonic() >= deadline:
                break
        seen = 1 + int((time.monotonic() - start) * BOXES_PER_SECOND)
        return Answer(closed, np.array(stack).reshape(-1, boxes.shape[1]), findings, seen)
