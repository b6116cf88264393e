"""A private Ray on this machine: loopback only, silent towards the outside, and gone when the work ends."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest import mock

import psutil
import ray
from ray._private import ray_constants, utils
from ray._private.node import Node

from lyapswitch.distributed.cluster.reaper import reaper


def quota() -> int:
    """The CPUs that a container allows. Ray knows that, but not the process's affinity."""
    return max(1, int(utils.get_num_cpus()))


@contextmanager
def private_ray(cpus: int, **options: Any) -> Iterator[None]:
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
            with _stripped_down(mark):
                # Naming the accelerators skips their detection, which on a TPU host asks the metadata server.
                ray.init("local", num_cpus=cpus, num_gpus=0, resources={"TPU": 0}, include_dashboard=False, **options)
        finally:
            started = set(driver.children()) - others
        yield
    finally:
        _stop(started)
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)


def _stripped_down(mark: dict[str, str]) -> ExitStack:
    """The settings that `ray.init` has no arguments for. They hold while it runs; Ray's processes inherit them."""
    stack = ExitStack()
    environment = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0", "RAY_USAGE_STATS_ENABLED": "0", **mark}
    # Ray runs workers at niceness 15, where one other busy process leaves them 3% of a core.
    environment[ray_constants.RAY_WORKER_NICENESS] = os.environ.get(ray_constants.RAY_WORKER_NICENESS, "0")
    stack.enter_context(mock.patch.dict(os.environ, environment))
    stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))  # binds to loopback
    # Without a dashboard, the API server's one module is the usage reporter, which asks three clouds' metadata
    # addresses even when it is disabled. The two monitors serve only the autoscaler and `log_to_driver`.
    for process in ("start_api_server", "start_monitor", "start_log_monitor"):
        stack.enter_context(mock.patch.object(Node, process))
    # As in a minimal install, the node's agent then opens no HTTP port and exports no metrics.
    stack.enter_context(mock.patch.object(utils, "get_dashboard_dependency_error", return_value=ImportError()))
    return stack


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
