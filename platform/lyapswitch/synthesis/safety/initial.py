"""Refusing an initial set that is surely not what was meant."""

import itertools

import numpy as np

from lyapswitch.checking.session import Session
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import Atom, Conjunction, both, closure, contradictory
from lyapswitch.core.expressions.graph import ONE
from lyapswitch.core.model.sets import ClosedSet, satisfied
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.questions.safety import Safety
from lyapswitch.synthesis.safety.samples import Samples

BUDGET = 100_000


def _wholly_outside(system: System, case: Conjunction) -> str | None:
    """A state that the case's own bounds, on both sides, put beyond the domain. No sample of the domain shows that."""
    for state, (y, low, high) in zip(system.states, system.limits, strict=False):
        for gap in (low - y, y - high):
            if all(contradictory([*case, Atom(end)]) for end in (gap, 10**6 * (high - low) - gap)):
                return None if contradictory(case) else state
    return None


def require_starts(question: Safety, session: Session, samples: Samples) -> None:
    """Raise InputError if `initial` holds no start, or if it reaches outside a domain that must not be left.

    Where the condition sets no bound of its own, as `x <= 1` sets none below, the domain is its bound.
    """
    if question.initial is None:
        return
    system, named = question.system, isinstance(question.statement.source["initial"], dict)
    empty = []
    for mode, formula in question.initial.items():
        cases = ClosedSet().cases(closure(both([formula, closure(system.modes[mode].where)])))
        if mode not in samples.starts and not session.prover.failures(
            [Obligation("start", mode, ONE, case) for case in cases], BUDGET
        ):
            empty.append(mode)
    if empty and (named or len(empty) == len(question.initial)):
        raise InputError(f"initial: no state of the domain meets it where mode '{empty[0]}' may be active")
    for mode, formula in question.initial.items() if question.confined else ():
        for case in both([formula, closure(system.modes[mode].where)]):
            if state := _wholly_outside(system, case):
                raise InputError(f"initial: it reaches outside the domain in '{state}'; enlarge the domain")
    for mode, y in samples.starts.items() if question.confined else ():
        own = closure(question.initial[mode])
        for i, way in itertools.product(range(system.n), (-1, 1)):
            step = way * system.domain.scale * np.eye(system.n)[i]
            out = system.domain.contains(y * (1 - 1e-9)) & ~system.domain.contains(y * (1 - 1e-9) + 1e-4 * step)
            out &= satisfied(both([own, system.modes[mode].where]), y + 1e-3 * step)
            if (out & ~satisfied(own, y + 1e6 * step)).any():
                raise InputError(f"initial: it reaches outside the domain in '{system.states[i]}'; enlarge the domain")
