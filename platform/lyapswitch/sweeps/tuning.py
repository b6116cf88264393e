"""Running a plan on Ray Tune. Tune places the jobs on reused actors; the store, not Tune, remembers them."""

import logging
import math
import os
import pickle
import signal
import tempfile
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import mock

import ray
from ray import tune
from ray.tune.experiment import Trial

from lyapswitch.core.errors import InputError, say
from lyapswitch.distributed.cluster import importing
from lyapswitch.sweeps.plan import Plan
from lyapswitch.sweeps.store import Job

if TYPE_CHECKING:
    from lyapswitch.sweeps.task import Task

ATTEMPTS = 5
MOST_ON_A_GPU = 4
NOTICE_SECONDS = 30.0


class Worker(tune.Trainable):
    """One core, and perhaps a share of a GPU. Its arrays are views of the object store's single copy on its node."""

    @importing()
    def setup(self, config: dict[str, Any], stored: list[ray.ObjectRef[Task]]) -> None:  # type: ignore[override]
        import torch

        from lyapswitch.sweeps.work import perform

        device = "cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu"
        self._perform = partial(perform, replace(ray.get(stored[0]), device=device))
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)  # the moments of dead units sink into denormals, which are many times slower
        torch.optim.SGD([torch.zeros(1)])  # the first optimizer imports for seconds, which no trial should be charged

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        os.chdir(os.environ["TUNE_ORIG_WORKING_DIR"])  # Tune has moved to the trial's folder, away from the user's
        try:
            outcome = self._perform(Job(**self.config))
        except Exception:
            return {"done": True, "failure": traceback.format_exc()}
        for trial in outcome.trials:
            trial["node"] = ray.get_runtime_context().get_node_id()
        return {"done": True, "outcome": pickle.dumps(outcome)}


class _Feeder(tune.search.Searcher):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._plan = plan

    def suggest(self, trial_id: str) -> Any:
        if self._plan.queue:
            return self._plan.queue.popleft()._asdict()
        return self.FINISHED if self._plan.finished else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The collector has the result already."""

    def get_state(self) -> dict[str, Any]:
        return {}


class _InOrder(tune.schedulers.FIFOScheduler):
    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Tune then starts its pending trials in order. The default scans all finished ones at each step."""


class _Collector(tune.Callback, tune.Stopper):
    """Stores each outcome, queues a lost job again, and stops the run on a failure that a retry cannot mend."""

    def __init__(self, plan: Plan, patience: float) -> None:
        self._plan, self._patience = plan, patience
        self._folder = Path.cwd()
        self._losses: Counter[Job] = Counter()
        self._running: set[str] = set()
        self._busy = self._noticed = time.monotonic()
        self.failure: Exception | None = None

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._running.add(trial.trial_id)

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any) -> None:
        job = self._ended(trial)
        if "failure" in result:
            self.failure = RuntimeError(f"{job.name} failed; the finished trials are kept.\n{result['failure']}")
            return
        try:
            self._plan.complete(job, pickle.loads(result.pop("outcome")))  # popped, or Tune would keep every step
        except OSError as error:
            self.failure = error

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        job = self._ended(trial)
        self._losses[job] += 1
        self._plan.queue.append(job)
        if self._losses[job] == ATTEMPTS:
            self.failure = RuntimeError(f"{job.name} lost its worker {ATTEMPTS} times. The last: {trial.get_error()}")

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        now = time.monotonic()
        if self._running:
            self._busy = self._noticed = now
        elif now - self._busy > self._patience:
            self.failure = InputError(
                f"no worker started in {self._patience:g} s: the cluster has {_cpus():g} CPUs, and a trial needs "
                "a free one, and its share of a GPU unless --gpus is 0. Add a node or raise --wait; "
                "the same command resumes"
            )
        elif now - self._noticed > NOTICE_SECONDS:
            self._noticed = now
            say(f"waiting for a worker; the cluster has {_cpus():g} CPUs")

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        """A node on this host unpacks a job's working folder anew, and Tune then asks for the one that was deleted."""
        with suppress(OSError):
            os.chdir(self._folder)

    def _ended(self, trial: Trial) -> Job:
        self._running.discard(trial.trial_id)
        self._busy = self._noticed = time.monotonic()
        return Job(**trial.config)

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.failure is not None

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune snapshots its stopper. Nothing reads the snapshot, so the plan stays out of it."""
        return tune.stopper.NoopStopper, ()


def run_plan(plan: Plan, task: Task, patience: float, gpus: float | None = None) -> None:
    """Run until the plan is finished, on the Ray that is connected."""
    collector = _Collector(plan, patience)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, _tune_settings():
        tune.run(
            tune.with_parameters(Worker, stored=[ray.put(task)]),
            name="lyapswitch",
            scheduler=_InOrder(),
            search_alg=_Feeder(plan),
            callbacks=[collector],
            stop=collector,
            num_samples=-1,
            resources_per_trial={"cpu": 1, "gpu": gpu_share() if gpus is None else gpus},
            reuse_actors=True,
            storage_path=scratch,
            trial_dirname_creator=lambda trial: trial.trial_id,
            raise_on_failed_trial=False,
            verbose=0,
        )
    if collector.failure:
        raise collector.failure
    if not plan.finished:  # Tune catches Ctrl-C, frees its actors and returns
        raise KeyboardInterrupt


def gpu_share() -> float:
    """The share of a GPU for each trial: none if the cluster has none, or else one that keeps its CPUs busy too."""
    gpus = ray.cluster_resources().get("GPU", 0)
    return 1 / min(MOST_ON_A_GPU, 2 ** math.ceil(math.log2(max(_cpus() / gpus, 1)))) if gpus else 0.0


def _cpus() -> float:
    return ray.cluster_resources().get("CPU", 0)


@contextmanager
def _tune_settings() -> Iterator[None]:
    """Turn off Tune's own logs and snapshots, and afterwards put back the Ctrl-C handler that it takes."""
    settings = {
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
        "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
        "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints a banner even when told to be silent
        # A searcher gets one pending trial by default. New nodes and the autoscaler both need to see a queue.
        "TUNE_MAX_PENDING_TRIALS_PG": str(max(8, int(_cpus()))),
    }
    logger = logging.getLogger("ray.tune")
    level, on_interrupt = logger.level, signal.getsignal(signal.SIGINT)
    logger.setLevel(logging.CRITICAL)
    try:
        with mock.patch.dict(os.environ, settings):
            yield
    finally:
        logger.setLevel(level)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)
