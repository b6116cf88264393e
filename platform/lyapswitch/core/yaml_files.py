"""YAML as people type it. A certificate holds its problem as JSON, so `check` rests on none of this.

YAML's own typing would turn a mode called `on` into a boolean and `1e-3` into a string, and would round `0.1`.
So a file is only composed into a tree of texts.
"""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from lyapswitch.core.documents import (
    LIMITS,
    MAX_BYTES,
    MAX_ENTRIES,
    MAX_NESTING,
    MAX_VALUES,
    QUOTED,
    Builder,
    Node,
    Pairs,
    uncollected,
)
from lyapswitch.core.errors import InputError

_BINARY = {  # by their first bytes
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"\x93NUMPY": "a NumPy array",
    rb"PK\x03\x04": "a zip archive, as .npz, .pt, .slx and .xlsx files are",
    rb"\x08[\x03-\x1f][\x12\x3a]": "an ONNX network",
    rb"\x89HDF": "an HDF5 file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"PAR1\x15": "a Parquet table",
    rb"\x89PNG|\xff\xd8\xff|%PDF-": "a picture or a PDF",
}


@uncollected()
def read(path: str | Path) -> Node:
    """The YAML file at `path`."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    for pattern, kind in _BINARY.items():
        if re.match(pattern, content):
            raise InputError(f"{path}: is {kind}, not a problem. Write one in YAML; docs/models.md shows how")
    if content.lstrip().startswith(b"```"):
        raise InputError(f"{path}: begins with a Markdown code fence; remove the lines of ```")
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        depth = collections = 0
        for count, event in enumerate(yaml.parse(content, Loader=yaml.CBaseLoader)):
            collections += isinstance(event, yaml.CollectionStartEvent)
            if collections > MAX_VALUES or count > MAX_ENTRIES + 2 * MAX_VALUES:
                raise InputError(f"{path}: is past {LIMITS}")
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise InputError(f"{path}: is nested deeper than the limit of {MAX_NESTING} levels")
            if tag := getattr(event, "tag", None):  # YAML would drop the `!` of `when: ! x > 0` without a word
                Node(None, str(path), line=event.start_mark.line + 1 if event.start_mark else None).fail(
                    f"'{tag[:QUOTED]}' is a YAML tag, and none is read; remove it (to negate, reverse a comparison)"
                )
        root = yaml.compose(content, Loader=yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        cause = " ".join(filter(None, [error.problem, error.context]))
        Node(None, str(path), line=mark.line + 1 if mark else None).fail(
            f"not valid YAML: {cause}; use plain spaces, not tabs or no-break spaces, and quote a value with `:`"
        )
    except yaml.YAMLError as error:
        raise InputError(f"{path}: is not UTF-8 text ({str(error).splitlines()[0]}); save it as UTF-8") from None
    return _FileBuilder(str(path)).build(root)


def _rejoined(pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """Undo YAML's cuts at the commas of a call, as in `{u: sat(x, -1, 1)}`. A piece with no key may be cut off."""
    joined: list[tuple[Any, Any]] = []
    start, depth = 0, 0  # the entry in which a bracket was opened, and how many are open
    for key, value in pairs:
        if not isinstance(value, yaml.ScalarNode) or value.style:
            joined.append((key, value))
            depth = 0
            continue
        if key is not None or depth <= 0:
            start, depth = len(joined), 0
        joined.append((key, value))
        depth += value.value.count("(") - value.value.count(")")
        if depth == 0 and start < len(joined) - 1:
            pieces = [piece for _, piece in joined[start:]]
            gaps = [b.start_mark.index - a.end_mark.index for a, b in itertools.pairwise(pieces)]
            rest = [("," if gap == 1 else ", ") + piece.value for gap, piece in zip(gaps, pieces[1:], strict=True)]
            whole = yaml.ScalarNode(value.tag, pieces[0].value + "".join(rest), pieces[0].start_mark, value.end_mark)
            joined[start:] = [(joined[start][0], whole)]
    return joined


def _items(node: yaml.SequenceNode) -> list[Any]:
    if not node.flow_style or not any("(" in item.value for item in node.value):
        return node.value
    return [item for _, item in _rejoined([(None, item) for item in node.value])]


def _pairs(node: yaml.MappingNode) -> list[tuple[Any, Any]]:
    if not node.flow_style:
        return node.value
    pairs = _rejoined([(None, key) if value.value == "" else (key, value) for key, value in node.value])
    return [(value, None) if key is None else (key, value) for key, value in pairs]


class _FileBuilder(Builder):
    def opened(self, data: Any) -> Any:
        if isinstance(data, yaml.MappingNode):
            return Pairs(_pairs(data))
        if isinstance(data, yaml.SequenceNode):
            return _items(data)
        return None if data is None else data.value

    def line_of(self, data: Any) -> int | None:
        return None if data is None else data.start_mark.line + 1

    def texts(self, items: Sequence[Any]) -> list[str] | None:
        return [item.value for item in items] if set(map(type, items)) == {yaml.ScalarNode} else None
