"""The map of a survey's verdicts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from lyapswitch.reporting.pictures.figure import DPI, STYLE

MOST_PROBLEMS = 9
OUTCOMES = {  # from the best to the worst
    "certified": "#0072b2",
    "certified, to a bound": "#8ecae6",
    "undecided": "#d9d9d9",
    "no answer": "#737373",
    "refuted": "#e69f00",
}
Row = Mapping[str, Any]


def verdict_map(rows: Sequence[Row]) -> Figure:
    """A panel for each problem, over the first two parameters. A cell of several points shows the worst of them."""
    problems = list(dict.fromkeys(row["problem"] for row in rows))[:MOST_PROBLEMS]
    columns, most = min(3, len(problems)), max(len(row["parameters"]) for row in rows)
    lines = math.ceil(len(problems) / columns)
    with rc_context(STYLE):
        figure = Figure((2.5 + 4 * columns, 0.5 + lines * (3.8 if most > 1 else 1.3)), DPI, layout="constrained")
        for k, problem in enumerate(problems, 1):
            _panel(figure.add_subplot(lines, columns, k, title=problem), [r for r in rows if r["problem"] == problem])
        present = set(map(_outcome, rows))
        handles = [Patch(color=colour, label=label) for label, colour in OUTCOMES.items() if label in present]
        title = "the worst over the other parameters" if most > 2 else None
        figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False, title=title)
    return figure


def _outcome(row: Row) -> str:
    if row["verdict"] == "certified" and row["bound"]:
        return "certified, to a bound"
    return row["verdict"] if row["verdict"] in OUTCOMES else "no answer"


def _panel(axes: Axes, rows: Sequence[Row]) -> None:
    points = np.array([[*row["values"], 0.0, 0.0][:2] for row in rows])
    (xs, across), (ys, up) = (np.unique(values, return_inverse=True) for values in points.T)
    cells = np.full((len(ys), len(xs)), np.nan)
    np.fmax.at(cells, (up, across), [list(OUTCOMES).index(_outcome(row)) for row in rows])
    colours, width = ListedColormap(list(OUTCOMES.values())), 0.5 if max(cells.shape) < 60 else 0.0
    axes.pcolormesh(cells, cmap=colours, vmin=-0.5, vmax=len(OUTCOMES) - 0.5, edgecolors="white", linewidth=width)
    axes.set(xticks=[], yticks=[])
    for axis, ticks, name in zip((axes.xaxis, axes.yaxis), (xs, ys), rows[0]["parameters"], strict=False):
        step = math.ceil(len(ticks) / 9)
        axis.set_ticks(np.arange(len(ticks))[::step] + 0.5, [f"{tick:.4g}" for tick in ticks[::step]])
        axis.set_label_text(name)
