"""Ball arithmetic, in which every comparison that comes out true is true. Only the confirmations import it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

from flint import arb, arb_mat, ctx, fmpq, fmpq_mat

from lyapswitch.expressions.calculus import jacobian
from lyapswitch.expressions.exact import interpret
from lyapswitch.expressions.graph import Expr
from lyapswitch.refutation.tangent import Matrix

SQUARINGS = 80
Equations = Callable[[list[arb]], tuple[list[arb], arb_mat]]


def precision(bits: int = 256) -> Any:
    return ctx.workprec(bits)


def ball(value: Fraction) -> arb:
    return arb(fmpq(value.numerator, value.denominator))


def value(expr: Expr, point: Sequence[arb] = ()) -> arb:
    library = SimpleNamespace(pi=arb.pi(), exp=arb.exp, log=arb.log, sin=arb.sin, cos=arb.cos, tanh=arb.tanh)
    return interpret(expr, library, ball, lambda node: point[node.data])


def matrix(entries: Matrix, point: Sequence[arb] = ()) -> arb_mat:
    return arb_mat([[value(entry, point) for entry in row] for row in entries])


def rational(entries: Matrix) -> fmpq_mat | None:
    """The matrix exactly, if all its entries are rational."""
    values = [entry.rational for row in entries for entry in row]
    exact = [fmpq(value.numerator, value.denominator) for value in values if value is not None]
    return fmpq_mat(len(entries), len(entries), exact) if len(exact) == len(values) else None


def sign(expr: Expr, point: Sequence[arb]) -> int:
    """The sign all over the balls, or 0 if it is in doubt."""
    found = value(expr, point)
    return int(found > 0) - int(found < 0)


_jacobian = functools.lru_cache(maxsize=256)(jacobian)


def linearised(image: Sequence[Expr], point: Sequence[arb]) -> tuple[list[arb], arb_mat]:
    """The values and the Jacobian."""
    slopes = [value(entry, point) for entry in _jacobian(tuple(image), len(point))]
    return [value(part, point) for part in image], arb_mat(len(image), len(point), slopes)


def column(entries: Sequence[Any]) -> arb_mat:
    return arb_mat([[entry] for entry in entries])


def identity(n: int) -> arb_mat:
    return arb_mat([[int(i == j) for j in range(n)] for i in range(n)])


def expands(product: arb_mat) -> bool:
    """True only if the spectral radius is over 1: otherwise no power of the matrix has a trace over n in size."""
    for _ in range(SQUARINGS):
        if abs(product.trace()) > product.nrows():
            return True
        product = product * product
    return False


def root(equations: Equations, guess: Sequence[float]) -> list[arb] | None:
    """Tiny balls that surely hold a root near the guess, by Newton's method and then Krawczyk's test.

    `equations` gives the values and the Jacobian over the balls that it is given.
    """
    centre = [arb(part) for part in guess]
    try:
        for _ in range(9):
            values, slopes = equations(centre)
            if not all(abs(part) < 1e100 for part in (*centre, *values)):
                return None
            inverse = slopes.mid().inv().mid()
            centre = (column(centre) - inverse * column(values)).mid().entries()
    except ZeroDivisionError:
        return None
    radius = max(map(abs, guess)) * 2.0**-100
    offsets = [arb(0, radius)] * len(centre)
    box = [part + offset for part, offset in zip(centre, offsets, strict=True)]
    contraction = identity(len(box)) - inverse * equations(box)[1]
    moves = contraction * column(offsets) - inverse * column(equations(centre)[0])
    return box if all(abs(move) < radius for move in moves.entries()) else None
