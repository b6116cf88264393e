"""A motion from one start, as a witness states it, and the rules on the times of its switches."""

from fractions import Fraction
from typing import Any, NamedTuple

from lyapswitch.core.expressions.formulas import Formula, both, either
from lyapswitch.core.expressions.graph import Expr, Vector
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.safety import complement
from lyapswitch.core.taylor.tape import bounds
from lyapswitch.falsification.confirm.witness_data import constant

UNSAFE, EXIT, DEPARTURE = "unsafe run", "exit run", "departing run"  # what happens in a finite time
RESTING, TRAPPED = "initial equilibrium", "trapped run"  # and how a motion never arrives


class Stretch(NamedTuple):
    """A switch, by its index in `system.switches`, or none; and then a time, or steps, in the mode that it leads to.

    `values` are those of the parameters with a range, and in continuous time then of the signs. With `surface`, the
    stretch ends on the boundary that it meets at about that time. With a `partner`, it slides along that mode.
    """

    switch: int | None
    duration: Fraction
    values: tuple[str, ...] = ()
    surface: bool = False
    partner: str = ""


class Course(NamedTuple):
    """`point` is the start in the user's coordinates. A trapped run has the `proof` that it never arrives."""

    kind: str
    mode: str
    point: tuple[str, ...]
    stretches: tuple[Stretch, ...]
    proof: dict[str, Any] | None = None

    def start(self, system: System) -> Vector:
        return tuple(constant(text) - part for text, part in zip(self.point, system.origin, strict=True))


def avoiding(formula: Formula) -> Formula:
    """The complement, in cases that overlap, so that a path which keeps to it is inside some case at every instant."""
    return both(either(complement(((atom,),)) for atom in case) for case in formula)


def _end(value: Expr, side: int) -> Fraction:
    return Fraction(bounds(value)[side]) if value.rational is None else value.rational


class Timing:
    """Follows a motion's stays. Times are known between two bounds, and each rule is held to the worse of them."""

    def __init__(self, system: System, mode: str) -> None:
        self.system, self.mode, self.switches = system, mode, 0
        self.least = self.most = self.debt = Fraction(0)

    def wait(self, least: Fraction, most: Fraction) -> None:
        self.least, self.most = self.least + least, self.most + most
        self.debt = max(self.debt - least, Fraction(0))

    @property
    def overdue(self) -> Fraction:
        """By how much the stay may have outlasted its limit."""
        limit = self.system.stay(self.mode).most
        return Fraction(0) if limit is None else max(self.most - _end(limit, 0), Fraction(0))

    @property
    def early(self) -> Fraction:
        """By how much a switch now may be too soon. A least time that is yet to be found may be of any length."""
        system = self.system
        if system.average:
            return max(self.debt - (_end(system.average.burst, 0) - 1) * _end(system.average.time, 1), Fraction(0))
        if not self.switches and not system.timed:
            return Fraction(0)
        if system.dwell is None and system.modes[self.mode].stay is None:
            return Fraction(10**30)
        return max(_end(system.stay(self.mode).least, 1) - self.least, Fraction(0))

    def switch(self, target: str) -> None:
        self.mode, self.switches, self.least, self.most = target, self.switches + 1, Fraction(0), Fraction(0)
        self.debt += _end(self.system.average.time, 1) if self.system.average else 0
