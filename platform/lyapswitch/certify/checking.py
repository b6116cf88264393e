"""Proof with no learning: of a saved certificate, and of the user's own candidates."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from lyapswitch.candidates.functions import Function, Symbolic
from lyapswitch.candidates.given import adopt
from lyapswitch.certify.certificate import Certificate, Family
from lyapswitch.certify.result import Result, Verdict
from lyapswitch.certify.session import DEFAULT_TIMEOUT, Progress, Session
from lyapswitch.deadline import until
from lyapswitch.errors import InputError
from lyapswitch.expressions.graph import ZERO
from lyapswitch.expressions.parser import Requirement
from lyapswitch.obligations import system
from lyapswitch.obligations.clauses import Layout, Location
from lyapswitch.obligations.obligation import Obligation
from lyapswitch.search.dispatch import OutOfTimeError
from lyapswitch.search.prover import Status
from lyapswitch.systems.problem import Problem

EMPTY = {
    Verdict.REFUTED: "The region of this certificate is empty, so it claims nothing.",
    Verdict.UNDECIDED: "No state was shown to lie in the region of this certificate.",
}


def _decide(
    session: Session,
    family: Family,
    needs: Callable[[], Mapping[Obligation, Requirement]],
    obligations: Callable[[], Sequence[Obligation]],
    certificate: Certificate | None = None,
) -> Result:
    try:
        with session.dispatcher, until(session.dispatcher.deadline):
            session.require(needs())
            failures = session.prove("the conditions", family, obligations())
            if certificate and not failures and (empty := session.emptiness(certificate)):
                return session.result(empty, reason=EMPTY[empty])
    except OutOfTimeError:
        return session.result(Verdict.UNDECIDED, reason=session.out_of_time())
    if not failures:
        return session.result(Verdict.CERTIFIED if certificate else Verdict.HOLDS, certificate=certificate)
    violated = [failure for failure in failures if failure.status is Status.VIOLATED]
    if violated:
        session.counterexamples[:] = [found for found in session.counterexamples if found.confirmed]
    subject = "this certificate" if certificate else "these candidates"
    reason = f"{session.describe((violated or failures)[0])} That is a fact about {subject}, not about the system."
    return session.result(Verdict.REFUTED if violated else Verdict.UNDECIDED, reason=reason)


def check(
    certificate: Certificate,
    *,
    timeout: float | None = DEFAULT_TIMEOUT,
    verifier: str = "native",
    workers: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Prove a certificate again from scratch. `refuted` means that the certificate is wrong at a point."""
    session = Session(certificate.problem, timeout, verifier, workers, address, progress)
    needs = partial(system.definedness, certificate.problem)
    return _decide(session, certificate.family, needs, certificate.obligations, certificate)


def verify(
    problem: Problem,
    candidates: Mapping[str, Any],
    *,
    timeout: float | None = DEFAULT_TIMEOUT,
    verifier: str = "native",
    workers: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Decide positive, decrease and switch, outside the hole, for V(x) = candidate(x) − candidate(x*).

    A candidate is a smooth expression as text, or a `torch.nn.Sequential` of `Linear` layers and smooth activations.
    The verdict is `holds`, `refuted` or `undecided`. These conditions alone do not prove stability.
    """
    session = Session(problem, timeout, verifier, workers, address, progress)
    given = adopt(problem, candidates)
    functions: list[Function] = list(dict.fromkeys(given.values()))
    layout = Layout(problem, ZERO, {Location(mode): functions.index(function) for mode, function in given.items()})
    family = Family(layout, functions)

    @cache
    def needs() -> dict[Obligation, Requirement]:
        return system.definedness(problem) | system.defined_after_resets(problem) | _definedness(family)

    try:
        return _decide(session, family, needs, lambda: [*needs(), *family.decay(problem.exclude)])
    except ZeroDivisionError:
        raise InputError("a term divides by zero at the equilibrium, or where a reset lands") from None


def _definedness(family: Family) -> dict[Obligation, Requirement]:
    layout, problem = family.layout, family.layout.problem
    needs: dict[Obligation, Requirement] = {}
    for index, function in enumerate(family.functions):
        if isinstance(function, Symbolic) and function.requirements:
            needs |= system.defined(problem, function.requirements)
            for clause in layout.decay(problem.exclude):  # a step or a reset may land outside the domain
                if clause.plus and clause.plus.function == index:
                    moved = system.moved(function.requirements, clause.plus.point[:-1])
                    needs |= system.defined(problem, moved, (clause.place.atoms,))
    return needs
