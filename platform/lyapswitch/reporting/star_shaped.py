"""The volume of a star-shaped set in many states, from how far it reaches along random rays. It is an estimate."""

import math

import numpy as np

from lyapswitch.reporting.measure import BATCH, Excess, Measure, log_ball

EVEN = 0.5  # the least share of the rays that count in effect, when a spread is fitted
RAYS = (*[4000] * 6, 20_000)  # in each round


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
