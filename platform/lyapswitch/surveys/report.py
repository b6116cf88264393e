"""The page about a survey's folder."""

from collections import Counter
from functools import partial
from typing import Any

from lyapswitch.checking.certificate import Certificate
from lyapswitch.checking.report import CHECK, REPLAY, UNCONFIRMED, proved_again
from lyapswitch.core.rounding import upward
from lyapswitch.falsification.witness import Witness
from lyapswitch.reporting.output import REPORT
from lyapswitch.reporting.page.render import drawn, render
from lyapswitch.reporting.pictures.verdicts import verdict_map
from lyapswitch.results.folder import Folder
from lyapswitch.results.survey import EVIDENCE, SURVEY, evidence_files
from lyapswitch.results.table import checksum

MOST_ROWS, MOST_SAMPLES = 2000, 6
Row = dict[str, Any]


def write_report(folder: Folder, timeout: float, version: str) -> bool:
    """Write `report.html` into the folder, and return whether every certificate and witness is as it was written.

    Raises:
        InputError: if the survey's table is missing or damaged.
    """
    rows = SURVEY.read(folder).to_pylist()
    files = evidence_files(folder)
    samples: dict[tuple[str, str], Row] = {}
    for row in rows:
        row["place"] = ", ".join(
            f"{name}\xa0=\xa0{x:.10g}" for name, x in zip(row["parameters"], row["values"], strict=True)
        )
        if row["verdict"] not in EVIDENCE:
            continue
        if row["file"] not in files or row["sha256"] not in (None, checksum(folder.read_bytes(row["file"]))):
            row["verdict"] = UNCONFIRMED
        elif (key := (row["problem"], row["verdict"])) not in samples and len(samples) < MOST_SAMPLES:
            samples[key] = _sample(folder, row, timeout)
            row["verdict"] = samples[key]["verdict"]
    counts, names = Counter(row["verdict"] for row in rows), list(dict.fromkeys(row["problem"] for row in rows))
    page = render(
        "survey.html",
        title=f"Survey of {names[0] if len(names) == 1 else f'{len(names)} problems'}",
        version=version,
        total=len(rows),
        counts=counts.most_common(),
        damaged=counts[UNCONFIRMED],
        pictures=drawn(partial(verdict_map, rows)) if any(row["parameters"] for row in rows) else [],
        rows=[row | {"words": _words(row)} for row in rows[:MOST_ROWS]],
        samples=[sample for sample in samples.values() if not sample["doubts"]],
        commands=[CHECK.format("FILE"), REPLAY.format("FILE")],
    )
    folder.write_bytes(REPORT, page.encode(errors="replace"))
    return not counts[UNCONFIRMED]


def _sample(folder: Folder, row: Row, timeout: float) -> Row:
    """One point in full."""
    file, certified = str(folder / row["file"]), row["verdict"] == "certified"
    certificate, witness = (Certificate.load(file), None) if certified else (None, Witness.load(file))
    place = f" at {row['place']}" if row["place"] else ""
    return proved_again(certificate, witness, timeout) | {"title": f"{row['problem']}{place}: {row['verdict']}"}


def _words(row: Row) -> str:
    if row["verdict"] != "certified":
        return "" if row["verdict"] == UNCONFIRMED else row["witness"] or row["reason"] or ""
    parts = [] if row["question"] == "stability" else [row["question"]]
    if row["bound"] is not None:
        parts.append(f"ends up within {upward(row['bound'])}" if row["bound"] else "converges")
    if row["time_bound"] is not None:
        parts.append(f"arrives within {upward(row['time_bound'])}")
    if row["dwell"]:
        parts.append(f"with a dwell time of about {row['dwell']:.6g}")
    if row["share"] is not None:
        parts.append(f"from about {100 * row['share']:.3g}% of the domain")
    return ", ".join(parts).capitalize() + "."
