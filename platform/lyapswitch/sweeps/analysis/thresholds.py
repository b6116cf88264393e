"""Claim 1: predicted thresholds against measured ones."""

import numpy as np
import pandas as pd

from lyapswitch.results.study import EVENTS, FIXED_MODES, RADII
from lyapswitch.sweeps.analysis.results import Results

PREDICTORS = (*RADII, "twin", "scaled", "climb")
CEILING = "other_seed"
"""No predictor, but the mark for them all: the threshold that was measured with the next seed."""
FACTORS = {"sgd": 6.3, "damping": 6.3, "momentum": 3.8, "adam": 0.71}
"""The median of collapse over `twin`, on the tasks of benchmarks/safe_rate.py. The default study's is none of them."""
WITHIN = 0.2


def radius_crossing(rates: pd.Series, radii: pd.Series) -> float:
    """The lowest rate at which the fitted spectral radius reaches 1, interpolated in log rate. NaN if it never does."""
    curve = pd.Series(radii.to_numpy(), np.log(rates.to_numpy())).dropna().sort_index()
    if not (curve >= 1).any():
        return np.nan
    at = int((curve >= 1).argmax())
    ends = curve.iloc[max(0, at - 1) : at + 1]
    return float(np.exp(np.interp(1, ends, ends.index)))


def comparisons(results: Results) -> pd.DataFrame:
    """A row for each predictor, fixed mode, seed and refined event whose threshold lies inside the grid.

    `ratio` is the prediction over the threshold. It is a `hit` if that is within 20% of 1 and no pilot `crossed` the
    threshold. The radii are not held to that: they are read at every rate on the grid.
    """
    fixed = results.trials[results.trials["method"].isin(FIXED_MODES) & (results.trials["stage"] != "refine")]
    crossings = [
        (method, seed, radius, radius_crossing(runs["lr"], runs[radius]), 0.0)
        for radius in RADII
        if radius == PREDICTORS[0] or fixed[radius].notna().any()
        for (method, seed), runs in fixed.groupby(["method", "seed"], sort=False)
    ]
    columns = ["method", "seed", "predictor", "rate", "highest_rate"]
    twin = results.predictions.query("predictor == 'twin'")
    scaled = twin.assign(predictor="scaled", rate=twin["rate"] * twin["method"].map(FACTORS).astype(float))
    rows = [row for part in (results.predictions, scaled) for row in part[columns].itertuples(index=False)]
    predicted = pd.DataFrame([*crossings, *rows], columns=columns)
    measured = results.thresholds[results.thresholds["event"].isin(results.config["refine"])]
    table = predicted.merge(measured.dropna(subset="threshold"), on=["method", "seed"])
    seeds = measured[measured["method"].isin(FIXED_MODES)].dropna(subset="threshold")
    series = seeds.groupby(["method", "event"])["threshold"]
    others = seeds.assign(predictor=CEILING, rate=series.transform(np.roll, -1), highest_rate=0.0)
    if len(others := others[series.transform("size") > 1]):
        table = pd.concat([table, others], ignore_index=True)
    table["ratio"] = (table["rate"] / table["threshold"]).astype(float).replace(np.inf, np.nan)
    table["crossed"] = table["highest_rate"] >= table["threshold"]
    table["hit"] = ((table["ratio"] - 1).abs() <= WITHIN) & ~table["crossed"]
    return table


def scores(results: Results) -> pd.DataFrame:
    """Each predictor against each event, the classic one first and the ceiling last."""
    table = (
        comparisons(results)
        .groupby(["predictor", "event"])
        .agg(
            cases=("hit", "size"),
            within_20_percent=("hit", "sum"),
            no_prediction=("ratio", lambda ratio: ratio.isna().sum()),
            pilots_crossed=("crossed", "sum"),
            median_ratio=("ratio", "median"),
            median_factor_off=("ratio", lambda ratio: np.maximum(ratio, 1 / ratio).median()),
        )
    )
    order = [(predictor, event) for predictor in (*PREDICTORS, CEILING) for event in EVENTS]
    return table.loc[[key for key in order if key in table.index]]


def safety(results: Results) -> pd.DataFrame:
    """For each fixed mode, how often and how far the safe rate lay under collapse."""
    table = comparisons(results).query("predictor == 'safe' and event == 'collapse'")
    table = table.assign(under=table["rate"] < table["below"], times=1 / table["ratio"])
    return table.groupby("method", sort=False).agg(
        cases=("under", "size"), under_collapse=("under", "sum"), median_times_under=("times", "median")
    )
