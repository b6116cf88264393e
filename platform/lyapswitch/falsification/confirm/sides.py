"""A flow that reads `sign`, as a mode for each side of its surfaces, so that a witness can cross or slide along them.

Every motion of the split system is one of the original. A piece is active on a closed side, where its value of the sign
is an allowed one; and a blend of one mode's pieces is a value in [−1, 1], since the field is affine in the signs.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import Formula, both, compare
from lyapswitch.core.expressions.graph import ONE, ZERO, number, substitute
from lyapswitch.core.model.system import Mode, Switch, System

MOST_SWITCHES = 400
WITH = ", with "  # between a mode's name and the values of its signs


@dataclass(frozen=True, eq=False, kw_only=True)
class _Piece(Mode):
    whole: Mode


def by_sides(system: System) -> System:
    """The split system or, if passing from side to side would count as a switch for a timer, the system itself."""
    if not system.signs or system.discrete or system.timed or system.dwell is not ZERO:
        return system
    pieces = {name: list(_pieces(system, mode)) for name, mode in system.modes.items()}
    modes = {piece.name: piece for own in pieces.values() for piece in own}
    if len(modes) < sum(map(len, pieces.values())) or len(modes) * (len(modes) + len(system.switches)) > MOST_SWITCHES:
        return system
    switches = [
        replace(switch, source=source.name, target=target.name)
        for switch in system.switches
        for source, target in itertools.product(pieces[switch.source], pieces[switch.target])
    ]
    switches += [Switch(a.name, b.name) for own in pieces.values() for a, b in itertools.permutations(own, 2)]
    return replace(system, modes=modes, switches=tuple(switches))


def whole_mode(system: System, name: str) -> str:
    """The mode of `system` of which that is a piece."""
    return name if name in system.modes else name.rpartition(WITH)[0]


def invariant(mode: Mode, partner: Mode) -> Formula:
    """The set at whose boundary the mode can be forced to slide with its partner.

    The surface of a sign holds back only the pieces of one mode. Two different modes may each pass through it.
    """
    if not isinstance(mode, _Piece) or (isinstance(partner, _Piece) and partner.whole is mode.whole):
        return mode.where
    return mode.whole.where


def _pieces(system: System, mode: Mode) -> Iterator[Mode]:
    names = system.signs_in(mode.field)
    signs, arguments = [system.names[name] for name in names], [system.signs[name] for name in names]
    slopes = [slope for sign in signs for slope in derivative(mode.field, {sign.data: ONE})]
    if not names or system.signs_in((*slopes, *arguments)):
        yield mode
        return
    for sides in itertools.product((1, -1), repeat=len(names)):
        field = substitute(mode.field, {sign.data: number(side) for sign, side in zip(signs, sides, strict=True)})
        where = both([mode.where, *(compare(-side * u, "<=") for u, side in zip(arguments, sides, strict=True))])
        values = " and ".join(f"{name} = {side}" for name, side in zip(names, sides, strict=True))
        yield _Piece(
            f"{mode.name}{WITH}{values}", tuple(field), where, mode.requirements, mode.where_requirements, whole=mode
        )
