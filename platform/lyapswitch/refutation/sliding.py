"""Sliding motion that never reaches x*: it grows along a ray or a spiral, or it stops at another point."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping

import numpy as np

from lyapswitch.arithmetic.tape import Tape
from lyapswitch.expressions.calculus import derivative
from lyapswitch.expressions.conditions import Atom, Condition, both, either
from lyapswitch.expressions.graph import ZERO, Expr, dot, number, variable
from lyapswitch.refutation.boundaries import away, holding, surface_met, tied, within
from lyapswitch.refutation.claim import Claim, Leg, lawful, written
from lyapswitch.refutation.periodic import Orbit
from lyapswitch.refutation.tangent import Tangent, times
from lyapswitch.systems.parts import Mode, Switch
from lyapswitch.systems.problem import Problem
from lyapswitch.systems.runs import Run


def proposals(kind: str, run: Run, indices: Mapping[Switch, int], point: np.ndarray) -> Iterator[Claim]:
    """The claim that the run ended on such a ray or point, if it ended sliding."""
    _, mode, partner = run.pieces[-1]
    ways = {(switch.source, switch.target): index for switch, index in indices.items() if not switch.reset}
    if partner:
        yield Claim(kind, (Leg(mode, 1.0, ways[mode, partner]), Leg(partner, 1.0, ways[partner, mode])), written(point))


def _switches(problem: Problem, claim: Claim) -> list[Switch]:
    """The claim's switch from one mode to another and its switch back, if the two may be taken with no pause."""
    if problem.discrete or problem.dwell is not ZERO or not claim.point:
        return []
    if len(claim.legs) != 2 or not lawful(problem, claim.legs):
        return []
    switches = [problem.switches[leg.switch or 0] for leg in claim.legs]
    return [] if any(switch.reset for switch in switches) else switches


def as_escape(tangent: Tangent, claim: Claim) -> tuple[Tangent, Claim] | None:
    """A sliding spiral as an escape of one mode, whose field is Filippov's blend and whose `where` forces sliding.

    The blend conserves the surface's homogeneous g. An escape has g(λ·y) = g(y) with λ > 1, so it lies on the surface.
    """
    problem, switches = tangent.problem, _switches(tangent.problem, claim)
    if not switches or (surface := surface_met(problem, switches[0], claim.start)) is None:
        return None
    modes = [problem.modes[switch.source] for switch in switches]
    wheres, guards = [tangent.near(mode.where) for mode in modes], [tangent.near(switch.guard) for switch in switches]
    if not tangent.scales([mode.field for mode in modes], [*wheres, *guards, within([surface])]):
        return None

    def push(expr: Expr, mode: Mode) -> Expr:
        return derivative([expr], dict(enumerate(mode.field)))[0]

    def on_surface(condition: Condition, crossing: bool) -> Condition:
        kept = (
            [a for a in case if not ((crossing or a.relation != "<") and tied(a.expr, surface))] for case in condition
        )
        return either((tuple(case),) for case in kept)

    a, b = (push(surface, mode) for mode in modes)
    conditions = [within([a * b]), *(on_surface(guard, False) for guard in guards)]
    for mode, where in zip(modes, wheres, strict=True):
        exits = [[atom.expr for atom in case if tied(atom.expr, surface)] for case in where]
        forced = [tuple((Atom(-push(g, mode), "<"),) for g in walls) for walls in exits]
        conditions += [on_surface(where, problem.arbitrary), *forced]
    field = tuple((b * f - a * g) / (b - a) for f, g in zip(*(mode.field for mode in modes), strict=True))
    system, leg = copy.copy(problem), claim.legs[0]._replace(switch=None)
    system.modes, system.switches = {leg.mode: Mode(leg.mode, field, both(conditions))}, ()
    return Tangent(system, tangent.rests), Claim("escape", (leg,), claim.point)


def confirm_spiral(tangent: Tangent, claim: Claim) -> bool:
    return (found := as_escape(tangent, claim)) is not None and Orbit(*found).proved()


def confirm(tangent: Tangent, claim: Claim) -> bool:
    """Enclose a point of the surface where a blend of the two fields is λ·y with λ > 0 (a ray) or zero (a point).

    Each mode must be forced out there, into the other, so that sliding is the only way on.
    """
    from lyapswitch.refutation import balls

    problem, n, ray = tangent.problem, tangent.problem.n, claim.kind == "sliding ray"
    switches = _switches(problem, claim)
    if not switches or any(ray and switch.source not in tangent.fields for switch in switches):
        return False
    form = tangent.form if ray else lambda expr: expr
    fields = [times(tangent.fields[s.source], problem.y) if ray else problem.modes[s.source].field for s in switches]
    if (surface := surface_met(problem, switches[0], claim.start, form)) is None:
        return False

    def push(expr: Expr, side: int) -> Expr:
        return derivative([form(expr)], dict(enumerate(fields[side])))[0]

    share, rate, start = variable(n), variable(n + 1) if ray else ZERO, np.array(claim.start)
    a, b, *velocities = Tape([push(surface, 0), push(surface, 1), *fields[0], *fields[1]])(start[None])[0]
    guess = [*start, b / (b - a)]
    equations = [share * f + (1 - share) * g - rate * y for f, g, y in zip(*fields, problem.y, strict=True)]
    equations.append(form(surface))
    if ray:
        guess.append(np.array([b, -a]) @ np.reshape(velocities, (2, n)) @ start / (b - a) / (start @ start))
        equations.append(dot([number(part) for part in claim.start], problem.y) - number(float(start @ start)))
    with balls.precision():
        found = balls.root(lambda point: balls.linearised(equations, point), [float(part) for part in guess])
        if found is None or not 0 < found[n] < 1 or (ray and not found[n + 1] > 0):
            return False

        def sign(expr: Expr) -> int:
            return balls.sign(form(expr), found)

        for side, switch in enumerate(switches):
            cases = holding(problem.modes[switch.source].where, sign, surface, problem.arbitrary)
            exits = [[atom.expr for atom in case if tied(atom.expr, surface)] for case in cases]
            forced = all(any(balls.sign(push(g, side), found) > 0 for g in walls) for walls in exits)
            if not (cases and forced and holding(switch.guard, sign, surface)):
                return False
        return ray or all(holding(place, sign) for place in (within(tangent.atlas.walls), away(problem, tangent.rests)))
