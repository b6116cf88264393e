"""Integrating one vector field until a watched quantity leaves its limits. Plain floating point: this proves nothing.

The method is Dormand and Prince's 5(4) pair. It reads tapes, so a new system compiles nothing. A step ends on
each kink of the field (abs, min, max), so that no feature between two kinks is stepped over, however thin.
"""

import functools
import math
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.arithmetic.kernels import compiled, inlined, kernel
from lyapswitch.core.expressions.graph import Expr, Op, apply, combine, linear_form, walk
from lyapswitch.core.expressions.operators import compiled_dispatch
from lyapswitch.core.taylor import models
from lyapswitch.core.taylor.models import COUNT, FIRST, OP, TARGET
from lyapswitch.core.taylor.tape import Tape

TOLERANCE = 1e-9  # of one step, relative to the state
STRIDE = 0.05  # the longest step, as a share of the domain
NOISE = 1e-14  # a kink's argument has changed sign once it is past zero by this share of the size of its terms
TABLEAU = np.array(
    [
        [1 / 5, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
)
ERROR = np.array([71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40])
_apply = compiled_dispatch(lambda operator: inlined(operator.value(math)), inlined(lambda u, p: math.nan))


class Stop(IntEnum):
    TIME = 0
    EVENT = 1
    STEPS = 2
    UNDEFINED = 3
    ARRIVED = 4


class Arc(NamedTuple):
    """`rows` are (time, y) after each step, the start first. `watched` holds the watched quantities at the end."""

    rows: np.ndarray
    stop: Stop
    watched: np.ndarray


class Flow:
    """dy/dt = field. `scale` is the size of each state; lengths are measured as max |y_i| / scale_i.

    If the motion is `bounded` by a domain of that size, no step crosses more than a small share of it.
    """

    def __init__(self, field: Sequence[Expr], watched: Sequence[Expr], scale: np.ndarray, bounded: bool = True) -> None:
        self._stride = STRIDE if bounded else math.inf
        kinks = [node.args[0] for node in walk(field) if node.op is Op.ABS and node.free]
        self._field, self._scale = packed(Tape(field)), np.array(scale, float)
        self._watched, self._kinks = packed(Tape([*watched, *kinks, *map(_size_of_terms, kinks)])), len(kinks)
        self.unlimited = np.outer([-np.inf, np.inf], np.ones(len(watched)))

    def advance(
        self,
        point: np.ndarray,
        duration: float,
        limits: np.ndarray | None = None,
        *,
        tolerance: float = TOLERANCE,
        floor: float = 0.0,
        steps: int = 2000,
    ) -> Arc:
        """Flow from a full row until just past a limit (two rows: low, high), or to within `floor` of the origin."""
        own = self.unlimited.shape[1]
        rows, watched = np.empty((steps + 1, len(self._scale) + 1)), np.empty((5, own + 2 * self._kinks))
        all_limits = np.empty((2, watched.shape[1]))
        all_limits[0], all_limits[1] = -np.inf, np.inf
        all_limits[:, :own] = self.unlimited if limits is None else limits
        arguments = (np.array(point, float), all_limits, self._scale, float(duration), tolerance, float(floor))
        room = (np.empty((7, len(self._scale))), np.array(point, float), np.array(point, float))
        count, stop = _advance(self._field, self._watched, self._kinks, self._stride, *arguments, rows, watched, *room)
        return Arc(rows[:count].copy(), Stop(stop), watched[0, :own])


@functools.lru_cache(maxsize=256)
def flow_of(
    field: tuple[Expr, ...], watched: tuple[Expr, ...], scale: tuple[float, ...], backward: bool = False
) -> Flow:
    """The `Flow` of the field, or of its reverse, made once."""
    return Flow([-part for part in field] if backward else field, watched, np.array(scale))


def _size_of_terms(expr: Expr) -> Expr:
    constant, terms = linear_form(expr)
    return combine(((abs(weight), apply(Op.ABS, term)) for term, weight in terms.items()), abs(constant))


def packed(tape: Tape) -> tuple[np.ndarray, ...]:
    """The tape as `evaluate` reads it."""
    return (*tape.program[:4], tape.outputs, tape.variables, tape.memory())


@inlined
def evaluate(tape: tuple[np.ndarray, ...], point: np.ndarray, out: np.ndarray, row: int) -> None:
    """Write the tape's values at one point into that row of `out`, with no error bounds."""
    code, sources, weights, constants, outputs, variables, memory = tape
    for i in range(len(variables)):
        memory[i * models.rows(0)] = point[variables[i]]
    for step in range(len(code)):
        op, first, value = code[step, OP], code[step, FIRST], constants[step]
        u = memory[sources[first]] if code[step, COUNT] else 0.0
        if op == Op.SUM.value:
            for k in range(first, first + code[step, COUNT]):
                value += weights[k] * memory[sources[k]]
        elif op == Op.UNKNOWN.value:
            value = 0.5
        elif op == Op.PRODUCT.value:
            value = u * memory[sources[first + 1]]
        else:
            value = _apply(op, (u, value))
        memory[code[step, TARGET]] = value
    for k in range(len(outputs)):
        out[row, k] = memory[outputs[k]]


@compiled
def _read(tape: tuple[np.ndarray, ...], point: np.ndarray, out: np.ndarray, row: int) -> None:
    """`evaluate` as a call, where time matters less than the size of the code."""
    evaluate(tape, point, out, row)


@compiled
def _step(field: tuple[np.ndarray, ...], point: np.ndarray, h: float, slopes: np.ndarray, end: np.ndarray) -> None:
    """`slopes[0]` is the field at `point`; `slopes[6]` becomes the field at `end`."""
    for stage in range(6):
        for i in range(slopes.shape[1]):
            mean = 0.0
            for k in range(stage + 1):
                mean += TABLEAU[stage, k] * slopes[k, i]
            end[i] = point[i] + h * mean
        evaluate(field, end, slopes, stage + 1)


@inlined
def _error(slopes: np.ndarray, h: float, scale: np.ndarray, allowed: float) -> float:
    """The estimated error of the step just made, over what is allowed."""
    error = 1e-30
    for i in range(len(scale)):
        gap = 0.0
        for k in range(7):
            gap += ERROR[k] * slopes[k, i]
        error += abs(h * gap) / scale[i] / allowed
    return error


@inlined
def _beyond(values: np.ndarray, limits: np.ndarray, count: int) -> bool:
    passed = False
    for k in range(count):
        passed |= values[0, k] < limits[0, k] or values[0, k] > limits[1, k]
    return passed


@kernel
def _advance(digest: int) -> Callable[..., Any]:
    def advance(
        field: tuple[np.ndarray, ...],
        watch: tuple[np.ndarray, ...],
        kinks: int,
        stride: float,
        point: np.ndarray,
        limits: np.ndarray,
        scale: np.ndarray,
        duration: float,
        tolerance: float,
        floor: float,
        rows: np.ndarray,
        values: np.ndarray,
        slopes: np.ndarray,
        end: np.ndarray,
        probe: np.ndarray,
    ) -> tuple[int, int]:
        n = len(scale) + 0 * digest
        time, h, count, stop = 0.0, duration, 0, -1
        width, least = values.shape[1], 1e-5 * floor if floor else 1e-17
        own = width - 2 * kinks  # the caller's quantities; then come the kinks' arguments, and the sizes of their terms
        while True:
            evaluate(field, point, slopes, 0)
            evaluate(watch, point, values, 0)
            size, speed, rows[count, 0] = 0.0, 1e-300, time
            for i in range(n):
                rows[count, 1 + i] = point[i]
                size, speed = max(size, abs(point[i]) / scale[i]), max(speed, abs(slopes[0, i]) / scale[i])
            count += 1
            if stop >= 0 or time >= duration:
                return count, max(stop, Stop.TIME.value)
            if size < floor or count == len(rows):
                return count, Stop.ARRIVED.value if size < floor else Stop.STEPS.value
            for k in range(own, own + kinks):
                noise = NOISE * values[0, k + kinks]
                limits[0, k], limits[1, k] = (-np.inf, noise) if values[0, k] < 0 else (-noise, np.inf)
            h = min(h, stride / speed)
            for attempt in range(101):
                if attempt == 100:
                    return count, Stop.UNDEFINED.value
                taken = min(h, duration - time)
                _step(field, point, taken, slopes, end)
                error = _error(slopes, taken, scale, tolerance * (size + taken * speed) + least)
                h = taken * (min(5.0, 0.9 * error**-0.2) if error < 1e3 else 0.2)
                if error <= 1.0:
                    break
            if time + taken == time:
                return count, Stop.UNDEFINED.value
            # Rows 1 to 3 of `values`: just after the start, just before the end, and at the end.
            for row in range(1, 4):
                for i in range(n):
                    inward = (3 - row) * 1e-4 * taken * slopes[6, i]
                    probe[i] = point[i] + 1e-4 * taken * slopes[0, i] if row == 1 else end[i] - inward
                evaluate(watch, probe, values, row)
            for k in range(values.shape[1]):
                values[1, k], values[2, k] = values[1, k] - values[0, k], values[3, k] - values[2, k]
            whole = taken
            for k in range(values.shape[1]):  # a quantity that turns within the step may pass a limit and come back
                side = 1.0 if values[1, k] > 0 else -1.0
                room = side * (limits[1 if side > 0 else 0, k] - values[3, k])
                if side * values[2, k] < 0 and room < 4e4 * (abs(values[1, k]) + abs(values[2, k])):
                    low, high = 0.0, whole
                    for _ in range(30):
                        middle, offset = 0.5 * (low + high), 0.05 * (high - low)
                        _step(field, point, middle + offset, slopes, probe)
                        _read(watch, probe, values, 4)
                        _step(field, point, middle - offset, slopes, probe)
                        _read(watch, probe, values, 0)
                        rising = side * (values[4, k] - values[0, k]) > 0
                        low, high = (middle - offset, high) if rising else (low, middle + offset)
                        if _beyond(values, limits, width) and middle - offset < taken:
                            taken = middle - offset
                            _step(field, point, taken, slopes, end)
                            break
            _read(watch, end, values, 0)
            if _beyond(values, limits, width):
                low = 0.0
                for _ in range(52):
                    middle = 0.5 * (low + taken)
                    _step(field, point, middle, slopes, probe)
                    _read(watch, probe, values, 0)
                    low, taken = (low, middle) if _beyond(values, limits, width) else (middle, taken)
                _step(field, point, taken, slopes, end)
                if kinks and _error(slopes, taken, scale, tolerance * (size + taken * speed) + least) > 1.0:
                    h, count = 0.5 * taken, count - 1  # the shorter step has met what the whole one passed over
                    continue
                _read(watch, end, values, 0)
                if _beyond(values, limits, own):
                    stop = Stop.EVENT.value
            time = duration if taken == duration - time else time + taken
            for i in range(n):
                point[i] = end[i]

    return advance
