"""Functions for all the subsystems of a network at once, shaped for the largest region that they can prove together.

A subsystem that reaches further disturbs its neighbours more. Sequential linear programming weighs that: it maximises
the sum of the logarithms of the volumes. A joint step moves the reaches too, by one sparse programme. Between those
steps the reaches are fixed, so each subsystem works alone, on an actor if there are any.
"""

import time
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse

from lyapswitch.checking.kinds.large import CompositeCertificate
from lyapswitch.checking.session import Session
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.model.subsystems import Split
from lyapswitch.core.proof.prover import Outcome
from lyapswitch.core.questions.large.composition import CompositeProof, subsystems_of
from lyapswitch.core.questions.large.structured import orthant, room
from lyapswitch.core.questions.stability import Stability
from lyapswitch.synthesis import conic
from lyapswitch.synthesis.large.shapes import DECAY, LEVELS, Shape
from lyapswitch.synthesis.large.splits import decay_rate, depth
from lyapswitch.synthesis.large.steps import Model, prepared, repaired

LONG_MOVE = 0.15  # the most that an edge may move in a step, as a share of its radius; a reach may move twice that
MOST_STEPS = 25  # joint steps of that size, to balance the subsystems and again to grow them
SHORT_MOVES = [0.1, 0.06, 0.035, 0.02, 0.012, 0.007, 0.004, 0.002]  # of the joint steps after those
REPAIRS = [0.03, 0.015, 0.006, 0.002]  # the same, after counterexamples
WHITENINGS = (2, 4)  # the long steps before which coordinates are changed, as they are after the last
CASCADE_LOSS = 0.2  # the margins along a cascade add up to this, and its first reach shrinks by about as much
SAMPLING_ERRORS = {1: 0.0, 2: 0.01}  # by the number of states: what a margin must cover, even so
LAST_RETREATS = [0.995, 0.99, 0.98, 0.95, 0.9, 0.8, 0.6, 0.6]
LINEAR = 1e-4  # the share of the domain in which the nonlinear terms are taken not to matter
NONLINEARITY = 0.05  # the violation that they may add where the growth starts
NEGLIGIBLE, STALLED = 0.01, 0.9  # violations, as shares of the decay that is asked for
ROUNDS = 15
BUDGET = 500_000  # boxes for one obligation


def _minimiser(
    matrix: sparse.sparray, limits: np.ndarray, costs: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray | None:
    """Of costs · x, with matrix · x ≤ limits and x in its range, in about as many steps at any size."""
    one, limits = sparse.eye_array(len(costs)), np.concatenate([limits, -low, high])
    rows, limits = sparse.vstack([matrix, -one, one], format="csr")[limits < np.inf], limits[limits < np.inf]
    _, x = conic.minimise(
        costs,
        rows,
        limits,
        nonnegative=len(limits),
        tolerance=1e-6,
        direct_solve_method="qdldl",
        iterative_refinement_enable=False,
    )
    return x.clip(low, high) if np.isfinite(x).all() else None


def _joined(models: Sequence[Model], n: int) -> sparse.coo_array:
    """The models' rows, one under another, over the n reaches and then each model's own unknowns."""
    entries, top, left = [], 0, n
    for model in models:
        matrix, own = np.hstack([model.shared, model.own]), left + np.arange(len(model.costs))
        rows, columns = np.nonzero(matrix)
        entries.append((matrix[rows, columns], top + rows, np.append(model.states, own)[columns]))
        top, left = top + len(matrix), left + len(own)
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sparse.coo_array((values, (rows, columns)), (top, left))


class Network:
    """`reaches` has a bound on each state over its subsystem's region, which its neighbours assume."""

    def __init__(
        self, question: Stability, session: Session, split: Split, jacobians: np.ndarray, random: np.random.Generator
    ) -> None:
        self.question, self.session, self.split, system = question, session, split, question.system
        signs = orthant(system.domain)
        self.shapes = [Shape(system, part, signs, jacobians, random) for part in subsystems_of(system, split)]
        slowest = min(decay_rate(matrix, system.discrete) for matrix in jacobians)
        share = CASCADE_LOSS / depth(jacobians, split)
        for shape in self.shapes:
            shape.ask(max(share, SAMPLING_ERRORS.get(len(shape.states), DECAY)))
            if slowest > 0:  # in a diffusion, neighbours use up most of a subsystem's own rate
                shape.ask(slowest / 4 / shape.speed)
        self.walls = room(system.domain) * (1 - 1e-9)
        if system.domain.radius is not None:
            self.walls = np.full(system.n, self.walls.item() / np.sqrt(system.n))
        self.reaches = self.walls.copy()
        for shape in self.shapes:
            extents = shape.extents()[1].max(axis=0) * (1 + shape.room)
            factor = (self.walls[shape.states] / extents).min()
            shape.scale(factor)
            self.reaches[shape.states] = extents * factor

    def _scale(self, factor: float) -> None:
        self.reaches = self.reaches * factor
        for shape in self.shapes:
            shape.scale(factor)

    def _holds(self) -> bool:
        return all(shape.holds(self.reaches) for shape in self.shapes)

    def _violation(self) -> float:
        return max(shape.worst(self.reaches).max() for shape in self.shapes)

    def _balance(self) -> bool:
        """Find sizes at which each subsystem outweighs its neighbours, so near the equilibrium that all is linear.

        Then stretch them all until the nonlinear terms matter, but not much. Says whether there are such sizes.
        """
        self._scale(LINEAR)
        violations: list[float] = []
        while not (self._holds() or (violations and violations[-1] < NEGLIGIBLE)):
            violations.append(self._step(LONG_MOVE, len(violations) in WHITENINGS).sum())
            left = MOST_STEPS - len(violations)
            if len(violations) > 5 and not violations[-1] < (violations[-4] - violations[-1]) / 3 * left:
                return False  # at that pace, it would take too long
        allowed = max(self._violation(), 0.0) + NONLINEARITY
        self._scale((self.walls / self.reaches).min())
        for _ in range(20):
            if self._violation() <= allowed:
                break
            self._scale(0.6)
        return True

    def _grow(self) -> bool:
        """Take long steps while a reach is still on its way, and then ever shorter ones. Says whether that worked."""
        reaches = []
        for count in range(MOST_STEPS):
            reaches.append(self.reaches)
            self._advance(LONG_MOVE, count in WHITENINGS)
            if count > WHITENINGS[-1] and np.log(self.reaches / reaches[-2]).max() < LONG_MOVE:
                break
        for move in SHORT_MOVES:
            self._advance(move, move == SHORT_MOVES[0])
        for factor in LAST_RETREATS:
            if all(shape.falls(self.reaches) for shape in self.shapes):
                return True
            self._scale(factor)
        return False

    def _advance(self, move: float, whiten: bool) -> None:
        """A violation that a step cannot remove may lie past a kink, where no slope leads back. So retreat from it."""
        if self._step(move, whiten).max() > STALLED:
            self._scale(np.exp(-2 * move))

    def _step(self, move: float, whiten: bool = False) -> np.ndarray:
        """Let each shape improve alone, and then take a joint step. Returns each violation left, over its decay.

        The unknowns are the changes to the logarithms of the reaches, and then those of each shape's `Model`.
        """
        n, work = len(self.walls), partial(prepared, reaches=self.reaches, move=move, whiten=whiten)
        self.shapes, models = map(list, zip(*self.session.dispatcher.map(work, self.shapes), strict=True))
        furthest = np.minimum(2 * move, np.log(self.walls / self.reaches))
        x = _minimiser(
            _joined(models, n),
            np.concatenate([model.limits for model in models]),
            np.concatenate([np.full(n, 1e-4), *(model.costs for model in models)]),
            np.concatenate([np.full(n, -2 * move), *(model.low for model in models)]),
            np.concatenate([furthest, *(model.high for model in models)]),
        )
        if x is None:
            return np.full(len(models), np.inf)
        logs, *steps = np.split(x, np.cumsum([n, *(len(model.costs) for model in models[:-1])]))
        self.reaches = np.minimum(self.reaches * np.exp(logs), self.walls)
        for shape, model, step in zip(self.shapes, models, steps, strict=True):
            model.apply(shape, step)
        return np.array([step[-1] / shape.decay for step, shape in zip(steps, self.shapes, strict=True)])

    def _repair(self, failed: list[int]) -> None:
        """Those shapes alone, so that the others stay proved; or, if that is not enough, all of them together."""
        shapes = self.session.dispatcher.map(partial(repaired, reaches=self.reaches), [self.shapes[k] for k in failed])
        for index, shape in zip(failed, shapes, strict=True):
            self.shapes[index] = shape
        if not all(shape.holds(self.reaches) for shape in shapes):
            for move in REPAIRS:
                self._step(move)

    def prove(self, wait: Expr, to_beat: float) -> CompositeCertificate | None:
        """Shape the functions, verify each subsystem, and learn from what fails. `to_beat` is a rival's `log_share`."""
        session, count = self.session, len(self.split)
        session.say(f"shaping the functions of {count} subsystems")
        for _ in range(ROUNDS if self._balance() and self._grow() else 0):
            forms = tuple(shape.form() for shape in self.shapes)
            proof = CompositeCertificate(self.question, wait, 1.0, self.split, forms, self.reaches)
            if proof.log_share <= to_beat:
                break
            begun, boxes = time.monotonic(), session.prover.boxes
            session.say(f"verifying {count} subsystems")
            failed = [index for index in range(count) if not self._verify(proof, index)]
            outcome = "violated" if failed else "proved"
            session.record("the subsystems", proof.family, outcome, begun, session.prover.boxes - boxes)
            if not failed:
                return proof
            session.say(f"repairing the functions of {len(failed)} subsystems")
            self._repair(failed)
        session.record("the subsystems", f"{count} subsystems", "no candidate")
        return None

    def _verify(self, proof: CompositeProof, index: int) -> bool:
        """Whether that subsystem's conditions are proved. Its shape learns from those that are not."""
        items = proof.obligations_of(index)
        failures = [failure for item in items for failure in self.session.prover.within(item, BUDGET)]
        for failure in failures:
            self._learn(self.shapes[index], failure)
        return not failures

    def _learn(self, shape: Shape, failure: Outcome) -> None:
        """Its points are in the variables that `CompositeProof.obligations_of` describes."""
        k, discrete = len(shape.states), self.question.system.discrete
        low, high = shape.ranges
        if failure.obligation.condition == "reach":
            shape.room = min(1.5 * shape.room, 0.05)
        else:
            shape.decay = min(1.5 * shape.decay, 0.5)
        for point in failure.points[:: max(1, len(failure.points) // 12)]:
            z = np.linalg.solve(shape.basis, point[:k] * self.reaches[shape.states]) + 1e-300
            if failure.obligation.condition == "reach":
                shape.add(z[None] / np.abs(z).max())
                continue
            settings = point[k + discrete :][: shape.samples.settings.shape[1]].copy()
            settings[: len(low)] = (2 * settings[: len(low)] - low - high) / (high - low)
            own = shape.gauge(z)
            level = point[k] if discrete else own
            levels = np.append(LEVELS[[0, -1]], np.clip(level, LEVELS[0], 1.0))
            shape.add(z[None] / np.abs(z).max(), levels, min(1.0, own / (level + 1e-300)), settings)
