"""Searching for a cycle of time-dependent switches whose product of matrices expands."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.core.taylor.tape import bounds
from lyapswitch.falsification.confirm.tangent import Tangent, floats
from lyapswitch.falsification.confirm.witness_data import Claim, Leg
from lyapswitch.falsification.search.effort import Effort

GRID = 14  # lengths of stay tried in each mode


class Walk(NamedTuple):
    """`switches[k]` ends a stay of `durations[k]`; `rate` is the logarithm of the growth in unit time."""

    rate: float
    switches: tuple[int, ...]
    durations: tuple[float, ...]


def exponential(matrices: np.ndarray) -> np.ndarray:
    from scipy.linalg import expm

    return expm(matrices)


def radii(matrices: np.ndarray) -> np.ndarray:
    finite = np.isfinite(matrices).all(axis=(-2, -1), keepdims=True)
    return np.abs(np.linalg.eigvals(np.where(finite, matrices, 0.0))).max(axis=-1)


class Products:
    """The linearised modes and resets, in floating point.

    Under an average dwell time each stay lasts that long or, with `bursts`, only their `mean` over a cycle does.
    """

    def __init__(self, tangent: Tangent, bursts: bool = False) -> None:
        self.system = tangent.system
        self.fields = {name: floats(matrix) for name, matrix in tangent.fields.items()}
        self._resets = {i: floats(matrix) for i, matrix in tangent.resets.items() if self.system.switches[i].reset}
        self._identity = np.eye(self.system.n)
        self.mean = bounds(self.system.average.time)[1] if self.system.average else 0.0
        self.limits: dict[str, tuple[float, float]] = {}
        for name in self.fields:
            least, most = self.system.stay(name)
            low = max(bounds(least)[1], 0.0 if bursts else self.mean)
            low = max(math.ceil(low), 1) if self.system.discrete else low
            self.limits[name] = low, max(low, bounds(most)[0]) if most else math.inf

    def reset(self, index: int | None) -> np.ndarray:
        return self._identity if index is None else self._resets.get(index, self._identity)

    def stays(self, mode: str, durations: np.ndarray) -> np.ndarray:
        if self.system.discrete:
            return np.array([np.linalg.matrix_power(self.fields[mode], int(steps)) for steps in durations])
        return exponential(self.fields[mode] * durations[:, None, None])

    def turn(self, legs: tuple[Leg, ...]) -> np.ndarray:
        product = self._identity
        for leg in legs:
            product = self.reset(leg.switch) @ self.stays(leg.mode, np.array([leg.duration]))[0] @ product
        return product

    def grid(self, mode: str, random: np.random.Generator) -> np.ndarray:
        """Lengths of stay, from a small part of the mode's fastest time scale to a few of its slowest."""
        values = np.linalg.eigvals(self.fields[mode]).astype(complex)
        speeds = np.abs(np.log(values + 1e-9) if self.system.discrete else values)
        fast = speeds.max() or max(np.abs(field).max() for field in self.fields.values()) or 1.0
        slow = max(speeds.min(), 1e-4 * fast)
        least, most = self.limits[mode]
        slow = min(slow, 1 / self.mean) if self.mean > least else slow
        if self.system.discrete:
            extra = np.geomspace(1, min(max(4 / slow, 4), 2000, most), GRID).round() - 1
            return np.unique((least + extra).clip(max=most))
        short = np.geomspace(0.03 / fast, 4 / slow, GRID // 2 + 1)[:-1]
        spread = np.concatenate([short, np.linspace(0.5, 3.5, GRID // 2) / np.sqrt(fast * slow)])
        spread *= np.exp(random.uniform(-0.1, 0.1, GRID))
        times = least + spread * (np.arange(GRID) > 0 if least else 1)
        return np.unique(np.where(times > most, np.linspace(least, most, GRID + 1)[1:], times))


def cycles(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    """A beam search over walks with stays on a grid; the best few then have their stays tuned."""
    system = tangent.system
    if system.dwell is None or not tangent.free_switches:
        return
    for bursts in (False, True) if system.average else (False,):
        yield from _cycles(Products(tangent, bursts), tangent.free_switches, effort)


def _cycles(products: Products, indices: list[int], effort: Effort) -> Iterator[Claim]:
    system = products.system
    for walks in _beam(products, indices, effort):
        for walk in walks:
            if effort.over:
                return
            if (walk := _tuned(products, walk)).rate > 0:
                stays = zip(walk.switches, walk.durations, strict=True)
                yield Claim("cycle", tuple(Leg(system.switches[i].source, float(time), i) for i, time in stays))


def _beam(products: Products, indices: list[int], effort: Effort) -> Iterator[list[Walk]]:
    """For each number of legs, the closed walks that are worth tuning."""
    system, random = products.system, effort.random
    ends = [(system.switches[i].source, system.switches[i].target) for i in indices]
    modes = {name: k for k, name in enumerate(dict.fromkeys(name for pair in ends for name in pair))}
    sources, targets = np.array([[modes[name] for name in pair] for pair in ends]).T
    resets = np.array([products.reset(i) for i in indices])
    grids = [products.grid(name, random) for name in modes]
    stays = np.concatenate([products.stays(name, grid) for name, grid in zip(modes, grids, strict=True)])
    times, owner = np.concatenate(grids), np.repeat(np.arange(len(modes)), [len(grid) for grid in grids])
    # A walk is a row of stays and a row of the switches between them; it is closed by one more switch.
    stayed, switched, matrices = np.arange(len(times))[:, None], np.zeros((len(times), 0), int), stays
    width, budget = 60 * effort.scale, max(8, int(2000 * effort.scale * min(1, (24 / system.n) ** 2)))
    for depth in range(max(effort.scale + (12 if system.discrete else 5), min(len(modes), 40))):
        closers = np.full((len(modes), len(modes)), -1)
        order = random.permutation(len(indices))
        closers[sources[order], targets[order]] = order
        last, total = closers[owner[stayed[:, -1]], owner[stayed[:, 0]]], times[stayed].sum(axis=1)
        rates = np.full(len(last), -np.inf)
        rates[last >= 0] = np.log(radii(resets[last[last >= 0]] @ matrices[last >= 0])) / total[last >= 0]
        rates[total < products.mean * (depth + 1)] = -np.inf
        # A walk that hardly switches decays as its slowest mode does, and would crowd out those that nearly grow.
        shares = np.abs(times[stayed].max(axis=1) / total - (depth == 0))
        ranks = [np.argsort(-score) for score in (rates, np.where(shares < 0.8, rates, -np.inf), rates * total)]
        tunable = (effort.scale + 1) * (depth < 3) + (depth < 6) + (rates.max() > 0)
        best = list(dict.fromkeys(np.array([rank[:tunable] for rank in ranks]).T.flat))[: 2 * tunable]
        yield [
            Walk(rates[k], tuple(indices[s] for s in (*switched[k], last[k])), tuple(times[stayed[k]]))
            for k in best
            if last[k] >= 0
        ]
        sizes = np.log(np.linalg.norm(matrices, axis=(1, 2)) / np.sqrt(system.n))
        ranks += [np.argsort(-sizes / total), np.argsort(-sizes)]
        kept = np.unique([rank[: width // len(ranks)] for rank in ranks]) if depth else np.arange(len(times))
        walk, switch = np.nonzero(owner[stayed[kept, -1], None] == sources)
        first, count = np.searchsorted(owner, targets[switch]), np.bincount(owner)[targets[switch]]
        allowance = budget * (1 if depth else min(len(modes), 12))
        if not len(walk) or effort.over:
            return
        picks = random.choice(count.sum(), min(count.sum(), allowance), replace=False)
        pair = np.searchsorted(count.cumsum(), picks, side="right")
        walk, switch, stay = kept[walk[pair]], switch[pair], first[pair] + count.cumsum()[pair] - 1 - picks
        matrices = stays[stay] @ resets[switch] @ matrices[walk]
        stayed, switched = np.column_stack([stayed[walk], stay]), np.column_stack([switched[walk], switch])


def _tuned(products: Products, walk: Walk) -> Walk:
    """The walk after a search along each of its stays in turn, in ever smaller steps."""
    system, durations, rate = products.system, np.array(walk.durations), walk.rate
    modes = [system.switches[i].source for i in walk.switches]

    def legs(k: int, times: np.ndarray) -> np.ndarray:
        return products.reset(walk.switches[k]) @ products.stays(modes[k], times)

    factors = [legs(k, durations[k : k + 1])[0] for k in range(len(modes))]
    shortest = durations.min() / 10
    for span in (0.5, 0.3, 0.15, 0.1, 0.04, 0.015, 0.005, 0.001):
        for k in range(len(modes)):
            check_time()
            others = products.reset(None)
            for factor in factors[k + 1 :] + factors[:k]:
                others = factor @ others
            least, most = products.limits[modes[k]]
            owed = 0.0  # by this stay, so that the cycle keeps the average dwell time
            if products.mean > least:
                owed = products.mean * len(modes) * (1 + 1e-9) - durations.sum() + durations[k]
            trials = (durations[k] * np.exp(span * np.linspace(-1, 1, 7))).clip(max(least or shortest, owed), most)
            trials = np.unique(trials.round().clip(max=5000) if system.discrete else trials)
            options = legs(k, trials)
            rates = np.log(radii(options @ others)) / (durations.sum() - durations[k] + trials)
            best = int(np.nan_to_num(rates, nan=-np.inf).argmax())
            rate, durations[k], factors[k] = rates[best], trials[best], options[best]
        if rate * durations.sum() < -2 * span:  # too far from growing for smaller steps to matter
            break
    return Walk(rate, walk.switches, tuple(durations))
