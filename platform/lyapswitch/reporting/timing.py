"""What a claim assumes of the times of switches, in words."""

from lyapswitch.core.expressions.graph import ZERO, Expr
from lyapswitch.core.model.system import Stay, System
from lyapswitch.core.rounding import downward, upward
from lyapswitch.core.taylor.tape import bounds


def _above(value: Expr) -> str:
    return upward(bounds(value)[1] if value.rational is None else value.rational, 6)


def _below(value: Expr) -> str:
    return downward(bounds(value)[0] if value.rational is None else value.rational, 6)


def _length(stay: Stay) -> str:
    if stay.most is None:
        return f"at least {_above(stay.least)}"
    if stay.least is stay.most:
        return f"exactly {_above(stay.least)}" if _above(stay.least) == _below(stay.least) else "its exact `dwell`"
    return f"at most {_below(stay.most)}" if stay.least is ZERO else f"from {_above(stay.least)} to {_below(stay.most)}"


def timing(system: System, dwell: Expr) -> list[str]:
    """The sentences of a summary; none if switches may come at any time. Each number is rounded to assume more."""
    unit = " steps" if system.discrete else ""
    if average := system.average:
        span = "t + 1 steps" if system.discrete else "time t"
        return [f"This holds with at most {_below(average.burst)} + t/{_above(average.time)} switches in any {span}."]
    if not system.timed:
        return [] if dwell is ZERO else [f"This holds when switches are at least {_above(dwell)}{unit} apart."]
    modes: dict[str, list[str]] = {}  # by the length of their stays
    for name in system.modes:
        if (stay := system.stay(name, dwell)) != (ZERO, None):
            modes.setdefault(_length(stay), []).append(f"'{name}'")
    limits = [f"{length}{unit} in {' or '.join(names)}" for length, names in modes.items()]
    return [f"This holds from the start of a stay, when each lasts {', and '.join(limits)}."] if limits else []
