"""Lower bounds on the growth rate: from a cycle of switches, or from instability once that rate is taken out."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from flint import arb_mat, ctx

from lyapswitch.core.expressions.formulas import ALWAYS, Formula, at
from lyapswitch.core.expressions.graph import Expr, Vector, number, substitute, total
from lyapswitch.core.model.system import Stay
from lyapswitch.core.questions.growth_rate import GrowthRate
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.rates.matrices import Matrix, above, ball, balls, identity, linear_part
from lyapswitch.falsification.confirm.tangent import Tangent

SQUARINGS = 48


class Phase(NamedTuple):
    """The switch of that index, if there is one, and then `duration` (a time, or steps) in `mode`.

    Meanwhile each parameter with a range is that share of the way from its low end to its high one.
    """

    switch: int | None
    mode: str
    duration: float
    shares: tuple[float, ...] = ()


class Linearised:
    """The modes and switches that are allowed all round the equilibrium, with their matrices there."""

    def __init__(self, question: GrowthRate) -> None:
        self.system, self._question = question.system, question
        self._matrix = functools.cache(self._first_order)

    @functools.cached_property
    def _tangent(self) -> Tangent:
        return Tangent(self._question.stability, True)

    def _first_order(self, image: Vector, allowed: Formula, shares: tuple[float, ...]) -> Matrix | None:
        ranges = zip(self.system.parameters.values(), shares, strict=True)
        values = {self.system.n + k: low + (high - low) * number(s) for k, ((low, high), s) in enumerate(ranges)}
        if allowed != ALWAYS:
            allowed = at(allowed, values)
            signed = any(atom.expr.free >> self.system.n for case in allowed for atom in case)
            if signed or not self._tangent.all_round(allowed):
                return None
        image = tuple(substitute(image, values))
        if any(part.free >> self.system.n for part in image):
            return None  # it reads a `sign`, whose value is not ours to choose
        rows = linear_part(self.system, image) or self._tangent.matrix(image)
        return None if rows is None else tuple(map(tuple, rows))

    def field(self, mode: str, shares: tuple[float, ...]) -> Matrix | None:
        return self._matrix(self.system.modes[mode].field, self.system.modes[mode].where, shares)

    def reset(self, index: int | None, shares: tuple[float, ...]) -> Matrix | None:
        if index is None:
            return self._matrix(self.system.y, ALWAYS, shares)
        switch = self.system.switches[index]
        return self._matrix(switch.reset or self.system.y, switch.guard, shares)

    def stay(self, mode: str) -> Stay:
        """The limits that a cycle keeps. Stays that each last for an average dwell time obey it, for any burst."""
        return Stay(self.system.average.time, None) if self.system.average else self.system.stay(mode)

    def length(self, phase: Phase) -> Expr:
        """How long the phase lasts. A stay whose length is fixed has that length, which may be no double."""
        least, most = self.stay(phase.mode)
        return least if least is most and not self.system.discrete else number(phase.duration)

    def admissible(self, phases: Sequence[Phase]) -> bool:
        """Whether the phases make a closed walk over the switches, and each stay keeps to its dwell times."""
        system = self.system
        for before, phase in zip([*phases[-1:], *phases], phases, strict=False):
            if not 0 < phase.duration < math.inf or (system.discrete and phase.duration % 1):
                return False
            switch = None if phase.switch is None else system.switches[phase.switch]
            ends = (switch.source, switch.target) if switch else (phase.mode, phase.mode)
            if ends != (before.mode, phase.mode) or not all(0 <= share <= 1 for share in phase.shares):
                return False
        starts = [k for k, phase in enumerate(phases) if phase.switch is not None]
        if not starts:
            return bool(phases) and self.stay(phases[0].mode).most is None
        twice = [*phases, *phases]
        for start, stop in zip(starts, [*starts[1:], starts[0] + len(phases)], strict=True):
            length = total(self.length(phase) for phase in twice[start:stop])
            least, most = self.stay(phases[start].mode)
            if not (_in_order(least, length) and (most is None or _in_order(length, most))):
                return False
        return True

    def growth(self, phases: Sequence[Phase]) -> float:
        """At most the cycle's growth rate, by ρ(P)ᵏ ≥ |trace Pᵏ|/n. It is 0, or −∞, if nothing is shown."""
        system, best = self.system, -math.inf
        with ctx.workprec(4096 if system.n <= 12 else 320):
            product = self._turn(phases) if self.admissible(phases) else arb_mat(system.n, system.n)
            time = ball(total(map(self.length, phases)))
            for k in range(SQUARINGS):
                exponent = (abs(product.trace()).lower() / system.n).log() / (time * 2**k)
                bound = 0.0 - above(-(exponent.exp() if system.discrete else exponent))
                best, product = bound if bound > best else best, product * product
        return max(best, 0.0) if system.discrete else best

    def _turn(self, phases: Sequence[Phase]) -> arb_mat:
        """The product over one turn, or zero if a phase is not allowed all round the equilibrium."""
        product, enclosed = identity(self.system.n), functools.cache(balls)
        for phase in phases:
            field, reset = self.field(phase.mode, phase.shares), self.reset(phase.switch, phase.shares)
            if field is None or reset is None:
                return product * 0
            if self.system.discrete:
                stay = enclosed(field) ** int(phase.duration)
            else:
                stay = (enclosed(field) * ball(self.length(phase))).exp()
            product = stay * enclosed(reset) * product
        return product


def is_conic(question: GrowthRate) -> bool:
    """Whether every positive multiple of a motion is a motion too, and there are no ranges and no `sign`."""
    system = question.system
    return not system.ranges and Tangent(question.stability, True).scales([system.motions], system.formulas)


def slowed(question: GrowthRate, rate: float) -> Problem:
    """The problem whose motions are those of a conic system, with the growth at that rate divided out.

    If its equilibrium is unstable, the growth rate is at least `rate`. It is regional, so nothing else refutes it.
    """
    system, size = question.system, number(rate)

    def field(parts: Vector) -> Vector:
        return tuple(f / size if system.discrete else f - size * y for f, y in zip(parts, system.y, strict=True))

    modes = {name: replace(mode, field=field(mode.field)) for name, mode in system.modes.items()}
    return Problem(replace(question.stability, system=replace(system, modes=modes), regional=True))


def _in_order(low: Expr, high: Expr) -> bool:
    return bool(ball(high - low) >= 0)
