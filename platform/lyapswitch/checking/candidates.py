"""`verify`: the Lyapunov conditions, for functions that the user gives."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from lyapswitch.checking.session import DEFAULT_TIMEOUT, Progress, Session
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.expressions.parser import Requirement
from lyapswitch.core.functions.symbolic import Symbolic
from lyapswitch.core.proof.conditions import Condition, Obligation
from lyapswitch.core.proof.definedness import defined, defined_after_resets, definedness, moved
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.problem import Problem, asked_by
from lyapswitch.core.questions.stability import Stability, decay
from lyapswitch.importers.candidates import given_family
from lyapswitch.reporting.result import Result


def verify(
    problem: Problem,
    candidates: Mapping[str, Any],
    *,
    timeout: float | None = DEFAULT_TIMEOUT,
    verifier: str = "native",
    workers: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> Result[Any]:
    """Decide positive, decrease and switch, outside the hole, for V(x) = candidate(x) − candidate(x*).

    These conditions alone do not prove stability. The other arguments are those of `certify`.

    Args:
        problem: a stability problem.
        candidates: for each mode, a smooth expression as text or in SymPy, or a `torch.nn.Sequential` of `Linear`
            layers and smooth activations.

    Returns:
        The result, whose verdict is `holds`, `refuted` or `undecided`.

    Raises:
        InputError: for a candidate that cannot be read, or a term that is undefined where it is used.
    """
    if not isinstance(question := asked_by(problem), Stability):
        raise InputError(f"`verify` decides the conditions of stability, and this problem asks for {question.name}")
    session, system = Session(question, timeout, verifier, workers, address, progress), question.system
    family = given_family(system, ZERO, candidates)
    conditions = cache(lambda: decay(family.assignment, question.exclude))

    @cache
    def needs() -> dict[Obligation, Requirement]:
        return definedness(system) | defined_after_resets(system) | definedness_of(family, conditions)

    try:
        return session.decide(family, needs, lambda: [*needs(), *family.obligations(conditions())])
    except ZeroDivisionError:
        raise InputError("a term divides by zero at the equilibrium, or where a reset lands") from None


def definedness_of(family: Family, conditions: Callable[[], Sequence[Condition]]) -> dict[Obligation, Requirement]:
    """Each function is defined all over the domain, and wherever a step or a reset lands."""
    system, needs = family.assignment.system, dict[Obligation, Requirement]()
    for index, function in enumerate(family.functions):
        if isinstance(function, Symbolic) and function.requirements:
            needs |= defined(system, function.requirements)
            for condition in conditions():
                for term in condition.terms:
                    if term.function == index and term.point[:-1] != system.y:
                        landed = moved(function.requirements, term.point[:-1])
                        needs |= defined(system, landed, (condition.where.atoms,))
    return needs
