"""The points at which the pieces of a maximum come nearest to failing one condition, followed as the pieces move."""

from typing import NamedTuple

import numpy as np

from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.simulation.flow import packed
from lyapswitch.synthesis.learners import piece_search
from lyapswitch.synthesis.learners.cloud import Cloud
from lyapswitch.synthesis.learners.learner import ahead_and_present, follows_a_mode
from lyapswitch.synthesis.learners.nearest_step import Constraints
from lyapswitch.synthesis.learners.piece_search import FLOW, STEP, SWITCH, WALL, Criterion, scratch_for
from lyapswitch.synthesis.learners.pieces import products
from lyapswitch.synthesis.learners.sampling import Sampler, norms

STIFFNESS, STEEPEST = 40.0, 8.0  # of the penalties in a `Criterion`
ROAMING = ((0.2, 0.4), (0.07, 0.2))  # factors on those two, with which new searches find the smallest corners
FOLLOWING, FIRST, ROAMED = 4, 12, 8  # steps of a search that goes on, of a new one, and with those looser penalties
FRESH = 6  # new searches for each piece
MOST_FOLLOWED = 12  # searches for each piece
SAME = 0.15  # two searches have met if they are so near, beside their distance from the origin
FIRST_INVERSE, FORGETTING = 0.05, 0.01  # a new inverse Hessian, and what is added to each as the pieces move
REMEMBERED, WATCHED = 400, 100  # for each piece: points at which searches have been, and those that constrain a step
SURPRISE, STALE = 0.3, -5.0  # the excess that makes a point a hiding place, and that at which it is forgotten
REVISITED, MOST_HIDDEN = 50, 400  # hiding places, at each search and in all
FAILS = 0.1  # the excess at which a sample plainly fails
SLOWEST = 0.03  # the share of the set that counts as slow
NEAR = 0.2  # a counterexample is one of each condition that it comes so near to failing


class Points(NamedTuple):
    """Full rows, each with the number of a piece and one more array of what goes with it."""

    rows: np.ndarray
    pieces: np.ndarray
    extra: np.ndarray

    @classmethod
    def plain(cls, rows: np.ndarray, pieces: np.ndarray) -> Points:
        return cls(rows, pieces, np.zeros(len(rows)))

    def take(self, index: np.ndarray | slice) -> Points:
        return Points(*(part[index] for part in self))

    def then(self, other: Points) -> Points:
        return Points(*map(np.concatenate, zip(self, other, strict=True)))


class Swarm:
    """Searches one condition, in and round the set that `cloud` follows.

    Attributes:
        functions: the numbers of the functions at the present state and ahead.
        searches: those that go on, with their inverse Hessians.
        memory: points at which searches have been, with their last multipliers.
        hidden: places where the condition failed and no search had been. Failures come back there.
        worst: the greatest excess in memory, when the last constraints were made.
        failing: the share of the last samples at which the condition plainly failed.
    """

    def __init__(self, condition: Condition, cloud: Cloud) -> None:
        system, (ahead, present) = cloud.system, ahead_and_present(condition)
        self.n, self.cloud, self.sampler = system.n, cloud, Sampler(system, condition.where, cloud.random)
        moving, term = STEP if system.discrete else FLOW, ahead or condition.present
        self.kind = WALL if ahead is None else moving if follows_a_mode(condition) else SWITCH
        self.functions = condition.present.function, term.function
        self._factors = [approximate(t.weight) if t and not t.direction else 0.0 for t in (present, ahead)]
        velocity = [term.weight * part for part in term.direction or (ZERO,) * self.n]
        self._tape = Tape([*condition.present.point[: self.n], *term.point[: self.n], *velocity[: self.n]])
        self._packed, self._slow, self.worst, self.failing = packed(self._tape), 1.0, np.inf, 0.0
        read = [*range(self.n), *self._tape.variables, *(self.sampler.atoms.variables if self.sampler.atoms else ())]
        self._free = np.intersect1d(read, np.flatnonzero(self.sampler.width))
        self.memory = self.hidden = Points.plain(np.zeros((0, system.width)), np.zeros(0, int))
        self.searches, self._watched = self._begun(self.memory), np.zeros(0, int)

    def criterion(self, zones: np.ndarray, frame: np.ndarray, weights: np.ndarray, margin: float) -> Criterion:
        """The condition, for all the functions' weights."""
        present, ahead = (weights[function] for function in self.functions)
        terms = present, ahead, self._factors[0], self._factors[1]
        return Criterion(self.kind, self._packed, zones, frame, *terms, margin, self._slow, STIFFNESS, STEEPEST, 1.0)

    def _velocities(self, rows: np.ndarray) -> np.ndarray:
        """The flow or the step."""
        present, ahead, rate = np.split(self._tape(rows), 3, axis=1)
        return ahead - present + rate

    def measure_speed(self, rows: np.ndarray, basis: np.ndarray) -> None:
        """Find, from those samples, what speed counts as slow in z = basis · y."""
        if self.kind in (STEP, FLOW):
            speeds = norms(self._velocities(rows) @ basis.T) / norms(rows[:, : self.n] @ basis.T)
            self._slow = max(float(np.quantile(np.nan_to_num(speeds), SLOWEST)), 1e-100)

    def _slowed(self, rows: np.ndarray, basis: np.ndarray) -> np.ndarray:
        """The points, moved on until the fastest motion has died out. Conditions fail there first, in thin sets."""
        velocity, ahead = self._velocities(rows), rows.copy()
        step = 1e-4 * velocity * (norms(rows[:, : self.n] @ basis.T) / (norms(velocity @ basis.T) + 1e-30))[:, None]
        ahead[:, : self.n] += step
        change = (self._velocities(ahead) - velocity) @ basis.T
        steps = -np.einsum("ij,ij->i", velocity @ basis.T, change) / (norms(change) ** 2 + 1e-300)
        ahead[:, : self.n] = rows[:, : self.n] + np.nan_to_num(steps.clip(0, 1e4)[:, None] * step)
        return ahead

    def _starts(self, criterion: Criterion, samples: np.ndarray) -> Points:
        """For each piece, samples at which it is nearly active: as they are, slowed, and near a binding point."""
        n, rows, binding = self.n, samples.copy(), self.memory.rows[self.memory.extra > 0]
        if self.kind == WALL:
            rows = rows[: len(rows) // 5]
            if face := self.sampler.where.face:
                rows[:, :n] = self.cloud.towards(rows[:, :n], face[0], self.sampler.box[0, face[0]])
        elif len(binding):
            rows[2::3] = self.cloud.pick(binding, len(rows[2::3]))
            rows[2::3, :n] += 0.2 * self.cloud.steps(len(rows[2::3]))
        if self.kind in (STEP, FLOW):
            later = np.arange(len(rows)) % 3 > 0
            rows[later] = self._slowed(rows[later], criterion.frame[:n, :n])
        rows, inside = self.sampler.settle(rows)
        heights = criterion.present @ products(criterion.zones, criterion.frame, rows[:, :n].copy()).T
        top, plain = heights.max(axis=0), Points.plain(rows, heights.argmax(axis=0) * (self.kind != WALL))
        self.failing = float((inside[::3] & (self._excess(criterion, plain.take(slice(0, None, 3))) > FAILS)).mean())
        gaps = top - heights + (top - 1).clip(0) + 0.5 * self.cloud.random.random(heights.shape)
        gaps = np.where(inside, top[None] if self.kind == WALL else gaps, np.inf)
        index = np.ravel([gaps[:, j::FRESH].argmin(axis=1) * FRESH + j for j in range(FRESH)])
        return Points.plain(rows[index], np.tile(np.arange(len(gaps)), FRESH)).take(inside[index])

    def _begun(self, starts: Points) -> Points:
        inverses = np.tile(FIRST_INVERSE * np.eye(len(self._free)), (len(starts.rows), 1, 1))
        return Points(starts.rows.copy(), starts.pieces, inverses)

    def _coordinates(self, criterion: Criterion) -> np.ndarray:
        """The matrix from a full row to the variables that may move, in which the set has unit variance."""
        states = self._free[self._free < self.n]
        matrix = np.zeros((len(self._free), len(self.sampler.width)))
        matrix[np.arange(len(matrix)), self._free] = 4 / self.sampler.width[self._free]
        matrix[: len(states), states] = np.linalg.qr(criterion.frame[: self.n, states] * np.sqrt(self.n + 2), "r")
        return matrix

    def _climb(self, criterion: Criterion, searches: Points, steps: int) -> np.ndarray:
        """Move the searches in place, and return their excess."""
        dual, excess = self._coordinates(criterion), np.empty(len(searches.rows))
        axes = np.zeros_like(dual)
        axes[:, self._free] = np.linalg.inv(dual[:, self._free]).T
        piece_search.climb(criterion, scratch_for(criterion), self.sampler.packed, axes, dual, *searches, steps, excess)
        return excess

    def search(self, criterion: Criterion, samples: np.ndarray | None) -> None:
        """Go on with the searches. With `samples`, begin others among them and at some of the hiding places."""
        self.searches.extra[:] += FORGETTING * np.eye(len(self._free))
        starts = self.memory.take(slice(0)) if samples is None else self._starts(criterion, samples)
        revisited, self.hidden = self.hidden.take(slice(REVISITED)), self.hidden.take(slice(REVISITED, None))
        if self.kind != WALL and (choice := self.cloud.random.integers(len(ROAMING) + 1)) < len(ROAMING):
            stiffness, steepest = np.multiply((STIFFNESS, STEEPEST), ROAMING[choice])
            roaming = self._begun(starts)
            self._climb(criterion._replace(stiffness=stiffness, steepest=steepest, hurry=0.0), roaming, ROAMED)
            starts = starts._replace(rows=roaming.rows)
        least = np.repeat([SURPRISE, STALE], [len(starts.rows), len(revisited.rows)])
        self._join(criterion, starts.then(revisited), least)

    def learn(self, criterion: Criterion, rows: np.ndarray) -> None:
        """Take each of those points that nearly fails, for the piece that fails most there, as a hiding place."""
        count = 1 if self.kind == WALL else len(criterion.ahead)
        every = Points.plain(np.repeat(rows, count, axis=0), np.tile(np.arange(count), len(rows)))
        excess = self._excess(criterion, every).reshape(-1, count)
        found = every.take((excess.argmax(axis=1) + count * np.arange(len(rows)))[excess.max(axis=1) > -NEAR])
        if len(found.rows):
            self.memory, self.worst = self.memory.then(found), np.inf
            self._join(criterion, found, np.full(len(found.rows), STALE))

    def _join(self, criterion: Criterion, starts: Points, least: np.ndarray) -> None:
        """Climb from old and new starts, and keep the best searches that differ. A new one over `least` was hidden."""
        new = self._begun(starts)
        excess = self._climb(criterion, new, FIRST)
        if self.kind != WALL:
            self.hidden = self.hidden.then(Points.plain(*new.take(excess > least)[:2])).take(slice(-MOST_HIDDEN, None))
        excess = np.append(self._climb(criterion, self.searches, FOLLOWING), excess)
        searches = self.searches.then(new).take(np.argsort(-excess)[: np.isfinite(excess).sum()])
        self.memory = self.memory.then(Points.plain(searches.rows, searches.pieces))
        z = searches.rows[:, : self.n] @ criterion.frame[: self.n, : self.n].T
        squares, better = norms(z) ** 2, np.tril(np.equal.outer(searches.pieces, searches.pieces), -1)
        repeated = (better & (squares[:, None] * (1 - SAME**2) + squares < 2 * z @ z.T)).any(axis=1)
        self.searches = searches.take(~repeated & (better[:, ~repeated].sum(axis=1) < MOST_FOLLOWED))

    def _excess(self, criterion: Criterion, points: Points, gradients: np.ndarray | None = None) -> np.ndarray:
        excess, gradients = np.empty(len(points.rows)), np.zeros((0, 0), np.float32) if gradients is None else gradients
        piece_search.assess(criterion, scratch_for(criterion), points.rows, points.pieces, excess, gradients)
        return np.fmax(excess, -np.inf)

    def constraints(self, criterion: Criterion) -> tuple[Constraints, np.ndarray]:
        """The worst points in memory, to first order in the weights of all the functions, and their multipliers."""
        count, width = criterion.present.shape
        groups = 1 if self.kind == WALL else count
        recent = np.arange(len(self.memory.rows)) >= len(self.memory.rows) - groups * REMEMBERED
        self.memory = self.memory.take(recent | (self.memory.extra > 0))
        excess = self._excess(criterion, self.memory)
        self.worst = excess.max(initial=-np.inf)
        order = np.argsort(-np.where(self.memory.extra > 0, np.inf, excess))[: groups * WATCHED]
        self._watched = order[np.isfinite(excess[order])]
        watched = self.memory.take(self._watched)
        gradients = np.empty((len(watched.rows), 2 * width + count), np.float32)
        excess = self._excess(criterion, watched, gradients)
        present, ahead, slopes = np.split(gradients, [width, 2 * width], axis=1)
        here, there = (function * count for function in self.functions)
        table = np.zeros((len(excess), max(here, there) + count), np.float32)
        table[:, here : here + count] = slopes
        leading = np.arange(table.shape[1]) == there + watched.pieces[:, None]
        used = (table != 0) | leading
        rows, pieces = np.nonzero(used)
        vectors = table[used][:, None] * present[rows]
        vectors[leading[used]] += ahead
        return Constraints(excess, used.sum(axis=1), pieces, vectors), watched.extra

    def record(self, multipliers: np.ndarray) -> None:
        """Take the new multipliers of the last constraints."""
        self.memory.extra[:] = 0
        self.memory.extra[self._watched] = multipliers
