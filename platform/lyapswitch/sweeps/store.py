"""A study's folder. Only the driver writes to it, and a kill at any moment neither loses nor doubles a row.

Each finished job is written to `journal/` at once, its own row last, so a job without that row is simply run again.
`gather` folds the journal into the tables before it deletes it, and reading prefers the journal's copy of a job.
A job that has lost any of its rows to a damaged file is run again too.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa

from lyapswitch.core.errors import InputError, say
from lyapswitch.results.folder import Folder
from lyapswitch.results.study import (
    EVENTS,
    MODELS,
    PREDICTIONS,
    SHOCKS,
    STEPS,
    STUDY,
    TABLES,
    THRESHOLDS,
    TRIALS,
    VERDICTS,
)
from lyapswitch.results.table import DamagedError, Table
from lyapswitch.sweeps.config import Config
from lyapswitch.sweeps.events import labelled
from lyapswitch.sweeps.search import bracket

Rows = list[dict[str, Any]]
JOURNAL = "journal"
REPORT = "report.html"
OWN_NAMES = {*(table.file for table in (*TABLES, SHOCKS)), STEPS.name, JOURNAL, REPORT}


class Job(NamedTuple):
    """A trial, or without a rate the pilots that predict a fixed mode's threshold. With `shocks`, a run for each."""

    method: str
    seed: int
    lr: float | None = None
    stage: str = "predict"
    shocks: tuple[float, ...] = ()

    @property
    def name(self) -> str:
        what = "shocks" if self.shocks else "pilots" if self.lr is None else f"lr{self.lr:g}"
        return f"{self.method}-seed{self.seed}-{what}"


@dataclass
class Outcome:
    trials: Rows = field(default_factory=list)
    models: Rows = field(default_factory=list)
    predictions: Rows = field(default_factory=list)
    steps: pa.Table | None = None
    shocks: Rows = field(default_factory=list)


class Store:
    def __init__(self, folder: Folder, config: Config) -> None:
        """Read what the folder holds, and refuse it unless that is nothing or this same study."""
        self.folder, self.config, self._json = folder, config, config.to_json()
        self._series = [(method, seed) for method in config.methods for seed in config.seeds]
        self._study: dict[str, Any] = {}
        self._rows: dict[str, dict[tuple[str, int], dict[float | None, Rows]]] = {}
        self._claimed = folder.exists(STUDY.file)
        """Whether the folder is tied to this study yet."""
        if self._claimed:
            self._study = read_study(folder)
            self._refuse_another_config()
            self._json = self._study["config"]
        elif taken := OWN_NAMES.intersection(folder.names()):
            raise InputError(f"{folder} holds {min(taken)} but no {STUDY.file}; choose another --out")
        self._tables = [MODELS, PREDICTIONS, *([SHOCKS] if self.config.shocks else []), TRIALS]
        self._damaged: dict[str, DamagedError] = {}
        self._incomplete: list[str] = []
        journal = (folder / JOURNAL).names()
        for table in self._tables:
            self._rows[table.name] = defaultdict(dict)
            files = [f"{JOURNAL}/{name}" for name in journal if name.endswith(f".{table.file}")]
            # `gather` writes the trials last, so the other tables cannot be missing if that one is there.
            gathered = folder.exists(table.file) or folder.exists(TRIALS.file)
            for file in [table.file, *files] if gathered else files:
                self._keep(table.name, self._read(table, file).to_pylist())
        self._forget_incomplete_trials(journal)

    def _read(self, table: Table, file: str) -> pa.Table:
        try:
            return table.read(self.folder, file)
        except DamagedError as error:
            self._damaged[file] = error
            return table.from_rows([])

    def _forget_incomplete_trials(self, journal: list[str]) -> None:
        for (method, seed), jobs in self._rows[TRIALS.name].items():
            for lr in list(jobs):
                name = Job(method, seed, lr).name
                self._read(STEPS, steps := f"{STEPS.name}/{name}.parquet")
                models = f"{JOURNAL}/{name}.{MODELS.file}" if f"{name}.{TRIALS.file}" in journal else MODELS.file
                if steps in self._damaged or models in self._damaged:
                    self._incomplete.append(name)
                    del jobs[lr]
        for series, jobs in self._rows[MODELS.name].items():
            for lr in jobs.keys() - self._rows[TRIALS.name][series].keys():
                del jobs[lr]

    def begin(self, task: str, chance: float) -> None:
        """Say which data and model the rows to come are about, and put away any damaged files."""
        if not self._claimed:
            self._study = {"config": self._json, "task": task, "chance": chance}
        elif self._study["task"] != task:
            raise InputError(f"{self.folder} holds this study on other data or another model; choose another --out")
        if self._damaged:
            self._repair()

    def _repair(self) -> None:
        """The rows of incomplete trials go first, so that a kill cannot leave them looking complete."""
        first, *others = self._damaged.values()
        more = f"; {len(others)} more files are damaged or missing" if others else ""
        say(f"{first}{more}. The jobs whose rows were lost are run again")
        for name in self._incomplete:
            self.folder.remove(f"{JOURNAL}/{name}.{TRIALS.file}")
        self._remove_conclusions()
        self.folder.replace([TRIALS.file], {TRIALS.file: TRIALS.to_bytes(self._trial_rows())})
        self.folder.set_aside(*self._damaged.keys() - {TRIALS.file})
        self.gather(finished=False)

    @property
    def chance(self) -> float:
        return self._study["chance"]

    def trials(self, method: str, seed: int) -> Rows:
        return [row for rows in self._rows[TRIALS.name][method, seed].values() for row in rows]

    def is_predicted(self, method: str, seed: int) -> bool:
        return bool(self._rows[PREDICTIONS.name][method, seed])

    def is_shocked(self, method: str, seed: int) -> bool:
        return bool(self._rows[SHOCKS.name][method, seed])

    def record(self, job: Job, outcome: Outcome) -> None:
        if not self._claimed:  # only now, so that a start that failed does not tie the folder to its config
            STUDY.write(self.folder, [self._study])
            self._claimed = True
        if outcome.steps is not None:
            STEPS.write(self.folder, outcome.steps, f"{STEPS.name}/{job.name}.parquet")
        for table in self._tables:
            if rows := getattr(outcome, table.name):
                table.write(self.folder, rows, f"{JOURNAL}/{job.name}.{table.file}")
                self._keep(table.name, rows)

    def gather(self, finished: bool) -> None:
        """Write the tables from every row so far, and once the search has finished, the thresholds."""
        if not self._claimed:
            return
        if not finished:
            self._remove_conclusions()
        for table in self._tables[:-1]:
            jobs = (self._rows[table.name][key] for key in self._series)
            table.write(self.folder, [row for job in jobs for lr in sorted(job, key=_rate) for row in job[lr]])
        TRIALS.write(self.folder, self._trial_rows())
        self.folder.remove(JOURNAL)
        if finished:
            rows = [
                {"method": method, "seed": seed, "event": event}
                | bracket(self._labelled(method, seed), event)._asdict()
                for method, seed in self._series
                for event in EVENTS
            ]
            THRESHOLDS.write(self.folder, rows)

    def _labelled(self, method: str, seed: int) -> Rows:
        return labelled(self.trials(method, seed), self.chance)

    def _trial_rows(self) -> Rows:
        return [row | {"config": self._json} for key in self._series for row in self._labelled(*key)]

    def _remove_conclusions(self) -> None:
        """These mark a study as finished, and follow from its other tables."""
        for file in (THRESHOLDS.file, VERDICTS.file, REPORT):
            self.folder.remove(file)

    def _keep(self, table: str, rows: Rows) -> None:
        jobs: dict[tuple[str, int, float | None], Rows] = defaultdict(list)
        for row in rows:
            jobs[row["method"], row["seed"], row.get("lr")].append(row)
        for (method, seed, lr), own in jobs.items():
            self._rows[table][method, seed][lr] = own

    def _refuse_another_config(self) -> None:
        old = json.loads(self._study["config"])
        if "shocks" not in old and "shocks" not in self.config.origin:  # release 0.1.0 gave none
            self.config = replace(self.config, shocks=())
        old, new = {"shocks": []} | old, json.loads(self.config.to_json())
        if changes := [f"{key} was {old.get(key)}, and is now {new[key]}" for key in new if old.get(key) != new[key]]:
            raise InputError(
                f"{self.folder} holds a study with a different config ({'; '.join(changes)}). "
                "Give the same config to resume it, or choose another --out"
            )


def _rate(lr: float | None) -> float:
    return lr or 0.0


def read_study(folder: Folder) -> dict[str, Any]:
    try:
        rows = STUDY.read(folder).to_pylist()
    except DamagedError as error:
        raise InputError(f"{error}. Only it says which data the study ran on: restore it, or start another") from None
    try:
        (row,) = rows
        set(json.loads(row["config"])["refine"])
    except KeyError, TypeError, ValueError, RecursionError:
        raise InputError(f"{folder / STUDY.file}: is damaged; it should hold one row with a JSON config") from None
    return row
