"""Every rule on the timing of switches, as one more state: a clock in continuous time, and a counter in discrete."""

import math
from typing import NamedTuple

from lyapswitch.core.expressions.graph import ONE, ZERO, Expr
from lyapswitch.core.model.system import System


class Clock(NamedTuple):
    """A reading that runs from 0 to 1 in the time `span`. It then stands still or, if it `expires`, forces a switch.

    A motion starts with the reading `start`. It may switch once the reading is at least `opens`. A switch takes `cost`
    off the reading or, if there is none, sets it to 0.
    """

    span: Expr
    start: Expr
    opens: Expr
    expires: bool = False
    cost: Expr | None = None


def clock(system: System, dwell: Expr, mode: str, unlimited: bool = False) -> Clock | None:
    """The mode's clock, if anything limits its stays. Under an average dwell time it counts the switches in hand.

    If `unlimited`, the mode's most is not used, which only allows more motions.
    """
    if average := system.average:
        return Clock(average.time * average.burst, ONE, ONE / average.burst, cost=ONE / average.burst)
    least, most = system.stay(mode, dwell)
    start = ZERO if system.first_stay_waits else ONE
    if most is not None and not unlimited:
        return Clock(most, start, least / most, expires=True)
    return None if least is ZERO else Clock(least, start, ONE)


class Counter(NamedTuple):
    """A count in `range(size)` that each step lowers by `tick`. At 0 it stands still or, if it `expires`, bars a step.

    A motion starts at `start`, and may switch at counts up to `opens`. A switch adds `cost` to the count or, if there
    is none, sets it to `entry`. The step that goes with the switch then follows.
    """

    size: int
    start: int
    opens: int
    entry: int = 0
    expires: bool = False
    tick: int = 1
    cost: int = 0

    def stepped(self, count: int) -> int | None:
        """The count after a step, or None if there can be no step."""
        return None if self.expires and not count else max(count - self.tick, 0)

    def entered(self, count: int) -> int:
        """The count after a switch into this mode, and its step."""
        return max((count + self.cost if self.cost else self.entry) - self.tick, 0)


def counter(system: System, dwell: Expr, mode: str) -> Counter:
    """The mode's counter: the steps until it may switch, or until it must. In continuous time there is one count."""
    if not system.discrete:
        return Counter(1, 0, 0)
    if average := system.average:
        cost, tick = average.time.data[0].as_integer_ratio()
        debt = math.floor(average.burst.data[0] * cost)
        return Counter(max(debt - tick, 0) + 1, 0, min(debt - cost, max(debt - tick, 0)), tick=tick, cost=cost)
    stay = system.stay(mode, dwell)
    least = int(stay.least.data[0])
    if stay.most is not None:
        most = int(stay.most.data[0])
        return Counter(most + 1, start=most, opens=most - least, entry=most, expires=True)
    if not system.first_stay_waits:
        return Counter(max(least, 1), start=0, opens=0, entry=least)
    return Counter(least + 1, start=least, opens=0, entry=least)
