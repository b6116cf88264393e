"""Claim 2: how high a rate each method survives."""

import numpy as np
import pandas as pd

from lyapswitch.results.study import EVENTS, FIXED_MODES
from lyapswitch.sweeps.analysis.results import Results

GOOD = 0.01


def boundedness(results: Results) -> pd.DataFrame:
    """A row a method: its best accuracy and rate on the grid, its median thresholds, and the cost of an update.

    `good_rates` counts the grid's rates whose mean accuracy is within a point of the best that any method reached.
    A threshold above the grid is infinite, and one below it is 0.
    """
    curves = results.grid.pivot_table("accuracy", "lr", "method", sort=False)
    table = pd.DataFrame({"best_accuracy": curves.max(), "best_rate": curves.idxmax()})
    table["good_rates"] = (curves >= curves.max(axis=None) - GOOD).sum()
    found = results.thresholds
    found = found.assign(threshold=np.sqrt(found["below"].fillna(0) * found["above"].fillna(np.inf)))
    table = table.join(found.pivot_table("threshold", "method", "event", "median")[list(EVENTS)])
    whole = results.trials[results.trials["stopped"].isna()]
    # On the grid a fixed mode also pays for measuring z, so its refined runs show its own cost.
    cost = (1000 * whole["cpu_seconds"] / whole["steps"]).groupby([whole["method"], whole["stage"]]).median()
    return table.assign(ms_per_update=cost.groupby("method").min())


def reach(results: Results, preset: str) -> pd.DataFrame:
    """For each seed, the preset's collapse threshold over the best fixed mode's.

    Where a method never collapsed, the top of the grid stands in and `bound` says which way the ratio errs. A seed on
    which neither collapsed says nothing, and is left out.
    """
    found = results.thresholds.query("event == 'collapse'")
    found = found.assign(rate=found["threshold"].fillna(found["below"]).fillna(found["above"]))
    best = found[found["method"].isin(FIXED_MODES)].sort_values("rate").groupby("seed").tail(1)
    pairs = found[found["method"] == preset].merge(best, on="seed", suffixes=("", "_fixed"))
    pairs = pairs.dropna(subset=["above", "above_fixed"], how="all")
    bound = np.select([pairs["above"].isna(), pairs["above_fixed"].isna()], ["at least", "at most"], "")
    table = pairs.assign(ratio=pairs["rate"] / pairs["rate_fixed"], bound=bound)
    return table.set_index("seed")[["rate", "method_fixed", "rate_fixed", "ratio", "bound"]]
