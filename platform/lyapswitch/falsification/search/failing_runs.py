"""Looking for a motion that fails, by evolving scripts, and writing it as a course that can be proved."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.formulas import Conjunction
from lyapswitch.core.expressions.graph import Expr, substitute
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.falsification.confirm.boundaries import exactly
from lyapswitch.falsification.confirm.courses import DEPARTURE, EXIT, UNSAFE, Course, Stretch, Timing
from lyapswitch.falsification.confirm.safety import starts
from lyapswitch.falsification.schedule import exact_values
from lyapswitch.falsification.search.motions import ANY, TOUCH, Explorer, Motion, Script

KINDS = {"unsafe": UNSAFE, "beyond": DEPARTURE, "edge": EXIT}
NEAR = 1e-7  # the margin under which a motion may have touched a set
PARENTS = 3  # kept for each way of failing
BEYOND = 1e-4  # how far a motion is followed out of the domain, as a share of the time in which it crosses it


class Evolution:
    """Keeps the scripts that come nearest to each way of failing. `seeds` are states of the initial set, by mode."""

    def __init__(self, explorer: Explorer, seeds: Mapping[str, np.ndarray]) -> None:
        self.explorer, self.seeds, self.random = explorer, seeds, explorer.random
        self.question, self.system = explorer.question, explorer.system
        self.parents: dict[str, list[tuple[float, Script]]] = {}
        self.latest: list[Motion] = []  # the runs that have not arrived

    def judge(self, motion: Motion) -> bool:
        """Note the motion, and say whether it fails."""
        failures = self.explorer.failures(motion)
        for name, (margin, _) in failures.items():
            kept = [*self.parents.get(name, ()), (margin, motion.script)]
            self.parents[name] = sorted(kept, key=lambda pair: pair[0])[:PARENTS]
        return any(margin < NEAR for margin, _ in failures.values())

    def _seed(self, mode: str) -> np.ndarray:
        return self.seeds[mode][self.random.integers(len(self.seeds[mode]))]

    def _mutated(self, script: Script) -> Script:
        random, fresh = self.random, self.explorer.script(script.mode, script.y, 2)
        change, y = random.integers(5) if self.explorer.is_free else 0, script.y
        if change == 0:
            other = self._seed(script.mode)
            if random.random() < 0.4:
                y = np.where(random.random(len(y)) < 0.4, other, y)
            else:
                y = y + (other - y) * random.random() ** 2
            return script._replace(y=y if satisfied(starts(self.question, script.mode), y[None], 1e-9)[0] else other)
        if change == 1 or script.slot == math.inf:
            return fresh
        if change == 2:
            return script._replace(slot=script.slot * math.exp(0.3 * random.standard_normal() * random.random()))
        requests, values, slot = script.requests.copy(), script.values.copy(), script.slot
        if change == 3 and len(requests) < 32:
            twice = random.random() < 0.5
            order = np.arange(2 * len(requests)) // 2 if twice else np.arange(2 * len(requests)) % len(requests)
            requests, values, slot = requests[order], values[order], slot / 2 if twice else slot
        k = random.integers(len(requests))
        requests[k], values[k] = random.choice([ANY, *fresh.requests]), fresh.values[0]
        return script._replace(slot=slot, requests=requests, values=values)

    def failing(self, runs: int, events: int) -> Iterator[Motion]:
        """The motions that fail, of that many. The first are random, and the rest mostly changes to the best."""
        modes = list(self.seeds)
        for number in range(runs if modes else 0):
            parents = [kept for name, kept in self.parents.items() for _ in range(1 if name == "edge" else 3)]
            if parents and number > runs // 5 and number % 5:
                kept = parents[self.random.integers(len(parents))]
                script = self._mutated(kept[self.random.integers(len(kept))][1])
            else:
                mode = modes[self.random.integers(len(modes))]
                y, style = self._seed(mode), int(self.random.integers(1, 4)) if number % 2 else 2
                script = self.explorer.script(mode, y, style)
            if self.judge(motion := self.explorer.run(script, events)):
                yield motion

    def exact_starts(self, mode: str, y: np.ndarray) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
        """Numbers near y that are surely initial, the shortest first, each also as a state."""
        system, allowed, seen = self.system, starts(self.question, mode), set()
        order = np.floor(np.log10(system.domain.scale)).astype(int).tolist()
        nudged = [y + share * (self._seed(mode) - y) for share in (1e-5, 1e-5, 1e-3, 1e-3, 1e-3, 3e-2)]
        for digits, point in [(3, y), (6, y), *((9, point) for point in nudged)]:
            rounded = tuple(
                repr(round(x, digits - k) + 0.0) for x, k in zip((point + system.centre).tolist(), order, strict=True)
            )
            for texts in [rounded, *(_solved(system, case, rounded) for case in allowed)]:
                if texts not in seen and exactly(allowed, Course("", mode, texts, ()).start(system)):
                    seen.add(texts)
                    yield texts, np.array(list(map(Fraction, texts)), float) - system.centre

    def courses(self, motion: Motion, events: int) -> Iterator[Course]:
        """The motion again, from exact starts and more precisely, up to its first failure."""
        for point, y in itertools.islice(self.exact_starts(motion.script.mode, motion.script.y), 3):
            again = self.explorer.run(motion.script._replace(y=y), 3 * events, 1e-12)
            failures = self.explorer.failures(again).items()
            for row, margin, name in sorted((row, margin, name) for name, (margin, row) in failures if margin < NEAR):
                stretches = _stretches(self.explorer, again, name, row, margin > -TOUCH)
                yield Course(KINDS[name], motion.script.mode, point, stretches)


def _solved(system: System, case: Conjunction, texts: tuple[str, ...]) -> tuple[str, ...]:
    """The point, with each equality of the case solved exactly for a state in which it is linear, if any."""
    point, fixed = list(texts), 0

    def gap(expr: Expr, state: int, text: str) -> Fraction | None:
        y = Course("", "", (*point[:state], text, *point[state + 1 :]), ()).start(system)
        return substitute([expr], dict(enumerate(y)))[0].rational

    for expr in sorted((expr for expr, relation in case if relation == "=="), key=lambda expr: expr.free.bit_count()):
        for state in (k for k in range(system.n) if (expr.free & ~fixed) >> k & 1):
            with suppress(ZeroDivisionError):
                at_one, at_two = gap(expr, state, "1"), gap(expr, state, "2")
                if at_one is None or at_two is None:
                    continue
                if gap(expr, state, root := str(1 + at_one / (at_one - at_two))) == 0:
                    point[state] = point[state] if Fraction(point[state]) == Fraction(root) else root
                    break
        fixed |= expr.free
    return tuple(point)


def held_values(explorer: Explorer, values: Sequence[float], y: np.ndarray) -> tuple[str, ...]:
    """Exact values for the parameters and, in continuous time, the side of each sign at that state."""
    system, texts = explorer.system, list(exact_values(Problem(explorer.question), np.array(values)).values())
    point = system.points(y[None])
    point[0, system.n : system.n + len(values)] = values
    signs = {} if system.discrete else system.signs
    for name, argument in signs.items():
        point[0, system.names[name].data] = side = -1 if Tape([argument])(point).item() < 0 else 1
        texts.append(str(side))
    return tuple(texts)


def _stretches(explorer: Explorer, motion: Motion, name: str, row: float, touches: bool) -> tuple[Stretch, ...]:
    """Cut the motion at each switch, and wherever a parameter, a sign or the sliding changes."""
    system, path, rows = explorer.system, motion.path, np.arange(len(motion.path.times))
    end = float(np.interp(row, rows, path.times))
    at_end = int((path.times[: int(row) + 1] == end).sum()) - 1
    jumps = [jump for jump in motion.jumps if jump.time < end]
    jumps += [jump for jump in motion.jumps if jump.time == end][: max(at_end, 0)]
    surfaces = {jump.time for jump in jumps if jump.surface} | ({end} if touches else set())
    cuts = {0.0, *(jump.time for jump in jumps)}
    cuts |= {time for (_, old), (time, new) in itertools.pairwise(motion.changes) if old != new}
    if name == "beyond":
        margin, arrival = explorer.first("target", motion)
        cuts.add(time := float(np.interp(arrival, rows, path.times)))
        if margin > -TOUCH:
            surfaces.add(time)

    def regime(time: float) -> tuple[tuple[str, ...], str]:
        values = next((new for at, new in reversed(motion.changes) if at <= time), [])
        y = np.array([np.interp(time, path.times, column) for column in path.states.T])
        return held_values(explorer, values, y), str(path.sliding[min(np.searchsorted(path.times, time), rows[-1])])

    if not system.discrete and (system.signs or (path.sliding != "").any()):
        instants = np.unique(path.times[path.times <= end])
        regimes = [regime(time) for time in ((instants[:-1] + instants[1:]) / 2).tolist()]
        sides = [(values[len(system.parameters) :], partner) for values, partner in regimes]
        turns = {float(time) for time, old, new in zip(instants[1:], sides, sides[1:], strict=False) if old != new}
        cuts, surfaces = cuts | turns, surfaces | turns
    times, stretches = sorted(time for time in cuts if time <= end), list[Stretch]()
    for time, until in zip(times, [*times[1:], end], strict=True):
        values, partner = regime(time if system.discrete else (time + until) / 2)
        switches: list[int | None] = [system.switches.index(jump.switch) for jump in jumps if jump.time == time]
        switches = switches or [None]
        stretches += [Stretch(switch, Fraction(0), values) for switch in switches[:-1]]
        on_surface = until in surfaces and not system.discrete and not (name == "edge" and until == end)
        stretches.append(Stretch(switches[-1], Fraction(f"{until - time:.12g}"), values, on_surface, partner))
    if name == "edge" and not system.discrete and at_end <= 0:
        speed = np.abs((path.states[-1] - path.states[-2]) / system.domain.scale).max() / (end - path.times[-2])
        stretches[-1] = stretches[-1]._replace(duration=stretches[-1].duration + Fraction(f"{BEYOND / speed:.3g}"))
    return _within_dwell_limits(Timing(system, motion.script.mode), stretches)


def _within_dwell_limits(timing: Timing, stretches: list[Stretch]) -> tuple[Stretch, ...]:
    """The stretches, with each stay that rounding has put just outside its limits brought back."""
    for k, stretch in enumerate(stretches):
        if stretch.switch is not None:
            timing.switch(timing.system.switches[stretch.switch].target)
        timing.wait(stretch.duration, stretch.duration)
        ends_stay = k + 1 < len(stretches) and stretches[k + 1].switch is not None
        change = (timing.early if ends_stay else 0) - timing.overdue
        if change and abs(change) < stretch.duration / 10**6:
            timing.wait(change, change)
            stretches[k] = stretch._replace(duration=stretch.duration + change, surface=False)
    return tuple(stretches)
