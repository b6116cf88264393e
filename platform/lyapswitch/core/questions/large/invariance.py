"""`converge` by a quadratic that falls only in some states, as in adaptive control. See docs/proofs.md."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.expansion import NoExpansionError
from lyapswitch.core.expressions.formulas import at, both, compare
from lyapswitch.core.expressions.graph import ZERO, number, substitute, variable
from lyapswitch.core.expressions.polynomials import multiplied_out
from lyapswitch.core.functions import storage
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import Projection, System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.family import stored_dwell, stored_number
from lyapswitch.core.proof.parts import computed, local, small_system
from lyapswitch.core.questions.large.ellipsoids import OneQuadratic
from lyapswitch.core.questions.large.structured import orthant, require_known_keys, room
from lyapswitch.core.questions.stability import Stability

MAX_STATES = 8


def in_the_whole_state(question: Stability) -> Stability:
    """The question of `converge`, with every state kept. Raises InputError, with the cause, if there is none."""
    part = question.typed.projection
    if part is None or any(expr.free >> len(part.forms) for expr in part.asked.values()):
        raise InputError("this method needs `converge`, with expressions that read only states")
    whole, asked = part.whole, substitute(list(part.asked.values()), dict(enumerate(part.forms)))
    kept = Projection(whole, whole.y, whole.y, dict(zip(part.asked, asked, strict=True)), part.point, exact=False)
    system = replace(whole.about(part.point), projection=kept)
    return replace(question, system=system, typed=system, sliding=None)


def asked_states(system: System) -> list[int]:
    """Those that the expressions of `converge` read."""
    asked = system.projection.asked.values() if system.projection else ()
    return [i for i in range(system.n) if any(expr.free >> i & 1 for expr in asked)]


@dataclass(frozen=True, eq=False)
class InvarianceProof(OneQuadratic):
    """V is yᵀPy for the `matrix` P. It never rises, and falls unless the `asked_states` are all at the equilibrium."""

    method = "invariance"
    matrix: np.ndarray

    @classmethod
    def require_covered(cls, question: Stability) -> None:
        require_known_keys(question)
        system, part = question.system, question.system.projection
        if not part or part.forms != part.whole.y or not part.met_at(system.origin):
            raise InputError("it needs `converge`, and is about the whole state")
        if system.discrete or system.is_global or system.n > MAX_STATES or any(s.reset for s in system.switches):
            raise InputError(f"it needs continuous time, a domain, no resets and at most {MAX_STATES} states")
        if not room(system.domain).min() > 0 or orthant(system.domain).any():
            raise InputError("the equilibrium must lie strictly inside the domain")
        if not any(map(system.active_at_origin, system.modes)):
            raise InputError("some mode must be able to be active at the equilibrium")

    @property
    def everywhere(self) -> bool:
        return self.question.whole_domain

    def obligations(self) -> list[Obligation]:
        """Each names its own system, since a prover for the question as it was read has fewer states."""
        own = [local(self.system, [obligation]) for obligation in super().obligations()]
        return [computed("edge", "", self.level <= self.highest_level()), *own, *self._decrease()]

    def _decrease(self) -> Iterator[Obligation]:
        """The asked states are the states of a small system, and the others are among its parameters."""
        system, functions, asked = self.system, self.family.functions, asked_states(self.system)
        others, low, high = [i for i in range(system.n) if i not in asked], system.domain.low, system.domain.high
        ranges = (*((low[i], high[i]) for i in others), *system.ranges.values())
        small = small_system(tuple(low[i] for i in asked), tuple(high[i] for i in asked), ranges)
        renumbered = {old: variable(new) for new, old in enumerate([*asked, *others])}
        for flow in self.family.assignment.flows:
            try:
                rate = multiplied_out(flow.rate.value(functions), system.n)
                yield computed("decrease", flow.mode, is_zero(substitute([rate], dict.fromkeys(asked, ZERO))[0]))
            except NoExpansionError, ZeroDivisionError:
                yield computed("decrease", flow.mode, False)
                continue
            region = compare(flow.present.value(functions) - number(self.level), "<=")
            inside = flow.allowed if self.everywhere else both([flow.allowed, region])
            for place in ClosedSet(inner=ZERO).cases(at(inside, renumbered)):
                yield local(small, [Obligation("decrease", flow.mode, substitute([rate], renumbered)[0], place)])

    def encode(self) -> dict[str, Any]:
        return super().encode() | {"matrix": self.matrix.tolist()}

    @classmethod
    def decode(cls, question: Stability, data: dict[str, Any]) -> Self:
        whole = in_the_whole_state(question)
        matrix = storage.stored_array(data.get("matrix"), "matrix", whole.system.n, whole.system.n)
        return cls(whole, stored_dwell(whole.system, data), stored_number(data, "level"), matrix)
