"""What a survey leaves: a row for each problem at each point of the grid, and its certificate or witness."""

import pyarrow as pa

from lyapswitch.results.certification import SUMMARY
from lyapswitch.results.folder import Folder
from lyapswitch.results.table import Column, Table, widened

EVIDENCE = {"certified": "certificates", "refuted": "witnesses"}  # the subfolder for each verdict's files
AS_IN_SUMMARY = tuple(name for name, *_ in SUMMARY.columns if name not in ("problem", "verdict", "states", "ranges"))

SURVEY: Table = Table(
    "survey",
    2,
    [
        Column("point", pa.string(), "a digest of the problem, the values and the settings"),
        Column("problem", pa.string(), "the problem's name"),
        Column("parameters", pa.list_(pa.string()), "the names of the parameters that vary"),
        Column("values", pa.list_(pa.float64()), "their values here"),
        Column(
            "verdict",
            pa.string(),
            "`certified`, `refuted`, `undecided`, `invalid` (these values make bad input) or `failed` (an error)",
        ),
        *(column for column in SUMMARY.columns if column.name in AS_IN_SUMMARY),
        Column("timeout", pa.float64(), "the time that the point was allowed"),
        Column("file", pa.string(), "the certificate or the witness, relative to the survey's folder"),
        Column("node", pa.string(), "the id of the Ray node that solved it; null for the driver"),
        Column("sha256", pa.string(), "the checksum of `file`"),
    ],
    {1: lambda rows: widened(rows, SURVEY.columns, question="stability")},
)


def evidence_files(folder: Folder) -> set[str]:
    """The certificates and witnesses in a survey's folder, named as in the column `file`."""
    return {f"{kind}/{name}" for kind in EVIDENCE.values() for name in (folder / kind).names()}
