"""Convergence to a sliding equilibrium: motions reach the switching surface, and then converge along it."""

from dataclasses import replace
from typing import NamedTuple

from lyapswitch.core.expressions.calculus import derivative, jacobian
from lyapswitch.core.expressions.formulas import Atom, closure, compare, contradictory
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, dot, substitute
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import Mode, System
from lyapswitch.core.proof.conditions import Obligation

SLIDING = "sliding"  # the name of the one mode of a sliding system


def branches(system: System) -> list[Mode]:
    """The modes, each split where a `sign` in its field changes."""
    pieces = [
        (name, system.pieces(mode.field, closure(mode.where), convex=True)) for name, mode in system.modes.items()
    ]
    return [Mode(name, field, where) for name, own in pieces for where, field in own]


def switched_state(first: Vector, second: Vector) -> int | None:
    """The state in whose rate alone the two fields differ, if there is just one."""
    differing = [i for i, (f, g) in enumerate(zip(first, second, strict=True)) if f is not g]
    return differing[0] if len(differing) == 1 else None


def less_value_at_origin(system: System, image: Vector, sides: dict[int, Expr] | None = None) -> Vector:
    """The same function, if it is known to vanish at the origin with those signs, in a form that shows it."""
    values = substitute([system.expansion.origin(part) for part in image], sides or {})
    return tuple(part - value for part, value in zip(image, values, strict=True))


class Sliding(NamedTuple):
    """The origin lies on `surface` = 0, between two of the system's `branches`, and a blend of them rests there.

    `below` is the number of that on the negative side.
    """

    below: int
    above: int
    surface: Expr

    def pushes(self, system: System) -> list[Expr]:
        """The surface's rate in the branch below, and in that above."""
        fields = [branches(system)[k].field for k in (self.below, self.above)]
        return [derivative([self.surface], dict(enumerate(field)))[0] for field in fields]

    def motion(self, system: System) -> System:
        """The motion on the surface, as a system of one mode. It rests at the origin wherever `attraction` holds."""
        first, second = (branches(system)[k].field for k in (self.below, self.above))
        if (switched := switched_state(first, second)) is not None:  # its rate is whatever keeps to the surface
            field = list(less_value_at_origin(system, (*first[:switched], ZERO, *first[switched + 1 :])))
            normal = jacobian([self.surface], system.n)
            field[switched] = -dot(normal, field) / normal[switched]
        else:
            up, down = self.pushes(system)
            blend = tuple((up * g - down * f) / (up - down) for f, g in zip(first, second, strict=True))
            field = list(less_value_at_origin(system, blend))
        (surface,) = less_value_at_origin(system, (self.surface,))
        mode = Mode(SLIDING, tuple(field), compare(surface, "=="))
        return replace(system, modes={SLIDING: mode}, switches=(), arbitrary=False)

    def attraction(self, system: System, radius: Expr) -> list[Obligation]:
        """In that ball only the two branches act, each on its own side, and each drives the state to the surface."""
        ball, (up, down) = ClosedSet(outer=radius), self.pushes(system)
        sides = {self.below: self.surface, self.above: -self.surface}
        obligations = []
        for index, branch in enumerate(branches(system)):
            cases = branch.where
            if index in sides:
                cases = tuple(case for case in cases if not contradictory([*case, Atom(-sides[index], "<")]))
                obligations.append(Obligation("attraction", branch.name, -up if index == self.below else down, ball))
            obligations += [Obligation("attraction", branch.name, ONE, part) for part in ball.cases(cases)]
        for switch in system.switches:
            parts = ball.cases(system.allowed(switch)) if switch.reset else []
            obligations += [Obligation("attraction", switch.source, ONE, part, switch.target) for part in parts]
        return obligations
