"""A query outside this process: as data for an actor, and as a digest that names its content."""

import hashlib
import pickle
from functools import cache
from pathlib import Path

import numpy as np

from lyapswitch.core.arithmetic.kernels import CORE, DIGEST
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import FlatNode, Op, flatten, unflatten
from lyapswitch.core.proof.coverage import Query


@cache
def code_digest() -> str:
    """Names the code whose word is taken for a proof: the kernels, the engines, and this module."""
    names = ("proof/coverage.py", "proof/native.py", "../backends/dreal.py", "../backends/dreal_terms.py")
    sources = b"".join(path.read_bytes() for path in (Path(__file__), *(CORE / name for name in names)))
    return hashlib.sha256(DIGEST.encode() + sources).hexdigest()[:16]


def _flatten(query: Query) -> tuple[list[FlatNode], list[int]]:
    """One graph for the quantity and the atoms, so that a network that they share is still evaluated once."""
    return flatten([query.quantity, *(atom.expr for atom in query.atoms)])


def pack(query: Query) -> bytes:
    relations = [atom.relation for atom in query.atoms]
    return pickle.dumps((*_flatten(query), relations, query.boxes, query.polar, query.axes, query.variables))


def unpack(data: bytes) -> Query:
    rows, roots, relations, boxes, polar, axes, variables = pickle.loads(data)
    quantity, *sides = unflatten(rows, roots)
    query = Query(quantity, tuple(map(Atom, sides, relations, strict=True)), boxes, polar, axes)
    if query.variables != variables:  # the columns of the boxes would be misread
        raise RuntimeError("a query lost a variable on its way to an actor")
    return query


def digest(query: Query) -> str:
    """Equal for two queries only if they ask the same thing, to the last bit."""
    rows, roots = _flatten(query)
    relations = [atom.relation for atom in query.atoms]
    content = hashlib.sha256(repr((len(rows), roots, relations, query.polar, query.boxes.tolist())).encode())
    content.update(b"" if query.axes is None else query.axes.astype("<f8").tobytes())
    for op, args, data in rows:
        if op is Op.AFFINE:
            data = float(data[0]).hex(), np.asarray(data[1], "<f8").tobytes()
        elif op is Op.SUM:
            data = [f"{value.numerator:x}/{value.denominator:x}" for value in (data[0], *data[1])]
        elif op is Op.UNKNOWN:  # its row tells it from the others; its number differs from run to run
            data = None
        content.update(repr((int(op), args, data)).encode())
    return content.hexdigest()
