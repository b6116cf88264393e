"""Samples of a region that may be any size or shape, from a normal distribution that follows it."""

from collections.abc import Callable

import numpy as np

from lyapswitch.core.model.system import System
from lyapswitch.synthesis.learners.sampling import norms

SPREAD = 1.25  # of the distribution, beside the region's own
MOST_UPDATES = 40
MEMORY = 0.5  # the share of the old moments that an update keeps


class Cloud:
    """Follows the set {value(y) ≤ 1} in the domain. In z = basis · y that set is about as large as the unit ball.

    Attributes:
        inside: points drawn uniformly from the set at the last update.
        around: points of the domain in and round it, and `weights` the volume that each stands for.
    """

    def __init__(self, system: System, matrix: np.ndarray, random: np.random.Generator) -> None:
        """Begin with the ellipsoid yᵀ · matrix · y ≤ 1."""
        self.system, self.n, self.count, self.random = system, system.n, 2000 * system.n, random
        self._scale = scale = system.domain.scale
        self._mean = np.zeros(self.n)
        self._moments = np.linalg.inv(matrix * np.outer(scale, scale) + np.eye(self.n) / self.n) / (self.n + 2)
        self._values = self.weights = np.zeros(0)
        self.inside = self.around = np.zeros((0, self.n))

    @classmethod
    def following(
        cls, system: System, values: Callable[[np.ndarray], np.ndarray], basis: np.ndarray, random: np.random.Generator
    ) -> Cloud:
        """One that has found the set in which one of the values at a full row is at most 1. `basis` is a guess."""
        cloud = cls(system, basis.T @ basis, random)
        for _ in range(MOST_UPDATES):
            before = np.linalg.slogdet(cloud._moments)[1]
            cloud.update(lambda y: values(system.points(y)).min(axis=1))
            if abs(np.linalg.slogdet(cloud._moments)[1] - before) < 0.05:
                break
        return cloud

    @property
    def basis(self) -> np.ndarray:
        return np.linalg.inv(np.linalg.cholesky(self._moments * (self.n + 2))) / self._scale

    def update(self, value: Callable[[np.ndarray], np.ndarray]) -> None:
        root = SPREAD * np.linalg.cholesky(self._moments - np.outer(self._mean, self._mean)) * self._scale[:, None]
        noise = self.random.standard_normal((self.count, self.n))
        points = self._mean * self._scale + noise @ root.T
        within = self.system.domain.contains(points)
        self.around, self._values = points[within], value(points[within])
        density = np.exp(-0.5 * norms(noise[within]) ** 2) / (np.prod(np.diag(root)) * (2 * np.pi) ** (self.n / 2))
        self.weights = 1 / (density * self.count)
        chosen = np.flatnonzero(self._values <= 1)
        if len(chosen) < 10 * self.n:  # the set has shrunk out of sight
            self._mean, self._moments = self._mean / 2, self._moments / 4
            self.inside = self.around / 2
            return
        self.inside = self._uniform(chosen, self.count // 4, heaviest=20 * self.weights[chosen].mean())
        scaled = self.inside / self._scale
        self._mean += (1 - MEMORY) * (scaled.mean(axis=0) - self._mean)
        self._moments += (1 - MEMORY) * (scaled.T @ scaled / len(scaled) - self._moments)

    def volume(self, level: float = 1.0) -> float:
        """Of {value ≤ level} at the last update, by importance sampling."""
        return float(self.weights[self._values <= level].sum())

    def between(self, low: float, high: float, count: int) -> np.ndarray:
        """Points drawn uniformly from where the value was in that range at the last update; none if it never was."""
        chosen = np.flatnonzero((low < self._values) & (self._values < high))
        return self._uniform(chosen, count) if len(chosen) else self.around[chosen]

    def _uniform(self, chosen: np.ndarray, count: int, heaviest: float = np.inf) -> np.ndarray:
        """Draw from those of `around`, each as often as the volume that it stands for, up to `heaviest`."""
        weights = self.weights[chosen].clip(max=heaviest)
        return self.around[self.random.choice(chosen, count, p=weights / weights.sum())]

    def pick(self, points: np.ndarray, count: int) -> np.ndarray:
        return points[self.random.integers(len(points), size=count)] if len(points) else points

    def steps(self, count: int) -> np.ndarray:
        """Random displacements, shaped like the set and about as long as its radius."""
        root = np.linalg.cholesky(self._moments) * self._scale[:, None]
        return self.random.standard_normal((count, self.n)) @ root.T

    def draw(self, count: int) -> np.ndarray:
        """Points in the set, just outside it, at every distance from the origin, and all over the domain."""
        eighth = count // 8
        inside = self.pick(self.inside, 3 * eighth)
        strides = self.random.uniform(0, 0.7, (len(inside), 1)) ** 2
        nearer = self.pick(self.inside, 2 * eighth)
        parts = [
            inside + strides * self.steps(len(inside)),
            nearer * np.exp(-1.2 * self.random.exponential(size=(len(nearer), 1))),
            self.pick(self.around, 2 * eighth),
            self.system.domain.sample(eighth, self.random),
        ]
        return np.vstack(parts)

    def beyond(self, count: int) -> np.ndarray:
        """Points of the domain in every direction, at distances from the set's own size to the domain's."""
        steps = self.steps(count)
        farthest = 2 / np.abs(steps / self._scale).max(axis=1)
        points = steps * (farthest ** self.random.random(count))[:, None]
        return points[self.system.domain.contains(points)]

    def towards(self, points: np.ndarray, state: int, value: float) -> np.ndarray:
        """The points, moved along the set's own axis for that state until it has that value."""
        axis = self._moments[state] * self._scale
        return points + np.outer(value - points[:, state], axis / axis[state])
