"""Convergence to a sliding equilibrium: motions reach the switching surfaces, and then converge along them."""

from dataclasses import replace
from typing import NamedTuple

from lyapswitch.core.expressions.calculus import derivative, jacobian
from lyapswitch.core.expressions.formulas import Atom, both, closure, compare, contradictory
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


def less_value_at_origin(system: System, image: Vector, sides: dict[int, Expr] | None = None) -> Vector:
    """The same function, if it is known to vanish at the origin with those signs, in a form that shows it."""
    values = substitute([system.expansion.origin(part) for part in image], sides or {})
    return tuple(part - value for part, value in zip(image, values, strict=True))


class Sliding(NamedTuple):
    """The origin lies where all the `surfaces` are zero, and a blend of the `branches` round it rests there.

    `sides` has, by the number of each of those branches, the sign that each surface has in it.
    """

    surfaces: Vector
    sides: dict[int, tuple[int, ...]]

    def fields(self, system: System) -> list[Vector]:
        every = branches(system)
        return [every[index].field for index in self.sides]

    def pushes(self, system: System) -> list[list[Expr]]:
        """For each branch, the rate at which it moves the state away from each surface."""
        pairs = zip(self.sides, self.fields(system), strict=True)
        return [derivative(self._distances(index), dict(enumerate(field))) for index, field in pairs]

    def _distances(self, index: int) -> list[Expr]:
        """The surfaces, with the signs that make them positive in that branch."""
        return [side * surface for side, surface in zip(self.sides[index], self.surfaces, strict=True)]

    def switched(self, system: System) -> list[int]:
        """The states whose rates differ between the branches, if each surface reads one of its own; else none."""
        rates = zip(*self.fields(system), strict=True)
        differing = [i for i, (first, *others) in enumerate(rates) if any(other is not first for other in others)]
        read = [[i for i in differing if surface.free >> i & 1] for surface in self.surfaces]
        return [state for (state,) in read] if sorted(read) == [[i] for i in differing] else []

    def motion(self, system: System) -> System:
        """The motion on the surfaces, as a system of one mode. It rests at the origin wherever `attraction` holds."""
        first, *others = self.fields(system)
        if switched := self.switched(system):  # their rates are whatever keeps to the surfaces
            common = less_value_at_origin(system, tuple(ZERO if i in switched else f for i, f in enumerate(first)))
            field = list(common)
            for state, surface in zip(switched, self.surfaces, strict=True):
                normal = jacobian([surface], system.n)
                field[state] = -dot(normal, common) / normal[state]
        else:
            ((a,), (b,)), (second,) = self.pushes(system), others
            blend = tuple((a * g + b * f) / (a + b) for f, g in zip(first, second, strict=True))
            field = list(less_value_at_origin(system, blend))
        where = both(compare(surface, "==") for surface in less_value_at_origin(system, self.surfaces))
        return replace(system, modes={SLIDING: Mode(SLIDING, tuple(field), where)}, switches=(), arbitrary=False)

    def attraction(self, system: System, radius: Expr) -> list[Obligation]:
        """In that ball only those branches act, each on its own sides, and each drives the state to every surface."""
        ball, pushes = ClosedSet(outer=radius), dict(zip(self.sides, self.pushes(system), strict=True))
        obligations = []
        for index, branch in enumerate(branches(system)):
            cases = branch.where
            if index in pushes:
                astray = [Atom(distance, "<") for distance in self._distances(index)]
                cases = tuple(case for case in cases if not all(contradictory([*case, atom]) for atom in astray))
                obligations += [Obligation("attraction", branch.name, push, ball) for push in pushes[index]]
            obligations += [Obligation("attraction", branch.name, ONE, part) for part in ball.cases(cases)]
        for switch in system.switches:
            parts = ball.cases(system.allowed(switch)) if switch.reset else []
            obligations += [Obligation("attraction", switch.source, ONE, part, switch.target) for part in parts]
        return obligations
