"""Draw the map of where a system is certified, from the table that `lyapswitch survey` wrote.

    python analysis/survey_map.py results/survey [--axes damping stiffness] [--out map.png]

A cell that stands for several points, because more parameters vary than are drawn, shows the worst of them.
"""

import argparse
import math

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

COLOURS = {  # from the best to the worst
    "certified: converges": "#0072b2",
    "certified: bound only": "#8ecae6",
    "undecided": "#d9d9d9",
    "invalid": "#737373",
    "failed": "#000000",
    "refuted": "#e69f00",
}


def read(location: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each row's problem and its place in `COLOURS`; and its parameters, a column each."""
    base, mark, options = location.partition("?")
    file = location if base.endswith(".parquet") else f"{base}/survey.parquet{mark}{options}"
    table = pd.read_parquet(file, page_checksum_verification=True)
    values = [dict(zip(*pair, strict=True)) for pair in zip(table["parameters"], table["values"], strict=True)]
    detail = np.where(table["bound"] == 0, ": converges", ": bound only")
    outcome = table["verdict"].where(table["verdict"] != "certified", "certified" + detail)
    return table[["problem"]].assign(rank=outcome.map(list(COLOURS).index)), pd.DataFrame(values, index=table.index)


def panel(axes: Axes, rank: pd.Series, across: pd.Series, up: pd.Series) -> None:
    cells = rank.groupby([up.to_numpy(), across.to_numpy()]).max().unstack()
    colours = ListedColormap(list(COLOURS.values()))
    lines = {"edgecolors": "white", "linewidth": 0.5 if max(cells.shape) < 60 else 0}
    axes.pcolormesh(cells.to_numpy(float), cmap=colours, vmin=-0.5, vmax=len(COLOURS) - 0.5, **lines)
    for axis, ticks, name in ((axes.xaxis, cells.columns, across.name), (axes.yaxis, cells.index, up.name)):
        step = 1 if name == "" else math.ceil(len(ticks) / 9)
        labels = [tick if isinstance(tick, str) else f"{tick:.4g}" for tick in ticks[::step]]
        axis.set_ticks(np.arange(len(ticks))[::step] + 0.5, labels)
        axis.set_label_text(name)


def draw(rows: pd.DataFrame, values: pd.DataFrame, names: list[str]) -> Figure:
    """With two parameters, a panel for each problem; with fewer, a line for each."""
    groups = list(rows.groupby("problem", sort=False)) if len(names) == 2 else [("", rows)]
    columns = min(3, len(groups))
    lines = math.ceil(len(groups) / columns)
    height = 4.5 * lines if len(names) == 2 else 1.5 + 0.3 * rows["problem"].nunique()
    figure = Figure(figsize=(1.5 + 5 * columns, height), layout="constrained")
    for place, (problem, group) in enumerate(groups, 1):
        axes = figure.add_subplot(lines, columns, place, title=problem)
        across = values.loc[group.index, names[0]] if names else pd.Series("", group.index, name="")
        up = values.loc[group.index, names[1]] if len(names) == 2 else group["problem"].rename("")
        panel(axes, group["rank"], across, up)
    present = [item for rank, item in enumerate(COLOURS.items()) if rank in set(rows["rank"])]
    handles = [Patch(color=colour, label=label) for label, colour in present]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("survey", help="the survey's folder or URI, or its survey.parquet")
    parser.add_argument("--axes", nargs="+", metavar="NAME", help="one or two parameters; default: the first two")
    parser.add_argument("--out", default="map.png", help="default: %(default)s")
    args = parser.parse_args()
    try:
        rows, values = read(args.survey)
    except (OSError, KeyError, ValueError) as error:
        parser.error(f"{args.survey} holds no survey: {error}")
    names = args.axes or list(values.columns[:2])
    if len(names) > 2 or not set(names) <= set(values.columns):
        parser.error(f"--axes takes one or two of the parameters that vary: {', '.join(values.columns) or 'none does'}")
    with rc_context({"text.parse_math": False, "text.usetex": False}):  # names stay text
        draw(rows, values, names).savefig(args.out, dpi=130)
    print(args.out)


if __name__ == "__main__":
    main()
