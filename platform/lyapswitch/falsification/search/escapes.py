"""Looking for an escape: growth without end in a system that looks the same at every scale. This proves nothing."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from lyapswitch.core.model.system import Switch
from lyapswitch.falsification.confirm import sliding
from lyapswitch.falsification.confirm.tangent import Tangent
from lyapswitch.falsification.confirm.witness_data import Claim, Leg, admissible, written
from lyapswitch.falsification.search.exploration import FOREVER, passive, returns, sliding_claims
from lyapswitch.falsification.search.shooting import lap, shoot
from lyapswitch.simulation.charts import Atlas
from lyapswitch.simulation.runs import Run
from lyapswitch.simulation.trajectory import End

STAGES = range(5, 25)  # in each, the state grows by about the factor `tangent.ROOM`
EVENTS = 24_000  # in all the stages
RETURN = 1e-3  # the angle within which a direction has come back


def cycles(tangent: Tangent, run: Run, indices: Mapping[Switch, int]) -> Iterator[Claim]:
    """Claims for the cycles of switches by which a run of the tangent system seems to grow."""
    for found in returns(run, indices, projective=True):
        claim = Claim("conic cycle", found.legs, written(found.start / np.abs(found.start).max()))
        if all(leg.mode in tangent.fields and leg.switch in tangent.resets for leg in found.legs):
            yield claim
        elif not tangent.system.discrete and admissible(tangent.system, found.legs):
            yield from _shot(tangent, claim.legs, found.start)


def _shot(tangent: Tangent, legs: tuple[Leg, ...], y: np.ndarray) -> Iterator[Claim]:
    if all(tangent.scales([tangent.system.modes[leg.mode].field], []) for leg in legs):
        yield from shoot(tangent, Claim("escape", legs, written(y / np.abs(y / tangent.system.domain.scale).max())))


def settled(tangent: Tangent, mode: str, y: np.ndarray) -> Iterator[Claim]:
    """Claims for what the direction of a run from y settles on, in continuous time: a cycle, a loop or a ray."""
    (limit_system, indices), scale = tangent.limit_system, tangent.system.domain.scale
    if limit_system.discrete or mode not in limit_system.modes or not y.any():
        return
    atlas = Atlas(limit_system)
    for _ in range(3):
        run = passive(atlas, y / np.abs(y / scale).max(), mode, 300, 6000)
        if not run.may_be_in(mode) or run.until(FOREVER) not in (End.LEFT_DOMAIN, End.LIMIT):
            return
        mode, y = run.mode, run.y / np.abs(run.y / scale).max()
        yield from cycles(tangent, run, indices)
        yield from sliding_claims("sliding ray", run, indices, y)
        stretches = itertools.groupby(run.pieces, key=lambda piece: {piece.mode, piece.partner})
        rows = [np.vstack([piece.rows for piece in pieces]) for _, pieces in stretches][-1]
        rows[:, 1:] /= np.linalg.norm(rows[:, 1:] / scale, axis=1, keepdims=True)
        if np.abs((rows[-1, 1:] - rows[len(rows) // 2, 1:]) / scale).max() < RETURN:
            yield from _shot(tangent, (Leg(mode, run.time / 20),), y)
        elif found := lap(rows[len(rows) // 3 :], scale) or lap(rows, scale):
            _, period, start = found
            if run.pieces[-1].partner:
                yield from _spirals(tangent, next(sliding_claims("sliding spiral", run, indices, start)), period)
            else:
                yield from _shot(tangent, (Leg(mode, period, surface=True),), start)


def _spirals(tangent: Tangent, claim: Claim, period: float) -> Iterator[Claim]:
    first, second = claim.legs
    claim = claim._replace(legs=(first._replace(duration=period, surface=True), second))
    if found := sliding.as_escape(tangent, claim):
        for solved in shoot(*found):
            yield Claim(claim.kind, (solved.legs[0]._replace(switch=first.switch), second), solved.point)


def observed(tangent: Tangent, mode: str, y: np.ndarray) -> bool:
    """Whether a run from y grows steadily and comes back to an earlier direction, as no overshoot would."""
    system, scale = tangent.system, tangent.system.domain.scale
    if not tangent.exact:
        return False
    atlas, events, paces, directions = Atlas(tangent.limit_system[0]), EVENTS, [], []
    for stage in range(1, STAGES.stop):
        run = passive(atlas, y / np.abs(y / scale).max(), mode, min(events, EVENTS // 4), 300_000)
        if not (system.discrete or run.may_be_in(mode)) or run.until(FOREVER) is not End.LEFT_DOMAIN:
            return False
        if not run.time:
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
        latest = directions[-1][1]
        angle = min(RETURN, 0.1 * np.ptp(latest, axis=0).max() + 1e-7)  # a direction that creeps on has not come back
        if stage in STAGES and any((old @ latest.T).max() > np.cos(angle) for old in earlier):
            return True
    return False
