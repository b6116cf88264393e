"""The one line search, for any scalar: a dwell time, a rate, a level or a bound."""

from collections.abc import Callable


def bisect(holds: Callable[[float], bool], good: float, bad: float, precision: float, whole: bool = False) -> float:
    """A value at which `holds` is true, within `precision` of one at which it is not.

    It must hold at `good`, and is taken not to at `bad`; either may be the larger. If `whole`, only whole numbers are
    tried.
    """
    while abs(good - bad) > (1 if whole else precision):
        middle = (good + bad) // 2 if whole else (good + bad) / 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good
