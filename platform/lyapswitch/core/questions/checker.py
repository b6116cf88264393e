"""From the outcomes of a proof's obligations to the verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from lyapswitch.core.expressions.parser import Requirement
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.parts import PartsProver
from lyapswitch.core.proof.prover import Outcome, Status
from lyapswitch.core.questions.question import Proof


class Verdict(StrEnum):
    """The answer to a question. `holds` is that of `verify`, which proves conditions and no claim."""

    CERTIFIED = "certified"
    HOLDS = "holds"
    REFUTED = "refuted"
    UNDECIDED = "undecided"


@dataclass(frozen=True, eq=False)
class Counterexample:
    """A state at which a candidate fails a condition. If not `confirmed`, the verifier could not decide it there.

    `target` is the mode switched to; `parameters` are the values of those with a range.
    """

    condition: str
    mode: str
    point: np.ndarray
    target: str | None = None
    parameters: dict[str, float] = field(default_factory=dict)
    confirmed: bool = True
    round: int = 0

    def place(self, states: Sequence[str]) -> str:
        """The point as text, given the states' names."""
        values = {**dict(zip(states, self.point, strict=True)), **self.parameters}
        return ", ".join(f"{name} = {value:.6g}" for name, value in values.items())


EMPTY = {
    Verdict.REFUTED: "The region of this certificate is empty, so it claims nothing.",
    Verdict.UNDECIDED: "No state was shown to lie in the region of this certificate.",
}


class Checker:
    """Judges proofs about `system` with `prover`. A subclass provides both, and decides where the searches run."""

    system: System
    prover: PartsProver

    def require(self, needs: Mapping[Obligation, Requirement]) -> None:
        """Refuse a term that is undefined somewhere. A root whose argument only touches zero is left to the proof."""
        for outcome in self.prover.failures(needs):
            need = needs[outcome.obligation]
            if len(outcome.points) and (outcome.status is Status.VIOLATED or need.kind != "nonnegative"):
                place = self.counterexample(outcome, outcome.points[0]).place(self.system.states)
                need.node.fail(f"`{need.text}` is undefined at or next to {place}; change it, or shrink the domain")

    def emptiness(self, proof: Proof) -> Verdict | None:
        """None if a state is shown to lie in the region; `refuted` if none does, and else `undecided`."""
        if (obligations := proof.emptiness()) is None:
            return None
        failures = self.prover.failures(obligations)
        if any(failure.status is Status.VIOLATED for failure in failures):
            return None
        return Verdict.UNDECIDED if failures else Verdict.REFUTED

    def accepts(self, proof: Proof) -> bool:
        """Whether all that `check` would ask of the proof is proved. No certificate is returned without this."""
        return not self.prover.failures(proof.obligations()) and self.emptiness(proof) is None

    def judge(self, failures: Sequence[Outcome], proof: Proof | None) -> tuple[Verdict, str]:
        """The verdict and its reason, from the failures among the obligations of `proof`, or of bare candidates."""
        if failures:
            violated = [failure for failure in failures if failure.status is Status.VIOLATED]
            subject = "this certificate" if proof else "these candidates"
            reason = f"{self.describe((violated or failures)[0])} That is a fact about {subject}, not about the system."
            return Verdict.REFUTED if violated else Verdict.UNDECIDED, reason
        if proof is None:
            return Verdict.HOLDS, ""
        empty = self.emptiness(proof)
        return (empty, EMPTY[empty]) if empty else (Verdict.CERTIFIED, "")

    def counterexample(self, outcome: Outcome, point: np.ndarray, round: int = 0) -> Counterexample:
        system, obligation = self.system, outcome.obligation
        return Counterexample(
            obligation.condition,
            obligation.mode,
            point[: system.n] + system.centre,
            obligation.target,
            dict(zip(system.parameters, point[system.n :].tolist(), strict=False)),
            outcome.status is Status.VIOLATED,
            round,
        )

    def describe(self, outcome: Outcome) -> str:
        """The condition and the place, in a sentence."""
        obligation, place = outcome.obligation, ""
        verb = "fails" if outcome.status is Status.VIOLATED else "could not be decided"
        if len(outcome.points) and (obligation.quantity.free or obligation.where.atoms):
            place = f" at {self.counterexample(outcome, outcome.points[0]).place(self.system.states)}"
        return f"The condition '{obligation.condition}'{obligation.scope} {verb}{place}."
