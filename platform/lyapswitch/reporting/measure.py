"""The volume and the extent of a set, from samples. These are estimates, and no part of any proof."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lyapswitch.core.model.domain import Domain

ENOUGH_HITS = 2500  # of the uniform samples, for a share that is good to 2%
BATCH, FINAL = 4000, 40_000
ELITE = 0.05
MOST_ROUNDS = 150
WIDENING = 1.1  # of the proposal over the set's own spread
EVEN = 0.5  # the least share of the rays that count in effect, when a spread is fitted
RAYS = (*[4000] * 6, 20_000)  # in each round
CLIMBERS, CLIMBS = 8, 60
Excess = Callable[[np.ndarray], np.ndarray]  # for each row: at most 0 in the set, and smaller the nearer it is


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
        root = (
            WIDENING
            * np.linalg.cholesky(spread + 1e-14 * np.trace(spread) * np.eye(n) + 1e-290)
            * domain.scale[:, None]
        )
        fits += bool(arrived)
        noise = random.standard_normal((FINAL if fits > 3 else max(BATCH, 100 * n), n))
        points = mean + noise @ root.T
        log_weights = (noise**2).sum(axis=1) / 2 + np.log(np.diag(root)).sum() + n / 2 * math.log(2 * math.pi)
        values = excess(points)
        if fits > 3 or not np.isfinite(values).any():
            break
    inside = values <= 0
    return Measure(
        float(np.logaddexp.reduce(log_weights[inside], initial=-np.inf)) - math.log(len(points)), points[inside]
    )


def respread(rays: np.ndarray, radii: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each ray's share of a set that reaches that far along it; and the rays' `spread`, moved towards the set's.

    In many states a few rays would outweigh the rest, so the shares are evened out.
    """
    n = rays.shape[1]
    shares = (radii / radii.max()) ** n + 1e-300
    while shares.sum() ** 2 < EVEN * len(rays) * (shares @ shares):
        shares **= 0.8
    shares /= shares.sum()
    return shares, (n * (rays.T * shares * radii**2) @ rays + spread) / 2


def measure_star(height: Excess, spread: np.ndarray) -> Measure:
    """Of the set where a function that is nearly quadratic along each ray is at most 1, in any number of states.

    The set is roughly like the ellipsoid of the inverse of `spread`.
    """
    random, n = np.random.default_rng(0), len(spread)
    for count in RAYS:
        root, rays, radii = np.linalg.cholesky(spread), random.standard_normal((count, n)), np.ones(count)
        rays = rays / np.linalg.norm(rays, axis=1, keepdims=True) @ root.T
        for _ in range(5 if count == RAYS[-1] else 2):
            radii /= np.sqrt(height(rays * radii[:, None]).clip(1e-6, 1e6))
        spread = respread(rays, radii, spread)[1]
    powers = n * np.log(radii)
    total = np.logaddexp.reduce(powers)
    picks = random.choice(count, BATCH, p=np.exp(powers - total))
    points = (rays * radii[:, None])[picks] * random.random((BATCH, 1)) ** (1 / n)
    return Measure(float(total - math.log(count) + log_ball(n) + np.log(np.diag(root)).sum()), points)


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
