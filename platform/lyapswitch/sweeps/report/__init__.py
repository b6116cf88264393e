"""One self-contained HTML page about a finished study."""

import io
import math
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from lyapswitch.results.pages import embedded, templates
from lyapswitch.sweeps import analysis
from lyapswitch.sweeps.analysis import Results
from lyapswitch.sweeps.report.figures import figures
from lyapswitch.sweeps.store import REPORT


def write_report(results: Results) -> None:
    """Write `report.html` into the study's folder. Whatever the files hold reaches the page as text."""
    environment = templates(__name__).overlay(undefined=jinja2.StrictUndefined)
    environment.filters["cell"] = _cell
    page = environment.get_template("report.html").render(
        title=f"Stability study: {results.config.get('dataset')}",
        version=None,  # the page lists those that ran the trials
        claims=analysis.CLAIMS,
        verdicts=analysis.verdicts(results),
        config=results.config,
        trials=len(results.trials),
        collapsed=int(results.trials["diverged"].sum()),
        cpu_seconds=results.trials["cpu_seconds"].sum() + results.predictions["cpu_seconds"].sum(),
        versions=results.trials["versions"].unique(),
        tables={
            summary.__name__: summary(results).reset_index()
            for summary in (analysis.scores, analysis.safety, analysis.boundedness, analysis.drift)
        },
        pictures={name: _embedded(figure) for name, figure in figures(results).items()},
    )
    results.folder.write_bytes(REPORT, page.encode(errors="replace"))


def _embedded(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return embedded(buffer.getvalue())


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if pd.isna(value):
        return "–"
    if isinstance(value, float):
        return "above the grid" if value == math.inf else f"{value:.4g}"
    return str(value)
