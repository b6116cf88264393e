"""Parquet tables whose columns are documented and whose version is checked on reading."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from lyapswitch.errors import InputError
from lyapswitch.results.folder import Folder

NAME_KEY, VERSION_KEY = b"lyapswitch.table", b"lyapswitch.version"


class Column(NamedTuple):
    name: str
    type: pa.DataType
    meaning: str


@dataclass(frozen=True)
class Table:
    """The schema of `<name>.parquet`. Raise `version` whenever a column changes its name, type or meaning."""

    name: str
    version: int
    columns: Sequence[Column]

    @property
    def file(self) -> str:
        return f"{self.name}.parquet"

    @cached_property
    def schema(self) -> pa.Schema:
        fields = [pa.field(name, kind, metadata={"meaning": meaning}) for name, kind, meaning in self.columns]
        return pa.schema(fields, metadata={NAME_KEY: self.name, VERSION_KEY: str(self.version)})

    def from_rows(self, rows: Iterable[Mapping[str, Any]]) -> pa.Table:
        """A value that a row leaves out is null."""
        rows = list(rows)
        return self.from_columns({name: [row.get(name) for row in rows] for name in set().union(*rows)})

    def from_columns(self, columns: Mapping[str, Any]) -> pa.Table:
        """Columns are lists or flat NumPy arrays of one length. A column that is left out is null."""
        if unknown := sorted(set(columns) - set(self.schema.names)):
            raise ValueError(f"the table '{self.name}' has no column {', '.join(unknown)}")
        nulls = [None] * max(map(len, columns.values()), default=0)
        return pa.table({name: columns.get(name, nulls) for name in self.schema.names}, self.schema)

    def write(self, folder: Folder, data: pa.Table | Iterable[Mapping[str, Any]], file: str | None = None) -> None:
        """Write rows, or a table from `from_rows`, `from_columns` or `read`, atomically."""
        table = data if isinstance(data, pa.Table) else self.from_rows(data)
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(sink, self.schema, compression="zstd") as writer:
            writer.write_table(table)
        folder.write_bytes(file or self.file, sink.getvalue().to_pybytes())

    def read(self, folder: Folder, file: str | None = None) -> pa.Table:
        """The file's rows: call `to_pylist()` or `to_pandas()` on them."""
        file = file or self.file
        try:
            table = pq.ParquetFile(pa.BufferReader(folder.read_bytes(file))).read()
        except FileNotFoundError:
            raise InputError(f"{folder / file}: no such file") from None
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{folder / file}: is not a readable Parquet file: {error}") from None
        metadata = table.schema.metadata or {}
        if metadata.get(NAME_KEY) != self.name.encode():
            raise InputError(f"{folder / file}: is not a lyapswitch '{self.name}' table")
        if (version := metadata.get(VERSION_KEY, b"?").decode(errors="replace")) != str(self.version):
            raise InputError(
                f"{folder / file}: has schema version {version}, and this lyapswitch reads version {self.version}; "
                "use the release that wrote it, or another folder"
            )
        if not table.schema.equals(self.schema):
            raise InputError(f"{folder / file}: its columns are not those of '{self.name}' version {self.version}")
        return table.replace_schema_metadata(self.schema.metadata)

    def markdown(self) -> str:
        """The columns as a table for the manual."""
        rows = [
            f"| `{name}` | {str(kind).replace('item: ', '').replace('<', ' of ').replace('>', '')} | {meaning} |"
            for name, kind, meaning in self.columns
        ]
        return "\n".join(["| Column | Type | Meaning |", "|---|---|---|", *rows])
