"""Finding the subsystems of a network from its linearisation."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csgraph

from lyapswitch.core.model.subsystems import MAX_OWN_STATES, Split


def decay_rate(matrix: np.ndarray, discrete: bool) -> float:
    """How far inside the stable set the slowest eigenvalue is."""
    values = np.linalg.eigvals(matrix)
    return float(1 - np.abs(values).max() if discrete else -values.real.max())


def splits(jacobians: np.ndarray, scale: np.ndarray, discrete: bool) -> Iterator[Split]:
    """Splits into ever larger subsystems, each of which is stable on its own in every mode.

    States stay together if they lie on a loop of the linearisation. Where that would make a subsystem too large, the
    weakest links are cut first.
    """
    strength = np.abs(jacobians * scale / scale[:, None]).max(axis=0)
    np.fill_diagonal(strength, 0.0)
    strength[strength < 1e-7 * strength.max()] = 0.0  # finite differences of a nonlinear term
    mutual = np.sqrt(strength * strength.T)  # this does not depend on the units
    seen = set()
    loop = int(np.bincount(csgraph.connected_components(strength > 0, connection="strong")[1]).max())
    for most in [loop] if loop <= MAX_OWN_STATES else range(2, MAX_OWN_STATES + 1):
        for links in (strength,) if loop <= most else (mutual, strength):
            split = tuple(sorted(_loops(links, np.arange(len(scale)), most)))
            blocks = (matrix[np.ix_(states, states)] for states in split for matrix in jacobians)
            if len(split) > 1 and split not in seen and all(decay_rate(block, discrete) > 1e-9 for block in blocks):
                yield split
            seen.add(split)


def _loops(strength: np.ndarray, states: np.ndarray, most: int) -> Iterator[tuple[int, ...]]:
    """Groups of at most that many states, grown along the strongest links first."""
    pending = [(states, strength)]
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
