"""From a barrier to a certificate: an invariant core of `remain`, and ranking functions with their time bounds."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from time import monotonic

import numpy as np

from lyapswitch.core.deadline import OutOfTimeError, check_time, until
from lyapswitch.core.expressions.graph import number, substitute
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions import barriers
from lyapswitch.core.questions.barriers import Scope
from lyapswitch.core.questions.safety import Ranking
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.synthesis.learners.learner import Learner, Shape
from lyapswitch.synthesis.learners.sampling import Sampler
from lyapswitch.synthesis.loop import Goal, Loop
from lyapswitch.synthesis.safety.fitting import Hints, draw, first_value
from lyapswitch.synthesis.safety.learners import (
    BarrierLearner,
    NeuralBarrierLearner,
    NeuralRankingLearner,
    RankingLearner,
)
from lyapswitch.synthesis.safety.models import CENTRED, Frame
from lyapswitch.synthesis.safety.samples import Samples, by_mode
from lyapswitch.synthesis.schedule import Plan, network_shapes

BARRIERS, RANKINGS = (BarrierLearner, NeuralBarrierLearner), (RankingLearner, NeuralRankingLearner)
MOST_WEIGHTS = 1500
MOST_CENTRED = 12  # functions
STAGES = 8
RATES = (4.0, 1.5, 0.4, 0.05)  # of a ranking function, times the longest time in which a run arrived
LOOSE = 5  # a time bound more than this many times that longest time is worth a richer candidate
BETTERING = 20.0  # the most seconds for each try at a shorter time bound
BUDGET = 50_000  # boxes for one obligation of a first candidate in two variables; each stage doubles it


def _rests_undisturbed(system: System) -> bool:
    """Whether every mode and reset rests at the origin, with each parameter in the middle of its range."""
    middles = {system.names[name].data: (low + high) / 2 for name, (low, high) in system.parameters.items()}
    return system.rests(tuple(substitute(system.motions, middles)))


def plans(
    assignment: FunctionAssignment, learners: tuple[type[Learner], type[Learner]], stage: int, candidate: str
) -> Iterator[Plan]:
    """The candidates of one stage, of which there are STAGES, from the cheapest."""
    system, (polynomial, neural) = assignment.system, learners
    small, wide, deep, _ = network_shapes(system.n)
    shapes: list[tuple[type[Learner], Shape]] = [
        (polynomial, (1,)),
        (polynomial, (1, 2)),
        (polynomial, (1, 2, 3, 4)),
        (polynomial, (1, 2, 3, 4, 5, 6)),
        (neural, small),
        (polynomial, tuple(range(1, 11))),
        (neural, wide),
        (neural, deep),
    ]
    learner, shape = shapes[stage]
    if (candidate == "neural" and not learner.neural) or (candidate == "quadratic" and stage > 1):
        return
    centred = (system.n > 2 or assignment.clocked) and assignment.count <= MOST_CENTRED
    if stage == 1 and centred and _rests_undisturbed(system):
        yield Plan(assignment, learner, CENTRED)
    inputs = system.n + assignment.clocked
    size = math.prod(shape) + shape[0] * inputs if learner.neural else 3 * math.comb(inputs + shape[-1], inputs)
    if stage < 2 or size * min(assignment.count, 2) <= MOST_WEIGHTS:
        yield Plan(assignment, learner, shape)


class Completion:
    """Learns the functions of a certificate. Those that follow a barrier may be one stage more costly than it."""

    def __init__(self, loop: Loop, samples: Samples, candidate: str) -> None:
        self.loop, self.samples, self.candidate = loop, samples, candidate
        self.question, self.system, self.session = samples.question, samples.system, loop.session
        self.stage, self._tried_wide = 0, False

    @property
    def budget(self) -> int:
        more_variables = min(max(self.system.n + len(self.system.ranges) - 2, 0), 4)
        return BUDGET * 4**more_variables * 2**self.stage

    def learn(self, plan: Plan, stage: str, conditions: list, hints: Hints, *key: object) -> Family | None:
        key = (stage, approximate(plan.assignment.dwell), self.stage, len(conditions), *key)
        return self.loop.solve(plan, Goal(stage, key, conditions, budget=self.budget, hints=hints))

    def _following(self, assignment: FunctionAssignment, learners: tuple, first: int) -> Iterator[Plan]:
        last = max(3, self.stage + 1)
        for stage in range(first, min(last + 1, STAGES)):
            yield from plans(assignment, learners, stage, "quadratic" if self.candidate == "quadratic" else "auto")

    def core(self, region: Scope) -> Family | None:
        samples, conditions = self.samples, self.question.core(region)
        inside = samples.settled_starts if region.assignment.clocked else samples.settled
        hints = Hints(samples.frame_of(self.question.remain or ()), samples.explorer.paces, samples.drawn, inside)
        if self.question.target is None and inside and not region.assignment.clocked:
            # Motions are slow near an equilibrium, so keep each well inside.
            rests = {mode: y + 0.15 * (y - hints.frame.centre) for mode, y in samples.resting.items()}
            kept = [(mode, y[samples.explorer.margins["remain"](y) < 0]) for mode, y in rests.items()]
            if not self._tried_wide:
                hints = hints._replace(inside=by_mode([*inside.items(), *kept]))
            self._tried_wide = not self._tried_wide
        tries = (
            self.learn(plan, "the core", conditions, hints) for plan in self._following(region.assignment, BARRIERS, 1)
        )
        return next(filter(None, tries), None)

    def ranking(self, name: str, scope: Scope, frame: Frame, duration: float) -> Ranking | None:
        """Functions that bound the time spent in the scope. `frame` is that of the set at which it ends."""
        best: Ranking | None = None
        for plan in self._following(scope.assignment, RANKINGS, 1):
            if best is None:
                best = self._ranked(plan, name, scope, frame, duration, None)
            else:  # a shorter time is not worth the proof in hand
                with suppress(OutOfTimeError), until(monotonic() + min(check_time() / 3, BETTERING)):
                    best = self._ranked(plan, name, scope, frame, duration, best)
            if best and (best.time <= LOOSE * duration or plan.learner.neural):
                break
        return best

    def _ranked(
        self, plan: Plan, name: str, scope: Scope, frame: Frame, duration: float, best: Ranking | None
    ) -> Ranking | None:
        """The plan's functions at the highest rate that serves, or `best` if that proves a shorter time."""
        samples, neural = self.samples, plan.learner.neural
        wanted = samples.starts if self.question.initial else samples.labelled[0]
        hints = Hints(samples.whole if neural else frame, samples.explorer.paces, samples.drawn, wanted=wanted)
        for factor in RATES[1:] if neural else RATES:
            rate = float(f"{factor / duration:.3g}")
            if best and rate < best.rate:
                break
            family = self.learn(plan, name, barriers.ranking(scope, number(rate)), hints, rate)
            if family and (ranking := self._timed(family, rate, scope)):
                return ranking if best is None or ranking.time < best.time else best
        return best

    def _timed(self, family: Family, rate: float, scope: Scope) -> Ranking | None:
        """With about the least time that the functions prove."""
        highest, random = 1.0, self.loop.random
        for condition in self.question.at_starts("time", scope):
            tape = Tape([condition.present.value(family.functions)])
            points = draw(self.system, condition.where, self.samples.whole, 100, random)
            climbed = Sampler(self.system, condition.where, random).climb(
                partial(first_value, tape), points, 8, self.system.n
            )
            highest = climbed[1].max(initial=highest)
        for attempt in range(12):
            time = math.log(highest * (1 + 0.01 * 2**attempt)) / rate
            ranking = Ranking(family, rate, float(math.ceil(time) if self.system.discrete else f"{time * 1.001:.4g}"))
            conditions = ranking.deadline(self.question, scope)
            obligations = family.obligations(conditions)
            if not (failures := self.session.prove("the time bound", family, obligations, self.budget)):
                return ranking
            for failure in failures:
                value = conditions[obligations.index(failure.obligation)].present.value(family.functions)
                highest = np.nan_to_num(first_value(Tape([value]), failure.points)).max(initial=highest)
        return None
