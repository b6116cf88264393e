"""Proving that a motion in continuous time returns to its start, or to a larger multiple of it.

The validated integrator encloses the return map over a box of starts and switching times. If a Newton step maps that
box into itself, Brouwer's theorem puts an exact solution in it. The map need only be continuous, so kinks do no harm.
"""

from dataclasses import replace

import numpy as np
from flint import arb_mat

from lyapswitch.core.expressions.formulas import ALWAYS, Formula, at, both
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, dot, number, substitute, variable
from lyapswitch.core.taylor.tape import Tape, bounds
from lyapswitch.falsification.confirm import balls
from lyapswitch.falsification.confirm.boundaries import after, away, holding, surface_met, tied, within
from lyapswitch.falsification.confirm.enclosures import EnclosureError, Zonotope
from lyapswitch.falsification.confirm.integration import Integrator, Tube
from lyapswitch.falsification.confirm.tangent import ROOM, Tangent, enabled
from lyapswitch.falsification.confirm.witness_data import Claim, admissible, switch_of, written
from lyapswitch.simulation.flow import Stop, flow_of

STEPS = 30_000  # of the simulator, in one leg
# The integrator's tolerance and the half-width of the box, from the cheapest.
ATTEMPTS = ((1e-9, 2e-6), (1e-12, 1e-8), (1e-15, 1e-10), (1e-16, 2e-12))


class Orbit:
    """The equations of a periodic motion near a claim's. A single mode may be run `backward`, where its orbit attracts.

    The unknowns are the start, the factor by which an escape grows, and the duration of each leg that ends on a
    surface. A single mode's surface is the plane across the flow at the claim's point. Simulation only chooses the
    surfaces and the units: a proof holds whatever they are.
    """

    def __init__(self, tangent: Tangent, claim: Claim, backward: bool = False) -> None:
        self.tangent, self.system, self.claim, self.backward = tangent, tangent.system, claim, backward
        self.legs, self.grows, self.scale = claim.legs, claim.kind == "escape", self.system.domain.scale
        self.switches = [switch_of(self.system, leg) for leg in self.legs]
        self.start, self.durations = np.array(claim.start), np.array([leg.duration for leg in self.legs], float)
        arcs = self.arcs(self.start, self.durations, 1e-11)
        self.surfaces = [
            surface_met(self.system, switch, arc[-1, 1:].tolist()) if switch and leg.surface else None
            for leg, switch, arc in zip(self.legs, self.switches, arcs, strict=True)
        ]
        # An escape along a ray has no period: any duration will do.
        self.phased = not self.switches[0] and (self.legs[0].surface or not self.grows)
        self.free = np.array([self.phased or bool(met) for met in self.surfaces])
        end = self.land(-1, arcs[-1][-1, 1:])
        extent = max(np.ptp(arc[:, 1:] / self.scale, axis=0).max() for arc in arcs)
        self.size = self.scale * (np.abs(self.start / self.scale).max() if self.grows else extent)
        self.miss = np.abs((end - self.start) / self.size).max()
        growth = [end @ self.start / (self.start @ self.start)] if self.grows else []
        self.guess = np.concatenate([self.start, growth, self.durations[self.free]])
        self.units = np.concatenate([self.size, self.guess[self.system.n :]])
        self.finite = bool(np.isfinite([*self.units, self.miss]).all())

    def land(self, k: int, y: np.ndarray) -> np.ndarray:
        return self.tangent.atlas.reset(switch, y) if (switch := self.switches[k]) else y

    def arcs(self, y: np.ndarray, durations: np.ndarray, tolerance: float) -> list[np.ndarray]:
        """Simulated rows of (time, y) for each leg; NaN if one cannot be followed."""
        found, scale = [], tuple(self.scale * (ROOM if self.grows else 1))
        for k, (leg, duration) in enumerate(zip(self.legs, durations, strict=True)):
            flow = flow_of(self.system.modes[leg.mode].field, (), scale, self.backward)
            arc = flow.advance(y, duration if duration > 0 else 0.0, tolerance=tolerance, steps=STEPS)
            found.append(arc.rows if arc.stop is Stop.TIME and duration > 0 else arc.rows * np.nan)
            y = self.land(k, found[-1][-1, 1:])
        return found

    def equations(self) -> list[Expr]:
        """What is zero at a solution. The variables are the unknowns, and then the state at the end of each leg."""
        system, n, count = self.system, self.system.n, len(self.guess)

        def at_end(expr: Expr, k: int) -> Expr:
            return substitute([expr], {i: variable(count + k * n + i) for i in range(n)})[0]

        factor, last = variable(n) if self.grows else ONE, len(self.legs) - 1
        found = [at_end(after(self.switches[-1], y), last) - factor * y for y in system.y]
        found += [at_end(met, k) for k, met in enumerate(self.surfaces) if met]
        normals = [self.start] if self.grows else []
        if self.phased:
            normals.append(Tape(system.modes[self.legs[0].mode].field)(self.start[None])[0])
        offsets = [y - number(part) for y, part in zip(system.y, self.start.tolist(), strict=True)]
        return found + [dot(list(map(number, (normal / self.scale**2).tolist())), offsets) for normal in normals]

    def conditions(self, k: int) -> tuple[Formula, Formula]:
        """What must hold all along a leg, and what must hold at its end. An escape is taken very near x*."""
        where, switch = self.system.modes[self.legs[k].mode].where, self.switches[k]
        guard = enabled(self.system, switch) if switch else ALWAYS
        if self.grows:
            return self.tangent.near(where), self.tangent.near(guard)
        return both([where, within(self.system.domain.walls(self.system.y))]), guard

    def proved(self) -> bool:
        """True only if a solution near the guess keeps every rule."""
        return self.finite and any(self._proved(tolerance, width) for tolerance, width in ATTEMPTS)

    def _proved(self, tolerance: float, width: float) -> bool:
        n, first = self.system.n, self.system.n + self.grows
        # A free leg is a fixed time and then a short delay, which takes its duration's place among the unknowns.
        centre, radii = self.guess.copy(), width * self.units
        centre[first:] = 2 * radii[first:]
        fixed, unknowns = self.durations.copy(), Zonotope.around(centre, radii)
        fixed[self.free] -= centre[first:]
        delays = (unknowns.rows(row, row + 1) for row in range(first, len(centre)))
        states, tubes = unknowns.rows(0, n), []
        try:
            with balls.precision(128):
                for k, leg in enumerate(self.legs):
                    field = [-part if self.backward else part for part in self.system.modes[leg.mode].field]
                    integrator = Integrator(field, self.size, tolerance)
                    tubes.append(integrator.flow(states, float(fixed[k]), next(delays) if self.free[k] else None))
                    switch, states = self.switches[k], tubes[-1].end
                    if switch and switch.reset and k + 1 < len(self.legs):
                        states = states.image(switch.reset)
                gaps = Zonotope.stack([unknowns, *(tube.end for tube in tubes)]).image(self.equations())
                if not _has_root(gaps) or (self.grows and not unknowns.box()[n] > 1):
                    return False
        except EnclosureError:
            return False
        outside = away(self.system, self.tangent.excluded)
        distant = self.grows or any(tube.reaches(outside) for tube in tubes)
        return distant and all(self._allowed(k, tube, fixed[k]) for k, tube in enumerate(tubes))

    def _allowed(self, k: int, tube: Tube, least: float) -> bool:
        """Whether a leg of the solution lasts for the dwell time, keeps to its `where`, and ends in its guard."""
        system, surface, (where, guard) = self.system, self.surfaces[k], self.conditions(k)
        if surface and not (system.dwell and least >= bounds(system.dwell)[1]):
            return False
        atoms = [atom for case in where for atom in case]
        # A strict inequality fails on its own boundary, except in the instant in which a piecewise system crosses it.
        strict = {g for g, relation in atoms if relation == "<" and not system.arbitrary}
        closed = {g for g, _ in atoms} - strict
        starts_on = [g for g in closed if tied(after(self.switches[k - 1], g), self.surfaces[k - 1])]
        if not holding(guard, lambda g: balls.sign(g, tube.end.box()), surface, system.arbitrary):
            return False
        return tube.satisfies(where, starts_on, [g for g in closed if tied(g, surface)])

    def restarted(self) -> Orbit:
        """One mode's orbit from a point of middling speed: a stiff orbit magnifies errors from either extreme."""
        (rows,) = self.arcs(self.start, self.durations, 1e-14)
        rates = Tape(self.system.modes[self.legs[0].mode].field)(rows[:, 1:])
        speeds = np.log(np.abs(rates / self.scale).max(axis=1))
        if not np.ptp(speeds) > 3:
            return self
        start = rows[np.abs(speeds - (speeds.min() + speeds.max()) / 2).argmin(), 1:]
        return Orbit(self.tangent, self.claim._replace(point=written(start)), self.backward)

    def scales(self) -> bool:
        """Whether all that the legs use is the same at every scale near x*, so that one turn stands for all."""
        images = [self.system.modes[leg.mode].field for leg in self.legs]
        images += [switch.reset for switch in self.switches if switch and switch.reset]
        conditions = [condition for k in range(len(self.legs)) for condition in self.conditions(k)]
        return self.tangent.scales(images, [*conditions, within(filter(None, self.surfaces))])


def _has_root(gaps: Zonotope) -> bool:
    """Whether e − A·gaps(e) maps the cube of the unknowns e into itself, for an A that is then surely invertible."""
    count = len(gaps.centre)
    inverse = np.linalg.inv(gaps.generators[:, :count])
    if not np.isfinite(inverse).all():
        return False
    # If A were singular, some direction of e would keep its whole length, and the image could not be strictly inside.
    joint = Zonotope.stack([Zonotope.around(np.zeros(count), np.ones(count)), gaps])
    newton = arb_mat(np.hstack([np.eye(count), -inverse]).tolist())
    return all(abs(part) < 1 for part in joint.affine((newton * balls.column(joint.point())).entries(), newton).box())


def _restricted(tangent: Tangent, claim: Claim) -> Tangent:
    """The system within the subspace where the claim's tiny states are zero, if its legs keep them exactly zero.

    There a kink or a boundary that the motion runs along is gone. Those states are given a plain decay, so that they
    are zero in every periodic solution, and it is a solution of the system itself.
    """
    system, start = tangent.system, np.abs(claim.start / tangent.system.domain.scale)
    modes = {leg.mode: system.modes[leg.mode] for leg in claim.legs}
    switches = {leg.switch: system.switches[leg.switch] for leg in claim.legs if leg.switch is not None}
    images = [mode.field for mode in modes.values()] + [switch.reset or system.y for switch in switches.values()]
    zeros = dict.fromkeys(np.flatnonzero(start < 1e-9 * start.max()).tolist(), ZERO)
    while moved := [i for i in zeros if any(substitute([image[i]], zeros)[0] is not ZERO for image in images)]:
        del zeros[moved[0]]
    if not zeros:
        return tangent
    rate = number(1 / sum(leg.duration for leg in claim.legs))

    def within_subspace(image: Vector, decay: Expr) -> Vector:
        return tuple(-decay * system.y[i] if i in zeros else part for i, part in enumerate(substitute(image, zeros)))

    held_modes = dict(system.modes) | {
        name: replace(mode, field=within_subspace(mode.field, rate), where=at(mode.where, zeros))
        for name, mode in modes.items()
    }
    held_switches = tuple(
        replace(switch, guard=at(switch.guard, zeros), reset=switch.reset and within_subspace(switch.reset, ZERO))
        if index in switches
        else switch
        for index, switch in enumerate(system.switches)
    )
    return tangent.changed(held_modes, held_switches)


def confirm(tangent: Tangent, claim: Claim) -> bool:
    if tangent.system.discrete or not claim.point or not admissible(tangent.system, claim.legs):
        return False
    tangent = _restricted(tangent, claim)
    ways = (False, True) if claim.kind == "closed orbit" and claim.legs[0].switch is None else (False,)
    orbits = [Orbit(tangent, claim, backward) for backward in ways]
    orbit = min((one for one in orbits if one.finite), key=lambda one: one.miss, default=None)
    if orbit is None or not (orbit.scales() if orbit.grows else orbit.miss < 1e-3):
        return False
    return (orbit.restarted() if len(ways) > 1 else orbit).proved()
