"""Where each predictor holds, over several studies."""

from collections.abc import Mapping

import pandas as pd

from lyapswitch.sweeps.analysis.results import Results
from lyapswitch.sweeps.analysis.thresholds import scores


def regimes(studies: Mapping[str, Results]) -> pd.DataFrame:
    """The `scores` of each named study, indexed by event, regime and predictor. `share` is that within 20%."""
    table = pd.concat({name: scores(results) for name, results in studies.items()}, names=["regime"])
    table = table.assign(share=table["within_20_percent"] / table["cases"])
    return table.reorder_levels(["event", "regime", "predictor"])
