"""What `certify`, `check` and `verify` return."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from lyapswitch.certify.certificate import Certificate
from lyapswitch.expressions.conditions import ALWAYS
from lyapswitch.rounding import upward
from lyapswitch.systems.problem import Problem

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from lyapswitch.refutation import Observation, Witness
    from lyapswitch.systems.trajectory import Trajectory


class Verdict(StrEnum):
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

    def place(self, problem: Problem) -> str:
        values = {**dict(zip(problem.states, self.point, strict=True)), **self.parameters}
        return ", ".join(f"{name} = {value:.6g}" for name, value in values.items())


@dataclass(frozen=True)
class Round:
    """One proposal and its verification."""

    round: int
    stage: str
    candidate: str
    outcome: str
    learn_seconds: float
    verify_seconds: float
    boxes: int
    counterexamples: int


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """`reason` says why the verdict is not better: what resisted, or why there is only a bound, and what to try.

    An undecided result has an `observation` if simulation shows instability that could not be proved.
    """

    verdict: Verdict
    problem: Problem
    seconds: float
    boxes: int
    certificate: Certificate | None = None
    witness: Witness | None = None
    reason: str = ""
    rounds: list[Round] = field(default_factory=list)
    counterexamples: list[Counterexample] = field(default_factory=list)
    observation: Observation | None = None

    def __repr__(self) -> str:
        return self.summary()

    @property
    def trajectory(self) -> Trajectory | None:
        """The run that shows the witness or the observation, if there is one."""
        evidence = self.witness or self.observation
        return evidence.trajectory if evidence else None

    def summary(self) -> str:
        """The answer in plain words."""
        lines = [f"{self.problem.name}: {self.verdict} in {self.seconds:.3g} s"]
        if certificate := self.certificate:
            goal = f"ends up within {upward(certificate.bound)} of" if certificate.bound else "converges to"
            shares = ", ".join(f"{share:.0%} in '{mode}'" for mode, share in list(certificate.shares.items())[:8])
            modes, whole = self.problem.modes.values(), "the domain"
            whole += " where its mode may be active" * any(mode.where != ALWAYS for mode in modes)
            detail = f", at the least: {shares}{', ...' * (len(modes) > 8)}" * (len(modes) > 1)
            lines += [
                f"Every trajectory that starts in the region stays in the domain and {goal} the equilibrium.",
                f"The region covers {certificate.share:.0%} of {whole}{detail}.",
            ]
            if certificate.dwell:
                unit = " steps" * self.problem.discrete
                lines.append(f"This holds when switches are at least {certificate.least_dwell}{unit} apart.")
            lines.append(f"Lyapunov functions: {certificate.family}.")
        if self.witness:
            lines.append(self.witness.description)
        return "\n".join([*lines, self.reason]).strip()

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "problem": self.problem.name,
            "verdict": str(self.verdict),
            "seconds": self.seconds,
            **{
                key: self.certificate and getattr(self.certificate, key)
                for key in ("bound", "share", "shares", "dwell")
            },
            "candidate": self.certificate and str(self.certificate.family),
            "witness": self.witness and self.witness.description,
            "reason": self.reason,
            "rounds": len(self.rounds),
            "boxes": self.boxes,
        }

    def to_pandas(self, table: str = "rounds") -> pd.DataFrame:
        """The table `rounds`, `counterexamples` or `summary`, as `lyapswitch certify` saves it."""
        from lyapswitch.certify.output import tables
        from lyapswitch.documents import Node

        by_name = {schema.name: data for schema, data in tables(self)}
        return by_name[Node(table, "to_pandas").choice(by_name)].to_pandas()

    def plot(self) -> Figure:
        """Level sets, guards, the region and trajectories; or an unstable run; or the places that resisted."""
        from lyapswitch.certify.picture import draw

        last = [c.point for c in self.counterexamples if c.round == self.counterexamples[-1].round]
        evidence = self.witness or self.observation
        points = np.array(last) if last and not self.certificate and not evidence else None
        return draw(self.problem, self.certificate, evidence, points)
