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
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, number, substitute
from lyapswitch.core.expressions.planes import is_plane
from lyapswitch.core.model.sets import ClosedSet, inside
from lyapswitch.core.model.system import Mode, Switch, System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.walls import keeps_to_its_box, never_positive, upper_bound
from lyapswitch.core.taylor.tape import bounds


@functools.lru_cache(maxsize=4)
def continuation(system: System, dwell: Expr, but_dead_ends: bool = False) -> tuple[Obligation, ...]:
    """The obligations under which every motion goes on; if `but_dead_ends`, every one that avoids the `dead_ends`."""
    but_dead_ends = but_dead_ends and not system.is_global  # a global claim leaves out no start
    obligations: list[Obligation] = []
    for mode in system.modes.values():
        if system.discrete or not but_dead_ends:
            obligations += [Obligation("expiry", mode.name, ONE, part) for part in _expiry(system, mode)]
    if walled := [mode for mode in system.modes.values() if mode.where != ALWAYS]:
        obligations += _exits(system, walled, _prompt_switches(system, dwell, but_dead_ends))
    obligations += _ranges(system)
    return tuple(dict.fromkeys(obligations))


def dead_ends(system: System, mode: Mode) -> Iterator[tuple[str, ClosedSet, bool]]:
    """Where a continuous mode's own limits may leave a motion stuck: a name, a set, and whether at the end of a stay.

    The others are the starts of a first stay from which a wall may be reached before a switch is allowed.
    """
    if mode.stay and not system.discrete:
        yield from (("expiry", part, True) for part in _expiry(system, mode))
        yield from (("exit", ClosedSet((rim,)), False) for rim in _barred_starts(system, mode) or ())


def _barred_starts(system: System, mode: Mode) -> list[Atom] | None:
    """The rims of a mode that has a least stay of its own. None if it rests, since x* may then lie in one."""
    if not mode.stay or mode.stay.least is ZERO or system.rests(mode.field):
        return None
    return _rims(system, mode, mode.stay.least)


def _prompt_switches(system: System, dwell: Expr, but_dead_ends: bool) -> dict[str, list[Switch]]:
    """For each mode, the switches from it that no timer can forbid at a wall."""
    brief = (ZERO, ONE) if system.discrete else (ZERO,)
    switches: dict[str, list[Switch]] = {name: [] for name in system.modes}
    for name, mode in () if system.average else system.modes.items():
        least = system.stay(name, dwell).least
        if least in brief:
            prompt = True
        elif system.timed:  # a first stay must wait too
            prompt = but_dead_ends and _barred_starts(system, mode) is not None
        else:
            prompt = _rims(system, mode, least) is not None
        if prompt:
            switches[name] = [switch for switch in system.switches if switch.source == name]
    return switches


def _rims(system: System, mode: Mode, least: Expr) -> list[Atom] | None:
    """For each wall of the mode, a half-space from outside which its flow cannot reach the wall within that time.

    None unless the walls are planes, and every switch into the mode lands outside all these half-spaces.
    """
    where = closure(mode.where)
    if system.discrete or len(where) != 1:
        return None
    entries = [
        (case, switch.reset or system.y)
        for switch in system.switches
        if switch.target == mode.name
        for case in both([system.allowed(switch), closure(system.modes[switch.source].where)])
    ]
    rims = []
    for wall, relation in where[0]:
        speed = upper_bound(system, derivative([wall], dict(enumerate(mode.field)))[0])
        if relation == "==" or not is_plane(wall) or not speed < math.inf:
            return None
        rims.append(rim := Atom(-wall - number(Fraction(max(speed, 0)) * Fraction(bounds(least)[1]))))
        for case, image in entries:
            landing = Atom(substitute([rim.expr], dict(enumerate(image)))[0])
            if not contradictory([*case, *inside(system, system.y), landing]):
                return None
    return rims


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


def _expiry(system: System, mode: Mode) -> Iterator[ClosedSet]:
    """Where the state can be when the mode's time is up, and no switch is allowed."""
    if not (mode.stay and mode.stay.most):
        return
    ways = [case for s in system.switches if s.source == mode.name for case in system.surely_allowed(s)]
    barred, where = _complement(frozenset(ways)), closure(mode.where)
    for there, image in system.pieces(mode.field, where) if system.discrete else [(where, system.y)]:
        yield from ClosedSet(inside(system, image) if system.discrete else ()).cases(both([there, at(barred, image)]))
