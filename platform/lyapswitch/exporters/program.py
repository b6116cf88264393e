"""Expressions as a short list of array operations, which each export carries out in its own language.

Nodes of one kind and depth form one block, so a network's layer is one matrix product again. A function of one
argument is whatever the table of operators computes, given the export's own library.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import numpy as np

from lyapswitch.core.expressions.graph import Expr, Op, walk
from lyapswitch.core.expressions.operators import OPERATORS
from lyapswitch.core.taylor.tape import Tape


class Library(Protocol):
    """Operations on blocks, which have a column for each value. It also has `abs`, `floor`, `tanh` and so on."""

    def take(self, blocks: Sequence[Any], columns: np.ndarray) -> Any:
        """Those columns of the blocks, laid end to end."""

    def linear(self, block: Any, weights: np.ndarray, bias: np.ndarray) -> Any:
        """block · weightsᵀ + bias."""

    def clip(self, block: Any, low: np.ndarray, high: np.ndarray) -> Any: ...

    def argmin(self, block: Any) -> Any:
        """One column: the place of the first of the least values."""

    def lookup(self, block: Any, table: np.ndarray) -> Any:
        """The table's entries at one column of whole numbers."""

    def __getattr__(self, name: str) -> Callable[[Any], Any]: ...


Finish = Callable[[Library, Any], Any]  # what follows the expressions, such as a clip


class Symbol:
    """A block in a language that is written and not run. `emit(name, *operands)` writes an operation on it."""

    def __init__(self, emit: Callable[..., Symbol], content: Any) -> None:
        self.emit, self.content = emit, content

    def __add__(self, other: Any) -> Symbol:
        return self.emit("add", self, other)

    def __sub__(self, other: Any) -> Symbol:
        return self.emit("sub", self, other)

    def __rsub__(self, other: Any) -> Symbol:
        return self.emit("sub", other, self)

    def __mul__(self, other: Any) -> Symbol:
        return self.emit("mul", self, other)

    def __truediv__(self, other: Any) -> Symbol:
        return self.emit("div", self, other)

    def __rtruediv__(self, other: Any) -> Symbol:
        return self.emit("div", other, self)

    def __pow__(self, other: Any) -> Symbol:
        return self.emit("pow", self, other)

    def __abs__(self) -> Symbol:
        return self.emit("abs", self)

    __radd__ = __add__
    __rmul__ = __mul__


class Columns(NamedTuple):
    """Columns of earlier blocks. `columns` is None if they are one whole block."""

    blocks: list[int]
    columns: np.ndarray | None


class Step(NamedTuple):
    """`data` is the weights and the bias of a sum, or a power's exponent."""

    op: Op
    operands: list[Columns]
    data: Any


class Program:
    """The roots, as functions of the first `states` variables. Every constant is rounded to a double."""

    def __init__(self, roots: Sequence[Expr], states: int, finish: Finish | None = None) -> None:
        self.states, self.finish = states, finish
        self.steps: list[Step] = []
        self._widths = [states]
        nodes = [node for node in walk(roots) if node.free]
        parts = [*roots, *(arg for node in nodes for arg in node.args)]
        fixed = list(dict.fromkeys(part for part in parts if not part.free))
        values = Tape(fixed)(np.zeros((1, 0)))[0].tolist() if fixed else []
        self._constants = dict(zip(fixed, values, strict=True))
        self._places = {node: (0, node.data) for node in nodes if node.op is Op.VARIABLE}
        depths: dict[Expr, int] = dict.fromkeys([*fixed, *self._places], 0)
        groups: dict[tuple[int, Op, Fraction], list[Expr]] = defaultdict(list)
        for node in nodes:
            if node not in depths:
                depths[node] = 1 + max(depths[arg] for arg in node.args)
                op: Op = Op.SUM if node.op is Op.AFFINE else node.op
                groups[depths[node], op, node.data if op is Op.POWER else Fraction(0)].append(node)
        for (_, op, exponent), group in sorted(groups.items(), key=lambda item: item[0]):
            if op is Op.SUM:
                self._add(self._sums(group), group)
            else:
                operands = [self._columns(args) for args in zip(*(node.args for node in group), strict=True)]
                self._add(Step(op, operands, float(exponent)), group)
        self.outputs = self._columns(roots)

    def _add(self, step: Step, nodes: Sequence[Expr]) -> None:
        self._places |= {node: (len(self._widths), k) for k, node in enumerate(nodes)}
        self._widths.append(len(nodes))
        self.steps.append(step)

    def _columns(self, nodes: Sequence[Expr]) -> Columns:
        if new := [node for node in dict.fromkeys(nodes) if node not in self._places]:  # constants
            data = np.zeros((len(new), self.states)), np.array([self._constants[node] for node in new])
            self._add(Step(Op.SUM, [Columns([0], None)], data), new)
        places = [self._places[node] for node in nodes]
        blocks = sorted({block for block, _ in places})
        starts = dict(zip(blocks, np.cumsum([0, *(self._widths[block] for block in blocks)]).tolist(), strict=False))
        columns = np.array([starts[block] + k for block, k in places])
        return Columns(blocks, None if np.array_equal(columns, range(self._widths[blocks[0]])) else columns)

    def _sums(self, nodes: Sequence[Expr]) -> Step:
        terms = sorted({arg for node in nodes for arg in node.args if arg.free}, key=self._places.__getitem__)
        column = {term: k for k, term in enumerate(terms)}
        weights, bias = np.zeros((len(nodes), len(terms))), np.array([float(node.data[0]) for node in nodes])
        for row, node in enumerate(nodes):
            for arg, weight in zip(node.args, map(float, node.data[1]), strict=True):
                if arg.free:
                    weights[row, column[arg]] += weight
                else:
                    bias[row] += weight * self._constants[arg]
        return Step(Op.SUM, [self._columns(terms)], (weights, bias))

    def run(self, library: Library, states: Any) -> Any:
        """The block of the results, from the block of the states."""
        blocks = [states]

        def read(part: Columns) -> Any:
            chosen = [blocks[k] for k in part.blocks]
            return chosen[0] if part.columns is None else library.take(chosen, part.columns)

        for op, operands, data in self.steps:
            first, *second = map(read, operands)
            if op is Op.SUM:
                blocks.append(library.linear(first, *data))
            else:
                blocks.append(first * second[0] if op is Op.PRODUCT else OPERATORS[op].value(library)(first, data))
        return self.finish(library, read(self.outputs)) if self.finish else read(self.outputs)
