"""A verdict on each claim, by rules that are fixed here and see only one value a seed."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from lyapswitch.results.study import SWITCHED
from lyapswitch.sweeps.analysis.boundedness import reach
from lyapswitch.sweeps.analysis.drift import drift_by_seed
from lyapswitch.sweeps.analysis.results import Results
from lyapswitch.sweeps.analysis.thresholds import PREDICTORS, comparisons

CLAIMS = {
    1: "A fixed mode turns unstable where its fitted spectral radius crosses 1, within 20% of the collapse threshold.",
    2: "Switched training stays bounded beyond the best fixed mode's threshold.",
    3: "With switching on, V drifts down outside its floor, and ‖z − ρᵢ‖ decays geometrically to it.",
}
SUPPORTED, NOT_SUPPORTED, INCONCLUSIVE, NOT_TESTED = "supported", "not supported", "inconclusive", "not tested"


class Interval(NamedTuple):
    """A mean with its 95% Student interval."""

    estimate: float | None
    low: float | None
    high: float | None
    seeds: int

    @classmethod
    def over(cls, values: pd.Series, ratio: bool) -> Interval:
        """A `ratio` is averaged in logs. Anything else is a share, between 0 and 1."""
        values = values.dropna().astype(float)
        if len(values) < 2:
            return cls(float(values.iloc[0]) if len(values) else None, None, None, len(values))
        values = np.log(values) if ratio else values
        ends = values.mean() + np.array([0, -1, 1]) * stdtrit(len(values) - 1, 0.975) * values.sem()
        estimate, low, high = (np.exp(ends) if ratio else ends.clip(0, 1)).tolist()
        return cls(estimate, low, high, len(values))

    def side(self, mark: float, above: str = SUPPORTED, below: str = NOT_SUPPORTED) -> str:
        if self.low is None or self.high is None:
            return INCONCLUSIVE if self.seeds else NOT_TESTED
        return above if self.low > mark else below if self.high <= mark else INCONCLUSIVE

    def __str__(self) -> str:
        if self.estimate is None:
            return "not measured"
        return f"{self.estimate:.4g} " + ("(one seed)" if self.low is None else f"({self.low:.4g} to {self.high:.4g})")


class Verdict(NamedTuple):
    claim: int
    subject: str
    verdict: str
    statistic: str
    estimate: float | None
    low: float | None
    high: float | None
    seeds: int
    detail: str

    @property
    def interval(self) -> Interval:
        return Interval(self.estimate, self.low, self.high, self.seeds)

    def __str__(self) -> str:
        return f"Claim {self.claim}, {self.subject}: {self.verdict}. {self.statistic}: {self.interval}. {self.detail}"


def verdicts(results: Results) -> list[Verdict]:
    """Claim 1, then claims 2 and 3 for each preset. Claim 3 is judged after the shocks, if there were any."""
    drifts = drift_by_seed(results, shocked=True).reset_index()
    steps = "steps after a shock" if len(results.shocks) else "steps"
    return [
        _predicts(results),
        *(_stays_bounded(results, preset) for preset in SWITCHED),
        *(_decays(drifts[drifts["method"] == preset], preset, steps) for preset in SWITCHED),
    ]


def _predicts(results: Results) -> Verdict:
    """Supported if the prediction is within 20% for most modes."""
    table = comparisons(results)
    claimed = table[(table["predictor"] == PREDICTORS[0]) & (table["event"] == "collapse")]
    share = Interval.over(claimed.groupby("seed")["hit"].mean(), ratio=False)
    hits = table[table["predictor"].isin(PREDICTORS)].groupby(["predictor", "event"])["hit"].agg(["sum", "size"])
    detail = "This needs a fixed mode whose collapse lies inside the grid, and is refined."
    if share.seeds:
        (name, event), own = (hits["sum"] / hits["size"]).idxmax(), hits.loc[PREDICTORS[0], "collapse"]
        detail = (
            f"It was within 20% in {own['sum']} of {own['size']} cases. The best pairing was {name} against {event}, "
            f"in {hits.loc[(name, event), 'sum']} of {hits.loc[(name, event), 'size']}."
        )
    return Verdict(1, "fixed modes", share.side(0.5), "Share of modes predicted within 20%", *share, detail)


def _stays_bounded(results: Results, preset: str) -> Verdict:
    """Supported if the preset collapses later than every fixed mode of the same seed."""
    table = reach(results, preset)
    ratio = Interval.over(table["ratio"], ratio=True)
    detail = "This needs the preset, a fixed mode, and a collapse of one of them inside the grid."
    if ratio.seeds:
        detail = (
            f"The best fixed mode was {table['method_fixed'].mode()[0]}, at η = {table['rate_fixed'].median():.3g}."
        )
        for bound, who in (("at least", "The preset"), ("at most", "That mode")):
            if count := (table["bound"] == bound).sum():
                detail += f" {who} never collapsed on {count} of {len(table)} seeds, so the ratio is {bound} this."
    return Verdict(2, preset, ratio.side(1), "Collapse threshold over the best fixed mode's", *ratio, detail)


def _decays(table: pd.DataFrame, preset: str, steps: str) -> Verdict:
    """Supported if both V and the distance shrink outside the floor, and not supported if either does not."""
    drift, decay = (Interval.over(table[name], ratio=True) for name in ("drift", "decay"))
    sides = {interval.side(1, above=NOT_SUPPORTED, below=SUPPORTED) for interval in (drift, decay)}
    verdict = next(word for word in (NOT_TESTED, NOT_SUPPORTED, INCONCLUSIVE, SUPPORTED) if word in sides)
    detail = "No run of this preset trained on with a fitted model."
    if len(table):
        typical = table.drop(columns="method").median()
        detail = (
            f"{table['outside'].mean():.2%} of {steps} lay outside a floor whose longest half-axis was "
            f"{typical['floor']:,.0f} standard deviations, and {typical['covered']:.0%} inside the fitted uncertainty."
        )
        if drift.seeds:
            detail += (
                f" Outside, the distance changed by a factor of {decay} a step, and {typical['violations']:.0%} of "
                f"steps broke the decrease inequality. Shuffled in time, V's factor would be {typical['shuffled']:.3g}."
            )
        else:
            verdict = INCONCLUSIVE
            detail += " So the claim is empty here: too few steps left the floor to measure a drift."
    return Verdict(3, preset, verdict, "Factor a step of V outside the floor", *drift, detail)
