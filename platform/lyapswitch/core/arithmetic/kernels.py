"""Compiled entry points, cached on disk."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from lyapswitch.core.errors import say

CORE = Path(__file__).parents[1]
SOURCES = (
    "arithmetic/elementary.py",
    "arithmetic/simd.py",
    "expressions/graph.py",
    "expressions/operators.py",
    "taylor/adjoints.py",
    "taylor/bounds.py",
    "taylor/branching.py",
    "taylor/closing.py",
    "taylor/cutting.py",
    "taylor/models.py",
    "taylor/multipliers.py",
    "taylor/tape.py",
)

# Numba notices only changes to an entry point's own file. It does key its cache on what a function closes over, so each
# entry point closes over this digest, and no kernel outlives a change to the arithmetic beneath it.
DIGEST = hashlib.sha256(b"".join((CORE / name).read_bytes() for name in SOURCES)).hexdigest()[:15]


class _Announcer(event.Listener):
    """Says, once, why the first run is slow."""

    said, cached = False, True

    def on_start(self, happening: event.Event) -> None:
        if not self.said and happening.data["dispatcher"].py_func.__module__.startswith("lyapswitch.core.taylor"):
            self.said = True
            how = "once" if self.cached else "each time, until NUMBA_CACHE_DIR names a folder that can be written to"
            say(f"compiling the verifier for this machine ({how}; about 25 s)")

    def on_end(self, happening: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(make: Callable[[int], Callable[..., Any]]) -> Callable[..., Any]:
    """Compile `make(digest)`, a function that mentions `digest`, as a cached entry point."""
    entry = numba.njit(nogil=True, error_model="numpy")(make(int(DIGEST, 16)))
    try:
        entry.enable_caching()
    except RuntimeError:  # neither the package's folder nor the user's cache can be written to
        _Announcer.cached = False
    return entry
