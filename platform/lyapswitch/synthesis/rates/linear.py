"""Bounds for a linear system: guess the worst cycle, and find norms in which nothing outgrows it by much."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from scipy import linalg

from lyapswitch.checking.kinds.rate import NormCertificate
from lyapswitch.core.deadline import OutOfTimeError, check_time, until
from lyapswitch.core.questions.growth_rate import graph_in, precision
from lyapswitch.core.rates.graph import Arc
from lyapswitch.core.rates.matrices import Matrix, NotLinearError, balls, corners, doubles
from lyapswitch.core.rates.norms import Ellipsoids, Norms, block, excess
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.falsification.confirm.worst_cycle import Phase
from lyapswitch.falsification.search.worst_cycle import CycleSearch
from lyapswitch.synthesis.rates import ellipsoids
from lyapswitch.synthesis.rates.blocks import triangular_basis
from lyapswitch.synthesis.rates.bracket import Bracket
from lyapswitch.synthesis.rates.polytopes import Map, close

FIRST_BUDGET = 200  # vertices
MOST_WEIGHTS = 500_000  # in a certificate
LEVELS = 8


class LinearSearch:
    """All rates here are exponents: in discrete time, logarithms. A `slack` is the excess of one over the lower bound.

    Raises:
        NotLinearError: if the system is not linear.
    """

    def __init__(self, bracket: Bracket) -> None:
        self.bracket, self.system = bracket, bracket.question.system
        system = self.system
        images = [*(mode.field for mode in system.modes.values()), *(s.reset for s in system.switches if s.reset)]
        self.basis, sizes = triangular_basis(list(dict.fromkeys(m for i in images for m in corners(system, i))))
        self.spans = list(itertools.pairwise(np.cumsum([0, *sizes]).tolist()))
        with precision(len(sizes)):
            self.graph = graph_in(system, self.basis)
        self._whole: dict[Matrix, np.ndarray] = {}
        self.searches = [CycleSearch(bracket.linearised, partial(self._block, *span)) for span in self.spans]
        fields = [m for mode in system.modes.values() for m in corners(system, mode.field)]
        self.fields = [self._block(*span, matrix) for span in self.spans for matrix in fields]
        size = max(float(np.linalg.norm(field, 2)) for field in self.fields)
        self._size = bracket.speed = size if size > 1e-18 else 1.0
        self._norms: list[Norms | None] = [None] * len(sizes)
        self._too_round = [-math.inf] * len(sizes)  # for each block, an exponent at which no ellipsoid was found

    def _block(self, start: int, stop: int, matrix: Matrix) -> np.ndarray:
        if matrix not in self._whole:
            with precision(len(self.spans)):
                self._whole[matrix] = doubles(self.graph.inverse * balls(matrix) * self.graph.basis)[0]
        return self._whole[matrix][start:stop, start:stop]

    @property
    def floor(self) -> float:
        """The lower bound or, if there is none worth the name, an exponent to start from."""
        if self.system.discrete:
            return max(self.bracket.exponents[0], math.log(min(self._size, 1.0) * self.bracket.tolerance / 2))
        return self.bracket.lower if self.bracket.witness else -self._size

    @property
    def speed(self) -> float:
        """The scale of the exponents."""
        if self.system.discrete:
            return 1.0
        return max(self._size / 100, *(float(np.linalg.norm(a - self.floor * np.eye(len(a)), 2)) for a in self.fields))

    @property
    def piece(self) -> float:
        """A first length for the pieces of a stay. Motions that die out within the dwell time need no short ones."""
        if self.system.discrete or self.graph.flowing:
            return 0.3 / self.speed
        pace = self.speed / 1e4
        for name, mode in self.system.modes.items():
            for span in self.spans:
                field = self._block(*span, corners(self.system, mode.field)[0])
                field = field - self.floor * np.eye(len(field))
                flow = linalg.expm(field * approximate(self.system.stay(name).least))
                bend = np.linalg.norm(np.linalg.matrix_power(field, 4) @ flow, 2) / np.linalg.norm(flow, 2)
                pace = max(pace, 2 * bend**0.25)
        return 0.3 / min(pace, self.speed)

    def guess(self, effort: int) -> None:
        try:
            for search in self.searches:
                search.search(effort)
        finally:
            self.bracket.offer_cycle(max((search.best for search in self.searches), key=lambda c: c.exponent).phases)

    def start(self) -> None:
        """A first pair of bounds, quickly."""
        with suppress(OutOfTimeError), until(time.monotonic() + check_time() / 3):
            self.guess(1)
        plain = max(math.log(self._size) - self.floor + 0.01, 0.5) if self.system.discrete else 1.01 * self.speed
        for k in range(6):
            if self.attempt(plain * 4**k, self.piece, 0):
                return

    def tighten(self, levels: int = LEVELS) -> None:
        """Lower the slack while norms are found. When none is, allow more vertices and shorter pieces."""
        bracket, discrete = self.bracket, self.system.discrete
        for level in range(levels if bracket.upper < math.inf else 1):
            piece, budget = self.piece / 3**level, FIRST_BUDGET * 3**level
            if (discrete or level < 2) and not bracket.tight:
                self.attempt(self._least_slack, piece, budget)
            if level == 0:
                self._bisect_ellipsoids(piece)
            while not bracket.tight and self.attempt(max(self._slack / 3, self._least_slack), piece, budget):
                if self._slack < 1.01 * self._least_slack:
                    return
            if bracket.tight:
                return
            if level < 3:
                self.guess(level + 2)

    @property
    def _slack(self) -> float:
        return min(self.bracket.exponents[1] - self.floor, 1e3 * self.speed)

    @property
    def _least_slack(self) -> float:
        return max(self.bracket.allowed_gap / 2, 1e-11 * self.speed)

    def _bisect_ellipsoids(self, piece: float) -> None:
        failed = self._least_slack
        while not self.bracket.tight and self._slack > 1.05 * failed:
            slack = max(math.sqrt(failed * self._slack), self._slack / 8)
            failed = failed if self.attempt(slack, piece, 0) else slack

    def attempt(self, slack: float, piece: float, budget: int) -> bool:
        """Try to prove that slack, with polytopes of up to `budget` vertices where ellipsoids do not serve."""
        exponent = self.floor + slack
        rate, norms = math.exp(min(exponent, 690)) if self.system.discrete else exponent, []
        self.bracket.say(f"trying a rate of {rate:.9g}")
        with precision(len(self.spans)):
            try:
                arcs = self.graph.arcs(rate, piece)
            except NotLinearError:
                return False
            for k, span in enumerate(self.spans):
                if not (found := self._norms_of(k, [block(arc, *span) for arc in arcs], exponent, piece, budget)):
                    return False
                norms.append(found)
        return self.bracket.offer_certificate(NormCertificate(self.bracket.question, rate, self.basis, piece, norms))

    def _norms_of(self, k: int, arcs: list[Arc], exponent: float, piece: float, budget: int) -> Norms | None:
        maps, n = self._maps(arcs, exponent - self.floor, piece), self.spans[k][1] - self.spans[k][0]
        last = self._norms[k]
        if _holds(found := last if isinstance(last, Ellipsoids) else Ellipsoids([np.eye(n)] * self.graph.count), arcs):
            return found
        if exponent > self._too_round[k]:
            if _holds(fitted := ellipsoids.fit(maps, self.graph.count, n), arcs):
                self._norms[k] = fitted
                return fitted
            self._too_round[k] = exponent
        budget = min(budget, MOST_WEIGHTS * self.graph.count // (2 * n * len(arcs)))
        if not budget or (seeds := self._seeds(self.searches[k], n, exponent, piece, budget)) is None:
            return None
        try:
            closed = close(maps, seeds, budget + n * self.graph.count)
        except np.linalg.LinAlgError:
            return None
        return closed if _holds(closed, arcs) else None

    def _maps(self, arcs: Sequence[Arc], slack: float, piece: float) -> list[Map]:
        """A margin uses up a small part of the slack, or covers the arc's own uncertainty."""
        least = [approximate(self.system.stay(mode).least) for mode in self.system.modes]
        brief, maps = 1.0 if self.system.discrete else min([piece, *filter(None, least)]), []
        for arc in arcs:
            matrix, radii = doubles(arc.matrix)
            doubt = radii.max() / (np.abs(matrix).max() + 1e-280)
            margin = min(slack * brief / 10, 0.01) + (0.2 * math.sqrt(doubt) if doubt > 1e-15 else 0.0)
            maps.append(Map(arc.source, arc.target, matrix, piece if arc.flow else 0.0, margin))
        return maps

    def _seeds(
        self, search: CycleSearch, n: int, exponent: float, piece: float, budget: int
    ) -> list[np.ndarray] | None:
        """At each node, the points of one turn of the worst cycle, from its leading eigenvectors.

        Flows take Euler's steps, as they do in the closure. None if that makes the cycle grow, or too long.
        """
        seeds, phases = [[np.zeros((0, n))] for _ in range(self.graph.count)], search.best.phases
        stages = list(itertools.islice(self._stages(search, phases, exponent, piece), budget + 1))
        if len(stages) > budget:
            return None
        heads = list(itertools.accumulate((matrix for _, matrix in stages), lambda product, step: step @ product))
        if heads and np.isfinite(heads[-1]).all():
            values, vectors = np.linalg.eig(heads[-1])
            if np.abs(values).max() > 1:
                return None
            leading = (np.abs(values) >= np.abs(values).max() * (1 - 1e-9)) & (values.imag >= 0)
            rows = vectors.T[leading] if values[leading].imag.any() else vectors.T[leading].real
            spare = np.abs(values).max().clip(1e-30) ** (-1 / len(stages))  # so that the orbit closes
            for k, ((node, _), head) in enumerate(zip(stages, heads, strict=True)):
                seeds[node].append(rows @ head.T * spare**k)
        found = [np.vstack(parts) for parts in seeds]
        return [rows[np.abs(rows).max(axis=1) > 1e-100] for rows in found]

    def _stages(
        self, search: CycleSearch, phases: Sequence[Phase], exponent: float, piece: float
    ) -> Iterator[tuple[int, np.ndarray]]:
        """The cycle's matrices in order, each with the node at which it lands."""
        nodes, age = self.graph.nodes, math.inf
        for lap in range(2):  # the first only finds how old the stay is when a turn starts
            for phase in phases:
                field, reset = search.parts(phase)
                age = age if phase.switch is None else 0
                if self.system.discrete:
                    oldest = max(end[1] for end in nodes if end[0] == phase.mode)  # type: ignore[index]
                    for k in range(int(phase.duration) * lap):
                        step = phase._replace(switch=None if k else phase.switch, duration=1)
                        yield nodes[phase.mode, min(age + k + 1, oldest)], search.matrix(step, exponent)
                    age += int(phase.duration)
                elif lap and phase.mode in self.graph.flowing and (len(phases) > 1 or phase.switch is not None):
                    count = math.ceil(phase.duration / piece)
                    for k in range(count):
                        length = min(piece, phase.duration - k * piece)
                        euler = np.eye(len(field)) * (1 - length * exponent) + length * field
                        yield nodes[phase.mode], euler if k else euler @ reset
                elif lap:
                    yield nodes[phase.mode], search.matrix(phase, exponent)


def _holds(norms: Norms | None, arcs: Sequence[Arc]) -> bool:
    try:
        return norms is not None and excess([norms], arcs) < 0
    except ZeroDivisionError:
        return False
