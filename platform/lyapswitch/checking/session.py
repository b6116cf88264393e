"""What one call shares: its prover, its clock and its records."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

from lyapswitch.backends.engines import engine_class
from lyapswitch.core.deadline import OutOfTimeError, until
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.parser import Requirement
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.coverage import Search
from lyapswitch.core.proof.parts import PartsProver
from lyapswitch.core.proof.prover import UNLIMITED, Outcome, Status
from lyapswitch.core.proof.searcher import LocalSearcher
from lyapswitch.core.questions.checker import Checker, Counterexample, Verdict
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.question import Proof, Question
from lyapswitch.distributed import in_job
from lyapswitch.reporting.result import Result, Round

DEFAULT_TIMEOUT = 600.0
Progress = Callable[[str], None]
LONG = 0.1  # seconds of one search, after which actors may be worth their start-up

if TYPE_CHECKING:
    from lyapswitch.distributed.dispatch import Dispatcher
    from lyapswitch.distributed.memory import SearchMemory


class Session(Checker):
    """One run of the prover. As a context manager, it holds the time limit, and ends the actors with the block.

    The arguments are those of `certify`. `resisted` is the last obligation that failed. `on_step` is called by `say`.
    """

    def __init__(
        self,
        question: Question,
        timeout: float | None = DEFAULT_TIMEOUT,
        verifier: str = "native",
        workers: int | None = None,
        address: str | None = None,
        progress: Progress | None = None,
        memory: SearchMemory | None = None,
    ) -> None:
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}")
        question.system.require_closed()
        self.question, self.system, self.progress, self.timeout = question, question.system, progress, timeout
        self.engine = engine_class(verifier)  # compiling or loading the kernels is not part of any time or limit
        self.start = self._round_start = time.monotonic()
        self.deadline = self.start + (timeout or math.inf)
        self.prover = PartsProver(self.system, self)
        self.rounds: list[Round] = []
        self.counterexamples: list[Counterexample] = []
        self.resisted: Outcome | None = None
        self._doing, self._exit = "", ExitStack()
        self.on_step: Callable[[], None] = lambda: None
        self._settings, self._memory = (verifier, workers, address), memory
        no_actors = workers is None or (type(workers) is int and not workers)
        local = not self.engine.external and no_actors and address is None and not in_job()
        self._dispatcher = None if local and not memory else self._new_dispatcher()

    def __enter__(self) -> Self:
        self._exit.enter_context(until(self.deadline))
        if self._dispatcher:
            self._exit.enter_context(self._dispatcher)
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    def turn_to(self, question: Question) -> None:
        """Go on with another closed loop of the same plant. The clock, the records and the actors stay."""
        earlier, self.resisted = self.prover, None
        self.question, self.system, self.prover = question, question.system, PartsProver(question.system, self)
        self.prover.boxes, self.prover.seconds = earlier.boxes, earlier.seconds

    @property
    def has_actors(self) -> bool:
        return self._dispatcher is not None and self._dispatcher.pool.has_actors

    @property
    def dispatcher(self) -> Dispatcher:
        self._dispatcher = self._dispatcher or self._exit.enter_context(self._new_dispatcher())
        return self._dispatcher

    def _new_dispatcher(self) -> Dispatcher:
        from lyapswitch.distributed.dispatch import Dispatcher

        deadline = self.start + (self.timeout or math.inf)  # a solver may have brought `self.deadline` forward
        return Dispatcher(*self._settings, deadline, self._watch, self._memory)

    def advance(self, search: Search, budget: int) -> None:
        """As a `Searcher`. Unless actors were asked for, their code is not even loaded until a search is long."""
        limit = search.seen + budget
        if self._dispatcher is None:
            LocalSearcher(self._watch).advance(search, budget, math.inf if self._settings[1] == 0 else LONG)
            if not search.open or search.seen >= limit:
                return
        self.dispatcher.advance(search, limit - search.seen)

    def say(self, doing: str) -> None:
        self._doing = doing
        self.on_step()
        if self.progress:
            self.progress(f"round {len(self.rounds) + 1}: {doing}")

    def _watch(self, search: Search) -> None:
        if self.progress and search.open:
            done = search.closed / search.whole
            self.progress(f"{self._doing}: {self.prover.working_on}, {search.seen:,} boxes, {done:.0%} of the tree")

    def prove(
        self,
        stage: str,
        candidate: object,
        obligations: Iterable[Obligation],
        budget: int = UNLIMITED,
        every: bool = False,
    ) -> list[Outcome]:
        """The failures among the obligations, recorded as a round."""
        self.say(f"verifying {stage} ({candidate})")
        begun, boxes = time.monotonic(), self.prover.boxes
        outcome, found = "out of time", []
        try:
            failures = self.prover.failures(obligations, budget, every)
            number = len(self.rounds) + 1
            found = [self.counterexample(failure, point, number) for failure in failures for point in failure.points]
            violated = [failure for failure in failures if failure.status is Status.VIOLATED]
            outcome = "violated" if violated else "undecided" if failures else "proved"
            if failures:
                self.resisted = (violated or failures)[0]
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

    def out_of_time(self) -> str:
        limit = f"The time limit of {self.timeout:g} s passed"
        if self.prover.working_on:
            return f"{limit} while proving {self.prover.working_on}; raise the timeout, or use more workers."
        return f"{limit} while {self._doing}; raise the timeout." if self._doing else f"{limit}; raise the timeout."

    def result(self, verdict: Verdict, **parts: Any) -> Result[Any]:
        records: dict[str, Any] = {"rounds": self.rounds, "counterexamples": self.counterexamples}
        return Result(
            verdict, Problem(self.question), time.monotonic() - self.start, self.prover.boxes, **records, **parts
        )

    def decide(
        self,
        family: object,
        needs: Callable[[], Mapping[Obligation, Requirement]],
        obligations: Callable[[], Sequence[Obligation]],
        proof: Proof | None = None,
    ) -> Result[Any]:
        """The verdict on a fixed list of obligations, those of `proof` if one is given."""
        try:
            with self:
                self.require(needs())
                verdict, reason = self.judge(self.prove("the conditions", family, obligations()), proof)
        except OutOfTimeError:
            return self.result(Verdict.UNDECIDED, reason=self.out_of_time())
        if verdict is Verdict.REFUTED:
            self.counterexamples[:] = [found for found in self.counterexamples if found.confirmed]
        return self.result(verdict, reason=reason, certificate=proof if verdict is Verdict.CERTIFIED else None)
