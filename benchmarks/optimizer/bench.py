"""Running trials once, tuning the baselines, and printing whether a target is met."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from benchmarks.optimizer import methods, variants

import lyapswitch.optim


class Bench:
    """Keeps the trials' results, so that a second run repeats only those whose optimizer has changed."""

    def __init__(self, data: Path, out: Path, seeds: int) -> None:
        self.data, self.out, self.seeds = data, out, range(seeds)
        out.mkdir(parents=True, exist_ok=True)
        self._file = out / "scores.jsonl"
        self._done = dict(map(json.loads, self._file.read_text().splitlines())) if self._file.exists() else {}
        sources = [*sorted(Path(lyapswitch.optim.__file__).parent.glob("*.py")), Path(variants.__file__)]
        self._version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]

    def run(self, trial: Callable[..., dict[str, Any]], *arguments: object, seeds: range | None = None) -> pd.DataFrame:
        """A row a seed. The second argument is the method."""
        version = "" if arguments[1] in methods.START else self._version
        rows = []
        for seed in seeds or self.seeds:
            key = json.dumps([trial.__module__, trial.__name__, *arguments, seed, version])
            if key not in self._done:
                self._done[key] = trial(self.data, *arguments, seed)
                with self._file.open("a") as file:
                    print(json.dumps([key, self._done[key]]), file=file)
            rows.append(self._done[key])
        return pd.DataFrame(rows)

    def scores(self, problem: str, method: str, lr: float, seeds: range | None = None) -> pd.Series:
        """The final test score of each seed."""
        return self.run(methods.trial, problem, method, lr, seeds=seeds).score

    def tune(self, problem: str, method: str, seeds: range | None = None) -> float:
        """Climb by factors of two to the rate with the best mean test score."""
        chosen = methods.EVERY[problem]
        lr = methods.START[method] * chosen.usual
        while True:
            near = {x: self.scores(problem, method, x, seeds).mean(skipna=False) for x in (lr, lr / 2, lr * 2)}
            best = float((chosen.sign * pd.Series(near)).idxmax())
            if best == lr:
                return lr
            lr = best


def with_error(values: pd.Series, digits: int = 2) -> str:
    """The mean and its standard error."""
    mean = f"{values.mean():.{digits}f}"
    return f"{mean} ± {values.sem():.{digits}f}" if len(values) > 1 else mean


def show(table: pd.DataFrame | dict[Any, dict[str, Any]]) -> None:
    """Print a table, or one given by its rows."""
    print((pd.DataFrame.from_dict(table, orient="index") if isinstance(table, dict) else table).to_string(), "\n")


def judge(target: str, measured: str, met: bool) -> None:
    """Print a target with its figure."""
    print(f"{'met' if met else 'NOT MET':8}{target}: {measured}", flush=True)
