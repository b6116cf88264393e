"""What the learners of barriers and of ranking functions share: samples of each condition, and attacks on a fit."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.functions.function import Function
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Condition, Term
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.synthesis.learners.examples import Rows, join
from lyapswitch.synthesis.learners.learner import Learner, Shape, Task, ahead_and_present
from lyapswitch.synthesis.learners.sampling import Sampler
from lyapswitch.synthesis.safety.models import CENTRED, Frame, LinearModel, model_for
from lyapswitch.synthesis.safety.tables import DenseTable, Table

GAIN = 2.0  # the size of a network's first weights
ATTACKS = 12  # on one proposal, before the verifier sees it
INSIDE, OUTSIDE, WANTED = -1, -2, -3  # the owners of the rows at seeds
MOST_DRAWN = 6000  # samples of one set that are kept for the next learner
MOST_ENTRIES = 3_000_000  # in a table that is kept as matrices

type Seeds = Mapping[str, np.ndarray]  # states, by mode
NONE: Seeds = MappingProxyType({})


class Hints(NamedTuple):
    """What simulation suggests. A barrier must be negative `inside` and positive `outside`.

    It should be negative, and a ranking function low, at as many `wanted` states as it can. `paces` are the times in
    which the slowest and the fastest state cross the domain. `drawn` keeps each set's samples, counterexamples
    included, for the next learner.
    """

    frame: Frame
    paces: tuple[float, float]
    drawn: dict[object, np.ndarray]
    inside: Seeds = NONE
    outside: Seeds = NONE
    wanted: Seeds = NONE


def draw(system: System, where: ClosedSet, frame: Frame, count: int, random: np.random.Generator) -> np.ndarray:
    """Points of the set and of its boundary: all over the domain, and at every distance from the frame's centre."""
    sampler, n, half = Sampler(system, where, random), system.n, count // 2
    points = sampler.box[0] + sampler.width * (random.random((count, system.width)) * 1.2 - 0.1).clip(0, 1)
    if (zoom := (system.domain.scale / frame.scale).max()) > 1.5:
        spread = frame.scale * (1.5 * zoom) ** random.random((half, 1)) ** 2
        spread = np.minimum(spread, 2 * system.domain.scale)
        points[:half, :n] = frame.centre + spread * random.uniform(-1, 1, (half, n))
    points, inside = sampler.settle(points)
    points = points[inside]
    if where.atoms and (half := len(points) // 3):  # settling crowds the boundary, so fill the set with blends
        blends, inside = sampler.settle(points[:half] + random.random((half, 1)) * (points[-half:] - points[:half]))
        points = np.vstack([points, blends[inside]])
    return points


class Fit(Learner):
    """Keeps samples in a `table`. `owners` has, for each row, the number of its condition or its kind of seed."""

    rounds = 25
    density = 1  # of the first samples

    def __init__(self, task: Task, shape: Shape) -> None:
        self.assignment, self.system, self.random = task.assignment, task.assignment.system, task.random
        self.hints: Hints = task.hints
        self.frame = self.hints.frame.with_clock() if self.assignment.clocked else self.hints.frame
        self.model = model_for(self.frame, task, shape, self.neural)
        self.conditions = [condition for condition in task.conditions if condition.terms or condition.premises]
        self.trained = False
        self._tapes = [self._tape(condition) for condition in self.conditions]
        count = min(1500, self.density * (40 * len(self.frame.centre) + 6 * self.model.size))
        seeds = {INSIDE: self.hints.inside, OUTSIDE: self.hints.outside, WANTED: self.hints.wanted}
        parts = {kind: self._at(states) for kind, states in seeds.items()}
        self._keys: list[object] = []
        for k, condition in enumerate(self.conditions):
            wanted = count * (1 if condition.where.atoms and _ahead(condition) is None else 2)
            self._keys.append(key := (condition.where, self.hints.frame.scale.tobytes(), wanted > 500))
            if key not in self.hints.drawn:
                self.hints.drawn[key] = draw(
                    self.system, condition.where, self.hints.frame, max(wanted, 300), self.random
                )
            parts[k] = self._rows(k, self.hints.drawn[key])
        self.owners = np.repeat(list(parts), [len(rows.scale) for rows in parts.values()])
        theta, rows = self.model.initial(self.assignment.count, GAIN, self.random), join(list(parts.values()))
        self.table = Table(self.model, theta, rows)
        if isinstance(self.model, LinearModel) and (theta.size * len(self.owners) < MOST_ENTRIES or shape == CENTRED):
            self.table = DenseTable(self.model, theta, rows)

    @classmethod
    def accepts(cls, condition: Condition) -> bool:
        return True

    @abstractmethod
    def _train(self) -> bool:
        """Whether functions were found that meet the conditions at every sample."""

    def _tape(self, condition: Condition) -> Tape:
        ahead, present, m = _ahead(condition), condition.present, len(self.frame.scale)
        vectors = ((ahead or present).point, present.point, (ahead and ahead.direction) or (ZERO,) * m)
        return Tape([*(part for vector in vectors for part in vector[:m]), condition.offset])

    def _rows(self, k: int, points: np.ndarray) -> Rows:
        condition, m, values = self.conditions[k], len(self.frame.scale), self._tapes[k](points)
        ahead, values = _ahead(condition), values[np.isfinite(values).all(axis=1)]
        if not condition.terms:  # the premise must fail where the offset is not negative
            values = values[values[:, -1] >= -0.02 * np.abs(values[:, -1]).max(initial=0)]
        count, states = len(values), values[:, :-1].reshape(len(values), 3, m)
        return Rows(
            np.full((count, 2), [ahead.function if ahead else -1, condition.present.function]),
            np.full((count, 2), [float(bool(ahead and not ahead.direction)), 0.0]),
            (states[:, :2] - self.frame.centre) / self.frame.scale,
            np.stack([states[:, 2] / self.frame.scale, np.zeros((count, m))], axis=1),
            np.ones(count),
        )

    def _at(self, seeds: Seeds) -> Rows:
        """Rows for those states, as the starts of motions."""
        m, terms = len(self.frame.scale), [self.assignment.starts[mode].present for mode in seeds]
        counts = list(map(len, seeds.values()))
        y = np.vstack([np.zeros((0, self.system.n)), *seeds.values()])
        clocks = np.repeat([approximate(term.point[-1]) for term in terms], counts)
        u = (np.column_stack([y, clocks])[:, :m] - self.frame.centre) / self.frame.scale
        u = np.stack([u, u], axis=1)
        slots = np.column_stack([np.full(len(u), -1), np.repeat([term.function for term in terms], counts)])
        return Rows(slots.astype(int), np.zeros((len(u), 2)), u, 0 * u, np.ones(len(u)))

    def _keep(self, k: int, points: np.ndarray) -> None:
        rows, drawn = self._rows(k, points), self.hints.drawn
        drawn[self._keys[k]] = np.vstack([drawn[self._keys[k]], points])[-MOST_DRAWN:]
        self.table.extend(rows)
        self.owners = np.append(self.owners, np.full(len(rows.scale), k))

    def _attack(self, numbers: Sequence[int], points: np.ndarray | None = None) -> bool:
        """Keep samples of where those conditions are asked of the present functions; say whether any fails."""
        functions, failed, n = self.attempt(), False, self.system.n
        for k in numbers:
            check_time()
            obligation = self.conditions[k].obligation(functions)
            sampler, tape = Sampler(self.system, obligation.where, self.random), Tape([obligation.quantity])
            fresh = draw(self.system, obligation.where, self.hints.frame, 60 * n, self.random)
            fresh = fresh if points is None else np.vstack([points, fresh])
            worst, values = sampler.climb(partial(first_value, tape), fresh, 10 * n, 0 if n <= 2 else n)
            if points is not None or (values >= 0).any():
                self._keep(k, np.vstack([worst, fresh[:: 1 + len(fresh) // (30 * n)]]))
                failed = True
        return failed

    def propose(self) -> list[Function] | None:
        """For a plane, or with three variables or fewer, the verifier is as cheap as an attack."""
        many = len(self.frame.scale) + len(self.system.parameters) > 3 and self.model.growth != 1
        for _ in range(ATTACKS):
            if not self._train():
                return None
            if not many or not self._attack(range(len(self.conditions))):
                break
        return self.attempt()

    def attempt(self) -> list[Function]:
        return self.model.functions(self.table.theta)

    def learn(self, condition: Condition, points: np.ndarray) -> None:
        if condition in self.conditions:
            self._keep(k := self.conditions.index(condition), points[:64])
            self._attack([k], points)


def _ahead(condition: Condition) -> Term | None:
    return ahead_and_present(condition)[0] if condition.terms else None


def first_value(tape: Tape, points: np.ndarray) -> np.ndarray:
    return tape(points)[:, 0]
