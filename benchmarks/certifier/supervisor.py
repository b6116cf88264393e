"""Running a job in another process, and measuring it from outside, in the same way for every tool."""

import json
import os
import queue
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

LOOK_EVERY = 0.1  # seconds
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Worker:
    """A process that speaks `benchmarks.certifier.protocol`, on that many cores. It is replaced after a capped run."""

    def __init__(self, command: Sequence[str], cores: int) -> None:
        self.command, self.cores = command, sorted(os.sched_getaffinity(0))[:cores]
        self.process: psutil.Popen | None = None

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *error: object) -> None:
        if self.process:
            for member in self._family():
                with suppress(psutil.Error):
                    member.kill()
            self.process.wait()
            self.process = None

    def _start(self) -> psutil.Popen:
        pipe, root = subprocess.PIPE, Path(__file__).parents[2]
        process = psutil.Popen(self.command, stdin=pipe, stdout=pipe, text=True, cwd=root, env=os.environ | ONE_THREAD)
        process.cpu_affinity(self.cores)
        self.lines: queue.SimpleQueue[str] = queue.SimpleQueue()

        def listen(put: Any) -> None:
            for line in process.stdout:
                put(line)
            put('{"outcome": "crashed"}')

        threading.Thread(target=listen, args=(self.lines.put,), daemon=True).start()
        return process

    def _family(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return [self.process, *self.process.children(recursive=True)] if self.process else []
        return []

    def _usage(self) -> tuple[float, float, int]:
        """The worker's own CPU seconds, those of all that it has started, and their resident bytes together."""
        own = others = memory = 0
        for member in self._family():
            with suppress(psutil.Error):
                times, memory = member.cpu_times(), memory + member.memory_info().rss
                others += times.children_user + times.children_system
                if member is self.process:
                    own = times.user + times.system
                else:
                    others += times.user + times.system
        return own, others, memory

    def run(self, job: dict[str, Any], cap: float | None = None) -> dict[str, Any]:
        """The job's row. It is ended once it has used `cap` seconds of CPU time."""
        self.process = process = self.process or self._start()
        print(json.dumps(job), file=process.stdin, flush=True)
        reply = json.loads(self.lines.get())
        (own, others, peak), start = self._usage(), time.perf_counter()
        now = own, others, peak
        if reply == "ready":
            print(file=process.stdin, flush=True)
        while reply == "ready":
            with suppress(queue.Empty):
                reply = json.loads(self.lines.get(timeout=LOOK_EVERY))
            latest = self._usage()
            now = latest[0], max(now[1], latest[1]), latest[2]  # a killed actor's time is added to no parent's
            peak = max(peak, now[2])
            if reply == "ready" and cap and now[0] - own + now[1] - others > cap:
                reply = {"outcome": "capped"}
        if reply == "stopped":
            print(file=process.stdin, flush=True)
            reply = json.loads(self.lines.get())
        row = {"cpu_seconds": max(0.0, now[0] - own), "wall_seconds": time.perf_counter() - start, **reply}
        row["cpu_seconds"] += max(0.0, now[1] - others)
        if row.get("outcome") in ("capped", "crashed"):
            self.__exit__()
        return row | {"peak_bytes": peak, "cores": len(self.cores)}
