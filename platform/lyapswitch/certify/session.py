"""What one call shares: its prover, its clock and its records."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from lyapswitch.certify.certificate import Certificate
from lyapswitch.certify.result import Counterexample, Result, Round, Verdict
from lyapswitch.errors import InputError
from lyapswitch.expressions.parser import Requirement
from lyapswitch.obligations.obligation import Obligation
from lyapswitch.search.dispatch import Dispatcher
from lyapswitch.search.engines import warm_up
from lyapswitch.search.memory import SearchMemory
from lyapswitch.search.native import NativeEngine
from lyapswitch.search.prover import UNLIMITED, Outcome, Prover, Status
from lyapswitch.search.work import Search
from lyapswitch.systems.problem import Problem

DEFAULT_TIMEOUT = 600.0
Progress = Callable[[str], None]


class Session:
    """`progress` is called with a line that says what is going on. `resisted` is the last obligation that failed."""

    def __init__(
        self,
        problem: Problem,
        timeout: float | None = DEFAULT_TIMEOUT,
        verifier: str = "native",
        workers: int | None = None,
        address: str | None = None,
        progress: Progress | None = None,
        memory: SearchMemory | None = None,
    ) -> None:
        if not isinstance(problem, Problem):
            raise InputError(f"expected a Problem, from load(...) or Problem(...), not {type(problem).__name__}")
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self.problem, self.progress, self.timeout = problem, progress, timeout
        warm_up(NativeEngine)  # compiling or loading the kernels is not part of any time or limit
        self.start = self._round_start = time.monotonic()
        self.dispatcher = Dispatcher(
            verifier, workers, address, self.start + (timeout or math.inf), self._watch, memory
        )
        self.prover = Prover(problem, self.dispatcher)
        self.rounds: list[Round] = []
        self.counterexamples: list[Counterexample] = []
        self.resisted: Outcome | None = None
        self._doing = ""

    def say(self, doing: str) -> None:
        self._doing = doing
        if self.progress:
            self.progress(f"round {len(self.rounds) + 1}: {doing}")

    def _watch(self, search: Search) -> None:
        if self.progress and search.open:
            done = search.closed / search.whole
            self.progress(f"{self._doing}: {self.prover.working_on}, {search.seen:,} boxes, {done:.0%} of the tree")

    def require(self, needs: Mapping[Obligation, Requirement]) -> None:
        """Refuse a term that is undefined somewhere. A root whose argument only touches zero is left to the proof."""
        for outcome in self.prover.failures(needs):
            need = needs[outcome.obligation]
            if len(outcome.points) and (outcome.status is Status.VIOLATED or need.kind != "nonnegative"):
                place = self.counterexample(outcome, outcome.points[0]).place(self.problem)
                need.node.fail(f"`{need.text}` is undefined at or next to {place}; change it, or shrink the domain")

    def emptiness(self, certificate: Certificate) -> Verdict | None:
        """None if a state is shown to lie in the region; `refuted` if none does, and else `undecided`."""
        if certificate.level > 0 and any(map(self.problem.active_at_rest, self.problem.modes)):
            return None  # V is zero there
        failures = self.prover.failures(certificate.emptiness())
        if any(failure.status is Status.VIOLATED for failure in failures):
            return None
        return Verdict.UNDECIDED if failures else Verdict.REFUTED

    def prove(
        self, stage: str, candidate: object, obligations: Iterable[Obligation], budget: int = UNLIMITED
    ) -> list[Outcome]:
        """The failures among the obligations, recorded as a round."""
        self.say(f"verifying {stage} ({candidate})")
        begun, boxes = time.monotonic(), self.prover.boxes
        outcome, found = "out of time", []
        try:
            failures = self.prover.failures(obligations, budget)
            found = [self.counterexample(failure, point) for failure in failures for point in failure.points]
            violated = [failure for failure in failures if failure.status is Status.VIOLATED]
            outcome = "violated" if violated else "undecided" if failures else "proved"
            self.resisted = next(iter(violated or failures), self.resisted)
            self.counterexamples += found
            return failures
        finally:
            self.record(stage, candidate, outcome, begun, self.prover.boxes - boxes, len(found))

    def record(
        self, stage: str, candidate: object, outcome: str, begun: float | None = None, boxes: int = 0, found: int = 0
    ) -> None:
        """Close a round, whose verification began at `begun` if it had one."""
        now = time.monotonic()
        learning, verifying = (begun or now) - self._round_start, now - (begun or now)
        self.rounds.append(
            Round(len(self.rounds) + 1, stage, str(candidate), outcome, learning, verifying, boxes, found)
        )
        self._round_start = now

    def counterexample(self, outcome: Outcome, point: np.ndarray) -> Counterexample:
        problem, obligation = self.problem, outcome.obligation
        return Counterexample(
            obligation.condition,
            obligation.mode,
            point[: problem.n] + problem.centre,
            obligation.target,
            dict(zip(problem.ranges, point[problem.n :].tolist(), strict=False)),
            outcome.status is Status.VIOLATED,
            len(self.rounds) + 1,
        )

    def describe(self, outcome: Outcome) -> str:
        """The condition and the place, in a sentence."""
        verb = "fails" if outcome.status is Status.VIOLATED else "could not be decided"
        located = len(outcome.points) and outcome.obligation.quantity.free | len(outcome.obligation.place.atoms)
        place = f" at {self.counterexample(outcome, outcome.points[0]).place(self.problem)}" if located else ""
        return f"The condition '{outcome.obligation.condition}'{outcome.obligation.scope} {verb}{place}."

    def out_of_time(self) -> str:
        limit = f"The time limit of {self.timeout:g} s passed"
        if self.prover.working_on:
            return f"{limit} while proving {self.prover.working_on}; raise the timeout, or use more workers."
        return f"{limit}{f' while {self._doing}' * bool(self._doing)}; raise the timeout."

    def result(self, verdict: Verdict, **parts: Any) -> Result:
        records: dict[str, Any] = {"rounds": self.rounds, "counterexamples": self.counterexamples}
        return Result(verdict, self.problem, time.monotonic() - self.start, self.prover.boxes, **records, **parts)
