"""The certifier's benchmark tables, from the folders that `python -m benchmarks.certifier` wrote.

    python analysis/certifier_tables.py FOLDER... [--into docs/benchmarks.md]

With `--into`, each suite's table replaces the text between `<!-- SUITE -->` and `<!-- /SUITE -->` in that file, and the
tables of suites that were not run stay as they are. Where folders hold the same case and tool, the last
one counts.
"""

import argparse
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

VERSION = b"1"
SUCCESS = ["certified", "holds", "witnessed"]


def read(folders: Sequence[str]) -> pd.DataFrame:
    frames = []
    for order, folder in enumerate(folders):
        table = pq.read_table(f"{folder}/certifier_runs.parquet")
        if (table.schema.metadata or {}).get(b"lyapswitch.version") != VERSION:
            raise ValueError(f"{folder}: is not version {VERSION.decode()} of the table")
        frames.append(table.to_pandas().assign(order=order))
    runs = pd.concat(frames, ignore_index=True)
    runs["place"] = runs.groupby(["suite", "case"], sort=False).ngroup()
    latest = runs[runs.order == runs.groupby(["place", "tool"]).order.transform("max")]
    return latest.sort_values("place", kind="stable").assign(done=lambda rows: rows.outcome.isin(SUCCESS))


def figure(value: float, digits: int = 3) -> str:
    return "" if pd.isna(value) else f"{float(f'{value:.{digits}g}'):,.10g}"


def duration(seconds: float) -> str:
    return f"{figure(1000 * seconds, 2 + (seconds >= 0.1))} ms" if seconds < 1 else f"{figure(seconds)} s"


def least(runs: pd.DataFrame) -> str:
    """The mark of a lower bound: a run that did not finish could have raised the median."""
    middle = runs.cpu_seconds.nlargest((len(runs) + 1) // 2).min()
    return "≥ " if (runs.cpu_seconds[~runs.done] <= middle).any() else ""


def successes(runs: pd.DataFrame) -> str:
    return f"{runs.done.sum()}/{len(runs)}"


def memory(runs: pd.DataFrame) -> str:
    return f"{runs.peak_bytes.max() / 1e6:,.0f}"


def verdicts(runs: pd.DataFrame) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in runs.outcome.value_counts().items())


def span(values: pd.Series, style: str) -> str:
    ends = dict.fromkeys(format(end, style) for end in (values.min(), values.max()))
    return "–".join(ends) if values.notna().any() else ""


def markdown(rows: Sequence[dict[str, str]]) -> str:
    header = list(dict.fromkeys(key for row in rows for key in row if row[key]))
    lines = [header, ["---"] * len(header), *([row.get(key, "") for key in header] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def beside(runs: pd.DataFrame, peer: str, label: str, slowest: bool = False) -> str:
    """Our median beside a peer's, with the ratio of the medians over the seeds that both ran."""
    rows, ratios, marks, overheads = [], [], [], []
    for case, group in runs.groupby("case", sort=False):
        ours, theirs, plain = (group[group.tool == tool] for tool in ("lyapswitch", peer, "plain dreal"))
        row = {"Case": case, "Ours": duration(ours.cpu_seconds.median()), "Proved": successes(ours)}
        row |= {"Slowest": duration(ours.cpu_seconds.max())} if slowest else {"Boxes": figure(ours.boxes.median())}
        row["MB"] = memory(ours)
        rows.append(row)
        if theirs.empty:
            continue
        paired = ours[ours.seed.isin(theirs.seed)]
        ratios.append(theirs.cpu_seconds.median() / paired.cpu_seconds.median())
        marks.append(least(theirs))
        row |= {label: marks[-1] + duration(theirs.cpu_seconds.median()), "It proved": successes(theirs)}
        row |= {"Its MB": memory(theirs), "Ratio": marks[-1] + figure(ratios[-1], 2)}
        if peer == "published":
            first = [(side.cpu_seconds * side.conditions_share.fillna(1)).median() for side in (theirs, paired)]
            row["Ratio, conditions alone"] = marks[-1] + figure(first[0] / first[1], 2)
            row["Its time in Adam"] = span(theirs.learning_share, ".0%")
        if not plain.empty:
            row["Plain query"] = least(plain) + duration(plain.cpu_seconds.median())
            same = theirs[theirs.seed.isin(plain.seed)]
            if same.done.all() and plain.done.all():
                overheads.append(same.cpu_seconds.median() / plain.cpu_seconds.median())
                row["Encoded / plain"] = f"{overheads[-1]:.2f}"
    text = markdown(rows)
    if ratios:
        mean, worst = figure(np.exp(np.log(ratios).mean()), 2), int(np.argmin(ratios))
        text += f"\n\nThe ratio's geometric mean is {'≥ ' if any(marks) else ''}{mean}"
        text += f", and its least is {marks[worst]}{figure(ratios[worst], 2)}."
    if overheads:
        text += f" Our encoding takes {np.exp(np.log(overheads).mean()):.2f} times as long as the plain query"
        text += f" in the geometric mean of the {len(overheads)} cases where both finished."
    return text


def confirmations(runs: pd.DataFrame) -> str:
    rows = []
    for case, group in runs.groupby("case", sort=False):
        row = {"Certificate": case, "Functions": group.candidate.iloc[0]}
        for run in group.itertuples():
            answer = {"certified": "", "capped": "unfinished after "}.get(run.outcome, f"{run.outcome} in ")
            row["dReal" if run.tool == "dreal" else "Native"] = answer + duration(run.cpu_seconds)
        rows.append(row)
    theirs = runs[runs.tool == "dreal"]
    return markdown(rows) + (f"\n\ndReal's verdicts: {verdicts(theirs)}." if len(theirs) else "")


def alone(runs: pd.DataFrame) -> str:
    """Columns that no case fills are left out."""
    rows = []
    for case, group in runs.groupby("case", sort=False):
        suite, proved = group.suite.iloc[0], group[group.done]
        row = {"Case": case, "Verdicts": verdicts(group), "CPU": duration(group.cpu_seconds.median())}
        row |= {"Wall": duration(group.wall_seconds.median()), "Slowest": duration(group.wall_seconds.max())}
        row |= {"Boxes": figure(group.boxes.median()), "MB": memory(group)}
        if suite == "growth":
            row["Time learning"] = f"{group.learning_share.median():.0%}"
        elif suite == "process":
            row["Announces compiling"] = "yes" if group.note.str.contains("compiling").all() else "no"
        else:
            row |= {"Functions": "; ".join(proved.candidate.unique()), "Bound": span(proved.bound, ".3g")}
            row |= {"Share": span(proved.share, ".0%"), "Dwell": span(proved.dwell, ".5g")}
            row |= {"Of the true region": span(proved.true_share, ".1%"), "Outside it": span(proved.outside, ".0f")}
        if suite == "chains":
            row["Cores"] = str(group.cores.max())
            if len(proved):
                row["Network alone"] = "yes" if proved.pure_network.all() else "no"
            row["Stopped at"] = "".join(group.note[~group.done].dropna().head(1))
        rows.append(row)
    return markdown(rows)


TABLES: dict[str, Callable[[pd.DataFrame], str]] = {
    "verify": lambda runs: beside(runs, "dreal", "dReal"),
    "loop": lambda runs: beside(runs, "published", "Published"),
    "fossil": lambda runs: beside(runs, "fossil", "Fossil"),
    "safety": lambda runs: beside(runs, "fossil", "Fossil", slowest=True),
    "safety_models": lambda runs: beside(runs, "fossil", "Fossil", slowest=True),
    "confirm": confirmations,
}


def section(suite: str, runs: pd.DataFrame) -> str:
    seeds = runs.groupby(["tool", "case"], sort=False).size().groupby("tool", sort=False)
    counts = "; ".join(f"{tool} {span(sizes, 'd')}" for tool, sizes in seeds)
    machine = f"{', '.join(runs.processor.unique())}, load average {span(runs.load, '.1f')}"
    return f"{TABLES.get(suite, alone)(runs)}\n\nSeeds: {counts}. Measured on {machine}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", metavar="FOLDER")
    parser.add_argument("--into", type=Path, metavar="FILE", help="the page to rewrite; default: print the tables")
    args = parser.parse_args()
    try:
        sections = {suite: section(suite, runs) for suite, runs in read(args.folders).groupby("suite", sort=False)}
        page = args.into.read_text() if args.into else "".join(f"<!-- {s} --><!-- /{s} -->\n\n" for s in sections)
        for suite, text in sections.items():
            if not (old := re.search(f"<!-- {suite} -->(.*)<!-- /{suite} -->", page, re.DOTALL)):
                raise ValueError(f"{args.into}: has no place marked for the suite '{suite}'")
            page = f"{page[: old.start(1)]}\n{text}\n{page[old.end(1) :]}"
    except (OSError, ValueError) as error:
        parser.error(str(error))
    if args.into:
        args.into.write_text(page)
    else:
        print(page, end="")


if __name__ == "__main__":
    main()
