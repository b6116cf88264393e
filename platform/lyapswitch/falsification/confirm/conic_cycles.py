"""Growth that depends on the direction of the state: cycles and rays of the tangent system."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from flint import arb, arb_mat

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import ALWAYS, Atom
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.falsification.confirm import balls
from lyapswitch.falsification.confirm.boundaries import after, holding, surface_met, tied
from lyapswitch.falsification.confirm.tangent import Tangent, enabled, times
from lyapswitch.falsification.confirm.witness_data import Claim, admissible, switch_of

PIECES = 4000  # of time, in the check that one leg keeps to its mode's `where`


def confirm_conic_cycle(tangent: Tangent, claim: Claim) -> bool:
    """Enclose a direction that one turn of the tangent system stretches by λ > 1, and check each leg along it.

    Each condition holds strictly or on a surface crossed at an angle, so terms of higher order change nothing.
    """
    legs = claim.legs
    if not claim.point or not admissible(tangent.system, legs):
        return False
    if any(leg.mode not in tangent.fields or leg.switch not in (None, *tangent.resets) for leg in legs):
        return False
    with balls.precision():
        return _Cycle(tangent, claim).confirmed()


class _Cycle:
    """The unknowns are the direction, λ, and the duration of each leg that ends on a surface."""

    def __init__(self, tangent: Tangent, claim: Claim) -> None:
        self.tangent, self.system, self.legs = tangent, tangent.system, claim.legs
        self.fields = [balls.matrix(tangent.fields[leg.mode]) for leg in self.legs]
        self.units = arb_mat(np.diag(self.system.domain.scale).tolist())
        self.per_unit = self.units.inv()
        self.switches = [switch_of(self.system, leg) for leg in self.legs]
        unmoved = balls.identity(self.system.n)
        self.resets = [unmoved if leg.switch is None else balls.matrix(tangent.resets[leg.switch]) for leg in self.legs]
        self.start = np.array(claim.start)
        self.surfaces: list[Expr | None] = []
        y = balls.column(claim.start)
        for k, (leg, switch) in enumerate(zip(self.legs, self.switches, strict=True)):
            y = self._stay(k, leg.duration) * y
            end = list(map(float, y.entries()))
            met = surface_met(self.system, switch, end, self.tangent.form) if leg.surface and switch else None
            self.surfaces.append(met)
            y = self.resets[k] * y
        self.growth = float(np.linalg.norm(list(map(float, y.entries()))) / np.linalg.norm(self.start))

    def _durations(self, unknowns: Sequence[Any]) -> list[Any]:
        free = iter(unknowns[self.system.n + 1 :])
        return [next(free) if met else leg.duration for leg, met in zip(self.legs, self.surfaces, strict=True)]

    def _stay(self, k: int, time: Any) -> arb_mat:
        if self.system.discrete:
            return self.fields[k] ** int(time)
        balanced = self.per_unit * self.fields[k] * self.units  # the exponential's error grows with the largest entry
        return self.units * (balanced * time).exp() * self.per_unit

    def _equations(self, unknowns: list[arb]) -> tuple[list[arb], arb_mat]:
        n, count = self.system.n, len(unknowns)
        unit = [arb_mat([row]) for row in balls.identity(count).tolist()]
        start, chosen = balls.column(unknowns[:n]), arb_mat(balls.identity(count).tolist()[:n])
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
        along = arb_mat([(self.start / (self.start @ self.start)).tolist()])
        values += [*(y - start * unknowns[n]).entries(), (along * start)[0, 0] - 1]
        rows += (slopes - chosen * unknowns[n] - start * unit[n]).tolist() + (along * chosen).tolist()
        return values, arb_mat(rows)

    def confirmed(self) -> bool:
        system, n = self.system, self.system.n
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
            if not holding(guard, partial(self._sign, y=end), surface, system.arbitrary):
                return False
            if not self._keeps_to_mode(k, y, time):
                return False
            y = self.resets[k] * end
        return True

    def _sign(self, expr: Expr, y: arb_mat) -> int:
        return balls.sign(self.tangent.form(expr), y.entries())

    def _rate(self, k: int, expr: Expr, y: arb_mat) -> int:
        velocity = times(self.tangent.fields[self.legs[k].mode], self.system.y)
        return balls.sign(derivative([self.tangent.form(expr)], dict(enumerate(velocity)))[0], y.entries())

    def _keeps_to_mode(self, k: int, start: arb_mat, time: Any) -> bool:
        where = self.tangent.near(self.system.modes[self.legs[k].mode].where)
        if where == ALWAYS:
            return True
        if self.system.discrete:
            points = (self._stay(k, step) * start for step in range(int(time)))
            return all(holding(where, partial(self._sign, y=y)) for y in points)

        def sure(atom: Atom, y: arb_mat, first: bool, last: bool) -> bool:
            g = atom.expr
            if atom.relation == "==":
                return False
            if self._sign(g, y) < 0:
                return True
            if atom.relation == "<" and not self.system.arbitrary:
                return False
            entering = first and tied(after(self.switches[k - 1], g), self.surfaces[k - 1]) and self._rate(k, g, y) < 0
            return entering or (last and tied(g, self.surfaces[k]) and self._rate(k, g, y) > 0)

        pending = [(0.0, 1.0)]
        for _ in range(PIECES):
            if not pending:
                return True
            low, high = pending.pop()
            middle, spread = (low + high) / 2, arb(0, (high - low) / 2)
            y = self._stay(k, spread * time) * (self._stay(k, arb(middle) * time) * start)
            if not any(all(sure(atom, y, low == 0, high == 1) for atom in case) for case in where):
                if high - low < 1e-7:
                    return False
                pending += [(low, middle), (middle, high)]
        return False
