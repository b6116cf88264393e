"""By how much one piece of a maximum fails a condition, and a compiled search for where it fails most.

A piece has to fall only where it is the greatest and V ≤ 1. Elsewhere it is excused, by penalties that grow smoothly
from zero, so the excess is smooth in the state, and at its local maxima the penalties' slopes are the multipliers of
those constraints. The gradient by the weights at such a point is then that of the worst case itself.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.arithmetic.kernels import allocating_kernel
from lyapswitch.simulation.flow import evaluate
from lyapswitch.synthesis.learners.pieces import fill_features, fill_products, helper, inner, subroutine
from lyapswitch.synthesis.learners.settling import move_inside

PROBE = 1e-6  # the step of finite differences, as a share of the set's size
LONGEST, SETTLED = 1.0, 1e-4  # a step of the search, in standard deviations of the set; and a gain that ends it
CROSSING, MOST_CROSSED = 1000.0, 0.15  # the penalty's curvature beyond a deadzone's edge, and how far it is applied
WALL, SWITCH, STEP, FLOW = range(4)
PRESENT, AHEAD, NOTHING, JUMP = range(4)  # rows of `Scratch.vectors`; for a flow, the second is the velocity
NEGLIGIBLE = 0.02  # a piece that is so far under those that count is left out of the finite differences


class Criterion(NamedTuple):
    """A condition on maxima.

    Attributes:
        tape: gives the present state, the state ahead and the velocity.
        zones: the deadzones, as a `Maximum` has them.
        frame: from the states and the deadzones to the coordinates in which the pieces have their weights.
        present, ahead: the pieces' weights, and then the factors on those two terms.
        margin: by which V must fall, per unit of distance at the speed `slow`, or be above zero on a wall.
        stiffness, steepest: the penalties' curvature, and their greatest slope.
        hurry: 1 to weigh a motion by the root of its speed, since slow ones fail first; 0 to weigh all alike.
    """

    kind: int
    tape: Any
    zones: np.ndarray
    frame: np.ndarray
    present: np.ndarray
    ahead: np.ndarray
    present_factor: float
    ahead_factor: float
    margin: float
    slow: float
    stiffness: float
    steepest: float
    hurry: float


class Scratch(NamedTuple):
    """`excess_at` leaves the gradient by the weights: `ahead` for the piece, and slopes[j] · `present` for each."""

    raw: np.ndarray
    vectors: np.ndarray
    present: np.ndarray
    ahead: np.ndarray
    heights: np.ndarray
    slopes: np.ndarray
    counted: np.ndarray


def scratch_for(criterion: Criterion) -> Scratch:
    (count, width), size = criterion.present.shape, len(criterion.frame)
    (present, ahead), (heights, slopes), raw = np.zeros((2, width)), np.zeros((2, count)), np.zeros((1, 3 * size))
    return Scratch(raw, np.zeros((4, size)), present, ahead, heights, slopes, np.zeros(count, bool))


@helper
def _soft_maximum(piece: int, total: float, stiffness: float, scratch: Scratch) -> float:
    """The greatest Σ λ_j · heights_j − |λ − total · e_piece|² / (2 · stiffness) for λ ≥ 0 with that total.

    It is at most total times the greatest height. `slopes` gets λ.
    """
    heights, shares, counted = scratch.heights, scratch.slopes, scratch.counted
    level, before = stiffness * heights[piece], -1
    for j in range(len(heights)):
        shares[j] = stiffness * heights[j] + (total if j == piece else 0.0) if counted[j] else -np.inf
    while True:  # Michelot's projection on a simplex
        count, excess = 0, -total
        for share in shares:
            if share > level:
                count, excess = count + 1, excess + share
        if count == before or not count:
            break
        level, before = max(level, excess / count), count
    value = 0.0
    for j in range(len(heights)):
        near, shares[j] = shares[j] > level - stiffness * NEGLIGIBLE, max(shares[j] - level, 0.0)
        if counted[j]:
            value += shares[j] * heights[j] - (shares[j] - (total if j == piece else 0.0)) ** 2 / (2 * stiffness)
        counted[j] = near or j == piece
    return value


@helper
def _add_zone_rates(criterion: Criterion, piece: int, size: float, scratch: Scratch) -> float:
    """Complete the velocity, and return a penalty.

    The piece's rate jumps at a deadzone's edge. Near one, the rate of the far side is taken if that, as a share of
    `size`, is worse by more than a penalty for the distance.
    """
    zones, frame, vectors, penalty = criterion.zones, criterion.frame, scratch.vectors, 0.0
    n = len(frame) - len(zones)
    for k in range(len(zones)):
        signal, rate = inner(scratch.raw[0, :n], zones[k]), inner(scratch.raw[0, 2 * n : 3 * n], zones[k])
        beyond = max(zones[k, n] - signal, signal - zones[k, n + 1]) * frame[n + k, n + k]
        outside, vectors[JUMP, n + k] = beyond > 0, rate * frame[n + k, n + k]
        if abs(beyond) < MOST_CROSSED:
            fill_products(0.0, vectors[PRESENT], vectors[JUMP], scratch.ahead)
            jump, cost = inner(criterion.ahead[piece], scratch.ahead) / size, CROSSING / 2 * beyond**2
            if (-jump if outside else jump) > cost:
                outside, penalty = not outside, penalty + cost
        vectors[AHEAD, n + k], vectors[JUMP, n + k] = vectors[JUMP, n + k] if outside else 0.0, 0.0
    return penalty


@subroutine
def excess_at(criterion: Criterion, point: np.ndarray, piece: int, scratch: Scratch) -> float:
    """It reads only the pieces that are `counted`, and leaves those counted that matter near the point."""
    kind, frame, stiffness, vectors = criterion.kind, criterion.frame, criterion.stiffness, scratch.vectors
    heights, slopes, counted, n = scratch.heights, scratch.slopes, scratch.counted, len(frame) - len(criterion.zones)
    evaluate(criterion.tape, point, scratch.raw, 0)
    fill_features(criterion.zones, frame, scratch.raw[0, :n], vectors[PRESENT])
    if kind == FLOW:
        for i in range(len(frame)):
            vectors[AHEAD, i] = inner(scratch.raw[0, 2 * n : 3 * n], frame[i])
    elif kind != WALL:
        fill_features(criterion.zones, frame, scratch.raw[0, n : 2 * n], vectors[AHEAD])
    square, motion = 1e-300, 0.0
    for i in range(n):
        square += vectors[PRESENT, i] ** 2
        motion += (vectors[AHEAD, i] - (0.0 if kind == FLOW else vectors[PRESENT, i])) ** 2
    speed, total, scale, haste = 1.0, -criterion.present_factor, 1.0 if kind == WALL else min(square, 1.0), 1.0
    if kind >= STEP:
        speed = math.sqrt(motion / square) + 0.1 * criterion.slow
        speed = speed if kind == FLOW else min(speed, 1.0)
        total = criterion.steepest if kind == FLOW else min(criterion.steepest, total / speed)
        haste = math.sqrt(1.0 + criterion.hurry * speed / criterion.slow)
    fill_products(1.0, vectors[PRESENT], vectors[NOTHING], scratch.present)
    for j in range(len(heights)):
        heights[j] = inner(criterion.present[j], scratch.present) / scale if counted[j] else -np.inf
    own = criterion.present_factor / speed + total
    excess = own * heights[piece] - _soft_maximum(piece, total, stiffness, scratch)
    for j in range(len(heights)):
        slopes[j] = haste * ((own if j == piece else 0.0) - slopes[j]) / scale
        above = heights[j] * scale - 1.0
        if kind != WALL and above > -NEGLIGIBLE:
            slope, counted[j] = min(max(stiffness * above, 0.0), criterion.steepest), True
            excess -= slope * (above - slope / (2 * stiffness))
            slopes[j] -= haste * slope
    if kind == WALL:
        return excess + criterion.margin
    if kind == FLOW:
        excess -= _add_zone_rates(criterion, piece, speed * scale, scratch)
        fill_products(0.0, vectors[PRESENT], vectors[AHEAD], scratch.ahead)
    else:
        fill_products(criterion.ahead_factor, vectors[AHEAD], vectors[NOTHING], scratch.ahead)
    for i in range(len(scratch.ahead)):
        scratch.ahead[i] *= haste / (speed * scale)
    return haste * excess + inner(criterion.ahead[piece], scratch.ahead) + criterion.margin


@allocating_kernel
def assess(digest: int) -> Callable[..., Any]:
    def assess(
        criterion: Criterion,
        scratch: Scratch,
        points: np.ndarray,
        pieces: np.ndarray,
        excess: np.ndarray,
        gradients: np.ndarray,
    ) -> None:
        """Fill in each point's excess, and for as many as there are `gradients`, its `present`, `ahead`, `slopes`."""
        width = len(scratch.present) + 0 * digest
        for row in range(len(points)):
            for j in range(len(scratch.counted)):
                scratch.counted[j] = True
            excess[row] = excess_at(criterion, points[row], pieces[row], scratch)
            for j in range(width if row < len(gradients) else 0):
                gradients[row, j], gradients[row, width + j] = scratch.present[j], scratch.ahead[j]
            for j in range(len(scratch.slopes) if row < len(gradients) else 0):
                gradients[row, 2 * width + j] = scratch.slopes[j]

    return assess


@helper
def _update(inverse: np.ndarray, step: np.ndarray, fall: np.ndarray, image: np.ndarray, gained: bool) -> None:
    """BFGS, for a step over which the gradient fell by `fall`. With no curvature, the next step is only rescaled."""
    curvature, size = inner(step, fall), len(step)
    for i in range(size):
        image[i] = inner(inverse[i], fall)
    stretch = 1.0 + inner(image, fall) / curvature
    for i in range(size):
        for j in range(size):
            if 1e-12 < curvature < 1e12:
                inverse[i, j] += (stretch * step[i] * step[j] - step[i] * image[j] - image[i] * step[j]) / curvature
                inverse[i, j] *= 1.0 if gained else 0.7
            else:
                inverse[i, j] *= 2.0 if gained else 0.3


@allocating_kernel
def climb(digest: int) -> Callable[..., Any]:
    def climb(
        criterion: Criterion,
        scratch: Scratch,
        where: Any,
        axes: np.ndarray,
        dual: np.ndarray,
        points: np.ndarray,
        pieces: np.ndarray,
        inverses: np.ndarray,
        steps: int,
        excess: np.ndarray,
    ) -> None:
        """Move each point up its piece's excess by quasi-Newton steps, and keep it in the set `where`.

        Steps are sums of the rows of `axes`, and dual · axesᵀ = I. `inverses` are the inverse Hessians, and are kept.
        """
        size, width = len(axes) + 0 * digest, points.shape[1]
        work, trial = np.zeros((4, size)), np.zeros((2, width))
        gradient, new, step, image = work[0], work[1], work[2], work[3]
        for row in range(len(points)):
            point, inverse, excess[row] = points[row], inverses[row], -np.inf
            for turn in range(steps + 1):
                for i in range(size):
                    step[i] = inner(inverse[i], gradient) if turn else 0.0
                if turn and not inner(step, gradient) > SETTLED:
                    break
                shorter = min(1.0, LONGEST / math.sqrt(inner(step, step)))
                for j in range(width):
                    trial[0, j] = point[j] + shorter * inner(step, axes[:, j])
                value = -np.inf
                if move_inside(where, trial[0]):
                    for j in range(len(scratch.counted)):
                        scratch.counted[j] = True
                    value = excess_at(criterion, trial[0], pieces[row], scratch)
                for i in range(size):
                    for j in range(width):
                        trial[1, j] = trial[0, j] + PROBE * axes[i, j]
                    new[i] = (excess_at(criterion, trial[1], pieces[row], scratch) - value) / PROBE
                for j in range(width):
                    trial[1, j] = trial[0, j] - point[j]
                for i in range(size):
                    step[i], fall = inner(dual[i], trial[1]), gradient[i] - new[i]
                    gradient[i], new[i] = new[i] if value > excess[row] else gradient[i], fall
                if turn:
                    _update(inverse, step, new, image, value > excess[row])
                if value > excess[row]:
                    excess[row] = value
                    for j in range(width):
                        point[j] = trial[0, j]

    return climb
