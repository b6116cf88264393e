"""Polynomials whose sublevel set V ≤ 0 absorbs every motion, by linear programming.

Such a V need only decrease where it is positive. That is not linear in its weights, but for a fixed λ > 0 this is, and
implies it: dV/dt + λV < 0 along each flow, and V⁺ − γV < 0 at each move, for a γ between 0 and 1. If also
V ≥ target − u, the set lies where the target is at most u. The least u is found for each λ of a line search.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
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
from lyapswitch.synthesis.learners.sampling import Sampler
from lyapswitch.synthesis.learners.simplex import Programme

MARGIN = 2e-3  # as a share of the target's range
LARGEST_WEIGHT = 1e4
SLOWEST, FASTEST, STRIDE = -4.0, 0.0, 0.8  # log₁₀ of λ, over the speed at which motions cross the box
ATTACKERS, MOST_ATTACKS = 24, 12
SPARE = 1.3  # times the worst violation found, which is taken off V
CLOSE_ENOUGH = 0.01  # to the least cost
STEEPNESS = 2e-3  # the price of V's mean, without which its weights grow until the margin is lost beside them
MOST_ATTACKED = 4  # flows and moves at a time
MANY_PARTS = 8  # past which they share the samples of so many
RESET_FACTORS = (1.0, 0.85)

type Target = Callable[[np.ndarray], np.ndarray]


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

    def values(self, weights: np.ndarray, a: float, b: float, points: np.ndarray) -> np.ndarray:
        """a · the term that looks ahead + b · V, for a row of weights for each function."""
        ahead, present = (tape(points) @ weights[function] for function, tape in self.tapes)
        return a * ahead + b * present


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
        sites = {(site.allowed, site.present): site for site in assignment.sites}.values()
        parts: list[Site | Flow | Move] = [*sites, *assignment.flows, *assignment.moves]
        self.count = int(min(3000, 300 + 25 * len(powers)) * min(1, MANY_PARTS * assignment.count / len(parts)))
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
        self.work = 0.0  # about the milliseconds that it has taken, but the same in every run
        self.most_work = np.inf  # past which its line search ends
        self._constants = np.tile(~self.shape.powers.any(axis=1), assignment.count)
        self._last = np.zeros(len(powers) * assignment.count)  # the weights of the last fit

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
        points = np.vstack(parts)
        return [points, *samples.rows(points, self.assignment.count)]

    def _keep(self, index: int, points: np.ndarray) -> None:
        more = [points, *self._samples[index].rows(points, self.assignment.count)]
        self._rows[index] = list(map(np.vstack, zip(self._rows[index], more, strict=True)))

    def learn(self, points: np.ndarray) -> None:
        """Take in counterexamples, for each flow and move that is allowed there."""
        for index, samples in enumerate(self._samples):
            for sampler in samples.samplers:
                settled, inside = sampler.settle(points[:40])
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

    def _falling(self, index: int, rates: Rates, first: int = 0) -> tuple[np.ndarray, float]:
        """A flow's or a move's rows from that one on, and the margin by which they must be negative."""
        part, (_, ahead, present) = self._samples[index].part, self._rows[index]
        assert not isinstance(part, Site)
        a, b, margin = self._terms(part, rates)
        return a * ahead[first:] + b * present[first:], margin

    def _attack(self, fit: Fit, programme: Programme) -> float:
        """Climb from the tightest rows, and add the points that lose most of their margin.

        Returns the constant to take off V, so that they would keep it; infinite if no constant would do.
        """
        tight, shift = [], 0.0
        for index, (samples, (points, ahead, present)) in enumerate(zip(self._samples, self._rows, strict=True)):
            if not isinstance(samples.part, Site) and len(points):
                a, b, margin = self._terms(samples.part, fit.rates)
                values = a * (ahead @ fit.weights) + b * (present @ fit.weights)
                order = np.argsort(-values)[:ATTACKERS]
                tight.append((-values[order[:4]].mean() / margin, index, points[order], (a, b, margin)))
        for _, index, tightest, (a, b, margin) in sorted(tight)[: MOST_ATTACKED * self.assignment.count]:
            samples, known = self._samples[index], len(self._rows[index][0])
            slope = b if isinstance(samples.part, Flow) else a + b  # of a row, by V's constant
            excess = partial(samples.values, fit.weights.reshape(self.assignment.count, -1), a, b)
            for sampler in samples.samplers:
                self.work += (3 + 2 * self.system.n) * (0.15 + len(fit.weights) / 300)
                starts, inside = sampler.settle(tightest)
                worst, values = sampler.climb(excess, starts[inside], ATTACKERS, 3 + 2 * self.system.n)
                if (values > -margin / 4).any():
                    self._keep(index, worst[values > -margin])
                    shift = max(shift, (values.max() + margin) / slope if slope > 0 else np.inf)
            if len(rows := self._falling(index, fit.rates, known)[0]):
                programme.add(np.pad(rows, ((0, 0), (0, 1))), -margin, slice(None))
        return shift

    def robust_fit(self, target: Target, rates: Rates, high: np.ndarray | None, ceiling: float = np.inf) -> Fit | None:
        """The least u that withstands attacks, unless the cost passes the ceiling first.

        With rows `high`, on which V must be at least 1, V's mean counts as much as u.
        """
        cost, programme = self._programme(target, rates, high)
        self.work += 1 + sum(ahead.size for _, ahead, _ in self._rows) / 5e4
        best = None
        for _ in range(MOST_ATTACKS):
            try:
                solution = programme.solve()
            except SolverError:  # at an extreme λ; the line search has others
                break
            finally:
                self.work, programme.work = self.work + 0.3 + programme.work / 3e6, 0
            if solution is None or (least := float(cost @ solution)) >= ceiling:
                break
            self._last = solution[:-1]
            shift = SPARE * self._attack(Fit(least, self._last, rates), programme)
            if least + shift < ceiling and (high is None or shift < 0.1):
                best = Fit(ceiling := least + shift, self._last - shift * self._constants, rates)
            if ceiling - least < CLOSE_ENOUGH or self.work > self.most_work:
                break
        return best

    def values_on(self, conditions: Sequence[Condition]) -> np.ndarray:
        """Rows of V at samples of the conditions' sets."""
        rows = [np.zeros((0, len(self.shape.weights) * self.assignment.count))]
        for condition in conditions:
            points = Sampler(self.system, condition.where, self.random).draw(self.count // 4)
            site = _Samples(Site(condition.mode, ALWAYS, condition.present), self._monomials)
            rows.append(site.rows(points, self.assignment.count)[1])
        return np.vstack(rows)

    def _programme(self, target: Target, rates: Rates, high: np.ndarray | None) -> tuple[np.ndarray, Programme]:
        """Its cost, and the programme in the weights and u."""
        blocks: list[tuple[np.ndarray, float, np.ndarray | float]] = []  # rows, u's part in them, and their limits
        cost, sites = np.append(np.zeros(len(self._last)), 1.0), []
        for index, (samples, (points, _, present)) in enumerate(zip(self._samples, self._rows, strict=True)):
            if isinstance(samples.part, Site):
                blocks.append((-present, -1.0, -target(points)))
                sites.append(present)
            else:
                rows, margin = self._falling(index, rates)
                blocks.append((rows, 0.0, -margin))
        if high is not None:
            blocks.append((-high, 0.0, -1.0))
        cost[:-1] = np.vstack(sites).mean(axis=0) * (STEEPNESS if high is None else 1 / 2)
        programme = Programme(cost, LARGEST_WEIGHT)
        for rows, slack, limits in blocks:
            tightest = np.argsort(limits - rows @ self._last)[: 1 + 4 * len(cost) // len(blocks)]
            programme.add(np.column_stack([rows, np.full(len(rows), slack)]), limits, tightest)
        return cost, programme

    def best_fit(self, target: Target, near: Rates | None = None, high: np.ndarray | None = None) -> Fit | None:
        """The fit of least cost, over all rates or over those next to `near`."""
        resets = RESET_FACTORS if any(m.images for m in self.assignment.moves) and not self.system.discrete else (1.0,)
        best: Fit | None = None

        def improves(rates: Rates) -> bool:
            nonlocal best
            if self.work > self.most_work:
                return False
            fit = self.robust_fit(target, rates, high, best.cost - MARGIN / 2 if best else np.inf)
            best = fit or best
            return fit is not None

        def scan(reset: float) -> None:
            misses = 0
            for exponent in np.arange(FASTEST, SLOWEST - 0.1, -STRIDE):
                misses = 0 if improves(Rates(float(exponent), reset)) or not best else misses + 1
                if misses > 1 and best and best.rates.reset == reset and best.cost < 0:
                    break

        if not (near and improves(near)):
            for reset in resets:
                scan(reset)
        for stride in (-STRIDE / 2, STRIDE / 2, -STRIDE / 4, STRIDE / 4):
            while best and SLOWEST - 1 <= (exponent := best.rates.exponent + stride) <= FASTEST:
                if not improves(best.rates._replace(exponent=exponent)):
                    break
        return best

    def family(self, fit: Fit) -> Family:
        parts = fit.weights.reshape(self.assignment.count, -1)
        return Family(self.assignment, [replace(self.shape, weights=weights) for weights in parts])
