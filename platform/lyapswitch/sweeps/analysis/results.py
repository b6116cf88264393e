"""A finished study's tables as DataFrames."""

import argparse
import json
import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lyapswitch.core.errors import InputError
from lyapswitch.results.folder import Folder
from lyapswitch.results.study import MODELS, PREDICTIONS, SHOCKS, STEPS, STUDY, SWITCHED, THRESHOLDS, TRIALS
from lyapswitch.results.table import DamagedError, Table
from lyapswitch.sweeps.store import read_study


class Results:
    """`trials`, `predictions`, `thresholds` and `models` of the study in a folder. Opening it runs no code."""

    def __init__(self, location: str | os.PathLike[str] | Folder) -> None:
        self.folder = Folder(location)
        if not self.folder.exists(STUDY.file):
            raise InputError(f"{self.folder} holds no study; give the folder that `lyapswitch sweep --out` wrote")
        if not self.folder.exists(THRESHOLDS.file):
            raise InputError(
                f"the study in {self.folder} is unfinished; the same `lyapswitch sweep` command resumes it"
            )
        self.config: dict[str, Any] = json.loads(read_study(self.folder)["config"])
        self.trials, self.predictions, self.thresholds, self.models = (
            self._read(table, table.file).to_pandas() for table in (TRIALS, PREDICTIONS, THRESHOLDS, MODELS)
        )
        self.thresholds["threshold"] = np.sqrt(self.thresholds["below"] * self.thresholds["above"])
        self.grid = self.trials[self.trials["stage"] == "grid"]

    def _read(self, table: Table, file: str) -> pa.Table:
        try:
            return table.read(self.folder, file)
        except DamagedError as error:
            raise DamagedError(f"{error}. The same `lyapswitch sweep` command makes the study whole again") from None

    @classmethod
    def from_command_line(cls, description: str) -> Results:
        """For a script whose one argument is the folder."""
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("folder", help="what `lyapswitch sweep --out` wrote")
        try:
            return cls(parser.parse_args().folder)
        except InputError as error:
            parser.error(str(error))

    def steps(self, trials: Iterable[str]) -> pd.DataFrame:
        """The per-step logs of the named trials, in order."""
        tables = [self._read(STEPS, f"{STEPS.name}/{trial}.parquet") for trial in trials]
        return pa.concat_tables([STEPS.from_rows([]), *tables]).drop_columns("z").to_pandas()

    @cached_property
    def switched_steps(self) -> pd.DataFrame:
        """The logs of every switched trial."""
        return self.steps(self.trials.loc[self.trials["method"].isin(SWITCHED), "trial"])

    @cached_property
    def shocks(self) -> pd.DataFrame:
        """The logs of the runs that were given a shock. It is empty if the study gave none."""
        return (self._read(SHOCKS, SHOCKS.file) if self.config.get("shocks") else SHOCKS.from_rows([])).to_pandas()
