"""Claim 3: how V and ‖z − ρᵢ‖ move outside the floor, V > 1."""

import numpy as np
import pandas as pd

from lyapswitch.sweeps.analysis.results import Results

FEWEST_STEPS = 10
"""A seed with fewer steps outside the floor gives no drift and no decay."""


def drift_by_seed(results: Results, observed_floor: bool = False, shocked: bool = False) -> pd.DataFrame:
    """A row for each preset and seed, over all of its runs.

    The certified floor may be so wide that V never leaves it. With `observed_floor`, the level that V keeps under on
    nine steps in ten of each fit takes its place. With `shocked`, the steps are those after the shocks.

    Columns:
        outside: the share of steps above the floor.
        drift: the geometric mean of V⁺/V over those steps. The drift is negative when this is under 1.
        shuffled: the same with each fit's steps in random order. Any V that only scatters has this drift.
        decay: the factor a step of ‖z − ρᵢ‖, from a least-squares slope of its log along each stay outside the floor.
        violations: the share of the steps from outside that broke V⁺ ≤ (1 − μ)V + μ.
        covered: the share of all steps that stayed in the fitted uncertainty.
        floor: the median of the certified floor's longest half-axis, in standard deviations of z.
    """
    steps = results.shocks.query("shocked") if shocked and len(results.shocks) else results.switched_steps
    steps = steps[np.isfinite(steps["lyapunov"] + steps["distance"])]
    steps = steps.assign(v=np.log(steps["lyapunov"] + 1e-300), d=np.log(steps["distance"] + 1e-300))
    steps = steps.astype({"violation": float, "covered": float})
    level = steps.groupby(["trial", "fit"])["v"].transform("quantile", 0.9) if observed_floor else 0
    steps = steps.assign(outside=steps["v"] > level)
    fits = steps.groupby(["trial", "fit"])  # a refit changes V, so no pair of steps may straddle one
    was_outside = fits["outside"].shift(fill_value=False)
    steps = steps.assign(
        drift=fits["v"].diff().where(was_outside),
        shuffled=(fits["v"].transform("mean") - fits["v"].shift()).where(was_outside),
        violation=steps["violation"].where(was_outside),
        stay=(steps["outside"] & ~was_outside).cumsum().where(steps["outside"] | was_outside),
    )
    time, height = (steps[name] - steps.groupby("stay")[name].transform("mean") for name in ("step", "d"))
    table = (
        steps.assign(product=time * height, square=time**2)
        .groupby(["method", "seed"], sort=False)
        .agg(
            outside=("outside", "mean"),
            count=("drift", "count"),
            drift=("drift", "mean"),
            shuffled=("shuffled", "mean"),
            decay=("product", "sum"),
            square=("square", "sum"),
            violations=("violation", "mean"),
            covered=("covered", "mean"),
        )
    )
    table["decay"] /= table.pop("square")
    factors = ["drift", "shuffled", "decay"]
    table[factors] = np.exp(table[factors].where(table.pop("count") >= FEWEST_STEPS, axis=0))
    models = steps if "floor" in steps else results.models[results.models["trial"].isin(steps["trial"].unique())]
    return table.assign(floor=models.groupby(["method", "seed"])["floor"].median().reindex(table.index))


def drift(results: Results) -> pd.DataFrame:
    """The median of `drift_by_seed` for each preset, against each floor."""
    tables = {"certified": drift_by_seed(results), "observed": drift_by_seed(results, observed_floor=True)}
    if len(results.shocks):
        tables["certified, after shocks"] = drift_by_seed(results, shocked=True)
    return pd.concat(tables, names=["against"]).groupby(["against", "method"], sort=False).median()
