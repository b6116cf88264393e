"""Which run comes next: a coarse grid, then bisection of each threshold. It depends only on the rows so far."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lyapswitch.results.study import EVENT_COLUMNS
from lyapswitch.sweeps.config import Config, rounded
from lyapswitch.sweeps.events import Row, labelled


class Bracket(NamedTuple):
    """The lowest rate that showed an event, and the highest tried under it. None lies beyond the grid."""

    below: float | None
    above: float | None


def bracket(rows: Sequence[Row], event: str) -> Bracket:
    """From the labelled trials of one method and seed."""
    above = min((row["lr"] for row in rows if row[EVENT_COLUMNS[event]]), default=None)
    return Bracket(max((row["lr"] for row in rows if above is None or row["lr"] < above), default=None), above)


def next_rates(config: Config, trials: Sequence[Row], chance: float) -> list[tuple[float, str]]:
    """The (rate, stage) that one method and seed needs next. Run all of them before asking again.

    Asking in whole rounds makes the trials the same on any number of workers, and after any interruption.
    """
    by_rate = {trial["lr"]: trial for trial in trials}
    wanted, stage, known = list(config.rates), "grid", []
    while wanted:
        if missing := [(rate, stage) for rate in wanted if rate not in by_rate]:
            return missing
        known += [by_rate[rate] for rate in wanted]
        rows = labelled(known, chance)
        brackets = {bracket(rows, event) for event in config.refine}
        wide = [(low, high) for low, high in brackets if low and high and high > low * (1 + config.tolerance)]
        wanted, stage = sorted(rounded(math.sqrt(low * high)) for low, high in wide), "refine"
    return []
