"""The proof of each kind of witness, and what they all require of the problem."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.expansion import NoExpansionError
from lyapswitch.core.expressions.graph import substitute
from lyapswitch.core.expressions.parser import normal
from lyapswitch.core.model.system import Projection, System
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.proof.prover import Prover, Status
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.safety import Safety
from lyapswitch.core.questions.stability import Stability
from lyapswitch.core.taylor.tape import sign_of
from lyapswitch.falsification.confirm import (
    conic_cycles,
    direction_cells,
    equilibria,
    linear_growth,
    lyapunov_coefficients,
    neutral,
    periodic_orbits,
    sliding,
)
from lyapswitch.falsification.confirm.sides import by_sides
from lyapswitch.falsification.confirm.tangent import Tangent
from lyapswitch.falsification.confirm.witness_data import Claim, constant


def _confirm_escape(tangent: Tangent, claim: Claim) -> bool:
    confirm = direction_cells.confirm if tangent.system.discrete else periodic_orbits.confirm
    return confirm(tangent, claim)


Confirmation = Callable[[Tangent, Claim], bool]
UNSTABLE: dict[str, Confirmation] = {  # x* itself is unstable
    "linearisation": linear_growth.confirm_linearisation,
    "cycle": linear_growth.confirm_cycle,
    "conic cycle": conic_cycles.confirm_conic_cycle,
    "sliding ray": sliding.confirm,
    "sliding spiral": sliding.confirm_spiral,
    "escape": _confirm_escape,
    "ray": neutral.confirm_ray,
    "repeller": neutral.confirm_repeller,
    "weak instability": lyapunov_coefficients.confirm,
}
DIRECTED = ("conic cycle", "sliding ray", "sliding spiral", "escape", "ray")  # only some directions need escape
CONFIRMATIONS: dict[str, Confirmation] = UNSTABLE | {  # some state of the domain never reaches x*
    "centre": neutral.confirm_centre,
    "equilibrium": equilibria.confirm,
    "periodic point": equilibria.confirm,
    "sliding equilibrium": sliding.confirm,
    "closed orbit": periodic_orbits.confirm,
}


def _stability(problem: Problem) -> Stability:
    question = problem.question.stability if isinstance(problem.question, Safety) else problem.question
    if not isinstance(question, Stability):
        raise InputError("the problem does not ask for convergence")
    return question


def held(problem: Problem, parameters: Mapping[str, str]) -> Tangent:
    """The problem with each parameter that has a range held at its value, in which `pi` is the number.

    Raises:
        InputError: if those values make a bad problem.
    """
    fixed = problem
    if parameters:
        keys = {normal(key): key for key in problem.source["parameters"]}
        number_pi = "π" if "pi" in problem.system.names else "pi"
        texts = {keys[name]: re.sub(r"\b(pi|π)\b", number_pi, text) for name, text in parameters.items()}
        fixed = problem.held(texts)
        if any(fixed.system.names[name] is not constant(text) for name, text in parameters.items()):
            raise InputError("a parameter's value uses a name that the problem has taken")
    asked, question = _stability(problem), _stability(fixed)
    if asked.system.origin == asked.typed.origin:  # the equilibrium at these values alone is not the one asked about
        question = question.as_typed()
    elif (np.abs(question.system.centre - asked.system.centre) > 1e-9 * asked.system.domain.scale).any():
        raise InputError("with the parameters held, the true equilibrium is not found again")
    question = replace(question, system=by_sides(question.system).off_surfaces())
    return Tangent(question, problem.question.system.rests(problem.question.system.motions))


def is_defined(system: System) -> bool:
    """Whether every term is defined where it is used. As in `certify`, a root's argument may touch zero."""
    needs = definedness(system)
    failures = Prover(system, LocalSearcher()).failures(needs) if needs else []
    return all(
        needs[found.obligation].kind == "nonnegative" and found.status is not Status.VIOLATED for found in failures
    )


def _overlooks_timers(system: System, claim: Claim) -> bool:
    """Whether the claim's proof chooses its own times for switches, or for staying, and a timer may forbid them."""
    if claim.kind.startswith("sliding") or (claim.kind == "escape" and system.discrete):
        return system.timed
    stays = claim.kind in ("ray", "repeller", "weak instability", "centre") or claim.legs[0].switch is None
    return stays and system.stay(claim.legs[0].mode).most is not None


def _surrounded(part: Projection) -> bool:
    """Whether the problem's own domain holds states in every direction from the coordinates' equilibrium."""
    domain = part.whole.domain
    centre, middle = (substitute(part.forms, dict(enumerate(state))) for state in (part.point, domain.middle))
    return centre == middle or all(sign_of(wall) < 0 for wall in domain.walls(part.point))


def _carries_over(part: Projection, kind: str) -> bool:
    """Whether a witness in the coordinates of `converge`, whose domain may be too large, is one for the problem."""
    one_sided = kind in (*DIRECTED, "weak instability")
    return part.exact and (part.same_domain or (kind in UNSTABLE and (not one_sided or _surrounded(part))))


def confirmed(tangent: Tangent, claim: Claim) -> bool:
    if tangent.question.regional and claim.kind not in UNSTABLE:
        return False
    if (part := tangent.system.projection) and not _carries_over(part, claim.kind):
        return False
    if any(leg.mode not in tangent.system.modes for leg in claim.legs) or _overlooks_timers(tangent.system, claim):
        return False
    try:
        with np.errstate(all="ignore"):
            return bool(CONFIRMATIONS[claim.kind](tangent.confined if claim.kind in DIRECTED else tangent, claim))
    except ArithmeticError, InputError, NoExpansionError, np.linalg.LinAlgError:
        return False
