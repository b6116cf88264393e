"""Multiplying an expression out about the origin, so that terms which cancel are seen to cancel."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.expansion import Expansion, NoExpansionError
from lyapswitch.core.expressions.graph import (
    ONE,
    ZERO,
    Expr,
    Op,
    coefficients,
    fold,
    number,
    rebuild,
    substitute,
    total,
    unknown,
    variable,
    walk,
)
from lyapswitch.core.expressions.operators import OPERATORS

Powers = tuple[int, ...]
Series = dict[Powers, Expr]  # Σ coefficient · monomial in the states; a coefficient may read the states too
TAYLOR_TERMS = 5
MAX_PRODUCTS = 20_000


def series(expr: Expr, n: int) -> Series:
    """An identity wherever the expression's enclosure is finite. Raises NoExpansionError if it has too many terms.

    A smooth function becomes its Taylor polynomial about the origin, with Lagrange's remainder. Any other term stays
    whole, in a coefficient.
    """
    return all_series([expr], n)[0]


def all_series(exprs: Sequence[Expr], n: int) -> list[Series]:
    """The `series` of each. What they share is multiplied out once."""
    constant, states = (0,) * n, (1 << n) - 1
    origin = Expansion(n, ZERO).origin

    def rule(node: Expr, args: list[Series]) -> Series:
        if not node.free & states or node.op is Op.ABS:
            return {constant: node}
        if node.op is Op.VARIABLE:
            return {tuple(int(i == node.data) for i in range(n)): ONE}
        if node.op in (Op.SUM, Op.AFFINE):
            offset, weights = coefficients(node)
            scaled = [
                (powers, weight * c) for weight, arg in zip(weights, args, strict=True) for powers, c in arg.items()
            ]
            return _summed([(constant, number(offset)), *scaled])
        if node.op is Op.PRODUCT:
            return _product(*args)
        (u,), start = node.args, origin(node.args[0])
        if node.op is Op.POWER and is_zero(start):
            return {constant: node}
        step, power, terms = _summed([*args[0].items(), (constant, -start)]), {constant: ONE}, []
        higher = rebuild(node.op, [variable(0)], node.data)
        for k in range(TAYLOR_TERMS + 1):
            (value,) = substitute([higher], {0: start + unknown() * (u - start) if k == TAYLOR_TERMS else start})
            terms += [(powers, value * c / math.factorial(k)) for powers, c in power.items()]
            if k < TAYLOR_TERMS:
                power, (higher,) = _product(power, step), derivative([higher], {0: ONE})
        return _summed(terms)

    try:
        return fold(exprs, rule)
    except ZeroDivisionError:
        raise NoExpansionError from None


def _summed(terms: Iterable[tuple[Powers, Expr]]) -> Series:
    like: dict[Powers, list[Expr]] = defaultdict(list)
    for powers, coefficient in terms:
        like[powers].append(coefficient)
    return {powers: value for powers, parts in like.items() if (value := total(parts)) is not ZERO}


def _product(left: Series, right: Series) -> Series:
    if len(left) * len(right) > MAX_PRODUCTS:
        raise NoExpansionError
    check_time()
    return _summed((tuple(map(sum, zip(p, q, strict=True))), a * b) for p, a in left.items() for q, b in right.items())


def is_polynomial(*exprs: Expr) -> bool:
    return not any(node.op in OPERATORS and node.free for node in walk(exprs))


def monomial(powers: Powers) -> Expr:
    return math.prod((variable(i) ** k for i, k in enumerate(powers) if k), start=ONE)


def summed(terms: Series) -> Expr:
    return total(coefficient * monomial(powers) for powers, coefficient in terms.items())


def multiplied_out(expr: Expr, n: int) -> Expr:
    return summed(series(expr, n))
