"""Functions for all the subsystems of a network at once, shaped for the largest region that they can prove together.

A subsystem that reaches further disturbs its neighbours more. Sequential linear programming weighs that: it maximises
the sum of the logarithms of the volumes, with sparse constraints, so a step costs about the same for each subsystem.
"""

import time
from collections.abc import Callable

import clarabel
import numpy as np
from scipy import sparse

from lyapswitch.checking.session import Session
from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.model.subsystems import Split
from lyapswitch.core.proof.prover import Outcome
from lyapswitch.core.questions.large.composition import CompositeProof, subsystems_of
from lyapswitch.core.questions.stability import Stability
from lyapswitch.synthesis.large.shapes import LEVELS, Shape
from lyapswitch.synthesis.large.splits import decay_rate

FIRST_MOVES = [0.15] * 20 + [0.15 * 0.8**k for k in range(18)]  # the most that an edge may move in each step
REPAIRS = [0.03, 0.03, 0.015, 0.008, 0.004, 0.002]  # the same, after counterexamples
WHITENINGS = (6, 13, 21)  # the steps before which coordinates are changed; there are fewer repairs than that
PENALTY = 100.0  # on each subsystem's worst violation, beside the logarithm of its volume
ROUNDS = 15
BUDGET = 500_000  # boxes for one obligation


def _minimiser(
    matrix: sparse.sparray, limits: np.ndarray, costs: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray | None:
    """Of costs · x, with matrix · x ≤ limits and x in its range, in about as many steps at any size."""
    one, limits = sparse.eye_array(len(costs)), np.concatenate([limits, -low, high])
    rows, limits = sparse.vstack([matrix, -one, one], format="csr")[limits < np.inf].tocsc(), limits[limits < np.inf]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.time_limit, settings.direct_solve_method = False, check_time(), "qdldl"
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-6
    settings.iterative_refinement_enable = False
    cones = [clarabel.NonnegativeConeT(len(limits))]
    x = np.array(clarabel.DefaultSolver(0 * one.tocsc(), costs, rows, limits, cones, settings).solve().x)
    return x.clip(low, high) if np.isfinite(x).all() else None


class Network:
    """`reaches` has a bound on each state over its subsystem's region, which its neighbours assume."""

    def __init__(self, question: Stability, split: Split, jacobians: np.ndarray, random: np.random.Generator) -> None:
        self.question, self.split, system = question, split, question.system
        self.shapes = [Shape(system, part, jacobians, random) for part in subsystems_of(system, split)]
        slowest = min(decay_rate(matrix, system.discrete) for matrix in jacobians)
        for shape in (
            self.shapes if slowest > 0 else ()
        ):  # in a diffusion, neighbours use up most of a subsystem's own rate
            shape.ask(slowest / 4)
        self.walls = np.abs(system.domain.inner_box).min(axis=0) * (1 - 1e-9)
        if system.domain.radius is not None:
            self.walls = np.full(system.n, self.walls.min() / np.sqrt(system.n))
        self.reaches = self.walls.copy()
        for shape in self.shapes:
            extents = shape.extents()[1].max(axis=0) * (1 + shape.room)
            factor = (self.walls[shape.states] / extents).min()
            shape.weights, self.reaches[shape.states] = shape.weights / factor**shape.degree, extents * factor
        self._scale(1e-4)
        linear = self._violation()
        self._scale(1e4)
        for _ in range(20):  # start where the nonlinear terms matter, but not much
            if self._violation() <= max(linear, 0.0) + 0.3:
                break
            self._scale(0.6)

    def _scale(self, factor: float) -> None:
        self.reaches = self.reaches * factor
        for shape in self.shapes:
            shape.weights = shape.weights / factor**shape.degree

    def _violation(self) -> float:
        return max(shape.worst(self.reaches).max() for shape in self.shapes)

    def improve(self, moves: list[float]) -> bool:
        """Take a step of each size. Says whether the conditions then hold on the samples."""
        violations = []
        for count, move in enumerate(moves):
            for shape in self.shapes if count in WHITENINGS else ():
                shape.whiten()
            violations.append(self._step(move))
            if len(violations) > 8 and violations[-1] > max(0.1, 0.97 * violations[-6]):
                return False
        return all(shape.worst(self.reaches).max() < shape.decay for shape in self.shapes)

    def _step(self, move: float) -> float:
        """The unknowns are the logarithms of the reaches, and then for each shape its moves and its violation.

        Returns the sum of the violations that the linear programme could not remove.
        """
        n, count = len(self.walls), len(self.shapes)
        lows, highs = [np.full(n, -2 * move)], [np.minimum(2 * move, np.log(self.walls / self.reaches))]
        costs, shared, blocks, limits, bases = [np.full(n, 1e-4)], [], [], [], []
        for shape in self.shapes:
            check_time()
            directions = shape.directions()
            excess, along, heard = shape.linearised(self.reaches, directions)
            loudness = shape.heard * self.reaches / (shape.heard @ self.reaches)[:, None]
            monomials, extents = shape.extents()
            growth = -(monomials @ directions) / (monomials @ shape.weights)[:, None] / shape.degree
            gaps = np.log(extents / self.reaches[shape.states] + 1e-300) + shape.room
            rays, states = np.nonzero(gaps > -3 * move)
            near = excess + move * (np.abs(along).sum(axis=1) + 2 * np.abs(heard).sum(axis=1)) > 0
            own = sparse.csr_array(
                (-np.ones(len(rays)), (np.arange(len(rays)), np.take(shape.states, states))), (len(rays), n)
            )
            shared += [sparse.csr_array(heard[near]) @ sparse.csr_array(loudness), own]
            rows = np.vstack([along[near], growth[rays]])
            blocks.append(sparse.coo_array(np.column_stack([rows, -np.ones(len(rows))])))
            limits += [-excess[near], -gaps[rays, states]]
            volumes = shape.radii(shape.weights)[: shape.even] ** len(shape.states)
            costs.append(np.append(-len(shape.states) * volumes @ growth[: shape.even] / volumes.sum(), PENALTY))
            lows.append(np.append(np.full(len(directions), -move), 0.0))
            highs.append(np.append(np.full(len(directions), move), np.inf))
            bases.append((directions, growth))
        matrix = sparse.hstack([sparse.vstack(shared), sparse.block_diag(blocks)])
        x = _minimiser(matrix, *map(np.concatenate, (limits, costs, lows, highs)))
        if x is None:
            return np.inf
        logs, *steps = np.split(x, np.cumsum([len(part) for part in lows[:count]]))
        self.reaches = np.minimum(self.reaches * np.exp(logs), self.walls)
        for shape, step, (directions, growth) in zip(self.shapes, steps, bases, strict=True):
            fall = shape.degree * (growth @ step[:-1]).max()  # H must stay positive
            shape.weights = shape.weights + directions @ step[:-1] * min(1.0, 0.6 / max(fall, 1e-9))
        return sum(step[-1] for step in steps)

    def prove(self, session: Session, wait: Expr, make: Callable[..., CompositeProof]) -> CompositeProof | None:
        """Shape the functions, verify each subsystem, and learn from what fails."""
        for attempt in range(ROUNDS):
            session.say(f"shaping the functions of {len(self.split)} subsystems")
            if not self.improve(REPAIRS if attempt else FIRST_MOVES) and not attempt:
                break
            proof = make(self.question, wait, 1.0, self.split, tuple(s.form() for s in self.shapes), self.reaches)
            begun, boxes, failed = time.monotonic(), session.prover.boxes, 0
            session.say(f"verifying {len(self.split)} subsystems")
            for index, shape in enumerate(self.shapes):
                for item in proof.obligations_of(index):
                    for failure in session.prover.within(item, BUDGET):
                        self._learn(shape, failure)
                        failed += 1
            outcome = "violated" if failed else "proved"
            session.record("the subsystems", proof.family, outcome, begun, session.prover.boxes - boxes)
            if not failed:
                return proof
        session.record("the subsystems", f"{len(self.split)} subsystems", "no candidate")
        return None

    def _learn(self, shape: Shape, failure: Outcome) -> None:
        """Its points are in the variables that `CompositeProof.obligations_of` describes."""
        k, discrete = len(shape.states), self.question.system.discrete
        low, high = shape.system.box[:, shape.system.n : shape.system.n + len(shape.system.ranges)]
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
            level = abs(point[k]) if discrete else own
            settings[len(low) :] *= np.sign(point[k]) if discrete else 1.0
            levels = np.append(LEVELS[[0, -1]], np.clip(level, LEVELS[0], 1.0))
            shape.add(z[None] / np.abs(z).max(), levels, min(1.0, own / (level + 1e-300)), settings)
