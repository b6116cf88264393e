"""Proof with no learning: of a saved certificate, and of the user's own candidates."""

from collections.abc import Mapping, Sequence
from typing import Any

from lyapswitch.candidates.functions import Function, Symbolic
from lyapswitch.candidates.given import adopt
from lyapswitch.certify.certificate import Certificate, Family
from lyapswitch.certify.result import Result, Verdict
from lyapswitch.certify.session import DEFAULT_TIMEOUT, Progress, Session
from lyapswitch.errors import InputError
from lyapswitch.expressions.graph import ZERO, substitute
from lyapswitch.expressions.parser import Requirement
from lyapswitch.obligations import system
from lyapswitch.obligations.clauses import Layout, Location
from lyapswitch.obligations.obligation import Obligation
from lyapswitch.search.dispatch import OutOfTimeError
from lyapswitch.search.prover import Status
from lyapswitch.systems.problem import Problem


def _decide(
    session: Session,
    family: Family,
    needs: Mapping[Obligation, Requirement],
    obligations: Sequence[Obligation],
    certificate: Certificate | None = None,
) -> Result:
    try:
        with session.dispatcher:
            session.require(needs)
            failures = session.prove("the conditions", family, obligations)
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
    needs = system.definedness(certificate.problem)
    return _decide(session, certificate.family, needs, certificate.obligations(), certificate)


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
    try:
        needs = system.definedness(problem) | _definedness(family)
        obligations = [*needs, *family.decay(problem.exclude)]
    except ZeroDivisionError:
        raise InputError("a candidate divides by zero at the equilibrium, or where a reset lands") from None
    return _decide(session, family, needs, obligations)


def _definedness(family: Family) -> dict[Obligation, Requirement]:
    layout, problem = family.layout, family.layout.problem
    needs: dict[Obligation, Requirement] = {}
    for index, function in enumerate(family.functions):
        if isinstance(function, Symbolic) and function.requirements:
            needs |= system.defined(problem, function.requirements)
            for clause in layout.decay(problem.exclude):  # a step or a reset may land outside the domain
                if clause.plus and clause.plus.function == index:
                    landing = dict(enumerate(clause.plus.point[:-1]))
                    moved = [need._replace(expr=substitute([need.expr], landing)[0]) for need in function.requirements]
                    needs |= system.defined(problem, moved, (clause.place.atoms,))
    return needs
