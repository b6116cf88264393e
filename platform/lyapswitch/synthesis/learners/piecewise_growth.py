"""Growing the level set of a maximum of quadrics, which gains pieces as it spreads.

From five states a network's proof takes too long. That of a piece is nearly about quadratics, and takes few boxes.
Each step goes up the gradient of the set's volume, as far as the worst cases of the conditions allow.
"""

import numpy as np
from scipy.linalg import block_diag

from lyapswitch.core.deadline import check_time
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.maximum import Maximum
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.synthesis.learners.cloud import Cloud
from lyapswitch.synthesis.learners.deadzones import deadzones, reaches
from lyapswitch.synthesis.learners.learner import Task, is_static
from lyapswitch.synthesis.learners.level_sets import LevelSetLearner, Proposal, Start
from lyapswitch.synthesis.learners.nearest_step import Constraints, nearest_step
from lyapswitch.synthesis.learners.piece_search import WALL, Criterion
from lyapswitch.synthesis.learners.pieces import matrices_of, products, rebased, weights_of
from lyapswitch.synthesis.learners.sampling import norms
from lyapswitch.synthesis.learners.swarm import Swarm

FEWEST_STATES = 5
MOST_WEIGHTS, MOST_PIECES = 1400, 40  # in all, and for one function
SAMPLES, STARTS = 1200, 1000  # of the set for each state, and those from which new searches are chosen
MARGIN, CLEARANCE = 0.1, 0.02  # by which V must fall, as in a `Criterion`, and be above 1 on a wall
DISTANT = -0.3  # a wall with less excess is searched on every eighth step only
RIM = 0.12  # the half-width, in V, of the shell in which the volume's gradient is taken
TIGHTNESS = 0.003  # the pull on the first piece towards the set's own ellipsoid, beside the pull on the rim
SOFTNESS, MOST_MULTIPLIER = 0.5, 0.02  # as in `nearest_step`
TOLERATED, MOST_RESTRAINT = 0.02, 30.0  # if a greater share of samples fails, the pull is cut by up to that factor
TRUST = 0.1  # the most that one step may change V on the rim, in the root mean square
DEPTH = 0.1  # by which every piece but the first is under zero at the origin
FLOOR = 0.02  # the first piece is at least this many times the square of its coordinates
FIRM = 3.0  # the weight of the constraints that keep those two
NUDGE, DEEPER = 0.075, 0.3  # by which a copy of a piece differs from it, and a copy of the first is under zero
IDLE = 0.1  # a piece with that share of an average one's use is replaced
ZONE_UNIT = 0.6  # of a deadzone's coordinate, as a share of how large its signal gets


def _most_pieces(count: int, features: int) -> int:
    return int(np.clip(MOST_WEIGHTS // (count * (features + 1) * (features + 2) // 2), 2, MOST_PIECES))


class PieceLearner(LevelSetLearner):
    """Begins with quadratics, and splits the busiest pieces.

    Attributes:
        weights: for each function and each of its pieces. The first piece is a positive definite quadratic form.
        frame: from the states and the deadzones to the coordinates that those weights are for.
    """

    def __init__(self, task: Task, start: Start, cloud: Cloud) -> None:
        super().__init__(task, cloud)
        self.zones, self._steps, cloud.count = deadzones(self.system, self.basis), 0, SAMPLES * self.n
        self.frame, self._restraint = self._frame(), 1.0
        self.weights = self._imitate(start)[:, None]
        self._last = self._gradient = np.zeros_like(self.weights)
        conditions = [*(condition for condition in task.conditions if not is_static(condition)), *self.walls]
        self._swarms = [Swarm(condition, cloud) for condition in conditions]

    @staticmethod
    def suits(assignment: FunctionAssignment) -> bool:
        n = assignment.system.n
        return n >= FEWEST_STATES and not assignment.clocked and _most_pieces(assignment.count, n) > 2

    @property
    def clean(self) -> bool:
        """Whether the last step's searches found at least half of every margin."""
        return all(s.worst < (CLEARANCE if s.kind == WALL else MARGIN * self.ease / 2) for s in self._swarms)

    def _frame(self) -> np.ndarray:
        return np.ascontiguousarray(block_diag(self.basis, np.diag(1 / (ZONE_UNIT * reaches(self.zones, self.basis)))))

    def _products(self, points: np.ndarray) -> np.ndarray:
        return products(self.zones, self.frame, points[:, : self.n].copy())

    def _imitate(self, start: Start) -> np.ndarray:
        """For each function, the weights of the quadratic form in the states that is nearest to `start`."""
        points, in_states = self._full(self.cloud.inside), np.triu_indices(len(self.frame) + 1)[1] < self.n
        weights = np.tile(weights_of(np.diag([2 * FLOOR] * len(self.frame) + [0])), (self.assignment.count, 1))
        fitted = np.linalg.lstsq(self._products(points)[:, in_states], np.nan_to_num(start(points), nan=1.0))[0]
        weights[:, in_states] = fitted.T[: len(weights)]
        return weights

    def value(self, points: np.ndarray) -> np.ndarray:
        return (self.weights @ self._products(points).T).max(axis=1).T

    def proposal(self, level: float) -> Proposal:
        functions: list[Function] = [Maximum(weights, self.zones) for weights in rebased(self.weights, self.frame)]
        return Proposal(functions, level, self.cloud.volume(level), None)

    def _criterion(self, swarm: Swarm) -> Criterion:
        margin = 1 + CLEARANCE if swarm.kind == WALL else MARGIN * self.ease
        return swarm.criterion(self.zones, self.frame, self.weights, margin)

    def learn(self, points: np.ndarray) -> None:
        for swarm in self._swarms:
            moved, inside = swarm.sampler.settle(points)
            unmoved = norms((moved - points)[:, : self.n] @ self.basis.T) < 0.01
            swarm.learn(self._criterion(swarm), moved[inside & unmoved])

    def _follow(self) -> None:
        """Sample the set afresh, and now and then change to the coordinates in which it is round."""
        if self._steps % 4 == 0:
            self.basis[:], before = self.cloud.basis, self.frame
            self.frame = self._frame()
            change = before @ np.linalg.inv(self.frame)
            self.weights, self._last = rebased(self.weights, change), rebased(self._last, change)
        self.cloud.update(self._least)

    def _rim(self) -> tuple[np.ndarray, np.ndarray]:
        """Samples of each mode's rim, drawn by volume: their products, and which piece of all is active at each."""
        points, pieces = self.system.points(self.cloud.around), self.weights.shape[1]
        seen, volumes = self._products(points), self.cloud.weights.clip(max=10 * np.median(self.cloud.weights))
        chances, active = [], []
        for site in self.sites:
            heights = self.weights[site.condition.present.function] @ seen.T
            distances = (heights.max(axis=0) - 1) / RIM
            chances.append(volumes * site.sampler.allows(points) * (np.exp(-0.5 * distances**2) + 1e-12))
            active.append(site.condition.present.function * pieces + heights.argmax(axis=0))
        shares = np.cumsum(chances)
        chosen = np.searchsorted(shares, shares[-1] * (np.arange(STARTS) + self.random.random()) / STARTS)
        return seen[chosen % len(seen)], np.concatenate(active)[chosen]

    def _shapes(self) -> Constraints:
        """Keep each first piece positive definite, and the others under it at the origin."""
        (count, pieces, width), size = self.weights.shape, len(self.frame)
        values, axes = np.linalg.eigh(matrices_of(self.weights[:, 0], size)[:, :-1, :-1])
        axes = np.pad(axes.swapaxes(1, 2).reshape(-1, size), ((0, 0), (0, 1)))
        rows, columns = np.triu_indices(size + 1)
        others = np.flatnonzero(np.arange(count * pieces) % pieces)
        excess = np.append(FLOOR - values, self.weights[:, 1:, -1] + DEPTH)
        vectors = np.vstack([-axes[:, rows] * axes[:, columns], np.eye(width)[[-1] * len(others)]])
        owners = np.append(np.repeat(np.arange(count) * pieces, size), others)
        return Constraints(FIRM * excess, np.ones(len(excess), int), owners, (FIRM * vectors).astype(np.float32))

    def _search(self) -> dict[Swarm, tuple[Constraints, np.ndarray]]:
        """The constraints of the conditions that are due, and their last multipliers."""
        samples, found = self.random.permutation(self._full(self.cloud.draw(STARTS))), {}
        for swarm in self._swarms:
            check_time()
            if self._steps % 16 == 0:
                swarm.measure_speed(samples, self.basis)
            if swarm.kind != WALL or swarm.worst > DISTANT or self._steps % 8 == 0:
                criterion = self._criterion(swarm)
                swarm.search(criterion, None if swarm.kind == WALL and self._steps % 4 else samples)
                found[swarm] = swarm.constraints(criterion)
        return found

    def step(self, pull: float, momentum: float = 0.0) -> None:
        """Meet the constraints, by a step near `pull` times the gradient plus `momentum` times the last step."""
        self._follow()
        (rim, active), found, shapes = self._rim(), self._search(), self._shapes()
        (count, pieces, width), size = self.weights.shape, len(self.frame)
        gradient = -((active == np.arange(count * pieces)[:, None]) @ rim) * (count / len(rim))
        self._gradient = (self._gradient + gradient.reshape(self.weights.shape)) / 2
        failing = max(swarm.failing for swarm in self._swarms) > TOLERATED
        self._restraint = float(np.clip(self._restraint * (2 if failing else 0.9), 1, MOST_RESTRAINT))
        pull, most = pull / self._restraint, MOST_MULTIPLIER * self._restraint
        wanted = pull * self._gradient + momentum * self._last
        wanted[:, 0] += pull * TIGHTNESS * weights_of(np.eye(size + 1))
        rows = Constraints(*map(np.concatenate, zip(*(part for part, _ in found.values()), shapes, strict=True)))
        in_a_form = np.triu_indices(size + 1)[1] < size
        wanted[:, 0] *= in_a_form
        rows.vectors[rows.pieces % pieces == 0] *= in_a_form
        guesses = [guess for _, guess in found.values()]
        multipliers = np.concatenate([*guesses, np.zeros(len(shapes.excess))])
        step = nearest_step(wanted.reshape(-1, width), rows, multipliers, SOFTNESS, most, self.random)
        shorter = TRUST / max(TRUST, float(np.sqrt(np.mean(np.einsum("ij,ij->i", rim, step[active]) ** 2))))
        for swarm, part in zip(found, np.split(multipliers, np.cumsum(list(map(len, guesses))))[:-1], strict=True):
            swarm.record(shorter * part)
        self._last, self._steps = shorter * step.reshape(wanted.shape).astype(float), self._steps + 1
        self.weights = self.weights + self._last
        self.weights[:, 1:, -1] = self.weights[:, 1:, -1].clip(max=-DEPTH)

    def split(self, most: int) -> None:
        """Copy a busy piece of each function, a little apart: as a new one up to `most`, or over one that is idle."""
        count, pieces, width = self.weights.shape
        uses = np.zeros((count, pieces))
        for swarm in self._swarms:
            if swarm.kind != WALL:
                uses[swarm.functions[1]] += np.bincount(swarm.memory.pieces, swarm.memory.extra, pieces)
        uses = uses / (uses.sum(axis=1, keepdims=True) + 1e-300) - self._gradient[..., -1] + 1e-9
        if adding := pieces < min(most, _most_pieces(count, len(self.frame))):
            arrays = (self.weights, self._last, self._gradient)
            self.weights, self._last, self._gradient = (np.pad(each, ((0, 0), (0, 1), (0, 0))) for each in arrays)
        for weights, last, gradient, use in zip(self.weights, self._last, self._gradient, uses, strict=True):
            busy = self.random.choice(pieces, p=use**2 / (use**2).sum())
            place = pieces if adding else 1 + use[1:].argmin()
            if adding or use[place] < IDLE / pieces:
                copy = weights[busy] * (1 if busy else 1 + DEEPER) + NUDGE * self.random.standard_normal(width)
                copy[-1] = weights[busy, -1] if busy else -DEEPER
                weights[place], last[place] = copy, 0
                gradient[place] = gradient[busy] = gradient[busy] / 2
