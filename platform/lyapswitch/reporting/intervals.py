"""A proved box, as an interval for each of the user's states."""

from lyapswitch.core.expressions.graph import number
from lyapswitch.core.model.sets import Box
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import bounds


def intervals(system: System, box: Box | None) -> dict[str, tuple[float, float]]:
    """A box in y, or else the origin, as an interval for each state in the user's coordinates, rounded outward."""
    lows, highs = box or [(0.0,) * system.n] * 2
    ends = zip(system.states, system.origin, lows, highs, strict=True)
    return {state: (bounds(x + number(low))[0], bounds(x + number(high))[1]) for state, x, low, high in ends}
