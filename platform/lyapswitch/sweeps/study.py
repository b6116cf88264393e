"""The whole study, from a config to a folder of results."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lyapswitch.core.errors import InputError
from lyapswitch.distributed.cluster import connect
from lyapswitch.results.files import require_writable
from lyapswitch.results.folder import Folder, warn_if_temporary
from lyapswitch.results.lock import exclusive
from lyapswitch.results.study import VERDICTS
from lyapswitch.sweeps.config import read_config
from lyapswitch.sweeps.plan import Plan
from lyapswitch.sweeps.store import Store

if TYPE_CHECKING:
    from lyapswitch.sweeps.analysis import Results
    from lyapswitch.sweeps.task import Task


def run_study(
    config: str | os.PathLike[str] | Mapping[str, Any] | None,
    out: str | os.PathLike[str],
    *,
    data: str | Path | None = None,
    quick: bool = False,
    address: str | None = None,
    workers: int | None = None,
    wait: float = 300.0,
    gpus: float | None = None,
) -> Results:
    """Run a study, or resume it, and write its tables and its report.

    Args:
        config: a YAML file or a mapping. None is the default study.
        out: a folder, or a URI such as `s3://bucket/study`.
        data: the folder that holds `MNIST/raw`. Without it, torchvision downloads the data to `data`.
        quick: take what the config leaves out from a small study, and not from the default one.
        address: a Ray cluster's `HOST:PORT`. Otherwise the job's cluster, a running Ray or a private one is used.
        workers: how many CPUs a private Ray has. By default, one a core. With 0, the trials run in this process.
        wait: how many seconds to wait for a free CPU while no trial runs.
        gpus: the share of a GPU for each trial. By default 0 if the cluster has none, and otherwise from 1/4 to 1.

    Raises:
        InputError: for a bad config, or if `out` holds another study or another sweep is at work there.
    """
    if not wait > 0:
        raise InputError(f"wait must be a positive number of seconds, not {wait!r}")
    if gpus is not None and not 0 <= gpus <= 1:
        raise InputError(f"gpus must be a share of one GPU, from 0 to 1, not {gpus!r}")
    if workers == 0 and (address or gpus):
        raise InputError("with 0 workers the trials run on this process's CPU, so give no address and no gpus")
    folder, settings = Folder(out), read_config(config, quick=quick)
    require_writable(folder)
    warn_if_temporary(folder)
    with exclusive(folder, "sweep") as mine:
        results = _run(Store(mine, settings), data, address, workers, wait, gpus)
    results.folder = folder
    return results


def _run(
    store: Store, data: str | Path | None, address: str | None, workers: int | None, wait: float, gpus: float | None
) -> Results:
    # These take seconds to import, which a mistake in the config should not have to wait for.
    from lyapswitch.sweeps.analysis import Results, verdicts
    from lyapswitch.sweeps.report import write_report
    from lyapswitch.sweeps.task import load_task

    task = load_task(store.config, data)
    store.begin(task.checksum(), task.data.chance)
    plan = Plan(store)
    try:
        if workers == 0:
            _run_here(plan, task)
        elif not plan.finished:
            with connect(address, workers):
                from lyapswitch.sweeps.tuning import run_plan

                run_plan(plan, task, wait, gpus)
    finally:
        store.gather(plan.finished)
    results = Results(store.folder)
    VERDICTS.write(store.folder, [verdict._asdict() for verdict in verdicts(results)])
    write_report(results)
    return results


def _run_here(plan: Plan, task: Task) -> None:
    import torch

    from lyapswitch.sweeps.work import perform

    with torch.random.fork_rng([]):
        while plan.queue:
            job = plan.queue.popleft()
            plan.complete(job, perform(task, job))
