"""The study's plots. Only the built-in methods are drawn, so no text from a file reaches matplotlib's parser."""

import itertools
import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from lyapswitch.results.study import EVENTS, FIXED_MODES, SWITCHED
from lyapswitch.sweeps.analysis import Results, comparisons
from lyapswitch.sweeps.analysis.thresholds import CEILING, PREDICTORS, WITHIN

COLOURS = {
    "sgd": "#0072b2",
    "momentum": "#009e73",
    "adam": "#e69f00",
    "damping": "#56b4e9",
    "cosine": "#999999",
    "classic": "#cc79a7",
    "auto": "#000000",
}
MARK = "#d55e00"
RATE = "base rate η"


def figures(results: Results) -> dict[str, Figure]:
    """Those of `accuracy`, `radius`, `predictions`, `modes`, `lyapunov` and `shocks` that the study has runs for."""
    drawn = {"accuracy": accuracy(results)}
    if modes := [mode for mode in FIXED_MODES if mode in set(results.grid["method"])]:
        drawn["radius"] = radius(results, modes)
        if len(table := comparisons(results)):
            drawn["predictions"] = predictions(table, modes)
    if runs := _examples(results):
        drawn |= {"modes": mode_use(runs), "lyapunov": lyapunov(runs)}
    if results.shocks["lyapunov"].notna().any():
        drawn["shocks"] = shocks(results.shocks)
    return drawn


def _panels(count: int, height: float, columns: int = 4, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure((10, height * rows), dpi=110, layout="constrained")
    panels = list(figure.subplots(rows, columns, sharey=sharey, squeeze=False).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels[count:]:
        axes.remove()
    return figure, panels[:count]


def _legend(figure: Figure) -> None:
    entries = {str(line.get_label()): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]}
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=max(1, len(entries)), frameon=False)


def accuracy(results: Results) -> Figure:
    figure, (axes,) = _panels(1, 4.2)
    for method, colour in COLOURS.items():
        by_rate = (100 * results.grid.loc[results.grid["method"] == method, "accuracy"]).groupby(results.grid["lr"])
        if len(middle := by_rate.median()):
            axes.plot(middle, "o-", color=colour, label=method, ms=3, lw=2.4 if method in SWITCHED else 1.2)
            axes.fill_between(middle.index, by_rate.min(), by_rate.max(), color=colour, alpha=0.15, lw=0)
    axes.set(xscale="log", xlabel=RATE, ylabel="test accuracy, %", ylim=(0, 100))
    _legend(figure)
    return figure


def radius(results: Results, modes: list[str]) -> Figure:
    figure, panels = _panels(len(modes), 3.2, sharey=True)
    crossings = comparisons(results).query("predictor == @PREDICTORS[0] and event == 'collapse'")
    for axes, mode in zip(panels, modes, strict=True):
        for _, runs in results.grid[results.grid["method"] == mode].groupby("seed"):
            axes.plot(runs["lr"], runs["spectral_radius"], ".-", color=COLOURS[mode], lw=0.8, ms=4)
        own = crossings[crossings["method"] == mode]
        for rate in own["threshold"]:
            axes.axvline(rate, color=MARK, lw=1, label="measured collapse, each seed")
        for rate in own["rate"].dropna():
            axes.axvline(rate, color="black", ls="--", lw=1, label="predicted: ρ reaches 1")
        axes.axhline(1, color="grey", lw=0.6)
        axes.set(xscale="log", title=mode, xlabel=RATE)
        axes.xaxis.set_major_locator(LogLocator(numticks=4))
    panels[0].set(ylabel="fitted ρ(Ā)", ylim=(0.5, 1.5))
    _legend(figure)
    return figure


def predictions(table: pd.DataFrame, modes: list[str]) -> Figure:
    names = [*PREDICTORS, CEILING, "safe"]
    events = [event for event in EVENTS if event in set(table["event"])]
    figure, panels = _panels(len(events), 3.4, sharey=True)
    for axes, event in zip(panels, events, strict=True):
        axes.axhspan(1 - WITHIN, 1 + WITHIN, color="#dddddd", label="within 20%")
        for place, mode in enumerate(modes):
            own = table[(table["event"] == event) & (table["method"] == mode) & table["predictor"].isin(names)]
            across = own["predictor"].map(names.index).astype(float) + 0.16 * (place - (len(modes) - 1) / 2)
            axes.plot(across, own["ratio"], "o", color=COLOURS[mode], ms=4, alpha=0.7, label=mode)
        axes.set(yscale="log", title=f"against {event}", xlim=(-0.5, len(names) - 0.5))
        axes.set_xticks(range(len(names)), [name.replace("_", " ") for name in names], rotation=45, ha="right")
    panels[0].set_ylabel("predicted / measured")
    _legend(figure)
    return figure


def _examples(results: Results) -> dict[str, pd.DataFrame]:
    """For each preset's first seed, the runs at its most accurate rate on the grid and at the highest that held."""
    runs, steps = {}, results.switched_steps
    for preset in SWITCHED:
        own = results.trials[(results.trials["method"] == preset) & ~results.trials["diverged"]]
        if len(own):
            own = own[own["seed"] == own["seed"].min()]
            most_accurate = own["accuracy"].where(own["stage"] == "grid", -1).idxmax()
            for trial in own.loc[[most_accurate, own["lr"].idxmax()]].itertuples():
                title = f"{preset}, η = {trial.lr:.3g}: {trial.accuracy:.1%}"
                runs[title] = steps[steps["trial"] == trial.trial]
    return runs


def mode_use(runs: dict[str, pd.DataFrame]) -> Figure:
    figure, panels = _panels(len(runs), 2.0, columns=2)
    for axes, (title, steps) in zip(panels, runs.items(), strict=True):
        shares = steps["mode"].value_counts(normalize=True)
        for row, mode in enumerate(shares.index):
            chosen = steps.loc[steps["mode"] == mode, "step"]
            axes.plot(chosen, [row] * len(chosen), "|", color=COLOURS["sgd"], ms=11)
        axes.axvspan(0, steps["fit"].fillna(len(steps)).min(), color="#eeeeee", label="calibration")
        labels = [f"{mode} {share:.0%}" for mode, share in shares.items()]
        axes.set_yticks(range(len(shares)), labels, parse_math=False)
        axes.set(title=title, xlabel="step", ylim=(len(shares) - 0.5, -0.5))
    _legend(figure)
    return figure


def _frame_v(axes: Axes, steps: pd.DataFrame, title: str) -> None:
    """Mark the floor, and each fit among these steps, since V is another function after it."""
    for step in steps.loc[steps["fit"] == steps["step"], "step"].unique():
        axes.axvline(step, color="grey", ls=":", lw=0.8, label="new fit")
    axes.axhline(1, color="black", lw=1, label="floor, V = 1")
    axes.set(yscale="log", title=title, xlabel="step", ylabel="V")


def lyapunov(runs: dict[str, pd.DataFrame]) -> Figure:
    figure, panels = _panels(len(runs), 2.4, columns=2)
    for axes, (title, steps) in zip(panels, runs.items(), strict=True):
        axes.plot(steps["step"], steps["lyapunov"], color=COLOURS["sgd"], lw=0.8, label="V")
        broken = steps[steps["violation"].eq(True)]
        axes.plot(broken["step"], broken["lyapunov"], ".", color=MARK, ms=3, label="violation")
        _frame_v(axes, steps, title)
        axes.set_xlim(0, len(steps))
    _legend(figure)
    return figure


def shocks(steps: pd.DataFrame) -> Figure:
    """V after each shock, for the first seed."""
    presets = [preset for preset in SWITCHED if preset in set(steps["method"])]
    figure, panels = _panels(len(presets), 3.0)
    for axes, preset in zip(panels, presets, strict=True):
        own = steps[(steps["method"] == preset) & (steps["seed"] == steps["seed"].min())]
        for (size, run), colour in zip(own.groupby("size"), itertools.cycle(COLOURS.values())):
            axes.plot(run["step"], run["lyapunov"], color=colour, lw=0.9, label=f"a shock of size {size:g}")
        _frame_v(axes, own, preset)
    _legend(figure)
    return figure


def regime_map(table: pd.DataFrame) -> Figure:
    """From `analysis.regimes`: for each event, the share of cases within 20%, by regime and predictor."""
    events = [event for event in EVENTS if event in table.index.unique("event")]
    names, columns = table.index.unique("regime"), [*PREDICTORS, CEILING]
    figure, panels = _panels(len(events), 1.6 + 0.36 * len(names), sharey=True)
    for axes, event in zip(panels, events, strict=True):
        own = table.xs(event).reindex(pd.MultiIndex.from_product([names, columns]))
        axes.imshow(own["share"].to_numpy(float).reshape(len(names), -1), cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for k, cell in enumerate(own.itertuples()):
            text = "–" if pd.isna(cell.share) else f"{cell.within_20_percent:.0f}/{cell.cases:.0f}"
            colour = "white" if cell.share > 0.55 else "black"
            axes.text(k % len(columns), k // len(columns), text, ha="center", va="center", color=colour)
        axes.set_xticks(range(len(columns)), [name.replace("_", "\n") for name in columns])
        axes.set_yticks(range(len(names)), names, parse_math=False)
        axes.set_title(f"within 20% of {event}")
    return figure
