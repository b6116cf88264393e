"""Convergence to a sliding equilibrium: motions reach the switching surface, and then converge along it."""

from dataclasses import replace

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.expressions.formulas import Atom, compare, contradictory
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, dot
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import Mode, System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.questions.equilibrium import Sliding, branches, less_value_at_origin, pushes, switched_state

SLIDING = "sliding"  # the name of the one mode of a sliding system


def sliding_system(system: System, sliding: Sliding) -> System:
    """The motion on the surface, as a system of one mode. It rests at the origin wherever `attraction` holds."""
    first, second = (branches(system)[k].field for k in sliding[:2])
    if (switched := switched_state(first, second)) is not None:  # that state's rate is whatever keeps to the surface
        field = list(less_value_at_origin(system, (*first[:switched], ZERO, *first[switched + 1 :])))
        normal = jacobian([sliding.surface], system.n)
        field[switched] = -dot(normal, field) / normal[switched]
    else:
        up, down = pushes(system, sliding)
        blend = tuple((up * g - down * f) / (up - down) for f, g in zip(first, second, strict=True))
        field = list(less_value_at_origin(system, blend))
    (surface,) = less_value_at_origin(system, (sliding.surface,))
    mode = Mode(SLIDING, tuple(field), compare(surface, "=="))
    return replace(system, modes={SLIDING: mode}, switches=(), arbitrary=False)


def attraction(system: System, sliding: Sliding, radius: Expr) -> list[Obligation]:
    """In that ball only the two branches act, each on its own side, and each drives the state to the surface."""
    ball, (up, down) = ClosedSet(outer=radius), pushes(system, sliding)
    sides = {sliding.below: sliding.surface, sliding.above: -sliding.surface}
    obligations = []
    for index, branch in enumerate(branches(system)):
        cases = branch.where
        if index in sides:
            cases = tuple(case for case in cases if not contradictory([*case, Atom(-sides[index], "<")]))
            obligations.append(Obligation("attraction", branch.name, -up if index == sliding.below else down, ball))
        obligations += [Obligation("attraction", branch.name, ONE, part) for part in ball.cases(cases)]
    for switch in system.switches:
        parts = ball.cases(system.allowed(switch)) if switch.reset else []
        obligations += [Obligation("attraction", switch.source, ONE, part, switch.target) for part in parts]
    return obligations
