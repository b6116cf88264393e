from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from lyapswitch.errors import InputError
from lyapswitch.results import Column, Folder, Table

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
        (replace(TABLE, version=3), "schema version 3"),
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
