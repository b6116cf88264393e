"""What no motion can do at a wall that all the modes carry the state across: switch back, or stay on it."""

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import Atom, Formula, both, closure, compare, either, for_some_values
from lyapswitch.core.expressions.polynomials import is_polynomial
from lyapswitch.core.model.system import Switch, System


def without_return_crossings(system: System, switch: Switch) -> Formula:
    """Where a switch with no reset needs its condition. It must be free of any dwell time.

    It is left out where both fields point strictly out of the target's `where`, through a wall that parts it from the
    source's, and neither mode has another switch. The motion then leaves that point in the source, whatever it does.

    A parameter may have one value at the switch and others after it. So the guard is taken for any value, and only one
    wall counts whose rates read parameters: their values could take turns to keep the state inside two.
    """
    source, target = system.modes[switch.source], system.modes[switch.target]
    pair = {source.name, target.name}
    others = [s for s in system.switches if s.source in pair and (s.reset or {s.source, s.target} != pair)]
    elsewhere = either(system.allowed(other) for other in others)
    guard, parts = for_some_values(closure(switch.guard), system.n), []
    for here in closure(source.where):
        for there in closure(target.where):
            walls = [wall.expr for wall in there if wall.relation == "<=" and Atom(-wall.expr) in here]
            rates = [
                [derivative([wall], dict(enumerate(mode.field)))[0] for mode in (source, target)] for wall in walls
            ]
            varying = [own for own in rates if any(rate.free >> system.n for rate in own)]
            counted = [own for own in rates if own not in varying] + varying[:1]
            stalls = both(either(compare(rate, "<=") for rate in own) for own in counted)
            parts.append(both([guard, (here,), (there,), either([stalls, elsewhere])]))
    return either(parts)


def along_walls(system: System, name: str, other: str) -> Formula:
    """Where both modes may be active, and the first may be part of a blend that keeps to each wall between them.

    Its field is then tangent to the wall, or that of some active mode points the other way. A wall is not used if its
    rates read parameters, whose values could take turns.
    """
    wheres, parts = {key: closure(mode.where) for key, mode in system.modes.items()}, []
    for case in both([wheres[name], wheres[other]]):
        part: Formula = (case,)
        for wall in (atom.expr for atom in case if atom.relation == "==" and is_polynomial(atom.expr)):
            rates = {key: derivative([wall], dict(enumerate(mode.field)))[0] for key, mode in system.modes.items()}
            if not any(rate.free >> system.n for rate in rates.values()):
                part = either(
                    both([part, wheres[key], compare(side * rates[name], "<="), compare(-side * rate, "<=")])
                    for key, rate in rates.items()
                    for side in (1, -1)
                )
        parts.append(part)
    return either(parts)
