"""What a simulation needs in each mode: the surfaces that matter there, and which side of each a point is on."""

import operator
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.expressions.formulas import Formula, oriented
from lyapswitch.core.expressions.graph import Expr, Vector, linear_form, number
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.model.system import Switch, System
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.simulation.flow import Flow
from lyapswitch.simulation.relays import Sides, filippov, regime, surface_of

ON_SURFACE = 1e-9  # a point this near a surface, relative to its own size, is on it
Signs = Mapping[Expr, float]
Test = list[list[tuple[Expr, int, bool]]]  # cases of (surface, the sign that it has in the atom, whether it must be 0)


def as_test(condition: Formula) -> Test:
    return [[(*oriented(atom.expr), atom.relation == "==") for atom in case] for case in condition]


def holds(test: Test, signs: Signs) -> bool:
    """Whether the closed condition holds. A sign of NaN fails every atom."""
    return any(all(signs[g] == 0 if equal else sign * signs[g] <= 0 for g, sign, equal in case) for case in test)


class Reading(NamedTuple):
    """A chart's surfaces at one point: the value and gradient of each, and how near zero counts as zero."""

    values: np.ndarray
    gradients: np.ndarray
    slack: np.ndarray
    velocity: np.ndarray


class Chart:
    """One mode, with its `where` and the switches out of it.

    Given `sides` for the signs that it reads, it has the field of that `regime`, in which the surfaces `held` stay at
    zero. Without, `relays` has the surface of each of those signs, and the side of it on which the sign is 1.
    """

    def __init__(self, system: System, name: str, switches: Iterable[Switch], walls: Vector, sides: Sides = ()) -> None:
        self.system, self.name, self.walls, self.sides = system, name, walls, sides
        self.field, lasts, held = regime(system, system.modes[name].field, sides)
        self.regime, self.held = as_test(lasts), {surface_of(argument)[0] for argument in held}
        self.relays = {} if sides else {s: surface_of(system.signs[s]) for s in system.signs_in(self.field)}
        self.where = as_test(system.modes[name].where)
        self.switches = {switch: as_test(system.allowed(switch)) for switch in switches}
        tests = [self.where, self.regime, *self.switches.values()]
        surfaces = [atom[0] for test in tests for case in test for atom in case]
        self.surfaces = list(dict.fromkeys([*surfaces, *(surface for surface, _ in self.relays.values())]))
        self._tape = Tape([*self.surfaces, *jacobian(self.surfaces, system.n), *self.field])

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.field, [*self.surfaces, *self.walls], self.system.domain.scale, bool(self.walls))

    def read(self, point: np.ndarray, size: float) -> Reading:
        (values,), (errors,) = self._tape.enclose(point[None])
        m, n = len(self.surfaces), self.system.n
        gradients = values[m:-n].reshape(m, n)
        gradients[np.isnan(gradients)] = 0.0
        slack = (ON_SURFACE * size) * (np.abs(gradients) @ self.system.domain.scale) + errors[:m]
        return Reading(values[:m], gradients, slack, values[-n:])


def _with_room(system: System) -> Domain:
    """A wall on a switching surface is moved out a little, or a motion that switches or slides there would leave."""
    domain, ends = system.domain, {atom.expr for mode in system.modes.values() for case in mode.where for atom in case}
    ends |= {u / (side * k) for u in system.signs.values() for k in linear_form(u)[1].values() for side in (1, -1)}
    if domain.radius is not None or not ends or not ends & set(walls := domain.walls(system.y)):
        return domain
    sizes = np.repeat(domain.scale, 2).tolist()
    room = [number(1e-7 * size) * int(wall in ends) for size, wall in zip(sizes, walls, strict=True)]
    return Domain(
        tuple(map(operator.sub, domain.low, room[::2], strict=True)),
        tuple(map(operator.add, domain.high, room[1::2], strict=True)),
    )


class Atlas:
    """A problem's charts, each made when first needed. `walls` are at most zero in the domain, if it has an `edge`."""

    def __init__(self, system: System, edge: bool = True) -> None:
        self.system, self.domain = system, _with_room(system)
        self.walls = self.domain.walls(system.y) if edge else ()
        self._charts: dict[tuple[str, Sides], Chart] = {}
        self._slides: dict[tuple[Chart, Chart, Expr], Flow] = {}
        self._signs = [
            (system.names[name].data, Tape([system.signs[name]])) for name in system.signs_in(system.motions)
        ]
        self._resets: dict[Vector, Tape] = {}

    @cached_property
    def rests(self) -> bool:
        return self.system.rests(self.system.motions)

    def chart(self, name: str, sides: Sides = ()) -> Chart:
        if (name, sides) not in self._charts:
            switches = (switch for switch in self.system.switches if switch.source == name)
            self._charts[name, sides] = Chart(self.system, name, switches, self.walls, sides)
        return self._charts[name, sides]

    def signed(self, point: np.ndarray) -> np.ndarray:
        """The full row with each sign at its value there, which at zero is taken as 0."""
        for column, argument in self._signs:
            point = point.copy()
            point[column] = np.sign(argument(point[None]).item())
        return point

    def slide(self, one: Chart, other: Chart, surface: Expr) -> Flow:
        """Filippov's blend of two modes along a surface. After both charts' surfaces it watches each mode's push."""
        key = (one, other, surface)
        if key not in self._slides:
            field, a, b = filippov(one.field, other.field, surface)
            watched = [*one.surfaces, *other.surfaces, a, b, *self.walls]
            self._slides[key] = Flow(field, watched, self.system.domain.scale, bool(self.walls))
        return self._slides[key]

    def reset(self, switch: Switch, point: np.ndarray) -> np.ndarray:
        """The full row after a switch."""
        if switch.reset is None:
            return point
        if switch.reset not in self._resets:
            self._resets[switch.reset] = Tape(switch.reset)
        return np.concatenate([self._resets[switch.reset](self.signed(point)[None])[0], point[self.system.n :]])
