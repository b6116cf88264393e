"""Functions for `goal: region`, and perhaps a feedback with them, by growing the set {V ≤ 1}.

Zubov's function satisfies dV/dt = −ω(1 − V), and is 1 on the boundary of the region of attraction. Here that is an
inequality, with a small ω inside the set and a large one outside, where V may therefore rise. V is drawn down in and
just outside the set, which spreads until the inequality stops it. Samples and coordinates follow the set, so neither
the states' units nor its size matter. It reads only the conditions, and needs no simulation.
"""

from typing import NamedTuple

import numpy as np

from lyapswitch.core.proof.conditions import Condition
from lyapswitch.synthesis.assignments import reads_timers
from lyapswitch.synthesis.learners.cloud import Cloud
from lyapswitch.synthesis.learners.descent import Descent
from lyapswitch.synthesis.learners.examples import Examples, Rows, join
from lyapswitch.synthesis.learners.feedback import Feedback
from lyapswitch.synthesis.learners.joint import Batch, Form, Joint, Networks, Quadratics, present_slot
from lyapswitch.synthesis.learners.learner import Shape, Task, is_static
from lyapswitch.synthesis.learners.level_sets import LEAST_EASE, LevelSetLearner, Proposal, Start
from lyapswitch.synthesis.learners.monomials import Polynomials
from lyapswitch.synthesis.learners.sampling import norms

DISTANT = 2.0  # a wall on which V is above this is looked at less often
TARGET = 0.3  # V is drawn down to this
STRIDE = 0.6  # on one batch V falls to no less than this share of itself
LEAST_PULL, COOLING = 0.02, 0.12  # the second is the share of the pull that is left once the set has settled
TOLERATED = 0.03  # the share of the set in which a condition may fail while it spreads
SETTLED = 0.99  # a level that is close enough to 1
PARENTS, CHILDREN = 16, 3  # the worst points of a condition, and the new ones that are tried round each
CLIMBERS, TRIALS = 128, 5
SLACK, RIDGE = 0.02, 2e-7
REACH = 0.1  # how far outside the set V is drawn down, as a share of the set's radius
GAIN = 1.5  # the size of the first layer's initial weights


class Tuning(NamedTuple):
    """What depends on the number of states. With more, samples are sparse, and a narrow margin makes the proof long."""

    margin: float  # of dV/dt, per unit of distance moved in z
    inside: float  # ω where V ≤ 1
    outside: tuple[float, float]  # ω elsewhere, while the set spreads and once it has settled
    pull: float  # the greatest weight of the rows that draw V down
    damping: float  # the least, once the set has settled
    steps: int  # of Levenberg–Marquardt on one batch
    climbs: int  # rounds of hill climbing in the search for violations
    samples: int = 2  # in a batch, for each weight
    clearance: float = 0.02  # by which V is above 1 on a wall
    floor: float = 0.05  # V is at least this many times |z|²


TUNINGS = (
    Tuning(0.003, 0.15, (3.0, 24.0), 0.25, 1e-3, 3, 0),  # up to two states
    Tuning(0.02, 0.3, (3.0, 12.0), 0.4, 0.05, 2, 2),
    Tuning(0.05, 0.3, (2.0, 6.0), 0.4, 3.0, 2, 3),  # four or more
)


class Assessment(NamedTuple):
    """A condition at some points. `excess` is what training drives under zero. `present` is V."""

    points: np.ndarray
    batch: Batch
    offset: np.ndarray
    excess: np.ndarray
    present: np.ndarray
    violation: np.ndarray

    @property
    def fails(self) -> np.ndarray:
        return self.violation >= 0

    def danger(self, level: float) -> np.ndarray:
        """At least zero at the points that are counterexamples under that level."""
        return np.nan_to_num(np.minimum(self.violation, level - self.present), nan=-np.inf)


class Survey(NamedTuple):
    """Every condition at `fresh` points and others. None fails under `level`. One fails at the share `failing`."""

    fresh: np.ndarray
    found: list[Assessment]
    level: float
    failing: float


class RegionLearner(LevelSetLearner):
    """Grows the set {start ≤ 1}. With no `hidden` layers the functions are quadratics."""

    def __init__(self, task: Task, hidden: Shape, start: Start, cloud: Cloud, feedback: Feedback | None = None) -> None:
        super().__init__(task, cloud)
        assignment, self._surveys, self._climbing, self._distant = task.assignment, 0, 0, set[Condition]()
        self.form = self._form(hidden)
        degrees = dict.fromkeys(task.conditions, 2) | dict.fromkeys(self.walls, 0)
        self.examples = {c: Examples(assignment, c, self.basis, degree, self.random) for c, degree in degrees.items()}
        self.hard = {condition: np.zeros((0, self.system.width)) for condition in self.examples}
        self.tuning = self._tuned()
        self.count = int(np.clip(self.tuning.samples * self.form.size, 100 * self.n, 2000))
        self._aim = 1 + self.tuning.clearance
        self.units = feedback.units if feedback else np.zeros(0)
        self.model = Joint(self.form, assignment.count, None)
        self.outside, self.pull = self.tuning.outside[0], self.tuning.pull / 2
        functions = self._imitate(start, assignment.count)
        self.model.feedback = feedback and feedback.scaled(np.linalg.inv(self.basis), 1 / self.units)
        self.descent = Descent(self.model, self.model.pack(functions, self.model.feedback), SLACK)
        if reads_timers(assignment):  # V may fall very little in one stay
            self.ease = max(min(self.ease, self._usual_margin()), LEAST_EASE)

    def _tuned(self) -> Tuning:
        return TUNINGS[int(np.clip(self.n - 2, 0, 2))]

    def _form(self, hidden: Shape) -> Form:
        if hidden:
            return Networks(self.basis, self.assignment.clocked, hidden)
        return Polynomials(self.basis, 2, True) if self.assignment.clocked else Quadratics(self.basis)

    def _usual_margin(self) -> float:
        """The median margin, well inside the set, of the condition that has least."""
        inner, margins = self._full(0.3 * self.cloud.pick(self.cloud.inside, self.count)), [1.0]
        for condition, examples in self.examples.items():
            points, inside = examples.sampler.settle(inner)
            if inside.any() and not is_static(condition):
                margins.append(-np.median(self._assess(condition, points[inside]).violation))
        return min(margins)

    def _imitate(self, start: Start, count: int) -> np.ndarray:
        """Parameters with which the functions are close to `start`, by least squares."""
        points = self._full(self.cloud.draw(3 * self.count))
        z = np.hstack([points[:, : self.n] @ self.basis.T, points[:, [self.system.clock.data]]])
        fitted: list[np.ndarray] = []
        for target in np.nan_to_num(start(points), nan=3.0).T[:count]:
            if isinstance(self.form, Networks):
                target = np.where(target > 1, 1 + 2 * np.tanh((target - 1) / 2), target)
            weight = 1 / (np.abs(target) + 0.01)
            slots = np.zeros((len(z), 2), int) - [0, 1], np.outer(weight, [1, 0]), np.stack([z, z], axis=1)
            rows = Rows(*slots, np.zeros_like(slots[2]), weight)
            fitted.append(self._fit(rows, target * weight, fitted[-1] if fitted else None))
        return np.array(fitted)

    def _fit(self, rows: Rows, target: np.ndarray, last: np.ndarray | None) -> np.ndarray:
        """One function's parameters, with which the rows are near the target. `last` are the previous function's."""
        if last is None and isinstance(self.form, Networks):
            last = self.form.initial(1, GAIN, self.random)
        first = np.zeros(self.form.size) if last is None else last
        descent = Descent(Joint(self.form, 1, None), first.reshape(1, -1))
        descent.run(Batch.plain(join([rows, rows.scaled(-1.0)]), 0), np.concatenate([-target, target]), 20, 1e-4)
        return descent.theta[0]

    def value(self, points: np.ndarray) -> np.ndarray:
        z = np.hstack([points[:, : self.n] @ self.basis.T, points[:, [self.system.clock.data]]])
        functions, _ = self.model.split(self.descent.theta)
        return np.array([self.form.centred(each, np.ones(len(z)), z, 0 * z, jacobian=False) for each in functions]).T

    def _follow(self) -> None:
        """Sample the set afresh, and change to the coordinates in which it is round."""
        self.cloud.update(self._least)
        basis = self.cloud.basis
        change = self.basis @ np.linalg.inv(basis)
        functions, feedback = self.model.split(self.descent.theta)
        functions = np.array([self.form.rebased(each, change) for each in functions])
        self.descent.theta = self.model.pack(functions, feedback and feedback.scaled(change, feedback.units))
        self.basis[:] = basis  # shared with the form and the examples

    def _batch(self, condition: Condition, points: np.ndarray) -> tuple[np.ndarray, Batch]:
        """The points that lie in the condition's set once the feedback acts, and their rows."""
        examples, feedback = self.examples[condition], self.model.split(self.descent.theta)[1]
        if feedback is None:
            return points, Batch.plain(examples.rows(points), 0)
        mode, points = condition.target or condition.mode, points.copy()
        points[:, feedback.columns] = feedback(mode, points[:, : self.n] @ self.basis.T) * self.units
        points = points[examples.sampler.allows(points)] if condition in self.walls else points
        batch = Batch.plain(rows := examples.rows(points), len(self.units))
        if is_static(condition):
            return points, batch
        shift, turn = np.zeros((2, *batch.shift.shape))
        for k, unit in enumerate(self.units):
            nudged = points.copy()
            nudged[:, feedback.columns.start + k] += 1e-6 * unit
            moved = examples.rows(nudged)
            shift[:, k] = (moved.point[:, 0] - rows.point[:, 0]) * 1e6
            turn[:, k] = (moved.direction[:, 0] * (moved.scale / rows.scale)[:, None] - rows.direction[:, 0]) * 1e6
        law, state = np.full(len(points), feedback.serves[mode]), points[:, : self.n] @ self.basis.T
        return points, Batch(rows, law, state, points[:, feedback.columns] / self.units, shift, turn)

    def _multiplier(self, lack: np.ndarray, present: np.ndarray) -> np.ndarray:
        """ω at points where V is `present`, and its rate lacks that much of its margin."""
        return np.where((present > 1) & (lack > 0), self.outside, self.tuning.inside * self.ease)

    def _assess(self, condition: Condition, points: np.ndarray) -> Assessment:
        points, batch = self._batch(condition, points)
        rows = batch.rows
        values = self.model.values(self.model.split(self.descent.theta)[0], rows)
        if condition in self.walls:
            offset = np.full(len(points), 1 + self.tuning.clearance)
            return Assessment(points, batch, offset, values + offset, -values, np.ones(len(points)))
        if is_static(condition):
            offset = self.tuning.floor / np.maximum(rows.scale, 1)
            return Assessment(points, batch, offset, values + offset, -values * rows.scale, values)
        present = self.value(points)[:, condition.present.function]
        margin = self.tuning.margin * self.ease
        omega = self._multiplier(values + margin, present)
        excess = values + margin + omega * (1 - present)
        # Lowering V would lessen a violation in the set without mending it, so that is taken as a share of V.
        share = np.where((present > 0) & (present <= 1), np.maximum(values, 0), 0)
        weight = rows.weight - (omega + share / present.clip(1e-300))[:, None] * present_slot(rows)
        batch = batch._replace(rows=rows._replace(weight=weight))
        return Assessment(points, batch, omega + margin + share, excess, present, values)

    def _candidates(self, condition: Condition, fresh: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Fresh points and neighbours of the parents, moved into the condition's set."""
        sampler, face = self.examples[condition].sampler, condition.where.face
        if condition in self.walls:
            fresh = self.cloud.pick(fresh, len(fresh) // max(2, len(self.walls)))
        children = np.repeat(parents, CHILDREN, axis=0)
        size = norms(children[:, : self.n] @ self.basis.T) * np.exp(self.random.uniform(-4.5, -1, len(children)))
        children[:, : self.n] += size[:, None] * self.cloud.steps(len(children))
        points = np.vstack([fresh, children])
        if face:
            points[:, : self.n] = self.cloud.towards(points[:, : self.n], face[0], sampler.box[0, face[0]])
        points, inside = sampler.settle(points)
        return points[inside]

    def _climb(self, condition: Condition, points: np.ndarray) -> np.ndarray:
        """The worst of the points, each moved towards a local maximum of the danger."""
        found = self._assess(condition, points)
        best = np.argsort(-found.danger(self._aim))[: CLIMBERS // (4 if condition in self.walls else 1)]
        points, danger = found.points[best], found.danger(self._aim)[best]
        for stride in np.geomspace(0.3, 0.1 / self._climbing, self._climbing) if len(best) else ():
            trials = np.tile(points, (TRIALS, 1))
            size = norms(trials[:, : self.n] @ self.basis.T)[:, None]
            trials[:, : self.n] += stride * size * self.cloud.steps(len(trials))
            trials, inside = self.examples[condition].sampler.settle(trials)
            trials[:, -1] = np.arange(len(trials))  # the column of the polar radius is free
            found, tried = self._assess(condition, trials[inside]), np.full(len(trials), -np.inf)
            tried[found.points[:, -1].astype(int)] = found.danger(self._aim)
            pick = tried.reshape(TRIALS, -1).argmax(axis=0) * len(best) + np.arange(len(best))
            points = np.where((tried[pick] > danger)[:, None], trials[pick], points)
            danger = np.maximum(danger, tried[pick])
        return points

    def _attack(self, condition: Condition, fresh: np.ndarray) -> Assessment:
        """Assess the points kept from before and new ones, and keep some of those that lack their margin."""
        old = self.hard[condition]
        points = self._candidates(condition, fresh, old[:PARENTS])
        if self._climbing and len(points) and not is_static(condition):
            points = np.vstack([points, self._climb(condition, points)])
        found = self._assess(condition, np.vstack([points, old]))
        new = max(0, len(found.points) - len(old))
        room = self.count // (max(2, len(self.walls)) if condition in self.walls else 1)
        lowest = np.argsort(np.where(found.fails, found.present, np.inf))[: min(PARENTS // 2, found.fails.sum())]
        worst = np.append(lowest, np.argsort(-found.excess)[: PARENTS - len(lowest)])
        lacking = self.random.permutation(np.flatnonzero(found.excess[:new] > 0))[: room // 4]
        kept = new + np.flatnonzero(found.excess[new:] > -0.3)
        order = np.concatenate([worst, lacking, kept])
        self.hard[condition] = found.points[order[np.sort(np.unique(order, return_index=True)[1])][: 2 * room]]
        return found

    def _survey(self) -> Survey:
        self._follow()
        fresh = self._full(self.cloud.draw(4 * self.count))
        self._surveys += 1
        due = [c for c in self.examples if c not in self._distant or self._surveys % 3 == 0]
        found = [self._attack(condition, fresh) for condition in due]
        for condition, each in zip(due, found, strict=True):
            self._distant.discard(condition)
            if condition in self.walls and each.present.min(initial=np.inf) > DISTANT:
                self._distant.add(condition)
        level = min(each.present[each.fails].min(initial=np.inf) for each in found)
        failing = 0.0
        for condition, each in zip(due, found, strict=True):
            if condition not in self.walls:
                under = each.present[: len(fresh)] <= 1
                failing = max(failing, each.fails[: len(fresh)][under].sum() / (under.sum() + 10))
        return Survey(fresh, found, level, failing)

    def _site_rows(self, points: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Rows of −V at the points, in each mode that may be active there, and V."""
        rows = join([site.rows(points[site.sampler.allows(points)]) for site in self.sites])
        return rows, -self.model.values(self.model.split(self.descent.theta)[0], rows)

    def _train(self, survey: Survey, pull: float, damping: float) -> None:
        batches, offsets = [], []
        for found in survey.found:
            active = found.excess > 0
            watched = (
                (found.excess > -0.15) | (found.fails & (found.present < 2)) | (self.random.random(len(active)) < 0.1)
            )
            parts = [self.random.permutation(np.flatnonzero(flags)) for flags in (active, watched & ~active)]
            index = np.concatenate([part[: 2 * self.count] for part in parts])
            batches.append(found.batch.take(index))
            offsets.append(found.offset[index])
        rows, present = self._site_rows(survey.fresh[::2])
        rows = rows.take(np.flatnonzero(present > 0)).scaled(1 / present[present > 0].clip(1e-6, 2))
        batches.append(Batch.plain(rows, len(self.units)))
        offsets.append(np.full(len(rows.scale), STRIDE))
        inside = self.cloud.pick(self.cloud.inside, self.count)
        points = inside + REACH * self.cloud.steps(len(inside))
        rows, present = self._site_rows(self._full(points[self.system.domain.contains(points)]))
        batches.append(Batch.plain(rows.scaled(-pull), len(self.units)))
        offsets.append(-pull * np.maximum(TARGET, STRIDE * present))
        self.descent.damping = max(self.descent.damping, damping)
        self.descent.run(Batch.join(batches), np.concatenate(offsets), self.tuning.steps, RIDGE, 0.0)

    def spread(self, batches: int) -> None:
        """Draw V down, as hard as leaves only a small share of the set in violation."""
        self.outside, self._climbing = self.tuning.outside[0], 0
        for _ in range(batches):
            survey = self._survey()
            factor = 0.6 if survey.failing > TOLERATED else 1.2
            self.pull = float(np.clip(self.pull * factor, LEAST_PULL, self.tuning.pull))
            self._train(survey, self.pull, self.tuning.damping / 100)

    def settle(self, batches: int, mending: bool = False) -> Proposal:
        """Draw V down ever more gently, so that the violations are mended, and propose the best that was seen."""
        best, theta, basis = -1.0, self.descent.theta, self.basis.copy()
        self._climbing = self.tuning.climbs if isinstance(self.form, Networks) else 0
        first = self.pull * (0.1 if mending else 1)
        for count, progress in enumerate(np.linspace(0, 1.5, batches * 3 // 2)):
            self.outside = np.interp(1 if mending else progress, [0, 1], self.tuning.outside)
            survey = self._survey()
            if count >= batches // 2 and survey.level > SETTLED - 0.1:
                survey = self._survey()
            if count >= batches // 2 and (merit := min(survey.level, SETTLED) + 1e-4 * count) > best:
                best, theta, basis = merit, self.descent.theta, self.basis.copy()
            if count >= batches - 1 and best >= SETTLED:
                break
            self._train(survey, first * COOLING**progress, self.tuning.damping * progress)
        self.descent.theta, self.basis[:] = theta, basis
        return self.proposal(self.level())

    def proposal(self, level: float) -> Proposal:
        functions = self.model.split(self.descent.theta)[0]
        return Proposal(list(map(self.form.function, functions)), level, self.cloud.volume(level), self.feedback)

    def level(self) -> float:
        """The level under which a thorough search finds no violation."""
        usual, self._climbing = self._climbing, 4 * self._climbing
        for _ in range(2 + self.n):
            self._aim = min(self._aim, self._survey().level)
        level, self._aim, self._climbing = self._aim, 1 + self.tuning.clearance, usual
        return level

    @property
    def feedback(self) -> Feedback | None:
        feedback = self.model.split(self.descent.theta)[1]
        return feedback and feedback.scaled(self.basis, self.units)

    def learn(self, points: np.ndarray) -> None:
        for condition, examples in self.examples.items():
            moved, inside = examples.sampler.settle(points.copy())
            self.hard[condition] = np.vstack([moved[inside], self.hard[condition]])
