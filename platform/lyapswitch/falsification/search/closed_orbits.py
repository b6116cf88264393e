"""Looking for closed orbits: of one mode, at every scale and in both directions of time, and of the switched system."""

from collections.abc import Iterator

import numpy as np

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.falsification.confirm.tangent import Tangent, floats
from lyapswitch.falsification.confirm.witness_data import Claim, Leg, admissible, written
from lyapswitch.falsification.search import exploration, fixed_points
from lyapswitch.falsification.search.effort import Effort
from lyapswitch.falsification.search.exploration import sliding_claims
from lyapswitch.falsification.search.shooting import Lap, lap, shoot
from lyapswitch.simulation.flow import Arc, Stop, flow_of
from lyapswitch.simulation.trajectory import End

SHARES = np.geomspace(3e-6, 0.95, 12)  # of the way from x* to the edge of the domain


def single(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    system = tangent.system
    if system.discrete or system.n == 1:
        return
    for name, mode in system.modes.items():
        if not any(slope.free for slope in jacobian(mode.field, system.n)):
            continue
        laps = [(one, backward) for backward in (False, True) for one in _laps(tangent, name, backward, effort)]
        tried: list[float] = []
        for (gap, duration, start), backward in sorted(laps, key=lambda pair: pair[0][0]):
            size = np.log(np.abs(start).max())
            if effort.over or gap > 0.02 * effort.scale or len(tried) >= 8 * effort.scale:
                break
            if all(abs(size - other) > 0.5 / effort.scale for other in tried):
                tried.append(size)
                claim = Claim("closed orbit", (Leg(name, duration),), written(start))
                yield from shoot(tangent, claim, backward)


def _laps(tangent: Tangent, name: str, backward: bool, effort: Effort) -> Iterator[Lap]:
    """Near-returns of runs that start along rays, and of runs on the edge between staying in the domain and leaving."""
    system, scale = tangent.system, tangent.system.domain.scale
    flow = flow_of(system.modes[name].field, tangent.atlas.walls, tuple(scale), backward)
    limits = np.where([[True], [False]], flow.unlimited, 0.0)

    def run(y: np.ndarray) -> Arc:
        floor = 1e-2 * np.abs(y / scale).max()
        return flow.advance(y, exploration.FOREVER, limits, tolerance=1e-7, floor=floor, steps=300 * (1 + effort.scale))

    rays = effort.random.standard_normal((effort.scale, system.n))
    if name in tangent.fields:  # small orbits lie in the plane of the least damped oscillation
        values, vectors = np.linalg.eig(floats(tangent.fields[name]))
        rays[0] = vectors[:, np.where(values.imag > 0, values.real, -np.inf).argmax()].real
    for ray in rays:
        reach = np.linalg.norm(ray / scale) if system.domain.radius else (ray / system.domain.inner_box).max()
        arcs = [run(share * ray / reach) for share in SHARES]
        leaves = [arc.stop is Stop.EVENT for arc in arcs]
        if system.n > 2 and not backward and any(leaves) and (first := leaves.index(True)):
            low, high = SHARES[first - 1 : first + 1]
            for _ in range(24):
                arc = run((middle := (low + high) / 2) * ray / reach)
                low, high = (low, middle) if arc.stop is Stop.EVENT else (middle, high)
            arcs.append(arc)
        for arc in arcs:
            count = len(arc.rows)
            marks = range(0, count, count // 12 + 1) if arc is arcs[-1] else (0, count // 2)
            yield from filter(None, (lap(arc.rows[mark:], scale) for mark in marks))
        if effort.over:
            return


def switched(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    """Closed orbits with switches, and points where sliding stops, from runs of the system itself."""
    system = tangent.system
    if tangent.homogeneous or not (system.discrete or (system.switches and system.dwell)):
        return
    indices = {switch: index for index, switch in enumerate(system.switches)}
    count = 8 * effort.scale
    shrinking = np.where(np.arange(count) >= 0.7 * count, np.geomspace(1, 1e-3, count), 1.0)
    starts = system.domain.sample(count, effort.random) * shrinking[:, None]
    for run, end in exploration.explore(tangent.atlas, starts, effort):
        if end is End.CONVERGED:
            continue
        yield from sliding_claims("sliding equilibrium", run, indices, run.y)
        for found in exploration.returns(run, indices, projective=False):
            if not admissible(system, found.legs) or found.gap > 0.04 * effort.scale:
                continue
            if system.discrete:
                yield from fixed_points.refined(tangent, found.legs, found.start[None])
            else:
                yield from shoot(tangent, Claim("closed orbit", found.legs, written(found.start)))
        if system.discrete and end is End.LIMIT and len(run.pieces) > 33:  # a long period within one mode
            misses = np.abs([piece.rows[0, 1:] - run.y for piece in run.pieces[-2:-34:-1]]).max(axis=1)
            if (close := np.flatnonzero(misses < 1e-2 * np.abs(run.y).max())).size:
                yield from fixed_points.refined(tangent, (Leg(run.mode, float(close[0] + 1)),), run.y[None])
