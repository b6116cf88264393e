"""What `certify`, `check` and `verify` return."""

from __future__ import annotations  # `inspect.signature` would otherwise need the libraries that load late

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from lyapswitch.core.documents import Node
from lyapswitch.core.questions.checker import Counterexample, Verdict
from lyapswitch.core.questions.problem import Problem
from lyapswitch.reporting.region import Region

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from matplotlib.figure import Figure

    from lyapswitch.falsification import Observation, Witness
    from lyapswitch.results.table import Table
    from lyapswitch.simulation.trajectory import Trajectory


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
class Result[Proved: Region]:
    """A verdict with its certificate or witness. It is true only if the verdict is `certified` or `holds`.

    `reason` says why the verdict is not better: what resisted, or why there is only a bound, and what to try.

    An undecided result has an `observation` if simulation shows a failure that could not be proved.
    """

    verdict: Verdict
    problem: Problem
    seconds: float
    boxes: int
    certificate: Proved | None = None
    witness: Witness | None = None
    reason: str = ""
    rounds: list[Round] = field(default_factory=list)
    counterexamples: list[Counterexample] = field(default_factory=list)
    observation: Observation | None = None

    @property
    def trajectory(self) -> Trajectory | None:
        """The run that shows the witness or the observation, if there is one."""
        evidence = self.witness or self.observation
        return evidence.trajectory if evidence else None

    def __bool__(self) -> bool:
        return self.verdict in (Verdict.CERTIFIED, Verdict.HOLDS)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from lyapswitch.reporting.page.notebook import fragment

        heading, *lines = self.summary().splitlines()
        return fragment(heading, lines, self.plot, self.certificate)

    def summary(self) -> str:
        """The answer in plain words."""
        lines = [f"{self.problem.name}: {self.verdict} in {self.seconds:.3g} s"]
        if self.certificate:
            lines += self.certificate.describe()
        if self.certificate and self.problem.system.laws:
            from lyapswitch.reporting.controller import describe_controllers

            lines += describe_controllers(self.problem.source)
        if self.witness:
            lines.append(self.witness.description)
        return "\n".join([*lines, self.reason]).strip()

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "problem": self.problem.name,
            "question": self.problem.question.title,
            "verdict": str(self.verdict),
            "seconds": self.seconds,
            **dict.fromkeys(("bound", "time_bound", "share", "shares", "volume", "dwell", "candidate")),
            **(self.certificate.columns() if self.certificate else {}),
            "witness": self.witness and self.witness.description,
            "reason": self.reason,
            "rounds": len(self.rounds),
            "boxes": self.boxes,
        }

    def to_pandas(self, table: str = "rounds") -> pd.DataFrame:
        """The table `rounds`, `counterexamples` or `summary`, as `lyapswitch certify` saves it."""
        by_name = {schema.name: data for schema, data in self.tables()}
        return by_name[Node(table, "to_pandas").choice(by_name)].to_pandas()

    def tables(self) -> list[tuple[Table, pa.Table]]:
        """The result's tables, each with its schema."""
        from lyapswitch.reporting.tables import tables

        return tables(self.to_dict(), self.problem.question.system, self.rounds, self.counterexamples)

    def plot(self, states: Any = None, ax: Any = None, *, mode: str | None = None, project: bool = False) -> Figure:
        """Level sets, guards, the region and trajectories; or a run that fails; or the places that resisted.

        Args:
            states: two states, by name or index, or a list of such pairs. By default every state is shown.
            ax: Matplotlib axes to draw on: one for each pair, which the modes share, or one for each pair and mode.
            mode: the only mode to show.
            project: above two states, show the region's projection onto each plane, and not its slice.

        Raises:
            InputError: for an unknown state or mode, or the wrong number of axes.
        """
        from lyapswitch.reporting.pictures.figure import draw

        last = [c.point for c in self.counterexamples if c.round == self.counterexamples[-1].round]
        evidence = self.witness or self.observation
        points = np.array(last) if last and not self.certificate and not evidence else None
        return draw(self.problem, self.certificate, evidence, points, states=states, ax=ax, mode=mode, project=project)
