"""Antiderivatives of the usual nonlinear terms, in closed form."""

from fractions import Fraction

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, coefficients, combine, substitute, variable, walk
from lyapswitch.core.expressions.operators import OPERATORS
from lyapswitch.core.taylor.tape import sign_of

Z = variable(0)
MOST_DEGREE = 16


class NoIntegralError(Exception):
    """The function is not of a form that is integrated here."""


def integral(function: Expr) -> Expr:
    """The integral from 0 of a function of variable 0 alone, which is then continuous.

    It is a sum of constants times polynomials, and times operators with an `integral` of an affine argument.
    Raises NoIntegralError for any other.
    """
    if function.free != Z.free:
        raise NoIntegralError
    primitive = _primitive(function)
    return primitive - substitute([primitive], {0: ZERO})[0]


def _primitive(node: Expr) -> Expr:
    if not node.free:
        return node * Z
    if node.op in (Op.SUM, Op.AFFINE):
        constant, weights = coefficients(node)
        return combine([(constant, Z), *zip(weights, map(_primitive, node.args), strict=True)])
    if node.op is Op.PRODUCT and not all(arg.free for arg in node.args):
        factor, rest = sorted(node.args, key=lambda arg: arg.free)
        return factor * _primitive(rest)
    if node.op not in OPERATORS:
        return combine((Fraction(1, k + 1), part * Z ** (k + 1)) for k, part in enumerate(_coefficients(node)))
    rule, (_, *slopes) = OPERATORS[node.op].integral, _coefficients(node.args[0])
    if rule is None or len(slopes) != 1 or not sign_of(slopes[0]):
        raise NoIntegralError
    return rule(node.args[0]) / slopes[0]


def _coefficients(polynomial: Expr) -> list[Expr]:
    """From the constant upward."""
    if any(node.free and node.op in OPERATORS for node in walk([polynomial])):
        raise NoIntegralError
    found = []
    for k in range(1, MOST_DEGREE + 2):
        found += substitute([polynomial], {0: ZERO})
        if not polynomial.free:
            return found
        polynomial = derivative([polynomial], {0: ONE})[0] / k
    raise NoIntegralError
