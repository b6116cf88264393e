"""A switched system: its variables, modes and switches. It knows nothing of what is asked of it."""

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.documents import suggestion
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.expansion import Expansion, NoExpansionError
from lyapswitch.core.expressions.formulas import ALWAYS, Formula, at, both, closure, compare
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, Vector, apply, clipped, substitute, variable
from lyapswitch.core.expressions.parser import Requirement
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.model.norm import Norm
from lyapswitch.core.taylor.tape import Tape, approximate, bounds

Limits = tuple[Expr, Expr] | None  # of an input
MAX_DWELL_STEPS = 200


class Stay(NamedTuple):
    """The least and the most time, or steps, of each stay in a mode. `most` is None for no limit."""

    least: Expr
    most: Expr | None


class Average(NamedTuple):
    """An average dwell time: there are at most `burst` + t/`time` switches in any time t."""

    time: Expr
    burst: Expr


@dataclass(frozen=True, eq=False)
class Mode:
    """`field` is dy/dt, or the next y in discrete time. The mode may be active only in its invariant, `where`.

    `requirements` are what the field needs in order to be defined, and `where_requirements` what `where` needs.
    `stay` is the mode's own `dwell`, if it has one.
    """

    name: str
    field: Vector
    where: Formula = ALWAYS
    requirements: tuple[Requirement, ...] = ()
    where_requirements: tuple[Requirement, ...] = ()
    stay: Stay | None = None


@dataclass(frozen=True, eq=False)
class Switch:
    """A transition that `guard` allows and nothing forces. `reset` is the next y, if the state jumps.

    `resets_others` says that only states which `converge` leaves out jump. No motion slides through such a switch.
    """

    source: str
    target: str
    guard: Formula = ALWAYS
    reset: Vector | None = None
    requirements: tuple[Requirement, ...] = ()
    resets_others: bool = False


class Projection(NamedTuple):
    """How a system's states stand for those of the larger one that the user wrote, when only some must converge.

    Attributes:
        whole: the user's system.
        forms: each state of the smaller system, as an affine expression in the user's.
        inverse: a state of the user's with given values of the forms, as expressions in those.
        asked: the expressions that must tend to zero, by their text, in the smaller system's states.
        point: a state of the user's system at which the forms have their values at the equilibrium.
        exact: whether the smaller system has just the motions of the `asked` expressions, so that it can refute.
        same_domain: whether each point of its domain is the image of one of the user's.
        barriers: for the states that must keep to their ranges, quantities that must be at most zero.
    """

    whole: System
    forms: Vector
    inverse: Vector
    asked: Mapping[str, Expr]
    point: Vector
    exact: bool
    same_domain: bool = True
    barriers: tuple[tuple[str, Expr], ...] = ()

    def met_at(self, origin: Vector) -> bool:
        """Whether every asked expression is shown to be zero at that state of the smaller system."""
        try:
            return all(map(is_zero, substitute(list(self.asked.values()), dict(enumerate(origin)))))
        except ZeroDivisionError:
            return False


@dataclass(frozen=True, eq=False)
class System:
    """A switched system, in the coordinates y = x − `origin`. As it is read from a file, y is the user's x.

    Variables are numbered: the states, the parameters that have a range, the clock (as `core.proof.timers`
    describes it), the radius of the polar form, and the inputs. A point is a row with a column for each but the
    inputs, which a controller must replace before anything is evaluated.

    Attributes:
        ranges: the low and the high end of each parameter that has a range.
        signs: the argument of each call of `sign`, by its text. Each has a variable among `ranges`, in [−1, 1], so
            what holds for all values of the parameters holds for it. `pieces` ties it to its argument.
        inputs: the range for each input, or None if it is free.
        laws: once the loop is closed, each mode's law for each input, in the user's coordinates, with its range.
        names: the expression that each name of the problem file stands for.
        definitions: the text of each name under `let`.
        arbitrary: whether `switches` holds every switch between two modes, with no guard.
        dwell: the least time between switches, or None if the least that can be proved is to be found. It is
            zero if the system is `timed`, unless it is to be found for the modes that have no `stay`.
        average: the average dwell time, if there is one.
        projection: set if this is the system that the expressions of `converge` obey.
        requirements: what the parameters and the formulas need in order to be defined.
        subsystems: the states of each subsystem, if the user has split the system.
        norm: how distances from the origin are measured.
        is_global: whether the problem has no domain. The system is then homogeneous, and `domain` is only a frame.
        needs_law: whether a switching law, yet to be designed, chooses among the `switches`.
    """

    states: tuple[str, ...]
    ranges: Mapping[str, tuple[Expr, Expr]]
    names: Mapping[str, Expr]
    discrete: bool
    origin: Vector
    domain: Domain
    modes: Mapping[str, Mode]
    switches: tuple[Switch, ...] = ()
    arbitrary: bool = False
    dwell: Expr | None = ZERO
    requirements: tuple[Requirement, ...] = ()
    inputs: Mapping[str, Limits] = field(default_factory=dict)
    is_global: bool = False
    needs_law: bool = False
    laws: Mapping[str, Mapping[str, tuple[Expr, Limits]]] = field(default_factory=dict)
    signs: Mapping[str, Expr] = field(default_factory=dict)
    definitions: Mapping[str, str] = field(default_factory=dict)
    average: Average | None = None
    subsystems: tuple[tuple[int, ...], ...] = ()
    norm: Norm = field(default_factory=Norm)
    projection: Projection | None = None
    _allowed: dict[Switch, Formula] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("ranges", "names", "modes", "inputs", "laws", "signs", "definitions"):
            object.__setattr__(self, name, MappingProxyType(dict(getattr(self, name))))

    @cached_property
    def n(self) -> int:
        return len(self.states)

    @cached_property
    def y(self) -> Vector:
        return tuple(map(variable, range(self.n)))

    @cached_property
    def clock(self) -> Expr:
        return variable(self.n + len(self.ranges))

    @cached_property
    def radius(self) -> Expr:
        return variable(self.clock.data + 1)

    @property
    def width(self) -> int:
        """The number of columns in a point."""
        return self.radius.data + 1

    def mode(self, name: str) -> Mode:
        """The mode of that name. Raises InputError if there is none."""
        if str(name) not in self.modes:
            raise InputError(f"unknown mode '{name}'; {suggestion(str(name), self.modes)}")
        return self.modes[str(name)]

    @cached_property
    def timed(self) -> bool:
        """Whether more than `dwell` limits the times of switches: a mode's own dwell times, or an average one."""
        return self.average is not None or self.first_stay_waits

    @cached_property
    def first_stay_waits(self) -> bool:
        """Whether a motion starts as a stay begins, in every mode. If not, it may switch at time zero."""
        return any(mode.stay for mode in self.modes.values())

    def stay(self, mode: str, dwell: Expr | None = None) -> Stay:
        """The mode's own limits or, if it has none, that least time. By default it is the system's."""
        return self.modes[mode].stay or Stay(dwell or self.dwell or ZERO, None)

    def about(self, point: Vector) -> System:
        """The same system in coordinates whose origin is `point`."""
        if all(part is ZERO for part in point):
            return self
        values = {i: y + part for i, (y, part) in enumerate(zip(self.y, point, strict=True))}

        def image(vector: Vector) -> Vector:
            return tuple(a - b for a, b in zip(substitute(vector, values), point, strict=True))

        def needs(requirements: tuple[Requirement, ...]) -> tuple[Requirement, ...]:
            return tuple(need.at(values) for need in requirements)

        modes = {
            name: replace(
                mode,
                field=image(mode.field) if self.discrete else tuple(substitute(mode.field, values)),
                where=at(mode.where, values),
                requirements=needs(mode.requirements),
                where_requirements=needs(mode.where_requirements),
            )
            for name, mode in self.modes.items()
        }
        switches = [
            replace(s, guard=at(s.guard, values), reset=s.reset and image(s.reset), requirements=needs(s.requirements))
            for s in self.switches
        ]
        return replace(
            self,
            origin=tuple(a + b for a, b in zip(self.origin, point, strict=True)),
            names=dict(zip(self.names, substitute(list(self.names.values()), values), strict=True)),
            signs=dict(zip(self.signs, substitute(list(self.signs.values()), values), strict=True)),
            domain=self.domain.about(point),
            modes=modes,
            switches=tuple(switches),
            requirements=needs(self.requirements),
        )

    def closed(self, controllers: Mapping[str, Vector]) -> System:
        """The closed loop, given each mode's expressions in y for the inputs. Each is clipped to its input's range."""
        modes, stated = {}, {}
        shift = {i: y - part for i, (y, part) in enumerate(zip(self.y, self.origin, strict=True))}
        for name, mode in self.modes.items():
            laws = zip(controllers[name], self.inputs.values(), strict=True)
            values = {self.width + k: clipped(law, *limits) if limits else law for k, (law, limits) in enumerate(laws)}
            needs = tuple(need.at(values) for need in mode.requirements)
            modes[name] = replace(mode, field=tuple(substitute(mode.field, values)), requirements=needs)
            laws = zip(substitute(controllers[name], shift), self.inputs.values(), strict=True)
            stated[name] = dict(zip(self.inputs, laws, strict=True))
        names = {name: value for name, value in self.names.items() if not value.free >> self.width}
        return replace(self, modes=modes, names=names, inputs={}, laws=stated)

    def require_closed(self) -> None:
        """Raise InputError if a controller or a switching law is missing, since the motions are then not defined."""
        if self.needs_law:
            raise InputError("with `switching: design` there are no motions yet; `certify` designs the law")
        if self.inputs:
            raise InputError(f"the inputs {list(self.inputs)} have no `controller`; give one, or design one first")

    @cached_property
    def centre(self) -> np.ndarray:
        """`origin`, in doubles."""
        return np.array([approximate(part) for part in self.origin])

    @cached_property
    def box(self) -> np.ndarray:
        """The low and the high end of every variable, rounded outward. The clock is at 1 and the radius at 0."""
        ranges = [[bounds(low)[0], bounds(high)[1]] for low, high in self.ranges.values()]
        return np.hstack([self.domain.box, np.array([*ranges, [1.0, 1.0], [0.0, 0.0]]).T])

    @cached_property
    def inradius(self) -> float:
        """About the distance from the origin to the nearest wall of the domain that does not pass through it."""
        gaps = np.abs(self.domain.box) / self.norm.reach(1.0, self.domain.box)
        return float(gaps[np.abs(self.domain.box) > 1e-9 * self.domain.scale].min())

    def points(self, y: np.ndarray) -> np.ndarray:
        """Full rows for the states `y`, with each parameter in the middle of its range."""
        rows = np.empty((len(y), self.width))
        rows[:, : self.n], rows[:, self.n :] = y, (self.box[0, self.n :] + self.box[1, self.n :]) / 2
        return rows

    def deviations(self, x: Any) -> np.ndarray:
        """y = x − `origin` for the user's (N, n) array. With a `projection`, it may hold the whole system's states."""
        try:
            rows = np.atleast_2d(np.asarray(x, float))
        except (TypeError, ValueError) as error:
            raise InputError(f"the states must be an array of numbers: {error}") from None
        if self.projection and rows.shape[1:] != (self.n,):
            rows = Tape(self.projection.forms)(self.projection.whole.deviations(x))
        if rows.ndim != 2 or rows.shape[1] != self.n:
            raise InputError(f"the states must have shape (N, {self.n}), for {list(self.states)}, not {np.shape(x)}")
        return rows - self.centre

    def admits(self, x: Any) -> np.ndarray:
        """Which of the user's rows lie in the problem's domain. If it has none, all that are finite."""
        if self.projection and np.shape(x)[-1:] == (self.projection.whole.n,):
            return self.projection.whole.admits(x)
        y = self.deviations(x)
        return np.isfinite(y).all(axis=1) if self.is_global else self.domain.contains(y)

    def allowed(self, switch: Switch) -> Formula:
        """Where a switch may be taken, as a closed set: in its guard, and landing where its target may be active."""
        if switch not in self._allowed:
            landing = closure(self.modes[switch.target].where)
            landing = at(landing, switch.reset) if switch.reset else landing
            self._allowed[switch] = both([closure(switch.guard), landing])
        return self._allowed[switch]

    def surely_allowed(self, switch: Switch) -> Formula:
        """The cases of `allowed` that read no parameter with a range, which may change just as a switch is needed."""
        return tuple(case for case in self.allowed(switch) if not any(atom.expr.free >> self.n for atom in case))

    @property
    def parameters(self) -> dict[str, tuple[Expr, Expr]]:
        """The `ranges` that are the user's parameters, free to take any of their values. They come before the signs."""
        return {name: ends for name, ends in self.ranges.items() if name not in self.signs}

    def signs_in(self, vector: Vector) -> list[str]:
        """The signs that the vector reads, itself or through their arguments, the innermost first."""
        free, found = functools.reduce(operator.or_, (part.free for part in vector), 0), list[str]()
        for name, argument in reversed(list(self.signs.items())):
            if free & self.names[name].free:
                free, found = free | argument.free, [name, *found]
        return found

    def pieces(self, vector: Vector, where: Formula = ALWAYS, convex: bool = False) -> list[tuple[Formula, Vector]]:
        """Closed sets that cover `where`, each with the vector as it is there: with 1 or −1 for each sign it reads.

        Where an argument is zero, its sign remains a variable. If `convex`, the caller needs only the convex hull of
        the values, so that piece is left out when the vector is affine in the sign: the two sides then span it.
        """
        found = [(where, vector)]
        for name in reversed(self.signs_in(vector)):
            sign, argument, parts = self.names[name], self.signs[name], []
            for condition, image in found:
                nested = any(atom.expr.free & sign.free for case in condition for atom in case)
                if not nested and not any(part.free & sign.free for part in image):
                    parts.append((condition, image))
                    continue
                for side in (ONE, -ONE):
                    there = both([at(condition, {sign.data: side}), compare(-side * argument, "<=")])
                    parts.append((there, tuple(substitute(image, {sign.data: side}))))
                if not convex or nested or any(rate.free & sign.free for rate in derivative(image, {sign.data: ONE})):
                    parts.append((both([condition, compare(argument, "==")]), image))
            found = [part for part in parts if part[0]]
        return found

    def off_surfaces(self) -> System:
        """The system with u/|u| for each sign(u): the same away from the zeros of u, and undefined on them."""
        values: dict[int, Expr] = {}
        for name, argument in self.signs.items():
            (u,) = substitute([argument], values)
            values[self.names[name].data] = ZERO if u is ZERO else u / apply(Op.ABS, u)
        if not values:
            return self
        modes = {name: replace(mode, field=tuple(substitute(mode.field, values))) for name, mode in self.modes.items()}
        switches = tuple(replace(s, reset=s.reset and tuple(substitute(s.reset, values))) for s in self.switches)
        return replace(self, modes=modes, switches=switches)

    @property
    def motions(self) -> Vector:
        """Every part of every field and reset."""
        images = [*(mode.field for mode in self.modes.values()), *(switch.reset or () for switch in self.switches)]
        return tuple(part for image in images for part in image)

    @property
    def formulas(self) -> list[Formula]:
        """Every `where` and guard."""
        return [mode.where for mode in self.modes.values()] + [switch.guard for switch in self.switches]

    @property
    def limits(self) -> list[tuple[Expr, Expr, Expr]]:
        """Each state, and each parameter with a range, as (its variable, low, high)."""
        ranges = [(self.names[name], low, high) for name, (low, high) in self.ranges.items()]
        return [*zip(self.y, self.domain.low, self.domain.high, strict=True), *ranges]

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion(self.n, self.radius)

    def active_at_origin(self, mode: str) -> bool:
        """Whether the origin is shown to lie in the mode's `where`."""
        try:
            return at(closure(self.modes[mode].where), [ZERO] * self.n) == ALWAYS
        except InputError:
            return False

    def rests(self, image: Vector) -> bool:
        """Whether a field or a reset is shown, symbolically and for all parameters, to keep the origin where it is."""
        try:
            return all(map(self.expansion.vanishes, image))
        except NoExpansionError:
            return False
