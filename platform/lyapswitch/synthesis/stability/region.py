"""`goal: region`: the conditions are needed only inside the region, and the region is to be large.

A small region is proved first, from the linearisation if it can be. Polynomials and then networks grow it.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from lyapswitch.checking.certificate import StabilityCertificate
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import number
from lyapswitch.core.functions import storage
from lyapswitch.core.functions.polynomial import Quadratic
from lyapswitch.core.model.homogeneity import inhomogeneity
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.family import Family
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.simulation.simulate import simulate
from lyapswitch.synthesis import schedule
from lyapswitch.synthesis.assignments import reads_timers
from lyapswitch.synthesis.learners.cloud import Cloud
from lyapswitch.synthesis.learners.growth import RegionLearner
from lyapswitch.synthesis.learners.guess import LinearGuess
from lyapswitch.synthesis.learners.learner import Shape, Task
from lyapswitch.synthesis.learners.level_sets import Start
from lyapswitch.synthesis.learners.piecewise_growth import PieceLearner
from lyapswitch.synthesis.learners.polynomial_growth import PolynomialRegionLearner, degrees_for
from lyapswitch.synthesis.learners.whole_domain import DomainLearner
from lyapswitch.synthesis.schedule import Plan
from lyapswitch.synthesis.stability.completion import Synthesis, decay_goal
from lyapswitch.synthesis.stability.growing import FEW_STATES, Allowance, Growth
from lyapswitch.synthesis.stability.levels import Levels
from lyapswitch.synthesis.stability.maxima import grow_maximum

SECONDS = (10.0, 60.0)  # of growth by default, for few states and for more
WORTH_OF_FEW = 1.03  # with few states, a round that gains less is followed by one that gains nothing
MOST_NEURAL_STATES = 8  # with more, a network's proof is out of reach
SMALL, RUNS = 0.4, 12  # a share of the domain, and the runs that show whether much more of it converges
PROPOSALS = 8  # of training on the whole domain
QUADRATIC_ROUNDS = 1  # before a network takes over


def region_stages(assignments: Sequence[FunctionAssignment], candidate: str) -> Iterator[Iterator[Plan]]:
    """One certificate is sought from each stage, and the largest is kept."""
    system = assignments[0].system
    if candidate != "neural":
        higher = schedule.forms(system, schedule.HIGHER_DEGREES if candidate == "auto" else ())
        yield itertools.chain(
            [Plan(assignments[0], LinearGuess, (2,))],
            schedule.quadratics(assignments),
            schedule.polynomials(assignments[-1:], *higher),
        )
    if candidate == "neural" or (candidate == "auto" and system.n <= MOST_NEURAL_STATES):
        yield schedule.networks(assignments, (16, 16))


class Regions(Growth):
    """The regions of one system."""

    def __init__(self, synthesis: Synthesis, candidate: str) -> None:
        super().__init__(synthesis, Allowance(synthesis.session, SECONDS[synthesis.system.n > FEW_STATES]))
        self.candidate = candidate
        if synthesis.system.n <= FEW_STATES and not self.allowance.patient:
            self.worth = WORTH_OF_FEW

    def attempt(self, plan: Plan) -> bool:
        """Certify as large a region as the plan's functions allow; say whether any was certified."""
        if plan.learner.neural:
            self._resume(plan.assignment)
            if self._much_more_converges():
                self._fill_domain(plan)
            if self.candidate == "auto" and PieceLearner.suits(plan.assignment):
                if not self.finished:
                    grow_maximum(self, piece_learner(self, plan.assignment), "maximum of quadratics")
                return self.best is not None
            if self.candidate == "auto" and reads_timers(plan.assignment):
                if not self.finished:
                    self.grow(learner_for(self, plan.assignment, ()), "quadratics that read the timer")
                return self.best is not None
            for shape in () if self.finished else self.widenings(plan.shape):
                self.grow(learner_for(self, plan.assignment, shape), str(plan._replace(shape=shape)))
            return self.best is not None and self.best.family.assignment.dwell is plan.assignment.dwell
        if not first_region(self.synthesis, plan):
            return False
        if self.candidate == "auto" and (degrees := degrees_for(plan.assignment)):
            for degree in degrees:
                grow_polynomials(self, plan.assignment, degree)
        elif plan.shape == (2,) and not (plan.assignment.clocked or self.finished):
            rounds = QUADRATIC_ROUNDS if self.synthesis.system.n <= MOST_NEURAL_STATES else np.inf
            self.grow(learner_for(self, plan.assignment, ()), str(plan), rounds)
        return True

    def _much_more_converges(self) -> bool:
        """Whether half of some runs from all over the domain start outside the region, and are drawn to x*."""
        system, best = self.synthesis.system, self.best
        if not best or best.share > SMALL or system.n > FEW_STATES or system.projection:
            return False
        speed = self.loop.linearisation.speed
        duration, drawn = 300 if system.discrete else 1000 / speed if speed > 0 else 0, 0
        for start in system.domain.sample(RUNS, np.random.default_rng(0)) + system.centre:
            if any(best.contains(mode, [start])[0] for mode in system.modes):
                continue
            with suppress(InputError):  # no mode is active there
                end = simulate(best.problem, start, duration=duration, dwell=best.dwell).states[-1]
                drawn += np.abs((end - system.centre) / system.domain.scale).max() < 0.15
        return drawn >= RUNS / 2

    def _fill_domain(self, plan: Plan) -> None:
        """Train on the whole domain, and prove each proposal that would gain, for at most two thirds of the time."""
        synthesis, hole, until = self.synthesis, self.synthesis.largest_hole, self.allowance.left / 3
        learner = DomainLearner(self.loop.task(plan, decay_goal(plan.assignment, number(hole))), plan.shape)
        for _ in range(PROPOSALS):
            if self.finished or self.allowance.left < until:
                return
            self.session.say(f"growing the region from {100 * self.share:.3g}% of the domain ({plan})")
            family = Family(plan.assignment, learner.propose())
            level = np.nan_to_num(Levels(self.session, family, synthesis.random, True).estimate_region(hole))
            if StabilityCertificate(synthesis.question, family, hole, level, 0, hole).share > 1.02 * self.share:
                _complete(synthesis, family)

    def _resume(self, assignment: FunctionAssignment) -> None:
        """Prove again the networks that a checkpoint holds, if there are any."""
        saved = self.loop.recall("region") or {"functions": []}
        functions = [storage.decode(item, assignment.system.n) for item in saved["functions"]]
        if len(functions) == assignment.count and functions[0].opaque and functions[0].clocked == assignment.clocked:
            family = Family(assignment, functions)
            if self.synthesis.complete(lambda hole, last: family, self.hole, saved["level"]):
                self.loop.remember("region", saved)


def _beginning(growth: Growth, assignment: FunctionAssignment) -> tuple[Task, Start, Cloud]:
    """At the best region so far or, with none, at a small ellipsoid."""
    loop = growth.synthesis.loop
    basis, goal = loop.linearisation.basis(), decay_goal(assignment, number(growth.trained_hole), grown=True)
    start = start_from(growth.best, assignment) if growth.best else ellipsoid(basis, assignment)
    task = Task(assignment, goal.conditions, goal.boundary, loop.linearisation, growth.loop.random)
    return task, start, Cloud.following(assignment.system, start, basis, task.random)


def learner_for(growth: Growth, assignment: FunctionAssignment, hidden: Shape) -> RegionLearner:
    task, start, cloud = _beginning(growth, assignment)
    return RegionLearner(task, hidden, start, cloud)


def grow_polynomials(growth: Growth, assignment: FunctionAssignment, degree: int) -> None:
    """One round, from the best region so far."""
    if not growth.finished:
        task, start, cloud = _beginning(growth, assignment)
        growth.grow(PolynomialRegionLearner(task, (degree,), start, cloud), f"polynomials of degree {degree}", 1)


def piece_learner(growth: Growth, assignment: FunctionAssignment) -> PieceLearner:
    return PieceLearner(*_beginning(growth, assignment))


def first_region(synthesis: Synthesis, plan: Plan) -> bool:
    """Functions that decay in the largest ball that allows it; their level then rises until a condition stops it."""
    hole, radius = synthesis.largest_hole, synthesis.system.inradius
    if plan.learner is LinearGuess:
        family = synthesis.loop.propose(plan, decay_goal(plan.assignment, number(hole)))
        return family is not None and _complete(synthesis, family)
    if synthesis.over_domain(plan):
        return True
    if not (plan.assignment.clocked or inhomogeneity(synthesis.system)):
        return False  # a smaller ball is no easier
    # With a clock, the proof on a whole ball may take a hundred times as long as that under the level.
    find = synthesis.loop.propose if plan.assignment.clocked else synthesis.loop.solve
    while radius > 2 * hole:
        family = find(plan, decay_goal(plan.assignment, number(hole), number(radius)))
        if family and _complete(synthesis, family):
            return True
        radius *= 0.7 if plan.shape == (2,) else 0.25
    return False


def _complete(synthesis: Synthesis, family: Family) -> bool:
    return synthesis.complete(lambda hole, last: family)


def start_from(certificate: StabilityCertificate, assignment: FunctionAssignment) -> Start:
    """The certificate's functions over its level, one for each of the assignment's."""
    (earlier, functions), system = certificate.family, assignment.system
    locations = {index: location for location, index in assignment.serves.items()}
    serving = [earlier.serves.get(locations[index], 0) for index in range(assignment.count)]
    tape = Tape([functions[index].value((*system.y, system.clock)) for index in serving])
    return lambda points: tape(points) / certificate.level


def ellipsoid(basis: np.ndarray, assignment: FunctionAssignment) -> Start:
    """A start well inside the unit ball of z = basis · y."""
    system = assignment.system
    return Tape([Quadratic(9 * basis.T @ basis).value((*system.y, system.clock))] * assignment.count)
