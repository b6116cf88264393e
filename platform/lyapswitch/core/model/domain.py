"""The part of the state space in which things are proved."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lyapswitch.core.expressions.graph import ZERO, Expr, Vector, dot
from lyapswitch.core.taylor.tape import approximate, bounds


@dataclass(frozen=True, eq=False)
class Domain:
    """The box from `low` to `high`; if `radius` is set, the ball that this box holds."""

    low: Vector
    high: Vector
    radius: Expr | None = None

    def about(self, point: Vector) -> Domain:
        """The same set in coordinates whose origin is `point`."""
        low, high = (tuple(a - b for a, b in zip(side, point, strict=True)) for side in (self.low, self.high))
        return Domain(low, high, self.radius)

    @cached_property
    def middle(self) -> Vector:
        return tuple((low + high) / 2 for low, high in zip(self.low, self.high, strict=True))

    @cached_property
    def centred_radius(self) -> Expr | None:
        """The radius, if the domain is a ball round the origin."""
        return self.radius if all(part is ZERO for part in self.middle) else None

    @cached_property
    def box(self) -> np.ndarray:
        """Two rows of doubles, rounded outward."""
        return np.array([[bounds(side)[0] for side in self.low], [bounds(side)[1] for side in self.high]])

    @cached_property
    def inner_box(self) -> np.ndarray:
        """Two rows of doubles, rounded inward."""
        return np.array([[bounds(side)[1] for side in self.low], [bounds(side)[0] for side in self.high]])

    @property
    def origin_on_a_side(self) -> bool:
        return any(side is ZERO for side in (*self.low, *self.high))

    @cached_property
    def inradius(self) -> Expr:
        """The distance from the origin to the nearest side of the box that does not pass through it."""
        return min((gap for gap in (*self.high, *(-side for side in self.low)) if gap is not ZERO), key=approximate)

    @cached_property
    def scale(self) -> np.ndarray:
        """The half-width along each state."""
        return (self.box[1] - self.box[0]) / 2

    def walls(self, image: Vector) -> Vector:
        """Quantities that are all at most zero where the image is in the domain."""
        if self.radius is not None:
            offset = [part - middle for part, middle in zip(image, self.middle, strict=True)]
            return (dot(offset, offset) - self.radius**2,)
        sides = zip(image, self.low, self.high, strict=True)
        return tuple(gap for part, low, high in sides for gap in (low - part, part - high))

    def contains(self, y: np.ndarray) -> np.ndarray:
        """Which rows lie in the domain, up to the rounding of their norm."""
        if self.radius is not None:
            return np.linalg.norm(y - self.box.mean(axis=0), axis=1) <= bounds(self.radius)[0]
        return ((y >= self.inner_box[0]) & (y <= self.inner_box[1])).all(axis=1)

    def sample(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Rows drawn uniformly from the domain."""
        n = len(self.low)
        if self.radius is None:
            return random.uniform(self.inner_box[0], self.inner_box[1], (count, n))
        rays = random.standard_normal((count, n))
        lengths = self.scale[0] * random.random(count) ** (1 / n) / np.linalg.norm(rays, axis=1)
        return self.box.mean(axis=0) + rays * lengths[:, None]
