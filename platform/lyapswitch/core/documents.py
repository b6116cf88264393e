"""A document: a tree in which every single value is text, and remembers where it came from.

Whoever reads a value says what kind it must be, so no number is rounded on its way in.
"""

import difflib
import gc
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from lyapswitch.core.errors import InputError

MAX_BYTES = 50_000_000
MAX_VALUES = 200_000
MAX_ENTRIES = 2_100_000  # in long rows of single values, as in a matrix; they are counted apart
LONG_ROW = 32
MAX_NESTING = 20
MAX_NAME = 255
QUOTED = 60  # characters of the user's text that a message repeats
LIMITS = (
    f"the limit of {MAX_VALUES:,} values, {MAX_ENTRIES:,} entries of matrices, 50 MB of text or {MAX_NESTING} levels"
)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest known word, or else lists them.

    `x3` is no misspelling of `x2`, nor `safe` of `unsafe`, nor `p` of `pi`.
    """
    names, numbers = list(known), re.findall(r"\d+", word)
    misspelt = len(word) > 1 and f"un{word}" not in names
    alike = [name for name in names if misspelt and re.findall(r"\d+", name) == numbers]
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
        place = filter(None, [self.source, f"line {self.line}" if self.line else "", self.key])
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
def uncollected() -> Iterator[None]:
    """Pause the garbage collector, which would take most of the time that a large tree needs."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@uncollected()
def wrap(data: Any, source: str) -> Node:
    """The tree of Python values. A float means its shortest decimal: 0.1 is a tenth."""
    return Builder(source).build(data)


def _too_large(value: object) -> bool:
    return isinstance(value, int) and value.bit_length() > 2000


class Pairs(list[tuple[Any, Any]]):
    """The entries of a mapping as they were written, in which a key may come twice."""


@dataclass
class Builder:
    """Builds the tree under a budget, so that parts which are shared cannot unfold into a huge one."""

    source: str
    budget: int = MAX_VALUES
    entries: int = MAX_ENTRIES
    characters: int = MAX_BYTES

    def opened(self, data: Any) -> Any:
        """The top level of the data: `Pairs`, a list or a tuple, or a single value."""
        data = data.tolist() if hasattr(data, "tolist") else data
        return Pairs(data.items()) if isinstance(data, Mapping) else data

    def line_of(self, data: Any) -> int | None:
        return None

    def texts(self, items: Sequence[Any]) -> list[str] | None:
        """The text of each item, if all are plain single values."""
        plain = set(map(type, items)) <= {float, int, str}
        return list(map(str, items)) if plain and not any(map(_too_large, items)) else None

    def build(self, data: Any, key: str = "", line: int | None = None, depth: int = 0) -> Node:
        here = Node(None, self.source, key, line or self.line_of(data))
        self.budget -= 1
        if self.budget < 0 or self.characters < 0 or depth > MAX_NESTING:
            here.fail(f"unfolds past {LIMITS}")
        data = self.opened(data)
        if isinstance(data, Pairs):
            return Node(self._mapping(data, here, depth), self.source, key, here.line)
        if isinstance(data, list | tuple):
            return Node(self._list(data, here, depth), self.source, key, here.line)
        if _too_large(data):
            here.fail("the number is too large")
        text = "" if data is None else str(data)
        self.characters -= len(text)
        return Node(text or None, self.source, key, here.line, None if isinstance(data, str | int | float) else data)

    def _list(self, items: Sequence[Any], here: Node, depth: int) -> list[Node]:
        """A long row of a matrix is built at once, and counted apart."""
        texts = self.texts(items) if len(items) > LONG_ROW else None
        if texts is None or any("(" in text for text in texts):
            return [self.build(item, f"{here.key}[{i}]", None, depth + 1) for i, item in enumerate(items, 1)]
        self.entries -= len(texts)
        self.characters -= sum(map(len, texts))
        if min(self.entries, self.characters) < 0:
            here.fail(f"unfolds past {LIMITS}")
        return [
            Node(text or None, self.source, f"{here.key}[{i}]", self.line_of(item))
            for i, (item, text) in enumerate(zip(items, texts, strict=True), 1)
        ]

    def _mapping(self, pairs: Pairs, here: Node, depth: int) -> dict[str, Node]:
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
