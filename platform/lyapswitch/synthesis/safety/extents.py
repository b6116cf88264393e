"""A box round a set of states, read off its inequalities. It proves nothing."""

import numpy as np

from lyapswitch.core.expressions.formulas import Conjunction
from lyapswitch.core.expressions.planes import is_plane
from lyapswitch.core.model.lure import indices
from lyapswitch.core.model.sets import ClosedSet, as_box
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape

FEW = 8  # states, up to which Newton's steps find a set from anywhere in the domain


def box_round(system: System, case: Conjunction) -> np.ndarray:
    """From the atoms that bound one state, and those that seem to be ellipsoids along the axes."""
    box, axes = system.domain.box.copy(), np.eye(system.n)
    for expr, relation in case:
        states, tape = indices(expr.free), Tape([expr])
        middle, ahead, behind = (tape(sign * axes[states])[:, 0] for sign in (0, 1, -1))
        slope, bend = (ahead - behind) / 2, (ahead + behind) / 2 - middle
        if not is_plane(expr) and (bend > 0).all():
            reach = 1.01 * np.sqrt((np.sum(slope**2 / bend) / 4 - middle) / bend)
            ends = np.outer([-1, 1], reach) - slope / bend / 2
        elif is_plane(expr) and len(states) == 1:
            ends = np.where((np.outer([-1, 1], slope) > 0) | (relation == "=="), -middle / slope, np.nan)
        else:
            continue
        box[:, states] = np.fmax(box[0, states], ends[0]), np.fmin(box[1, states], ends[1])
    return box


def to_sample(system: System, case: Conjunction) -> ClosedSet:
    """The set, and in many states the box in which to look for it."""
    return ClosedSet(case, within=as_box(box_round(system, case)) if system.n > FEW else None)
