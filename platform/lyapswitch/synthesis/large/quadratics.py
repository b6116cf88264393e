"""Quadratics that meet the matrix inequalities for given sectors and a given dwell time.

The unknowns are Q = P⁻¹ and the multipliers' inverses, in which the inequalities and the volume are all convex.
"""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.large.ellipsoids import matrices_of
from lyapswitch.core.questions.large.sectors import Sectors
from lyapswitch.core.questions.large.stays import window
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.synthesis.large.lmi import FACTORISED, LEAST_MARGIN, Inequality, Programme, Term

MOST_ENTRIES = 3_000_000  # of all the inequalities together, past which only Lyapunov equations are tried
VOLUME_BARRIER = 0.01  # the weight of the other inequalities beside the volume; each semi-axis loses about as much
Solution = tuple[tuple[np.ndarray, ...], dict[str, Sectors]]  # each P, and the sectors with their multipliers


def lyapunov(matrix: np.ndarray, discrete: bool) -> np.ndarray | None:
    """The Q with A·Q + Q·Aᵀ = −I, or A·Q·Aᵀ − Q = −I, scaled to a mean diagonal of 1. None unless A is stable."""
    check_time()
    identity = np.eye(len(matrix))
    try:
        with warnings.catch_warnings(action="ignore"):  # of a mode that is all but neutral
            if discrete:
                solution = linalg.solve_discrete_lyapunov(matrix, identity)
            else:
                solution = linalg.solve_continuous_lyapunov(matrix, -identity)
        solution = (solution + solution.T) / 2
        np.linalg.cholesky(solution)
    except np.linalg.LinAlgError, ValueError:
        return None
    return solution / np.diag(solution).mean() if np.isfinite(solution).all() else None


@dataclass(eq=False)
class Quadratics:
    """The search for one function for each number in `serves`. `grid` lengths stand for a range of stays.

    √V is to fall at that `rate`. Under an average dwell time it may rise at a switch by what that pays for.
    """

    system: System
    serves: Mapping[str, int]
    wait: Expr
    sectors: Mapping[str, Sectors]
    grid: int = 5
    rate: float = 0.0

    def __post_init__(self) -> None:
        self.lures, self.jumps = matrices_of(self.system)
        self.fields = {name: self.sectors[name].nominal(lure).middle for name, lure in self.lures.items()}
        self.count = max(self.serves.values()) + 1
        self.widths = np.abs(self.system.domain.inner_box).min(axis=0)
        ends = np.cumsum([0, *(len(self.lures[name].channels) for name in self._decaying)])
        self._scalars = {name: np.arange(*ends[k : k + 2]) for k, name in enumerate(self._decaying)}
        self.scalars = int(ends[-1])

    @cached_property
    def _decaying(self) -> list[str]:
        """The modes along which V must decrease: all, if they share it, and otherwise those with no longest stay."""
        shared = self.count == 1 < len(self.serves)
        return [name for name in self.serves if shared or window(self.system, name, self.wait)[1] == math.inf]

    @property
    def cheap(self) -> bool:
        """Whether the programme's Newton system can be factorised."""
        return self.count * self.system.n * (self.system.n + 1) // 2 + self.scalars < FACTORISED

    def solve(
        self, enlarge: bool = True, least: float = LEAST_MARGIN, start: np.ndarray | None = None, search: bool = True
    ) -> Solution | None:
        """Functions with a margin of about `least` or more and, if `enlarge` and it is cheap, a large volume.

        `start` is a Q to begin with, in place of those from Lyapunov equations. Unless `search`, it is only tested.
        """
        best = None
        for guess in self._guesses() if start is None else [start]:
            basis = np.linalg.cholesky(guess * 0.9 / self._extent(guess))
            inequalities = list(self._inequalities(basis))
            programme = Programme(inequalities, self.system.n, self.count, self.scalars)
            x = programme.point([np.eye(self.system.n)] * self.count, np.ones(programme.scalars))
            margin = min(np.linalg.eigvalsh(value)[0] for value in programme.values(x))
            if best is None or margin > best[0]:
                best = margin, basis, programme, x
            if margin > 0:
                break
        if best is None:
            return None
        margin, basis, programme, x = best
        if not margin > 0:
            too_large = sum(item.constant.size for item in programme.inequalities) > MOST_ENTRIES
            if too_large or not search or (found := programme.feasible(x, least)) is None:
                return None
            x = found
        if enlarge and self.cheap:
            for item in programme.inequalities[: self.count]:
                item.weight = 1.0
            for better, _ in programme.path(x, np.zeros_like(x), 1.0, VOLUME_BARRIER):
                x = better
        return self._solution(basis, *programme.unpack(x))

    def _guesses(self) -> Iterator[np.ndarray]:
        """Matrices Q from Lyapunov equations, in units of the domain and in units that balance the mean mode."""
        discrete, fields = self.system.discrete, [self.fields[name] for name in self._decaying]
        shift = self.rate * np.eye(self.system.n)
        fields = [field * math.exp(self.rate) if discrete else field + shift for field in fields]
        fields = [field / (1.0 if discrete else np.linalg.norm(field)) for field in fields]
        mean = np.mean(fields, axis=0) if fields else np.eye(self.system.n)
        balanced = linalg.matrix_balance(mean, permute=False, separate=True)[1][0]
        for units in (self.widths, balanced):
            scaled, square = [field * units / units[:, None] for field in (mean, *fields)], np.outer(units, units)
            if (solution := lyapunov(scaled[0], discrete)) is not None:
                yield solution * square
            solutions = [lyapunov(field, discrete) for field in scaled[1:]] if len(fields) > 1 else [solution]
            if fields and any(part is None for part in solutions):
                return  # a mode is unstable
            yield np.mean(solutions, axis=0) * square if len(fields) > 1 else np.diag(units**2)  # type: ignore[arg-type]

    def _limits(self, function: int) -> np.ndarray:
        """Rows c for which the ellipsoid must keep to |cᵀy| ≤ 1."""
        own = [name for name, k in self.serves.items() if k == function]
        rows = [np.diag(1 / self.widths), *(self.lures[p].C.middle / self.sectors[p].reaches[:, None] for p in own)]
        return np.unique(np.vstack(rows), axis=0)

    def _extent(self, Q: np.ndarray) -> float:
        rows = np.vstack([self._limits(k) for k in range(self.count)])
        extent = ((rows @ Q) * rows).sum(axis=1).max()
        if self.system.domain.radius is None:
            return extent
        return max(extent, np.linalg.eigvalsh(Q)[-1] / self.widths.min() ** 2)

    def _channels(self, name: str, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """B and the sectors' C in the coordinates of `basis`, each channel scaled to balance them; and the scales."""
        lure = self.lures[name]
        B, C = np.linalg.solve(basis, lure.B.middle), self.sectors[name].spreads[:, None] * lure.C.middle @ basis
        scales = np.sqrt(np.sqrt(lure.owners @ np.square(C).sum(axis=1)) / np.linalg.norm(B, axis=0))
        return B * scales, C / (scales @ lure.owners)[:, None], scales

    def _inequalities(self, basis: np.ndarray) -> Iterator[Inequality]:
        """In the coordinates z of y = basis · z. The first, one for each function, say that it is positive."""
        identity, inverse = np.eye(self.system.n), np.linalg.inv(basis)
        yield from (Inequality.of([Term(k, identity / 2, identity)]) for k in range(self.count))
        yield from self._bounds(basis)
        fields = {name: inverse @ field @ basis for name, field in self.fields.items()}
        for name in self._decaying:
            yield self._decrease(name, fields[name], basis)
        for source, target, reset in self.jumps:
            first, second = self.serves[source], self.serves[target]
            if reset or first != second or source not in self._decaying:
                for flow in self._flows(source, fields[source]):
                    turn = inverse @ reset.middle @ basis @ flow if reset else flow
                    yield Inequality.of([Term(second, identity / 2, identity), Term(first, -turn / 2, turn)])

    def _bounds(self, basis: np.ndarray) -> Iterator[Inequality]:
        """Each ellipsoid keeps to the domain and to its sectors' reach."""
        for k in range(self.count):
            ball, rows = self.system.domain.radius is not None, self._limits(k) @ basis
            if ball:
                yield Inequality.of([Term(k, -basis / 2 / self.widths.min() ** 2, basis)], 1.0)
            if not ball or len(rows) > len(basis):
                yield Inequality.of([Term(k, -rows / 2, rows)], 1.0, diagonal=True)

    def _speed(self, A: np.ndarray) -> float:
        """By which a flow's inequality is divided."""
        return float(np.linalg.norm(A + self.rate * np.eye(len(A))) / math.sqrt(len(A)))

    def _flows(self, name: str, field: np.ndarray) -> Iterator[np.ndarray]:
        if average := self.system.average:
            yield np.eye(len(field)) * math.exp(-min(self.rate * approximate(average.time), 10.0))
            return
        least, most = window(self.system, name, self.wait)
        times = np.linspace(least, least if name in self._decaying else most, self.grid)
        for time in np.unique(times.round() if self.system.discrete else times):
            yield np.linalg.matrix_power(field, int(time)) if self.system.discrete else linalg.expm(field * time)

    def _decrease(self, name: str, A: np.ndarray, basis: np.ndarray) -> Inequality:
        """The Schur complement's form of `Sectors.change`, in (z, the channels' arguments)."""
        k, scalars, (B, C, _) = self.serves[name], self._scalars[name], self._channels(name, basis)
        states, ports = np.split(np.eye(len(A) + len(C)), [len(A)], axis=1)
        if self.system.discrete:
            image = np.vstack([A, C])
            terms = [Term(k, states * math.exp(-2 * self.rate) / 2, states), Term(k, -image / 2, image)]
        else:
            speed, A = self._speed(A), A + self.rate * np.eye(len(A))
            B, C = B / math.sqrt(speed), C / math.sqrt(speed)
            terms = [Term(k, -np.vstack([A / speed, C]), states)]
        owners = (scalars @ self.lures[name].owners).astype(int)
        return Inequality.of(terms).plus(states @ B, scalars, -1.0).plus(ports, owners, 1.0)

    def _solution(self, basis: np.ndarray, matrices: np.ndarray, scalars: np.ndarray) -> Solution:
        roots = [np.linalg.inv(basis @ np.linalg.cholesky(X)) for X in matrices]
        sectors = {}
        for name, own in self.sectors.items():
            if name in self._scalars:
                multipliers = 1 / (scalars[self._scalars[name]] * self._channels(name, basis)[2] ** 2)
            else:
                multipliers = self._unconstrained(name, np.linalg.inv(roots[self.serves[name]]))
            sectors[name] = own._replace(multipliers=multipliers)
        return tuple((root.T @ root + (root.T @ root).T) / 2 for root in roots), sectors

    def _unconstrained(self, name: str, basis: np.ndarray) -> np.ndarray:
        """Multipliers for a mode along which V may grow. Those of a step must be above BᵀPB."""
        B, _, scales = self._channels(name, basis)
        return (max(1.0, 2 * np.linalg.norm(B) ** 2) if self.system.discrete else 1.0) / scales**2
