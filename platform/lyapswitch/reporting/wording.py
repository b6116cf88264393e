"""The phrases of which summaries are made. A number that is part of a claim is rounded so that the claim stays true."""

import math
from collections.abc import Mapping

from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.expressions.graph import ZERO, Expr
from lyapswitch.core.model.system import Stay, System
from lyapswitch.core.questions.stability import Stability
from lyapswitch.core.rounding import downward, upward
from lyapswitch.core.taylor.tape import bounds

MOST_LISTED = 8  # modes or states in a summary
type Intervals = Mapping[str, tuple[float, float]]  # by the state's name


def listed(items: list[str]) -> str:
    if len(items) > MOST_LISTED:
        items = [*items[:MOST_LISTED], f"and {len(items) - MOST_LISTED} more"]
    return ", ".join(items)


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{100 * share:.2g}%"


def coverage(system: System, shares: Mapping[str, float], by_mode: bool) -> str:
    """How much of the domain a region covers and, if that may differ `by_mode`, how much in each."""
    whole = "the domain"
    if any(mode.where != ALWAYS for mode in system.modes.values()):
        whole += " where its mode may be active"
    if len(system.modes) > 1 and by_mode:
        each = [f"{percent(share)} in '{mode}'" for mode, share in shares.items()]
        alike = len(shares) == len(system.modes) and len(set(map(percent, shares.values()))) == 1
        whole += ", in every mode" if alike else f", at the least: {listed(each)}"
    return f"The region covers {percent(min(shares.values(), default=0.0))} of {whole}."


def _span(low: float, high: float) -> str:
    """To about three digits of its width."""
    places = 2 - math.floor(math.log10(high - low or 1.0))
    return f"from {round(low, places) + 0.0:.12g} to {round(high, places) + 0.0:.12g}"


def size(volume: float, extent: Intervals) -> str:
    reach = listed([f"{state} {_span(*ends)}" for state, ends in extent.items()])
    return f"Its volume is about {volume:.3g}, and it reaches in {reach}."


def _interval(low: float, high: float) -> str:
    """Rounded outward, with enough digits to show its width."""
    size = max(abs(low), abs(high))
    digits = min(12, 3 + math.ceil(math.log10(size / (high - low)))) if high > low else 6
    return f"[{downward(low, max(digits, 3))}, {upward(high, max(digits, 3))}]"


def ending(ultimate: Intervals) -> str:
    return "ends up with " + listed([f"{state} in {_interval(*ends)}" for state, ends in ultimate.items()])


def convergence(question: Stability) -> str:
    """It names what converges if that is not every state, and the equilibrium if it is not the one that was typed."""
    system, kind = question.system, "sliding equilibrium" if question.sliding else "equilibrium"
    if system.projection:
        return f"has {listed(list(system.projection.asked))} tend to zero"
    as_typed = "equilibrium" in question.statement.source or not system.centre.any()
    if as_typed and question.typed.origin == system.origin:
        return f"converges to the {kind}"
    return f"converges to the true {kind}, which is at about {origin_of(system)}"


def origin_of(system: System) -> str:
    return listed([f"{state} = {x:.7g}" for state, x in zip(system.states, system.centre, strict=True)])


def every_trajectory(system: System, fate: str) -> str:
    """A claim of stability, as a sentence."""
    if system.is_global:
        return f"Every trajectory, from any state, {fate}. The system is homogeneous, so the claim is global."
    if not system.projection or system.projection.whole.n == system.n:
        return f"Every trajectory that starts in the region stays in the domain and {fate}."
    within = f"The domain and the region are taken in {listed(list(system.states))}: the rest of the state may drift."
    return f"Every trajectory that starts in the region {fate}. {within}"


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
