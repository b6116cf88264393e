"""Which pairs of states a picture shows."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from lyapswitch.core.documents import suggestion
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.parser import normal
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.reporting.pictures.shapes import slice_point


def default_planes(system: System) -> list[list[int]]:
    """Pairs that hold every state: each position with its velocity, and then the others in order."""
    if system.n <= 2:
        return [list(range(system.n))]
    pairs, left = [], dict.fromkeys(range(system.n))
    for position, velocity in _velocities(system).items():
        if position in left and velocity in left:
            pairs.append([position, velocity])
            del left[position], left[velocity]
    rest = list(left)
    pairs += [rest[k : k + 2] for k in range(0, len(rest), 2)]
    return sorted((pair if len(pair) == 2 else [pair[0] - 1 if pair[0] else 1, *pair] for pair in pairs), key=max)


def _velocities(system: System) -> dict[int, int]:
    """For each state whose linearised rate of change is a multiple of one other state in every mode, that state."""
    steps = np.diag(1e-5 * system.domain.scale)
    points = system.points(slice_point(system) + np.vstack([steps, -steps]))
    reads = np.zeros((system.n, system.n), bool)
    for mode in list(system.modes.values())[:8]:
        ahead, behind = np.split(Tape(mode.field)(points), 2)
        changes = np.abs(np.nan_to_num(ahead - behind - 2 * system.discrete * steps)).T
        reads |= changes > 1e-4 * changes.max(axis=1, keepdims=True)
    return {i: int(row.argmax()) for i, row in enumerate(reads) if row.sum() == 1 and not row[i]}


def chosen_planes(system: System, states: Any) -> list[list[int]]:
    """The user's pair, or list of pairs, of names or indices. Raises InputError for anything else."""
    groups = list(states) if _is_group(states) else [states]
    pairs = [list(group) for group in groups] if groups and all(map(_is_group, groups)) else [groups]
    planes = [[_index(system, state) for state in pair] for pair in pairs]
    if any(len(set(plane)) != len(plane) or len(plane) != min(2, system.n) for plane in planes):
        raise InputError(f"states must be two different states, or a list of such pairs, not {states!r}")
    return planes


def _is_group(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _index(system: System, state: Any) -> int:
    if isinstance(state, numbers.Integral) and -system.n <= int(state) < system.n:
        return int(state) % system.n
    if (name := normal(str(state))) not in system.states:
        raise InputError(f"unknown state '{name}'; {suggestion(name, system.states)}")
    return system.states.index(name)
