"""The closed sets on which things are proved."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from lyapswitch.arithmetic.tape import bounds
from lyapswitch.expressions.conditions import Atom, Condition, Conjunction
from lyapswitch.expressions.graph import ZERO, Expr, dot
from lyapswitch.systems.parts import Vector
from lyapswitch.systems.problem import Problem


@dataclass(frozen=True)
class Place:
    """The points of the domain where the atoms hold and inner ≤ |y| ≤ outer, for all values of the parameters.

    `inner` is None for no hole, and ZERO for a hole that is the origin alone. `face` is (state, 0 for low or 1 for
    high) on a side of a box domain. The clock is anywhere in [0, 1].
    """

    atoms: Conjunction = ()
    inner: Expr | None = None
    outer: Expr | None = None
    face: tuple[int, int] | None = None

    def cases(self, condition: Condition) -> list[Place]:
        """The parts of the place in which the condition holds."""
        return [replace(self, atoms=self.atoms + case) for case in condition]

    def radii(self, problem: Problem) -> list[Expr]:
        """The radii of the balls that hold the place."""
        return [radius for radius in (self.outer, problem.domain.radius) if radius is not None]

    def constraints(self, problem: Problem) -> Conjunction:
        """All that must hold beside being in `box`."""
        return self.atoms + _shell(problem.y, self.inner, tuple(self.radii(problem)))

    def box(self, problem: Problem) -> np.ndarray:
        """Two rows of doubles that hold the place."""
        box = problem.box.copy()
        box[0, problem.clock.data] = 0.0
        if self.outer is not None:
            reach = bounds(self.outer)[1]
            box[:, : problem.n] = box[:, : problem.n].clip(-reach, reach)
        if self.face is not None:
            state, side = self.face
            box[1 - side, state] = problem.domain.inner_box[side, state]
        return box


@functools.lru_cache(maxsize=256)
def _shell(y: Vector, inner: Expr | None, radii: Vector) -> Conjunction:
    square = dot(y, y)
    atoms = [Atom(square - radius**2, "==" if radius is inner else "<=") for radius in dict.fromkeys(radii)]
    if inner is not None and inner is not ZERO and inner not in radii:
        atoms.append(Atom(inner**2 - square))
    return tuple(atoms)


def edge(problem: Problem) -> list[Place]:
    """The boundary of the domain."""
    if problem.domain.radius is not None:
        return [Place(inner=problem.domain.radius)]
    sides = (problem.domain.low, problem.domain.high)
    return [Place((_as_far(y, sides[side][i]),), face=(i, side)) for i, y in enumerate(problem.y) for side in (0, 1)]


def _as_far(value: Expr, limit: Expr) -> Atom:
    """A square that follows from reaching a side of a box, and lets a quadratic's level be proved by a matrix."""
    return Atom(limit**2 * Fraction(9999, 10000) - value**2)


def leaves(problem: Problem, image: Vector) -> Condition:
    """Where the image is not strictly inside the domain."""
    domain = problem.domain
    if domain.radius is not None:
        return ((Atom(domain.radius**2 - dot(image, image)),),)
    return tuple(
        (Atom(gap), _as_far(part, limit))
        for part, low, high in zip(image, domain.low, domain.high, strict=True)
        for gap, limit in ((part - low, low), (high - part, high))
    )


def inside(problem: Problem, image: Vector) -> Conjunction:
    """Where the image is in the domain."""
    return tuple(map(Atom, problem.domain.walls(image)))
