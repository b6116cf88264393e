"""The cycle that the controller steers towards: a centre and a mode for each phase."""

import itertools
from collections.abc import Sequence
from functools import reduce

import numpy as np

from lyapswitch.optim.affine import AffineModel, Array, spectral_radius, spread

RECURRENCE = 0.05
"""The share of steps that must enter a cluster from another for it to count as recurring."""


def find_centres(runs: Sequence[Array], phases: int) -> Array:
    """A centre for each phase, a row each, from runs whose first column is the loss.

    Runs that end in the better half are clustered, less their opening transient. Where training keeps returning to
    every cluster, those are the centres. Otherwise the centres run from the low-loss state to the recovery state,
    which is the mean of the states that the sharpest falls of the loss start from.
    """
    finals = [run[len(run) // 2 :, 0].mean() for run in runs]
    tails = [run[(len(run) - 1) // 2 :] for run, end in zip(runs, finals, strict=True) if end <= np.median(finals)]
    if (centres := _recurring(tails, phases)) is not None:
        return centres
    points = np.concatenate([tail[:-1] for tail in tails])
    change = np.concatenate([np.diff(tail[:, 0]) for tail in tails])
    low = points[points[:, 0] <= np.quantile(points[:, 0], 0.25)].mean(axis=0)
    recovery = points[change <= np.quantile(change, 0.25)].mean(axis=0)
    return np.linspace(low, recovery, phases)


def _recurring(runs: Sequence[Array], phases: int) -> Array | None:
    from scipy.cluster.vq import ClusterError, kmeans2

    points = np.concatenate(runs)
    if len(np.unique(points, axis=0)) < 2 * phases:
        return None
    scale = spread(points)
    try:
        centres, labels = kmeans2(points / scale, phases, minit="++", missing="raise", seed=np.random.default_rng(0))
    except ClusterError:
        return None
    moves = np.zeros((phases, phases))
    for visited in np.split(labels, np.cumsum([len(run) for run in runs[:-1]], dtype=int)):
        np.add.at(moves, (visited[:-1], visited[1:]), 1)
    if (moves.sum(axis=0) - np.diag(moves)).min() < RECURRENCE * len(points):
        return None
    order = max(itertools.permutations(range(phases)), key=lambda o: moves[list(o), np.roll(o, -1)].sum())
    return centres[list(order)] * scale


def contraction(models: Sequence[AffineModel]) -> float:
    """The factor by which a turn of the cycle through these models shrinks distances, per step."""
    return spectral_radius(reduce(np.matmul, [model.A for model in reversed(models)])) ** (1 / len(models))


def assign_modes(models: Sequence[AffineModel], centres: Array, scale: Array, worst: bool = True) -> tuple[int, ...]:
    """The mode of each phase: the sequence with the least miss of the next centre, over its contraction.

    The miss is that of the `worst` vertex, or else that of the nominal prediction.
    """

    def miss(model: AffineModel, phase: int) -> float:
        error = model.predict(centres[phase]) - centres[(phase + 1) % len(centres)]
        errors = error + model.uncertainty.vertices if worst else error
        return float(np.linalg.norm(errors / scale, axis=-1).max())

    misses = [[miss(model, phase) for model in models] for phase in range(len(centres))]

    def cost(sequence: tuple[int, ...]) -> tuple[bool, float]:
        rate = contraction([models[mode] for mode in sequence])
        total = sum(row[mode] for row, mode in zip(misses, sequence, strict=True))
        return (False, total / (1 - rate)) if rate < 1 else (True, rate)

    return min(itertools.product(range(len(models)), repeat=len(centres)), key=cost)
