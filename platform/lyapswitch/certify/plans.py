"""What to try, cheapest first."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lyapswitch.expressions.conditions import ALWAYS
from lyapswitch.expressions.expansion import NoExpansionError
from lyapswitch.expressions.graph import Op, walk
from lyapswitch.learning.examples import Learner
from lyapswitch.learning.features import CLOCK_TERMS
from lyapswitch.learning.guess import RoundGuess
from lyapswitch.learning.linearisation import Linearisation
from lyapswitch.learning.marquardt import NetworkLearner
from lyapswitch.learning.polynomial import PolynomialLearner
from lyapswitch.learning.semidefinite import SemidefiniteLearner
from lyapswitch.obligations.clauses import Clause, Layout
from lyapswitch.systems.problem import Problem

CANDIDATES = ("auto", "quadratic", "neural")
LEARNERS = ("fast", "adam")
MATRIX_STATES = 4  # from here on, quadratics come from the semidefinite programme
MOST_UNKNOWNS = 700
MOST_NETWORK_WEIGHTS = 4000
MANY_FUNCTIONS = 6
HIGHER_DEGREES = (4, 6, 8, 12, 16, 24)


class Plan(NamedTuple):
    """`method` is `guess`, `lp`, `sdp`, `fast` or `adam`; `shape` holds degrees, or a network's hidden widths."""

    layout: Layout
    method: str
    shape: tuple[int, ...]

    @property
    def neural(self) -> bool:
        return self.method in LEARNERS

    @property
    def unknowns(self) -> int:
        """A polynomial's weights, over all the functions."""
        terms = sum(math.comb(self.layout.problem.n + degree - 1, degree) for degree in self.shape)
        return terms * self.layout.count * (len(CLOCK_TERMS) if self.layout.clocked else 1)

    def __str__(self) -> str:
        kind = "quadratic" if self.shape == (2,) else f"polynomial of degree {max(self.shape)}"
        kind = "network " + "×".join(map(str, self.shape)) if self.neural else kind
        return f"{self.layout.count} × " * (self.layout.count > 1) + kind + " with a clock" * self.layout.clocked

    def learner(
        self,
        decay: Sequence[Clause],
        linearisation: Linearisation,
        random: np.random.Generator,
        check_time: Callable[[], float],
    ) -> Learner:
        if self.method == "guess":
            return RoundGuess(linearisation)
        if self.method == "sdp":
            return SemidefiniteLearner(self.layout, decay, linearisation, random, check_time)
        if self.method == "lp":
            barriers = self.layout.barriers() if decay[0].place.outer is None else []
            return PolynomialLearner(self.layout, decay, barriers, self.shape, linearisation, random, check_time)
        if self.method == "adam":
            from lyapswitch.learning.adam import AdamLearner

            return AdamLearner(self.layout, decay, self.shape, random, check_time)
        return NetworkLearner(self.layout, decay, self.shape, random, check_time)


def polynomials(layouts: Sequence[Layout], *shapes: tuple[int, ...]) -> Iterator[Plan]:
    for shape in shapes:
        for layout in layouts:
            problem, plan = layout.problem, Plan(layout, "lp", shape)
            timed = layout.clocked or layout.count > len(problem.modes)
            if shape == (2,) and (problem.n >= MATRIX_STATES or timed):
                yield plan._replace(method="sdp")
                if scale_free(problem) and not _lopsided(problem):
                    continue  # matrices lose nothing on a linear system
            if plan.unknowns <= MOST_UNKNOWNS * min(1, layout.count / 4):
                yield plan


def _lopsided(problem: Problem) -> bool:
    """Whether conditions or kinks may make the system look different from y and from −y, at every scale."""
    kinked = any(node.op is Op.ABS for node in walk(problem.motions))
    return kinked or any(condition != ALWAYS for condition in problem.conditions)


def forms(problem: Problem, degrees: Sequence[int]) -> list[tuple[int, ...]]:
    """Homogeneous shapes: even ones and, where they may help, ones with an odd part."""
    lopsided = _lopsided(problem)
    return [shape for d in degrees for shape in [(d,), (d, d - 3)][: 1 + (lopsided and d > 2)]]


def network_shapes(n: int) -> list[tuple[int, ...]]:
    width = max(16, 8 * n)
    return [(width,), (2 * width,), (width, width), (2 * width, 2 * width)]


def networks(layouts: Sequence[Layout], method: str, *shapes: tuple[int, ...]) -> Iterator[Plan]:
    """Each shape in the most general layout that is small enough to train; with many modes, one for all first."""
    for shape in shapes:
        size = math.prod(shape) + shape[0] * (layouts[0].problem.n + 1)
        fitting = [layout for layout in layouts if layout.count * size <= MOST_NETWORK_WEIGHTS]
        for layout in fitting[:1] if fitting and fitting[-1].count > MANY_FUNCTIONS else ():
            yield Plan(layout, method, shape)
        yield from (Plan(layout, method, shape) for layout in fitting[-1:])


def scale_free(problem: Problem) -> bool:
    """Whether dynamics and conditions are homogeneous by their structure, so that homogeneous functions suit."""
    parts = [part for mode in problem.modes.values() for part in mode.field]
    parts += [atom.expr for condition in problem.conditions for case in condition for atom in case]
    try:
        return not any(problem.expansion.leading(part)[1].free & problem.radius.free for part in parts)
    except NoExpansionError:
        return False


def ladder(layouts: Sequence[Layout], candidate: str, learner: str) -> Iterator[Plan]:
    small, *larger = network_shapes(layouts[0].problem.n)
    if candidate == "quadratic" or (candidate == "auto" and learner != "adam"):
        if layouts[0].problem.domain.radius is not None:
            yield Plan(layouts[0], "guess", (2,))
        yield from polynomials(layouts, (2,))
    if candidate == "quadratic":
        return
    if candidate == "neural" or learner == "adam":
        yield from networks(layouts, learner, small, *larger)
        return
    general, problem = layouts[-1:], layouts[0].problem
    if scale_free(problem):
        yield from polynomials(general, *forms(problem, HIGHER_DEGREES))
        yield from networks(layouts, learner, small, larger[0])
        return
    stages = [networks(layouts, learner, small), polynomials(general, (2, 3, 4), *forms(problem, HIGHER_DEGREES[:3]))]
    for stage in stages[::-1] if general[0].clocked else stages:
        yield from stage
    yield from networks(layouts, learner, larger[0])
    yield from polynomials(general, (2, 3, 4, 5, 6), *forms(problem, HIGHER_DEGREES[3:5]))
    yield from networks(layouts, learner, *larger[1:])


def region_stages(layouts: Sequence[Layout], candidate: str) -> Iterator[Iterator[Plan]]:
    """For `goal: region`: one certificate from each stage, of which the largest is kept."""
    if candidate != "neural":
        higher = forms(layouts[0].problem, HIGHER_DEGREES if candidate == "auto" else ())
        yield itertools.chain(polynomials(layouts, (2,)), polynomials(layouts[-1:], *higher))
    if candidate != "quadratic":
        width = max(16, 4 * layouts[0].problem.n)
        yield networks(layouts, "fast", (width, width))
