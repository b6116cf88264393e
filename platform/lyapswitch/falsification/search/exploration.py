"""Runs under policies that try to keep the state away from x*, and the cycles that they seem to repeat."""

import itertools
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from lyapswitch.core.model.system import Switch
from lyapswitch.core.taylor.tape import Tape, bounds
from lyapswitch.falsification.confirm.witness_data import Claim, Leg, written
from lyapswitch.falsification.search.effort import Effort
from lyapswitch.simulation.charts import Atlas
from lyapswitch.simulation.runs import Jump, Run
from lyapswitch.simulation.simulate import Chooser, chooser
from lyapswitch.simulation.trajectory import End

FOREVER = 1e30
LONGEST = 24  # legs in a cycle


class Return(NamedTuple):
    """The legs lead from `start` to a point `growth` times as large, which misses its own beginning by `gap`."""

    gap: float
    growth: float
    legs: tuple[Leg, ...]
    start: np.ndarray


def passive(atlas: Atlas, y: np.ndarray, mode: str, events: int, steps: int) -> Run:
    """A run that will take only the switches that it must, and that the dwell time allows."""
    never, system = chooser("never", np.random.default_rng(0)), atlas.system
    dwell = bounds(system.dwell)[1] if system.dwell else FOREVER
    return Run(atlas, system.points(y[None])[0], mode, dwell, never, lambda: FOREVER, events=events, steps=steps)


def explore(atlas: Atlas, starts: np.ndarray, effort: Effort) -> Iterator[tuple[Run, End]]:
    """A short run from each start: passive, eager, and greedy for a random quadratic's growth, in turn."""
    system, random = atlas.system, effort.random
    scale = system.domain.scale
    speeds = Tape([part for mode in system.modes.values() for part in mode.field])(system.points(starts))
    speeds = np.abs(speeds.reshape(len(starts), -1, system.n) / scale).max(axis=2)
    if np.isnan(speeds).all():  # no field is defined at any start
        return
    pace = np.nanmedian(np.abs(starts / scale).max(axis=1, keepdims=True) / (speeds + 1e-30))
    for k, y in enumerate(starts):
        runs = (passive(atlas, y, str(name), 100, 3000) for name in random.permutation(list(system.modes)))
        run = next((run for run in runs if run.may_be_in(run.mode)), None)
        if effort.over:
            return
        if run is None:
            continue
        tick = float(pace * np.exp(random.uniform(-2.5, 0.5)))
        if k % 4:
            shape = random.standard_normal((system.n, system.n)) if k % 4 == 3 else np.eye(system.n)
            run.choose = chooser("eager", random) if k % 4 == 1 else _greedy(shape / scale, 1e-3 * tick)
            run.pause = partial(float, tick)
        yield run, run.until(FOREVER)


def _greedy(shape: np.ndarray, time: float) -> Chooser:
    def choose(run: Run, switches: list[Switch], forced: bool) -> Switch | None:
        options: list[Switch | None] = [*switches] if forced else [None, *switches]
        return max(options, key=lambda option: float(np.square(shape @ run.preview(option, time)).sum()))

    return choose


def returns(run: Run, indices: Mapping[Switch, int], projective: bool) -> list[Return]:
    """Stretches between two uses of one switch at nearly one point (or, if `projective`, direction), the best first."""
    jumps = run.jumps[-3 * LONGEST :]
    if len(jumps) < 2:
        return []
    points = np.array([jump.y for jump in jumps]) / run.system.domain.scale
    sizes, switches = np.linalg.norm(points, axis=1), np.array([indices[jump.switch] for jump in jumps])
    points = points / sizes[:, None] if projective else points
    gaps = np.linalg.norm(points[:, None] - points, axis=2) / (1.0 if projective else sizes[:, None])
    lengths, growth = np.arange(len(jumps)) - np.arange(len(jumps))[:, None], sizes / sizes[:, None]
    close = (switches[:, None] == switches) & (lengths > 0) & (lengths <= LONGEST) & (gaps < 0.2)
    first, last = np.nonzero(close & (growth > 1) if projective else close)

    def leg(before: Jump, jump: Jump) -> Leg:
        mode = jump.switch.source
        return Leg(mode, max(jump.time - before.time, run.timer.stay(mode)[0]), indices[jump.switch], jump.surface)

    found: dict[tuple[int, ...], Return] = {}
    for k in np.argsort((gaps[first, last] + 1e-4) * (last - first) ** 2)[:12]:
        i, j = first[k], last[k]
        legs = tuple(leg(before, jump) for before, jump in itertools.pairwise(jumps[i : j + 1]))
        start = run.atlas.reset(jumps[i].switch, run.system.points(jumps[i].y[None])[0])[: run.n]
        found.setdefault(tuple(sorted(switches[i:j])), Return(gaps[i, j], growth[i, j], legs, start))
    return list(found.values())[:3]


def sliding_claims(kind: str, run: Run, indices: Mapping[Switch, int], point: np.ndarray) -> Iterator[Claim]:
    """The claim that the run ended on such a ray or point, if it ended sliding."""
    _, mode, partner = run.pieces[-1]
    ways = {(switch.source, switch.target): index for switch, index in indices.items() if not switch.reset}
    if partner:
        yield Claim(kind, (Leg(mode, 1.0, ways[mode, partner]), Leg(partner, 1.0, ways[partner, mode])), written(point))
