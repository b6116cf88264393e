"""Switches that no motion can make use of, because both modes carry the state across their boundary the other way."""

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import Atom, Formula, both, closure, compare, either, for_some_values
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
