"""Which candidates to try, cheapest first."""

import math
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from lyapswitch.core.documents import Node
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.expansion import NoExpansionError
from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.expressions.graph import Expr, Op, walk
from lyapswitch.core.functions.function import describe
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment, locations, may_join
from lyapswitch.core.proof.idle_resets import sampled_states
from lyapswitch.synthesis.assignments import has_idle_resets, lyapunov_assignments, reads_timers
from lyapswitch.synthesis.learners.exact import ExactLearner
from lyapswitch.synthesis.learners.features import CLOCK_TERMS
from lyapswitch.synthesis.learners.guess import RoundGuess
from lyapswitch.synthesis.learners.learner import Learner, Shape
from lyapswitch.synthesis.learners.marquardt import NetworkLearner
from lyapswitch.synthesis.learners.polynomial import PolynomialLearner
from lyapswitch.synthesis.learners.sampled import SamplerLearner
from lyapswitch.synthesis.learners.semidefinite import SemidefiniteLearner

CANDIDATES = ("auto", "quadratic", "neural")
LEARNERS = {
    "fast": "lyapswitch.synthesis.learners.marquardt:NetworkLearner",
    "adam": "lyapswitch.synthesis.learners.adam:AdamLearner",
}
MATRIX_STATES = 4  # from here on, quadratics come from the semidefinite programme
MOST_EXACT = 6  # states, up to which a neutral linearisation is looked beyond
MOST_JOINED = 8  # modes
MOST_UNKNOWNS = 700
MOST_NETWORK_WEIGHTS = 4000
MANY_FUNCTIONS = 6
HIGHER_DEGREES = (4, 6, 8, 12, 16, 24)


class Plan(NamedTuple):
    """A learner, the shape of its functions, and which of them serves each mode."""

    assignment: FunctionAssignment
    learner: type[Learner]
    shape: Shape

    @property
    def unknowns(self) -> int:
        """A polynomial's weights, over all the functions."""
        terms = sum(math.comb(self.assignment.system.n + degree - 1, degree) for degree in self.shape)
        return terms * self.assignment.count * (len(CLOCK_TERMS) if self.assignment.clocked else 1)

    def __str__(self) -> str:
        if self.learner.neural:
            kind = "network " + "×".join(map(str, self.shape))
        else:
            kind = "quadratic" if self.shape == (2,) else f"polynomial of degree {max(self.shape)}"
        count = self.assignment.count
        return describe(f"{count} × {kind}" if count > 1 else kind, self.assignment.clocked)


def network_learner(name: str) -> type[Learner]:
    """The learner that `certify` was asked for. Its module is imported now, since Adam's needs torch."""
    return pkgutil.resolve_name(LEARNERS[Node(str(name), "learner").choice(LEARNERS)])


def polynomials(assignments: Sequence[FunctionAssignment], *shapes: tuple[int, ...]) -> Iterator[Plan]:
    for shape in shapes:
        for assignment in assignments:
            system, plan = assignment.system, Plan(assignment, PolynomialLearner, shape)
            if shape == (2,) and (system.n >= MATRIX_STATES or reads_timers(assignment)):
                yield plan._replace(learner=SemidefiniteLearner)
                if scale_free(system) and not _lopsided(system):
                    continue  # matrices lose nothing on a linear system
            if plan.unknowns <= MOST_UNKNOWNS * min(1, assignment.count / 4):
                yield plan


def exact_plans(system: System, dwell: Expr, orders: Sequence[int]) -> list[Plan]:
    """A common function whose weights make terms cancel exactly, for each order of its decrease."""
    assignment = FunctionAssignment.shared(system, dwell, has_idle_resets(system, dwell))
    return [Plan(assignment, ExactLearner, (order,)) for order in orders if system.n <= MOST_EXACT or order == 2]


def quadratics(assignments: Sequence[FunctionAssignment]) -> Iterator[Plan]:
    """In each assignment and then, for a piecewise system, one for each piece that agree on the walls."""
    yield from polynomials(assignments, (2,))
    yield from _joined(assignments[0].system, assignments[0].dwell)


def _joined(system: System, dwell: Expr) -> Iterator[Plan]:
    walled = all(mode.where != ALWAYS for mode in system.modes.values())
    if walled and 1 < len(system.modes) <= MOST_JOINED and may_join(system, dwell):
        serves = {location: index for index, location in enumerate(locations(system, dwell))}
        joined = FunctionAssignment(system, dwell, serves, relaxed=True, joined=True)
        with suppress(InputError):  # its walls have too many cases
            yield from [Plan(joined, ExactLearner, (2,))] if joined.flows else []


def sampler_plans(system: System, random: np.random.Generator) -> list[Plan]:
    """Functions for samplers that may fire again at once, if there are any and a smooth function can follow them."""
    resets = [part for switch in system.switches if sampled_states(system, switch) for part in switch.reset or ()]
    if not resets or system.dwell is None or any(node.op in (Op.ABS, Op.UNKNOWN) for node in walk(resets)):
        return []
    serves = lyapunov_assignments(system, system.dwell, random)[-1].serves
    return [Plan(FunctionAssignment(system, system.dwell, serves, clocked=True, relaxed=True), SamplerLearner, (2,))]


def _lopsided(system: System) -> bool:
    """Whether conditions or kinks may make the system look different from y and from −y, at every scale."""
    kinked = any(node.op is Op.ABS for node in walk(system.motions))
    return kinked or any(condition != ALWAYS for condition in system.formulas)


def forms(system: System, degrees: Sequence[int]) -> list[tuple[int, ...]]:
    """Homogeneous shapes: even ones and, where they may help, ones with an odd part."""
    lopsided, shapes = _lopsided(system), list[Shape]()
    for degree in degrees:
        shapes.append((degree,))
        if lopsided and degree > 2:
            shapes.append((degree, degree - 3))
    return shapes


def network_shapes(n: int) -> list[tuple[int, ...]]:
    width = max(16, 8 * n)
    return [(width,), (2 * width,), (width, width), (2 * width, 2 * width)]


def networks(
    assignments: Sequence[FunctionAssignment], *shapes: Shape, learner: type[Learner] = NetworkLearner
) -> Iterator[Plan]:
    """Each shape in the most general assignment that is small enough to train; with many modes, one for all first."""
    for shape in shapes:
        size = math.prod(shape) + shape[0] * (assignments[0].system.n + 1)
        fitting = [assignment for assignment in assignments if assignment.count * size <= MOST_NETWORK_WEIGHTS]
        if not fitting:
            continue
        if fitting[-1].count > MANY_FUNCTIONS:
            yield Plan(fitting[0], learner, shape)
        yield Plan(fitting[-1], learner, shape)


def scale_free(system: System) -> bool:
    """Whether dynamics and conditions are homogeneous by their structure, so that homogeneous functions suit."""
    parts = [part for mode in system.modes.values() for part in mode.field]
    parts += [atom.expr for condition in system.formulas for case in condition for atom in case]
    if any(node.op in (Op.SIN, Op.COS, Op.EXP, Op.TANH) and node.free % (1 << system.n) for node in walk(parts)):
        return False  # as below, without their expansions
    try:
        return not any(system.expansion.leading(part)[1].free & system.radius.free for part in parts)
    except NoExpansionError:
        return False


def ladder(assignments: Sequence[FunctionAssignment], candidate: str, learner: type[Learner]) -> Iterator[Plan]:
    small, *larger = network_shapes(assignments[0].system.n)
    trained = partial(networks, assignments, learner=learner)
    if candidate == "neural":
        yield from trained(small, *larger)
        return
    if assignments[0].system.domain.radius is not None:
        yield Plan(assignments[0], RoundGuess, (2,))
    general, system = assignments[-1:], assignments[0].system
    if candidate != "quadratic" and scale_free(system):
        yield from polynomials(assignments, (2,))
        yield from polynomials(general, *forms(system, HIGHER_DEGREES[:1]))  # these fill more of a domain than joined
        yield from _joined(system, assignments[0].dwell)
        yield from polynomials(general, *forms(system, HIGHER_DEGREES[1:]))
        yield from trained(small, larger[0])
        return
    yield from quadratics(assignments)
    if candidate == "quadratic":
        return
    stages = [
        trained(small),
        polynomials(general, (2, 3, 4), *forms(system, HIGHER_DEGREES[:3])),
    ]
    for stage in stages[::-1] if general[0].clocked else stages:
        yield from stage
    yield from trained(larger[0])
    yield from polynomials(general, (2, 3, 4, 5, 6), *forms(system, HIGHER_DEGREES[3:5]))
    yield from trained(*larger[1:])
