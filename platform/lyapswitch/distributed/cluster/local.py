"""A private Ray on this machine: loopback only, silent towards the outside, and gone when the work ends."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest import mock

import psutil
import ray

from lyapswitch.distributed.cluster.internals import ensure_token, private_settings
from lyapswitch.distributed.cluster.reaper import reaper


@contextmanager
def private_ray(cpus: int, **options: Any) -> Iterator[None]:
    ensure_token()
    with reaper() as mark, _running(cpus, mark, options):
        yield


@contextmanager
def _running(cpus: int, mark: dict[str, str], options: dict[str, Any]) -> Iterator[None]:
    driver = psutil.Process()
    others = set(driver.children())
    started: set[psutil.Process] = set()
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        try:
            with _uninterrupted(), private_settings(), mock.patch.dict(os.environ, mark):
                # Naming the accelerators skips their detection, which on a TPU host asks the metadata server.
                ray.init("local", num_cpus=cpus, num_gpus=0, resources={"TPU": 0}, include_dashboard=False, **options)
        finally:
            started = set(driver.children()) - others
        yield
    finally:
        _stop(started)
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold a Ctrl-C back until the block ends. One that lands in Ray's compiled start-up can deadlock it."""
    handler, held = signal.getsignal(signal.SIGINT), list[int]()
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if held:
            signal.raise_signal(signal.SIGINT)


def _stop(started: set[psutil.Process]) -> None:
    """`ray.shutdown` knows nothing of a start that was interrupted, and leaves busy workers to notice by themselves."""
    family = set(started)
    for process in started:
        with suppress(psutil.NoSuchProcess):
            family.update(process.children(recursive=True))
    try:
        ray.shutdown()
    finally:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(started, timeout=5)
