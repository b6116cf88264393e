"""Norms as JSON values, and back."""

import re
from fractions import Fraction
from typing import Any

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.functions.storage import stored_array
from lyapswitch.core.rates.norms import Combination, Ellipsoids, Norms, Polytopes

_FRACTION = re.compile(r"-?[0-9]{1,4000}(/[1-9][0-9]{0,3999})?")


def _parts(array: np.ndarray) -> list[Any]:
    return [array.real.tolist(), array.imag.tolist()] if np.iscomplexobj(array) else [array.tolist()]


def _joined(value: Any, name: str, *shape: int | None) -> np.ndarray:
    parts = stored_array(value, name, None, *shape)
    if len(parts) > 2:
        raise InputError(f"'{name}' must be a real part, and an imaginary part if there is one")
    return parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]


def encode(norms: Norms) -> dict[str, Any]:
    if isinstance(norms, Ellipsoids):
        return {"kind": "ellipsoids", "factors": [factor.tolist() for factor in norms.factors]}
    images = [{"indices": indices.tolist(), "weights": _parts(weights)} for indices, weights in norms.combinations]
    return {"kind": "polytopes", "vertices": list(map(_parts, norms.vertices)), "images": images}


def decode(data: Any, count: int, ends: list[tuple[int, int]]) -> Norms:
    """The norms of a graph with that many nodes, whose arcs have those ends. Raises InputError if they do not fit."""
    match data:
        case {"kind": "ellipsoids", "factors": stored}:
            size = stored_array(stored, "factors", count, None, None).shape[1]
            return Ellipsoids(list(stored_array(stored, "factors", count, size, size)))
        case {"kind": "polytopes", "vertices": list(stored), "images": list(images)}:
            if len(stored) != count or len(images) != len(ends):
                raise InputError(f"a polytope needs 'vertices' for {count} nodes and 'images' for {len(ends)} arcs")
            size = _joined(stored[0], "vertices", None, None).shape[1]
            vertices = [_joined(rows, "vertices", None, size) for rows in stored]
            if min(map(len, vertices)) < size:
                raise InputError("the first 'vertices' of each node must be a basis")
            sizes = [(len(vertices[source]), len(vertices[target])) for source, target in ends]
            return Polytopes(vertices, [_combination(image, *pair) for image, pair in zip(images, sizes, strict=True)])
    raise InputError("each of 'norms' must be polytopes or ellipsoids, with all its parts")


def _combination(data: Any, rows: int, choices: int) -> Combination:
    indices = stored_array(data.get("indices") if isinstance(data, dict) else None, "indices", rows, None)
    if (indices % 1).any() or indices.min() < 0 or indices.max() >= 2 * choices:
        raise InputError("'indices' must be those of vertices, or of their conjugates")
    return Combination(indices.astype(int), _joined(data.get("weights"), "weights", *indices.shape))


def decode_basis(data: Any, n: int) -> list[list[Fraction]]:
    square = isinstance(data, list) and len(data) == n and all(isinstance(row, list) and len(row) == n for row in data)
    if not square or not all(isinstance(entry, str) and _FRACTION.fullmatch(entry) for row in data for entry in row):
        raise InputError(f"'basis' must be {n} rows of {n} fractions, each as text")
    return [list(map(Fraction, row)) for row in data]
