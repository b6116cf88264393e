"""A feedback for a question of safety: regulators and tuned laws are tried by simulation, and the best are proved."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.formulas import ALWAYS, closure, without
from lyapswitch.core.expressions.graph import Vector, number
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.safety import Safety
from lyapswitch.synthesis.controllers.loops import ClosedLoops
from lyapswitch.synthesis.controllers.plant import Plant
from lyapswitch.synthesis.controllers.regulator import input_sizes, regulator
from lyapswitch.synthesis.controllers.rollouts import Rollouts, depth
from lyapswitch.synthesis.learners.feedback import Law
from lyapswitch.synthesis.learners.sampling import Sampler

EFFORTS = (1.0, 0.1, 10.0, 0.01)
CLEAR = 0.03  # a score with which the first regulator is proved before any other is tried
NEURONS = (0, 4, 0, 8)  # in each search, one after another
GENERATIONS = 24
SLICE = 20.0  # seconds for one closed loop
TRIED_POINTS, NEWTON_STEPS = 12, 12


def set_point(question: Safety, random: np.random.Generator) -> Vector:
    """Where to regulate to: the origin if it will do, and else a state that an input can hold, deep in the goal."""
    system, plant = question.system, Plant(Problem(question), question.system.origin)
    goal = question.remain or question.target or ALWAYS
    wanted = closure(without(goal, question.unsafe) if question.unsafe else goal)
    deep, mode, scale = depth(system, wanted, random), next(iter(system.modes)), system.domain.scale
    if question.stability or not wanted or (deep(np.zeros((1, system.n)))[0] > 0 and plant.holds(mode)):
        return system.origin
    drawn = np.vstack([Sampler(system, ClosedSet(case), random).draw(200)[:, : system.n] for case in wanted])
    sizes, held = np.append(scale, input_sizes(plant)), []
    for y in drawn[np.argsort(-deep(drawn))[:TRIED_POINTS]]:
        u = plant.rest[mode]
        for _ in range(NEWTON_STEPS):  # of least norm, in states and inputs together
            a, b = plant.jacobians(mode, u, y)
            drift = np.nan_to_num(plant.field(mode, y[None], u)[0] - system.discrete * y) / scale
            slopes = np.hstack([a - system.discrete * np.eye(system.n), b]) * sizes / scale[:, None]
            step = np.linalg.lstsq(slopes, drift, rcond=1e-9)[0] * sizes
            y, u = y - step[: system.n], (u - step[system.n :]).clip(*plant.limits)
            if np.abs(step / sizes).max() < 1e-9:
                break
        if np.abs(drift).max() < 1e-6 * np.abs(slopes).max() and system.domain.contains(y[None])[0]:
            held.append(y)
    if not held or (depths := deep(np.array(held))).max() <= 0:
        return system.origin
    digits = 4 - np.floor(np.log10(scale)).astype(int)
    point = (held[depths.argmax()] + system.centre).tolist()
    return tuple(number(round(Fraction(x), int(places))) for x, places in zip(point, digits, strict=True))


def steer(loops: ClosedLoops, question: Safety, random: np.random.Generator) -> None:
    """Stop at the first certificate or, with no `initial`, prove the best regulator and the best tuned law."""
    plant, session = loops.plant, loops.session
    rollouts, feedbacks = Rollouts(plant, question, random), [regulator(plant, EFFORTS[0])]
    if (tried := bool(question.initial) and rollouts.scores(feedbacks)[0] > CLEAR) and loops.solve(feedbacks[0], SLICE):
        return
    feedbacks += [regulator(plant, effort) for effort in EFFORTS[1:]]
    feedbacks.append(replace(feedbacks[0], laws=tuple(Law.linear(law.rest, 0 * law.gain) for law in feedbacks[0].laws)))
    scores = rollouts.scores(feedbacks)
    order = np.argsort(-scores.round(2), kind="stable")
    for index in order[:2]:
        if scores[index] > 0 and (index or not tried) and loops.solve(feedbacks[index], SLICE):
            break
    leader, lead = feedbacks[order[0]], scores[order[0]]
    for neurons in NEURONS:
        if loops.best and (question.initial or loops.best.share > 0.97):
            return
        basis = np.diag(1 / plant.system.domain.scale)
        start = replace(leader, laws=tuple(law.widened(neurons, basis, random) for law in leader.laws))
        session.say(f"tuning {start} on simulated runs")
        feedback, score = rollouts.improved(start, GENERATIONS)
        if score > max(0, 1.03 * lead if loops.best else 0):
            loops.solve(feedback, SLICE)
        elif loops.best:
            return
        if score > lead:
            leader, lead = feedback, score
    if not loops.best:
        loops.solve(leader, 3 * SLICE)
