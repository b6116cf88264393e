"""Points at which a strict condition fails with equality, which no enclosure can show."""

from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.graph import ZERO, Expr, number, substitute
from lyapswitch.core.model.sets import inside
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.taylor.tape import bounds


def exact_violation(system: System, obligation: Obligation, near: np.ndarray) -> np.ndarray | None:
    """A point with short decimals, close to `near`, at which exact arithmetic shows the obligation to fail."""
    where = obligation.where
    if obligation.opaque or not obligation.strict or where.inner is ZERO or where.face:
        return None
    needs = [(-obligation.quantity, "<="), *where.constraints(system), *inside(system, system.y)]
    needs += [(gap, "<=") for x, low, high in system.limits[system.n :] for gap in (low - x, x - high)]
    order = int(np.floor(np.log10(system.domain.scale.min())))
    for digits in (1, 2, 4):
        point = [round(Fraction(value), digits - order) for value in near.tolist()]
        point[system.clock.data] = min(max(point[system.clock.data], Fraction(0)), Fraction(1))
        try:
            values = substitute([expr for expr, _ in needs], dict(enumerate(map(number, point))))
        except ZeroDivisionError:
            continue
        if all(_holds(value, relation) for value, (_, relation) in zip(values, needs, strict=True)):
            return np.array(point, float)
    return None


def _holds(value: Expr, relation: str) -> bool:
    return (relation != "==" and bounds(value)[1] <= 0) or is_zero(value)
