"""Growth that repeats no cycle, in a system that looks the same at every scale. The confirmation is numerical."""

from __future__ import annotations

import numpy as np

from lyapswitch.expressions.graph import ZERO
from lyapswitch.refutation.claim import Claim
from lyapswitch.refutation.exploration import FOREVER, passive
from lyapswitch.refutation.tangent import Tangent
from lyapswitch.systems.charts import Atlas
from lyapswitch.systems.trajectory import End

STAGES = range(5, 25)  # in each, the state grows by about the factor `tangent.ROOM`
EVENTS = 24_000  # in all the stages
RETURN = 1e-3  # the angle within which a direction has come back


def confirm(tangent: Tangent, claim: Claim) -> bool:
    """At two tolerances, the state grows steadily and comes back to an earlier direction, as no overshoot would."""
    system = tangent.system[0]
    if not (claim.point and tangent.exact and claim.legs[0].mode in system.modes):
        return False
    return all(_escapes(tangent, Atlas(system), claim, tolerance) for tolerance in (1e-9, 1e-12))


def _escapes(tangent: Tangent, atlas: Atlas, claim: Claim, tolerance: float) -> bool:
    problem, scale = tangent.problem, tangent.problem.domain.scale
    y, mode, paces, directions = np.array(claim.start), claim.legs[0].mode, [], []
    events = EVENTS
    for stage in range(1, STAGES.stop):
        run = passive(atlas, y / np.abs(y / scale).max(), mode, min(events, EVENTS // 4), 300_000)
        run.tolerance = tolerance
        if not (problem.discrete or run.may_be_in(mode)) or run.until(FOREVER) is not End.LEFT_DOMAIN:
            return False
        if not run.time or (run.jumps and problem.dwell is not ZERO):
            return False
        y, mode, events = run.y, run.mode, events - len(run.pieces)
        if stage == 1:  # the direction is still settling
            continue
        paces.append(np.log(np.abs(y / scale).max()) / run.time)
        if max(paces) > 2 * min(paces):
            return False
        rows = np.vstack([piece.rows[:, 1:] for piece in run.pieces if piece.mode == mode]) / scale
        rows = rows[:: len(rows) // 2000 + 1]
        directions.append((mode, rows / np.linalg.norm(rows, axis=1, keepdims=True)))
        earlier = [old for name, old in directions[:-3] if name == mode]
        if stage in STAGES and any((old @ directions[-1][1].T).max() > np.cos(RETURN) for old in earlier):
            return True
    return False
