"""What the learners of barriers and of ranking functions share: samples of each condition, and attacks on a fit."""

from __future__ import annotations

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
from lyapswitch.core.proof.conditions import Condition
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.synthesis.learners.descent import Descent
from lyapswitch.synthesis.learners.examples import Rows, join
from lyapswitch.synthesis.learners.learner import Learner, Shape, Task, ahead_and_present
from lyapswitch.synthesis.learners.sampling import Sampler
from lyapswitch.synthesis.safety.models import Frame, FreeNetworks, FreePolynomials

GAIN = 2.0  # the size of a network's first weights
ATTACKS = 12  # on one proposal, before the verifier sees it
Seeds = Mapping[str, np.ndarray]  # states, by mode
NONE: Seeds = MappingProxyType({})


class Hints(NamedTuple):
    """What simulation suggests. A barrier must be negative `inside` and positive `outside`.

    It should be negative, and a ranking function low, at as many `wanted` states as it can. `paces` are the times in
    which the slowest and the fastest state cross the domain.
    """

    frame: Frame
    paces: tuple[float, float]
    inside: Seeds = NONE
    outside: Seeds = NONE
    wanted: Seeds = NONE


def draw(system: System, where: ClosedSet, frame: Frame, count: int, random: np.random.Generator) -> np.ndarray:
    """Points of the set and of its boundary: all over the domain, and at every distance from the frame's centre."""
    sampler, n, half = Sampler(system, where, random), system.n, count // 2
    points = sampler.box[0] + sampler.width * (random.random((count, system.width)) * 1.2 - 0.1).clip(0, 1)
    if (zoom := (system.domain.scale / frame.scale).max()) > 1.5:
        spread = frame.scale * (1.5 * zoom) ** random.random((half, 1)) ** 2
        points[:half, :n] = frame.centre + np.minimum(spread, 2 * system.domain.scale) * random.uniform(
            -1, 1, (half, n)
        )
    points, inside = sampler.settle(points)
    points = points[inside]
    if where.atoms and (half := len(points) // 3):  # settling crowds the boundary, so fill the set with blends
        blends, inside = sampler.settle(points[:half] + random.random((half, 1)) * (points[-half:] - points[:half]))
        points = np.vstack([points, blends[inside]])
    return points


class Fit(Learner):
    """Keeps `samples` of each condition as rows: the first slot has the term that looks ahead, and the second V."""

    rounds = 25

    def __init__(self, task: Task, shape: Shape) -> None:
        self.assignment, self.system, self.random = task.assignment, task.assignment.system, task.random
        self.hints: Hints = task.hints
        self.frame = self.hints.frame.with_clock() if self.assignment.clocked else self.hints.frame
        self.model = (FreeNetworks if self.neural else FreePolynomials)(self.frame, self.system.n, shape)
        self.descent = Descent(self.model, self.model.initial(self.assignment.count, GAIN, self.random))
        self.count = min(1500, 40 * len(self.frame.centre) + 6 * self.model.size)
        self.samples: dict[Condition, Rows] = {}
        self._tapes: dict[Condition, Tape] = {}
        drawn: dict[ClosedSet, np.ndarray] = {}
        for condition in task.conditions:
            if condition.terms or condition.premises:
                if (where := condition.where) not in drawn:
                    count = self.count * (1 if where.atoms and len(task.conditions) > 2 else 2)
                    drawn[where] = draw(self.system, where, self.hints.frame, count, self.random)
                self._keep(condition, drawn[where])

    @classmethod
    def accepts(cls, condition: Condition) -> bool:
        return True

    @abstractmethod
    def _train(self) -> bool:
        """Whether functions were found that meet the conditions at every sample."""

    def _keep(self, condition: Condition, points: np.ndarray) -> None:
        ahead, present, m = (
            condition.terms and ahead_and_present(condition)[0],
            condition.present,
            len(self.frame.scale),
        )
        if condition not in self._tapes:
            vectors = ((ahead or present).point, present.point, (ahead and ahead.direction) or (ZERO,) * m)
            self._tapes[condition] = Tape([*(part for vector in vectors for part in vector[:m]), condition.offset])
        values = self._tapes[condition](points)
        values = values[np.isfinite(values).all(axis=1)]
        if not condition.terms:  # the premise must fail where the offset is not negative
            values = values[values[:, -1] >= -0.02 * np.abs(values[:, -1]).max(initial=0)]
        count, states = len(values), values[:, :-1].reshape(len(values), 3, m)
        rows = Rows(
            np.tile([ahead.function if ahead else -1, present.function], (count, 1)),
            np.tile([float(bool(ahead and not ahead.direction)), 0.0], (count, 1)),
            (states[:, :2] - self.frame.centre) / self.frame.scale,
            np.stack([states[:, 2] / self.frame.scale, np.zeros((count, m))], axis=1),
            np.ones(count),
        )
        self.samples[condition] = join([self.samples[condition], rows]) if condition in self.samples else rows

    def at(self, seeds: Seeds) -> Rows:
        """Rows of V at those states, as the starts of motions."""
        m, starts = len(self.frame.scale), self.assignment.starts
        points = [
            np.zeros((0, m)),
            *(Tape(starts[mode].present.point[:m])(self.system.points(y)) for mode, y in seeds.items()),
        ]
        functions = np.repeat([starts[mode].present.function for mode in seeds], list(map(len, seeds.values())))
        u = np.repeat(((np.vstack(points) - self.frame.centre) / self.frame.scale)[:, None], 2, axis=1)
        slots = np.column_stack([np.full(len(u), -1), functions]).astype(int)
        return Rows(slots, np.tile([0.0, 1.0], (len(u), 1)), u, 0 * u, np.ones(len(u)))

    def present(self, rows: Rows) -> np.ndarray:
        """V at the state of each row."""
        slots, weight = np.where([True, False], -1, rows.function), np.tile([0.0, 1.0], (len(rows.scale), 1))
        return self.descent.values(rows._replace(function=slots, weight=weight))

    def _attack(self, conditions: Sequence[Condition], points: np.ndarray | None = None) -> bool:
        """Keep samples of where each condition is asked of the present functions; say whether it fails at any."""
        functions, failed, n = self.attempt(), False, self.system.n
        for condition in conditions:
            check_time()
            obligation = condition.obligation(functions)
            sampler, tape = Sampler(self.system, obligation.where, self.random), Tape([obligation.quantity])
            fresh = draw(self.system, obligation.where, self.hints.frame, 60 * n, self.random)
            fresh = fresh if points is None else np.vstack([points, fresh])
            worst, values = sampler.climb(partial(_first, tape), fresh, 10 * n, 0 if n <= 2 else n)
            if (values >= 0).any():
                self._keep(condition, np.vstack([worst, fresh[:: 1 + len(fresh) // (20 * n)]]))
                failed = True
        return failed

    def propose(self) -> list[Function] | None:
        moving = [c for c in self.samples if self.system.n > 2 or (c.terms and c.premises)]
        for _ in range(ATTACKS):
            if not self._train():
                return None
            if not self._attack(moving):
                break
        return self.attempt()

    def attempt(self) -> list[Function]:
        return list(map(self.model.function, self.descent.theta))

    def learn(self, condition: Condition, points: np.ndarray) -> None:
        if condition in self.samples:
            self._keep(condition, points[:64])
            self._attack([condition], points)


def _first(tape: Tape, points: np.ndarray) -> np.ndarray:
    return tape(points)[:, 0]
