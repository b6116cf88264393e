"""Sliding motion that never brings the state to x*: a ray along which it grows, or a point at which it stops."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from lyapswitch.arithmetic.tape import Tape
from lyapswitch.expressions.calculus import derivative
from lyapswitch.expressions.graph import ZERO, Expr, dot, number, variable
from lyapswitch.refutation.boundaries import away, holding, surface_met, tied, within
from lyapswitch.refutation.claim import Claim, Leg, lawful, written
from lyapswitch.refutation.tangent import Tangent, times
from lyapswitch.systems.parts import Switch
from lyapswitch.systems.runs import Run


def proposals(kind: str, run: Run, indices: Mapping[Switch, int], point: np.ndarray) -> Iterator[Claim]:
    """The claim that the run ended on such a ray or point, if it ended sliding."""
    _, mode, partner = run.pieces[-1]
    ways = {(switch.source, switch.target): index for switch, index in indices.items() if not switch.reset}
    if partner:
        yield Claim(kind, (Leg(mode, 1.0, ways[mode, partner]), Leg(partner, 1.0, ways[partner, mode])), written(point))


def confirm(tangent: Tangent, claim: Claim) -> bool:
    """Enclose a point of the surface where a blend of the two fields is λ·y with λ > 0 (a ray) or zero (a point).

    Each mode must be forced out there, into the other, so that sliding is the only way on.
    """
    from lyapswitch.refutation import balls

    problem, n, ray = tangent.problem, tangent.problem.n, claim.kind == "sliding ray"
    if problem.discrete or problem.dwell is not ZERO or not claim.point:
        return False
    if len(claim.legs) != 2 or not lawful(problem, claim.legs):
        return False
    switches = [problem.switches[leg.switch or 0] for leg in claim.legs]
    if any(switch.reset or (ray and switch.source not in tangent.fields) for switch in switches):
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
