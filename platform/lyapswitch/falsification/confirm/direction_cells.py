"""Proving an escape in discrete time, for a system that is the same at every scale near x*.

The directions are cut into cells, on the faces of a cube. From the claim's cell, ball arithmetic finds every cell that
a run can reach if it switches only when it must, and the least factor by which each step stretches the state. The run
can always go on, and it grows without end if every path of some one length has a product of factors over 1.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from flint import arb

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.formulas import ALWAYS, NEVER, Formula, either, without
from lyapswitch.core.expressions.graph import Vector, number, substitute
from lyapswitch.core.taylor.tape import bounds
from lyapswitch.falsification.confirm import balls
from lyapswitch.falsification.confirm.tangent import Tangent, enabled
from lyapswitch.falsification.confirm.witness_data import Claim

CUTS = (8, 32, 128, 512, 2048)  # of each half of a side of the cube, in turn; powers of two, so that cells are exact
MAX_CELLS, MAX_LINKS, MAX_PATH = 30_000, 1_000_000, 3000


class Cell(NamedTuple):
    """States in `mode`, with `wait` steps to make before a switch, whose direction u has u[axis] = side.

    Each other entry of u lies between corner[i] and corner[i] + 1, over the number of cuts.
    """

    mode: str
    wait: int
    axis: int
    side: int
    corner: tuple[int, ...]


class Move(NamedTuple):
    condition: Formula
    target: str
    switched: bool
    image: Vector


def _moves(tangent: Tangent, name: str) -> list[Move]:
    """The mode's own step and then each switch with its target's step, if they are the same at every scale."""
    system, mode = tangent.system, tangent.system.modes[name]
    moves = [Move(tangent.near(mode.where), name, False, mode.field)]
    for switch in system.switches:
        if switch.source == name and system.dwell is not None and system.rests(switch.reset or ()):
            image = substitute(system.modes[switch.target].field, dict(enumerate(switch.reset or ())))
            moves.append(Move(tangent.near(enabled(system, switch)), switch.target, True, tuple(image)))
    return [move for move in moves if move.condition and tangent.scales([move.image], [move.condition])]


class _Graph:
    def __init__(self, tangent: Tangent) -> None:
        self.tangent, self.system = tangent, tangent.system
        self.moves = functools.cache(functools.partial(_moves, tangent))
        self.units = self.system.domain.scale.tolist()  # the cube is in these units
        self.wait = max(round(bounds(self.system.dwell)[1]) - 1, 0) if self.system.dwell else 0
        self.program = functools.cache(self._program)
        self.covers = functools.cache(lambda condition: without(ALWAYS, condition) == NEVER)

    def _program(self, parts: Vector, rescaled: bool) -> balls.Program:
        units = list(map(number, self.units))
        parts = tuple(part / unit for part, unit in zip(parts, units, strict=True)) if rescaled else parts
        return balls.Program(substitute(parts, {i: y * units[i] for i, y in enumerate(self.system.y)}))

    def _open(self, condition: Formula, box: list[arb]) -> Formula:
        """The condition on the box: only the atoms that are not settled there remain."""
        cases = []
        for case in condition:
            values = self.program(tuple(atom.expr for atom in case), False)(box)
            pairs = list(zip(case, values, strict=True))
            if not any(value > 0 or (atom.relation == "==" and value < 0) for atom, value in pairs):
                cases.append((tuple(atom for atom, value in pairs if not value < 0),))
        return either(cases)

    def images(self, cell: Cell, cuts: int) -> list[tuple[Move, list[arb]]]:
        """Moves of which each state of the cell can make one, and their images; none if that is not shown."""
        box = [arb((low + 0.5) / cuts, 0.5 / cuts) for low in cell.corner]
        box[cell.axis] = arb(cell.side)
        found, covered = [], NEVER
        for move in self.moves(cell.mode):
            if not (move.switched and cell.wait) and (condition := self._open(move.condition, box)):
                found.append((move, self.program(move.image, True)(box)))
                if self.covers(covered := either([covered, condition])):
                    return found
        return []

    def grows(self, mode: str, start: list[arb], cuts: int) -> bool | None:
        """Whether the proof succeeds with that many cuts; None if finer cells cannot be afforded."""
        cells = list(_cells(mode, 0, start, cuts))
        index, factors, firsts = {cell: k for k, cell in enumerate(cells)}, [], [0]
        links: list[int] = []  # those of cell k start at firsts[k]; each has its cell's number, and a factor
        for cell in cells:  # the list grows as cells are reached
            check_time()
            if len(cells) > MAX_CELLS or len(links) > MAX_LINKS:
                return None
            for move, image in self.images(cell, cuts):
                least = float(functools.reduce(lambda a, b: a.max(b), [part.abs_lower() for part in image]).lower())
                if not (1e-100 < least < 1e100 and all(part.is_finite() for part in image)):
                    return False
                wait = self.wait if move.switched else max(cell.wait - 1, 0)
                for following in itertools.islice(_cells(move.target, wait, image, cuts), MAX_CELLS + 1):
                    if index.setdefault(following, len(cells)) == len(cells):
                        cells.append(following)
                    links.append(index[following])
                    factors.append(least)
            if len(links) == firsts[-1]:
                return False
            firsts.append(len(links))
        gains, targets, stretches = np.ones(len(cells)), np.array(links), np.array(factors)
        for _ in range(min(MAX_PATH, 100 * MAX_LINKS // len(links))):
            gains = np.minimum.reduceat(stretches * gains[targets], firsts[:-1]).clip(max=1e100)
            gains[gains < 1e-100] = 0.0
            if gains.min() > 1 + 1e-9 or not gains.any():  # rounding has changed a product by under 2·MAX_PATH·2⁻⁵²
                return bool(gains.any())
        return False


def _cells(mode: str, wait: int, box: list[arb], cuts: int) -> Iterator[Cell]:
    """Cells that hold the direction of every point of a finite box that does not hold zero."""
    least = max(part.abs_lower() for part in box)
    for axis, part in enumerate(box):
        for side in (1, -1):
            if (most := (part * side).upper()) < least:
                continue
            # Where this entry is the largest in size, that size is between `least` and `most`.
            ranges = []
            for other in box:
                low = min(float((other.lower() / size).lower()) for size in (least, most))
                high = max(float((other.upper() / size).upper()) for size in (least, most))
                ends = max(low - 1e-12, -1) * cuts, min(high + 1e-12, 1) * cuts
                ranges.append(range(math.floor(ends[0]), math.ceil(ends[1])))
            ranges[axis] = range(1)
            yield from (Cell(mode, wait, axis, side, corner) for corner in itertools.product(*ranges))


def confirm(tangent: Tangent, claim: Claim) -> bool:
    if not (tangent.system.discrete and any(claim.start)):
        return False
    with balls.precision(64):
        graph, start = _Graph(tangent), [arb(part) for part in claim.start / tangent.system.domain.scale]
        for cuts in CUTS:
            if (grows := graph.grows(claim.legs[0].mode, start, cuts)) is not False:
                return bool(grows)
    return False
