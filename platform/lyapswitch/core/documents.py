"""YAML as people type it: every scalar stays text, and every value remembers where it came from.

YAML's own typing would turn a mode called `on` into a boolean and `1e-3` into a string, and would round `0.1`.
So the file is only composed into a tree, and whoever reads a value says what kind it must be.
"""

import difflib
import gc
import itertools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import yaml

from lyapswitch.core.errors import InputError

MAX_BYTES = 50_000_000
MAX_VALUES = 200_000
MAX_ENTRIES = 2_100_000  # in long rows of single values, as in a matrix; they are counted apart
LONG_ROW = 32
MAX_NESTING = 20
MAX_NAME = 255
QUOTED = 60  # characters of the user's text that a message repeats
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
_LIMITS = (
    f"the limit of {MAX_VALUES:,} values, {MAX_ENTRIES:,} entries of matrices, 50 MB of text or {MAX_NESTING} levels"
)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest known word, or else lists them. `x3` is no misspelling of `x2`."""
    names = list(known)
    alike = [name for name in names if re.findall(r"\d+", name) == re.findall(r"\d+", word)]
    close = [name for name in names if name.lower() == word.lower()] or difflib.get_close_matches(
        word[:QUOTED], alike, n=1
    )
    if close:
        return f"did you mean '{close[0]}'?"
    return "expected one of: " + ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")


def printable(name: object) -> str:
    """A name without control characters, or bytes of a file's name that are not text."""
    return "".join(filter(str.isprintable, str(name)[:MAX_NAME])) or "problem"


def user_path(path: str | os.PathLike[str]) -> Path:
    """The path with a leading `~` or `~user` expanded. Any other name that starts with `~` is a file's own."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for such a name)


@dataclass(frozen=True, slots=True)
class Node:
    """A text, a list or a mapping (None where nothing was written), with its place for error messages."""

    value: str | list[Node] | dict[str, Node] | None
    source: str
    key: str = ""
    line: int | None = None
    original: Any = field(default=None, compare=False, repr=False)  # the Python object that a text stands for

    def fail(self, cause: str) -> NoReturn:
        place = [self.source, *([f"line {self.line}"] if self.line else []), *([self.key] if self.key else [])]
        raise InputError(f"{', '.join(place)}: {cause}")

    def text(self) -> str:
        if not isinstance(self.value, str):
            fix = "write one, or remove the key" if self.value is None else "quote it if it holds `[`, `{` or `:`"
            self.fail(f"expected a single value, found {self._kind()}; {fix}")
        return self.value

    def choice(self, options: Collection[str]) -> str:
        if (word := self.text().strip().lower()) not in options:
            self.fail(f"unknown value '{self.text()}'; {suggestion(word, options)}")
        return word

    def items(self) -> list[Node]:
        if not isinstance(self.value, list):
            self.fail(f"expected a list such as [a, b], found {self._kind()}")
        return self.value

    def mapping(self, allowed: Collection[str] | None = None, required: Collection[str] = ()) -> dict[str, Node]:
        if not isinstance(self.value, dict):
            self.fail(f"expected `key: value` pairs (with a space after each colon), found {self._kind()}")
        for key, child in self.value.items():
            if child.value is None and key.count(")") > key.count("("):
                child.fail("a comma inside {...} ends the value; put quotes round an expression that holds one")
            if child.value is None and key[:1].isdigit():
                child.fail(f"'{key}' stands alone; if that is a decimal comma, write a point instead")
            if child.value is None and ":" in key:
                child.fail("put a space after the colon")
            if allowed is not None and key not in allowed:
                child.fail(f"unknown key '{key}'; {suggestion(key, allowed)}")
        for key in required:
            if key not in self.value:
                self.fail(f"'{key}' is missing")
        return self.value

    def plain(self) -> Any:
        """The same tree as strings, lists and dictionaries."""
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        return [child.plain() for child in self.value] if isinstance(self.value, list) else self.value

    def _kind(self) -> str:
        if isinstance(self.value, str):
            return f"'{self.value[:QUOTED]}'"
        return "nothing" if self.value is None else "a list" if isinstance(self.value, list) else "`key: value` pairs"


@contextmanager
def _uncollected() -> Iterator[None]:
    """Pause the garbage collector, which would take most of the time that a large tree needs."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_uncollected()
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
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        depth = collections = 0
        for count, event in enumerate(yaml.parse(content, Loader=yaml.CBaseLoader)):
            collections += isinstance(event, yaml.CollectionStartEvent)
            if collections > MAX_VALUES or count > MAX_ENTRIES + 2 * MAX_VALUES:
                raise InputError(f"{path}: is past {_LIMITS}")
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
    return _Builder(str(path)).build(root, "", None, 0)


@_uncollected()
def wrap(data: Any, source: str) -> Node:
    """The same tree from Python values. A float means its shortest decimal: 0.1 is a tenth."""
    return _Builder(source).build(data, "", None, 0)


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
    return [item for _, item in _rejoined([(None, item) for item in node.value])] if node.flow_style else node.value


def _pairs(node: yaml.MappingNode) -> list[tuple[Any, Any]]:
    if not node.flow_style:
        return node.value
    pairs = _rejoined([(None, key) if value.value == "" else (key, value) for key, value in node.value])
    return [(value, None) if key is None else (key, value) for key, value in pairs]


@dataclass
class _Builder:
    """Unfolds aliases under a budget, so that a small file cannot become a huge tree."""

    source: str
    budget: int = MAX_VALUES
    entries: int = MAX_ENTRIES
    characters: int = MAX_BYTES

    def build(self, data: Any, key: str, line: int | None, depth: int) -> Node:
        if isinstance(data, yaml.Node) and line is None:
            line = data.start_mark.line + 1
        here = Node(None, self.source, key, line)
        self.budget -= 1
        if self.budget < 0 or self.characters < 0 or depth > MAX_NESTING:
            here.fail(f"unfolds past {_LIMITS}")
        if hasattr(data, "tolist"):
            data = data.tolist()
        value: Any
        if isinstance(data, yaml.SequenceNode | list | tuple) and (row := self._row(data, here)):
            value = row
        elif isinstance(data, yaml.MappingNode | Mapping):
            value = self._mapping(data.items() if isinstance(data, Mapping) else _pairs(data), here, depth)
        elif isinstance(data, yaml.SequenceNode | list | tuple):
            children = _items(data) if isinstance(data, yaml.SequenceNode) else data
            value = [self.build(child, f"{key}[{i + 1}]", None, depth + 1) for i, child in enumerate(children)]
        elif isinstance(data, int) and data.bit_length() > 2000:
            here.fail("the number is too large")
        else:
            value = (data.value if isinstance(data, yaml.ScalarNode) else "" if data is None else str(data)) or None
            self.characters -= len(value or "")
        plain = isinstance(data, yaml.Node | Mapping | list | tuple | str | int | float)
        return Node(value, self.source, key, line, None if plain else data)

    def _row(self, data: Any, here: Node) -> list[Node] | None:
        """The items of a long list of plain values, built at once. None for any other list."""
        items = data.value if isinstance(data, yaml.SequenceNode) else data
        if len(items) <= LONG_ROW or not set(map(type, items)) <= {yaml.ScalarNode, float, int, str}:
            return None
        if any(type(item) is int and item.bit_length() > 2000 for item in items):
            return None
        from_file = isinstance(data, yaml.SequenceNode)
        texts = [item.value for item in items] if from_file else list(map(str, items))
        if any("(" in text for text in texts):  # YAML may have cut a call at its commas
            return None
        self.entries -= len(texts)
        self.characters -= sum(map(len, texts))
        if min(self.entries, self.characters) < 0:
            here.fail(f"unfolds past {_LIMITS}")
        return [
            Node(text or None, self.source, f"{here.key}[{i + 1}]", items[i].start_mark.line + 1 if from_file else None)
            for i, text in enumerate(texts)
        ]

    def _mapping(self, pairs: Iterable[tuple[Any, Any]], here: Node, depth: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for raw_name, raw_child in pairs:
            label = self.build(raw_name, here.key, None, depth + 1)
            name = label.text().strip()
            child = self.build(raw_child, f"{here.key}.{name[:QUOTED]}".lstrip("."), label.line, depth + 1)
            if name == "<<":
                for base in child.value if isinstance(child.value, list) else [child]:
                    merged = base.mapping() | merged
            elif name in own:
                child.fail(f"'{name}' is given twice; keep one")
            else:
                own[name] = child
        return merged | own
