"""Simulated motions of a safety question, and how near each comes to failing. Nothing here is a proof."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.formulas import Atom, Formula
from lyapswitch.core.model.system import Switch, System
from lyapswitch.core.questions.safety import Safety, complement
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.simulation.charts import Atlas
from lyapswitch.simulation.jacobians import linearised
from lyapswitch.simulation.runs import Jump, Run
from lyapswitch.simulation.trajectory import End, Trajectory

STAY, ANY = -1, -2  # requests that name no mode
PACES = 25  # in a run, at first
STIFFEST = 20_000  # paces of the fastest state in a run
FEW = 4  # states
MOST_TICKS = 400
TOUCH = 1e-9  # the margin within which a state is on a set's boundary
GRAZE = 1e-6  # the margin of a motion that touches the domain's edge, which is no failure


class Script(NamedTuple):
    """All that is free in a motion. Time is cut into slots, which take the `requests` and the `values` in turn.

    A request is the number of the mode to switch to, STAY or ANY. A row of `values` has each parameter with a range.
    """

    mode: str
    y: np.ndarray
    slot: float
    requests: np.ndarray
    values: np.ndarray
    duration: float | None = None  # in place of the explorer's horizon

    def turn(self, time: float) -> int:
        return int(time / self.slot + 1e-9) % len(self.requests) if self.slot < math.inf else 0


class Motion(NamedTuple):
    """`changes` are the times at which the parameters were set, with their values. The states are in y."""

    script: Script
    path: Trajectory
    jumps: list[Jump]
    changes: list[tuple[float, list[float]]]


class Margin:
    """About how far states are from a set, as a share of the domain: negative inside it."""

    def __init__(self, system: System, formula: Formula) -> None:
        self.formula, self.discrete = formula, system.discrete
        self.exprs = list(dict.fromkeys(atom.expr for case in formula for atom in case))
        self.tape = Tape(self.exprs)
        spread = self.tape(system.domain.sample(64, np.random.default_rng(0))) if self.exprs else np.zeros((1, 0))
        self.spread = np.nan_to_num(np.ptp(spread, axis=0), nan=1.0) + 1e-300

    def _joined(self, values: np.ndarray) -> np.ndarray:
        margin = np.full(len(values), 1e3)
        for case in self.formula:
            columns = values[:, [self.exprs.index(atom.expr) for atom in case]]
            columns = np.where([atom.relation == "==" for atom in case], np.abs(columns), columns)
            margin = np.fmin(margin, columns.max(axis=1, initial=-1e3))
        return margin

    def _values(self, y: np.ndarray) -> np.ndarray:
        return self.tape(y) / self.spread if self.exprs else np.zeros((len(y), 0))

    def __call__(self, y: np.ndarray) -> np.ndarray:
        return self._joined(self._values(y))

    def along(self, path: Trajectory) -> tuple[np.ndarray, np.ndarray]:
        """Fractional row numbers and the margins there. They include each crossing, so no thin set is missed."""
        values, places = self._values(path.states), np.arange(len(path.times), dtype=float)
        row, column = np.nonzero((values[:-1] * values[1:] < 0) & (np.diff(path.times) > 0)[:, None])
        if self.discrete or not len(row):
            return places, self._joined(values)
        places = np.sort([*places, *(row + values[row, column] / (values[row, column] - values[row + 1, column]))])
        middles = (places[:-1] + places[1:]) / 2
        places = np.sort([*places, *middles[np.diff(path.times)[middles.astype(int).clip(max=len(values) - 2)] > 0]])
        return places, self._joined(np.column_stack([np.interp(places, np.arange(len(v)), v) for v in values.T]))


class Explorer:
    """Runs scripts for the time `horizon`, with switches at least `dwell` apart."""

    def __init__(self, question: Safety, dwell: float, random: np.random.Generator) -> None:
        self.question, self.system, self.random = question, question.system, random
        self.dwell = dwell if self.system.discrete else dwell * (1 + 1e-9)
        stays = [mode.stay.most or mode.stay.least for mode in self.system.modes.values() if mode.stay]
        longest = max([dwell, *map(approximate, stays)])
        self.horizon = PACES * max(self.paces[0], min(longest, 100 * self.paces[0]) / 4)
        self.horizon = max(self.horizon, self.settling_time if self.system.n > FEW else 0.0)
        self.low, self.high = self.system.box[:, self.system.n : self.system.n + len(self.system.parameters)]
        self.is_free = bool(self.system.switches or self.system.parameters)

    @cached_property
    def settling_time(self) -> float:
        """That of the slowest decay in a linearisation, which in a long chain far outlasts each state's own pace."""
        system = self.system
        values = np.linalg.eigvals(linearised(system, system.box[:, system.n : -2].mean(axis=0, keepdims=True)))
        rates = 1 - np.abs(values) if system.discrete else -values.real
        return min(8 / rates[rates > 1e-6 / self.paces[1]].min(initial=math.inf), STIFFEST * self.paces[1])

    @property
    def ticks(self) -> int:
        """About how many events the modes' timers force in a run, up to MOST_TICKS."""
        stays = [approximate(mode.stay.most) for mode in self.system.modes.values() if mode.stay and mode.stay.most]
        return int(min(2 * self.horizon / max(stays, default=math.inf), MOST_TICKS))

    @cached_property
    def atlas(self) -> Atlas:
        return Atlas(self.system)

    @cached_property
    def paces(self) -> tuple[float, float]:
        """The times in which the slowest and the fastest state cross the domain."""
        system = self.system
        y = system.domain.sample(48, np.random.default_rng(0))
        rates = [Tape(mode.field)(system.points(y)) - system.discrete * y for mode in system.modes.values()]
        speeds = np.nan_to_num(np.abs(rates)).mean(axis=(0, 1)) / system.domain.scale
        speeds = speeds[speeds > 1e-5 * speeds.max()] if speeds.any() else np.ones(1)
        slowest, fastest = 0.5 / speeds.min(), 0.5 / speeds.max()
        return (max(slowest, 1.0), max(fastest, 1.0)) if system.discrete else (slowest, fastest)

    @cached_property
    def margins(self) -> dict[str, Margin]:
        """From the question's sets, from what lies `beyond` its `remain`, and from the domain's `edge`."""
        question, system = self.question, self.system
        sets = {"unsafe": question.unsafe, "target": question.target, "remain": question.remain}
        sets["beyond"] = None if question.remain is None else complement(question.remain)
        sets["edge"] = tuple((Atom(-wall, "<"),) for wall in system.domain.walls(system.y))
        return {name: Margin(system, formula) for name, formula in sets.items() if formula is not None}

    def script(self, mode: str, y: np.ndarray, number: int) -> Script:
        """A random script. By its number, one in three never switches unless forced, and one always does."""
        random, (slowest, fastest) = self.random, self.paces
        length = 1 if number % 3 < 2 or not self.is_free else int(random.choice([2, 2, 3, 4, 8]))
        slot = 3 * slowest * (max(fastest / slowest, 0.1) / 10) ** random.random()
        modes = len(self.system.modes)
        requests = random.integers(STAY, modes, length) if length > 1 else np.array([STAY - number % 3])
        shares = random.uniform(-2, 3, (length, len(self.low))).clip(0, 1)
        slot = math.inf if requests.tolist() == [STAY] or not self.is_free else slot
        return Script(mode, y, slot, np.maximum(requests, ANY), self.low + (self.high - self.low) * shares)

    def run(self, script: Script, events: int, tolerance: float = 1e-7) -> Motion:
        check_time()
        system, modes, changes = self.system, list(self.system.modes), []

        def choose(run: Run, switches: Sequence[Switch], forced: bool) -> Switch | None:
            request = script.requests[script.turn(run.time)]
            wanted = [s for s in switches if request == ANY or (request >= 0 and s.target == modes[request])]
            if wanted:
                return wanted[len(run.jumps) % len(wanted)]
            return switches[0] if forced else None

        def pause() -> float:
            return script.slot * (math.floor(run.time / script.slot + 1e-9) + 1) - run.time

        def vary(time: float) -> list[float]:
            changes.append((time, script.values[script.turn(time)].tolist()))
            return changes[-1][1]

        point = system.points(script.y[None])[0]
        point[system.n : system.n + len(self.low)] = script.values[0]
        run = Run(self.atlas, point, script.mode, self.dwell, choose, pause, vary if system.parameters else None)
        steps = max(20, 4 * system.n) * max(1, round((1e-7 / tolerance) ** 0.2))  # the method has order five
        run.tolerance, run.events, run.steps = tolerance, events, steps * events
        duration = script.duration or self.horizon
        ended = run.until(math.ceil(duration) if system.discrete else duration)
        path = Trajectory.join(system, run.pieces, ended)
        path.states[:] = np.vstack([piece.rows for piece in run.pieces])[:, 1:]
        return Motion(script, path, run.jumps, changes)

    def first(self, name: str, motion: Motion, after: float = 0.0) -> tuple[float, float]:
        """The least margin from that set after that row, and its row; of the first visit, if there is one."""
        places, margins = self.margins[name].along(motion.path)
        last = len(motion.path.times) - 1 - (motion.path.ended is End.LEFT_DOMAIN and self.system.discrete)
        kept = (places >= after) & (places <= last)
        places, margins = places[kept], np.nan_to_num(margins[kept], nan=np.inf)
        if not len(places):
            return math.inf, after
        if (inside := margins < -TOUCH).any():
            beyond = np.flatnonzero(~inside & (np.arange(len(inside)) > inside.argmax()))
            margins = margins[: beyond[0] if len(beyond) else None]
            best = int(np.argmax(margins <= max(margins.min(), -1e-3)))  # deep enough, and no later than need be
            return margins.min(), places[best]
        best = int(np.argmax(margins <= max(margins.min(), TOUCH)))
        return margins[best], places[best]

    def failures(self, motion: Motion) -> dict[str, tuple[float, float]]:
        """For each way of failing in finite time, the margin by which the motion avoids it, and the row."""
        question, path, found = self.question, motion.path, {}
        arrival = self.first("target", motion) if question.target is not None else (math.inf, 0.0)
        if question.unsafe is not None:
            found["unsafe"] = self.first("unsafe", motion)
        if question.remain is not None and question.target is not None:
            found["beyond"] = self.first("beyond", motion, arrival[1]) if arrival[0] <= TOUCH else (math.inf, 0.0)
        if question.confined and not (question.title == "reach" and arrival[0] <= TOUCH):
            last = len(path.times) - 1
            if path.ended is End.LEFT_DOMAIN:
                found["edge"] = -1.0, last
            else:  # the first tenth of the motion does not count
                found["edge"] = max(self.margins["edge"](path.states[-1 - last * 9 // 10 :]).min(), GRAZE), last
        return found

    def fails(self, motion: Motion) -> bool:
        return any(margin < -TOUCH for margin, _ in self.failures(motion).values())

    def arrival(self, motion: Motion) -> float:
        """When the motion meets the target or, with none, last enters `remain`. Infinite if it does not."""
        path = motion.path
        if self.question.target is not None:
            places, margins = self.margins["target"].along(path)
            rows = places[margins <= TOUCH][:1]
        else:
            away = np.flatnonzero(self.margins["remain"](path.states) > 0)
            rows = np.arange(away[-1] + 1 if len(away) else 0, len(path.times))[:1]
        return float(np.interp(rows[0], np.arange(len(path.times)), path.times)) if len(rows) else math.inf
