"""Symbolic derivatives."""

from collections.abc import Mapping, Sequence

from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, dot, fold, rebuild
from lyapswitch.core.expressions.operators import slope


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
