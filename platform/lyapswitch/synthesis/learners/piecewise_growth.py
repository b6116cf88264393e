"""Growing the level set of a maximum of quadrics, which gains pieces as it spreads.

From five states a network's proof takes too long. That of a piece is nearly about quadratics, and takes few boxes.
"""

from typing import NamedTuple

import numpy as np

from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.synthesis.learners.cloud import Cloud
from lyapswitch.synthesis.learners.evolution import ascend
from lyapswitch.synthesis.learners.growth import SLACK, Assessment, Proposal, RegionLearner, Start, Tuning
from lyapswitch.synthesis.learners.joint import Quadratics
from lyapswitch.synthesis.learners.learner import Task, follows_a_mode, is_static
from lyapswitch.synthesis.learners.pieces import Maxima, PieceDescent, Pieces
from lyapswitch.synthesis.learners.sampling import norms


class Stage(NamedTuple):
    """The settings of one batch, as in `Tuning`."""

    pull: float
    outside: float
    damping: float
    margin: float


TUNING = Tuning(0.01, 0.05, (2.0, 6.0), 0.4, 3.0, 2, 0)
SPREADING = Stage(0.6, 3.0, 0.1, 0.02)
COOLING = Stage(0.5, 3.0, 0.7, 0.02), Stage(0.12, 4.0, 15.0, 0.12)
MENDING = Stage(0.03, 4.0, 15.0, 0.15)
MOST_MENDING, CLEAN = 25, 4  # batches; and so many in a row with no failure end the mending
CAUTION = 1.1  # the factor on the margin after each counterexample of the verifier's
LEVEL = 0.97  # just outside the set that is proved, V must still fall
PATIENCE, STALLED = 3, 1.02  # spreading ends when so many splits gain less than that factor

FEWEST_STATES = 5
FIRST_PIECES, MOST_WEIGHTS = 2, 1400  # for each state, with one more in each later round; and in all
SPLIT_EVERY, MOST_SPLIT = 6, 4  # batches, and pieces at a time
RIM, IDLE = 0.75, 0.004  # a piece that is active on a smaller share of the set above that level is dropped
NUDGE = 0.03  # by which a copy of a piece differs from it
DEEPER = 0.3  # a copy of the first piece is under zero by this at the origin

SAMPLES, SWARM = 130, 3  # fresh samples for each state, and points that are kept for each of those
TURNOVER, BLUR = 8, 0.05  # one in so many of the swarm is replaced; and the noise in choosing which
SCOUTS = 2  # searches for each piece from fresh points, and from old ones
THOROUGH, QUICK = (40, 24), (10, 12)  # rounds and trials of a search
NEAR = 0.1  # a counterexample is one of each condition that it comes so near to failing
BIAS, HASTE = 0.02, 0.75  # a point's danger is (excess − BIAS) · speed^HASTE


def _most_pieces(assignment: FunctionAssignment) -> int:
    n = assignment.system.n
    return MOST_WEIGHTS // (assignment.count * (n + 1) * (n + 2) // 2)


class PieceLearner(RegionLearner):
    """Begins with quadratics, and splits the busiest pieces."""

    clearance = 0.2
    relative = False
    model: Pieces
    form: Maxima

    def __init__(self, task: Task, start: Start, cloud: Cloud) -> None:
        super().__init__(task, (), start, cloud)
        self.tuning, self.count, self._caution, self._most = TUNING, SAMPLES * self.n, 1.0, 0
        self._slow: dict[Condition, float] = {}
        forms = map(Quadratics(self.basis).matrix, self._functions)
        self._become([np.pad(matrix, (0, 1))[None] for matrix in forms])

    @staticmethod
    def suits(assignment: FunctionAssignment) -> bool:
        return assignment.system.n >= FEWEST_STATES and not assignment.clocked and _most_pieces(assignment) > 2

    @property
    def _functions(self) -> np.ndarray:
        return self.model.split(self.descent.theta)[0]

    def _become(self, functions: list[np.ndarray]) -> None:
        """Take the matrices of each function's pieces."""
        self.form = Maxima(self.basis, len(functions[0]))
        self.model = Pieces(self.form, len(functions), None)
        self.descent = PieceDescent(self.model, np.hstack(list(map(self.form.parameters, functions)))[None], SLACK)

    def _split(self) -> None:
        """Add a copy, a little apart, of each of the busiest pieces, and drop those that are idle."""
        form, functions = self.form, []
        z = np.pad(self.cloud.inside @ self.basis.T, ((0, 0), (0, 1)))
        count = min(self._most, form.pieces + MOST_SPLIT, 2 * form.pieces)
        for parameters in self._functions:
            values, matrices = form.each(parameters, z), form.matrices(parameters)
            rim = values[values.max(axis=1) > RIM]
            shares = np.bincount(rim.argmax(axis=1), minlength=form.pieces) / (len(rim) + 1)
            kept = matrices[(shares > IDLE) | (np.arange(form.pieces) == 0)]
            busiest = np.resize(np.argsort(-shares)[: len(kept)], count - len(kept))
            noise = NUDGE * self.random.standard_normal(matrices[busiest].shape)
            copies = matrices[busiest] * (1 + DEEPER * (busiest == 0))[:, None, None] + noise + noise.swapaxes(1, 2)
            copies[:, -1, -1] = np.where(busiest == 0, -DEEPER, matrices[busiest, -1, -1])
            functions.append(np.concatenate([kept, copies]))
        self._become(functions)

    def _step(self, stage: Stage) -> float:
        """Train on one batch. Returns the level under which nothing in it failed."""
        self.outside, self.descent.least_damping = stage.outside, stage.damping
        self.tuning = TUNING._replace(margin=stage.margin * self._caution)
        survey = self._survey()
        self._train(survey, stage.pull, stage.damping)
        return survey.level

    def spread(self, batches: int) -> None:
        """Split and train at most that many times."""
        self._most = min(max(self._most + self.n, FIRST_PIECES * self.n), _most_pieces(self.assignment))
        self._caution, volumes = 1.0, []
        for _ in range(batches):
            self._split()
            for _ in range(SPLIT_EVERY):
                self._step(SPREADING)
            volumes.append(self.cloud.volume())
            last, earlier = volumes[-PATIENCE:], volumes[-2 * PATIENCE : -PATIENCE]
            if len(volumes) > 2 * PATIENCE and sum(last) < STALLED * sum(earlier):
                break

    def settle(self, batches: int, mending: bool = False) -> Proposal:
        """Samples miss the last violations, so a level is simply proposed, and the verifier has to find them."""
        self._caution *= CAUTION if mending else 1
        for stage in () if mending else np.geomspace(*COOLING, 2 * batches):
            self._step(Stage(*stage))
        clean = 0
        for _ in range(MOST_MENDING):
            clean = clean + 1 if self._step(MENDING._replace(pull=0) if mending else MENDING) > 1 else 0
            if clean == CLEAN:
                break
        self._follow()
        return self.proposal(LEVEL)

    def learn(self, points: np.ndarray) -> None:
        """The verifier's points may lie at the very edge of a failure, so each climbs to its worst."""
        for condition, examples in self.examples.items():
            moved, inside = examples.sampler.settle(points.copy())
            found = self._assess(condition, moved[inside])
            near = found.points[found.excess > -NEAR]
            self.hard[condition] = np.vstack([self._ascend(condition, near, *THOROUGH), near, self.hard[condition]])

    def _attack(self, condition: Condition, fresh: np.ndarray) -> Assessment:
        """A swarm of dangerous points outlasts the batch. The safest make way for the worst of the fresh ones."""
        moving, old = follows_a_mode(condition), self.hard[condition]
        size = SWARM * self.count // (1 if moving else len(self.walls) + 1)
        if moving:
            fresh = self.random.permutation(fresh)
            fresh[::2] = self._slowed(condition, fresh[::2])
        found = self._assess(condition, np.vstack([self._candidates(condition, fresh, old[:0]), old]))
        new = max(0, len(found.points) - len(old))
        if moving and len(found.points):
            self._slow[condition] = np.quantile(self._speed(found), 0.1)
        danger = self._danger(condition, found)
        entrants = np.argsort(-danger[:new])[: size // TURNOVER]
        kept = new + np.argsort(-danger[new:] + BLUR * self.random.random(len(danger) - new))[: size - len(entrants)]
        swarm = found.points[np.append(entrants, kept)]
        if is_static(condition):
            self.hard[condition] = self._ascend(condition, swarm, 1, 1)
        else:
            self.hard[condition] = np.vstack([self._scout(condition, found, new), swarm])
        return self._assess(condition, np.vstack([found.points[:new][: len(fresh) // 4], self.hard[condition]]))

    def _scout(self, condition: Condition, found: Assessment, new: int) -> np.ndarray:
        """For each piece, climb on its own row, from the best of the `new` points and of the others.

        Samples seldom fall where a small piece is active, and a climb on the worst piece would lead away from it.
        """
        danger, starts = self._dangers(condition, found), []
        for group in np.split(np.arange(len(danger)), [new]):
            for part in np.array_split(self.random.permutation(group), SCOUTS):
                starts += [part[danger[part].argmax(axis=0)]] if len(part) else []
        return self._ascend(condition, found.points[np.array(starts, int).ravel()], *QUICK, by_piece=True)

    def _ascend(
        self, condition: Condition, points: np.ndarray, rounds: int, width: int, by_piece: bool = False
    ) -> np.ndarray:
        """The most dangerous point near each. If `by_piece`, the points stand for the pieces in turn."""

        def score(trials: np.ndarray, searches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            trials, inside = self.examples[condition].sampler.settle(trials)
            found, scores = self._assess(condition, trials[inside]), np.full(len(trials), -np.inf)
            if by_piece:
                pieces = searches[inside] % self.form.pieces
                scores[inside] = self._dangers(condition, found)[np.arange(len(pieces)), pieces]
            else:
                scores[inside] = self._danger(condition, found)
            return trials, scores

        points = ascend(score, points, self.basis, rounds, width, self.random)
        return points[self.examples[condition].sampler.settle(points.copy())[1]]

    def _velocity(self, condition: Condition, points: np.ndarray) -> np.ndarray:
        """The flow or the step, in z."""
        rows = self.examples[condition].rows(points)
        if self.system.discrete:
            return rows.point[:, 0, :-1] - rows.point[:, 1, :-1]
        return rows.direction[:, 0, :-1] * rows.scale[:, None]

    def _slowed(self, condition: Condition, points: np.ndarray) -> np.ndarray:
        """The points, moved on until the fastest motion has died out. Conditions fail there first, in thin sets."""
        velocity, ahead = self._velocity(condition, points), points.copy()
        probe = 1e-4 * norms(points[:, : self.n] @ self.basis.T) / (norms(velocity) + 1e-30)
        step = probe[:, None] * velocity @ np.linalg.inv(self.basis).T
        ahead[:, : self.n] += step
        change = self._velocity(condition, ahead) - velocity
        steps = -np.einsum("ij,ij->i", velocity, change) / (norms(change) ** 2 + 1e-300)
        ahead[:, : self.n] = points[:, : self.n] + steps.clip(0, 1e4)[:, None] * step
        return ahead

    def _speed(self, found: Assessment) -> np.ndarray:
        return found.batch.rows.scale / (norms(found.points[:, : self.n] @ self.basis.T) ** 2 + 1e-300)

    def _danger(self, condition: Condition, found: Assessment, lags: np.ndarray | float = 0.0) -> np.ndarray:
        """The excess, nearly per unit of time. Per unit of distance, all fast motions look near to failing."""
        haste = (self._speed(found) / self._slow[condition]) ** HASTE if condition in self._slow else 1.0
        return np.nan_to_num((found.excess - lags - BIAS) * haste, nan=-np.inf)

    def _dangers(self, condition: Condition, found: Assessment) -> np.ndarray:
        """A column for each piece."""
        return self._danger(condition, found, self.model.lags(self._functions, found.batch.rows).T).T
