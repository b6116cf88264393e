"""The starts and the disturbances that drive a linearisation furthest towards `unsafe`. Chance seldom finds them."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.model.sets import satisfied
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.falsification.search.motions import STAY, Explorer, Script
from lyapswitch.falsification.search.products import exponential

FEW = 2  # states, in which random scripts do as well
SLOTS = 150
SPANS = (1, 1 / 2, 1 / 4, 1 / 16)  # of the longest time that may matter
MOST = 2  # scripts


def worst_scripts(explorer: Explorer, seeds: Mapping[str, np.ndarray]) -> Iterator[Script]:
    """By the maximum principle, each parameter takes the end of its range that the adjoint state favours."""
    system, unsafe = explorer.system, explorer.question.unsafe
    n, count = system.n, len(system.parameters)
    if n <= FEW or not (unsafe and all(unsafe) and seeds):
        return
    mode, starts = next(iter(seeds.items()))
    point, gaps = system.points(starts.mean(axis=0, keepdims=True)), [case[0].expr for case in unsafe]
    slopes = np.nan_to_num(Tape(jacobian(system.modes[mode].field, n + count))(point)).reshape(n, -1)
    drift = Tape(system.modes[mode].field)(point)[0] - system.discrete * point[0, :n]
    found, reach, centred = [], (explorer.high - explorer.low) / 2, starts - point[0, :n]
    corners = np.array([centred.min(axis=0), centred.max(axis=0)])
    for span in SPANS:
        slot = max(explorer.horizon, explorer.settling_time) * span / SLOTS
        slot = math.ceil(slot) if system.discrete else slot
        step = (
            np.linalg.matrix_power(slopes[:, :n], int(slot)) if system.discrete else exponential(slopes[:, :n] * slot)
        )
        adjoints = [-Tape(jacobian(gaps, n))(point).reshape(-1, n)]
        for _ in range(SLOTS):
            adjoints.append(adjoints[-1] @ step)
        path = np.nan_to_num(adjoints)
        means = (path[:-1] + path[1:]) / 2
        pushes = means @ slopes[:, n:]
        depths = np.cumsum(slot * (np.abs(pushes) @ reach + means @ drift), axis=0) - Tape(gaps)(point)
        depths += np.maximum(path[1:] * corners[0], path[1:] * corners[1]).sum(axis=2)
        last, case = np.unravel_index(np.argmax(depths >= depths.max() - 0.02 * abs(depths.max())), depths.shape)
        y = point[0, :n] + np.where(path[last + 1, case] > 0, corners[1], corners[0])
        if not satisfied((explorer.question.initial or {})[mode], y[None], 1e-9)[0]:
            y = starts[(starts @ path[last + 1, case]).argmax()]
        values = np.where(pushes[last::-1, case] > 0, explorer.high, explorer.low)
        script = Script(mode, y, slot if count else math.inf, np.full(len(values), STAY), values, slot * len(values))
        found.append((depths.max(), script))
    yield from [script for depth, script in sorted(found, key=lambda pair: -pair[0]) if depth > 0][:MOST]
