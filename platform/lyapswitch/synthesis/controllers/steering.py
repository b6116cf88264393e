"""A feedback for a question of safety: regulators and tuned laws are tried by simulation, and the best are proved."""

from dataclasses import replace

import numpy as np

from lyapswitch.core.questions.safety import Safety
from lyapswitch.synthesis.controllers.loops import ClosedLoops
from lyapswitch.synthesis.controllers.regulator import regulator
from lyapswitch.synthesis.controllers.rollouts import Rollouts
from lyapswitch.synthesis.learners.feedback import Feedback, Law

EFFORTS = (1.0, 0.1, 10.0, 0.01)
CLEAR = 0.03  # a score with which the first regulator is proved before any other is tried
NEURONS = (0, 4, 0, 8)  # in each search, one after another
GENERATIONS = 24
SLICE = 20.0  # seconds for one closed loop


def steer(loops: ClosedLoops, question: Safety, random: np.random.Generator) -> None:
    """Stop at the first certificate or, with no `initial`, prove the best regulator and the best tuned law."""
    plant = loops.plant
    rollouts, feedbacks = Rollouts(plant, question, random), [regulator(plant, EFFORTS[0])]
    tried = bool(question.initial) and rollouts.scores(feedbacks)[0] > CLEAR
    if tried and loops.solve(feedbacks[0], SLICE):
        return
    feedbacks += [regulator(plant, effort) for effort in EFFORTS[1:]]
    feedbacks.append(replace(feedbacks[0], laws=tuple(Law.linear(law.rest, 0 * law.gain) for law in feedbacks[0].laws)))
    scores = rollouts.scores(feedbacks)
    order = np.argsort(-scores.round(2), kind="stable")
    for index in order[:2]:
        if scores[index] > 0 and (index or not tried) and loops.solve(feedbacks[index], SLICE):
            break
    _tune(loops, question, rollouts, feedbacks[order[0]], scores[order[0]])


def _tune(loops: ClosedLoops, question: Safety, rollouts: Rollouts, leader: Feedback, lead: float) -> None:
    """Improve on the leading feedback, whose score is `lead`, and prove what seems better."""
    basis = np.diag(1 / loops.plant.system.domain.scale)
    for neurons in NEURONS:
        if loops.best and (question.initial or loops.best.share > 0.97):
            return
        start = replace(leader, laws=tuple(law.widened(neurons, basis, rollouts.random) for law in leader.laws))
        loops.session.say(f"tuning {start} on simulated runs")
        feedback, score = rollouts.improved(start, GENERATIONS)
        if score > max(0, 1.03 * lead if loops.best else 0):
            loops.solve(feedback, SLICE)
        elif loops.best:
            return
        if score > lead:
            leader, lead = feedback, score
    if not loops.best:
        loops.solve(leader, 3 * SLICE)
