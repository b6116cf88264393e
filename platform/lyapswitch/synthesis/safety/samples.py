"""What simulation tells the learners: which states a region must hold or miss, and how long runs take."""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from lyapswitch.checking.certificate import Certificate
from lyapswitch.core.expressions.formulas import ALWAYS, Formula, both, closure
from lyapswitch.core.model.sets import ClosedSet, satisfied
from lyapswitch.falsification.search.motions import TOUCH, Explorer, Motion
from lyapswitch.falsification.search.resting import resting_points
from lyapswitch.simulation.trajectory import End
from lyapswitch.synthesis.learners.sampling import Sampler
from lyapswitch.synthesis.safety.extents import to_sample
from lyapswitch.synthesis.safety.fitting import Seeds, draw
from lyapswitch.synthesis.safety.models import Frame

EVENTS = 60  # in one run
LONGER = 5  # the factor by which runs are lengthened when they end before they arrive
MOST_SEEDS = 300


def by_mode(pairs: Iterable[tuple[str, np.ndarray]]) -> Seeds:
    """Rows of states, gathered by mode and thinned."""
    found: dict[str, list[np.ndarray]] = {}
    for mode, rows in pairs:
        found.setdefault(mode, []).append(np.atleast_2d(rows))
    stacks = {mode: np.vstack(parts) for mode, parts in found.items()}
    return {mode: rows[:: 1 + len(rows) // MOST_SEEDS] for mode, rows in stacks.items() if len(rows)}


def visited(motion: Motion, since: float = 0.0) -> Iterator[tuple[str, np.ndarray]]:
    """The motion's states from that time on, by mode."""
    path = motion.path
    kept = (path.times >= since) & np.isfinite(path.states).all(axis=1)
    kept[-1] &= path.ended is not End.LEFT_DOMAIN
    for mode in dict.fromkeys(path.modes.tolist()):
        yield mode, path.states[kept & (path.modes == mode)]


class Samples:
    """Each part is computed when it is first needed. `whole` is the frame of the domain."""

    def __init__(self, explorer: Explorer) -> None:
        self.explorer, self.question, self.system = explorer, explorer.question, explorer.system
        self.random, self.whole = explorer.random, Frame.around(explorer.system.domain.box)
        self.drawn: dict[object, np.ndarray] = {}

    def of(self, formula: Formula, count: int) -> np.ndarray:
        """States of the set, its boundary included."""
        cases = [to_sample(self.system, case) for case in closure(formula)]
        drawn = [self._within(case, count // len(cases) + 8) for case in cases]
        return np.vstack([np.zeros((0, self.system.width)), *drawn])[:, : self.system.n]

    def _within(self, where: ClosedSet, count: int) -> np.ndarray:
        """Newton's steps are slow to reach a set that is tiny beside the domain, so zoom in on where they lead."""
        points = draw(self.system, where, self.whole, count, self.random)
        if len(points) > count // 4:
            return points
        sampler = Sampler(self.system, where, self.random)
        trials = self.system.points(self.system.domain.sample(count, self.random))
        for _ in range(4):
            trials, inside = sampler.settle(trials)
        if not inside.any():
            return points
        frame = Frame.around(trials[inside, : self.system.n], 1e-6 * self.whole.scale)
        return np.vstack([points, trials[inside], draw(self.system, where, frame, count, self.random)])

    @cached_property
    def starts(self) -> Seeds:
        """States of the initial set or, with none, of the domain."""
        sets = self.question.initial or dict.fromkeys(self.system.modes, ALWAYS)
        return by_mode((mode, self.of(both([own, self.system.modes[mode].where]), 100)) for mode, own in sets.items())

    def _run(self, mode: str, y: np.ndarray, number: int, ticks: int = 0) -> Motion:
        return self.explorer.run(self.explorer.script(mode, y, number), EVENTS + ticks, 1e-6)

    @cached_property
    def runs(self) -> list[Motion]:
        """From starts far apart, for long enough to arrive if they will."""
        explorer, modes, picks = self.explorer, list(self.starts), []
        if not modes:
            return []
        for number in range(min(4 + 2 * self.system.n, 12)):
            rows = self.starts[modes[number % len(modes)]]
            direction = self.random.standard_normal(self.system.n) / (np.ptp(rows, axis=0) + 1e-300)
            picks.append((modes[number % len(modes)], rows[(rows @ direction).argmax()], number // len(modes)))
        runs = [self._run(*pick, explorer.ticks) for pick in picks]
        if self.question.destination is None:
            return runs
        for _ in range(3):
            late = [run for run in runs if explorer.arrival(run) > explorer.horizon / 2]
            if not any(run.path.ended is End.DURATION and self._moving(run) for run in late):
                break
            explorer.horizon *= LONGER
            runs = [self._run(*pick, explorer.ticks) for pick in picks]
        return runs

    def later_ends(self) -> Iterator[tuple[float, np.ndarray]]:
        """Where the runs end, and about when; and the same each time that they have gone on for as long again."""
        runs, time = self.runs, 0.0
        for count in itertools.count(1):
            time += max(run.path.times[-1] for run in runs)
            if count.bit_count() == 1:
                yield time, np.array([run.path.states[-1] for run in runs])
            runs = [
                self._run(run.path.modes[-1], run.path.states[-1], count, self.explorer.ticks)
                if run.path.ended is End.DURATION
                else run
                for run in runs
            ]

    def _moving(self, run: Motion) -> bool:
        tail = run.path.states[run.path.times >= 0.6 * run.path.times[-1]]
        return len(tail) < 2 or bool((np.ptp(tail, axis=0) > 1e-4 * self.system.domain.scale).any())

    def _end(self, run: Motion) -> float:
        return self.explorer.arrival(run) if self.question.title == "reach" else math.inf

    @cached_property
    def reached(self) -> Seeds:
        """States that every region must hold."""
        runs = self.runs if self.question.initial else []
        cut = [(run, run.path.times < self._end(run)) for run in runs]
        cut = [(run, kept & self.system.domain.contains(run.path.states)) for run, kept in cut]
        return by_mode(
            (m, run.path.states[kept & (run.path.modes == m)]) for run, kept in cut for m in self.system.modes
        )

    @cached_property
    def settled(self) -> Seeds:
        """States that an invariant part of `remain` should hold: from the target on, or the ends of the runs."""
        runs = [run for run in self.runs if self.explorer.arrival(run) < math.inf]
        if self.question.target is not None:
            return by_mode(pair for run in runs for pair in visited(run, self.explorer.arrival(run)))
        return by_mode(
            (run.path.modes[-1], run.path.states[-1])
            for run in runs
            if self.explorer.arrival(run) < 0.7 * run.path.times[-1]
        )

    @cached_property
    def settled_starts(self) -> Seeds:
        """The same for functions with a clock, which seeds read as at the start of a motion."""
        found = []
        for run in self.runs:
            path, jumps = run.path, np.array([0.0, *(jump.time for jump in run.jumps)])
            since = path.times - jumps[np.searchsorted(jumps, path.times, "right") - 1]
            fresh = (since == 0) & (np.diff(path.times, append=math.inf) > 0)
            fresh = fresh if self.system.first_stay_waits else since >= self.explorer.dwell
            late = path.times >= max(0.7 * path.times[-1], 1.2 * self.explorer.arrival(run))
            found += [(path.modes[row], path.states[row]) for row in np.flatnonzero(fresh & late)[-4:]]
        return by_mode(found)

    def frame_of(self, formula: Formula) -> Frame:
        """That of the set, less the part that is far from where the runs arrive."""
        rows = self.of(formula, 200)
        frame = Frame.around(rows, 1e-4 * self.whole.scale) if len(rows) else self.whole
        share = frame.scale / self.whole.scale
        return frame._replace(scale=self.whole.scale * np.minimum(share, 2 * share.min()))

    @cached_property
    def duration(self) -> float:
        """The longest time in which a run arrived."""
        times = [time for time in map(self.explorer.arrival, self.runs) if 0 < time < math.inf]
        return max(times, default=self.explorer.paces[0])

    def leaves_remain(self) -> bool:
        """Whether a run enters `remain` and leaves it again."""
        inside = (self.explorer.margins["remain"](run.path.states) < 1e-6 for run in self.runs)
        return any((flags[:-1] & ~flags[1:]).any() for flags in inside)

    @cached_property
    def resting(self) -> Seeds:
        """Equilibria of the modes, where they may be active."""
        system, found = self.system, []
        for name, mode in system.modes.items():
            y = resting_points(system, name, system.points(system.domain.sample(24, self.random)))
            found.append((name, y[satisfied(mode.where, y)]))
        return by_mode(found)

    def stalled(self, attracted: Certificate | None) -> Seeds:
        """Equilibria that no region can hold: away from where motions must come, or outside the `attracted` states."""
        name, found = "remain" if self.question.target is None else "target", []
        if self.question.destination is None and not attracted:
            return {}
        for mode, y in self.resting.items():
            away = ~attracted.contains(mode, y + self.system.centre) if attracted else np.zeros(len(y), bool)
            if self.question.destination is not None:
                away |= self.explorer.margins[name](y) > TOUCH
            found.append((mode, y[away]))
        return by_mode(found)

    def _is_good(self, run: Motion) -> bool:
        question, left = self.question, run.path.ended is End.LEFT_DOMAIN
        if self.explorer.fails(run) or run.path.ended is End.STUCK:
            return False
        if left or run.path.ended is End.LIMIT:
            return True
        far = np.abs(run.path.states[-1] / self.system.domain.scale).max() > 0.1
        stalls = question.stability is not None and far and not self._moving(run)
        return not stalls and (question.destination is None or self.explorer.arrival(run) < math.inf)

    @cached_property
    def labelled(self) -> tuple[Seeds, Seeds, float]:
        """States from all over the domain whose run kept the claim, those whose run did not, and the former's share."""
        system, good, bad = self.system, list[tuple[str, np.ndarray]](), list[tuple[str, np.ndarray]]()
        modes, _ = list(system.modes), self.runs  # those runs set the horizon
        for number, y in enumerate(system.domain.sample(80 + 80 * min(system.n, 4), self.random)):
            if satisfied(system.modes[mode := modes[number % len(modes)]].where, y[None])[0]:
                (good if self._is_good(self._run(mode, y, number // len(modes) + 1)) else bad).append((mode, y))
        return by_mode(good), by_mode(bad), len(good) / max(1, len(good) + len(bad))
