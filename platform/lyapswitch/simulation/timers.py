"""When a run may switch, and when it must."""

import math

from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import approximate


class Timer:
    """A switch is allowed from the time `ready`, and is forced at `due`. `switched` is when the present stay began.

    `dwell` is the least stay in the modes that have no limits of their own.
    """

    def __init__(self, system: System, dwell: float, mode: str) -> None:
        self._system, self._dwell, self._stays = system, dwell, dict[str, tuple[float, float]]()
        self._average, self._burst = map(approximate, system.average) if system.average else (0.0, 1.0)
        self._repaid = -math.inf  # when the switches so far will have been made up for, at the average rate
        self.switched, self.ready, self.due = -math.inf, -math.inf, math.inf
        if system.first_stay_waits:
            self.enter(mode, 0.0)

    def stay(self, mode: str) -> tuple[float, float]:
        """The least and the most time."""
        if mode not in self._stays:
            own = self._system.modes[mode].stay
            most = approximate(own.most) if own and own.most else math.inf
            self._stays[mode] = approximate(own.least) if own else self._dwell, most
        return self._stays[mode]

    def chatters(self, *modes: str) -> bool:
        """Whether switches among those modes may come at any rate."""
        return not self._average and not any(self.stay(mode)[0] for mode in modes)

    def enter(self, mode: str, time: float) -> None:
        least, most = self.stay(mode)
        self._repaid = max(self._repaid, time) + self._average
        allowed = self._repaid - (self._burst - 1 + 1e-9 * self._system.discrete) * self._average
        self.switched, self.ready, self.due = time, max(time + least, allowed), time + most
