"""What the proofs by structure share: the problems that they cover, and what they ask of the system itself."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr, Vector, dot
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.continuation import continuation
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.questions.question import Proof
from lyapswitch.core.questions.stability import Stability
from lyapswitch.core.taylor.tape import approximate, bounds

# The theorems allow for these keys and no others, so a key that is added later cannot be overlooked.
KEYS = {"states", "time", "parameters", "let", "equilibrium", "domain", "modes", "switching", "dwell"}
KEYS |= {"inputs", "controller", "goal", "exclude", "subsystems", "converge"}
MODE_KEYS = {"dynamics", "A", "controller", "where", "dwell"}


def length(vector: Vector) -> Expr:
    return dot(vector, vector) ** Fraction(1, 2)


def room(domain: Domain) -> np.ndarray:
    """The half-widths of a box round the origin that lies in the domain; if that is a ball, the radius of one."""
    if domain.radius is None:
        return np.abs(domain.inner_box).min(axis=0)
    return np.array([max(bounds(domain.radius - length(domain.middle))[0], 0.0)])


def require_covered(question: Stability) -> None:
    """Raise InputError, with the cause, unless the theorems in docs/large-systems.md apply to the problem."""
    source, system = question.statement.source, question.system
    others = {key for mode in source["modes"].values() for key in mode.keys() - MODE_KEYS} | (source.keys() - KEYS)
    if others:
        raise InputError(f"it does not allow for `{min(others)}`")
    if system.projection and ("subsystems" in source or not system.projection.met_at(system.origin)):
        raise InputError("`converge` must be met at the equilibrium, and does not go with `subsystems`")
    if not system.rests(system.motions):
        raise InputError("every mode and reset must keep the equilibrium where it is")
    if not ((system.domain.inner_box[0] < 0).all() and (system.domain.inner_box[1] > 0).all()):
        raise InputError("the equilibrium must lie strictly inside the domain")
    if not any(map(system.active_at_origin, system.modes)):
        raise InputError("some mode must be able to be active at the equilibrium")


@dataclass(frozen=True, eq=False)
class StructuredProof(Proof):
    """Motions that start with V ≤ `level` stay in the domain and converge, if switches are `wait` apart.

    `method` names the kind of proof in a certificate's file.
    """

    method: ClassVar[str]
    question: Stability
    wait: Expr
    level: float

    def __post_init__(self) -> None:
        try:
            require_covered(self.question)
        except InputError as error:
            raise InputError(f"the method '{self.method}' does not cover this problem: {error}") from None
        if not self.level > 0:
            raise InputError("'level' must be positive")
        if self.system.dwell is not None and self.wait is not self.system.dwell:
            raise InputError("the certificate belongs to another dwell time")

    def obligations(self) -> list[Obligation]:
        return [*definedness(self.system), *continuation(self.system, self.wait)]

    def emptiness(self) -> None:
        """The equilibrium is in the region."""

    def encode(self) -> dict[str, Any]:
        dwell = approximate(self.wait) if "dwell" in self.question.statement.source else None
        return {"method": self.method, "bound": 0.0, "dwell": dwell, "level": self.level}
