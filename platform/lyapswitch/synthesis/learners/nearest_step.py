"""The step nearest to a wanted one that meets many linear constraints, by coordinate ascent on their multipliers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.arithmetic.kernels import allocating_kernel
from lyapswitch.synthesis.learners.pieces import inner

SWEEPS, RECALL = 20, 5  # a constraint that is slack is looked at again on every fifth sweep
SLACK = 0.02


class Constraints(NamedTuple):
    """Number i is excess[i] + Σ vectors[b] · step[pieces[b]] ≤ 0, over the next counts[i] blocks b."""

    excess: np.ndarray
    counts: np.ndarray
    pieces: np.ndarray
    vectors: np.ndarray


@allocating_kernel
def _ascend(digest: int) -> Callable[..., Any]:
    def ascend(
        rows: Constraints,
        ends: np.ndarray,
        order: np.ndarray,
        multipliers: np.ndarray,
        step: np.ndarray,
        softness: float,
        most: float,
    ) -> None:
        excess, counts, pieces, vectors = rows
        squares, excesses = np.full(len(excess), softness + 0 * digest), np.zeros(len(excess))
        for sweep in range(SWEEPS + 1):
            for i in order:
                blocks, change = range(ends[i] - counts[i], ends[i]), multipliers[i]
                if sweep == 0:
                    for b in blocks:
                        squares[i] += inner(vectors[b], vectors[b])
                elif change or excesses[i] > -SLACK or sweep % RECALL == 0:
                    excesses[i] = excess[i] - softness * change
                    for b in blocks:
                        excesses[i] += inner(vectors[b], step[pieces[b]])
                    change = min(max(excesses[i] / squares[i], -change), most - change)
                    multipliers[i] += change
                if change:
                    for b in blocks:
                        target, vector = step[pieces[b]], vectors[b]
                        for j in range(len(vector)):
                            target[j] -= np.float32(change) * vector[j]

    return ascend


def nearest_step(
    wanted: np.ndarray,
    rows: Constraints,
    multipliers: np.ndarray,
    softness: float,
    most: float,
    random: np.random.Generator,
) -> np.ndarray:
    """`multipliers` come as a guess, and are changed in place. None passes `most`.

    A constraint is left violated by `softness` times its multiplier, so that constraints in conflict do no harm.
    """
    step = wanted.astype(np.float32)
    _ascend(rows, np.cumsum(rows.counts), random.permutation(len(multipliers)), multipliers, step, softness, most)
    return step
