"""Which run comes next: a coarse grid, then bisection of each threshold. It depends only on the rows so far."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from lyapswitch.results.study import EVENT_COLUMNS, RADII
from lyapswitch.sweeps.config import Config, rounded
from lyapswitch.sweeps.events import Row, labelled


class Bracket(NamedTuple):
    """The lowest rate that showed an event, and the highest tried under it. None lies beyond the grid."""

    below: float | None
    above: float | None


def bracket(rows: Sequence[Row], event: str) -> Bracket:
    """From the labelled trials of one method and seed."""
    return _lowest(rows, lambda row: row[EVENT_COLUMNS[event]])


def _crossing(rows: Sequence[Row], radius: str) -> Bracket:
    return _lowest(rows, lambda row: (row.get(radius) or 0) >= 1)


def _lowest(rows: Sequence[Row], shows: Callable[[Row], bool]) -> Bracket:
    above = min((row["lr"] for row in rows if shows(row)), default=None)
    return Bracket(max((row["lr"] for row in rows if above is None or row["lr"] < above), default=None), above)


def _middles(brackets: Iterable[Bracket], tolerance: float) -> list[float]:
    wide = {(low, high) for low, high in brackets if low and high and high > low * (1 + tolerance)}
    return sorted(rounded(math.sqrt(low * high)) for low, high in wide)


def next_rates(config: Config, trials: Sequence[Row], chance: float) -> list[tuple[float, str]]:
    """The (rate, stage) that one method and seed needs next. Run all of them before asking again.

    Asking in whole rounds makes the trials the same on any number of workers, and after any interruption. The radii
    are bisected before the events, so that no label chooses a rate at which a radius is read.
    """
    by_rate = {trial["lr"]: trial for trial in trials}
    wanted, stage, known = list(config.rates), "grid", []
    while wanted:
        if missing := [(rate, stage) for rate in wanted if rate not in by_rate]:
            return missing
        known += [by_rate[rate] for rate in wanted]
        radii = RADII if "radius" in config.refine and stage != "refine" else ()
        wanted, stage = _middles((_crossing(known, radius) for radius in radii), config.tolerance), "radius"
        if not wanted:
            rows, events = labelled(known, chance), [event for event in config.refine if event in EVENT_COLUMNS]
            wanted, stage = _middles((bracket(rows, event) for event in events), config.tolerance), "refine"
    return []
