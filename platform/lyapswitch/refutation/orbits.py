"""Looking for closed orbits: of one mode, at every scale and in both directions of time, and of the switched system."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lyapswitch.expressions.calculus import jacobian
from lyapswitch.refutation import equilibria, exploration, sliding
from lyapswitch.refutation.claim import Claim, Effort, Leg, lawful, written
from lyapswitch.refutation.shooting import Shot, flow_of
from lyapswitch.refutation.tangent import Tangent, floats
from lyapswitch.systems.flow import Arc, Stop
from lyapswitch.systems.trajectory import End

SHARES = np.geomspace(3e-6, 0.95, 12)  # of the way from x* to the edge of the domain
Lap = tuple[float, float, np.ndarray]  # how far it misses its start, relative to its size; its duration; its start


def single(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    problem = tangent.problem
    if problem.discrete or problem.n == 1:
        return
    for name, mode in problem.modes.items():
        if not any(slope.free for slope in jacobian(mode.field, problem.n)):
            continue
        laps = [(lap, backward) for backward in (False, True) for lap in _laps(tangent, name, backward, effort)]
        tried: list[float] = []
        for (gap, duration, start), backward in sorted(laps, key=lambda pair: pair[0][0]):
            size = np.log(np.abs(start).max())
            if effort.over or gap > 0.02 * effort.scale or len(tried) >= 8 * effort.scale:
                break
            if all(abs(size - other) > 0.5 / effort.scale for other in tried):
                tried.append(size)
                claim = Claim("closed orbit", (Leg(name, duration),), written(start))
                yield from filter(None, [Shot(tangent, claim, backward).solved()])


def _laps(tangent: Tangent, name: str, backward: bool, effort: Effort) -> Iterator[Lap]:
    """Near-returns of runs that start along rays, and of runs on the edge between staying in the domain and leaving."""
    problem, scale = tangent.problem, tangent.problem.domain.scale
    flow = flow_of(problem.modes[name].field, tangent.atlas.walls, tuple(scale), backward)
    limits = np.where([[True], [False]], flow.unlimited, 0.0)

    def run(y: np.ndarray) -> Arc:
        floor = 1e-2 * np.abs(y / scale).max()
        return flow.advance(y, exploration.FOREVER, limits, tolerance=1e-7, floor=floor, steps=300 * (1 + effort.scale))

    rays = effort.random.standard_normal((effort.scale, problem.n))
    if name in tangent.fields:  # small orbits lie in the plane of the least damped oscillation
        values, vectors = np.linalg.eig(floats(tangent.fields[name]))
        rays[0] = vectors[:, np.where(values.imag > 0, values.real, -np.inf).argmax()].real
    for ray in rays:
        reach = np.linalg.norm(ray / scale) if problem.domain.radius else (ray / problem.domain.inner_box).max()
        arcs = [run(share * ray / reach) for share in SHARES]
        leaves = [arc.stop is Stop.EVENT for arc in arcs]
        if problem.n > 2 and not backward and any(leaves) and (first := leaves.index(True)):
            low, high = SHARES[first - 1 : first + 1]
            for _ in range(24):
                arc = run((middle := (low + high) / 2) * ray / reach)
                low, high = (low, middle) if arc.stop is Stop.EVENT else (middle, high)
            arcs.append(arc)
        for arc in arcs:
            count = len(arc.rows)
            marks = range(0, count, count // 12 + 1) if arc is arcs[-1] else (0, count // 2)
            yield from filter(None, (_lap(arc.rows[mark:], scale) for mark in marks))
        if effort.over:
            return


def _lap(rows: np.ndarray, scale: np.ndarray) -> Lap | None:
    """The nearest of the first few returns to the plane across the flow at the first row."""
    if len(rows) < 12:
        return None
    offsets = (rows[:, 1:] - rows[0, 1:]) / scale
    heights = offsets @ offsets[1]
    crossings = np.flatnonzero((heights[:-1] < 0) & (heights[1:] >= 0))[:4]
    laps = []
    for k in crossings:
        share = heights[k] / (heights[k] - heights[k + 1])
        miss = np.abs(offsets[k] + share * (offsets[k + 1] - offsets[k])).max() / np.abs(offsets[: k + 1]).max()
        laps.append((float(miss), float(rows[k, 0] + share * (rows[k + 1, 0] - rows[k, 0]) - rows[0, 0]), rows[0, 1:]))
    return next((lap for lap in laps if lap[0] < 0.02), None) or min(laps, key=lambda lap: lap[0], default=None)


def switched(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    """Closed orbits with switches, and points where sliding stops, from runs of the system itself."""
    problem = tangent.problem
    if tangent.homogeneous or not (problem.discrete or (problem.switches and problem.dwell)):
        return
    indices = {switch: index for index, switch in enumerate(problem.switches)}
    count = 8 * effort.scale
    starts = (
        problem.domain.sample(count, effort.random)
        * np.geomspace(1, 1e-3, count)[:, None] ** (np.arange(count) >= count * 0.7)[:, None]
    )
    for run, end in exploration.explore(tangent.atlas, starts, effort):
        if end is End.CONVERGED:
            continue
        yield from sliding.proposals("sliding equilibrium", run, indices, run.y)
        for found in exploration.returns(run, indices, projective=False):
            if not lawful(problem, found.legs) or found.gap > 0.04 * effort.scale:
                continue
            if problem.discrete:
                yield from equilibria.refined(tangent, found.legs, found.start[None])
            else:
                yield from filter(
                    None, [Shot(tangent, Claim("closed orbit", found.legs, written(found.start))).solved()]
                )
        if problem.discrete and end is End.LIMIT and len(run.pieces) > 33:  # a long period within one mode
            misses = np.abs([piece.rows[0, 1:] - run.y for piece in run.pieces[-2:-34:-1]]).max(axis=1)
            if (close := np.flatnonzero(misses < 1e-2 * np.abs(run.y).max())).size:
                yield from equilibria.refined(tangent, (Leg(run.mode, float(close[0] + 1)),), run.y[None])
