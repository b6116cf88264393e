"""The verifiers, by name."""

import functools

import numpy as np

from lyapswitch.arithmetic.tape import Tape
from lyapswitch.errors import InputError
from lyapswitch.expressions.graph import variable
from lyapswitch.obligations.queries import Query
from lyapswitch.search.native import NativeEngine
from lyapswitch.search.work import Engine, roots


def engine_class(verifier: str) -> type[Engine]:
    if verifier == "native":
        return NativeEngine
    if verifier == "dreal":
        from lyapswitch.search.dreal import DrealEngine

        return DrealEngine
    raise InputError(f"unknown verifier '{verifier}'; expected native or dreal")


@functools.cache
def warm_up(kind: type[Engine]) -> None:
    """Have the engine load or compile whatever it needs."""
    query = Query(variable(0) ** 2 - 2, (), np.array([[[0.0], [1.0]]]))
    kind(query).explore(roots(query), 1.0, 1)
    Tape([query.quantity])(query.boxes[0])
