"""The matrices of linear fields and resets: exactly, over the ranges of the parameters, and as balls."""

import functools
import itertools
import operator
from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb, arb_mat, fmpq

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.exact import interpret
from lyapswitch.core.expressions.graph import (
    ONE,
    ZERO,
    Expr,
    Op,
    Vector,
    coefficients,
    combine,
    fold,
    number,
    rebuild,
    substitute,
    variable,
)
from lyapswitch.core.model.system import System

Matrix = tuple[Vector, ...]
Row = dict[int, Expr]  # the coefficient of each state
ROUNDING = 2.0**-52  # the relative error of one operation on doubles, at most
MOST_CORNERS = 256
CELLS = 256  # into which the ranges are cut to bound a term that is not monotone


class NotLinearError(Exception):
    """The system is not one that norms can bound. The message says why."""


class _Balls:
    """The library of functions that `interpret` calls."""

    def __getattr__(self, name: str) -> Any:
        return arb.pi() if name == "pi" else operator.methodcaller(name)


def _fraction(value: Fraction) -> arb:
    return arb(fmpq(value.numerator, value.denominator))


def ball(expr: Expr, values: dict[int, arb] | None = None) -> arb:
    """A ball that holds the expression, for variables in the balls `values`. It is NaN where undefined."""
    if expr.rational is not None:
        return _fraction(expr.rational)
    return interpret(expr, _Balls(), _fraction, lambda leaf: (values or {})[leaf.data] if leaf.free else arb(0.5, 0.5))


def balls(matrix: Matrix) -> arb_mat:
    return arb_mat([[ball(entry) for entry in row] for row in matrix])


def identity(n: int) -> arb_mat:
    return arb_mat(np.eye(n).tolist())


def above(value: arb) -> float:
    """A double that is not below any point of the ball; NaN if there is none."""
    if not value.is_finite():
        return np.nan
    nearest = float(value.upper())
    return nearest if value <= nearest else float(np.nextafter(nearest, np.inf))


def doubles(matrix: arb_mat) -> tuple[np.ndarray, np.ndarray]:
    """The centres and radii of intervals that hold the entries."""
    pairs = np.array([(float(entry.mid()), float(entry.rad())) for entry in matrix.entries()])
    centres, radii = pairs.T.reshape(2, matrix.nrows(), matrix.ncols())
    return centres, (radii + ROUNDING * np.abs(centres)) * (1 + 8 * ROUNDING) + 1e-290


@functools.lru_cache(maxsize=1024)
def linear_part(system: System, image: Vector) -> Matrix | None:
    """The matrix M, in the parameters alone, with image = M·y; None unless the image is plainly of that form."""
    states = (1 << system.n) - 1

    def rule(node: Expr, rows: list[Row | None]) -> Row | None:
        if not node.free & states or node.op is Op.VARIABLE:
            return {node.data: ONE} if node.free & states else {}
        known = [row for row in rows if row is not None]
        if len(known) < len(rows):
            return None
        if node.op in (Op.SUM, Op.AFFINE):
            terms: dict[int, list[tuple[Fraction, Expr]]] = {}
            for weight, row in zip(coefficients(node)[1], known, strict=True):
                for i, entry in row.items():
                    terms.setdefault(i, []).append((weight, entry))
            return {i: combine(parts) for i, parts in terms.items()}
        factors = [arg for arg in node.args if not arg.free & states]
        if node.op is Op.PRODUCT and factors:
            return {i: factors[0] * entry for row in known for i, entry in row.items()}
        return None

    rows = [row for row in fold(image, rule) if row is not None]
    if len(rows) < len(image) or not system.rests(image):
        return None
    return tuple(tuple(row.get(i, ZERO) for i in range(system.n)) for row in rows)


@functools.lru_cache(maxsize=1024)
def corners(system: System, image: Vector) -> list[Matrix]:
    """Constant matrices whose convex hull holds the image's matrix for all values of the parameters.

    A matrix that is affine in each variable lies in the hull of its values at their ends. Any other term becomes a
    variable of its own, with the range of that term.

    Raises:
        NotLinearError: if the image is not linear, or has too many corners.
    """
    if (matrix := linear_part(system, image)) is None:
        raise NotLinearError("a field or a reset is not linear")
    if not any(entry.free for row in matrix for entry in row):
        return [matrix]
    ends = {system.n + k: limits for k, limits in enumerate(system.ranges.values())}

    def rule(node: Expr, args: list[Expr]) -> Expr:
        if not node.free or node.op is Op.VARIABLE:
            return node
        if node.op in (Op.SUM, Op.AFFINE) or (node.op is Op.PRODUCT and not args[0].free & args[1].free):
            return rebuild(node.op, args, node.data)
        ends[system.n + len(ends)] = _range(node, ends)
        return variable(system.n + len(ends) - 1)

    entries = fold([entry for row in matrix for entry in row], rule)
    used = [i for i in ends if any(entry.free >> i & 1 for entry in entries)]
    if 2 ** len(used) > MOST_CORNERS:
        raise NotLinearError(f"the ranges of the parameters give a mode more than {MOST_CORNERS} corners")
    choices = itertools.product(*(ends[i] for i in used))
    flat = [substitute(entries, dict(zip(used, choice, strict=True))) for choice in choices]
    return list(dict.fromkeys(tuple(itertools.batched(values, system.n, strict=True)) for values in flat))


def _range(term: Expr, ends: dict[int, tuple[Expr, Expr]]) -> tuple[Expr, Expr]:
    """Two constants between which the term lies: its values at the ends, if it is monotone in its one parameter."""
    used = [i for i in ends if term.free >> i & 1]
    count = max(1, int(CELLS ** (1 / len(used))))

    def pieces(low: arb, high: arb) -> list[arb]:
        points = [low + (high - low) * k / count for k in range(count + 1)]
        return [a.union(b) for a, b in itertools.pairwise(points)]

    grid = itertools.product(*(pieces(*map(ball, ends[i])) for i in used))
    cells = [dict(zip(used, cell, strict=True)) for cell in grid]
    values = [ball(term, cell) for cell in cells]
    low, high = np.array([(above(-value), above(value)) for value in values]).max(axis=0)
    if not np.isfinite([low, high]).all():
        raise NotLinearError("a term in the parameters could not be bounded over their ranges")
    if len(used) == 1:
        (slope,) = derivative([term], {used[0]: ONE})
        slopes = [ball(slope, cell) for cell in cells]
        if all(value > 0 for value in slopes) or all(value < 0 for value in slopes):
            first, last = (substitute([term], {used[0]: end})[0] for end in ends[used[0]])
            return first, last
    return number(-float(low)), number(float(high))
