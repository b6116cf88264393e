from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lyapswitch.core.errors import InputError
from lyapswitch.results.folder import Folder
from lyapswitch.results.table import Column, DamagedError, Table

TABLE = Table(
    "things",
    2,
    [
        Column("name", pa.string(), "what it is called"),
        Column("count", pa.int64(), "how many"),
        Column("size", pa.float64(), "how large"),
        Column("good", pa.bool_(), "whether it works"),
        Column("matrix", pa.list_(pa.list_(pa.float32())), "its rows"),
        Column("tags", pa.list_(pa.string()), "its labels"),
    ],
)
ROWS = [
    {
        "name": "θ",
        "count": 2**60 + 1,
        "size": -np.inf,
        "good": True,
        "matrix": [[1, None], [], None],
        "tags": ["", "b"],
    },
    {},
    {"name": "", "count": -1, "size": 0.1, "good": False, "matrix": [], "tags": [None]},
]


@pytest.mark.parametrize("rows", [ROWS, ROWS * 7, []])
def test_rows_come_back_as_pyarrow_would_build_them(tmp_path, rows):
    TABLE.write(Folder(tmp_path), rows)
    assert TABLE.read(Folder(tmp_path)).equals(pa.Table.from_pylist(rows, TABLE.schema))


def test_numpy_columns():
    table = TABLE.from_columns({"size": np.arange(4)[::2], "matrix": np.arange(8).reshape(2, 2, 2).tolist()})
    assert table["size"].to_pylist() == [0, 2]
    assert table["matrix"].to_pylist() == [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]
    assert table["name"].null_count == 2


def test_an_unknown_column_is_not_dropped():
    with pytest.raises(ValueError, match="no column sise"):
        TABLE.from_rows([{"sise": 1}])


@pytest.mark.parametrize(
    ("writer", "message"),
    [
        (replace(TABLE, version=3), "version 3.*upgrade"),
        (replace(TABLE, name="others"), "not a lyapswitch 'things' table"),
        (replace(TABLE, columns=TABLE.columns[:2]), "its columns"),
    ],
)
def test_another_table_is_refused(tmp_path, writer, message):
    writer.write(Folder(tmp_path), [{"count": 1}], TABLE.file)
    with pytest.raises(InputError, match=message):
        TABLE.read(Folder(tmp_path))


def test_a_missing_or_broken_file_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        TABLE.read(Folder(tmp_path))
    (tmp_path / TABLE.file).write_text("hello")
    with pytest.raises(InputError, match="not a readable Parquet"):
        TABLE.read(Folder(tmp_path))


def test_an_earlier_version_is_migrated(tmp_path):
    replace(TABLE, version=1, columns=TABLE.columns[:-1]).write(Folder(tmp_path), [{"count": 1}])
    today = replace(TABLE, migrations={1: lambda rows: rows.append_column("tags", pa.array([["old"]]))})
    assert today.read(Folder(tmp_path)).equals(TABLE.from_rows([{"count": 1, "tags": ["old"]}]), check_metadata=True)


def test_no_flipped_bit_changes_the_data_unnoticed(tmp_path):
    good, rows = TABLE.to_bytes(ROWS), TABLE.from_rows(ROWS)
    for at in range(len(good)):
        (tmp_path / TABLE.file).write_bytes(good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :])
        with suppress(DamagedError):
            assert TABLE.read(Folder(tmp_path)).equals(rows), at


def test_other_readers_can_test_the_pages(tmp_path):
    content = bytearray(TABLE.to_bytes(ROWS))
    column = pq.read_metadata(pa.BufferReader(content)).row_group(0).column(1)
    content[column.data_page_offset - 1] ^= 1
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(pa.BufferReader(content), page_checksum_verification=True)


@pytest.mark.parametrize("read", [pq.read_table, lambda path: pq.ParquetFile(path).read()])
def test_a_table_that_another_program_saved_anew_is_not_called_damaged(tmp_path, read):
    TABLE.write(Folder(tmp_path), ROWS)
    pq.write_table(read(tmp_path / TABLE.file), tmp_path / TABLE.file)
    assert TABLE.read(Folder(tmp_path)).equals(TABLE.from_rows(ROWS))
