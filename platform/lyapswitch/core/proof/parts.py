"""Obligations for systems of many states: each is a fact about matrices, or reads only a few variables of its own.

Both kinds have the quantity 1, so a prover that does not know them fails them.
"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, variable
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation, fact
from lyapswitch.core.proof.prover import UNLIMITED, Outcome, Prover, Status

MANY_STATES = 12  # above this, a ball is first relaxed to its box, so that an obligation reads only its own states


@dataclass(frozen=True)
class Computed(Obligation):
    """A fact that matrix arithmetic has decided already. `failure` is None if it is proved."""

    failure: Status | None = Status.UNDECIDED


@dataclass(frozen=True)
class Local(Obligation):
    """`parts` hold in `system`, a small one that `small_system` makes."""

    system: System | None = None
    parts: tuple[Obligation, ...] = ()


def computed(name: str, mode: str, holds: bool, target: str | None = None, violated: bool = False) -> Computed:
    failure = None if holds else Status.VIOLATED if violated else Status.UNDECIDED
    return Computed(name, mode, ONE, ClosedSet(), target, failure=failure)


def local(system: System, parts: Sequence[Obligation]) -> Local:
    """The obligations as one, which has the name of the first."""
    return Local(
        parts[0].condition, parts[0].mode, ONE, ClosedSet(), parts[0].target, system=system, parts=tuple(parts)
    )


def unpacked(system: System, obligation: Obligation) -> list[tuple[System, Obligation]]:
    """The obligation as plain ones, each with the system whose variables it reads."""
    if isinstance(obligation, Local) and obligation.system:
        return [(obligation.system, part) for part in obligation.parts]
    if isinstance(obligation, Computed):
        return [(system, fact(obligation.condition, obligation.failure is None))]
    return [(system, obligation)]


@functools.lru_cache(maxsize=4096)
def small_system(low: Vector, high: Vector, ranges: tuple[tuple[Expr, Expr], ...]) -> System:
    """A box of states and of parameters with a range, and no modes: a place in which to state obligations."""
    states, limits = tuple(f"z{i}" for i in range(len(low))), {f"p{i}": ends for i, ends in enumerate(ranges)}
    names = {name: variable(i) for i, name in enumerate([*states, *limits])}
    return System(states, limits, names, discrete=False, origin=(ZERO,) * len(low), domain=Domain(low, high), modes={})


class PartsProver(Prover):
    """A prover that also decides `Computed` and `Local` obligations. Their failures name no point."""

    def failures(
        self, obligations: Iterable[Obligation], budget: int = UNLIMITED, every: bool = False
    ) -> list[Outcome]:
        plain, nowhere = [], np.zeros((0, self.system.width))
        failed = []
        for item in obligations:
            if isinstance(item, Computed):
                failed += [Outcome(item, item.failure, nowhere)] if item.failure else []
            elif isinstance(item, Local):
                failed += [found._replace(points=nowhere) for found in self.within(item, budget)]
            else:
                plain.append(item)
        domain = self.system.domain
        if plain and domain.radius is not None and self.system.n > MANY_STATES:
            boxed = replace(self.system, domain=Domain(domain.low, domain.high))
            if all(item.where == ClosedSet(item.where.atoms) for item in plain) and not self._in(boxed, plain, 10_000):
                return failed
        return failed + super().failures(plain, budget, every)

    def within(self, item: Local, budget: int = UNLIMITED) -> list[Outcome]:
        """The failures among its parts, with points of its own system."""
        assert item.system is not None
        if item in self._proved:
            return []
        self.working_on = item
        if not (failures := self._in(item.system, item.parts, budget)):
            self._proved.add(item)
        self.working_on = None
        return failures

    def _in(self, system: System, obligations: Iterable[Obligation], budget: int) -> list[Outcome]:
        prover = Prover(system, self.searcher)
        try:
            return prover.failures(obligations, budget)
        finally:
            self.boxes += prover.boxes
            self.seconds += prover.seconds
