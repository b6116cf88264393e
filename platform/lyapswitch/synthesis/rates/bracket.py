"""The best bounds on a growth rate so far, so that nothing is lost when the time limit passes."""

import math
from collections.abc import Sequence

from lyapswitch.checking.kinds.rate import RateCertificate
from lyapswitch.checking.session import Session
from lyapswitch.core.questions.growth_rate import GrowthRate
from lyapswitch.core.questions.problem import Problem
from lyapswitch.falsification.confirm.worst_cycle import Linearised, Phase
from lyapswitch.falsification.rate_witness import CycleWitness, RateWitness


class Bracket:
    """It takes a `witness` or a `certificate` only once that is proved. `tolerance` is the gap that is good enough."""

    def __init__(self, question: GrowthRate, session: Session, tolerance: float) -> None:
        self.question, self.session, self.tolerance, self.say = question, session, tolerance, session.say
        self.speed = 1.0  # the size of the matrices, in continuous time
        self.linearised = Linearised(question)
        self.witness: RateWitness | None = None
        self.certificate: RateCertificate | None = None

    @property
    def lower(self) -> float:
        return self.witness.rate if self.witness else 0.0 if self.question.system.discrete else -math.inf

    @property
    def upper(self) -> float:
        return self.certificate.rate if self.certificate else math.inf

    @property
    def exponents(self) -> tuple[float, float]:
        """The bounds or, in discrete time, their logarithms."""
        if not self.question.system.discrete:
            return self.lower, self.upper
        return math.log(self.lower) if self.lower else -math.inf, math.log(self.upper)

    @property
    def allowed_gap(self) -> float:
        """The tolerance, as a gap between the exponents. It is relative for a rate, or a speed, under 1."""
        if self.question.system.discrete:
            return self.tolerance / max(self.lower, 1.0)
        return self.tolerance * min(self.speed, 1.0)

    @property
    def tight(self) -> bool:
        low, high = self.exponents
        return high - low <= self.allowed_gap or (self.lower == 0 and self.upper <= self.tolerance)

    def offer_cycle(self, phases: Sequence[Phase]) -> None:
        known = isinstance(self.witness, CycleWitness) and self.witness.phases == tuple(phases)
        if phases and not known and (rate := self.linearised.growth(phases)) > self.lower:
            self.witness = CycleWitness(Problem(self.question.stability), phases, rate)

    def offer_certificate(self, certificate: RateCertificate, wider: bool = False) -> bool:
        """Whether it is proved, and better than the last one: in its rate, or else because its region is `wider`."""
        if better := (wider or certificate.rate < self.upper) and self.session.accepts(certificate):
            self.certificate = certificate
        return better
