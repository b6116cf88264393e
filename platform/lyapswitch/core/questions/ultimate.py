"""Ultimate bounds: a level set in which every motion ends up, and the box that holds it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.functions import storage
from lyapswitch.core.model.sets import Box, ClosedSet
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment, conditions_at
from lyapswitch.core.proof.conditions import Condition, Premise
from lyapswitch.core.proof.family import Family


class Refinement(NamedTuple):
    """Motions that end up in the box before this one also end up with this family's V ≤ 0, and so in `box`."""

    family: Family
    box: Box


def absorption(assignment: FunctionAssignment, level: Expr, where: ClosedSet) -> list[Condition]:
    """On the set, V decreases wherever it is at least the level, and no move takes it from there or below to above."""
    falling, staying = [], []
    for flow in assignment.flows:
        falling += conditions_at("decrease", flow, [where], [flow.rate])
    for move in assignment.moves:
        name = "decrease" if move.target is None else "switch"
        falling += conditions_at(name, move, [where], [move.landing, -move.present])
        staying += conditions_at("trap", move, [where], [move.landing], -level)
    conditions = [replace(condition, premises=(Premise((-condition.present,), level),)) for condition in falling]
    return list(dict.fromkeys(conditions + [condition.under(level) for condition in staying]))


def beyond(
    assignment: FunctionAssignment, level: Expr, where: ClosedSet, state: int, end: int, limit: float
) -> list[Condition]:
    """On the set, V is above the level wherever that state is at or past the limit: below it (end 0) or above (1)."""
    low, high = where.box(assignment.system)[:, : assignment.system.n].tolist()
    if limit <= low[state] if end == 0 else limit >= high[state]:
        return []
    (high if end == 0 else low)[state] = float(np.clip(limit, low[state], high[state]))
    far = [replace(where, within=(tuple(low), tuple(high)))]
    conditions = [c for site in assignment.sites for c in conditions_at("bound", site, far, [-site.present], level)]
    return list(dict.fromkeys(conditions))


def enclosure(assignment: FunctionAssignment, level: Expr, where: ClosedSet, box: Box) -> list[Condition]:
    """The part of the set with V at or below the level lies in the box."""
    ends = [(state, end, limit) for end in (0, 1) for state, limit in enumerate(box[end])]
    return [condition for end in ends for condition in beyond(assignment, level, where, *end)]


def decode_box(system: System, value: Any) -> Box:
    low, high = storage.stored_array(value, "box", 2, system.n).tolist()
    domain = system.domain.box
    if not ((domain[0] <= low) & (np.array(low) <= high) & (high <= domain[1])).all():
        raise InputError("'box' must hold a low and a high end for each state, in order and within the domain")
    return tuple(low), tuple(high)
