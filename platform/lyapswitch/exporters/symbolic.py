"""Expressions in SymPy."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import sympy

from lyapswitch.core.expressions.graph import PI, Expr, Op, coefficients, fold, walk
from lyapswitch.core.expressions.operators import OPERATORS
from lyapswitch.core.taylor.tape import approximate

MOST_EXPANDED = 2000  # terms of a polynomial that is multiplied out
PLAIN_FRACTION = 1000  # the most for numerator times denominator, in a fraction that is printed as one
_POLYNOMIAL = (Op.VARIABLE, Op.SUM, Op.AFFINE, Op.PRODUCT)


class _Unevaluated:
    """SymPy's functions, which would otherwise search a whole network for something to simplify."""

    def __getattr__(self, name: str) -> Any:
        return lambda u: getattr(sympy, name)(u, evaluate=False)


def number(value: Fraction | float) -> Any:
    """A fraction if it is a short one, and otherwise the double."""
    value = Fraction(value)
    return sympy.Rational(value) if value.denominator <= 1000 else sympy.Float(float(value), 17)


def constant(expr: Expr) -> Any:
    if set(walk([expr])) <= {expr, PI} and expr.op in (Op.SUM, Op.PI):
        start, weights = (Fraction(0), [Fraction(1)]) if expr is PI else coefficients(expr)
        return number(start) + sum(number(weight) * sympy.pi for weight in weights)
    return sympy.Float(approximate(expr), 17)


def written_size(expr: Expr, expanded: bool = False) -> float:
    """About how many terms the expression has when nothing in it is shared or, if `expanded`, once multiplied out."""

    def rule(node: Expr, sizes: list[float]) -> float:
        if not node.free or not sizes:
            return 1.0
        return sizes[0] * sizes[1] if expanded and node.op is Op.PRODUCT else sum(sizes)

    return fold([expr], rule)[0]


def expression(expr: Expr, values: Sequence[Any]) -> Any:
    """The expression, with `values` for its variables. A small polynomial is multiplied out in them."""
    symbols = [sympy.Dummy() for _ in values]
    nodes = [node for node in walk([expr]) if node.free]
    plain = all(node.op in _POLYNOMIAL for node in nodes) and written_size(expr, expanded=True) <= MOST_EXPANDED
    done: dict[Expr, Any] = {}

    def read(node: Expr) -> Any:
        return done[node] if node.free else constant(node)

    for node in nodes:
        args = list(map(read, node.args))
        if node.op is Op.VARIABLE:
            done[node] = (symbols if plain else values)[node.data]
        elif node.op in (Op.SUM, Op.AFFINE):
            start, weights = coefficients(node)
            done[node] = sympy.Add(number(start), *(number(w) * arg for w, arg in zip(weights, args, strict=True)))
        elif node.op is Op.PRODUCT:
            done[node] = args[0] * args[1]
        elif node.op is Op.ABS:
            done[node] = sympy.Abs(args[0], evaluate=False)
        else:
            done[node] = OPERATORS[node.op].value(_Unevaluated())(args[0], number(node.data))
    return sympy.expand(read(expr)).xreplace(dict(zip(symbols, values, strict=True))) if plain else read(expr)


def rounded(value: Any, digits: int) -> Any:
    """For print: decimals of that many digits, in place of doubles and of fractions that are hard to read."""
    long = [x for x in value.atoms(sympy.Rational) if x.q > 1 and abs(x.p) * x.q > PLAIN_FRACTION]
    with sympy.evaluate(False):
        return value.xreplace({x: sympy.Float(x, digits) for x in [*value.atoms(sympy.Float), *long]})


def latex(value: Any, digits: int) -> str:
    with sympy.evaluate(False):
        return str(sympy.latex(rounded(value, digits)))
