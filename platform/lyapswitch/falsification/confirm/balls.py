"""Ball arithmetic, in which every comparison that comes out true is true. Only the confirmations import it."""

import functools
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

from flint import arb, arb_mat, arb_series, ctx, fmpq, fmpq_mat

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.expressions.graph import Expr, Op, coefficients, walk
from lyapswitch.core.expressions.operators import OPERATORS
from lyapswitch.falsification.confirm.tangent import Matrix

SQUARINGS = 80
Equations = Callable[[list[arb]], tuple[list[arb], arb_mat]]


def precision(bits: int = 256) -> Any:
    return ctx.workprec(bits)


def ball(value: Fraction) -> arb:
    return arb(fmpq(value.numerator, value.denominator))


def _head(u: Any) -> arb:
    return u[0] if isinstance(u, arb_series) else u


def _reciprocal(u: Any) -> Any:
    return 1 / u if abs(_head(u)) > 0 else u * arb.nan() + arb.nan()


def _log(u: Any) -> Any:
    return u.log() if _head(u) > 0 else u * arb.nan() + arb.nan()


def _tanh(u: Any) -> Any:
    if isinstance(u, arb):
        return u.tanh()
    side = 1 if u[0].mid() > 0 else -1  # so that the exponential is small
    return _reciprocal((u * (-2 * side)).exp() + 1) * (2 * side) - side


def _power(exponent: arb, u: Any) -> Any:
    if isinstance(u, arb) and u.is_finite() and exponent > 0 and not u > 0:
        return arb(0).union(u.upper() ** exponent) if u.upper() > 0 else arb(0)
    return (_log(u) * exponent).exp()


def _sum(constant: arb, weights: list[arb | None], *terms: Any) -> Any:
    total: Any = None
    for weight, term in zip(weights, terms, strict=True):
        scaled = term if weight is None else term * weight
        total = scaled if total is None else total + scaled
    return constant if total is None else total if constant.is_zero() else total + constant


def _of_one_argument(function: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
    return lambda u: function(u, None)


_LIBRARY = SimpleNamespace(
    log=_log, tanh=_tanh, **{name: operator.methodcaller(name) for name in ("exp", "sin", "cos", "atan", "erf")}
)
_OPERATORS: dict[Op, Callable[..., Any]] = {
    **{op: _of_one_argument(entry.value(_LIBRARY)) for op, entry in OPERATORS.items()},
    Op.PRODUCT: operator.mul,
    Op.PI: arb.pi,
    Op.UNKNOWN: lambda: arb(0.5, 0.5),
    Op.RECIPROCAL: _reciprocal,
}


class Program:
    """Expressions, ready to evaluate on balls or on power series of balls. What is undefined comes out as NaN."""

    def __init__(self, roots: Sequence[Expr]) -> None:
        nodes = walk(roots)
        row = {node: k for k, node in enumerate(nodes)}
        self._outputs = [row[root] for root in roots]
        self._inputs = [(row[node], node.data) for node in nodes if node.op is Op.VARIABLE]
        self._values: list[Any] = [None] * len(nodes)
        self._steps: list[tuple[int, Callable[..., Any], list[int]]] = []
        for node in nodes:
            if node.op is Op.VARIABLE:
                continue
            rule, args = self._rule(node), [row[arg] for arg in node.args]
            if node.free:
                self._steps.append((row[node], rule, args))
            else:
                self._values[row[node]] = rule(*[self._values[k] for k in args])

    @staticmethod
    def _rule(node: Expr) -> Callable[..., Any]:
        if node.op in (Op.SUM, Op.AFFINE):
            constant, weights = coefficients(node)
            return functools.partial(_sum, ball(constant), [None if w == 1 else ball(w) for w in weights])
        return functools.partial(_power, ball(node.data)) if node.op is Op.POWER else _OPERATORS[node.op]

    def __call__(self, point: Sequence[Any]) -> list[Any]:
        values = self._values.copy()
        for target, index in self._inputs:
            values[target] = point[index]
        for target, rule, args in self._steps:
            values[target] = rule(*[values[k] for k in args])
        return [values[k] for k in self._outputs]


def value(expr: Expr, point: Sequence[arb] = ()) -> arb:
    return Program([expr])(point)[0]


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
    found = Program([*image, *_jacobian(tuple(image), len(point))])(point)
    return found[: len(image)], arb_mat(len(image), len(point), found[len(image) :])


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
    shift = inverse * column(equations(centre)[0])  # wide if a constant, such as x*, is known only by an enclosure
    radius = max(max(map(abs, guess)) * 2.0**-100, *(4 * float(abs(part).upper()) for part in shift.entries()))
    offsets = [arb(0, radius)] * len(centre)
    box = [part + offset for part, offset in zip(centre, offsets, strict=True)]
    contraction = identity(len(box)) - inverse * equations(box)[1]
    moves = contraction * column(offsets) - shift
    return box if all(abs(move) < radius for move in moves.entries()) else None
