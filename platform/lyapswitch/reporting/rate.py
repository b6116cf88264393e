"""What `growth_rate` returns."""

import math
from dataclasses import dataclass
from typing import Any

from lyapswitch.core.questions import certificate_file
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.rounding import downward, upward
from lyapswitch.falsification.rate_witness import RateWitness
from lyapswitch.results.folder import Folder

SETTLED = 0.02


@dataclass(frozen=True, eq=False, repr=False)
class Rate:
    """Proved bounds on the worst growth under the allowed switching. It is true only if `upper` is finite.

    Attributes:
        lower, upper: of the factor a step (the joint spectral radius) in discrete time, and of the exponent otherwise.
        certificate: the proof of `upper`; None if that is infinite.
        witness: the proof of `lower`; None if that is trivial: 0, or minus infinity.
        reason: why the bounds are not closer, if they are further apart than was asked.
    """

    problem: Problem
    lower: float
    upper: float
    certificate: Any
    witness: RateWitness | None
    seconds: float
    reason: str = ""

    @property
    def overshoot(self) -> float | None:
        """The C in |x(t) − x*| ≤ C·exp(upper·t)·|x(0) − x*|, or C·upperᵏ; None if the certificate does not bound it."""
        return self.certificate and self.certificate.overshoot

    def settling_time(self, fraction: float = SETTLED) -> float:
        """When every motion from the region is within that fraction of its first distance; infinite if not proved."""
        return self.certificate.settling_time(fraction) if self.overshoot else math.inf

    def __bool__(self) -> bool:
        return self.certificate is not None

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The answer in plain words, with each number rounded outward."""
        what = "growth factor a step" if self.problem.system.discrete else "growth exponent"
        low = downward(self.lower, 10) if math.isfinite(self.lower) else "-inf"
        high = upward(self.upper, 10) if math.isfinite(self.upper) else "inf"
        lines = [f"{self.problem.name}: the worst {what} is in [{low}, {high}], proved in {self.seconds:.3g} s"]
        lines += self.certificate.describe() if self.certificate else []
        if math.isfinite(time := self.settling_time()):
            unit = " steps" if self.problem.system.discrete else ""
            lines.append(f"It settles to {SETTLED:.0%} of its first distance within {upward(time)}{unit}.")
        lines += [self.witness.description] if self.witness else []
        return "\n".join([*lines, self.reason]).strip()

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. A bound or a time that is infinite is None."""
        numbers = {"lower": self.lower, "upper": self.upper, "settling_time": self.settling_time()}
        return {
            "problem": self.problem.name,
            "time": "discrete" if self.problem.system.discrete else "continuous",
            **{name: value if math.isfinite(value) else None for name, value in numbers.items()},
            "overshoot": self.overshoot,
            "share": self.certificate and self.certificate.share,
            "candidate": self.certificate and self.certificate.candidate,
            "witness": self.witness and self.witness.description,
            "seconds": self.seconds,
            "reason": self.reason,
        }


def save(rate: Rate, folder: Folder) -> Folder | None:
    """Write the certificate and the witness, as `output.store` does."""
    from lyapswitch.reporting import output

    proofs = {output.WITNESS: rate.witness, certificate_file.FILE: rate.certificate}
    files = {name: proof.to_json().encode() for name, proof in proofs.items() if proof}
    return output.store(files, folder, f"a growth rate in [{rate.lower!r}, {rate.upper!r}]")
