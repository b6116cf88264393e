"""Polynomials whose sublevel set V ≤ 0 absorbs every motion, by linear programming.

Such a V need only decrease where it is positive. That is not linear in its weights, but for a fixed λ > 0 this is, and
implies it: dV/dt + λV < 0 along each flow, and V⁺ − γV < 0 at each move, for a γ between 0 and 1. If also
V ≥ target − u, the set lies where the target is at most u. The least u is found for each λ of a line search.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.functions.polynomial import Polynomial
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.proof.assignment import Flow, FunctionAssignment, Move, Site
from lyapswitch.core.proof.conditions import Condition, Term
from lyapswitch.core.proof.family import Family
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.synthesis.learners.features import monomial_powers
from lyapswitch.synthesis.learners.learner import SolverError
from lyapswitch.synthesis.learners.linear_programme import minimise
from lyapswitch.synthesis.learners.sampling import Sampler

MARGIN = 2e-3  # as a share of the target's range
LARGEST_WEIGHT = 1e4
SLOWEST, FASTEST, STRIDE = -4.0, 0.0, 0.8  # log₁₀ of λ, over the speed at which motions cross the box
ATTACKERS, MOST_ATTACKS = 24, 8
RESET_FACTORS = (1.0, 0.85)
Target = Callable[[np.ndarray], np.ndarray]


class Rates(NamedTuple):
    """log₁₀ of λ over the speed of the motion, and γ at a reset."""

    exponent: float
    reset: float


class Fit(NamedTuple):
    cost: float
    weights: np.ndarray
    rates: Rates


class _Samples:
    """The monomials' shares of the terms of one site, flow or move, at points where it is allowed."""

    def __init__(
        self, part: Site | Flow | Move, monomials: Callable[[Term], Tape], samplers: Sequence[Sampler] = ()
    ) -> None:
        self.part, self.samplers = part, samplers
        ahead = part.rate if isinstance(part, Flow) else part.landing if isinstance(part, Move) else part.present
        self.tapes = [(term.function, monomials(term)) for term in (ahead, part.present)]

    def rows(self, points: np.ndarray, count: int) -> list[np.ndarray]:
        """For the term that looks ahead and for V at the present state: a column for each weight of each function."""
        matrices = []
        for function, tape in self.tapes:
            matrix = np.zeros((len(points), count, len(tape.outputs)))
            matrix[:, function] = np.nan_to_num(tape(points), posinf=0, neginf=0)
            matrices.append(matrix.reshape(len(points), count * len(tape.outputs)))
        return matrices


class AbsorbingLearner:
    """Fits a polynomial of that degree for each function of the assignment, on the set `where`."""

    def __init__(self, assignment: FunctionAssignment, where: ClosedSet, degree: int, random: np.random.Generator):
        system = self.system = assignment.system
        self.assignment, self.where, self.random = assignment, where, random
        box = where.box(system)[:, : system.n]
        waits = range(3 if assignment.clocked else 1)
        powers = [[*p, wait, 0] for d in range(degree + 1) for p in monomial_powers(system.n, d) for wait in waits]
        basis = np.diag(1 / np.abs(box).max(axis=0))
        self.shape = Polynomial(basis, np.array(powers), 0 * basis, np.zeros(len(powers)))
        self.count = min(3000, 300 + 25 * len(powers))
        parts: list[Site | Flow | Move] = [*assignment.sites, *assignment.flows, *assignment.moves]
        self._samples = [
            _Samples(part, self._monomials, [Sampler(system, own, random) for own in where.cases(part.allowed)])
            for part in parts
        ]
        self._middle = box.mean(axis=0) if (box[0] > 0).any() or (box[1] < 0).any() else 0.0
        self._rows = [self._drawn(samples) for samples in self._samples]
        fields = [Tape(f.rate.direction[: system.n]) for f in assignment.flows if f.rate.direction]
        points = Sampler(system, where, random).draw(200)
        speeds = [np.nanmean(np.abs(field(points) / (box[1] - box[0])), axis=0).max() for field in fields]
        self.speed = 2 * np.nanmax([*speeds, 1e-300]) if speeds else 0.9
        self.work = 0  # about the milliseconds that its programmes have taken, but the same in every run
        self._binding: list[tuple[int, int]] = []  # the last fit's tightest rows, by block

    def _monomials(self, term: Term) -> Tape:
        monomials = self.shape.monomials(term.point)
        rates = {x.data: rate for x, rate in zip(term.point, term.direction or (), strict=False) if x.free}
        return Tape(derivative(monomials, rates) if term.direction else monomials)

    def _drawn(self, samples: _Samples) -> list[np.ndarray]:
        """Half are uniform, and half are drawn in towards the middle by up to a hundred times."""
        parts = [np.zeros((0, self.system.width))]
        for sampler in samples.samplers:
            points = sampler.draw(self.count)
            inward = points[::2, : self.system.n]
            inward += (self._middle - inward) * (1 - 0.01 ** self.random.random((len(inward), 1)))
            points, inside = sampler.settle(points)
            parts.append(points[inside])
        return [points := np.vstack(parts), *samples.rows(points, self.assignment.count)]

    def _keep(self, index: int, points: np.ndarray) -> None:
        more = [points, *self._samples[index].rows(points, self.assignment.count)]
        self._rows[index] = list(map(np.vstack, zip(self._rows[index], more, strict=True)))

    def learn(self, points: np.ndarray) -> None:
        """Take in counterexamples, for each flow and move that is allowed there."""
        for index, samples in enumerate(self._samples):
            for sampler in samples.samplers:
                settled, inside = sampler.settle(points[:40].copy())
                self._keep(index, settled[inside])

    def _terms(self, part: Flow | Move, rates: Rates) -> tuple[float, float, float]:
        """(a, b, m) for the row a · ahead + b · V + m ≤ 0."""
        share = 10.0**rates.exponent
        if isinstance(part, Flow):
            return 1 / (share * self.speed), 1.0, MARGIN
        if self.system.discrete:
            return 1 / (share * self.speed), 1 - 1 / (share * self.speed), MARGIN
        if part.images and rates.reset < 1:
            return 1.0, -rates.reset, MARGIN * (1 - rates.reset)
        return 1 / share, -1 / share, MARGIN / 4

    def _attack(self, fit: Fit) -> bool:
        """Climb from the tightest rows, and keep the points that lose most of their margin. Says if there were any."""
        found = False
        for index, samples in enumerate(self._samples):
            if isinstance(samples.part, Site):
                continue
            a, b, margin = self._terms(samples.part, fit.rates)

            def excess(points: np.ndarray, samples: _Samples = samples, a: float = a, b: float = b) -> np.ndarray:
                ahead, present = samples.rows(points, self.assignment.count)
                return a * (ahead @ fit.weights) + b * (present @ fit.weights)

            points, ahead, present = self._rows[index]
            tightest = points[np.argsort(-(a * (ahead @ fit.weights) + b * (present @ fit.weights)))[:ATTACKERS]]
            for sampler in samples.samplers:
                starts, inside = sampler.settle(tightest.copy())
                worst, values = sampler.climb(excess, starts[inside], ATTACKERS, 3 + 2 * self.system.n)
                if (values > -margin / 4).any():
                    self._keep(index, worst[values > -margin])
                    found = True
        return found

    def robust_fit(self, target: Target, rates: Rates, high: np.ndarray | None, ceiling: float = np.inf) -> Fit | None:
        """A fit that withstands attacks, unless its cost passes the ceiling first."""
        for _ in range(MOST_ATTACKS):
            if (fit := self._fit(target, rates, high)) is None or fit.cost >= ceiling:
                return None
            if not self._attack(fit):
                return fit
        return None

    def values_on(self, conditions: Sequence[Condition]) -> np.ndarray:
        """Rows of V at samples of the conditions' sets."""
        rows = [np.zeros((0, len(self.shape.weights) * self.assignment.count))]
        for condition in conditions:
            points = Sampler(self.system, condition.where, self.random).draw(self.count // 4)
            site = _Samples(Site(condition.mode, ALWAYS, condition.present), self._monomials)
            rows.append(site.rows(points, self.assignment.count)[1])
        return np.vstack(rows)

    def _fit(self, target: Target, rates: Rates, high: np.ndarray | None) -> Fit | None:
        """The least u. With rows `high`, on which V must be at least 1, it is V's mean that counts too."""
        blocks, limits, means = [], [], []
        for samples, (points, ahead, present) in zip(self._samples, self._rows, strict=True):
            part, slack = samples.part, np.zeros((len(points), 1))
            if isinstance(part, Site):
                blocks.append(np.hstack([-present, slack - 1]))
                limits.append(-target(points))
                means.append(present)
                continue
            a, b, margin = self._terms(part, rates)
            blocks.append(np.hstack([a * ahead + b * present, slack]))
            limits.append(np.full(len(points), -margin))
        cost = np.append(np.zeros(blocks[0].shape[1] - 1), 1.0)
        if high is not None:
            blocks.append(np.hstack([-high, np.zeros((len(high), 1))]))
            limits.append(np.full(len(high), -1.0))
            cost[:-1] = np.vstack(means).mean(axis=0) / 2
        matrix = np.vstack(blocks)
        self.work += 3 + len(cost) ** 2 // 60
        starts = np.cumsum([0, *map(len, blocks)])
        spread = np.arange(0, len(matrix), 1 + len(matrix) // (2 * len(cost)))
        first = np.union1d(spread, [starts[block] + row for block, row in self._binding]).astype(int)
        try:
            found = minimise(cost, matrix, np.concatenate(limits), LARGEST_WEIGHT, first)
        except SolverError:  # at an extreme λ; the line search has others
            return None
        if found is None:
            return None
        solution, binding = found
        owners = np.searchsorted(starts, binding, side="right") - 1
        self._binding = list(zip(owners, binding - starts[owners], strict=True))
        return Fit(float(cost @ solution), solution[:-1], rates)

    def best_fit(self, target: Target, near: Rates | None = None, high: np.ndarray | None = None) -> Fit | None:
        """The fit of least cost, over all rates or over those next to `near`."""
        resets = RESET_FACTORS if any(m.images for m in self.assignment.moves) and not self.system.discrete else (1.0,)
        best: Fit | None = None

        def improves(rates: Rates) -> bool:
            nonlocal best
            fit = self.robust_fit(target, rates, high, best.cost - MARGIN / 2 if best else np.inf)
            best = fit or best
            return fit is not None

        for reset in () if near and improves(near) else resets:
            misses = 0
            for exponent in np.arange(FASTEST, SLOWEST - 0.1, -STRIDE):
                misses = 0 if improves(Rates(float(exponent), reset)) or not best else misses + 1
                if misses > 1 and best and best.rates.reset == reset and best.cost < 0:
                    break
        for stride in (-STRIDE / 2, STRIDE / 2, -STRIDE / 4, STRIDE / 4):
            while best and SLOWEST - 1 <= (exponent := best.rates.exponent + stride) <= FASTEST:
                if not improves(best.rates._replace(exponent=exponent)):
                    break
        return best

    def family(self, fit: Fit) -> Family:
        parts = fit.weights.reshape(self.assignment.count, -1)
        return Family(self.assignment, [replace(self.shape, weights=weights) for weights in parts])
