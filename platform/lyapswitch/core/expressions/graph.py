"""Expressions as a shared graph with exact rational coefficients.

Equal expressions are one object, and sums are kept flat and sorted, so `a - a` is `ZERO` and `is` compares.
Every simplification here is an identity over the reals, wherever the original is defined.
"""

import functools
import itertools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from fractions import Fraction
from typing import Any

import numpy as np

Rational = Fraction | int
WIDEST_EXACT = 12  # terms of a neuron that is multiplied out as fractions


class Op(IntEnum):
    """From RECIPROCAL on, these are functions of one argument, each with an entry in `operators.OPERATORS`."""

    VARIABLE = 0  # data: its index
    SUM = 1  # data: (constant, coefficients), all rational; a rational number is a sum of no terms
    AFFINE = 2  # data: (bias, weights), doubles that mean exactly themselves; never flattened
    PRODUCT = 3
    PI = 4
    UNKNOWN = 5  # some number in [0, 1]: what is proved holds for each; data tells them apart
    RECIPROCAL = 6
    POWER = 7  # data: a rational p that is not whole; max(x, 0)^p
    ABS = 8
    EXP = 9
    LOG = 10
    SIN = 11
    COS = 12
    TANH = 13
    SECH2 = 14  # the derivative of tanh
    ERF = 15  # only in a network with GELU layers
    ATAN = 16


_SUM, _AFFINE, _PRODUCT = Op.SUM, Op.AFFINE, Op.PRODUCT  # looking up an enum's member is slow


class Expr:
    """A node. `free` has a bit for each variable below it; `key` sorts terms the same way in every process."""

    __slots__ = ("__weakref__", "args", "data", "free", "key", "op", "rational")

    def __init__(self, op: Op, args: tuple[Expr, ...], data: Any, key: int) -> None:
        self.op, self.args, self.data, self.key = op, args, data, key
        free = 1 << data if not args and op is Op.VARIABLE else 0
        for arg in args:
            free |= arg.free
        self.free: int = free
        self.rational: Fraction | None = data[0] if op is _SUM and not args else None

    def __add__(self, other: Expr | Rational) -> Expr:
        return combine([(1, self), (1, lift(other))])

    def __sub__(self, other: Expr | Rational) -> Expr:
        return combine([(1, self), (-1, lift(other))])

    def __rsub__(self, other: Rational) -> Expr:
        return combine([(-1, self)], other)

    def __neg__(self) -> Expr:
        return _multiple(-1, self)

    def __mul__(self, other: Expr | Rational) -> Expr:
        return product(self, other) if isinstance(other, Expr) else _multiple(_fraction(other), self)

    def __truediv__(self, other: Expr | Rational) -> Expr:
        return product(self, apply(Op.RECIPROCAL, lift(other)))

    def __pow__(self, exponent: Rational) -> Expr:
        return power(self, exponent if type(exponent) is int else Fraction(exponent))

    __radd__ = __add__
    __rmul__ = __mul__

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, flatten([self])


Vector = tuple[Expr, ...]
_interned: dict[Any, weakref.ref[Expr]] = {}  # a `WeakValueDictionary` is written in Python, and is twice as slow
_unknowns = itertools.count()
_KEY = operator.attrgetter("key")


def _shared(key: Any) -> Expr | None:
    return reference() if (reference := _interned.get(key)) else None


def _share(key: Any, node: Expr) -> Expr:
    _interned[key] = weakref.ref(node, functools.partial(_interned.pop, key))
    return node


def _node(op: Op, args: tuple[Expr, ...] = (), data: Any = 0, label: Any = None) -> Expr:
    label = data if label is None else label
    key = op, label, args
    return _shared(key) or _share(key, Expr(op, args, data, hash((int(op), label, *map(_KEY, args)))))


def _sum(constant: Fraction, coefficients: tuple[Fraction, ...], args: tuple[Expr, ...]) -> Expr:
    label = tuple([c.as_integer_ratio() for c in (constant, *coefficients)])
    return _node(Op.SUM, args, (constant, coefficients), label)


def number(value: Rational | float) -> Expr:
    """Exactly `value`; a float means the binary fraction that it holds."""
    return _sum(Fraction(value), (), ())


def lift(value: Expr | Rational) -> Expr:
    return value if isinstance(value, Expr) else number(value)


def variable(index: int) -> Expr:
    return _node(Op.VARIABLE, (), index)


def unknown() -> Expr:
    return _node(Op.UNKNOWN, (), next(_unknowns))


ZERO, ONE, PI = number(0), number(1), _node(Op.PI)
_NOUGHT, _UNIT = Fraction(0), Fraction(1)
_SMALL: dict[Rational, Fraction] = {1: _UNIT, -1: -_UNIT, 2: Fraction(2)}


def _fraction(value: Rational) -> Fraction:
    return value if type(value) is Fraction else _SMALL.get(value) or Fraction(value)


def _scaled(value: Fraction, scale: Rational) -> Fraction:
    """Their product. Most have a factor of ±1, and arithmetic on fractions is slow."""
    if type(scale) is int:
        return value if scale == 1 else -value if scale == -1 else value * scale
    return value if scale is _UNIT else _fraction(scale) if value is _UNIT else value * scale


def linear_form(expr: Expr) -> tuple[Fraction, dict[Expr, Fraction]]:
    """The constant and the coefficient of each term."""
    if expr.op is _SUM:
        return expr.data[0], dict(zip(expr.args, expr.data[1], strict=True))
    return _NOUGHT, {expr: _UNIT}


def combine(terms: Iterable[tuple[Rational, Expr]], constant: Rational = _NOUGHT) -> Expr:
    """constant + Σ coefficient · term."""
    merged: dict[Expr, Fraction] = {}
    for scale, term in terms:
        if term.op is not _SUM:
            merged[term] = merged[term] + scale if term in merged else _fraction(scale)
            continue
        if offset := term.data[0]:
            offset = _scaled(offset, scale)
            constant = offset if constant is _NOUGHT else offset + constant
        for part, coefficient in zip(term.args, term.data[1], strict=True):
            scaled = _scaled(coefficient, scale)
            merged[part] = merged[part] + scaled if part in merged else scaled
    args = tuple(sorted([part for part in merged if merged[part]], key=_KEY))
    if len(args) == 1 and not constant and merged[args[0]] == 1:
        return args[0]
    return _sum(_fraction(constant), tuple([merged[part] for part in args]), args)


def _multiple(scale: Rational, expr: Expr) -> Expr:
    """`combine` for one term, which has nothing to merge or sort."""
    if expr.op is not _SUM or len(expr.args) == 1 or not scale:
        return combine([(scale, expr)])
    constant, weights = expr.data
    return _sum(constant and _scaled(constant, scale), tuple([_scaled(w, scale) for w in weights]), expr.args)


def total(terms: Iterable[Expr]) -> Expr:
    parts = [(1, term) for term in terms if term is not ZERO]
    return combine(parts) if len(parts) > 1 else parts[0][1] if parts else ZERO


def dot(left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    return total(map(product, left, right, strict=True))


def affine(weights: np.ndarray, args: Sequence[Expr], bias: float = 0.0) -> Expr:
    """bias + Σ weight · arg for learned weights, which are too many to treat as fractions."""
    if not args[0].free and not any(arg.free for arg in args):  # a constant is shared, so that it can cancel
        key = _AFFINE, bias, weights.tobytes(), tuple(args)
        return _shared(key) or _share(key, _neuron(weights, args, bias))
    return _neuron(weights, args, bias)


def _neuron(weights: np.ndarray, args: Sequence[Expr], bias: float) -> Expr:
    return Expr(_AFFINE, tuple(args), (bias, weights), hash((weights.item(0), args[0].key)))


def _factor(expr: Expr) -> tuple[Fraction, Expr]:
    if expr.op is _SUM and len(expr.args) == 1 and not expr.data[0]:
        return expr.data[1][0], expr.args[0]
    return _UNIT, expr


def product(left: Expr, right: Expr) -> Expr:
    for a, b in ((left, right), (right, left)):
        if (value := a.rational) is not None:
            return ZERO if a is ZERO else b if a is ONE else _multiple(value, b)
    (p, a), (q, b) = _factor(left), _factor(right)
    core = _node(_PRODUCT, (a, b) if a.key <= b.key else (b, a))
    return core if p is _UNIT and q is _UNIT else _multiple(_scaled(p, q), core)


def power(base: Expr, exponent: Rational) -> Expr:
    if exponent.denominator != 1:
        if base is ONE or (base is ZERO and exponent > 0):
            return base
        if exponent.denominator == 2 and (value := base.rational) is not None and value > 0:
            root = Fraction(math.isqrt(value.numerator), math.isqrt(value.denominator))
            if root * root == value:
                return number(root**exponent.numerator)
        return _node(Op.POWER, (base,), exponent)
    if exponent < 0:
        return power(apply(Op.RECIPROCAL, base), -exponent)
    if exponent <= 1:
        return base if exponent else ONE
    half = power(base, exponent // 2)
    return product(product(half, half), base if exponent % 2 else ONE)


_AT_ZERO = {Op.EXP: ONE, Op.TANH: ZERO, Op.ERF: ZERO, Op.ATAN: ZERO, Op.SECH2: ONE}
_SINE_OF_QUARTER_TURNS = (ZERO, ONE, ZERO, number(-1))


def apply(op: Op, arg: Expr) -> Expr:
    """A function of one argument. The reciprocal of the number zero raises ZeroDivisionError."""
    if arg.op is _AFFINE and arg.free:  # a neuron, which nothing simplifies or shares
        return Expr(op, (arg,), 0, arg.key + op)
    if op is Op.RECIPROCAL or op is Op.ABS:
        exact: Callable[[Fraction], Fraction] = abs if op is Op.ABS else lambda value: 1 / value
        if (value := arg.rational) is not None:
            return number(exact(value))
        scale, core = _factor(arg)
        return combine([(exact(scale), _node(op, (core,)))])
    if op is Op.SIN or op is Op.COS:
        constant, terms = linear_form(arg)
        quarters = 2 * terms.pop(PI, _NOUGHT)
        if quarters.denominator == 1:
            turn = int(quarters + (op is Op.COS)) % 4
            rest = combine([(c, term) for term, c in terms.items()], constant) if quarters else arg
            if rest is ZERO:
                return _SINE_OF_QUARTER_TURNS[turn]
            core = _node(Op.COS if turn % 2 else Op.SIN, (rest,))
            return core if turn < 2 else -core
    if arg is ZERO and op in _AT_ZERO:
        return _AT_ZERO[op]
    return ZERO if op is Op.LOG and arg is ONE else _node(op, (arg,))


def clipped(value: Expr, low: Expr, high: Expr) -> Expr:
    """The value, or the nearer end if it is outside [low, high]. The ends must be in order."""
    return (low + high + apply(Op.ABS, value - low) - apply(Op.ABS, value - high)) / 2


def greatest(values: Sequence[Expr]) -> Expr:
    """The maximum, as a balanced tree."""
    while len(values) > 1:
        a, b, *rest = values
        values = [*rest, (a + b + apply(Op.ABS, a - b)) / 2]
    return values[0]


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Every node under the roots, once, each after its arguments."""
    done: dict[Expr, None] = {}
    stack: list[Any] = list(roots)[::-1]
    while stack:
        node = stack.pop()
        if node is None:  # the arguments of the node beneath are all done
            done[stack.pop()] = None
        elif node not in done:
            stack += node, None
            stack += node.args
    return list(done)


def fold[T](roots: Sequence[Expr], rule: Callable[[Expr, list[T]], T]) -> list[T]:
    """Compute `rule(node, results of its arguments)` up the graph, and return the roots' results."""
    results: dict[Expr, T] = {}
    for node in walk(roots):
        results[node] = rule(node, [results[arg] for arg in node.args])
    return [results[root] for root in roots]


def coefficients(node: Expr) -> tuple[Fraction, Sequence[Fraction]]:
    """The exact constant and coefficients of a SUM or an AFFINE node."""
    return node.data if node.op is _SUM else (Fraction(node.data[0]), [Fraction(w) for w in node.data[1].tolist()])


def rebuild(op: Op, args: Sequence[Expr], data: Any) -> Expr:
    """The node of that kind over other arguments, simplified."""
    if op is Op.SUM:
        return combine(zip(data[1], args, strict=True), data[0])
    if op is Op.AFFINE:
        terms = sum(len(arg.args) if arg.op is _SUM else 1 for arg in args)
        if terms > WIDEST_EXACT or any(arg.free or arg.op is _AFFINE for arg in args):
            return affine(data[1], args, data[0])
        # A short constant, as an exact sum. So a ReLU network's value at a rational point is a fraction.
        return combine(zip(map(Fraction, data[1].tolist()), args, strict=True), Fraction(data[0]))
    if op is Op.PRODUCT:
        return product(*args)
    if op is Op.POWER:
        return power(args[0], data)
    return apply(op, args[0]) if args else _node(op, (), data)


FlatNode = tuple[Op, list[int], Any]  # its kind, the rows of its arguments, and its data


def flatten(roots: Sequence[Expr]) -> tuple[list[FlatNode], list[int]]:
    """The graph as plain rows, and the roots' rows. What the roots share stays shared."""
    index = {node: i for i, node in enumerate(walk(roots))}
    return [(node.op, [index[arg] for arg in node.args], node.data) for node in index], [index[root] for root in roots]


def unflatten(rows: Sequence[FlatNode], roots: Sequence[int]) -> list[Expr]:
    nodes: list[Expr] = []
    for op, args, data in rows:
        parts = [nodes[i] for i in args]
        nodes.append(affine(data[1], parts, data[0]) if op is _AFFINE else rebuild(op, parts, data))
    return [nodes[i] for i in roots]


def _unpickle(rows: Sequence[FlatNode], roots: Sequence[int]) -> Expr:
    return unflatten(rows, roots)[0]


def substitute(roots: Sequence[Expr], values: Mapping[int, Expr]) -> list[Expr]:
    """The roots with those variables replaced, all at once."""
    mask = sum(1 << i for i, value in values.items() if value.op is not Op.VARIABLE or value.data != i)

    def rule(node: Expr, args: list[Expr]) -> Expr:
        if not node.free & mask:
            return node
        return values[node.data] if node.op is Op.VARIABLE else rebuild(node.op, args, node.data)

    return fold(roots, rule) if mask else list(roots)


def never_negative(expr: Expr) -> bool:
    """Whether the form alone shows that the expression is at least zero."""

    def rule(node: Expr, args: list[bool]) -> bool:
        if node.op is _SUM:
            return all(args) and min((node.data[0], *node.data[1])) >= 0
        if node.op is Op.PRODUCT:
            return all(args) or node.args[0] is node.args[1]
        return args[0] if node.op is Op.RECIPROCAL else node.op in (Op.ABS, Op.EXP, Op.POWER, Op.SECH2, Op.PI)

    return fold([expr], rule)[0]
