"""The times for which a law may keep a mode."""

from fractions import Fraction

from lyapswitch.core.expressions.graph import ZERO, Expr, number
from lyapswitch.core.questions.switching.question import SwitchingDesign
from lyapswitch.core.taylor.tape import approximate


def holds_up_to(question: SwitchingDesign, wanted: float, digits: int, most_steps: int) -> list[Expr]:
    """The dwell time and its greatest multiple within `wanted`; with no dwell time, `wanted` to that many digits."""
    least = question.least_hold
    if least is ZERO:
        return [number(Fraction(f"{wanted:.{digits}g}"))]
    dwell = approximate(least)
    multiple = int((min(wanted, most_steps) if question.system.discrete else wanted) / dwell)
    return [least, number(Fraction(f"{multiple * dwell:.12g}"))] if multiple > 1 else [least]
