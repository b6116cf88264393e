"""Sliding motion that never reaches x*: it grows along a ray or a spiral, or it stops at another point."""

import numpy as np

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import both
from lyapswitch.core.expressions.graph import ZERO, Expr, dot, number, variable
from lyapswitch.core.model.system import Mode, Switch, System
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.falsification.confirm import balls
from lyapswitch.falsification.confirm.boundaries import (
    away,
    forced_out,
    holding,
    off_surface,
    surface_met,
    tied,
    within,
)
from lyapswitch.falsification.confirm.periodic_orbits import Orbit
from lyapswitch.falsification.confirm.sides import invariant
from lyapswitch.falsification.confirm.tangent import Tangent, times
from lyapswitch.falsification.confirm.witness_data import Claim, admissible
from lyapswitch.simulation.relays import filippov


def _switches(system: System, claim: Claim) -> list[Switch]:
    """The claim's switch from one mode to another and its switch back, if the two may be taken with no pause."""
    if system.discrete or system.dwell is not ZERO or not claim.point:
        return []
    if len(claim.legs) != 2 or not admissible(system, claim.legs):
        return []
    switches = [system.switches[leg.switch or 0] for leg in claim.legs]
    return [] if any(switch.reset or switch.resets_others for switch in switches) else switches


def as_escape(tangent: Tangent, claim: Claim) -> tuple[Tangent, Claim] | None:
    """A sliding spiral as an escape of one mode, whose field is Filippov's blend and whose `where` forces sliding.

    The blend conserves the surface's homogeneous g. An escape has g(λ·y) = g(y) with λ > 1, so it lies on the surface.
    """
    system, switches = tangent.system, _switches(tangent.system, claim)
    if not switches or (surface := surface_met(system, switches[0], claim.start)) is None:
        return None
    modes = [system.modes[switch.source] for switch in switches]
    wheres, guards = [tangent.near(mode.where) for mode in modes], [tangent.near(switch.guard) for switch in switches]
    invariants = [tangent.near(invariant(*pair)) for pair in (modes, modes[::-1])]
    if not tangent.scales([mode.field for mode in modes], [*wheres, *invariants, *guards, within([surface])]):
        return None

    field, a, b = filippov(modes[0].field, modes[1].field, surface)
    conditions = [within([a * b]), *(off_surface(guard, surface) for guard in guards)]
    conditions += [off_surface(where, surface, system.arbitrary) for where in wheres]
    conditions += [forced_out(own, mode.field, surface) for own, mode in zip(invariants, modes, strict=True)]
    leg = claim.legs[0]._replace(switch=None)
    blended = tangent.changed({leg.mode: Mode(leg.mode, field, both(conditions))}, ())
    return blended, Claim("escape", (leg,), claim.point)


def confirm_spiral(tangent: Tangent, claim: Claim) -> bool:
    return (found := as_escape(tangent, claim)) is not None and Orbit(*found).proved()


def confirm(tangent: Tangent, claim: Claim) -> bool:
    """Enclose a point of the surface where a blend of the two fields is λ·y with λ > 0 (a ray) or zero (a point).

    Each mode must be forced out there, into the other, so that the motion can only slide.
    """
    system, n, ray = tangent.system, tangent.system.n, claim.kind == "sliding ray"
    switches = _switches(system, claim)
    if not switches or any(ray and switch.source not in tangent.fields for switch in switches):
        return False
    form = tangent.form if ray else lambda expr: expr
    fields = [times(tangent.fields[s.source], system.y) if ray else system.modes[s.source].field for s in switches]
    if (surface := surface_met(system, switches[0], claim.start, form)) is None:
        return False

    def push(expr: Expr, side: int) -> Expr:
        return derivative([form(expr)], dict(enumerate(fields[side])))[0]

    share, rate, start = variable(n), variable(n + 1) if ray else ZERO, np.array(claim.start)
    a, b, *velocities = Tape([push(surface, 0), push(surface, 1), *fields[0], *fields[1]])(start[None])[0]
    guess = [*start, b / (b - a)]
    equations = [share * f + (1 - share) * g - rate * y for f, g, y in zip(*fields, system.y, strict=True)]
    equations.append(form(surface))
    if ray:
        guess.append(np.array([b, -a]) @ np.reshape(velocities, (2, n)) @ start / (b - a) / (start @ start))
        equations.append(dot([number(part) for part in claim.start], system.y) - number(float(start @ start)))
    with balls.precision():
        found = balls.root(lambda point: balls.linearised(equations, point), [float(part) for part in guess])
        if found is None or not 0 < found[n] < 1 or (ray and not found[n + 1] > 0):
            return False

        def sign(expr: Expr) -> int:
            return balls.sign(form(expr), found)

        for side, switch in enumerate(switches):
            mode, partner = system.modes[switch.source], system.modes[switch.target]
            active = holding(mode.where, sign, surface, system.arbitrary)
            cases = holding(invariant(mode, partner), sign, surface, crossing=True)
            exits = [[atom.expr for atom in case if tied(atom.expr, surface)] for case in cases]
            forced = all(any(balls.sign(push(g, side), found) > 0 for g in walls) for walls in exits)
            if not (active and forced and holding(switch.guard, sign, surface)):
                return False
        sets = within(system.domain.walls(system.y)), away(system, tangent.excluded)
        return ray or all(holding(condition, sign) for condition in sets)
