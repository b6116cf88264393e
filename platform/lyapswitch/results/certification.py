"""The tables that a certification leaves."""

import pyarrow as pa

from lyapswitch.results.table import Column, Table, widened

ROUNDS = Table(
    "rounds",
    1,
    [
        Column("round", pa.int64(), "its number, from 1"),
        Column("stage", pa.string(), "what was to be proved"),
        Column("candidate", pa.string(), "the kind and number of functions"),
        Column(
            "outcome",
            pa.string(),
            "`proved`, `violated`, `undecided`, `no candidate`, `solver failed` or `out of time`",
        ),
        Column("learn_seconds", pa.float64(), "time since the last round, outside the verifier"),
        Column("verify_seconds", pa.float64(), "time in the verifier"),
        Column("boxes", pa.int64(), "boxes that the verifier looked at"),
        Column("counterexamples", pa.int64(), "points that it returned"),
    ],
)

COUNTEREXAMPLES = Table(
    "counterexamples",
    1,
    [
        Column("round", pa.int64(), "the round that found it"),
        Column("condition", pa.string(), "the condition that failed"),
        Column("mode", pa.string(), "the mode; the first of them where several share a function"),
        Column("target", pa.string(), "the mode switched to, for a switch"),
        Column("point", pa.list_(pa.float64()), "the state, in the order of the summary's `states`"),
        Column("parameters", pa.list_(pa.float64()), "the parameters, in the order of the summary's `ranges`"),
        Column("confirmed", pa.bool_(), "false where the verifier could neither prove nor refute the condition"),
    ],
)

SUMMARY: Table = Table(
    "summary",
    2,
    [
        Column("problem", pa.string(), "its name"),
        Column(
            "question",
            pa.string(),
            "what was asked: one or more of `safety`, `reach`, `remain` and `stability`, joined by `+`",
        ),
        Column("verdict", pa.string(), "`certified`, `refuted` or `undecided`"),
        Column("seconds", pa.float64(), "time to solve, without start-up and writing"),
        Column("bound", pa.float64(), "the certificate's bound; 0 for convergence"),
        Column("time_bound", pa.float64(), "with a `target`, the proved bound on the time, or the steps, to reach it"),
        Column("share", pa.float64(), "the region's share of the domain, in the mode where it is least"),
        Column("volume", pa.float64(), "an estimate of the region's volume"),
        Column("dwell", pa.float64(), "the dwell time that the certificate assumes"),
        Column("candidate", pa.string(), "the kind and number of the certificate's functions"),
        Column("witness", pa.string(), "the witness, in words"),
        Column("reason", pa.string(), "why the verdict is not better, and what to try"),
        Column("rounds", pa.int64(), "how many there were"),
        Column("boxes", pa.int64(), "boxes that the verifier looked at"),
        Column("states", pa.list_(pa.string()), "the states' names"),
        Column("ranges", pa.list_(pa.string()), "the names of the parameters with a range"),
    ],
    {1: lambda rows: widened(rows, SUMMARY.columns, question="stability")},
)
