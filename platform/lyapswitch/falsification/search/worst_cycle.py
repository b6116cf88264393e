"""Searching for the cycle of switches that grows fastest, in floating point."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.core.rates.graph import steps
from lyapswitch.core.rates.matrices import Matrix, ball, balls, doubles
from lyapswitch.falsification.confirm.worst_cycle import Linearised, Phase
from lyapswitch.falsification.search.products import exponential, radii

MOST_SETTINGS = 64  # of the parameters
BETTER = 1e-13  # by which a longer cycle must outgrow a shorter one


class Cycle(NamedTuple):
    """`exponent` is the logarithm of the growth in unit time."""

    exponent: float = -math.inf
    phases: tuple[Phase, ...] = ()


def _floats(matrix: Matrix) -> np.ndarray:
    return doubles(balls(matrix))[0]


class CycleSearch:
    """A beam search over the walks that the switching allows. `best` is the fastest cycle so far.

    Args:
        linearised: the system.
        convert: gives a matrix in doubles, in whatever coordinates suit, or one diagonal block of it.
    """

    def __init__(self, linearised: Linearised, convert: Callable[[Matrix], np.ndarray] = _floats) -> None:
        self.linearised, self.system, self._convert, self.best = linearised, linearised.system, cache(convert), Cycle()
        self._limits = {mode: self._doubles_within(mode) for mode in self.system.modes}

    def _doubles_within(self, mode: str) -> tuple[float, float]:
        least, most = self.linearised.stay(mode)
        low, high = float(ball(least)), math.inf if most is None else float(ball(most))
        if least is most:  # the stay is then that constant itself
            return low, low
        low = low if ball(least) <= low else math.nextafter(low, math.inf)
        return low, high if most is None or ball(most) >= high else math.nextafter(high, 0)

    def parts(self, phase: Phase) -> tuple[np.ndarray, np.ndarray]:
        """The phase's field and its reset."""
        found = self.linearised.field(phase.mode, phase.shares), self.linearised.reset(phase.switch, phase.shares)
        assert found[0] is not None and found[1] is not None
        return self._convert(found[0]), self._convert(found[1])

    def matrix(self, phase: Phase, shift: float = 0.0) -> np.ndarray:
        """The phase's map, with the growth at the exponent `shift` divided out."""
        field, reset = self.parts(phase)
        if self.system.discrete:
            return np.linalg.matrix_power(field * np.exp(-shift), int(phase.duration)) @ reset
        return exponential((field - shift * np.eye(len(field))) * phase.duration) @ reset

    def turn(self, phases: Sequence[Phase], shift: float = 0.0) -> np.ndarray:
        product = self.matrix(phases[0], shift)
        for phase in phases[1:]:
            product = self.matrix(phase, shift) @ product
        return product

    def _settings(self, mode: str, switch: int | None) -> Iterator[tuple[float, ...]]:
        """Values of the parameters at which the mode and the switch are allowed, and differ."""
        count, seen = len(self.system.parameters), set()
        grid = list(itertools.product((0.0, 1.0, 0.5) if count <= 2 else (0.0, 1.0), repeat=count))
        for k in np.random.default_rng(0).permutation(len(grid))[:MOST_SETTINGS]:
            pair = self.linearised.field(mode, grid[k]), self.linearised.reset(switch, grid[k])
            if None not in pair and pair not in seen:
                seen.add(pair)
                yield grid[k]

    def _moves(self, grid: int) -> Iterator[tuple[Hashable, Hashable, Phase]]:
        system = self.system
        if system.discrete:
            for source, target, switch in steps(system, self.linearised.stay):
                for shares in self._settings(target[0], switch):
                    yield source, target, Phase(switch, target[0], 1, shares)
            return
        stays = [(name, name, None) for name in system.modes]
        switches = [(s.source, s.target, index) for index, s in enumerate(system.switches)]
        for start, mode, switch in [*stays, *switches]:
            for shares in self._settings(mode, switch):
                phase = Phase(switch, mode, 1.0, shares)
                if switch is not None or self._limits[mode][1] == math.inf:
                    yield from ((start, mode, phase._replace(duration=t)) for t in self._durations(phase, grid))

    def _span(self, phase: Phase) -> tuple[float, float, float, float]:
        """The least and the most that the phase may last, and the shortest and the longest time scale of its mode."""
        field = self.parts(phase)[0]
        speeds = np.abs(np.linalg.eigvals(field))
        fast = max(speeds.max(), 1e-2 * np.abs(field).max()) or 1.0
        low, high = (0.0, math.inf) if phase.switch is None else self._limits[phase.mode]
        return low or min(1e-7 / fast, high), high, 1 / fast, 1 / max(speeds.min(), 1e-3 * fast)

    def _durations(self, phase: Phase, grid: int) -> list[float]:
        low, high, short, long = self._span(phase)
        if phase.switch is None and not self.system.parameters:
            return [short]  # a stay for good
        spread = np.append(
            np.geomspace(0.02 * short, 4 * long, grid), np.linspace(0.5, 3, grid) * np.sqrt(short * long)
        )
        ends = np.linspace(low, high, grid) if high < math.inf else [low] if low > 1e-6 * short else []
        return np.unique(np.append(low + spread, ends).clip(low, high)).tolist()

    def search(self, effort: int) -> Cycle:
        """Look for a faster cycle. The work grows about as the square of `effort`, which starts from 1."""
        if not (moves := list(self._moves(3 + 2 * effort))):
            return self.best
        numbers: dict[Hashable, int] = {}
        sources, targets = np.array([[numbers.setdefault(end, len(numbers)) for end in move[:2]] for move in moves]).T
        phases = [move[2] for move in moves]
        for phase in phases:  # these give the scale, so that no product overflows
            if phase.switch is None and self.linearised.admissible([phase]):
                field = self.parts(phase)[0]
                values = np.linalg.eigvals(field)
                self._offer(np.log(np.abs(values).max()) if self.system.discrete else values.real.max(), [phase])
        shift = self.best.exponent if np.isfinite(self.best.exponent) else 0.0
        matrices = []
        for phase in phases:
            check_time()
            matrices.append(self.matrix(phase, shift))
        walks = _Walks(sources, targets, np.array([phase.duration for phase in phases], float), np.array(matrices))
        if self.system.discrete:
            depth = max(50 * effort, 3 * len(numbers))
        else:
            depth = max(3 + 2 * effort, min(len(numbers), 40))
        width = max(8, int(effort * min(300, 3e5 / len(matrices[0]) ** 3)))
        for exponent, word in walks.cycles(depth, width, self.system.discrete):
            found = [phases[k] for k in word]
            self._offer(exponent + shift, found)
            if not self.system.discrete and len(found) <= 4 + 2 * effort:
                self._tune(found, shift)
        return self.best

    def _offer(self, exponent: float, phases: Sequence[Phase]) -> None:
        if not BETTER * (1 + abs(exponent)) + self.best.exponent < exponent < math.inf:
            return
        joined = [phases[0]]
        for phase in phases[1:]:
            if self.system.discrete and phase.switch is None and phase.shares == joined[-1].shares:
                joined[-1] = joined[-1]._replace(duration=joined[-1].duration + 1)
            else:
                joined.append(phase)
        if self.linearised.admissible(joined):
            self.best = Cycle(float(exponent), tuple(joined))

    def _tune(self, phases: list[Phase], shift: float) -> None:
        """Climb from these durations to the best ones nearby."""
        from scipy.optimize import minimize

        if all(phase.switch is None for phase in phases) and len({phase.shares for phase in phases}) == 1:
            return
        low, high, short, long = np.array([self._span(phase) for phase in phases]).T
        high, fields = np.minimum(high, low + 50 * long), [self.parts(phase)[0] for phase in phases]

        def timed(logarithms: np.ndarray) -> list[Phase]:
            times = np.exp(logarithms).clip(low, high).tolist()
            return [phase._replace(duration=time) for phase, time in zip(phases, times, strict=True)]

        def loss(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
            check_time()
            factors, times = [self.matrix(phase, shift) for phase in timed(logarithms)], np.exp(logarithms)
            heads = list(itertools.accumulate(factors, lambda product, factor: factor @ product))
            values, vectors = np.linalg.eig(np.nan_to_num(heads[-1]))
            top = np.abs(values).argmax()
            exponent, left, slopes = np.log(np.abs(values[top])) / times.sum(), np.linalg.pinv(vectors)[top], []
            for field, factor, head in zip(fields[::-1], factors[::-1], heads[::-1], strict=True):
                slopes.append((left @ field @ head @ vectors[:, top] / values[top]).real - shift)
                left = left @ factor
            self._offer(exponent + shift, timed(logarithms))
            gradient = (slopes[::-1] - exponent) * times / times.sum()
            return np.nan_to_num(-exponent * short.min()), np.nan_to_num(-gradient * short.min())

        start, options = np.log([phase.duration for phase in phases]), {"ftol": 1e-14, "gtol": 1e-10, "maxfun": 60}
        bounds = np.log([low, np.maximum(low, high)]).T
        minimize(loss, start, jac=True, bounds=bounds, options=options)


class _Walks(NamedTuple):
    """Moves between numbered nodes, each with its time and its matrix."""

    sources: np.ndarray
    targets: np.ndarray
    times: np.ndarray
    matrices: np.ndarray

    def cycles(self, depth: int, width: int, parts: bool) -> Iterator[tuple[float, np.ndarray]]:
        """The fastest closed walks of each length and, with `parts`, those inside the longest walks that were kept."""
        words, (products, logs) = np.arange(len(self.times))[:, None], _normalised(self.matrices)
        best, random = -math.inf, np.random.default_rng(0)
        for _ in range(depth):
            check_time()
            times, exponents = self.times[words].sum(axis=1), np.full(len(words), -np.inf)
            closed = np.flatnonzero(self.sources[words[:, 0]] == self.targets[words[:, -1]])
            closed = closed[np.argsort(-logs[closed] / times[closed])[: width // 2 if parts else 8 * width]]
            exponents[closed] = (np.log(radii(products[closed])) + logs[closed]) / times[closed]
            ranks = [np.argsort(-exponents), np.argsort(-logs / times)]
            even = np.where(self.times[words].max(axis=1) < 0.8 * times, exponents, -np.inf)
            for k in dict.fromkeys([ranks[0][0]] if parts else [ranks[0][0], even.argmax()]):
                if exponents[k] > -np.inf:
                    best = max(best, exponents[k])
                    yield exponents[k], words[k]
            ranks.insert(0, np.argsort(-(logs - times * (best if best > -np.inf else 0.0))))
            kept = np.concatenate([ranks[0][:width], ranks[1][: width // 4], ranks[2][: width // 4]])
            kept = kept[np.sort(np.unique(kept, return_index=True)[1])]
            longest = words[kept[:3]]
            walk, move = np.nonzero(self.targets[words[kept, -1], None] == self.sources)
            if not len(walk):
                break
            picks = np.sort(random.permutation(len(walk))[: 24 * width])
            walk, move = kept[walk[picks]], move[picks]
            products, growth = _normalised(self.matrices[move] @ products[walk])
            words, logs = np.column_stack([words[walk], move]), logs[walk] + growth
        if parts:
            for word in longest:
                yield from self._inside(word)

    def _inside(self, word: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
        """The fastest closed stretch of each length, in a walk whose moves all take unit time."""
        products, logs = _normalised(self.matrices[word])
        for length in range(1, len(word) + 1):
            check_time()
            closed = np.flatnonzero(self.sources[word[: len(products)]] == self.targets[word[length - 1 :]])
            closed = closed[np.unique([hash(word[k : k + length].tobytes()) for k in closed], return_index=True)[1]]
            if len(closed):
                exponents = (np.log(radii(products[closed])) + logs[closed]) / length
                yield exponents.max(), word[closed[exponents.argmax()] :][:length]
            products, growth = _normalised(self.matrices[word[length:]] @ products[:-1])
            logs = logs[:-1] + growth


def _normalised(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrices scaled to unit norm, and the logarithms of their norms."""
    matrices = np.nan_to_num(matrices, posinf=0.0, neginf=0.0)
    sizes = np.linalg.norm(matrices, axis=(1, 2)) + 1e-300
    return matrices / sizes[:, None, None], np.log(sizes)


def orbit(linearised: Linearised, phases: Sequence[Phase]) -> list[tuple[str, np.ndarray]]:
    """For each phase, its mode and rows of (time, y), on the linear motion from the fastest direction."""
    search = CycleSearch(linearised)
    values, vectors = np.linalg.eig(np.nan_to_num(search.turn(phases)))
    y, now, pieces = vectors[:, np.abs(values).argmax()].real, 0.0, list[tuple[str, np.ndarray]]()
    for phase in phases:
        times = np.linspace(0, phase.duration, int(phase.duration) + 1 if linearised.system.discrete else 25)
        states = np.array([search.matrix(phase._replace(duration=time)) @ y for time in times])
        rows = np.column_stack([now + times, states])
        pieces.append((phase.mode, rows[1:] if linearised.system.discrete and pieces else rows))
        y, now = states[-1], now + phase.duration
    return pieces
