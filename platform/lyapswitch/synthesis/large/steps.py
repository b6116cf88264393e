"""One subsystem's part of a step of sequential linear programming. It reads no other shape, so an actor can do it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lyapswitch.synthesis.large.shapes import Shape
from lyapswitch.synthesis.learners.learner import SolverError
from lyapswitch.synthesis.learners.simplex import Programme

PENALTY = 4.0  # on a violation as large as the decay that is asked for, beside the logarithm of the volume
OWN_MOVES = (1.0, 0.4)  # of the steps that a shape takes alone, as shares of the joint step's
OWN_REPAIRS = (0.02, 0.006, 0.002)
WORST_VIOLATION = 1e5


class Model(NamedTuple):
    """The linear programme of a step: the least costs · x with shared · r + own · x ≤ limits, for x from low to high.

    r changes the logarithms of the reaches of `states`. x has a move along each of `directions`, and then the
    violation. `growth` takes the moves to the change in the logarithm of each ray's radius.
    """

    states: list[int]
    shared: np.ndarray
    own: np.ndarray
    limits: np.ndarray
    costs: np.ndarray
    low: np.ndarray
    high: np.ndarray
    directions: np.ndarray
    growth: np.ndarray

    def apply(self, shape: Shape, x: np.ndarray) -> None:
        fall = shape.degree * (self.growth @ x[:-1]).max()  # H must stay positive
        shape.weights = shape.weights + self.directions @ x[:-1] * min(1.0, 0.6 / max(fall, 1e-9))


def model_of(shape: Shape, reaches: np.ndarray, excesses: np.ndarray, move: float) -> Model:
    """Its rows ask for decay and keep the rays within the reaches. Those that cannot bind are left out."""
    k, directions = len(shape.states), shape.directions()
    excess, along, by_signal = shape.linearised(reaches, excesses, directions)
    near = excess + move * (np.abs(along).sum(axis=1) + 2 * np.abs(by_signal).sum(axis=1)) > 0
    by_neighbour = by_signal[near] @ (shape.gains * reaches[shape.neighbours] / shape.heard(reaches)[:, None])

    monomials, extents = shape.extents()
    growth = -(monomials @ directions) / (monomials @ shape.weights)[:, None] / shape.degree
    gaps = np.log(extents / reaches[shape.states] + 1e-300) + shape.room
    rays, states = np.nonzero(gaps > -3 * move)

    shared = np.zeros((len(by_neighbour) + len(rays), len(shape.neighbours) + k))
    shared[: len(by_neighbour), :-k], shared[len(by_neighbour) :, -k:] = by_neighbour, -np.eye(k)[states]
    own = np.column_stack([np.vstack([along[near], growth[rays]]), -np.ones(len(shared))])
    limits = -np.concatenate([excess[near], gaps[rays, states]])
    volumes = shape.radii(shape.weights)[: shape.even] ** k
    costs = np.append(-k * volumes @ growth[: shape.even] / volumes.sum(), PENALTY / shape.decay)
    moves = np.full(len(directions), move)
    low, high = np.append(-moves, 0.0), np.append(moves, np.inf)
    return Model(shape.neighbours + shape.states, shared, own, limits, costs, low, high, directions, growth)


def _improve(shape: Shape, reaches: np.ndarray, moves: Iterable[float]) -> None:
    """Take a step of each size, with the reaches and the samples' settings fixed."""
    for move in moves:
        model = model_of(shape, reaches, shape.excesses(reaches), move)
        programme, one = Programme(model.costs, WORST_VIOLATION), np.eye(len(model.costs))
        rows = np.vstack([model.own, -one, one[:-1]])
        programme.add(rows, np.concatenate([model.limits, -model.low, model.high[:-1]]), slice(None))
        with suppress(SolverError):
            if (x := programme.solve()) is not None:
                model.apply(shape, x)


def prepared(shape: Shape, reaches: np.ndarray, move: float, whiten: bool) -> tuple[Shape, Model]:
    """The shape after some steps of its own, and its model for a joint step."""
    if whiten:
        shape.whiten()
        shape.worst(reaches)  # the new samples have no settings yet
    if len(shape.states) > 1:  # an interval has no shape to improve
        _improve(shape, reaches, (move * share for share in OWN_MOVES))
    return shape, model_of(shape, reaches, shape.worst(reaches), move)


def repaired(shape: Shape, reaches: np.ndarray) -> Shape:
    """The shape after some steps of its own, to meet the samples that it has just learned."""
    shape.worst(reaches)
    _improve(shape, reaches, OWN_REPAIRS)
    return shape
