"""Inequalities that are not strict, proved by exact algebra where a search could not close on the equality."""

from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.expansion import NoExpansionError
from lyapswitch.core.expressions.formulas import Atom, closed, contradictory
from lyapswitch.core.expressions.planes import on_planes
from lyapswitch.core.expressions.polynomials import is_polynomial, multiplied_out
from lyapswitch.core.proof.conditions import Obligation


def follows_exactly(obligation: Obligation, n: int) -> bool:
    """True only if its quantity is at most zero wherever its atoms hold. There are `n` states."""
    failure = (Atom(-obligation.quantity, "<"), *closed(obligation.where.atoms))
    if is_zero(obligation.quantity) or contradictory(failure):
        return True
    if obligation.opaque or not is_polynomial(*(expr for expr, _ in failure)):
        return False
    try:
        exprs = [multiplied_out(expr, n) for expr in on_planes([expr for expr, _ in failure], failure)]
    except NoExpansionError:
        return False
    return contradictory(Atom(expr, relation) for expr, (_, relation) in zip(exprs, failure, strict=True))
