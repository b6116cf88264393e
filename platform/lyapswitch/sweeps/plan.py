"""The queue of jobs: what the store lacks, topped up as each round of a search ends."""

import sys
import time
from collections import Counter, deque
from datetime import timedelta

from lyapswitch.results.study import FIXED_MODES, SWITCHED
from lyapswitch.sweeps.search import next_rates
from lyapswitch.sweeps.store import Job, Outcome, Store

PROGRESS_SECONDS = 5.0


class Plan:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.queue: deque[Job] = deque()
        self._open: Counter[tuple[str, int]] = Counter()
        """For each method and seed that is not finished, its jobs that are queued or running."""
        self._series = [(method, seed) for seed in store.config.seeds for method in store.config.methods]
        self._trials = sum(len(store.trials(*key)) for key in self._series)
        self._began = self._reported = time.monotonic()
        for method, seed in self._series:
            if method in FIXED_MODES and not store.is_predicted(method, seed):
                self._add(Job(method, seed))
            self._next_round(method, seed)
        self.report_progress()

    @property
    def finished(self) -> bool:
        return not self._open

    def complete(self, job: Job, outcome: Outcome) -> None:
        self._store.record(job, outcome)
        self._trials += len(outcome.trials)
        key = job.method, job.seed
        self._open[key] -= 1
        if not self._open[key]:
            del self._open[key]
            self._next_round(*key)
        if self.finished or time.monotonic() > self._reported + PROGRESS_SECONDS:
            self.report_progress()

    def report_progress(self) -> None:
        self._reported = time.monotonic()
        print(
            f"{timedelta(seconds=round(self._reported - self._began))}  {self._trials} trials done, "
            f"{self._open.total()} jobs queued, {len(self._series) - len(self._open)} of {len(self._series)} "
            "searches finished",
            file=sys.stderr,
            flush=True,
        )

    def _next_round(self, method: str, seed: int) -> None:
        """Once a preset's search is over, it is given the shocks, at its most accurate rate on the grid."""
        config, trials = self._store.config, self._store.trials(method, seed)
        rates = next_rates(config, trials, self._store.chance)
        for rate, stage in rates:
            self._add(Job(method, seed, rate, stage))
        if not rates and method in SWITCHED and config.shocks and not self._store.is_shocked(method, seed):
            grid = [trial for trial in trials if trial["stage"] == "grid"]
            best = max(grid, key=lambda trial: (trial["accuracy"], -trial["lr"]))
            self._add(Job(method, seed, best["lr"], "shock", config.shocks))

    def _add(self, job: Job) -> None:
        self.queue.append(job)
        self._open[job.method, job.seed] += 1
