"""The allowed switching as a graph, whose arcs carry matrices with the claimed growth divided out.

Guards, `where` and an average dwell time are left out, which only adds motions. If no arc lengthens a vector, from the
norm of its source to that of its target, then no motion outgrows the claim.
"""

import functools
import math
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.graph import ZERO, Vector, dot, substitute
from lyapswitch.core.model.system import Stay, Switch, System
from lyapswitch.core.rates.matrices import Matrix, NotLinearError, ball, balls, corners, doubles, identity, linear_part

MOST_PIECES = 4096  # of one stay


class Arc(NamedTuple):
    """y ↦ matrix·y, from one node to another; or, if it is a `flow`, dy/dt = matrix·y at one node."""

    source: int
    target: int
    matrix: arb_mat
    flow: bool = False


class Step(NamedTuple):
    """A step in discrete time, after the switch of that index if there is one. An end is a mode and its stay so far."""

    source: tuple[str, int]
    target: tuple[str, int]
    switch: int | None


def steps(system: System, limits: Callable[[str], Stay]) -> list[Step]:
    """Every step that the switches and those limits on each stay allow. A stay is counted as far as it matters."""
    found = []
    for mode in system.modes:
        least, most = (end and max(1, math.ceil(end.data[0])) for end in limits(mode))
        last, exits = most or least or 1, [(i, s.target) for i, s in enumerate(system.switches) if s.source == mode]
        for age in range(1, last + 1):
            if age != most:
                found.append(Step((mode, age), (mode, min(age + 1, last)), None))
            if age >= (least or 1):
                found += [Step((mode, age), (target, 1), i) for i, target in exits]
    return found


def step_images(system: System, mode: str, switch: int | None) -> list[Vector]:
    """Images whose convex hull holds where a step of the mode lands, after that switch's reset.

    A sign that both read is read at two points, and may take two values. Each corner of the reset then has an image.
    """
    field = system.modes[mode].field
    resets = [() if switch is None else system.switches[switch].reset or ()]
    if set(system.signs_in(field)) & set(system.signs_in(resets[0])):
        resets = [tuple(dot(row, system.y) for row in matrix) for matrix in corners(system, resets[0])]
    return [tuple(substitute(field, dict(enumerate(reset)))) for reset in resets]


class Graph:
    """The graph of a linear system in the coordinates z = basis⁻¹·y. Use it at one precision of the ball arithmetic.

    Attributes:
        count: the number of nodes.
        nodes: the node of each mode in continuous time, and of each end of a `Step` in discrete time.
        flowing: the modes whose stays are flows. Those of the others are cut into pieces.

    Raises:
        NotLinearError: if a field or a reset is not linear.
        ZeroDivisionError: if the basis is not shown to be invertible.
    """

    def __init__(self, system: System, basis: arb_mat) -> None:
        self.system, self.basis, self.inverse = system, basis, basis.inv()
        self._changed = functools.cache(self._change)
        self.flowing: set[str] = set()
        self._steps: dict[tuple[int, int, Matrix], None] = {}
        self.nodes = self._discrete_nodes() if system.discrete else self._continuous_nodes()
        self.count = max(self.nodes.values()) + 1
        for image in (*(mode.field for mode in system.modes.values()), *(s.reset for s in system.switches if s.reset)):
            corners(system, image)

    def _change(self, matrix: Matrix) -> arb_mat:
        check_time()
        return self.inverse * balls(matrix) * self.basis

    def _discrete_nodes(self) -> dict[Hashable, int]:
        """Ends from which the same steps lead to the same places are one node, as all are under arbitrary switching."""
        system, ways = self.system, dict[Hashable, dict[tuple[Hashable, Vector], None]]()
        for source, target, switch in steps(system, system.stay):
            ways.setdefault(target, {})
            images = step_images(system, target[0], switch)
            ways.setdefault(source, {}).update(dict.fromkeys((target, image) for image in images))
        numbers: dict[frozenset[object], int] = {}
        nodes = {end: numbers.setdefault(frozenset(onward), len(numbers)) for end, onward in ways.items()}
        for end, onward in ways.items():
            self._steps |= {(nodes[end], nodes[to], m): None for to, image in onward for m in corners(system, image)}
        return nodes or {None: 0}

    def _continuous_nodes(self) -> dict[Hashable, int]:
        """Modes that can switch back and forth in no time and with no reset are one node, at which they all flow.

        A mode whose matrix varies flows too, whatever its dwell times.
        """
        system = self.system
        varying = {name for name, mode in system.modes.items() if len(corners(system, mode.field)) > 1}
        brief = [name for name in system.modes if name in varying or system.stay(name)[0] is ZERO]
        reach = {name: set[str]() for name in system.modes}
        for switch in system.switches:
            if switch.target in brief and not self._jumps(switch):
                reach[switch.source].add(switch.target)
        for via in brief:
            for onward in reach.values():
                onward |= reach[via] if via in onward else set()
        groups = {a: frozenset({a} | {b for b in reach[a] if a in reach[b]}) for a in system.modes}
        self.flowing = varying | {name for name in brief if name in reach[name]}
        numbers: dict[frozenset[str], int] = {}
        return {name: numbers.setdefault(group, len(numbers)) for name, group in groups.items()}

    def _jumps(self, switch: Switch) -> bool:
        return bool(switch.reset) and linear_part(self.system, switch.reset) != linear_part(self.system, self.system.y)

    def arcs(self, rate: float, piece: float) -> list[Arc]:
        """The arcs for the claim that the growth rate is at most `rate`, with stays cut into pieces of that length."""
        if self.system.discrete:
            return [Arc(source, target, self._changed(matrix) / arb(rate)) for source, target, matrix in self._steps]
        system, one, arcs = self.system, identity(self.system.n), []
        for name, mode in system.modes.items():
            node, fields = self.nodes[name], [self._changed(m) - one * rate for m in corners(system, mode.field)]
            arriving = [switch for switch in system.switches if switch.target == name]
            entries = dict.fromkeys((self.nodes[s.source], s.reset if self._jumps(s) else None) for s in arriving)
            if name in self.flowing:
                arcs += [Arc(node, node, field, flow=True) for field in fields]
                entries.pop((node, None), None)
                stays = [one]
            else:
                least, most = system.stay(name)
                if most is None:
                    arcs.append(Arc(node, node, (fields[0] * piece).exp()))
                length = arb(piece) if most is None else ball(most - least)
                stays = list(_control_points(fields[0], ball(least), length, piece)) if entries else []
            for source, reset in entries:
                jumps = [self._changed(matrix) for matrix in corners(system, reset)] if reset else [one]
                arcs += [Arc(source, node, matrix * jump) for matrix in stays for jump in jumps]
        return arcs


def _flows_within(field: arb_mat, width: arb) -> arb_mat:
    """Balls that hold exp(t·field) for t from 0 to `width`. Doubling a short time keeps a stiff field's balls small."""
    n, size = field.nrows(), np.linalg.norm(doubles(field * width)[0], 1)
    doublings = max(0, math.frexp(size)[1])
    short = width / 2**doublings
    hull = (field * (short * arb(0.5, 0.5))).exp()
    for k in range(doublings):
        later = (field * (short * 2**k)).exp() * hull
        hull = arb_mat(n, n, [a.union(b) for a, b in zip(hull.entries(), later.entries(), strict=True)])
    return hull


def _control_points(field: arb_mat, start: arb, length: arb, piece: float) -> Iterator[arb_mat]:
    """Matrices whose convex hull holds exp(t·field) for t from `start` to `start + length`.

    Each piece is its cubic Hermite interpolant, in Bernstein's form. The two inner points carry the remainder.
    """
    ratio = float(length.mid()) / piece
    if not 0 <= ratio <= MOST_PIECES:
        raise NotLinearError(f"a stay would be cut into more than {MOST_PIECES} pieces")
    count = 0 if length.is_zero() else max(1, round(ratio))
    yield (left := (field * start).exp())
    width = length / max(count, 1)
    advance, slope = (field * width).exp(), field * (width / 3)
    fourth, remainder = field**4, _flows_within(field, width) * (width**4 / 288 * arb(0.5, 0.5))
    for _ in range(count):
        check_time()
        right, error = advance * left, remainder * (fourth * left)
        yield from (left + slope * left + error, right - slope * right + error, right)
        left = right
