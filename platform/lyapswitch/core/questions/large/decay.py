"""A rate of decay and an overshoot, by one quadratic and matrix inequalities. See docs/growth-rates.md."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from lyapswitch.core.arithmetic.matrices import Enclosure, ceiling
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Op
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.family import stored_number
from lyapswitch.core.proof.parts import computed
from lyapswitch.core.questions.growth_rate import GrowthRate, RateProof
from lyapswitch.core.questions.large.ellipsoids import MatrixProof
from lyapswitch.core.questions.large.stays import ROUNDING, above


def rates_of(proof: MatrixProof) -> dict[str, float]:
    """For each mode, a bound on the exponent of √V; in discrete time, on its factor a step."""
    stays = proof.stays(list(map(Enclosure.exact, proof.matrices))).items()
    return {name: above(Op.EXP, stay.rate) if proof.system.discrete else stay.rate for name, stay in stays}


def overshoot_of(proof: MatrixProof) -> float:
    """A bound on the ratio of the ellipsoid's longest axis to its shortest."""
    P, identity = Enclosure.exact(proof.matrices[0]), Enclosure.exact(np.eye(proof.system.n))
    return float(np.sqrt(ceiling(P, identity) * ceiling(identity, P)) * ROUNDING)


@dataclass(frozen=True, eq=False)
class DecayProof(RateProof):
    """From the region of `stability`, |y| is at most `overshoot` times what the rate makes of |y(0)|."""

    stability_kind: ClassVar[type[MatrixProof]] = MatrixProof
    stability: MatrixProof
    overshoot: float

    def __post_init__(self) -> None:
        if self.stability.system is not self.system:
            raise InputError("the certificate's quadratic belongs to another problem")
        if len(self.stability.matrices) > 1 or any(switch.reset for switch in self.system.switches):
            raise InputError("a rate by matrix inequalities needs one quadratic for all modes, and no resets")
        if self.system.is_global and not self.question.scales:
            raise InputError("a rate by matrix inequalities needs a domain for this system")

    def obligations(self) -> list[Obligation]:
        with np.errstate(all="ignore"):
            facts = [computed("growth", name, rate <= self.rate) for name, rate in rates_of(self.stability).items()]
            facts.append(computed("overshoot", "", overshoot_of(self.stability) <= self.overshoot))
        return [*self.stability.obligations(), *facts]

    def exported(self) -> list[Obligation]:
        raise InputError("a rate by matrix inequalities has no export; prove it again with `lyapswitch check`")

    def encode(self) -> dict[str, Any]:
        return {"rate": self.rate, "overshoot": self.overshoot, "stability": self.stability.encode()}

    @classmethod
    def decode(cls, question: GrowthRate, data: dict[str, Any]) -> Self:
        if not isinstance(stored := data.get("stability"), dict):
            raise InputError("'stability' must be a mapping")
        stability = cls.stability_kind.decode(question.stability, stored)
        return cls(question, stored_number(data, "rate"), stability, stored_number(data, "overshoot"))
