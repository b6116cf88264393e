"""Growth that depends on the direction of the state: cycles and rays of the tangent system."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import ALWAYS, Atom
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.falsification import escape, exploration, sliding
from lyapswitch.falsification.boundaries import after, holding, surface_met, tied
from lyapswitch.falsification.claim import Claim, Effort, Leg, lawful, switch_of, written
from lyapswitch.falsification.products import Products
from lyapswitch.falsification.tangent import Tangent, enabled, floats, times
from lyapswitch.simulation.charts import Atlas
from lyapswitch.simulation.trajectory import End

if TYPE_CHECKING:
    from flint import arb, arb_mat

PIECES = 4000  # of time, in the check that one leg keeps to its mode's `where`


def conic(tangent: Tangent, effort: Effort) -> Iterator[Claim]:
    """Eigenvectors inside a mode's cone, and whatever grows in runs of the tangent system."""
    system, (limit_system, indices) = tangent.system, tangent.limit_system
    for name in [name for name in limit_system.modes if name in tangent.fields and name not in tangent.free_modes]:
        values, vectors = np.linalg.eig(floats(tangent.fields[name]))
        for value, vector in zip(values, vectors.T.real, strict=True):
            if not value.imag and value.real > system.discrete:
                leg = Leg(name, 1.0 if system.discrete else float(0.1 / np.abs(values).max()))
                yield from (Claim("conic cycle", (leg,), written(sign * vector)) for sign in (1, -1))
    kinked = limit_system.modes.keys() - tangent.fields.keys()
    if not kinked and (system.dwell is None or all(condition == ALWAYS for condition in limit_system.formulas)):
        return
    starts = effort.random.standard_normal((8 * effort.scale, system.n)) * system.domain.scale
    suspects = []
    for run, end in exploration.explore(Atlas(limit_system), starts, effort):
        yield from escape.cycles(tangent, run, indices)
        size = np.abs(run.y / system.domain.scale).max()
        if end in (End.LEFT_DOMAIN, End.LIMIT) and size > 0:
            yield from sliding.proposals("sliding ray", run, indices, run.y / size)
            if size > 2:
                suspects.append((size, run.mode, run.y / size))
    for _, mode, y in sorted(suspects, key=lambda suspect: -suspect[0])[: max(effort.scale // 2, bool(kinked))]:
        yield from escape.settled(tangent, mode, y)
        if effort.scale > 1 and escape.observed(tangent, mode, y):
            yield Claim("escape", (Leg(mode),), written(y))


def confirm_conic_cycle(tangent: Tangent, claim: Claim) -> bool:
    """Enclose a direction that one turn of the tangent system stretches by λ > 1, and check each leg along it.

    Each condition holds strictly or on a surface crossed at an angle, so terms of higher order change nothing.
    """
    from lyapswitch.falsification import balls

    legs = claim.legs
    if not claim.point or not lawful(tangent.system, legs):
        return False
    if any(leg.mode not in tangent.fields or leg.switch not in (None, *tangent.resets) for leg in legs):
        return False
    with balls.precision():
        return _Cycle(tangent, claim).confirmed()


class _Cycle:
    """The unknowns are the direction, λ, and the duration of each leg that ends on a surface."""

    def __init__(self, tangent: Tangent, claim: Claim) -> None:
        from lyapswitch.falsification import balls

        self.balls, self.tangent, self.system, self.legs = balls, tangent, tangent.system, claim.legs
        self.fields = [balls.matrix(tangent.fields[leg.mode]) for leg in self.legs]
        self.switches = [switch_of(self.system, leg) for leg in self.legs]
        still = balls.identity(self.system.n)
        self.resets = [still if leg.switch is None else balls.matrix(tangent.resets[leg.switch]) for leg in self.legs]
        self.start, products = np.array(claim.start), Products(tangent)
        self.surfaces: list[Expr | None] = []
        y = self.start
        for leg, switch in zip(self.legs, self.switches, strict=True):
            y = products.turn((leg._replace(switch=None),)) @ y
            met = surface_met(self.system, switch, y.tolist(), self.tangent.form) if leg.surface and switch else None
            self.surfaces.append(met)
            y = products.reset(leg.switch) @ y
        self.growth = float(np.linalg.norm(y) / np.linalg.norm(self.start))

    def _durations(self, unknowns: Sequence[Any]) -> list[Any]:
        free = iter(unknowns[self.system.n + 1 :])
        return [next(free) if met else leg.duration for leg, met in zip(self.legs, self.surfaces, strict=True)]

    def _stay(self, k: int, time: Any) -> arb_mat:
        return self.fields[k] ** int(time) if self.system.discrete else (self.fields[k] * time).exp()

    def _equations(self, unknowns: list[arb]) -> tuple[list[arb], arb_mat]:
        balls, n, count = self.balls, self.system.n, len(unknowns)
        unit = [balls.arb_mat([row]) for row in balls.identity(count).tolist()]
        start, chosen = balls.column(unknowns[:n]), balls.arb_mat(balls.identity(count).tolist()[:n])
        y, slopes = start, chosen
        values: list[arb] = []
        rows: list[list[arb]] = []
        for k, time in enumerate(self._durations(unknowns)):
            stay = self._stay(k, time)
            y, slopes = stay * y, stay * slopes
            if surface := self.surfaces[k]:
                slopes = slopes + self.fields[k] * y * unit[n + 1 + len(values)]
                gap, gradient = balls.linearised([self.tangent.form(surface)], y.entries())
                values, rows = values + gap, rows + (gradient * slopes).tolist()
            y, slopes = self.resets[k] * y, self.resets[k] * slopes
        along = balls.arb_mat([(self.start / (self.start @ self.start)).tolist()])
        values += [*(y - start * unknowns[n]).entries(), (along * start)[0, 0] - 1]
        rows += (slopes - chosen * unknowns[n] - start * unit[n]).tolist() + (along * chosen).tolist()
        return values, balls.arb_mat(rows)

    def confirmed(self) -> bool:
        balls, system, n = self.balls, self.system, self.system.n
        guess = [leg.duration for leg, met in zip(self.legs, self.surfaces, strict=True) if met]
        found = balls.root(self._equations, [*self.start.tolist(), self.growth, *guess])
        if found is None or not found[n] > 1:
            return False
        y = balls.column(found[:n])
        for k, time in enumerate(self._durations(found)):
            switch, surface = self.switches[k], self.surfaces[k]
            end = self._stay(k, time) * y
            if surface and not (system.dwell and time > balls.value(system.dwell) and self._rate(k, surface, end)):
                return False
            guard = enabled(system, switch) if switch else ALWAYS
            if not holding(guard, lambda g, end=end: self._sign(g, end), surface, system.arbitrary):  # type: ignore[misc]
                return False
            if not self._keeps_to_mode(k, y, time):
                return False
            y = self.resets[k] * end
        return True

    def _sign(self, expr: Expr, y: arb_mat) -> int:
        return self.balls.sign(self.tangent.form(expr), y.entries())

    def _rate(self, k: int, expr: Expr, y: arb_mat) -> int:
        velocity = times(self.tangent.fields[self.legs[k].mode], self.system.y)
        return self.balls.sign(derivative([self.tangent.form(expr)], dict(enumerate(velocity)))[0], y.entries())

    def _keeps_to_mode(self, k: int, start: arb_mat, time: Any) -> bool:
        where = self.tangent.near(self.system.modes[self.legs[k].mode].where)
        if where == ALWAYS or self.system.discrete:
            points = () if where == ALWAYS else (self._stay(k, step) * start for step in range(int(time)))
            return all(holding(where, lambda g, y=y: self._sign(g, y)) for y in points)  # type: ignore[misc]

        def sure(atom: Atom, y: arb_mat, first: bool, last: bool) -> bool:
            g = atom.expr
            if atom.relation == "==" or self._sign(g, y) < 0:
                return atom.relation != "=="
            if atom.relation == "<" and not self.system.arbitrary:
                return False
            entering = first and tied(after(self.switches[k - 1], g), self.surfaces[k - 1]) and self._rate(k, g, y) < 0
            return entering or (last and tied(g, self.surfaces[k]) and self._rate(k, g, y) > 0)

        pending = [(0.0, 1.0)]
        for _ in range(PIECES):
            if not pending:
                return True
            low, high = pending.pop()
            middle, spread = (low + high) / 2, self.balls.arb(0, (high - low) / 2)
            y = self._stay(k, spread * time) * (self._stay(k, self.balls.arb(middle) * time) * start)
            if not any(all(sure(atom, y, low == 0, high == 1) for atom in case) for case in where):
                if high - low < 1e-7:
                    return False
                pending += [(low, middle), (middle, high)]
        return False
