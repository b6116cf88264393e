"""Resets that leave some states unmoved. V need not fall at them, if the mode flows on where they are idle."""

from fractions import Fraction

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import ALWAYS, Atom, Conjunction, closure
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, linear_form, substitute, walk
from lyapswitch.core.expressions.planes import solved_for_a_variable
from lyapswitch.core.expressions.polynomials import is_polynomial, multiplied_out
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import Mode, Switch, System
from lyapswitch.core.proof.conditions import Obligation

MOST_DERIVATIVES = 6


def damped_states(system: System, switch: Switch) -> list[int]:
    """The states that a reset within a mode scales by factors under 1 in size. Empty if it does anything else."""
    if system.discrete or switch.source != switch.target or not switch.reset:
        return []
    moved = [i for i, (y, image) in enumerate(zip(system.y, switch.reset, strict=True)) if image is not y]
    for i in moved:
        factor = linear_form(switch.reset[i])[1].get(system.y[i], Fraction(0))
        if abs(factor) >= 1 or switch.reset[i] is not factor * system.y[i]:
            return []
    return moved


def sampled_states(system: System, switch: Switch) -> list[int]:
    """The states that a sampler sets from the others, if it may do so again at once. Empty for any other switch.

    It is its mode's only switch to itself, and the mode has a stay of [0, most] and can flow everywhere.
    """
    mode, reset = system.modes[switch.source], switch.reset or system.y
    own = [other for other in system.switches if other.source == other.target == mode.name]
    if system.discrete or own != [switch] or mode.where != ALWAYS or not mode.stay:
        return []
    moved = [i for i, (y, image) in enumerate(zip(system.y, reset, strict=True)) if image is not y]
    others = sum(y.free for i, y in enumerate(system.y) if i not in moved)
    repeats = mode.stay.least is ZERO and mode.stay.most is not None
    return moved if repeats and not any(reset[i].free & ~others for i in moved) else []


def flowing_when_idle(system: System) -> list[Obligation]:
    """At each point of its `where` that such a reset leaves as it is, the mode flows."""
    obligations = []
    for switch in system.switches:
        mode, idle = system.modes[switch.source], damped_states(system, switch)
        if idle and mode.where != ALWAYS:
            obligations += _flows_from_subspace(system, mode, dict.fromkeys(idle, ZERO))
    return obligations


def _flows_from_subspace(system: System, mode: Mode, values: dict[int, Expr]) -> list[Obligation]:
    """On the wall g = 0 of a smooth mode, the first of g's derivatives along the flow that is not zero is negative.

    While a derivative is a negative semidefinite quadratic form on the subspace, its kernel is the next subspace.
    """
    where, smooth = closure(mode.where), not any(node.op in (Op.ABS, Op.POWER) for node in walk(mode.field))
    steady = not any(part.free >> system.n for part in mode.field)
    rate = ONE
    atoms: Conjunction = ()
    if smooth and steady and len(where) == len(where[0]) == 1 and where[0][0].relation == "<=":
        rate = wall = where[0][0].expr
        atoms = (Atom(wall, "=="),)
        for order in range(MOST_DERIVATIVES if is_polynomial(wall) else 0):
            (here,) = substitute([rate], values)
            here = multiplied_out(here, system.n) if is_polynomial(here) else here
            steps = [step] if not order and (step := solved_for_a_variable(here)) else _kernel(here, system)
            if steps is None and order:
                break
            for step in steps or []:
                values = dict(zip(values, substitute(list(values.values()), step), strict=True)) | step
            (rate,) = derivative([rate], dict(enumerate(mode.field)))
    atoms += tuple(Atom(system.y[i] - value, "==") for i, value in values.items())
    where_idle = ClosedSet(atoms, inner=ZERO if system.rests(mode.field) else None)
    return [Obligation("exit", mode.name, substitute([rate], values)[0], where_idle)]


def _kernel(form: Expr, system: System) -> list[dict[int, Expr]] | None:
    """For a negative semidefinite quadratic form, the substitutions that give its zeros. None for anything else."""
    steps = []
    while form is not ZERO:
        terms = linear_form(form)[1]
        pivot = next((y for y in system.y if terms.get(y * y, 0) < 0), None)
        if pivot is None or linear_form(form)[0] or not all(_is_quadratic(term) for term in terms):
            return None
        (slope,) = derivative([form], {pivot.data: ONE})
        steps.append({pivot.data: pivot - slope / (2 * terms[pivot * pivot])})  # where the form is greatest in it
        form = multiplied_out(substitute([form], steps[-1])[0], system.n)
    return steps


def _is_quadratic(term: Expr) -> bool:
    return term.op is Op.PRODUCT and all(factor.op is Op.VARIABLE for factor in term.args)
