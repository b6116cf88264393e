"""Many small evolution strategies at once, for peaks that lie on narrow ridges."""

from collections.abc import Callable

import numpy as np

from lyapswitch.synthesis.learners.sampling import norms

STRIDES = (-4.0, -2.5)  # the logarithm of a first step, as a share of the distance from the origin
ADAPTATION = 0.35  # the share of a covariance that one round replaces
type Score = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def ascend(
    score: Score, points: np.ndarray, basis: np.ndarray, rounds: int, width: int, random: np.random.Generator
) -> np.ndarray:
    """The best point found from each full row, in `rounds` of `width` trials. Each search learns its steps' covariance.

    `score(trials, the number of each one's search)` returns the trials, moved into the set, and their scores. The first
    steps are round in z = basis · y.
    """
    count, n = len(points), len(basis)
    searches, back = np.arange(count), np.linalg.inv(basis)
    points, best = score(points.copy(), searches)
    mean = points[:, :n].copy()
    strides = norms(mean @ basis.T) * np.exp(random.uniform(*STRIDES, count))
    covariance = strides[:, None, None] ** 2 * np.eye(n)
    for _ in range(rounds if count else 0):
        root = np.linalg.cholesky(covariance + 1e-12 * np.eye(n))
        trials = np.repeat(points, width, axis=0)
        steps = random.standard_normal((count, width, n)) @ root.swapaxes(1, 2) @ back.T
        trials[:, :n] = (mean[:, None] + steps).reshape(-1, n)
        trials, scores = score(trials, np.repeat(searches, width))
        elite = np.argsort(-scores.reshape(count, width), axis=1)[:, : (width + 3) // 4] + width * searches[:, None]
        won = scores[elite[:, 0]] > best
        points[won], best[won] = trials[elite[won, 0]], scores[elite[won, 0]]
        moves = (trials[elite, :n] - mean[:, None]) @ basis.T
        covariance += ADAPTATION * (moves.swapaxes(1, 2) @ moves / moves.shape[1] - covariance)
        mean = trials[elite, :n].mean(axis=1)
    return points
