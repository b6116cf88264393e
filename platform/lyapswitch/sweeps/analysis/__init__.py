"""What a finished study says, worked out with pandas from its Parquet files alone."""

from lyapswitch.sweeps.analysis.boundedness import boundedness, reach
from lyapswitch.sweeps.analysis.claims import CLAIMS, Verdict, verdicts
from lyapswitch.sweeps.analysis.drift import drift, drift_by_seed
from lyapswitch.sweeps.analysis.regimes import regimes
from lyapswitch.sweeps.analysis.results import Results
from lyapswitch.sweeps.analysis.thresholds import comparisons, safety, scores

__all__ = [
    "CLAIMS",
    "Results",
    "Verdict",
    "boundedness",
    "comparisons",
    "drift",
    "drift_by_seed",
    "reach",
    "regimes",
    "safety",
    "scores",
    "verdicts",
]
