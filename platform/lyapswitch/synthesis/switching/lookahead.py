"""Sequences of modes that between them lower a quadratic from every direction, by value iteration on samples."""

import math

import numpy as np
from scipy import linalg, optimize

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.questions.switching.question import SwitchingDesign
from lyapswitch.core.questions.switching.sequences import MAX_COSTS, MAX_FLOW_TERMS, ModeSequence, SequenceLaw
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.synthesis.switching.averaging import Linearised, averages, linearised
from lyapswitch.synthesis.switching.holds import holds_up_to

DIRECTIONS = 3000
LONGEST = 80  # holds in a sequence
LONGEST_CYCLE = 12  # the same, where modes do not rest
BEAM = 60  # sequences of one length that are kept
Word = tuple[int, ...]  # modes, in the order in which they are taken


class Lookahead:
    """One hold of mode k takes (z, 1) to maps[k] · (z, 1), as far as its linearisation goes."""

    def __init__(self, question: SwitchingDesign, hold: Expr, random: np.random.Generator) -> None:
        self.question, self.hold, self.random, system = question, hold, random, question.system
        self.n, time = system.n, approximate(hold)
        matrices, offsets = linearised(system)
        self.fields = np.pad(np.concatenate([matrices, offsets[..., None]], axis=2), ((0, 0), (0, 1), (0, 0)))
        self.steps = int(time) if system.discrete else 1
        if system.discrete:
            self.fields[:, -1, -1] = 1
        else:
            self.fields *= time
        self.single = self.fields if system.discrete else linalg.expm(self.fields)
        self.maps = np.linalg.matrix_power(self.single, self.steps)
        self.resting = [k for k, offset in enumerate(offsets) if not offset.any()]

    def _terminal(self, modes: list[int], ripple: bool) -> np.ndarray | None:
        n, maps = self.n, self.maps[modes]
        found = averages(
            self.question.system, Linearised(maps[:, :n, :n] - np.eye(n), maps[:, :n, n]), self.random, ripple
        )
        return found[0].matrix if found else None

    def converging(self) -> SequenceLaw | None:
        """A law among the modes that rest. None if no sequences were found that lower the quadratic everywhere."""
        if not self.resting or not np.isfinite(self.maps).all():
            return None
        averaged = self._terminal(self.resting, False)
        maps = {k: self.maps[k, :-1, :-1] for k in self.resting}
        for matrix in [np.eye(self.n)] if averaged is None else [averaged, np.eye(self.n)]:
            root = np.linalg.cholesky(matrix).T
            rays = self.random.standard_normal((self.n, DIRECTIONS))
            words, ratios = self._search(
                maps, root, np.linalg.solve(root, rays / np.linalg.norm(rays, axis=0)), LONGEST
            )
            lengths = np.array([len(word) for word in words])
            decay = float((ratios ** (1 / lengths[:, None])).min(axis=0).max())
            if decay < 1 and (law := self._pruned(root, words, ratios, max(decay, 0.01) ** -0.5)):
                return law
        return None

    def _search(
        self, maps: dict[int, np.ndarray], root: np.ndarray, points: np.ndarray, longest: int
    ) -> tuple[list[Word], np.ndarray]:
        """Sequences, and the factor by which each changes |root · point|² at each of the points, which are columns."""
        layer: dict[Word, np.ndarray] = {(): root}
        before = np.square(root @ points).sum(axis=0)
        words: list[Word] = []
        rows, least, enough = [], np.full(DIRECTIONS, np.inf), longest
        for length in range(1, longest + 1):
            check_time()
            longer = {(k, *word): product @ maps[k] for word, product in layer.items() for k in maps}
            ratios = np.array([np.square(product @ points).sum(axis=0) / before for product in longer.values()])
            wins = np.bincount(ratios.argmin(axis=0), minlength=len(longer))
            kept = [k for k in np.argsort(-wins)[:BEAM] if wins[k]]
            entries = list(longer.items())
            layer = dict(entries[k] for k in kept)
            words += layer
            rows.append(ratios[kept])
            least = np.fmin(least, ratios[kept].min(axis=0))
            enough = min(enough, int(1.6 * length) + 2) if least.max() < 1 - 1e-9 else enough
            if length >= enough:
                break
        return words, np.vstack(rows)

    def _pruned(self, root: np.ndarray, words: list[Word], ratios: np.ndarray, growth: float) -> SequenceLaw | None:
        """Few of the sequences, with their ends, such that one is cheap on each ray though a hold costs `growth`."""
        costs = ratios * growth ** np.array([[len(word)] for word in words], float)
        enough = costs < (1 + costs.min(axis=0).max()) / 2
        chosen: set[Word] = set()
        uncovered = np.ones(costs.shape[1], bool)
        while uncovered.any():
            added = [sum(word[k:] not in chosen for k in range(len(word))) for word in words]
            best = int((enough[:, uncovered].sum(axis=1) / np.maximum(added, 0.1)).argmax())
            chosen |= {words[best][k:] for k in range(len(words[best]))}
            uncovered &= ~enough[best]
        if len(chosen) * self.steps > MAX_COSTS:
            return None
        order = sorted(chosen, key=lambda word: (len(word), word))
        return self._law(root, order, _mixture(costs[[words.index(word) for word in order]]), growth)

    def bounding(self) -> SequenceLaw | None:
        """A law for modes that do not rest, which lowers the quadratic down to about the size of their ripple."""
        if len(self.resting) == len(self.maps) or not np.isfinite(self.maps).all():
            return None
        if (matrix := self._terminal(list(range(len(self.maps))), True)) is None:
            return None
        root, rays = np.linalg.cholesky(matrix).T, self.random.standard_normal((self.n, DIRECTIONS))
        widest = 1 / np.sqrt(np.diag(np.linalg.inv(matrix)).max())
        ripple = np.linalg.norm(self.maps[:, :-1, -1] @ root.T, axis=1).max()
        radii = np.geomspace(min(ripple, widest / 2), widest, DIRECTIONS)
        points = np.vstack([np.linalg.solve(root, rays * radii / np.linalg.norm(rays, axis=0)), np.ones(DIRECTIONS)])
        words, ratios = self._search(dict(enumerate(self.maps)), np.pad(root, ((0, 0), (0, 1))), points, LONGEST_CYCLE)
        decays = (ratios ** (1 / np.array([[len(word)] for word in words]))).min(axis=0)
        if not (decays < 1).any():
            return None
        decay = max(np.quantile(decays[decays < 1], 0.97), 0.01)
        return self._pruned(root, words, ratios[:, decays <= decay], decay**-0.3)

    def _law(self, root: np.ndarray, words: list[Word], weights: np.ndarray, growth: float) -> SequenceLaw:
        system, n = self.question.system, self.n
        names, unscale = list(system.modes), 1 / np.append(system.domain.scale, 1.0)
        terminal = np.pad(root, ((0, 0), (0, 1)))
        starts: dict[Word, np.ndarray] = {(): terminal}
        sequences = []
        for word, weight in zip(words, weights.tolist(), strict=True):
            factors = [starts[word[1:]]]
            for _ in range(self.steps):
                # A little of the terminal cost keeps the quadratic definite, even after a step that is singular.
                trace = 0.03 * math.sqrt(min(growth - 1, 1) / self.steps / len(words[-1])) * terminal
                stacked = np.vstack([growth ** (0.5 / self.steps) * factors[-1] @ self.single[word[0]], trace])
                factors.append(np.asarray(np.linalg.qr(stacked, "r"))[: n + bool(stacked[:, -1].any())])
            starts[word] = factors[-1]
            rows = max(map(len, factors))
            padded = np.array([np.pad(factor, ((0, rows - len(factor)), (0, 0))) for factor in factors[:0:-1]])
            sequences.append(ModeSequence(names[word[0]], list(starts).index(word[1:]), padded * unscale, weight))
        used = () if system.discrete else dict.fromkeys(word[0] for word in words)
        flows = {names[k]: _series(self.fields[k])[:, :n] * unscale * system.domain.scale[:, None] for k in used}
        parts = terminal * unscale, tuple(sequences), flows, 0.9 * (growth - 1)
        return SequenceLaw(self.question, self.hold, 1.0, 0.0, None, *parts)


def _series(generator: np.ndarray) -> np.ndarray:
    """The terms of the exponential after the first, until they no longer count."""
    terms = [generator]
    while len(terms) < MAX_FLOW_TERMS and np.abs(terms[-1]).max() > 1e-7 * np.abs(generator).max():
        terms.append(terms[-1] @ generator / (len(terms) + 1))
    return np.array(terms)


def _mixture(costs: np.ndarray) -> np.ndarray:
    """The weights whose average cost is least on the worst ray. If that is under 1, a matrix inequality proves it."""
    count, sample = len(costs), costs[:, :600].T
    bounds = np.c_[sample, -np.ones(len(sample))], np.zeros(len(sample))
    best = optimize.linprog(np.r_[np.zeros(count), 1], *bounds, [np.r_[np.ones(count), 0]], [1])
    return best.x[:count].clip(0) if best.success else np.ones(count)


def holds(question: SwitchingDesign) -> list[Expr]:
    """The dwell time and, if the modes hardly move the state in it, a longer hold."""
    matrices = linearised(question.system).matrices
    pace = np.abs(np.linalg.eigvals(matrices - question.system.discrete * np.eye(question.system.n))).max()
    wanted = 0.2 / (pace or np.abs(matrices).max() or 1.0)
    return holds_up_to(question, wanted, digits=1, most_steps=20)
