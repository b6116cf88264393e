"""Proving that a motion fails in a finite time, by enclosing it from its start. docs/safety.md has the argument."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial

import numpy as np

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.formulas import ALWAYS, Atom, Formula, at, both, closure, compare, either
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, number, substitute
from lyapswitch.core.questions.safety import Safety
from lyapswitch.core.taylor.tape import Tape, bounds
from lyapswitch.falsification.confirm import balls
from lyapswitch.falsification.confirm.boundaries import exactly, forced_out, off_surface, tied, within
from lyapswitch.falsification.confirm.courses import DEPARTURE, EXIT, UNSAFE, Course, Stretch, Timing, avoiding
from lyapswitch.falsification.confirm.enclosures import EnclosureError, Zonotope
from lyapswitch.falsification.confirm.integration import Integrator, Tube
from lyapswitch.falsification.confirm.witness_data import constant
from lyapswitch.simulation.relays import filippov

TOLERANCE = 1e-11
WINDOW = 1e-7  # round the time at which a surface is met, as a share of the time in which the state crosses the domain
CORRECTIONS = 6  # of that time
EXACT_BITS = 400  # beyond which a discrete motion is followed in balls


def _atoms(*formulas: Formula) -> list[Expr]:
    return list(dict.fromkeys(atom.expr for formula in formulas for case in formula for atom in case))


def _after(vanishes: Callable[[Expr], bool], reset: Vector, expr: Expr) -> bool:
    return vanishes(substitute([expr], dict(enumerate(reset)))[0])


class _Follower:
    """`inside` must hold all along, and `open_` too, strictly as it is written. `end` must hold at the last state.

    Where leaving the domain is a failure, the motion need not be shown to stay in it: it fails either way.
    """

    def __init__(self, question: Safety, course: Course) -> None:
        self.question, self.course, self.system = question, course, question.system
        self.timing, self.arrived = Timing(self.system, course.mode), False
        domain = within(self.system.domain.walls(self.system.y))
        self.inside = ALWAYS if question.confined else domain
        self.open_ = avoiding(question.target or ()) if question.title == "reach" else ALWAYS
        self.end = {
            UNSAFE: question.unsafe or (),
            EXIT: avoiding(domain) if question.confined else (),
            DEPARTURE: () if question.remain is None else avoiding(question.remain),
        }[course.kind]
        self.plain = self.system.off_surfaces()

    def holds(self, formula: Formula) -> bool:
        """True only if the formula holds at the present state."""
        raise NotImplementedError

    def jump(self, image: Vector) -> None:
        raise NotImplementedError

    def stretch(self, stretch: Stretch, values: Mapping[int, Expr], following: Stretch | None) -> bool:
        raise NotImplementedError

    def visit(self) -> bool:
        """Note a state of the motion, and say whether it is one that the claim allows."""
        self.arrived = self.arrived or self.holds(self.question.target or ())
        return self.holds(self.inside) and self.holds(self.open_) and not self.timing.overdue

    def values(self, stretch: Stretch) -> dict[int, Expr]:
        return {self.system.n + k: constant(text) for k, text in enumerate(stretch.values)}

    def switch(self, index: int, values: Mapping[int, Expr]) -> bool:
        switch = self.plain.switches[index]
        if switch.source != self.timing.mode or self.timing.early or not self.holds(at(closure(switch.guard), values)):
            return False
        if switch.reset:
            self.jump(tuple(substitute(switch.reset, values)))
        self.timing.switch(switch.target)
        return self.holds(closure(self.system.modes[switch.target].where))

    def proved(self) -> bool:
        stretches = self.course.stretches
        for stretch, following in zip(stretches, [*stretches[1:], None], strict=True):
            values = self.values(stretch)
            if not self.visit() or (stretch.switch is not None and not self.switch(stretch.switch, values)):
                return False
            if not self.stretch(stretch, values, following):
                return False
        return self.visit() and self.holds(self.end) and (self.arrived or self.course.kind != DEPARTURE)


class _Steps(_Follower):
    """Discrete time. The state is exact while its fractions are short, so that it may lie on a boundary."""

    def __init__(self, question: Safety, course: Course) -> None:
        super().__init__(question, course)
        self.exact: Vector | None = course.start(self.system)
        self.point = [balls.value(part) for part in self.exact]

    def holds(self, formula: Formula) -> bool:
        if self.exact is not None:
            return exactly(formula, self.exact)
        return any(all(relation != "==" and balls.sign(g, self.point) < 0 for g, relation in case) for case in formula)

    def jump(self, image: Vector) -> None:
        self.point = balls.Program(image)(self.point)
        if not all(part.is_finite() for part in self.point):
            raise EnclosureError
        if self.exact is not None:
            self.exact = tuple(substitute(image, dict(enumerate(self.exact))))
            ratios = [part.rational for part in self.exact]
            if any(r is None or max(abs(r.numerator), r.denominator).bit_length() > EXACT_BITS for r in ratios):
                self.exact = None

    def stretch(self, stretch: Stretch, values: Mapping[int, Expr], following: Stretch | None) -> bool:
        mode = self.plain.modes[self.timing.mode]
        if not stretch.duration:  # the value between a reset and its step is no state, but it may leave the domain
            return stretch.switch is None or (following is None and self.course.kind == EXIT)
        field = tuple(substitute(mode.field, values))
        for _ in range(int(stretch.duration)):
            if not (self.holds(self.inside) and self.holds(closure(mode.where))):
                return False
            self.jump(field)
            self.timing.wait(Fraction(1), Fraction(1))
            if not self.visit():
                return False
        return stretch.duration.denominator == 1


class _Flows(_Follower):
    """Continuous time. `states` holds the state, and `vanishes(g)` is true only if g is exactly zero there."""

    def __init__(self, question: Safety, course: Course) -> None:
        super().__init__(question, course)
        start = course.start(self.system)
        low, high = np.array([bounds(part) for part in start]).T
        self.states = Zonotope.around(low, 2 * (high - low))
        self.vanishes: Callable[[Expr], bool] = partial(_after, is_zero, start)
        self._integrators: dict[Vector, Integrator] = {}

    def holds(self, formula: Formula) -> bool:
        box = self.states.box()

        def sure(atom: Atom) -> bool:
            if sign := balls.sign(atom.expr, box):
                return sign < 0 and atom.relation != "=="
            return atom.relation != "<" and self.vanishes(atom.expr)

        return any(all(map(sure, case)) for case in formula)

    def jump(self, image: Vector) -> None:
        self.states, self.vanishes = self.states.image(image), partial(_after, self.vanishes, image)

    def _regime(self, name: str, values: Mapping[int, Expr]) -> tuple[Vector, Formula]:
        """The mode's field for those values, and where it applies: each sign that it reads must have the right side."""
        system, mode = self.system, self.system.modes[name]
        sides = [(values[system.names[sign].data], system.signs[sign]) for sign in system.signs_in(mode.field)]
        agree = [compare(-side * u, "<=") if side in (ONE, -ONE) else () for side, u in sides]
        return tuple(substitute(mode.field, values)), at(both([closure(mode.where), *agree]), values)

    def _guard(self, source: str, target: str) -> Formula:
        """Where one mode may switch to the other with no reset."""
        switches = (s for s in self.system.switches if (s.source, s.target) == (source, target) and not s.reset)
        return either(closure(switch.guard) for switch in switches)

    def _sliding(self, partner: str, values: Mapping[int, Expr]) -> tuple[Vector, Formula, Expr]:
        """Filippov's field on a wall that the state is on, where both modes are forced to slide, and the wall."""
        system, own = self.system, self.timing.mode
        (field, where), (other, their_where) = self._regime(own, values), self._regime(partner, values)
        guards = [at(self._guard(*ends), values) for ends in ((own, partner), (partner, own))]
        wall = next(filter(self.vanishes, _atoms(where)), None)
        if wall is None or system.timed or system.dwell is not ZERO:
            raise EnclosureError
        mixed, a, b = filippov(field, other, wall)
        off_wall = [off_surface(formula, wall, crossing=True) for formula in (where, their_where, *guards)]
        forced = [forced_out(system.modes[name].where, f, wall) for name, f in ((own, field), (partner, other))]
        return mixed, both([*off_wall, *forced, compare(-a, "<"), compare(b, "<")]), wall

    def stretch(self, stretch: Stretch, values: Mapping[int, Expr], following: Stretch | None) -> bool:
        if not stretch.duration:
            return True
        wall = None
        if stretch.partner:
            field, where, wall = self._sliding(stretch.partner, values)
        else:
            field, where = self._regime(self.timing.mode, values)
        if not self.visit():
            return False
        if field not in self._integrators:
            self._integrators[field] = Integrator(field, self.system.domain.scale, TOLERANCE)
        integrator, where, surface = self._integrators[field], both([where, self.inside]), None
        closed = [g for g in _atoms(where) if not any(Atom(g, "<") in case for case in where)]
        starts_on = list(filter(self.vanishes, closed))
        if stretch.surface:
            ahead = [self.end, self.question.target or ()]
            if following and following.switch is not None:
                ahead.append(at(self.plain.allowed(self.plain.switches[following.switch]), self.values(following)))
            surfaces = [g for g in _atoms(where, *ahead) if not g.free >> self.system.n]
            tube, surface = self._to_surface(integrator, field, stretch.duration, surfaces)
        else:
            tube = integrator.flow(self.states, stretch.duration)  # type: ignore[arg-type]
            self.states = tube.end
            self.timing.wait(stretch.duration, stretch.duration)
        self.vanishes = lambda g: is_zero(g) or tied(g, surface) or tied(g, wall)
        ends_on = [g for g in closed if tied(g, surface)]
        return tube.satisfies(where, starts_on, ends_on) and (self.open_ == ALWAYS or tube.satisfies(self.open_))

    def _to_surface(
        self, integrator: Integrator, field: Vector, duration: Fraction, surfaces: Sequence[Expr]
    ) -> tuple[Tube, Expr]:
        """Flow for a fixed time and then a short delay, across which one of the surfaces surely changes its sign.

        So some delay ends on it. There y = y − k·g(y) for any k, and the right k takes the delay's width off the set.
        """
        scale, column = self.system.domain.scale, self.states.generators.shape[1]
        start = self.states._replace(generators=np.pad(self.states.generators, ((0, 0), (0, 1))))
        tape = Tape([*field, *surfaces, *derivative(surfaces, dict(enumerate(field)))])
        speed = np.abs(tape(start.centre[None])[0, : len(field)] / scale).max()
        time, half = float(duration), WINDOW * min(float(duration) * 100, 1 / (speed + 1e-300))
        for _ in range(CORRECTIONS if surfaces else 0):
            if not time > 2 * half:
                break
            delay = Zonotope(np.array([2 * half]), half * np.eye(1, column + 1, column))
            tube = integrator.flow(start, fixed := time - 2 * half, delay)
            velocity, gaps, rates = np.split(tape(tube.end.centre[None])[0], [len(field), len(field) + len(surfaces)])
            misses = np.nan_to_num(gaps / rates, nan=np.inf)
            k = int(np.abs(misses).argmin())
            gap = tube.end.image([surfaces[k]])
            others = Zonotope(gap.centre, np.delete(gap.generators, column, axis=1))
            if abs(others.box()[0]) < abs(gap.generators[0, column]):
                ratios = map(number, (velocity / rates[k]).tolist())
                self.states = tube.end.image([y - r * surfaces[k] for y, r in zip(self.system.y, ratios, strict=True)])
                self.timing.wait(Fraction(fixed), Fraction(fixed) + 3 * Fraction(half))
                return tube, surfaces[k]
            time, half = time - misses[k], max(half, 3 * others.radii()[0] / abs(rates[k]))
        raise EnclosureError


def confirm(question: Safety, course: Course) -> bool:
    """True only if the course, from a start that the caller has found to be initial, keeps every rule and fails."""
    with balls.precision(2048 if question.system.discrete else 128):
        return (_Steps if question.system.discrete else _Flows)(question, course).proved()
