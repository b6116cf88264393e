"""Symbolic derivatives."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence

from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, dot, fold, linear_form, number, rebuild
from lyapswitch.core.expressions.operators import slope


def derivative(
    roots: Sequence[Expr], direction: Mapping[int, Expr], slope: Callable[[Expr], Expr] = slope
) -> list[Expr]:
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
    forms = [linear_form(root)[1] for root in roots]
    if all(term.op is Op.VARIABLE for form in forms for term in form):  # a large matrix is only read off
        rows = [{term.data: weight for term, weight in form.items()} for form in forms]
        return [number(row[i]) if i in row else ZERO for row in rows for i in range(count)]
    free = functools.reduce(operator.or_, (root.free for root in roots))
    columns = [derivative(roots, {i: ONE}) if free >> i & 1 else [ZERO] * len(roots) for i in range(count)]
    return [column[row] for row in range(len(roots)) for column in columns]
