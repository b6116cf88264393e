"""Planes: the zeros of expressions that are affine in the variables."""

from collections.abc import Iterable

from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import Expr, Op, linear_form, substitute


def is_plane(expr: Expr, n: int | None = None) -> bool:
    """Whether it is a constant plus rational multiples of one or more variables: of the first `n`, if that is given."""
    if not expr.free or (n is not None and expr.free >> n):
        return False
    return all(term.op is Op.VARIABLE or not term.free for term in linear_form(expr)[1])


def solved_for_a_variable(equation: Expr) -> dict[int, Expr] | None:
    """If `equation` = 0 is a plane, one of its variables in terms of the others."""
    if not is_plane(equation):
        return None
    pivot, weight = next((term, weight) for term, weight in linear_form(equation)[1].items() if term.free)
    return {pivot.data: pivot - equation / weight}


def is_zero_on(expr: Expr, surface: Expr) -> bool:
    """True only if `surface` = 0 is a plane, and the expression is zero all over it."""
    try:
        return (values := solved_for_a_variable(surface)) is not None and is_zero(substitute([expr], values)[0])
    except ZeroDivisionError:
        return False


def on_planes(exprs: list[Expr], atoms: Iterable[Atom]) -> list[Expr]:
    """The expressions as they are where the atoms hold, with a variable replaced for each linear equation."""
    equations = [atom.expr for atom in atoms if atom.relation == "=="]
    while equations:
        if values := solved_for_a_variable(equations.pop()):
            exprs, equations = substitute(exprs, values), substitute(equations, values)
    return exprs
