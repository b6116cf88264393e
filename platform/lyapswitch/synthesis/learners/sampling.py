"""Points of a set, and hill climbing on it. Nothing here is rigorous: it only finds things for the verifier."""

import functools
from collections.abc import Callable

import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.formulas import Atom, Conjunction
from lyapswitch.core.expressions.graph import ZERO, affine
from lyapswitch.core.expressions.planes import is_plane
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.simulation.flow import packed
from lyapswitch.synthesis.learners.settling import settle

DEEPEST = 1e-3  # how near the origin, as a share of the outer radius, a set with no hole is sampled
TRIALS = 6


def norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i->...", rows, rows))


@functools.cache
def _no_atoms() -> Tape:
    return Tape([ZERO])


def _at_right_angles(atoms: Conjunction, widths: np.ndarray) -> Conjunction:
    """The same set, with the planes that it lies in made orthogonal, since `settle` steps to one at a time."""
    planes = [atom for atom in atoms if atom.relation == "==" and is_plane(atom.expr)]
    if len(planes) < 2:
        return atoms
    exprs = [atom.expr for atom in planes]
    values = Tape(exprs)(np.vstack([0 * widths, np.diag(widths)]))
    mixes, sizes, _ = np.linalg.svd((values[1:] - values[0]).T)
    if (sizes > 1e-9 * sizes[0]).sum() < len(planes):
        return atoms
    return (*(atom for atom in atoms if atom not in planes), *(Atom(affine(mix, exprs), "==") for mix in mixes.T))


class Sampler:
    """Draws cover every scale and every boundary, since that is where conditions fail."""

    def __init__(self, system: System, where: ClosedSet, random: np.random.Generator) -> None:
        self.n, self.random, self.where, self.norm = system.n, random, where, system.norm
        self.box = where.box(system)
        self.outer = min(map(approximate, where.radii(system)), default=np.inf)
        self.inner = 0.0 if where.inner is None else approximate(where.inner)
        if where.inner is not None and not self.inner:
            self.inner = DEEPEST * min(self.outer, system.inradius)
        atoms = _at_right_angles(where.irregular(system), self.box[1] - self.box[0])
        self.atoms = Tape([atom.expr for atom in atoms]) if atoms else None
        self.surfaces = np.array([atom.relation == "==" for atom in atoms], bool)
        self.width = self.box[1] - self.box[0]
        tape = self.atoms or _no_atoms()
        matrix = np.eye(self.n) if self.norm.matrix is None else np.ascontiguousarray(self.norm.matrix)
        shell = (np.ascontiguousarray(self.box), matrix, float(self.inner), float(self.outer))
        self.packed = (packed(tape), self.surfaces, shell, np.empty((len(tape.variables) + 1, len(tape.outputs))))

    def draw(self, count: int) -> np.ndarray:
        """Up to `count` points; none if the set seems empty."""
        n, random = self.n, self.random
        points = self.box[0] + self.width * (random.random((count, len(self.width))) * 1.3 - 0.15).clip(0, 1)
        if self.where.face is None and self.where.within is None:
            rays = random.standard_normal((count, n))
            rays[count // 4 :] *= self.width[:n]
            if self.norm.inverse is not None:
                rays[: count // 4] = rays[: count // 4] @ self.norm.inverse.T
            if not self.box[:, :n].all():  # off a wall through the origin
                rays = np.where(np.where(rays > 0, self.box[1, :n], self.box[0, :n]) == 0, -rays, rays)
            rays /= self.norm.lengths(rays)[:, None]
            sides = np.ascontiguousarray(rays.T)  # NumPy is slow along a short last axis
            far = (np.where(sides > 0, self.box[1, :n, None], self.box[0, :n, None]) / sides).min(0, initial=self.outer)
            share, near = (random.random(count) * 1.2 - 0.1).clip(0, 1), self.inner or 0.01 * far
            radii = np.where(random.random(count) < 0.55, far * share ** (1 / n), near * (far / near) ** share)
            points[:, :n] = rays * np.maximum(radii, self.inner)[:, None]
        points, inside = self.settle(points)
        points = points[inside]
        if self.atoms and len(points):  # settling crowds the boundary of a thin set, so fill it with blends
            half = len(points) // 2
            points[:half] += random.random((half, 1)) ** 2 * (points[len(points) - half :] - points[:half])
            blends, inside = self.settle(points[:half])
            points = np.concatenate([blends[inside], points[half:]])
        return points

    def allows(self, points: np.ndarray) -> np.ndarray:
        """Which points meet the set's inequalities."""
        if self.atoms is None:
            return np.ones(len(points), bool)
        return ((self.atoms(points) <= 0) | self.surfaces).all(axis=1)

    def settle(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points moved into the set, by Newton steps to the farthest atom that fails, and which got there."""
        check_time()
        points, inside = np.array(points, float, order="C"), np.empty(len(points), bool)
        settle(self.packed, points, inside)
        return points, inside

    def climb(
        self, score: Callable[[np.ndarray], np.ndarray], points: np.ndarray, keep: int, rounds: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best `keep` of the points, each moved towards a local maximum of `score`, and their scores."""
        scores = np.nan_to_num(score(points), nan=-np.inf) if len(points) else np.zeros(0)
        best = np.argsort(-scores)[:keep]
        points, scores, each = points[best], scores[best], np.arange(len(best))
        stride, size = np.full(len(points), 0.02 * self.n), self.width * np.ones((len(points), 1))
        widths, divisors = self.width[: self.n], np.maximum(self.width[: self.n], 1e-300)
        for _ in range(rounds if len(points) else 0):
            size[:, : self.n] = widths * norms(points[:, : self.n] / divisors)[:, None].clip(1e-9, 1)
            noise = self.random.standard_normal((TRIALS, *points.shape)) * size * stride[:, None]
            trials, inside = self.settle((points + noise).reshape(-1, points.shape[1]))
            tried = score(trials)
            tried = np.where(inside & ~np.isnan(tried), tried, -np.inf).reshape(TRIALS, -1)
            pick = tried.argmax(axis=0)
            better = tried[pick, each] > scores
            points[better] = trials.reshape(noise.shape)[pick, each][better]
            scores[better] = tried[pick, each][better]
            stride *= np.where(better, 1.1, 0.5)
        return points, scores
