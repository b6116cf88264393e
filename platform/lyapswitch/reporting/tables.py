"""A result as the rows of its Parquet tables."""

import json
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from lyapswitch.core.model.system import System
from lyapswitch.core.questions.checker import Counterexample
from lyapswitch.results.certification import COUNTEREXAMPLES, ROUNDS, SUMMARY
from lyapswitch.results.table import Table


def tables(
    answer: dict[str, Any], system: System, rounds: Sequence[object], counterexamples: Sequence[Counterexample]
) -> list[tuple[Table, pa.Table]]:
    """Each table with its schema. `answer` is what `Result.to_dict` returns."""
    summary = {key: value for key, value in answer.items() if key != "shares"}
    summary |= {"states": system.states, "ranges": list(system.parameters)}
    points = [vars(found) | {"parameters": list(found.parameters.values())} for found in counterexamples]
    rows = [(ROUNDS, list(map(vars, rounds))), (COUNTEREXAMPLES, points), (SUMMARY, [summary])]
    return [(table, _filled(table, data)) for table, data in rows]


def _filled(table: Table, rows: Sequence[dict[str, Any]]) -> pa.Table:
    """By way of JSON if it can be, since Arrow imports pandas to read Python's objects, which takes 0.2 s."""
    if not rows:
        return pa.Table.from_batches([], table.schema)
    try:
        text = "\n".join(json.dumps(row, allow_nan=False, default=lambda value: value.tolist()) for row in rows)
        options = arrow_json.ParseOptions(table.schema, unexpected_field_behavior="error")
        found = arrow_json.read_json(pa.BufferReader(text.encode()), arrow_json.ReadOptions(use_threads=False), options)
    except ValueError:  # such as an infinite volume
        return table.from_rows(rows)
    return pa.Table.from_arrays(found.columns, schema=table.schema)
