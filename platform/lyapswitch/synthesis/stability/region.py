"""`goal: region`: the conditions are needed only inside the region, and the region is to be large."""

import numpy as np

from lyapswitch.checking.certificate import StabilityCertificate
from lyapswitch.core.expressions.graph import number
from lyapswitch.core.proof.family import Family
from lyapswitch.synthesis.learners.growth import RegionLearner
from lyapswitch.synthesis.schedule import Plan
from lyapswitch.synthesis.stability.completion import Synthesis, decay_goal
from lyapswitch.synthesis.stability.levels import Levels

ENOUGH = 0.97  # of the domain
PROPOSALS = (6, 12)  # at least, and at most
GAIN = 1.003  # by which a region must grow to be worth proving


def largest_region(synthesis: Synthesis, plan: Plan) -> bool:
    """Certify as large a region as the plan's functions allow; say whether any was certified."""
    return _grow(synthesis, plan) if plan.learner.neural else _from_a_ball(synthesis, plan)


def _complete(synthesis: Synthesis, family: Family) -> bool:
    return synthesis.complete(lambda hole, last: family)


def _from_a_ball(synthesis: Synthesis, plan: Plan) -> bool:
    """Functions that decay in the largest ball that allows it; their level then rises until a condition stops it."""
    hole, radius = synthesis.largest_hole, synthesis.system.inradius
    if synthesis.over_domain(plan):
        return True
    while radius > 2 * hole:
        if (family := synthesis.refine(plan, number(hole), number(radius))) and _complete(synthesis, family):
            return True
        radius *= 0.7 if plan.shape == (2,) else 0.25
    return False


def _grow(synthesis: Synthesis, plan: Plan) -> bool:
    session, hole = synthesis.session, synthesis.largest_hole
    if synthesis.best and synthesis.best.share > ENOUGH:
        return True
    learner = RegionLearner(synthesis.loop.task(plan, decay_goal(plan.assignment, number(hole))), plan.shape)
    certified, idle = False, 0
    for count in range(1, PROPOSALS[1] + 1):
        best = synthesis.best.share if synthesis.best else 0.0
        session.say(f"growing the region from {best:.1%} of the domain ({plan})")
        family = Family(plan.assignment, learner.propose())
        level = np.nan_to_num(Levels(session, family, synthesis.random, True).estimate_region(hole))
        if StabilityCertificate(synthesis.question, family, hole, level, 0, hole).share > best * GAIN and _complete(
            synthesis, family
        ):
            certified, idle = True, 0
        elif (idle := idle + 1) > (1 if certified else 7) and count >= PROPOSALS[0]:
            break
    return certified
