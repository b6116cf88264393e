"""Learned functions as JSON values, and back. A double's shortest decimal reads back as the same double."""

import pkgutil
from typing import Any

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.functions.function import Function

MAX_WEIGHTS = 250_000
KINDS = {  # each with its class, which loads only for a file that has such a function, and the keys that it needs
    "quadratic": ("polynomial:Quadratic", {"weights"}),
    "polynomial": ("polynomial:Polynomial", {"basis", "powers", "flow", "weights"}),
    "network": ("network:Network", {"weights", "biases"}),
    "maximum": ("maximum:Maximum", {"weights"}),
    "expression": ("symbolic:Symbolic", {"nodes"}),
    "offset": ("offset:Offset", {"inner", "centre", "constant"}),
}


def encode(function: Function) -> dict[str, Any]:
    return function.encode()


def decode(data: Any, n: int, offsets: bool = False) -> Function:
    """The function over `n` states. It vanishes at the origin, unless `offsets` allows one that need not."""
    kind = str(data.get("kind")) if isinstance(data, dict) else ""
    if kind not in KINDS or kind == ("maximum" if offsets else "offset") or not data.keys() >= KINDS[kind][1]:
        raise InputError("a function must be a quadratic, a polynomial, an expression or a network, with all its parts")
    return pkgutil.resolve_name(f"{__package__}.{KINDS[kind][0]}").decode(data, n)


def stored_array(value: Any, name: str, *shape: int | None) -> np.ndarray:
    """A finite array of that shape, in which None is any length."""
    try:
        array = np.array(value)
    except ValueError, OverflowError:
        array = np.array(None)
    fits = array.ndim == len(shape) and all(want in (None, has) for want, has in zip(shape, array.shape, strict=True))
    if not (fits and array.size and array.dtype.kind in "if" and np.isfinite(array).all()):
        raise InputError(f"'{name}' must be finite numbers, in the shape {shape}")
    return array.astype(float)
