"""Looking for a proof that the answer is no: a run that fails, or one that never arrives."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction

import numpy as np

from lyapswitch.checking.session import Session
from lyapswitch.core.errors import InputError
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.safety import Safety, SafetyProof
from lyapswitch.falsification import Observation, Witness
from lyapswitch.falsification.confirm.courses import RESTING, TRAPPED, Course, Stretch
from lyapswitch.falsification.confirm.safety import confirmed, must_converge, starts, trap
from lyapswitch.falsification.runs import RunObservation, RunWitness
from lyapswitch.falsification.search.failing_runs import Evolution, held_values
from lyapswitch.falsification.search.motions import TOUCH, Motion
from lyapswitch.falsification.search.resting import resting_points
from lyapswitch.falsification.search.worst_pushes import worst_scripts
from lyapswitch.simulation.trajectory import End
from lyapswitch.synthesis.safety.samples import EVENTS, Samples

RUNS = (0, 100, 700)  # at each effort, beside those that the learners need anyway
EVENTS_AT = (EVENTS, EVENTS, 3 * EVENTS)
TRAP_STAGES = (2, 3, 5)
MOST_UNPROVED = 5  # failing runs at one effort


class Refuter:
    """`solve(question, stages)` finds the certificate that a run is trapped. Without it, nothing is looked for."""

    def __init__(self, samples: Samples, session: Session, solve: Callable[[Safety, int], SafetyProof | None] | None):
        self.samples, self.session, self.solve = samples, session, solve
        self.explorer, self.question, self.system = samples.explorer, samples.question, samples.system
        self._tried: set[int] = set()
        self._evolution: Evolution | None = None

    def find(self, effort: int, observations: list[Observation]) -> Witness | None:
        """A witness, or None, which proves nothing. Each effort, from 0 to 2, is made once."""
        if effort in self._tried or self.solve is None or not self.question.initial:
            return None
        found = self._found(effort, observations)
        self._tried.add(effort)  # only now, since a time limit may have cut it short
        return found

    def _found(self, effort: int, observations: list[Observation]) -> Witness | None:
        self.session.say("looking for a trajectory that fails")
        evolution = self._evolution = self._evolution or Evolution(self.explorer, self.samples.starts)
        runs, problem = self.samples.runs, Problem(self.question)
        failing: Iterable[Motion] = evolution.failing(RUNS[effort], EVENTS_AT[effort])
        if not effort:
            scripts = worst_scripts(self.explorer, self.samples.starts)
            pushed = (self.explorer.run(script, 3 * EVENTS) for script in scripts)
            failing = filter(evolution.judge, itertools.chain(runs, pushed))
        for motion in itertools.islice(failing, MOST_UNPROVED):
            for course in evolution.courses(motion, EVENTS_AT[effort] + self.explorer.ticks // 3):
                if confirmed(self.question, course):
                    return RunWitness(problem, course)
                if not observations and self.explorer.fails(motion):
                    observations.append(RunObservation(problem, course))
        if self.question.destination is not None or must_converge(self.question):
            for course in itertools.chain(self._resting() if effort < 2 else (), self._endless(evolution, effort)):
                if confirmed(self.question, course):
                    return RunWitness(problem, course)
        return None

    def _resting(self) -> Iterator[Course]:
        """Starts at which a mode seems to rest."""
        explorer, system = self.explorer, self.system
        for mode, seeds in self.samples.starts.items():
            for values in np.unique([explorer.script(mode, seeds[0], 0).values[0] for _ in range(4)], axis=0):
                points = system.points(seeds[:: 1 + len(seeds) // 16])
                points[:, system.n : system.n + len(values)] = values
                y = resting_points(system, mode, points)
                y = y[satisfied(starts(self.question, mode), y, 1e-9)]
                if self.question.destination is None:  # to rest at the equilibrium is to converge
                    y = y[np.abs(y / system.domain.scale).max(axis=1) > 1e-9]
                for point in np.unique((y / system.domain.scale).round(6), axis=0)[:4] * system.domain.scale:
                    stretch, x = Stretch(None, Fraction(0), held_values(explorer, values, point)), point + system.centre
                    for digits in (3, 5):
                        yield Course(RESTING, mode, tuple(f"{part:.{digits}g}" for part in x.round(12)), (stretch,))

    def _endless(self, evolution: Evolution, effort: int) -> Iterator[Course]:
        """Runs that are proved to miss a goal for ever."""
        explorer, runs = self.explorer, list(self.samples.runs)
        if effort:
            picks = [(mode, y) for mode, seeds in self.samples.starts.items() for y in seeds[:: 1 + len(seeds) // 15]]
            runs += [explorer.run(explorer.script(mode, y, 0), EVENTS) for mode, y in picks]
        missing = [(run, gap) for run in runs if (gap := self._missed(run))]
        for run, (_, goal) in sorted(missing, key=lambda pair: -pair[1][0])[: 1 + effort]:
            yield from self._trapped(evolution, run, goal, TRAP_STAGES[effort])

    def _missed(self, run: Motion) -> tuple[float, str] | None:
        """By how much a run with constant parameters stays away from a goal, and which."""
        if run.path.ended not in (End.DURATION, End.LIMIT, End.CONVERGED) or len(run.script.values) > 1:
            return None
        gaps: list[tuple[float, str]] = [
            (self.explorer.first(name, run)[0], name) for name in ("target", "remain") if name in self.explorer.margins
        ]
        if "remain" in self.explorer.margins:  # it is still in and out at the end, and not by much less than before
            times, margins = run.path.times / run.path.times[-1], self.explorer.margins["remain"](run.path.states)
            first, second = (margins[(low < times) & (times <= low + 0.15)].max(initial=0) for low in (0.7, 0.85))
            if gaps[-1][0] <= TOUCH and second > 0.5 * first and margins[times > 0.7].min() < 0:
                gaps.append((min(first, second), "staying"))
        if must_converge(self.question):
            sizes = np.abs(run.path.states / self.system.domain.scale).max(axis=1)
            halves = np.array_split(sizes[len(sizes) // 2 :], 2)
            if sizes.min() > 0.01 and halves[1].max(initial=math.inf) > 0.95 * halves[0].max():
                gaps.append((sizes.min(), "goal"))
        return max((gap for gap in gaps if gap[0] > TOUCH), default=None)

    def _trapped(self, evolution: Evolution, run: Motion, goal: str, stages: int) -> Iterator[Course]:
        assert self.solve is not None
        script, alone = run.script, not run.jumps
        for point, y in evolution.exact_starts(script.mode, script.y):
            stretch = Stretch(None, Fraction(0), held_values(self.explorer, script.values[0], y))
            course = Course(TRAPPED, script.mode, point, (stretch,))
            try:
                proof = self.solve(trap(self.question, course, alone, goal), stages)
            except InputError:
                return
            if proof:
                yield course._replace(proof={"alone": alone, "goal": goal, **proof.encode()})
            return
