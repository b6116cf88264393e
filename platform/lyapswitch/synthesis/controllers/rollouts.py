"""Scoring feedback laws on a question of safety by simulated runs, and improving them by the cross-entropy method.

The runs are rough: they hold or change the mode at random where it may be active, and know no guards or resets.
They only choose which closed loops the solver sees.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lyapswitch.core.expressions.formulas import ALWAYS, Atom, Formula, closure
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.safety import Safety
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.synthesis.controllers.plant import Plant
from lyapswitch.synthesis.learners.feedback import Feedback, Law
from lyapswitch.synthesis.learners.sampling import Sampler, norms
from lyapswitch.synthesis.safety.extents import to_sample

STARTS, STEPS = 48, 200
STRIDE = 0.05  # the longest step, as a share of the domain's half-widths
AMPLE = 0.15  # a depth beyond which more is no better
NEAR = 0.1  # to the equilibrium, for a run that is to converge
AT_REST = 0.01  # runs end once they would move less than this in all the steps that are left
POPULATION, ELITE = 32, 6
THRIFT = 1e-4  # the cost of the parameters' squares, which keeps the gains low


def depth(system: System, formula: Formula, random: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    """How far rows of states are inside the set, each atom being measured by its spread over the domain."""
    tapes = [Tape([atom.expr for atom in case]) if case else None for case in formula]
    samples = system.domain.sample(500, random)
    spreads = [np.nanstd(tape(samples), axis=0) + 1e-300 if tape else 1.0 for tape in tapes]

    def measure(y: np.ndarray) -> np.ndarray:
        result = np.full(len(y), -np.inf)
        for tape, spread in zip(tapes, spreads, strict=True):
            result = np.fmax(result, (-tape(y) / spread).min(axis=1) if tape else np.inf)
        return result

    return measure


class Rollouts:
    """Runs of `plant` from the question's starts. A score above zero means that every run did what is asked."""

    def __init__(self, plant: Plant, question: Safety, random: np.random.Generator) -> None:
        self.plant, self.question, self.random = plant, question, random
        system, self.modes = question.system, list(question.system.modes)
        self.offset, self.scale = plant.system.centre - system.centre, system.domain.scale
        self.inside = depth(system, (tuple(map(Atom, system.domain.walls(system.y))),), random)
        self.unsafe, self.target, self.remain = (
            None if formula is None else depth(system, formula, random)
            for formula in (question.unsafe, question.target, question.remain)
        )
        self.active = [depth(system, closure(mode.where), random) for mode in system.modes.values()]
        cases = {case for formula in (question.initial or {"": ALWAYS}).values() for case in closure(formula)}
        drawn = [Sampler(system, to_sample(system, case), random).draw(8 * STARTS)[:, : system.n] for case in cases]
        if question.initial:
            starts = _scattered(np.vstack(drawn) / self.scale, STARTS) * self.scale
        else:
            starts = system.domain.sample(2 * STARTS, random)
        self.starts = starts - self.offset
        low, high = plant.system.box[:, system.n :]
        self.settings = low + (high - low) * random.uniform(-1, 2, (len(self.starts), len(low))).clip(0, 1)
        self.preferences = random.random((STEPS // 20 + 1, len(self.starts), len(self.modes)))

    def _longest_step(self, feedback: Feedback) -> float:
        """For which the explicit integration is stable near the origin."""
        fastest = 1e-9
        for mode, number in feedback.serves.items():
            law, (a, b) = feedback.laws[number], self.plant.linearisations[mode]
            gain = law.gain + law.output * (1 - np.tanh(law.biases) ** 2) @ law.weights
            fastest = max(fastest, np.abs(np.linalg.eigvals(a + b @ gain)).max())
        return 0.7 / fastest

    def scores(self, feedbacks: Sequence[Feedback]) -> np.ndarray:
        """The feedbacks must have one shape."""
        question, count, n = self.question, len(feedbacks), self.plant.system.n
        laws = [
            Law(*map(np.stack, zip(*group, strict=True))) for group in zip(*(f.laws for f in feedbacks), strict=True)
        ]
        y, settings = np.tile(self.starts, (count, 1)), np.tile(self.settings, (count, 1))
        longest = np.repeat(list(map(self._longest_step, feedbacks)), len(self.starts))

        def field(y: np.ndarray, modes: np.ndarray) -> np.ndarray:
            points, result = np.hstack([y, settings]), np.zeros(y.shape)
            for k, mode in enumerate(self.modes):
                asked = laws[feedbacks[0].serves[mode]](y.reshape(count, -1, n))
                points[:, self.plant.columns] = asked.reshape(len(y), -1).clip(*self.plant.limits)
                result += np.where(modes[:, None] == k, np.nan_to_num(self.plant.fields[mode](points)), 0)
            return result

        safe, kept, reached = np.full(len(y), AMPLE), np.full(len(y), AMPLE), np.full(len(y), -np.inf)
        going, modes = np.ones(len(y), bool), np.zeros(len(y), int)
        for step in range(STEPS):
            x = y + self.offset
            inside = self.inside(x)
            margin = np.minimum(inside if question.confined else AMPLE, -self.unsafe(x) if self.unsafe else AMPLE)
            safe = np.where(going, np.minimum(safe, margin), safe)
            if self.target:
                reached = np.where(going, np.maximum(reached, self.target(x)), reached)
            if self.remain:
                due = reached > 0 if self.target else step > 0.8 * STEPS
                kept = np.where(due, np.minimum(kept, self.remain(x)), kept)
            going &= inside > (-0.5 if question.confined else 0)
            going &= (reached < AMPLE) | (question.title != "reach")
            if len(self.modes) > 1:
                allowed = np.array([active(x) >= 0 for active in self.active]).T
                modes = (allowed + np.tile(self.preferences[step // 20], (count, 1))).argmax(axis=1)
            ahead = field(y, modes)
            if not self.plant.system.discrete:
                length = np.minimum(longest, STRIDE / (norms(ahead / self.scale) + 1e-300))[:, None]
                ahead = y + length * field(y + length / 2 * ahead, modes)
            y, before = np.where(going[:, None], ahead, y), y
            if len(self.modes) == 1 and (STEPS - step) * np.abs((y - before) / self.scale).max() < AT_REST:
                kept = np.minimum(kept, self.remain(x)) if self.remain and not self.target else kept
                break
        parts = [safe, kept, *([reached] if self.target else [])]
        parts += [NEAR - norms(y / self.scale)] if question.stability else []
        margins = np.clip(parts, -3, AMPLE).reshape(len(parts), count, -1)
        if not question.initial:
            return (1 + np.tanh(margins.min(axis=0) / 0.02)).mean(axis=1) / 2
        worst = margins.min(axis=2)
        failing = np.minimum(worst, 0).sum(axis=0) + np.minimum(margins, 0).sum(axis=0).mean(axis=1)
        return np.where(failing < 0, failing, worst.mean(axis=0))

    def improved(self, feedback: Feedback, generations: int) -> tuple[Feedback, float]:
        """The best feedback of that shape that is found near this one, and its score."""
        start = feedback.scaled(np.diag(self.scale), 1 / feedback.units)
        biased = 0 if self.question.stability else len(feedback.units)  # the inputs at the origin may change too

        def member(row: np.ndarray) -> Feedback:
            scaled = start.at(row[biased:]).scaled(np.diag(1 / self.scale), feedback.units)
            shift = row[:biased] * feedback.units if biased else 0.0
            pairs = zip(scaled.laws, feedback.laws, strict=True)
            return replace(scaled, laws=tuple(law._replace(rest=first.rest + shift) for law, first in pairs))

        best = mean = np.append(np.zeros(biased), start.parameters)
        spread, score = 0.5 + 0.5 * np.abs(mean), 0.0
        for generation in range(generations):
            rows = np.vstack([best, mean + spread * self.random.standard_normal((POPULATION - 1, len(mean)))])
            scores = self.scores(list(map(member, rows)))
            order = np.argsort(THRIFT * (rows**2).mean(axis=1) - scores)[:ELITE]
            if 0 < score > scores[order[0]] - 0.002 and generation >= generations // 3:
                break
            best, score = rows[order[0]], scores[order[0]]
            spread = 0.5 * spread + 0.5 * np.sqrt(((rows[order] - mean) ** 2).mean(axis=0))
            mean = rows[order].mean(axis=0)
        return member(best), float(score)


def _scattered(points: np.ndarray, count: int) -> np.ndarray:
    """Some of the points, each the farthest from those before it, so that corners come first."""
    chosen, gaps = [], norms(points - points.mean(axis=0)) + 1e6
    for _ in range(min(count, len(points))):
        chosen.append(gaps.argmax())
        gaps = np.minimum(gaps, norms(points - points[chosen[-1]]))
    return points[chosen]
