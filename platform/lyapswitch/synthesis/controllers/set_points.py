"""The state to regulate to: one that some input can hold."""

from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.formulas import ALWAYS, closure, without
from lyapswitch.core.expressions.graph import Vector, number
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.question import Question
from lyapswitch.core.questions.safety import Safety
from lyapswitch.synthesis.controllers.plant import Plant
from lyapswitch.synthesis.controllers.regulator import input_sizes
from lyapswitch.synthesis.controllers.rollouts import depth
from lyapswitch.synthesis.learners.sampling import Sampler
from lyapswitch.synthesis.safety.extents import to_sample

TRIED_POINTS, NEWTON_STEPS = 12, 12
ROUNDED = 0.02  # the most by which a typed equilibrium is moved, as a share of the domain's half-widths


def set_point(question: Question, random: np.random.Generator) -> Vector:
    """The equilibrium if convergence is asked or it lies in the goal, and else a state that is deep in the goal."""
    system, plant = question.system, Plant(Problem(question), question.system.origin)
    if not isinstance(question, Safety) or question.stability:
        return _equilibrium(plant)
    goal = question.remain or question.target or ALWAYS
    wanted = closure(without(goal, question.unsafe) if question.unsafe else goal)
    deep, mode = depth(system, wanted, random), next(iter(system.modes))
    if not wanted or (deep(np.zeros((1, system.n)))[0] > 0 and plant.holds(mode)):
        return system.origin
    drawn = np.vstack([Sampler(system, to_sample(system, case), random).draw(200)[:, : system.n] for case in wanted])
    read = np.array([any(atom.expr.free & y.free for case in goal for atom in case) for y in system.y])
    for freedom in (1.0, np.where(read, 1e-3, 1.0)):  # then the steps spare the states that the goal reads
        found = (_steady_state(plant, mode, y, freedom) for y in drawn[np.argsort(-deep(drawn))[:TRIED_POINTS]])
        held = [y for y in found if y is not None]
        if held and (depths := deep(np.array(held))).max() > 0:
            return _rounded(plant, held[depths.argmax()], 4)
    return system.origin


def _equilibrium(plant: Plant) -> Vector:
    """A typed equilibrium has few digits, so the state that can be held may lie a little way from it."""
    system, origin = plant.system, plant.open.origin
    mode = next(filter(system.active_at_origin, system.modes), None)
    y = None if mode is None or plant.holds(mode) else _steady_state(plant, mode, np.zeros(system.n))
    return origin if y is None or np.abs(y / system.domain.scale).max() > ROUNDED else _rounded(plant, y, 11)


def _steady_state(plant: Plant, mode: str, y: np.ndarray, freedom: np.ndarray | float = 1.0) -> np.ndarray | None:
    """One in the domain, by Newton's steps of least norm from y, in states and inputs together."""
    system, u, scale = plant.system, plant.rest[mode], plant.system.domain.scale
    sizes = np.append(scale * freedom, input_sizes(plant))
    for _ in range(NEWTON_STEPS):
        a, b = plant.jacobians(mode, u, y)
        drift = np.nan_to_num(plant.field(mode, y[None], u)[0] - system.discrete * y) / scale
        slopes = np.hstack([a - system.discrete * np.eye(system.n), b]) * sizes / scale[:, None]
        step = np.linalg.lstsq(slopes, drift, rcond=1e-9)[0] * sizes
        y, u = y - step[: system.n], (u - step[system.n :]).clip(*plant.limits)
        if np.abs(step / sizes).max() < 1e-9:
            break
    rests = np.abs(drift).max() < 1e-6 * np.abs(slopes).max()
    return y if rests and system.domain.contains(y[None])[0] else None


def _rounded(plant: Plant, y: np.ndarray, digits: int) -> Vector:
    """In the user's coordinates, to that many digits of the domain's half-widths."""
    places = digits - np.floor(np.log10(plant.system.domain.scale)).astype(int)
    point = (y + plant.system.centre).tolist()
    return tuple(number(round(Fraction(x), int(own))) for x, own in zip(point, places, strict=True))
