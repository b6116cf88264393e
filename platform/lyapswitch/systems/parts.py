"""The parts of a problem.

All expressions are in y = x − x*, so the equilibrium is the origin. Variables are numbered: the states, then the
parameters that have a range, then the clock (the time since the last switch, over the dwell time), then the radius of
the polar form. A "point" inside the package is a row with a column for each.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lyapswitch.arithmetic.tape import approximate, bounds
from lyapswitch.expressions.conditions import ALWAYS, Condition
from lyapswitch.expressions.graph import Expr, dot
from lyapswitch.expressions.parser import Requirement

Vector = tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Mode:
    """`field` is dy/dt, or the next y in discrete time. `requirements` are what it needs in order to be defined."""

    name: str
    field: Vector
    where: Condition = ALWAYS
    requirements: tuple[Requirement, ...] = ()
    where_requirements: tuple[Requirement, ...] = ()


@dataclass(frozen=True, eq=False)
class Switch:
    """A switch that `guard` allows and nothing forces. `reset` is the next y, if the state jumps."""

    source: str
    target: str
    guard: Condition = ALWAYS
    reset: Vector | None = None
    requirements: tuple[Requirement, ...] = ()


@dataclass(frozen=True, eq=False)
class Domain:
    """The box from `low` to `high`; if `radius` is set, the ball that this box holds."""

    low: Vector
    high: Vector
    radius: Expr | None = None

    @cached_property
    def box(self) -> np.ndarray:
        """Two rows of doubles, rounded outward."""
        return np.array([[bounds(side)[0] for side in self.low], [bounds(side)[1] for side in self.high]])

    @cached_property
    def inner_box(self) -> np.ndarray:
        """Two rows of doubles, rounded inward."""
        return np.array([[bounds(side)[1] for side in self.low], [bounds(side)[0] for side in self.high]])

    @cached_property
    def inradius(self) -> Expr:
        return min([*self.high, *(-side for side in self.low)], key=approximate)

    @cached_property
    def scale(self) -> np.ndarray:
        """The half-width along each state."""
        return (self.box[1] - self.box[0]) / 2

    def walls(self, image: Vector) -> Vector:
        """Quantities that are all at most zero where the image is in the domain."""
        if self.radius is not None:
            return (dot(image, image) - self.radius**2,)
        sides = zip(image, self.low, self.high, strict=True)
        return tuple(gap for part, low, high in sides for gap in (low - part, part - high))

    def contains(self, y: np.ndarray) -> np.ndarray:
        """Which rows lie in the domain, up to the rounding of their norm."""
        if self.radius is not None:
            return np.linalg.norm(y, axis=1) <= self.inner_box[1, 0]
        return ((y >= self.inner_box[0]) & (y <= self.inner_box[1])).all(axis=1)

    def sample(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Rows drawn uniformly from the domain."""
        n = len(self.low)
        if self.radius is None:
            return random.uniform(self.inner_box[0], self.inner_box[1], (count, n))
        rays = random.standard_normal((count, n))
        return rays * (self.scale[0] * random.random(count) ** (1 / n) / np.linalg.norm(rays, axis=1))[:, None]
