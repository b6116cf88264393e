"""What long searches have proved so far, in a form that a checkpoint can hold."""

import base64
import hashlib
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from lyapswitch.core.proof.coverage import MAX_DEPTH, Search, weigh
from lyapswitch.core.taylor.branching import CELLS
from lyapswitch.distributed.portable import code_digest, digest

CAPACITY = 256  # searches; the least recently advanced is forgotten


class SearchMemory:
    """A saved search is taken up only for the same query, verifier and code, and only if no box is missing.

    `changed` is called whenever there is more to save. `restored` counts the searches taken up.
    """

    def __init__(self, changed: Callable[[], None] = lambda: None) -> None:
        self.restored = 0
        self._changed = changed
        self._saved: dict[str, Any] = {}
        self._live: dict[Search, str] = {}

    def load(self, saved: dict[str, Any]) -> None:
        """Take what `dump` returned in an earlier run."""
        self._saved = dict(saved)

    def dump(self) -> dict[str, Any]:
        live = {key: _encode(search) for search, key in self._live.items() if not search.findings}
        return dict([*self._saved.items(), *live.items()][-CAPACITY:])

    def restore(self, search: Search, verifier: str) -> None:
        """Bring a search that has not begun to where an earlier run left it, if one did."""
        if not self._saved or search.seen or search.closed:
            return
        key = _key(search, verifier)
        if key in self._saved and (state := _decode(self._saved.pop(key), search)):
            search.closed, search.pending, search.seen = state
            self._live[search] = key
            self.restored += 1

    def note(self, search: Search, verifier: str) -> None:
        """The search has advanced, and is worth saving."""
        self._live[search] = self._live.pop(search, "") or _key(search, verifier)
        if len(self._live) > CAPACITY:
            del self._live[next(iter(self._live))]
        self._changed()


def _key(search: Search, verifier: str) -> str:
    return hashlib.sha256(f"{code_digest()} {verifier} {digest(search.query)}".encode()).hexdigest()


def _encode(search: Search) -> dict[str, Any]:
    boxes = zlib.compress(search.undecided.astype("<f8").tobytes(), 1)
    return {"closed": f"{search.closed:x}", "boxes": base64.b64encode(boxes).decode(), "seen": search.seen}


def _decode(entry: Any, search: Search) -> tuple[int, np.ndarray, int] | None:
    try:
        closed, seen = int(entry["closed"], 16), int(entry["seen"])
        numbers = np.frombuffer(zlib.decompress(base64.b64decode(entry["boxes"])), "<f8").astype(float)
        boxes = numbers.reshape(-1, search.pending.shape[1])
    except KeyError, TypeError, ValueError, zlib.error:
        return None
    n, ends = len(search.query.variables), search.query.boxes[:, :, search.query.variables]
    low, high, labels = boxes[:, :n], boxes[:, n:-2], boxes[:, -2:]
    inside = (ends[:, 0].min(axis=0) <= low) & (low <= high) & (high <= ends[:, 1].max(axis=0))
    labelled = (labels == np.floor(labels)) & (labels >= 0) & (labels < (MAX_DEPTH, CELLS))
    exact = inside.all() and labelled.all() and closed >= 0 and closed + weigh(boxes) == search.whole
    return (closed, boxes, seen) if exact else None
