"""Parquet tables whose columns are documented and whose version and checksum are checked on reading."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from lyapswitch.core.errors import InputError
from lyapswitch.core.versions import Migrations, migrate
from lyapswitch.results.folder import Folder

NAME_KEY, VERSION_KEY = b"lyapswitch.table", b"lyapswitch.version"
# Parquet's own checksums, which any reader can test, cover the pages but not their headers or the footer. This one is
# of the whole file, with zeros in its own place.
CHECKSUM_KEY, _BLANK = b"lyapswitch.sha256", b"0" * 64


class DamagedError(InputError):
    """A table's file is missing, or is not as it was written. A caller that can make it again should."""


class Column(NamedTuple):
    name: str
    type: pa.DataType
    meaning: str


@dataclass(frozen=True)
class Table:
    """The schema of `<name>.parquet`.

    Whenever a column is added or changes its name, type or meaning, raise `version` and add to `migrations`.
    """

    name: str
    version: int
    columns: Sequence[Column]
    migrations: Migrations[pa.Table] = field(default_factory=dict)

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

    def to_bytes(self, data: pa.Table | Iterable[Mapping[str, Any]]) -> bytes:
        """The file that holds those rows, or a table from `from_rows`, `from_columns` or `read`."""
        table = data if isinstance(data, pa.Table) else self.from_rows(data)
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(sink, self.schema, compression="zstd", write_page_checksum=True) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata({CHECKSUM_KEY: _BLANK})
        content = sink.getvalue().to_pybytes()
        return _swapped(content, _BLANK, checksum(content).encode())

    def write(self, folder: Folder, data: pa.Table | Iterable[Mapping[str, Any]], file: str | None = None) -> None:
        """Write what `to_bytes` takes, whole or not at all."""
        folder.write_bytes(file or self.file, self.to_bytes(data))

    def read(self, folder: Folder, file: str | None = None) -> pa.Table:
        """The file's rows at today's version: call `to_pylist()` or `to_pandas()` on them.

        Raises:
            DamagedError: if the file is missing or damaged.
            InputError: if it holds another table, or a newer version of this one.
        """
        file = file or self.file
        source = folder / file
        try:
            content = folder.read_bytes(file)
        except FileNotFoundError:
            raise DamagedError(f"{source}: no such file") from None
        try:
            table, metadata = _parse(content)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise DamagedError(f"{source}: is damaged, and not a readable Parquet file: {error}") from None
        if metadata.get(NAME_KEY) != self.name.encode():
            raise InputError(f"{source}: is not a lyapswitch '{self.name}' table")
        found = metadata.get(VERSION_KEY, b"")[:20]
        table = migrate(table, int(found) if found.isdigit() else found, self.version, self.migrations, source)
        if not table.schema.equals(self.schema):
            raise InputError(f"{source}: its columns are not those of '{self.name}' version {int(found)}")
        return pa.table(table.columns, schema=self.schema)

    def markdown(self) -> str:
        """The columns as a table for the manual."""
        rows = [
            f"| `{name}` | {str(kind).replace('item: ', '').replace('<', ' of ').replace('>', '')} | {meaning} |"
            for name, kind, meaning in self.columns
        ]
        return "\n".join(["| Column | Type | Meaning |", "|---|---|---|", *rows])


def widened(rows: pa.Table, columns: Sequence[Column], **values: Any) -> pa.Table:
    """For a migration: the rows with those columns. A new one has its entry of `values` throughout, or is null."""
    return pa.table(
        {
            name: rows[name] if name in rows.column_names else pa.array([values.get(name)] * len(rows), kind)
            for name, kind, _ in columns
        }
    )


def _parse(content: bytes) -> tuple[pa.Table, dict[bytes, bytes]]:
    file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
    metadata = file.metadata.metadata or {}
    # A program that saves the table anew either drops the checksum or copies it into the Arrow schema.
    stated = None if CHECKSUM_KEY in (file.schema_arrow.metadata or {}) else metadata.get(CHECKSUM_KEY)
    if CHECKSUM_KEY in content and not metadata:
        raise ValueError("its metadata is lost")
    if stated and stated != checksum(_swapped(content, stated, _BLANK)).encode():
        raise ValueError("it fails its checksum")
    table = file.read()
    table.validate(full=True)
    return table, metadata


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _swapped(content: bytes, old: bytes, new: bytes) -> bytes:
    """With the last `old`, which is the footer's, replaced."""
    return new.join(content.rsplit(old, 1))
