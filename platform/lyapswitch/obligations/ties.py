"""Points at which a strict condition fails by a tie, which no enclosure can show."""

from fractions import Fraction

import numpy as np

from lyapswitch.arithmetic.tape import bounds
from lyapswitch.expressions.exact import is_zero
from lyapswitch.expressions.graph import ZERO, Expr, number, substitute
from lyapswitch.obligations.obligation import Obligation
from lyapswitch.obligations.places import inside
from lyapswitch.systems.problem import Problem


def exact_violation(problem: Problem, obligation: Obligation, near: np.ndarray) -> np.ndarray | None:
    """A point with short decimals, close to `near`, at which exact arithmetic shows the obligation to fail."""
    place = obligation.place
    if obligation.neural or place.inner is ZERO or place.face:
        return None
    needs = [(-obligation.quantity, "<="), *place.constraints(problem), *inside(problem, problem.y)]
    needs += [(gap, "<=") for x, low, high in problem.limits[problem.n :] for gap in (low - x, x - high)]
    order = int(np.floor(np.log10(problem.domain.scale.min())))
    for digits in (1, 2, 4):
        point = [round(Fraction(value), digits - order) for value in near.tolist()]
        point[problem.clock.data] = min(max(point[problem.clock.data], Fraction(0)), Fraction(1))
        try:
            values = substitute([expr for expr, _ in needs], dict(enumerate(map(number, point))))
        except ZeroDivisionError:
            continue
        if all(_holds(value, relation) for value, (_, relation) in zip(values, needs, strict=True)):
            return np.array(point, float)
    return None


def _holds(value: Expr, relation: str) -> bool:
    return (relation != "==" and bounds(value)[1] <= 0) or is_zero(value)
