"""Which Ray a piece of work runs on."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lyapswitch.core.errors import InputError
from lyapswitch.distributed import in_job

MAX_WORKERS = 1024
REACH_SECONDS = 4.0
# The workers' and Ray's own messages would land on standard output, which belongs to the command.
QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}


def cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def importing() -> Iterator[None]:
    """For an actor's heavy imports, whose objects live for ever: the garbage collector need never look at them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def connect(address: str | None = None, cpus: int | None = None) -> Iterator[None]:
    """Have Ray ready inside the block. Blocks may nest.

    A Ray that is already initialised is used, and left running. Otherwise this joins the cluster at `address`
    (`HOST:PORT` or `auto`) or the one that the job was submitted to. With neither, it starts a private Ray with
    `cpus` CPUs (default: the cores that this process may use), which ends with the block.
    """
    import ray

    if ray.is_initialized():
        yield
    elif not address and not in_job():
        from lyapswitch.distributed.cluster.internals import cpu_quota
        from lyapswitch.distributed.cluster.local import private_ray

        if cpus is not None and not 1 <= cpus <= MAX_WORKERS:
            raise InputError(f"the number of workers must be between 1 and {MAX_WORKERS}, not {cpus}")
        with private_ray(cpus or min(cores(), cpu_quota()), **QUIET):
            yield
    else:
        try:
            _join(address or "auto")
            yield
        finally:
            ray.shutdown()


def _join(address: str) -> None:
    import ray

    from lyapswitch.distributed.cluster.internals import reachable_head

    advice = "give the HOST:PORT that `ray start --head` printed (port 6379 by default), or use `ray job submit`"
    if "://" in address:
        raise InputError(f"'{address}' is not the address of a Ray head; {advice}")
    try:
        ray.init(reachable_head(address, REACH_SECONDS), **QUIET)
    except TimeoutError:
        raise InputError(f"no Ray cluster answers at '{address}'; {advice}") from None
    except (ConnectionError, ValueError) as error:
        raise InputError(f"cannot join the Ray cluster at '{address}' ({error}); {advice}") from None
