"""Expressions as a tape of instructions that the compiled interpreter runs, so that a new problem compiles nothing."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from lyapswitch.core.arithmetic.kernels import inlined, kernel
from lyapswitch.core.arithmetic.simd import WIDTH, advance, doubles, spread, vectors
from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.graph import Expr, Op, walk
from lyapswitch.core.taylor import models
from lyapswitch.core.taylor.models import COUNT, CURVED, FIRST, OP, ROOT, TARGET, TOGETHER

SCRATCH = 5  # registers after the variables' that the tape leaves to its caller
MOST_KEPT = (
    1 << 20
)  # rows of 64 bytes, up to which a tape for boxes keeps every model, so that remainders can be refined

# Looking up an enum's member is slow, and a small search spends most of its time making its tape.
_VARIABLE, _SUM, _AFFINE, _POWER = Op.VARIABLE, Op.SUM, Op.AFFINE, Op.POWER
_INSTRUCTIONS = [int(Op.SUM if op in (Op.AFFINE, Op.PI) else op) for op in Op]


def _double(value: Fraction) -> float:
    try:
        return operator.truediv(*value.as_integer_ratio())
    except OverflowError:
        return np.nan


def _by_layers(nodes: list[Expr]) -> list[Expr]:
    """The same order, but with wide sums over the same arguments moved up beside the first of them."""
    layers: dict[object, list[Expr]] = {}
    for node in nodes:
        layers.setdefault(node.args if len(node.args) >= models.WIDE else node, []).append(node)
    return [node for layer in layers.values() for node in layer]


class Tape:
    """The roots, ready to run on boxes (`boxes=True`) or on points. `variables` lists those that they depend on."""

    def __init__(self, roots: Sequence[Expr], boxes: bool = False) -> None:
        check_time()
        leaves: list[Expr] = []
        fixed: list[Expr] = []
        moving: list[Expr] = []
        for node in walk(roots):
            (leaves if node.op is _VARIABLE else moving if node.free else fixed).append(node)
        leaves.sort(key=lambda node: node.data)
        steps = fixed + (_by_layers(moving) if boxes else moving)
        place = dict(zip(leaves + steps, range(len(leaves) + len(steps)), strict=True)).__getitem__
        ops: list[int] = []
        constants: list[float] = []
        weights: list[float] = []
        args: list[Expr] = []
        for node in steps:
            op, data = node.op, node.data
            args += node.args
            ops += _INSTRUCTIONS[op], len(node.args)
            if op is _AFFINE:
                constants.append(data[0])
                weights += data[1].tolist()
            elif op is _SUM:
                constants.append(_double(data[0]))
                weights += map(_double, data[1])
            else:
                constants.append(_double(data) if op is _POWER else np.pi)
                weights += [0.0] * len(node.args)
        self.variables = np.array([leaf.data for leaf in leaves], np.int64)
        self.sides = len(leaves) if boxes else 0
        code = np.zeros((len(steps), ROOT + 1), np.int64)
        code[:, OP], code[:, COUNT] = ops[::2], ops[1::2]
        sources = np.fromiter(map(place, args), np.int64, len(args))
        self.outputs = np.fromiter(map(place, roots), np.int64, len(roots))
        self.program = (code, sources, np.array(weights, float), np.array(constants, float), len(fixed))
        room = np.zeros((4, len(leaves) + len(steps)), np.int64)
        self._size, self.kept = _allocate(*self.program[:3], len(fixed), self.outputs, len(leaves), self.sides, room)

    def memory(self) -> np.ndarray:
        return np.zeros((self._size + 1) * WIDTH)

    def enclose(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values and bounds on their errors, a row for each row of `points` and a column a root. NaN: undefined."""
        check_time()
        points = np.ascontiguousarray(points, float)
        if points.ndim != 2 or self.sides or (len(self.variables) and self.variables[-1] >= points.shape[1]):
            raise ValueError("a tape for points needs a column for each of its variables")
        values, errors = np.empty((2, len(points), len(self.outputs)))
        _enclose(*self.program, self.outputs, self.variables, self.memory(), points, values, errors)
        return values, errors

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.enclose(points)[0]


def bounds(constant: Expr) -> tuple[float, float]:
    """Doubles below and above a constant; the same double twice if it is one. NaN if it is undefined."""
    if (exact := constant.rational) is not None and math.isfinite(near := _double(exact)):
        above, below = near.as_integer_ratio()
        excess = above * exact.denominator - exact.numerator * below
        low, high = math.nextafter(near, -math.inf), math.nextafter(near, math.inf)
        return near if excess <= 0 else low, near if excess >= 0 else high
    value, error = (part.item() for part in Tape([constant]).enclose(np.zeros((1, 0))))
    return float(np.nextafter(value - error, -np.inf)), float(np.nextafter(value + error, np.inf))


def sign_of(constant: Expr) -> int:
    """0 if the constant is zero, or its sign is in doubt."""
    low, high = bounds(constant)
    return int(low > 0) - int(high < 0)


def approximate(constant: Expr) -> float:
    exact = constant.rational
    return Tape([constant])(np.zeros((1, 0))).item() if exact is None else _double(exact)


@inlined
def _starts_layer(code: np.ndarray, step: int, sources: np.ndarray) -> bool:
    first, count = code[step, FIRST], code[step, COUNT]
    if count < models.WIDE or step + 4 > len(code):
        return False
    alike = True
    for k in range(step + 1, step + 4):
        alike &= code[k, OP] == Op.SUM.value and code[k, COUNT] == count and code[k, CURVED] == code[step, CURVED]
    for k in range(first, first + 3 * count if alike else first):
        alike &= sources[k] == sources[k + count]
    return alike


@kernel
def _allocate(digest: int) -> Callable[..., Any]:
    def allocate(
        code: np.ndarray,
        sources: np.ndarray,
        weights: np.ndarray,
        fixed: int,
        outputs: np.ndarray,
        leaves: int,
        n: int,
        room: np.ndarray,
    ) -> tuple[int, bool]:
        """Turn node numbers into offsets of registers, and put curved terms first.

        Returns the rows needed, and whether every model is kept. If not, a register is reused once it is dead.
        """
        size, nodes = models.rows(n) + 0 * digest, leaves + len(code)
        kept = n > 0 and nodes * size <= MOST_KEPT
        uses, offset, curved, free = room[0], room[1], room[2], room[3]
        for node in sources:
            uses[node] += 1
        for node in outputs:
            uses[node] += 1
        for node in range(leaves):
            offset[node] = node * size
        spare, used, first = 0, leaves + SCRATCH, 0
        for step in range(len(code)):
            if spare:
                spare -= 1
                offset[leaves + step] = free[spare]
            else:
                offset[leaves + step] = used * size
                used += 1
            front = first
            for k in range(first, first + code[step, COUNT]):
                node = sources[k]
                uses[node] -= 1
                if uses[node] == 0 and node >= leaves + fixed and not kept:
                    free[spare] = offset[node]
                    spare += 1
                sources[k] = offset[node]
                if curved[node]:
                    sources[k], sources[front] = sources[front], sources[k]
                    weights[k], weights[front] = weights[front], weights[k]
                    front += 1
            curved[leaves + step] = step >= fixed and (front > first or code[step, OP] != Op.SUM.value)
            code[step, TARGET], code[step, FIRST], code[step, CURVED] = offset[leaves + step], first, front - first
            first += code[step, COUNT]
        step = 0
        while step < len(code):
            code[step, TOGETHER] = 4 if n and _starts_layer(code, step, sources) else 1
            step += code[step, TOGETHER]
        for k in range(len(outputs) - 1, -1, -1):
            if kept and curved[outputs[k]]:
                code[outputs[k] - leaves, ROOT] = 1 + k
            outputs[k] = offset[outputs[k]]
        return (used + n) * size, kept  # the last n are for `adjoints.refine`

    return allocate


@kernel
def _enclose(digest: int) -> Callable[..., Any]:
    def enclose(
        code: np.ndarray,
        sources: np.ndarray,
        weights: np.ndarray,
        constants: np.ndarray,
        fixed: int,
        outputs: np.ndarray,
        variables: np.ndarray,
        buffer: np.ndarray,
        points: np.ndarray,
        values: np.ndarray,
        errors: np.ndarray,
    ) -> None:
        memory, n = vectors(buffer), 0 * digest
        cells = doubles(memory)
        for start in range(0, len(points), WIDTH):
            count = min(WIDTH, len(points) - start)
            for i in range(len(variables)):
                register = advance(memory, i * models.rows(n))
                for lane in range(WIDTH):
                    doubles(register)[lane] = points[start + min(lane, count - 1), variables[i]]
                models.load(register, n, -1, register[0], spread(0.0))
            models.run(code, sources, weights, constants, fixed if start else 0, memory, n, False)
            for k in range(len(outputs)):
                for lane in range(count):
                    error = cells[(outputs[k] + 1) * WIDTH + lane]
                    values[start + lane, k] = cells[outputs[k] * WIDTH + lane] + 0.0 * error
                    errors[start + lane, k] = error

    return enclose
