"""Compiled entry points, cached on disk, and the compiled functions that they call."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import caching, codegen, compiler, event
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

from lyapswitch.core.errors import say

CORE = Path(__file__).parents[1]
SOURCES = (
    "arithmetic/elementary.py",
    "arithmetic/kernels.py",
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
            say(f"compiling the verifier for this machine ({how}; about 15 s)")

    def on_end(self, happening: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())


class _QuickCache(caching.FunctionCache):
    """Loads without setting up Numba's compiler and its allocator, which would take a third of a small `check`."""

    def load_overload(self, signature: Any, target: Any) -> Any:
        target.refresh = lambda: None
        try:
            return super().load_overload(signature, target)
        finally:
            del target.refresh


def kernel(make: Callable[[int], Callable[..., Any]], allocates: bool = False) -> Callable[..., Any]:
    """Compile `make(digest)`, a function that mentions `digest`, as a cached entry point that makes no array."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": allocates}
    entry: Any = numba.njit(**options)(make(int(DIGEST, 16)))
    try:
        entry.enable_caching()
        if not allocates:
            entry._cache = _QuickCache(entry.py_func)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written to
        _Announcer.cached = False
    return entry


def allocating_kernel(make: Callable[[int], Callable[..., Any]]) -> Callable[..., Any]:
    """A `kernel` that may make arrays, and so counts the references to all of them."""
    return kernel(make, allocates=True)


class _Unbuilt(codegen.JITCodeLibrary):
    """Code that is only linked into its callers. Numba would optimise and assemble it again at each level of calls."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def compiled(function: Any, inline: bool = False) -> Any:
    """Let compiled code call the function, with positional arguments. It makes no array."""

    @functools.cache
    def build(*kinds: Any) -> Any:
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.nrt, flags.error_model = False, "numpy"
        target = cpu_target.target_context
        library = _Unbuilt(target.codegen(), function.__name__)
        built = compiler.compile_extra(cpu_target.typing_context, target, function, kinds, None, flags, {}, library)
        # Under Numba's own flag for inlining, each `min` and `max` would be compiled once more.
        library.get_function(built.fndesc.mangled_name).add_function_attribute("alwaysinline" if inline else "noinline")
        return built

    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        built = build(*signature.args)
        context.add_linking_libs([built.library])
        return context.call_internal(builder, built.fndesc, signature, args)

    type_callable(function)(lambda context: functools.wraps(function)(lambda *kinds: build(*kinds).signature))
    lower_builtin(function, types.VarArg(types.Any))(call)
    return function


def inlined(function: Any) -> Any:
    """As `compiled`, and its code takes the place of each call."""
    return compiled(function, inline=True)
