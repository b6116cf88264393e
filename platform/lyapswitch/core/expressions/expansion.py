"""Dividing out the vanishing of an expression at the origin, exactly, so that proofs can reach the origin itself.

A secant writes e(y) = e(0) + Σ s_i(y) y_i. Two forms follow from it: e(r·u) = r^k ê(r, u) with ê continuous at r = 0,
and e(y) = yᵀM(y)y.
"""

import math
from collections.abc import Container, Iterable, Sequence
from fractions import Fraction

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.graph import (
    ONE,
    WIDEST_EXACT,
    ZERO,
    Expr,
    Op,
    apply,
    coefficients,
    combine,
    dot,
    rebuild,
    substitute,
    total,
    unknown,
    variable,
    walk,
)

Secant = dict[int, Expr]
TAYLOR_TERMS = {Op.SIN: 5, Op.COS: 4, Op.EXP: 4}
MAX_PRODUCTS = 100_000


class NoExpansionError(Exception):
    """The expression does not have the form asked for."""


def is_neuron(node: Expr) -> bool:
    """A wide sum with learned weights. Multiplied out as fractions, layer after layer, it would grow without end."""
    return node.op is Op.AFFINE and len(node.args) > WIDEST_EXACT


def _missing(expr: Expr, known: Container[Expr]) -> list[Expr]:
    """The nodes under the expression that are not yet known, each after its arguments."""
    return [] if expr in known else [node for node in walk([expr]) if node not in known]


class Expansion:
    """Expansions in the first `states` variables; the others (parameters, the clock) ride along.

    With `weights`, a ray is the curve y_i = r^weight_i · u_i.
    """

    def __init__(self, states: int, radius: Expr, weights: Sequence[int] | None = None) -> None:
        self.states, self.radius, self.weights = states, radius, weights or [1] * states
        self._origin: dict[Expr, Expr] = {}
        self._secants: dict[Expr, Secant | None] = {}
        self._leading: dict[Expr, tuple[Fraction, Expr]] = {}
        self._changes: dict[Expr, tuple[Fraction, Expr]] = {}
        self._on_ray: dict[Expr, Expr] = {}
        self._ray = {i: radius**weight * variable(i) for i, weight in enumerate(self.weights)}

    def _moves(self, node: Expr) -> bool:
        return bool(node.free & ((1 << self.states) - 1))

    def origin(self, expr: Expr) -> Expr:
        """e(0)."""
        for node in _missing(expr, self._origin):
            if not self._moves(node) or node.op is Op.VARIABLE:
                self._origin[node] = ZERO if self._moves(node) else node
                continue
            try:
                self._origin[node] = rebuild(node.op, [self._origin[arg] for arg in node.args], node.data)
            except ZeroDivisionError:
                raise NoExpansionError from None
        return self._origin[expr]

    def vanishes(self, expr: Expr) -> bool:
        return is_zero(self.origin(expr))

    def secant(self, expr: Expr) -> Secant | None:
        """The s_i; None if the expression has a kink or a root at the origin."""
        self.origin(expr)
        for node in _missing(expr, self._secants):
            check_time()
            self._secants[node] = self._secant_of(node)
        return self._secants[expr]

    def _secant_of(self, node: Expr) -> Secant | None:
        if not self._moves(node) or node.op is Op.VARIABLE:
            return {node.data: ONE} if self._moves(node) else {}
        parts = [part for arg in node.args if (part := self._secants[arg]) is not None]
        if len(parts) < len(node.args):
            return None
        indices = sorted({i for part in parts for i in part})
        if is_neuron(node):
            return {i: rebuild(node.op, [p.get(i, ZERO) for p in parts], (0.0, node.data[1])) for i in indices}
        if node.op is Op.SUM or node.op is Op.AFFINE:
            weights = coefficients(node)[1]
            return {i: combine((w, p[i]) for w, p in zip(weights, parts, strict=True) if i in p) for i in indices}
        if node.op is Op.PRODUCT:
            means = [(arg + self._origin[arg]) / 2 for arg in node.args[::-1]]
            return {i: dot(means, [part.get(i, ZERO) for part in parts]) for i in indices}
        if node.op in (Op.ABS, Op.POWER) and self.vanishes(node.args[0]):
            return None
        quotient = self._difference_quotient(node)
        return {i: quotient * part for i, part in parts[0].items()}

    def _difference_quotient(self, node: Expr) -> Expr:
        """(g(u) − g(u₀)) / (u − u₀) for a node g(u), by algebra or by Taylor's theorem with Lagrange's remainder."""
        u, start = node.args[0], self._origin[node.args[0]]
        if node.op is Op.RECIPROCAL:
            return -node * self._origin[node]
        if node.op is Op.ABS:
            return (u + start) / (node + self._origin[node])
        terms, step = TAYLOR_TERMS.get(node.op, 3), u - start
        higher, result = rebuild(node.op, [variable(0)], node.data), ZERO
        for k in range(1, terms + 1):
            (higher,) = derivative([higher], {0: ONE})
            try:
                (value,) = substitute([higher], {0: start + unknown() * step if k == terms else start})
            except ZeroDivisionError:
                raise NoExpansionError from None
            result = result + value * step ** (k - 1) / math.factorial(k)
        return result

    def on_ray(self, expr: Expr) -> Expr:
        """e(r·u), where u takes the place of the states."""
        stack = [expr]  # each node is built once: neurons are not shared unless they are the same object
        while stack:
            node = stack.pop()
            if not self._moves(node) or node.op is Op.VARIABLE:
                self._on_ray[node] = self._ray[node.data] if self._moves(node) else node
            elif missing := [arg for arg in node.args if arg not in self._on_ray]:
                stack += [node, *missing]
            elif node not in self._on_ray:
                self._on_ray[node] = rebuild(node.op, [self._on_ray[arg] for arg in node.args], node.data)
        return self._on_ray[expr]

    def leading(self, expr: Expr) -> tuple[Fraction, Expr]:
        """(k, ê) with e(r·u) = r^k ê(r, u) for r > 0. So ê has the sign of e, and if e is homogeneous it has no r."""
        self.origin(expr)
        for node in _missing(expr, self._leading):
            check_time()
            self._leading[node] = self._leading_of(node)
        return self._leading[expr]

    def _leading_of(self, node: Expr) -> tuple[Fraction, Expr]:
        if not self._moves(node) or node.op is Op.VARIABLE:
            return Fraction(self.weights[node.data] if self._moves(node) else 0), node
        parts = [self._leading[arg] for arg in node.args]
        if node.op is Op.PRODUCT:
            return parts[0][0] + parts[1][0], parts[0][1] * parts[1][1]
        if node.op is Op.ABS:
            return parts[0][0], apply(Op.ABS, parts[0][1])
        if node.op is Op.POWER and node.data > 0:
            return parts[0][0] * node.data, parts[0][1] ** node.data
        if node.op in (Op.SUM, Op.AFFINE) and not node.data[0] and all(order for order, _ in parts):
            lowest = min(order for order, _ in parts)
            return lowest, rebuild(node.op, [self._raised(part, k - lowest) for k, part in parts], node.data)
        if not self.vanishes(node):
            return Fraction(0), rebuild(node.op, [self._raised(part, k) for k, part in parts], node.data)
        return self._change(node)

    def _raised(self, expr: Expr, order: Fraction) -> Expr:
        return self.radius**order * expr if order and expr is not ZERO else expr

    def _change(self, expr: Expr) -> tuple[Fraction, Expr]:
        """The leading form of e − e(0)."""
        stack = [expr]
        while stack:
            node = stack.pop()
            if not self._moves(node):
                self._changes[node] = Fraction(0), ZERO
            elif node in self._leading and self._leading[node][0]:
                self._changes[node] = self._leading[node]
            elif missing := [arg for arg in node.args if arg not in self._changes]:
                stack += [node, *missing]
            elif node not in self._changes:
                self._changes[node] = self._change_of(node)
        return self._changes[expr]

    def _change_of(self, node: Expr) -> tuple[Fraction, Expr]:
        changes = [self._changes[arg] for arg in node.args]
        if is_neuron(node):
            lowest = min((order for order, part in changes if part is not ZERO), default=Fraction(1))
            parts = [self._raised(part, order - lowest) for order, part in changes]
            return lowest, rebuild(node.op, parts, (0.0, node.data[1]))
        if node.op is Op.PRODUCT:
            factors = [self.on_ray(node.args[1]), self._origin[node.args[0]]]
        elif node.op is Op.SUM or node.op is Op.AFFINE:
            factors = [ONE * weight for weight in coefficients(node)[1]]
        else:
            factors = [self.on_ray(self._difference_quotient(node))]
        terms = [(k, f * part) for f, (k, part) in zip(factors, changes, strict=True) if f * part is not ZERO]
        lowest = min((order for order, _ in terms), default=Fraction(1))
        return lowest, total(self.radius ** (order - lowest) * part for order, part in terms)

    def matrix(self, expr: Expr) -> list[list[Expr]]:
        """A symmetric M(y) with e(y) = yᵀM(y)y, for a sum of products of two factors that vanish at the origin."""
        entries: list[list[list[tuple[Fraction, Expr]]]] = [[[] for _ in self._ray] for _ in self._ray]
        for weight, left, right in self._products(expr):
            for i, a in left.items():
                for j, b in right.items():
                    entries[max(i, j)][min(i, j)].append((weight if i == j else weight / 2, a * b))
        lower = [[combine(entry) for entry in row] for row in entries]
        return [[lower[max(i, j)][min(i, j)] for j in self._ray] for i in self._ray]

    def _products(self, expr: Expr) -> Iterable[tuple[Fraction, Secant, Secant]]:
        stack = [(Fraction(1), ONE, expr)]  # each a weight, a factor that need not vanish, and the rest of a term
        for _ in range(MAX_PRODUCTS):
            if not stack:
                return
            weight, factor, node = stack.pop()
            if node.op in (Op.SUM, Op.AFFINE) and not node.data[0]:
                stack += [
                    (weight * w, factor, arg) for w, arg in zip(coefficients(node)[1], node.args, strict=True) if w
                ]
                continue
            if node.op is not Op.PRODUCT:
                break
            left, right = sorted(node.args, key=self.vanishes)
            if not self.vanishes(left):
                stack.append((weight, factor * left, right))
            elif (first := self.secant(left)) is not None and (second := self.secant(right)) is not None:
                yield weight, {i: factor * part for i, part in first.items()}, second
            else:
                break
        raise NoExpansionError
