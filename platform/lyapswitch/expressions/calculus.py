"""Symbolic derivatives."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from lyapswitch.expressions.graph import ONE, PI, ZERO, Expr, Op, apply, dot, fold, rebuild


def slope(node: Expr) -> Expr:
    """g'(u) for a node g(u). That of abs is u/|u|, which is undefined at the kink, as it should be."""
    (u,) = node.args
    match node.op:
        case Op.RECIPROCAL:
            return -(node * node)
        case Op.POWER:
            return node.data * u ** (node.data - 1)
        case Op.ABS:
            return u / node
        case Op.EXP:
            return node
        case Op.LOG:
            return ONE / u
        case Op.SIN:
            return apply(Op.COS, u)
        case Op.COS:
            return -apply(Op.SIN, u)
        case Op.TANH:
            return apply(Op.SECH2, u)
        case Op.ERF:
            return 2 * PI ** Fraction(-1, 2) * apply(Op.EXP, -(u * u))
        case _:
            return -2 * node * apply(Op.TANH, u)


def derivative(roots: Sequence[Expr], direction: Mapping[int, Expr]) -> list[Expr]:
    """Each root's rate of change when variable i changes at the rate `direction[i]`."""

    def rule(node: Expr, rates: list[Expr]) -> Expr:
        if node.op is Op.VARIABLE:
            return direction.get(node.data, ZERO)
        if all(rate is ZERO for rate in rates):
            return ZERO
        if node.op is Op.SUM or node.op is Op.AFFINE:
            return rebuild(node.op, rates, (0, node.data[1]))
        if node.op is Op.PRODUCT:
            return dot(rates, node.args[::-1])
        return slope(node) * rates[0]

    return fold(roots, rule)


def jacobian(roots: Sequence[Expr], count: int) -> list[Expr]:
    """The partial derivatives by the first `count` variables, row after row."""
    columns = [derivative(roots, {i: ONE}) for i in range(count)]
    return [column[row] for row in range(len(roots)) for column in columns]
