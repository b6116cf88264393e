"""One run of a switched system, from decision to decision."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.model.system import Switch
from lyapswitch.simulation.charts import ON_SURFACE, Atlas, Chart, Reading, Signs, holds
from lyapswitch.simulation.flow import TOLERANCE, Flow, Stop
from lyapswitch.simulation.timers import Timer
from lyapswitch.simulation.trajectory import End, Piece

ZENO_EVENTS, ZENO_SHARE = 50, 1e-6  # that many events, within that share of the time so far
BAND = 0.01  # how far a flow along a surface may stray before it has left, as a share of the surface's slack
_ENDS = {Stop.UNDEFINED: End.UNDEFINED, Stop.ARRIVED: End.CONVERGED}


class Jump(NamedTuple):
    """A switch that was taken at `y`. `surface` says that meeting a surface, and not the clock, prompted it."""

    time: float
    y: np.ndarray
    switch: Switch
    surface: bool


class Continuation(NamedTuple):
    """A flow that continues the run. `ahead` has the side of each surface that the state is, or is about to be, on."""

    flow: Flow
    surfaces: Sequence[Expr]
    values: np.ndarray
    slack: np.ndarray
    ahead: Signs
    partner: str = ""


@dataclass
class Run:
    """`choose(run, switches, forced)` decides, at each event and after each `pause()` while a switch is allowed.

    `vary(time)`, if given, sets the parameters after each pause.
    """

    atlas: Atlas
    point: np.ndarray
    mode: str
    dwell: float
    choose: Callable[[Run, list[Switch], bool], Switch | None]
    pause: Callable[[], float]
    vary: Callable[[float], Sequence[float]] | None = None
    tolerance: float = TOLERANCE
    events: int = 200_000
    steps: int = 2_000_000
    time: float = 0.0
    jumps: list[Jump] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.system, self.n = self.atlas.system, self.atlas.system.n
        self.pieces: list[Piece] = []
        self.timer = Timer(self.system, self.dwell, self.mode)
        self._floor = max(min(1e-10, 1e-6 * self._size(self.point)), 1e-90) if self.atlas.rests else 0.0
        self._on: set[Expr] = set()  # surfaces that the state is known to be on
        self._crossing: dict[Expr, float] = {}  # and the way in which the mode's own flow was crossing some of them
        self._readings: dict[Chart, tuple[Reading, dict[Expr, float]]] = {}
        self._record()

    @property
    def y(self) -> np.ndarray:
        return self.point[: self.n]

    def _size(self, point: np.ndarray) -> float:
        return float((np.abs(point[: self.n]) / self.system.domain.scale).max())

    def _record(self) -> None:
        self.pieces.append(Piece(np.array([[self.time, *self.y]]), self.mode))

    def _read(self, chart: Chart, landing: np.ndarray | None = None) -> tuple[Reading, dict[Expr, float]]:
        """The chart at the state, or at the point where a reset lands, and the sign of each of its surfaces."""
        if landing is None and chart in self._readings:
            return self._readings[chart]
        point, on = (self.point, self._on) if landing is None else (landing, set())
        least = 100 * self._floor if self.atlas.rests else 1e-4
        reading = chart.read(self.atlas.signed(point), max(self._size(point), least))
        sides = (np.sign(reading.values) * (np.abs(reading.values) > reading.slack)).tolist()
        result = reading, {g: 0.0 if g in on else side for g, side in zip(chart.surfaces, sides, strict=True)}
        if landing is None:
            self._readings[chart] = result
        return result

    def may_be_in(self, mode: str) -> bool:
        chart = self.atlas.chart(mode)
        return holds(chart.where, self._read(chart)[1])

    def preview(self, switch: Switch | None, time: float) -> np.ndarray:
        """Roughly the state after that switch, if any, and then that short time or one step."""
        point = self.atlas.reset(switch, self.point) if switch else self.point
        chart = self.atlas.chart(switch.target if switch else self.mode)
        velocity = self._read(chart, point if switch and switch.reset else None)[0].velocity
        return velocity if self.system.discrete else point[: self.n] + time * velocity

    def _allowed(self) -> list[Switch]:
        if self.time < self.timer.ready:
            return []
        chart = self.atlas.chart(self.mode)
        signs = self._read(chart)[1]
        return [switch for switch, test in chart.switches.items() if holds(test, signs)]

    def _failure(self) -> End | None:
        if not np.isfinite(self.y).all():
            return End.UNDEFINED
        if self.atlas.walls and not self.atlas.domain.contains(self.y[None] * (1 - 1e-12))[0]:
            return End.LEFT_DOMAIN
        return None

    def _switch(self, switch: Switch, surface: bool) -> End | None:
        self.jumps.append(Jump(self.time, self.y, switch, surface))
        self.point, self.mode = self.atlas.reset(switch, self.point), switch.target
        self.timer.enter(self.mode, self.time)
        self._crossing = {}
        if switch.reset is not None:
            self._on, self._readings = set(), {}
        end = self._failure() if switch.reset is not None else None
        if end is End.LEFT_DOMAIN or not (end or self.system.discrete):
            self._record()
        return end

    def _set_parameters(self) -> None:
        if self.vary is not None:
            values = self.vary(self.time)
            self.point = np.concatenate([self.y, values, self.point[self.n + len(values) :]])
            self._on, self._readings = {g for g in self._on if not g.free >> self.n}, {}

    def until(self, duration: float) -> End:
        with np.errstate(all="ignore"):
            return self._iterate(duration) if self.system.discrete else self._integrate(duration)

    def _iterate(self, duration: float) -> End:
        for _ in range(min(int(duration), self.events)):
            self._set_parameters()
            allowed, forced = self._allowed(), self.time >= self.timer.due or not self.may_be_in(self.mode)
            if forced and not allowed:
                return End.STUCK
            if allowed and (switch := self.choose(self, allowed, forced)) and (end := self._switch(switch, False)):
                return end
            image = self._read(self.atlas.chart(self.mode))[0].velocity
            self.point, self.time, self._readings = np.concatenate([image, self.point[self.n :]]), self.time + 1, {}
            if (end := self._failure()) is not End.UNDEFINED:
                self._record()
            if end or self._size(self.point) < self._floor:
                return end or End.CONVERGED
        return End.DURATION if self.time >= duration else End.LIMIT

    def _integrate(self, duration: float) -> End:
        recent: deque[float] = deque(maxlen=ZENO_EVENTS)
        asked, met, change = -1.0, False, 0.0
        for _ in range(self.events):
            if self.time >= duration or self.steps <= 0:
                break
            if self._size(self.point) < self._floor:
                return End.CONVERGED
            if len(recent) == ZENO_EVENTS and self.time - recent[0] <= ZENO_SHARE * self.time:
                return End.ZENO
            if self.vary is not None and self.time >= change:
                self._set_parameters()
                change = self.time + self.pause()
            chart, allowed, switch = self._chart(self.mode), self._allowed(), None
            expired = self.time >= self.timer.due
            if (motion := None if expired else self._continuation(chart)) is None:
                onward = [s for s in allowed if self._continuation(self._chart(s.target, s), s)]
                motion = None if onward or expired else next(filter(None, map(self._slide, allowed)), None)
                if not (motion or allowed) and (expired or not (motion := self._short_of_the_wall(chart))):
                    return End.STUCK
                switch = None if motion else self.choose(self, onward or allowed, True)
            if motion and allowed and self.time > asked:
                switch = self.choose(self, allowed, False)
            if motion is None or switch:
                assert switch is not None
                end, asked = self._switch(switch, met), self.time
            else:
                if (stop := self.timer.ready) <= self.time:
                    stop = self.time + self.pause() if allowed else duration
                end, met = self._advance(motion, min(stop, duration, self.timer.due, change if self.vary else duration))
            if end:
                return end
            if met or switch:
                recent.append(self.time)
        return End.DURATION if self.time >= duration else End.LIMIT

    def _ahead(self, chart: Chart, reading: Reading, signs: Signs, velocity: np.ndarray) -> dict[Expr, float]:
        ahead = dict(signs)
        if 0.0 in ahead.values():
            rates, scale = reading.gradients @ velocity, self.system.domain.scale
            clear = np.abs(rates) > ON_SURFACE * self._size(velocity) * (np.abs(reading.gradients) @ scale)
            turns = zip(chart.surfaces, (np.sign(rates) * clear).tolist(), strict=True)
            ahead = {g: signs[g] or turn for g, turn in turns}
        return ahead

    def _landing(self, switch: Switch | None) -> np.ndarray | None:
        return self.atlas.reset(switch, self.point) if switch and switch.reset else None

    def _own_flow(self, chart: Chart, switch: Switch | None) -> Continuation:
        reading, signs = self._read(chart, self._landing(switch))
        ahead = self._ahead(chart, reading, signs, reading.velocity)
        if switch is None:
            ahead |= {g: side for g, side in self._crossing.items() if ahead.get(g) == 0}
        ahead |= dict.fromkeys(chart.held, 0.0)
        return Continuation(chart.flow, chart.surfaces, reading.values, reading.slack, ahead)

    def _continuation(self, chart: Chart, switch: Switch | None = None) -> Continuation | None:
        """The chart's own flow, now or after a switch, unless that is about to leave its `where`."""
        motion = self._own_flow(chart, switch)
        return motion if holds(chart.where, motion.ahead) else None

    def _short_of_the_wall(self, chart: Chart) -> Continuation | None:
        """The chart's own flow, if the state is still in its `where`, however near a wall. It may only tend to that."""
        motion = self._own_flow(chart, None)
        sides = zip(chart.surfaces, np.sign(motion.values).tolist(), strict=True)
        ahead = dict(motion.ahead) | {g: side for g, side in sides if side and motion.ahead[g]}
        return motion._replace(ahead=ahead) if holds(chart.where, ahead) else None

    def _chart(self, mode: str, switch: Switch | None = None) -> Chart:
        """The mode's chart, with each sign on the side that the motion takes next, or else sliding."""
        whole = self.atlas.chart(mode)
        if not whole.relays:
            return whole
        signs = self._read(whole, self._landing(switch))[1]
        options = [
            [(name, side * int(signs[g]))] if abs(signs[g]) > 0 else [(name, k) for k in (1, -1, 0)]
            for name, (g, side) in whole.relays.items()
        ]
        choices = sorted(itertools.product(*options), key=lambda sides: sum(not side for _, side in sides))
        charts = (self.atlas.chart(mode, sides) for sides in choices)
        lasting = (chart for chart in charts if holds(chart.regime, self._own_flow(chart, switch).ahead))
        return next(lasting, self.atlas.chart(mode, choices[0]))

    def _slide(self, switch: Switch) -> Continuation | None:
        """Sliding between this mode and the switch's target, if each pushes the state into the other."""
        if not self.timer.chatters(self.mode, switch.target) or switch.reset or switch.target == self.mode:
            return None
        one, other = self._chart(self.mode), self._chart(switch.target)
        (here, signs), (there, their_signs) = self._read(one), self._read(other)
        for k, surface in enumerate(one.surfaces):
            a, b = here.gradients[k] @ here.velocity, here.gradients[k] @ there.velocity
            if signs[surface] or not a * b < 0:
                continue
            velocity = (b * here.velocity - a * there.velocity) / (b - a)
            ahead = self._ahead(one, here, signs, velocity) | self._ahead(other, there, their_signs, velocity)
            back = [test for s, test in other.switches.items() if s.target == self.mode and not s.reset]
            if holds(one.where, ahead) and holds(one.switches[switch], ahead) and any(holds(t, ahead) for t in back):
                surfaces = [*one.surfaces, *other.surfaces]
                slack = np.where([g is surface for g in surfaces], np.inf, np.concatenate([here.slack, there.slack]))
                values = np.concatenate([here.values, there.values, [a, b]])
                ahead |= dict.fromkeys(one.held, 0.0)
                return Continuation(self.atlas.slide(one, other, surface), surfaces, values, slack, ahead, other.name)
        return None

    def _advance(self, motion: Continuation, stop: float) -> tuple[End | None, bool]:
        """Flow until that time or the next event. Returns the end, if this is it, and whether there was an event."""
        m, limits, values = len(motion.surfaces), motion.flow.unlimited.copy(), motion.values.tolist()
        sides = [motion.ahead[g] for g in motion.surfaces] + np.sign(values[m:]).tolist()
        for k, (side, value) in enumerate(zip(sides, values, strict=True)):
            if side == 0:
                limits[:, k] = value - BAND * motion.slack[k], value + BAND * motion.slack[k]
            elif side > 0:
                limits[0, k] = min(value, 0.0)
            else:
                limits[1, k] = max(value, 0.0)
        limits[1, len(values) :] = 0.0
        arc = motion.flow.advance(self.point, stop - self.time, limits, tolerance=self.tolerance, floor=self._floor)
        rows = arc.rows[1:]
        if len(rows):
            rows[:, 0] = np.minimum(rows[:, 0] + self.time, stop)
            rows[-1, 0] = stop if arc.stop is Stop.TIME else rows[-1, 0]
            self.pieces.append(Piece(rows, self.mode, motion.partner))
            self.time, self.steps = float(rows[-1, 0]), self.steps - len(rows)
            self.point = np.concatenate([rows[-1, 1:], self.point[self.n :]])
        passed = ((arc.watched > limits[1]).astype(float) - (arc.watched < limits[0])).tolist()
        crossed = {g: way for g, way in zip(motion.surfaces, passed[:m], strict=True) if way}
        self._on = {g for g, side in motion.ahead.items() if g in crossed or side == 0}
        self._crossing, self._readings = {} if motion.partner else crossed, {}
        return End.LEFT_DOMAIN if any(passed[len(values) :]) else _ENDS.get(arc.stop), arc.stop is Stop.EVENT
