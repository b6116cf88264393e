"""Forward completeness: no motion gets stuck, and switches accumulate only where a sliding motion carries on.

This is the condition `exit` of docs/proofs.md. It concerns the system alone.
"""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import (
    ALWAYS,
    Atom,
    Conjunction,
    Formula,
    at,
    both,
    closure,
    contradictory,
    without,
)
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, linear_form, number, substitute
from lyapswitch.core.model.sets import ClosedSet, inside
from lyapswitch.core.model.system import Mode, Switch, System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.walls import keeps_to_its_box, never_positive, upper_bound
from lyapswitch.core.taylor.tape import bounds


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
    """For each mode, the switches from it that no timer can forbid at a wall."""
    brief = (ZERO, ONE) if system.discrete else (ZERO,)
    switches: dict[str, list[Switch]] = {name: [] for name in system.modes}
    for name, mode in () if system.average else system.modes.items():
        if system.stay(name, dwell).least in brief or _outlasts(system, mode, dwell):
            switches[name] = [switch for switch in system.switches if switch.source == name]
    return switches


def _outlasts(system: System, mode: Mode, dwell: Expr) -> bool:
    """Whether the mode's walls are planes, none of which its flow can reach within the dwell time of a switch into it.

    A first stay needs no wait, unless some mode has its own limits.
    """
    where = closure(mode.where)
    if system.discrete or system.timed or len(where) != 1:
        return False
    entries = [
        (case, switch.reset or system.y)
        for switch in system.switches
        if switch.target == mode.name
        for case in both([system.allowed(switch), closure(system.modes[switch.source].where)])
    ]
    for wall, relation in where[0]:
        speed = upper_bound(system, derivative([wall], dict(enumerate(mode.field)))[0])
        plane = all(term.op is Op.VARIABLE or not term.free for term in linear_form(wall)[1])
        if relation == "==" or not plane or not speed < math.inf:
            return False
        reach = number(Fraction(max(speed, 0)) * Fraction(bounds(dwell)[1]))
        for case, image in entries:
            near = Atom(-substitute([wall], dict(enumerate(image)))[0] - reach)
            if not contradictory([*case, *inside(system, system.y), near]):
                return False
    return True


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
