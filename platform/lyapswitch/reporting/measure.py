"""The volume and the extent of a set, from samples. These are estimates, and no part of any proof."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lyapswitch.core.expressions.formulas import Formula
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape

SAMPLES = 50_000
ENOUGH_HITS = 2500  # of the uniform samples, for a share that is good to 2%
BATCH, FINAL = 4000, 40_000
ELITE = 0.05
MOST_ROUNDS = 150
WIDENING = 1.1  # of the proposal over the set's own spread
CLIMBERS, CLIMBS = 8, 60
type Excess = Callable[[np.ndarray], np.ndarray]  # for each row: at most 0 in the set, and smaller the nearer it is


class Measure(NamedTuple):
    """The logarithm of the volume, and some points of the set."""

    log_volume: float
    points: np.ndarray


def log_ball(n: int) -> float:
    """The logarithm of the volume of a unit ball."""
    return n / 2 * math.log(math.pi) - math.lgamma(n / 2 + 1)


def log_volume_of(domain: Domain) -> float:
    n = len(domain.low)
    return float(np.log(domain.scale).sum()) + (n * math.log(2) if domain.radius is None else log_ball(n))


def measure(excess: Excess, domain: Domain, uniform: np.ndarray) -> Measure:
    """Count the domain's `uniform` samples or, if few are in the set, weigh samples of a Gaussian fitted to it."""
    random, values = np.random.default_rng(0), excess(uniform)
    if (hits := int((values <= 0).sum())) >= ENOUGH_HITS:
        return Measure(log_volume_of(domain) + math.log(hits / len(uniform)), uniform[values <= 0])
    n, points, log_weights, fits = uniform.shape[1], uniform, np.zeros(len(uniform)), 0
    for _ in range(MOST_ROUNDS):
        least = max(int(ELITE * BATCH), 10 * n)
        arrived = (values <= 0).sum() >= least
        kept = np.flatnonzero(values <= 0) if arrived else np.argsort(values)[:least]
        weights = np.exp(log_weights[kept] - log_weights[kept].max()) if arrived else None
        mean = np.average(points[kept], axis=0, weights=weights)
        spread = np.atleast_2d(np.cov(points[kept] / domain.scale, rowvar=False, aweights=weights, ddof=0))
        definite = spread + 1e-14 * np.trace(spread) * np.eye(n) + 1e-290
        root = WIDENING * np.linalg.cholesky(definite) * domain.scale[:, None]
        fits += bool(arrived)
        noise = random.standard_normal((FINAL if fits > 3 else max(BATCH, 100 * n), n))
        points = mean + noise @ root.T
        log_weights = (noise**2).sum(axis=1) / 2 + np.log(np.diag(root)).sum() + n / 2 * math.log(2 * math.pi)
        values = excess(points)
        if fits > 3 or not np.isfinite(values).any():
            break
    inside = values <= 0
    total = float(np.logaddexp.reduce(log_weights[inside], initial=-np.inf))
    return Measure(total - math.log(len(points)), points[inside])


def extent(excess: Excess, points: np.ndarray) -> np.ndarray:
    """The least and the greatest value of each state in the set, by climbing outward from some of its points."""
    if not len(points):
        return np.full((2, points.shape[1]), np.nan)
    random, n = np.random.default_rng(0), points.shape[1]
    aims = np.repeat(np.vstack([-np.eye(n), np.eye(n)]), CLIMBERS, axis=0)
    order = np.argsort(-np.hstack([-points, points]), axis=0)
    climbers = points[order[np.arange(CLIMBERS) % len(points)].T.ravel()]
    centred = points[:BATCH] - points.mean(axis=0)
    towards = aims @ (centred.T @ centred)  # the way to the tip of an ellipsoid of the points' shape
    towards *= np.abs(aims) @ centred.std(axis=0)[:, None] / ((towards * aims).sum(axis=1, keepdims=True) + 1e-300)
    for stride in np.geomspace(0.5, 0.004, CLIMBS * 2):
        steps = centred[random.integers(len(centred), size=len(aims))] * random.random((len(aims), 1))
        trials = climbers + stride * (steps + towards * random.random((len(aims), 1)))
        better = (excess(trials) <= 0) & (((trials - climbers) * aims).sum(axis=1) > 0)
        climbers[better] = trials[better]
    return np.array([climbers.min(axis=0), climbers.max(axis=0)])


def over_level(system: System, values: Mapping[str, Expr], level: float) -> Excess:
    """By how much the highest of the modes' `values`, among those that may be active at a row, is over the level."""
    wheres: dict[Expr, list[Formula]] = {}
    for name, value in values.items():
        wheres.setdefault(value, []).append(system.modes[name].where)
    tape = Tape(list(wheres))

    def excess(y: np.ndarray) -> np.ndarray:
        active = np.column_stack([np.any([satisfied(where, y) for where in own], axis=0) for own in wheres.values()])
        highest = np.where(active, np.nan_to_num(tape(y), nan=np.inf), -np.inf).max(axis=1)
        return np.where(active.any(axis=1) & system.domain.contains(y), highest - level, np.inf)

    return excess


class Estimates:
    """The size of a system's region. Given some modes, `excess` describes the part that is common to them."""

    def __init__(self, system: System, excess: Callable[[Iterable[str]], Excess]) -> None:
        self.system, self.excess = system, excess
        self.uniform = system.domain.sample(SAMPLES, np.random.default_rng(0))

    @cached_property
    def common(self) -> Measure:
        return measure(self.excess(self.system.modes), self.system.domain, self.uniform)

    @property
    def volume(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.common.log_volume))

    def extent(self) -> dict[str, tuple[float, float]]:
        lows, highs = (extent(self.excess(self.system.modes), self.common.points) + self.system.centre).tolist()
        return dict(zip(self.system.states, zip(lows, highs, strict=True), strict=True))

    def share(self, part: Measure, active: float = 1.0) -> float:
        """Of the domain, or of that fraction of it."""
        return min(1.0, math.exp(part.log_volume - log_volume_of(self.system.domain)) / active)

    def shares(self, values: Mapping[str, Expr]) -> dict[str, float]:
        """For each mode that is ever active. Modes with the same function in `values` and `where` are measured once."""
        keys = {name: (values[name], mode.where) for name, mode in self.system.modes.items()}
        distinct, found = {key: name for name, key in keys.items()}, {}
        for key, name in distinct.items():
            if active := float(satisfied(self.system.modes[name].where, self.uniform).mean()):
                alone = len(distinct) == 1
                part = self.common if alone else measure(self.excess([name]), self.system.domain, self.uniform)
                found[key] = self.share(part, active)
        return {name: found[key] for name, key in keys.items() if key in found}
