"""Finding the subsystems of a network from its linearisation."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import csgraph

from lyapswitch.core.model.subsystems import MAX_OWN_STATES, Split

MOST_BOXLIKE = 3  # states of a subsystem whose set can nearly fill a box; past that it is an ellipsoid


def decay_rate(matrix: np.ndarray, discrete: bool) -> float:
    """How far inside the stable set the slowest eigenvalue is."""
    values = np.linalg.eigvals(matrix)
    return float(1 - np.abs(values).max() if discrete else -values.real.max())


def splits(jacobians: np.ndarray, scale: np.ndarray, discrete: bool) -> Iterator[Split]:
    """Splits into ever larger subsystems, each of which is stable on its own in every mode."""
    seen = set()
    for groups in _groupings(jacobians * scale / scale[:, None], discrete):
        split = tuple(sorted(groups))
        blocks = (matrix[np.ix_(states, states)] for states in split for matrix in jacobians)
        if len(split) > 1 and split not in seen and all(decay_rate(block, discrete) > 1e-9 for block in blocks):
            yield split
        seen.add(split)


def depth(jacobians: np.ndarray, split: Split) -> int:
    """The most subsystems that a disturbance must pass through to get from one to another, in the linearisation."""
    members = np.zeros((len(split), jacobians.shape[1]))
    for row, states in zip(members, split, strict=True):
        row[list(states)] = 1.0
    lengths = csgraph.shortest_path(members @ _links(jacobians) @ members.T > 0, unweighted=True)
    return int(lengths[lengths < np.inf].max()) + 1


def _links(jacobians: np.ndarray) -> np.ndarray:
    """How strongly each state drives each other one, in the worst mode."""
    strength = np.abs(jacobians).max(axis=0)
    np.fill_diagonal(strength, 0.0)
    return np.where(strength < 1e-7 * np.abs(jacobians).max(), 0.0, strength)  # a nonlinear term's finite difference


def _groupings(jacobians: np.ndarray, discrete: bool) -> Iterator[Iterable[tuple[int, ...]]]:
    """States stay together if they lie on a loop. Where a group would be too large, the weakest links are cut first."""
    strength, states = _links(jacobians), np.arange(jacobians.shape[1])
    loop = np.bincount(csgraph.connected_components(strength > 0, connection="strong")[1]).max()
    diagonals = jacobians[:, states, states]
    own = (1 - np.abs(diagonals) if discrete else -diagonals).clip(1e-9 * strength.max() + 1e-100)
    gains = np.abs(jacobians) * (strength > 0) / own[..., None]  # of each link, over its target's own rate of decay
    if loop > MOST_BOXLIKE and np.abs(np.linalg.eigvals(gains)).max() < 1:  # in some units, a box is invariant
        yield _loops(strength, 1)
    if loop <= MAX_OWN_STATES:
        yield _loops(strength, MAX_OWN_STATES)
        return
    mutual = np.sqrt(gains * gains.mT).max(axis=0)  # this does not depend on the units
    for most in range(2, MAX_OWN_STATES + 1):
        yield _loops(mutual, most)
        yield _loops(strength, most)


def _loops(strength: np.ndarray, most: int) -> Iterator[tuple[int, ...]]:
    """Groups of at most that many states, grown along the strongest links first."""
    pending = [(np.arange(len(strength)), strength)]
    while pending:
        states, links = pending.pop()
        count, labels = csgraph.connected_components(links > 0, connection="strong")
        for label in range(count):
            own = np.flatnonzero(labels == label)
            if len(own) <= most:
                yield tuple(states[own].tolist())
                continue
            part = links[np.ix_(own, own)]
            pending.append((states[own], np.where(part > np.quantile(part[part > 0], 0.2, method="lower"), part, 0.0)))
