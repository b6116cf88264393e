"""A study's folder. Only the driver writes to it, and a kill at any moment neither loses nor doubles a row.

Each finished job is written to `journal/` at once, its own row last, so a job without that row is simply run again.
`gather` folds the journal into the tables before it deletes it, and reading prefers the journal's copy of a job.
"""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from lyapswitch.errors import InputError
from lyapswitch.results import Folder
from lyapswitch.results.study import EVENTS, MODELS, PREDICTIONS, STEPS, STUDY, TABLES, THRESHOLDS, TRIALS
from lyapswitch.sweeps.config import Config
from lyapswitch.sweeps.events import labelled
from lyapswitch.sweeps.search import bracket

Rows = list[dict[str, Any]]
JOURNAL = "journal"
JOURNALLED = (MODELS, PREDICTIONS, TRIALS)
REPORT = "report.html"


class Job(NamedTuple):
    """A trial, or without a rate the pilots that predict a fixed mode's threshold."""

    method: str
    seed: int
    lr: float | None = None
    stage: str = "predict"

    @property
    def name(self) -> str:
        return f"{self.method}-seed{self.seed}-" + ("pilots" if self.lr is None else f"lr{self.lr:g}")


@dataclass
class Outcome:
    trials: Rows = field(default_factory=list)
    models: Rows = field(default_factory=list)
    predictions: Rows = field(default_factory=list)
    steps: pa.Table | None = None


class Store:
    def __init__(self, folder: Folder, config: Config) -> None:
        """Read what the folder holds, and refuse it unless that is nothing or this same study."""
        self.folder, self.config, self._json = folder, config, config.to_json()
        self._study: dict[str, Any] = {}
        self._rows: dict[str, dict[tuple[str, int], dict[float | None, Rows]]] = {}
        self._claimed = folder.exists(STUDY.file)
        if self._claimed:
            self._study = read_study(folder)
            self._refuse_another_config()
        elif taken := {*(table.file for table in TABLES), STEPS.name, JOURNAL, REPORT}.intersection(folder.names()):
            raise InputError(f"{folder} holds {min(taken)} but no {STUDY.file}; choose another --out")
        journal = (folder / JOURNAL).names()
        for table in JOURNALLED:
            self._rows[table.name] = defaultdict(dict)
            files = [f"{JOURNAL}/{name}" for name in journal if name.endswith(f".{table.file}")]
            for file in [table.file] * folder.exists(table.file) + files:
                self._keep(table.name, table.read(folder, file).to_pylist())

    def begin(self, task: str, chance: float) -> None:
        """Say which data and model the rows to come are about."""
        if not self._claimed:
            self._study = {"config": self._json, "task": task, "chance": chance}
        elif self._study["task"] != task:
            raise InputError(f"{self.folder} holds this study on other data or another model; choose another --out")

    @property
    def chance(self) -> float:
        return self._study["chance"]

    def trials(self, method: str, seed: int) -> Rows:
        return [row for rows in self._rows[TRIALS.name][method, seed].values() for row in rows]

    def is_predicted(self, method: str, seed: int) -> bool:
        return bool(self._rows[PREDICTIONS.name][method, seed])

    def record(self, job: Job, outcome: Outcome) -> None:
        if not self._claimed:  # only now, so that a start that failed does not tie the folder to its config
            STUDY.write(self.folder, [self._study])
            self._claimed = True
        if outcome.steps is not None:
            STEPS.write(self.folder, outcome.steps, f"{STEPS.name}/{job.name}.parquet")
        for table in JOURNALLED:
            if rows := getattr(outcome, table.name):
                table.write(self.folder, rows, f"{JOURNAL}/{job.name}.{table.file}")
                self._keep(table.name, rows)

    def gather(self, finished: bool) -> None:
        """Write the tables from every row so far, and once the search has finished, the thresholds."""
        if not self._claimed:
            return
        series = [(method, seed) for method in self.config.methods for seed in self.config.seeds]
        trials = {key: labelled(self.trials(*key), self.chance) for key in series}
        for table in (MODELS, PREDICTIONS):
            jobs = (self._rows[table.name][key] for key in series)
            table.write(self.folder, [row for job in jobs for lr in sorted(job, key=_rate) for row in job[lr]])
        TRIALS.write(self.folder, [row | {"config": self._json} for key in series for row in trials[key]])
        self.folder.remove(JOURNAL)
        if finished:
            rows = [
                {"method": method, "seed": seed, "event": event, **bracket(trials[method, seed], event)._asdict()}
                for method, seed in series
                for event in EVENTS
            ]
            THRESHOLDS.write(self.folder, rows)

    def _keep(self, table: str, rows: Rows) -> None:
        jobs: dict[tuple[str, int, float | None], Rows] = defaultdict(list)
        for row in rows:
            jobs[row["method"], row["seed"], row.get("lr")].append(row)
        for (method, seed, lr), own in jobs.items():
            self._rows[table][method, seed][lr] = own

    def _refuse_another_config(self) -> None:
        old, new = json.loads(self._study["config"]), json.loads(self._json)
        if changes := [f"{key} was {old.get(key)}, and is now {new[key]}" for key in new if old.get(key) != new[key]]:
            raise InputError(
                f"{self.folder} holds a study with a different config ({'; '.join(changes)}). "
                "Give the same config to resume it, or choose another --out"
            )


def _rate(lr: float | None) -> float:
    return lr or 0.0


def read_study(folder: Folder) -> dict[str, Any]:
    rows = STUDY.read(folder).to_pylist()
    try:
        (row,) = rows
        set(json.loads(row["config"])["refine"])
    except (KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f"{folder / STUDY.file}: is damaged; it should hold one row with a JSON config") from None
    return row
