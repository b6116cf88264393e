"""Refusing an initial set that is surely not what was meant."""

from dataclasses import replace

import numpy as np

from lyapswitch.checking.session import Session
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import Conjunction, Formula, both, closure
from lyapswitch.core.expressions.graph import ONE
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.model.sets import ClosedSet, satisfied
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.questions.safety import Safety
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.falsification.search.motions import Explorer
from lyapswitch.synthesis.learners.sampling import Sampler
from lyapswitch.synthesis.safety.samples import Samples

BUDGET = 100_000
FAR = 10**5  # widths of the domain, within which `initial` is looked for
PROBES = np.geomspace(10 * FAR, 100 * FAR, 64)  # where an endless set is met; so many that a periodic one is too


def _beyond(samples: Samples, case: Conjunction, starts: np.ndarray) -> np.ndarray:
    """States of the case outside the domain: just over a wall from the starts, or where Newton's steps lead."""
    system, random, domain = samples.system, samples.random, samples.system.domain
    steps = np.vstack([np.diag(domain.scale), -np.diag(domain.scale)])
    over = (starts[:, None] + 1e-3 * steps).reshape(-1, system.n)
    found = over[~domain.contains(over)]
    if len(starts) and any(atom.relation == "==" for atom in case):  # a curve is bounded by the domain
        return found[satisfied((case,), found)]
    reach = tuple(FAR * (high - low) for low, high in zip(domain.low, domain.high, strict=True))
    sampler = Sampler(replace(system, domain=Domain(tuple(-side for side in reach), reach)), ClosedSet(case), random)
    y = domain.box.mean(axis=0) + domain.scale * random.standard_normal((64, system.n)) * 10 ** random.random((64, 1))
    points, inside = sampler.settle(system.points(y))
    for _ in range(3):
        points[~inside], inside[~inside] = sampler.settle(points[~inside])
    y = points[inside, : system.n]
    clear = ~domain.contains(y + 1e-3 * (domain.box.mean(axis=0) - y))
    return np.vstack([found[satisfied((case,), found)], y[clear]])


def _overreach(system: System, formula: Formula, y: np.ndarray, tolerance: np.ndarray) -> str | None:
    """A state in which one of those points is outside the domain, though the formula bounds it on that side."""
    shares = (y - system.domain.box.mean(axis=0)) / system.domain.scale
    outward = np.abs(shares) > 1
    outward |= ~outward.any(axis=1, keepdims=True)  # in a corner of the box round a ball
    rows, states = np.nonzero(outward)
    probes = np.repeat(y[None, rows], len(PROBES), axis=0)
    probes[:, np.arange(len(rows)), states] += np.outer(PROBES, np.copysign(system.domain.scale, shares)[rows, states])
    met = satisfied(formula, probes.reshape(-1, system.n), np.tile(tolerance[rows], len(PROBES)))
    endless = met.reshape(len(PROBES), -1).any(axis=0)
    bounded = np.setdiff1d(rows, rows[endless])
    return system.states[np.abs(shares[bounded[0]]).argmax()] if len(bounded) else None


def require_starts(question: Safety, session: Session, samples: Samples | None = None) -> None:
    """Raise InputError if `initial` holds no start, or if it reaches outside a domain that must not be left.

    Where the condition sets no bound of its own, as `x <= 1` sets none below, the domain is its bound.
    """
    if question.initial is None:
        return
    system, named = question.system, isinstance(question.statement.source["initial"], dict)
    samples, empty = samples or Samples(Explorer(question, 0.0, np.random.default_rng(0))), []
    for mode, formula in question.initial.items():
        cases = ClosedSet().cases(closure(both([formula, closure(system.modes[mode].where)])))
        if mode not in samples.starts and not session.prover.failures(
            [Obligation("start", mode, ONE, case) for case in cases], BUDGET
        ):
            empty.append(mode)
    if empty and (named or len(empty) == len(question.initial)):
        raise InputError(f"initial: no state of the domain meets it where mode '{empty[0]}' may be active")
    if not question.confined:
        return
    for mode, formula in question.initial.items():
        starts = samples.starts.get(mode, np.zeros((0, system.n)))
        for case in closure(both([formula, closure(system.modes[mode].where)])):
            y = _beyond(samples, case, starts[satisfied((case,), starts, 1e-6)])
            if not (case and len(y)):
                continue
            misses = Tape([atom.expr for atom in case])(y)  # Newton's steps end just short of the set
            misses = np.where([atom.relation == "==" for atom in case], np.abs(misses), misses).max(axis=1, initial=0)
            if state := _overreach(system, closure(formula), y, 2 * misses):
                raise InputError(f"initial: it reaches outside the domain in '{state}'; enlarge the domain")
