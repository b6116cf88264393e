"""What the proofs by structure share: the problems that they cover, and what they ask of the system itself."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from lyapswitch.core.arithmetic.matrices import Enclosure
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ZERO, Expr, Op, Vector, dot, linear_form, substitute
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.continuation import continuation
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.proof.parts import computed
from lyapswitch.core.proof.walls import is_lipschitz, never_positive
from lyapswitch.core.questions.large.stays import ROUNDING
from lyapswitch.core.questions.question import Proof, Question
from lyapswitch.core.questions.stability import Stability
from lyapswitch.core.taylor.tape import approximate, bounds

# The theorems allow for these keys and no others, so a key that is added later cannot be overlooked.
KEYS = {"states", "time", "parameters", "let", "equilibrium", "domain", "modes", "switching", "dwell"}
KEYS |= {"inputs", "controller", "goal", "exclude", "subsystems", "converge"}
KEYS |= {"initial", "unsafe", "target", "remain", "outside"}  # these leave the system as it is
MODE_KEYS = {"dynamics", "A", "controller", "where", "dwell"}


def length(vector: Vector) -> Expr:
    return dot(vector, vector) ** Fraction(1, 2)


def as_lists(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {name: values.tolist() for name, values in arrays.items()}


def orthant(domain: Domain) -> np.ndarray:
    """For each state, 1 if the box starts at the equilibrium, −1 if it ends there, and otherwise 0."""
    signs = [(low is ZERO) - (high is ZERO) for low, high in zip(domain.low, domain.high, strict=True)]
    return np.array(signs) * (domain.radius is None)


def room(domain: Domain) -> np.ndarray:
    """The half-widths of a box round the origin whose part in the `orthant` lies in the domain.

    If the domain is a ball, the radius of such a ball.
    """
    if domain.radius is not None:
        return np.array([max(bounds(domain.radius - length(domain.middle))[0], 0.0)])
    (low, high), signs = domain.inner_box, orthant(domain)
    return np.minimum(np.where(signs > 0, np.inf, -low), np.where(signs < 0, np.inf, high))


def spans(domain: Domain, rows: Enclosure) -> np.ndarray:
    """Upper bounds of |row · y| on the domain."""
    found = rows.size @ np.abs(domain.box).max(axis=0)
    if domain.radius is not None:
        found = np.minimum(found, np.sqrt(rows.row_squares()) * bounds(domain.radius + length(domain.middle))[1])
    return found * ROUNDING


@functools.lru_cache(maxsize=2)
def is_linear(system: System) -> bool:
    return all(term.op is Op.VARIABLE for part in system.motions for term in linear_form(part)[1])


@functools.lru_cache(maxsize=2)
def _keeps_to_its_orthant(system: System) -> bool:
    """Whether exact arithmetic shows that no mode takes a state across a side through the equilibrium."""
    for state, sign in enumerate(orthant(system.domain).tolist()):
        for mode in system.modes.values() if sign else ():
            outward = -sign * mode.field[state]
            if not system.discrete:  # Nagumo's condition
                if not is_lipschitz([outward]):
                    return False
                (outward,) = substitute([outward], {state: ZERO})
            if not never_positive(system, outward):
                return False
    return True


def require_known_keys(question: Question) -> None:
    source = question.statement.source
    others = {key for mode in source["modes"].values() for key in mode.keys() - MODE_KEYS} | (source.keys() - KEYS)
    if others:
        raise InputError(f"it does not allow for `{min(others)}`")


def require_covered(question: Stability, on_a_side: bool = False, at_rest: bool = True) -> None:
    """Raise InputError, with the cause, unless the theorems in docs/large-systems.md apply to the problem.

    `on_a_side` allows the equilibrium on sides of the box that no mode crosses. It is for theorems that allow no reset.
    """
    source, system = question.statement.source, question.system
    require_known_keys(question)
    if system.projection and ("subsystems" in source or not system.projection.met_at(system.origin)):
        raise InputError("`converge` must be met at the equilibrium, and does not go with `subsystems`")
    if at_rest and not system.rests(system.motions):
        raise InputError("every mode and reset must keep the equilibrium where it is")
    if not room(system.domain).min() > 0 or (orthant(system.domain).any() and not on_a_side):
        raise InputError("the equilibrium must lie strictly inside the domain")
    if not _keeps_to_its_orthant(system):
        raise InputError("the equilibrium lies on a side of the box, and no mode may be able to cross that side")
    if not any(map(system.active_at_origin, system.modes)):
        raise InputError("some mode must be able to be active at the equilibrium")


@dataclass(frozen=True, eq=False)
class StructuredProof(Proof):
    """Motions that start with V ≤ `level` stay in the domain and converge, if switches are `wait` apart.

    `method` names the kind of proof in a certificate's file. `on_a_side` is as in `require_covered`.
    """

    method: ClassVar[str]
    on_a_side: ClassVar[bool] = False
    question: Stability
    wait: Expr
    level: float

    @classmethod
    def require_covered(cls, question: Stability) -> None:
        require_covered(question, cls.on_a_side)

    def __post_init__(self) -> None:
        try:
            self.require_covered(self.question)
        except InputError as error:
            raise InputError(f"the method '{self.method}' does not cover this problem: {error}") from None
        if not self.level > 0:
            raise InputError("'level' must be positive")
        if self.system.dwell is not None and self.wait is not self.system.dwell:
            raise InputError("the certificate belongs to another dwell time")

    @property
    def bound(self) -> float:
        """The ultimate bound; 0 means that motions converge."""
        return 0.0

    @property
    def everywhere(self) -> bool:
        """Whether the conditions hold on all the domain, and not in the region alone."""
        return self.system.is_global or is_linear(self.system)

    def obligations(self) -> list[Obligation]:
        asked = [computed("domain", "", self.everywhere)] if self.question.whole_domain else []
        return [*asked, *definedness(self.system), *continuation(self.system, self.wait)]

    def emptiness(self) -> None:
        """The equilibrium is in the region."""

    def encode(self) -> dict[str, Any]:
        dwell = approximate(self.wait) if "dwell" in self.question.statement.source else None
        return {"method": self.method, "bound": self.bound, "dwell": dwell, "level": self.level}
