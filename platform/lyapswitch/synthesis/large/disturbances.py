"""The search for an ultimate bound by matrix inequalities: a large invariant ellipsoid, and then ever smaller ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lyapswitch.checking.kinds.large import DisturbedCertificate
from lyapswitch.checking.session import Session
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.questions.large.disturbances import Stage, disturbances_of
from lyapswitch.core.questions.large.ellipsoids import matrices_of
from lyapswitch.core.questions.large.sectors import Sectors
from lyapswitch.core.questions.stability import Stability
from lyapswitch.synthesis.large.lmi import Inequality, Programme, Term
from lyapswitch.synthesis.large.matrices import BUDGET, REACHES, sectors_over_domain, sectors_within
from lyapswitch.synthesis.large.quadratics import Quadratics, Solution
from lyapswitch.synthesis.large.splits import decay_rate

RATE_SHARES = (0.5, 0.15, 0.04)  # of the slowest nominal mode's rate
ABSORBED = 0.8  # the share of the region's level that V must fall under
PADDING = 1.1  # of sampled sectors
MOST_STAGES, WORTH_WHILE = 8, 0.97  # and the factor by which a stage must shrink the box's sides, on average
ROOM = 30.0  # how many times larger than the last ellipsoid's matrix the next may be, in any direction


@dataclass(eq=False)
class Absorbing(Quadratics):
    """One function for all modes, which falls under `level` whatever the disturbances do."""

    level: float = ABSORBED

    def __post_init__(self) -> None:
        super().__post_init__()
        self.disturbances = {name: E.middle for name, E in disturbances_of(self.system).items()}
        self._scale = np.array([self.scalars])  # the number of one more unknown, which multiplies them
        self.scalars += 1

    @property
    def weight(self) -> float:
        fall = -math.expm1(-2 * self.rate) if self.system.discrete else 2 * self.rate
        return fall * self.level / max(1, *(E.shape[1] for E in self.disturbances.values()))

    def _bounds(self, basis: np.ndarray) -> Iterator[Inequality]:
        yield from super()._bounds(basis)
        yield self._least_scale

    @property
    def _least_scale(self) -> Inequality:
        return Inequality(np.array([[-0.5]]), [], np.ones((1, 1)), self._scale, np.ones(1))

    def _decrease(self, name: str, A: np.ndarray, basis: np.ndarray) -> Inequality:
        inequality, E = super()._decrease(name, A, basis), np.linalg.solve(basis, self.disturbances[name])
        factor = self._kept if self.system.discrete else 1 / self._speed(A)
        columns = np.pad(E * math.sqrt(2 * factor / self.weight), ((0, len(inequality.constant) - len(E)), (0, 0)))
        return inequality.plus(columns, self._scale.repeat(E.shape[1]), -1.0)

    def largest(self) -> Stage | None:
        solution = self.solve()
        return solution and self._stage(solution)

    def smallest(self, start: np.ndarray, widths: np.ndarray) -> Stage | None:
        """The least sum of the squared extents over those widths, from the ellipsoid whose Q is `start`."""
        n, basis = self.system.n, np.linalg.cholesky(start)
        identity, rows = np.eye(n), basis / widths[:, None]
        inequalities = [Inequality.of([Term(0, sign * identity / 2, identity)], c) for sign, c in ((1, 0), (-1, ROOM))]
        for name, field in self.fields.items():
            inequalities.append(self._decrease(name, np.linalg.solve(basis, field @ basis), basis))
        programme = Programme([*inequalities, self._least_scale], n, 1, self.scalars)
        if (x := programme.feasible(programme.point([identity], np.ones(self.scalars)))) is None:
            return None
        objective = np.append(-2 * (rows.T @ rows)[np.triu_indices(n)], np.zeros(self.scalars))
        for better, _ in programme.path(x, objective, 0.1, 1e-4):
            x = better
        return self._stage(self._solution(basis, *programme.unpack(x)))

    def _stage(self, solution: Solution) -> Stage:
        (matrix,), found = solution
        sectors = {name: own._replace(multipliers=own.multipliers * self._kept) for name, own in found.items()}
        return Stage(matrix, sectors, self.weight)

    @property
    def _kept(self) -> float:
        """The share of V that a step keeps, by which its inequality is scaled. For a flow, 1."""
        return math.exp(-2 * self.rate * self.system.discrete)

    def at_each_rate(self) -> Iterator[Absorbing]:
        slowest = min(decay_rate(field, self.system.discrete) for field in self.fields.values())
        slowest = -math.log1p(-min(slowest, 0.99)) if self.system.discrete else slowest
        yield from (replace(self, rate=share * slowest) for share in RATE_SHARES if slowest > 0)


def ultimate_bounds(question: Stability, session: Session) -> Iterator[DisturbedCertificate]:
    """Certificates with ever smaller boxes, all proved. Raises InputError if the theorem does not apply."""
    DisturbedCertificate.require_covered(question)
    system, wait = question.system, question.system.dwell or ZERO
    lures, serves = matrices_of(system)[0], dict.fromkeys(system.modes, 0)

    def plans(sectors: dict[str, Sectors], level: float) -> Iterator[Absorbing]:
        if all(np.isfinite(own.spreads).all() for own in sectors.values()):
            yield from Absorbing(system, serves, wait, sectors, level=level).at_each_rate()

    def proved(found: DisturbedCertificate) -> bool:
        return not session.prove("the ultimate bound", found.family, found.obligations(), BUDGET)

    def first() -> DisturbedCertificate | None:
        shape, nonlinear = np.diag(system.domain.scale**-2.0), any(lure.channels for lure in lures.values())
        narrowing = (sectors_within(system, lures, shape, share, PADDING) for share in REACHES)
        whole = question.whole_domain or not nonlinear
        for sectors in [sectors_over_domain(system, lures, PADDING)] if whole else narrowing:
            session.say("solving matrix inequalities for an absorbing set")
            for plan in plans(sectors, ABSORBED):
                stage = plan.largest()
                if stage and proved(found := DisturbedCertificate(question, wait, 1 - 1e-6, (stage,))):
                    return found
        return None

    best = first()
    while best and len(best.stages) < MOST_STAGES:
        yield (last := best)
        session.say("narrowing the ultimate bound")
        matrix, widths, best = last.stages[-1].matrix / last.limits[-1], np.abs(last.boxes[-1]).max(axis=0), None
        for plan in plans(sectors_within(system, lures, matrix, 1.01, PADDING), 1.0):
            if plan.cheap and (stage := plan.smallest(np.linalg.inv(matrix), widths)):
                found = replace(last, stages=(*last.stages, stage))
                if np.mean(np.abs(found.boxes[-1]).max(axis=0) / widths) < WORTH_WHILE and proved(found):
                    best = found
                    break
    yield from filter(None, [best])
