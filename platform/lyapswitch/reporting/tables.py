"""A result as the rows of its Parquet tables."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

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
    return [(schema, schema.from_rows(data)) for schema, data in rows]
