"""Closed orbits in continuous time, found and confirmed by shooting. The confirmation is numerical."""

from __future__ import annotations

import functools

import numpy as np

from lyapswitch.arithmetic.tape import Tape, bounds
from lyapswitch.expressions.conditions import Condition, both
from lyapswitch.expressions.graph import Expr
from lyapswitch.refutation.boundaries import after, holding, surface_met, tied, within
from lyapswitch.refutation.claim import Claim, lawful, switch_of, written
from lyapswitch.refutation.tangent import Tangent, enabled
from lyapswitch.systems.flow import Flow, Stop
from lyapswitch.systems.parts import Vector

FINE, COARSE = 1e-13, 1e-11  # the tolerances whose difference measures the error of integration
MARGIN = 1000  # by which every test must clear that error
CLEARANCE = 1e-6  # from every boundary that the orbit does not switch on, relative to its size
STEPS = 30_000


@functools.lru_cache(maxsize=256)
def flow_of(field: Vector, watched: Vector, scale: tuple[float, ...], backward: bool = False) -> Flow:
    return Flow([-part for part in field] if backward else field, watched, np.array(scale))


class Shot:
    """The equations of a closed orbit near a claim's. A single mode may be run `backward`, where its orbit attracts.

    The unknowns are the start, and the duration of each leg that ends on a surface, all in units of their own size.
    A single mode's surface is the plane across the flow at the claim's point.
    """

    def __init__(self, tangent: Tangent, claim: Claim, backward: bool = False) -> None:
        self.tangent, self.problem, self.legs, self.backward = tangent, tangent.problem, claim.legs, backward
        self.start, self.scale = np.array(claim.start), self.problem.domain.scale
        self.switches = [switch_of(self.problem, leg) for leg in self.legs]
        self.durations = np.array([leg.duration for leg in self.legs])
        arcs = self.arcs(self.start, self.durations, COARSE)
        self.size = self.scale * max(np.ptp(arc[:, 1:] / self.scale, axis=0).max() for arc in arcs)
        self.surfaces = [
            surface_met(self.problem, switch, arc[-1, 1:].tolist()) if switch and leg.surface else None
            for leg, switch, arc in zip(self.legs, self.switches, arcs, strict=True)
        ]
        self.free = np.array(
            [bool(met) or not switch for met, switch in zip(self.surfaces, self.switches, strict=True)]
        )
        self._gaps = Tape([met for met in self.surfaces if met])
        self._across = Tape(self.problem.modes[self.legs[0].mode].field)(self.start[None])[0] / self.scale**2

    def _flow(self, k: int, watched: Vector = ()) -> Flow:
        return flow_of(self.problem.modes[self.legs[k].mode].field, watched, tuple(self.scale), self.backward)

    def _land(self, k: int, y: np.ndarray) -> np.ndarray:
        return self.tangent.atlas.reset(switch, y) if (switch := self.switches[k]) else y

    def arcs(self, y: np.ndarray, durations: np.ndarray, tolerance: float) -> list[np.ndarray]:
        """Rows of (time, y) for each leg; NaN if one cannot be followed."""
        found = []
        for k, duration in enumerate(durations):
            arc = self._flow(k).advance(y, duration if duration > 0 else 0.0, tolerance=tolerance, steps=STEPS)
            found.append(arc.rows if arc.stop is Stop.TIME and duration > 0 else arc.rows * np.nan)
            y = self._land(k, found[-1][-1, 1:])
        return found

    def unpack(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        durations = self.durations.copy()
        durations[self.free] *= 1 + z[self.problem.n :]
        return self.start + self.size * z[: self.problem.n], durations

    def residual(self, z: np.ndarray, tolerance: float) -> np.ndarray:
        y, durations = self.unpack(z)
        ends = np.array([arc[-1, 1:] for arc in self.arcs(y, durations, tolerance)])
        gaps = self._gaps(ends[self.free]).diagonal() if self.switches[0] else [self._across @ (y - self.start)]
        return np.concatenate([(self._land(-1, ends[-1]) - y) / self.size, gaps])

    def _probes(self, step: float, tolerance: float, z: np.ndarray) -> np.ndarray:
        """The residual a step ahead of z along each unknown, and a step behind; a column each."""
        return np.array(
            [[self.residual(z + way * axis, tolerance) for axis in np.eye(len(z))] for way in (step, -step)]
        ).mT

    def solved(self) -> Claim | None:
        """The claim after Newton's method, if that settles on an orbit of about the same size."""
        z = np.zeros(self.problem.n + self.free.sum())
        for _ in range(12):
            gap = self.residual(z, COARSE)
            slopes = np.array([self.residual(z + 1e-6 * axis, COARSE) - gap for axis in np.eye(len(z))]).T / 1e-6
            if not np.isfinite(slopes).all() or not np.linalg.det(slopes):
                return None
            step = np.linalg.solve(slopes, self.residual(z, FINE))
            aim = np.abs(self.unpack(z - step)[0] / self.size).max()  # x* itself solves the equations
            z = z - step * min(1.0, 0.2 / np.abs(step).max())
            y, durations = self.unpack(z)
            if np.abs(z).max() > 1 or aim < 1e-2 * np.abs(self.start / self.size).max():
                return None
            if np.abs(step).max() < 1e-8:
                legs = tuple(leg._replace(duration=float(t)) for leg, t in zip(self.legs, durations, strict=True))
                return Claim("closed orbit", legs, written(y))
        return None

    def confirmed(self) -> bool:
        """A root is surrounded, as in the Poincaré–Miranda theorem, and the orbit keeps clear of boundaries."""
        z = np.zeros(self.problem.n + self.free.sum())
        gap = self.residual(z, FINE)
        noise = np.abs(gap) + np.abs(self.residual(z, COARSE) - gap) / 10
        noise[: self.problem.n] += 1e-15 * (np.abs(self.start) + np.abs(self.problem.centre)) / self.size
        for step in (1e-6, 1e-5, 1e-4, 1e-3):
            ahead, behind = self._probes(step, FINE, z)
            if not np.isfinite([ahead, behind]).all() or not np.linalg.det(ahead - behind):
                return False
            inverse = np.linalg.inv((ahead - behind) / (2 * step))
            doubt, bend = (np.abs(inverse) @ noise).max(), np.abs(inverse @ (ahead + behind)).sum(axis=1).max()
            if MARGIN * doubt < step and bend < step / 10:
                return self._allowed(max(CLEARANCE, MARGIN * doubt))
        return False

    def _allowed(self, clearance: float) -> bool:
        problem, arcs = self.problem, self.arcs(self.start, self.durations, FINE)
        reach = max(np.linalg.norm(arc[:, 1:], axis=1).max() for arc in arcs)
        if not reach > (0 if self.tangent.rests else bounds(problem.exclude)[1] * (1 + clearance)):
            return False
        for k, (arc, switch, surface) in enumerate(zip(arcs, self.switches, self.surfaces, strict=True)):
            where = both([problem.modes[self.legs[k].mode].where, within(self.tangent.atlas.walls)])

            def sign(expr: Expr, row: int = -1, arc: np.ndarray = arc) -> int:
                values = Tape([expr])(arc[:, 1:])[:, 0]
                return -int(values[row] < -clearance * np.abs(values).max())

            def landed(expr: Expr, k: int = k) -> int:
                lenient = problem.arbitrary or all(a.relation != "<" for case in where for a in case if a.expr is expr)  # noqa: B023
                return (
                    -1 if lenient and tied(after(self.switches[k - 1], expr), self.surfaces[k - 1]) else sign(expr, 0)
                )

            if surface and not (problem.dwell and self.durations[k] > bounds(problem.dwell)[1] * (1 + clearance)):
                return False
            conditions = [where, enabled(problem, switch)] if switch else [where]
            if not holding(where, landed) or not all(holding(c, sign, surface, problem.arbitrary) for c in conditions):
                return False
            if not self._keeps_to(where, k, arc, clearance):
                return False
        return True

    def _keeps_to(self, where: Condition, k: int, arc: np.ndarray, clearance: float) -> bool:
        """Whether the leg, but for its very ends, stays clear inside the condition."""
        exprs = tuple(dict.fromkeys(atom.expr for case in where for atom in case))
        flow, margins = self._flow(k, exprs), clearance * np.abs(Tape(exprs)(arc[:, 1:])).max(axis=0)
        trim = min(100 * clearance, 0.01) * self.durations[k]
        part, left = flow.advance(arc[0, 1:], trim), self.durations[k] - 2 * trim
        for _ in range(50):
            clear = {
                expr: -int(value < -margin) for expr, value, margin in zip(exprs, part.watched, margins, strict=True)
            }
            if not (cases := holding(where, clear.__getitem__)):
                return False
            limits = flow.unlimited.copy()
            limits[1] = np.where([any(atom.expr is expr for atom in cases[0]) for expr in exprs], -margins, np.inf)
            part = flow.advance(part.rows[-1, 1:], left, limits, tolerance=FINE, steps=STEPS)
            if part.stop is not Stop.EVENT:
                return part.stop is Stop.TIME
            left -= part.rows[-1, 0]
        return False


def confirm(tangent: Tangent, claim: Claim) -> bool:
    if tangent.problem.discrete or not claim.point or not lawful(tangent.problem, claim.legs):
        return False
    ways = (False, True) if claim.legs[0].switch is None else (False,)
    return any(Shot(tangent, claim, backward).confirmed() for backward in ways)
