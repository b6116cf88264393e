"""Stability of a piecewise-linear map by a function that falls only after several steps. See docs/large-systems.md."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lyapswitch.core.arithmetic.matrices import Enclosure
from lyapswitch.core.deadline import check_time
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import Formula
from lyapswitch.core.expressions.graph import substitute, unknown, variable
from lyapswitch.core.model.homogeneity import inhomogeneity
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.family import stored_dwell, stored_number
from lyapswitch.core.proof.parts import computed
from lyapswitch.core.questions.large.ellipsoids import OneQuadratic, matrices_of
from lyapswitch.core.questions.stability import Stability
from lyapswitch.core.taylor.tape import Tape

MAX_STATES, MAX_STEPS = 3, 4096
MAX_CELLS, MAX_CUTS = 40_000, 30
MAX_BRANCHES = 16  # of one cell's motions; with more, it is cut
ROUNDING = 1 + 1e-9  # far more than a few sums of squares, and a quotient, can be off by


def linear_steps(system: System) -> dict[str, Enclosure]:
    """The matrix of each mode. Raises InputError, with the cause, unless the theorem applies."""
    if not system.discrete or system.n > MAX_STATES or system.projection or inhomogeneity(system):
        raise InputError(f"it needs a homogeneous system in discrete time, of at most {MAX_STATES} states")
    lures, jumps = matrices_of(system)
    if any(lure.channels for lure in lures.values()) or any(jump.reset for jump in jumps):
        raise InputError("it needs linear modes and no resets")
    return {name: lure.A for name, lure in lures.items()}


def _may_hold(where: Formula, n: int) -> Callable[[np.ndarray], np.ndarray]:
    """A test of rows of n middles and n radii. It is false only if the condition fails all over that box."""
    box = {i: variable(i) + variable(n + i) * (2 * unknown() - 1) for i in range(n)}
    walls = [[g for expr, relation in case for g in ((expr, -expr) if relation == "==" else (expr,))] for case in where]
    tapes = [Tape(substitute(case, box)) for case in walls]

    def test(rows: np.ndarray) -> np.ndarray:
        fails = np.ones(len(rows), bool)
        for values, errors in (tape.enclose(rows) for tape in tapes):
            fails &= (values > errors).any(axis=1)
        return ~fails

    return test


class Directions:
    """Cells on the sides of a box near |y| = `scale`. A cell is n vectors: its centre, and half of each of its edges.

    The sides are powers of two, so cells are cut exactly.
    """

    def __init__(self, system: System, scale: np.ndarray) -> None:
        self.n, self.scale, self.matrices = system.n, scale, linear_steps(system)
        self.tests = {name: _may_hold(mode.where, system.n) for name, mode in system.modes.items()}

    def overshoot(self, steps: int) -> float:
        """A bound on the factor by which V rises, if it falls within `steps` along every motion; else infinity."""
        axes = np.diag(2.0 ** np.round(np.log2(self.scale)))
        cells = np.array([np.roll(axes, -k, axis=0) * sign for k in range(self.n) for sign in (1, -1)])
        signs = np.array(list(itertools.product((1.0, -1.0), repeat=self.n - 1)))
        peak = 1.0
        for _ in range(MAX_CUTS):
            rises = self._rises(cells, steps)
            peak, cells = max(peak, rises[rises < math.inf].max(initial=1.0)), cells[~(rises < math.inf)]
            if not len(cells):
                return float(peak)
            if len(cells) * len(signs) > MAX_CELLS:
                break
            cells = np.repeat(cells, len(signs), axis=0)
            cells[:, 1:] /= 2
            cells[:, 0] += (cells[:, 1:] * np.tile(signs, (len(cells) // len(signs), 1))[..., None]).sum(axis=1)
        return math.inf

    def _rises(self, cells: np.ndarray, steps: int) -> np.ndarray:
        """For each cell, a bound on V's rise before it falls, on every sequence of modes that may be taken."""
        n, owners, rises = self.n, np.arange(len(cells)), np.ones(len(cells))
        images = Enclosure.exact(cells.transpose(2, 0, 1))  # by state, motion and vector
        middle, radius = _hull(images)
        first = np.square((np.abs(middle) - radius * ROUNDING).clip(0) / self.scale).sum(axis=1) / ROUNDING
        for _ in range(steps):
            check_time()
            taken = {name: test(np.hstack([middle, radius])) for name, test in self.tests.items()}
            parts = [self.matrices[name] @ _flat(images, where) for name, where in taken.items()]
            joined = Enclosure.block([parts])
            images = Enclosure(joined.middle.reshape(n, -1, n), joined.radius.reshape(n, -1, n))
            owners = np.concatenate([owners[where] for where in taken.values()])
            middle, radius = _hull(images)
            ratios = np.square((np.abs(middle) + radius) / self.scale).sum(axis=1) * ROUNDING / first[owners]
            np.maximum.at(rises, owners, np.nan_to_num(ratios, nan=math.inf, posinf=math.inf))
            rises[np.bincount(owners, minlength=len(cells)) > MAX_BRANCHES] = math.inf
            going = ~(ratios < 1) & (rises[owners] < math.inf)
            images, owners = Enclosure(images.middle[:, going], images.radius[:, going]), owners[going]
            middle, radius = middle[going], radius[going]
            if not len(owners):
                break
        rises[owners] = math.inf
        return rises


def _flat(images: Enclosure, chosen: np.ndarray) -> Enclosure:
    return Enclosure(*(part[:, chosen].reshape(len(part), -1) for part in (images.middle, images.radius)))


def _hull(images: Enclosure) -> tuple[np.ndarray, np.ndarray]:
    """The middles and the radii of boxes that hold the images, a row each."""
    return images.middle[..., 0].T, (images.radius[..., 0] + images.size[..., 1:].sum(axis=2)).T * ROUNDING


@dataclass(frozen=True, eq=False)
class FiniteStepProof(OneQuadratic):
    """V is the sum of the squares of the states, each over its half-width. It falls within `steps` steps."""

    method = "finite steps"
    steps: int

    @property
    def matrix(self) -> np.ndarray:
        return np.diag(self.system.domain.scale**-2.0)

    def highest_level(self) -> float:
        """That from which V cannot rise to the edge of the domain; 0 if V is not shown to fall."""
        with np.errstate(all="ignore"):
            overshoot = Directions(self.system, self.system.domain.scale).overshoot(self.steps)
        return super().highest_level() / (overshoot * ROUNDING)

    def obligations(self) -> list[Obligation]:
        highest = self.highest_level()
        facts = [computed("decrease", "", highest > 0), computed("edge", "", self.level <= highest)]
        return [*facts, *super().obligations()]

    def encode(self) -> dict[str, Any]:
        return super().encode() | {"steps": self.steps}

    @classmethod
    def decode(cls, question: Stability, data: dict[str, Any]) -> Self:
        if type(steps := data.get("steps")) is not int or not 0 < steps <= MAX_STEPS:
            raise InputError(f"'steps' must be a whole number from 1 to {MAX_STEPS}")
        try:
            linear_steps(question.system)
        except InputError as error:
            raise InputError(f"the method '{cls.method}' does not cover this problem: {error}") from None
        return cls(question, stored_dwell(question.system, data), stored_number(data, "level"), steps)
