"""The table that a survey leaves: a row for each problem at each point of the grid."""

import pyarrow as pa

from lyapswitch.results.certification import SUMMARY
from lyapswitch.results.table import Column, Table, widened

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
