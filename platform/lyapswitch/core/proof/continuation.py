"""Forward completeness: no motion gets stuck, and switches accumulate only where a sliding motion carries on.

This is the condition `exit` of docs/proofs.md. It concerns the system alone.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence

from lyapswitch.core.expressions.formulas import (
    ALWAYS,
    Conjunction,
    Formula,
    at,
    both,
    closure,
    without,
)
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, substitute
from lyapswitch.core.model.sets import ClosedSet, inside
from lyapswitch.core.model.system import Mode, Switch, System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.walls import keeps_to_its_box, never_positive


def continuation(system: System, dwell: Expr) -> list[Obligation]:
    """The obligations under which every motion goes on."""
    obligations: list[Obligation] = []
    for mode in system.modes.values():
        if mode.stay and mode.stay.most:
            obligations += _expiry(system, mode)
    if walled := [mode for mode in system.modes.values() if mode.where != ALWAYS]:
        obligations += _exits(system, walled, _prompt_switches(system, dwell))
    obligations += _ranges(system)
    return list(dict.fromkeys(obligations))


def _prompt_switches(system: System, dwell: Expr) -> dict[str, list[Switch]]:
    """For each mode, the switches from it that no timer can forbid."""
    brief = (ZERO, ONE) if system.discrete else (ZERO,)
    switches: dict[str, list[Switch]] = {name: [] for name in system.modes}
    for switch in system.switches:
        if not system.average and system.stay(switch.source, dwell).least in brief:
            switches[switch.source].append(switch)
    return switches


def _exits(system: System, walled: Sequence[Mode], switches: Mapping[str, Sequence[Switch]]) -> list[Obligation]:
    if system.discrete:
        return [obligation for mode in walled for obligation in _steps_out(system, mode, switches[mode.name])]
    from lyapswitch.core.proof.boundary import Boundary

    boundary = Boundary(system, switches)
    return [obligation for mode in walled for obligation in boundary.obligations(mode)]


def _ranges(system: System) -> Iterator[Obligation]:
    """Under `converge`, each state that a parameter stands for keeps to its range."""
    part = system.projection
    if not part or not part.barriers or keeps_to_its_box(part.whole):
        return
    shift = {i: y + origin for i, (y, origin) in enumerate(zip(system.y, system.origin, strict=True))}
    for state, gap in part.barriers:
        if not never_positive(system, outward := substitute([gap], shift)[0]):
            yield Obligation(f"range of {state}", "", outward, ClosedSet(), strict=False)


@functools.lru_cache(maxsize=8)
def _complement(cases: frozenset[Conjunction]) -> Formula:
    """The modes of a piecewise system have the same cases between them, and share this work."""
    return without(ALWAYS, tuple(sorted(cases, key=lambda case: [atom.expr.key for atom in case])))


def _steps_out(system: System, mode: Mode, switches: Sequence[Switch]) -> Iterator[Obligation]:
    """No step lands in the domain where the mode cannot step again and no switch is allowed."""
    where = closure(mode.where)
    ways = [case for switch in switches for case in system.surely_allowed(switch)]
    for there, image in system.pieces(mode.field, where):
        start = ClosedSet(inside(system, image), inner=ZERO if system.rests(mode.field) else None)
        for part in start.cases(both([there, at(_complement(frozenset([*where, *ways])), image)])):
            yield Obligation("exit", mode.name, ONE, part)


def _expiry(system: System, mode: Mode) -> Iterator[Obligation]:
    """Wherever the state can be when the mode's time is up, some switch is allowed."""
    ways = [case for s in system.switches if s.source == mode.name for case in system.surely_allowed(s)]
    barred, where = _complement(frozenset(ways)), closure(mode.where)
    for there, image in system.pieces(mode.field, where) if system.discrete else [(where, system.y)]:
        for part in ClosedSet(inside(system, image) if system.discrete else ()).cases(both([there, at(barred, image)])):
            yield Obligation("expiry", mode.name, ONE, part)
