"""The true equilibrium next to the point that the user typed.

Linear equations are solved exactly. What is left is solved by Newton's method, and the Poincaré–Miranda theorem shows
that a tiny box round the answer holds a solution. Its coordinates are then constants with no formula, like π, and the
fields are written as f(x* + y) − f(x*), which is zero at y = 0 by construction.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.graph import ZERO, Expr, Op, Vector, affine, linear_form, number, substitute, unknown
from lyapswitch.core.expressions.planes import solved_for_a_variable
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.coverage import Query, Search
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.questions.sliding import Sliding, branches, less_value_at_origin
from lyapswitch.core.taylor.tape import Tape, approximate, bounds, sign_of

CLOSE = 0.25  # how far the true point may be from the typed one, as a share of the domain's half-widths
ON_SURFACE = 0.02  # the same for a switching surface on which it may lie
NEWTON_STEPS = 50
RADII = (1e-13, 1e-11, 1e-8)  # of the box, as a share of the size of each coordinate


def about_true_equilibrium(system: System, given: bool) -> tuple[System, Sliding | None]:
    """The system about an equilibrium, and the sliding on which that lies, if any.

    If the origin was `given` by the user, the equilibrium must be close to it. If the origin is one already, or none is
    proved, this is the system itself.
    """
    reach = CLOSE if given else np.inf
    zero = system.points(np.zeros((1, system.n)))
    modes = [mode for mode in system.modes.values() if satisfied(mode.where, zero)[0]]
    resets = [s for s in system.switches if s.reset and satisfied(system.allowed(s), zero)[0]]
    images = [mode.field for mode in modes] + [switch.reset or () for switch in resets]
    if modes and all(map(system.rests, images)):
        return system, None
    equations = [
        part - (y if system.discrete else ZERO) for m in modes for part, y in zip(m.field, system.y, strict=True)
    ]
    equations += [part - y for switch in resets for part, y in zip(switch.reset or (), system.y, strict=True)]
    sides = sides_at_origin(system)
    if modes and (point := _solve(system, substitute(equations, sides), reach)):
        moved = system.about(point)
        active = all(satisfied(moved.modes[mode.name].where, zero, 1e-9)[0] for mode in modes)
        if active and sides.items() <= sides_at_origin(moved).items():
            return _resting(moved, {m.name for m in modes}, {system.switches.index(s) for s in resets}, sides), None
    if (sliding := _sliding(system)) is None:
        return system, None
    first, second, *more = sliding.fields(system)
    if switched := sliding.switched(system):
        point = _solve(system, [*sliding.surfaces, *(f for i, f in enumerate(first) if i not in switched)], reach)
    else:
        share = system.clock  # of the first branch in the blend; the clock's variable is free for it
        blend = [g + share * (f - g) for f, g in zip(first, second, strict=True)]
        point = None if more else _solve(system, [*sliding.surfaces, *blend], reach, share)
    if point and len(branches(moved := system.about(point))) == len(branches(system)):
        values = {i: y + part for i, (y, part) in enumerate(zip(system.y, point, strict=True))}
        sliding = sliding._replace(surfaces=tuple(substitute(sliding.surfaces, values)))
        rates = np.vstack([Tape(field)(zero) for field in sliding.fields(moved)])[:, switched]
        if (rates.min(axis=0) * rates.max(axis=0) <= 0).all():  # a blend of them is zero
            return moved, sliding if all((Tape(own)(zero) < 0).all() for own in sliding.pushes(moved)) else None
    return system, None


def sides_at_origin(system: System) -> dict[int, Expr]:
    """The value of each sign whose argument is surely not zero at the origin, by the number of its variable."""
    values = dict.fromkeys(range(system.n), ZERO)
    for name, argument in system.signs.items():
        with suppress(ZeroDivisionError):
            (here,) = substitute([argument], values)
            if not here.free and sign_of(here):
                values[system.names[name].data] = number(sign_of(here))
    return {index: side for index, side in values.items() if index >= system.n}


def _resting(system: System, modes: set[str], switches: set[int], sides: dict[int, Expr]) -> System:
    resting = {
        name: replace(system.modes[name], field=less_value_at_origin(system, system.modes[name].field, sides))
        for name in modes
    }
    resets = [
        replace(switch, reset=less_value_at_origin(system, switch.reset, sides))
        if switch.reset and k in switches
        else switch
        for k, switch in enumerate(system.switches)
    ]
    return replace(system, modes=dict(system.modes) | resting, switches=tuple(resets))


def _sliding(system: System) -> Sliding | None:
    """The surfaces near the origin, if one branch is active there for each choice of their sides, and may slide.

    They read no parameter with a range: a surface that moves may leave the state behind.
    """
    if system.discrete or system.dwell is not ZERO or system.timed:
        return None
    near = {}
    for index, branch in enumerate(branches(system)):
        for case in branch.where:
            values = Tape([atom.expr for atom in case] + jacobian([atom.expr for atom in case], system.n))
            value, slopes = np.split(values(system.points(np.zeros((1, system.n))))[0], [len(case)])
            margin = ON_SURFACE * np.abs(slopes.reshape(len(case), system.n)) @ system.domain.scale
            if (value <= margin).all():
                near[index] = [atom.expr for atom, close in zip(case, value >= -margin, strict=True) if close]
    first, *others = [*near.values()] or [[]]
    surfaces = tuple(wall for wall in first if any(-wall in walls for walls in others) and not wall.free >> system.n)
    sides = {index: tuple((-s in walls) - (s in walls) for s in surfaces) for index, walls in near.items()}
    distinct = set(filter(all, sides.values()))
    return Sliding(surfaces, sides) if surfaces and len(distinct) == len(near) == 2 ** len(surfaces) else None


def _solve(system: System, equations: Sequence[Expr], reach: float, share: Expr | None = None) -> Vector | None:
    """A point of the domain at which the equations hold for all parameters, with `share` between 0 and 1 if given."""
    unknowns = [*system.y, share] if share else list(system.y)
    scale = np.append(system.domain.scale, np.ones(system.width - system.n))
    on_walls = {i: ZERO for i in range(system.n) if ZERO in (system.domain.low[i], system.domain.high[i])}
    origin = np.where(np.arange(system.width) < system.n, 0.0, 0.5)
    tries = [(on_walls, origin), ({}, origin)] if on_walls else [({}, origin)]
    if reach == np.inf and (middle := system.domain.box.mean(axis=0)).any():
        tries.append(({}, np.append(middle, origin[system.n :])))
    for fixed, start in tries:
        try:
            values, rest = _eliminated(equations, fixed, sum(x.free for x in unknowns))
            free = [x.data for x in unknowns if x.data not in values]
            if (found := _enclosed(rest, free, start, scale, np.abs(np.resize(system.centre, system.width)))) is None:
                continue
            solution = substitute([values.get(x.data, x) for x in unknowns], found)
            substitute(equations, {x.data: value for x, value in zip(unknowns, solution, strict=True)})  # no pole
        except ZeroDivisionError, np.linalg.LinAlgError:
            continue
        point = tuple(solution[: system.n])
        gaps = [*system.domain.walls(point), *([-solution[-1], solution[-1] - 1] if share else [])]
        near = np.abs([approximate(part) for part in point]) <= reach * system.domain.scale
        if near.all() and all(gap is ZERO or bounds(gap)[1] < 0 for gap in gaps):
            return point
    return None


def _essential(equation: Expr, unknowns: int) -> Expr:
    """The equation without factors that read no unknown."""
    constant, terms = linear_form(equation)
    if not constant and len(terms) == 1:
        (term,) = terms
        factors = [factor for factor in term.args if factor.free & unknowns] if term.op is Op.PRODUCT else []
        return _essential(factors[0], unknowns) if len(factors) == 1 else term
    return equation


def _eliminated(
    equations: Iterable[Expr], values: dict[int, Expr], unknowns: int
) -> tuple[dict[int, Expr], list[Expr]]:
    """The unknowns that linear equations fix, in terms of the others, and equations that imply all the rest."""
    rest = substitute(list(equations), values)
    while True:
        check_time()
        rest = list(dict.fromkeys(_essential(equation, unknowns) for equation in rest if equation is not ZERO))
        steps = (solved_for_a_variable(equation) for equation in rest if not equation.free & ~unknowns)
        if (step := next(filter(None, steps), None)) is None:
            return values, _independent(rest)
        values = dict(zip(values, substitute(list(values.values()), step), strict=True)) | step
        rest = substitute(rest, step)


def _independent(equations: Sequence[Expr]) -> list[Expr]:
    """Some of the equations, of which each other one is an exact linear combination."""
    kept: list[Expr] = []
    pivots: list[tuple[Expr, Expr]] = []
    for equation in equations:
        reduced = equation
        for pivot, row in pivots:
            reduced = reduced - linear_form(reduced)[1].get(pivot, Fraction(0)) * row
        if reduced.free or not is_zero(reduced):
            kept.append(equation)
            pivots += [(term, reduced / weight) for term, weight in list(linear_form(reduced)[1].items())[:1]]
    return kept


def _enclosed(
    equations: Sequence[Expr], free: list[int], start: np.ndarray, scale: np.ndarray, size: np.ndarray
) -> dict[int, Expr] | None:
    """Constants for the free unknowns, at some values of which all the equations hold."""
    allowed = sum(1 << i for i in free)
    if len(equations) != len(free) or any(equation.free & ~allowed or not equation.free for equation in equations):
        return None
    if not free:
        return {}
    tape, point, k = Tape(equations), start.copy(), len(free)
    steps = 1e-7 * np.eye(len(start))[free] * scale
    for _ in range(NEWTON_STEPS):
        values = tape(np.vstack([point, point + steps, point - steps]))
        inverse = np.linalg.inv((values[1 : 1 + k] - values[1 + k :]).T / 2e-7)
        step = inverse @ values[0]
        point[free] -= step * scale[free] / max(1.0, 4 * np.abs(step).max())
        if not np.abs(step).max() > 1e-15:
            break
    if not np.isfinite(point).all():
        return None
    for share in RADII:
        box = point + np.outer([-share, share], scale + size + np.abs(point))
        constants = {i: number(box[0, i]) + (number(box[1, i]) - number(box[0, i])) * unknown() for i in free}
        continuous = np.isfinite(Tape(substitute(equations, constants))(np.zeros((1, 0)))).all()
        rows = [affine(row, equations) for row in inverse]
        if continuous and all(_changes_sign(row, box, i) for row, i in zip(rows, free, strict=True)):
            return constants
    return None


def _changes_sign(quantity: Expr, box: np.ndarray, axis: int) -> bool:
    """Whether the quantity is negative all over the box's low face along the axis, and positive on its high one."""
    for side, sign in enumerate((1, -1)):
        face = box.copy()
        face[:, axis] = box[side, axis]
        search = Search(Query(sign * quantity, (), face[None]))
        LocalSearcher().advance(search, 200)
        if not search.proved:
            return False
    return True
