"""`certify`: from a problem to a verdict."""

import functools
import pkgutil
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lyapswitch.backends.engines import engine_class
from lyapswitch.checking.certificate import Certificate
from lyapswitch.checking.session import DEFAULT_TIMEOUT, Progress, Session
from lyapswitch.core.deadline import OutOfTimeError
from lyapswitch.core.documents import Node
from lyapswitch.core.errors import InputError
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.questions.checker import Verdict
from lyapswitch.core.questions.problem import Problem, asked_by
from lyapswitch.core.questions.question import Question
from lyapswitch.core.questions.safety import Safety
from lyapswitch.core.questions.stability import Stability
from lyapswitch.core.questions.switching.question import SwitchingDesign
from lyapswitch.reporting.result import Result
from lyapswitch.simulation.simulate import simulate
from lyapswitch.synthesis import schedule
from lyapswitch.synthesis.learners import passes
from lyapswitch.synthesis.learners.sampling import Sampler
from lyapswitch.synthesis.learners.simplex import Programme
from lyapswitch.synthesis.loop import Options
from lyapswitch.synthesis.race import Race, Report, Reporter
from lyapswitch.synthesis.saved_state import SavedState
from lyapswitch.synthesis.solver import Solver
from lyapswitch.synthesis.threads import one_blas_thread

if TYPE_CHECKING:
    from lyapswitch.synthesis.checkpoint import Checkpoint

SOLVERS: dict[type[Question], str] = {  # by name, so that only the one that is needed loads its libraries
    SwitchingDesign: "lyapswitch.synthesis.switching.solver:SwitchingSolver",
    Safety: "lyapswitch.synthesis.safety.solver:SafetySolver",
    Stability: "lyapswitch.synthesis.large.solver:LargeSolver",
}


@functools.cache
def _load_kernels() -> None:
    """Those of the learner and of the search for a witness. Compiling must not count against a time limit."""
    passes.warm_up()
    problem = Problem(states=["x"], domain={"ball": 1}, modes={"only": {"A": [[-1]]}})
    simulate(problem, [0.5], duration=1)
    Programme(np.ones(1), 1.0).solve()
    Sampler(problem.system, ClosedSet(), np.random.default_rng(0)).draw(1)


def certify(
    problem: Problem,
    *,
    seed: int = 0,
    timeout: float | None = DEFAULT_TIMEOUT,
    candidate: str | Mapping[str, Any] = "auto",
    learner: str = "fast",
    verifier: str = "native",
    workers: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
    checkpoint: "Checkpoint | None" = None,  # noqa: UP037 (quoted, so that `inspect.signature` works)
) -> Result[Certificate]:
    """Answer the problem's question, with a certificate or with a witness that the answer is no.

    Args:
        problem: from `load` or `Problem`.
        seed: fixes every random choice.
        timeout: seconds, or None for no limit. The best answer so far is returned when they have passed.
        candidate: `auto`, `quadratic` or `neural`; or your own function for each mode, as `verify` takes them.
        learner: `fast`, or `adam` for the published method.
        verifier: `native` or `dreal`.
        workers: Ray actors. 0 for none; by default one a core, once a search or a training outlasts their start-up.
        address: a Ray cluster to use.
        progress: called now and then with a line of text.
        checkpoint: where to save the run's state. No file is written without it.

    Returns:
        The result, whose verdict is `certified`, `refuted` or `undecided`.

    Raises:
        InputError: for a bad argument, or a term of the problem that is undefined in the domain.
    """
    given = candidate if isinstance(candidate, Mapping) else None
    candidate = Node(str(candidate), "candidate").choice(schedule.CANDIDATES) if given is None else "given"
    trainer = schedule.network_learner(learner)
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number, zero or more, not {seed!r}")
    if trainer.alone and given is None:
        if candidate == "quadratic":
            raise InputError(f"the learner '{learner}' trains networks, so it cannot go with the candidate 'quadratic'")
        candidate = "neural"
    question = asked_by(problem)
    if cause := trainer.refusal(question):
        raise InputError(f"the learner '{learner}' {cause}")
    kind: type[Solver] = pkgutil.resolve_name(SOLVERS[type(question)])
    if question.system.n > (most := kind.most_states):
        raise InputError(f"for a question of {question.title} the limit is {most:,} states")
    if given is not None and type(question) is not Stability:
        asked = "a switching law" if question.statement.system.needs_law else question.title
        raise InputError(f"your own functions can prove stability alone, and this problem asks for {asked}")
    if given is not None:
        question.system.require_closed()
    _load_kernels()
    races = workers != 0 and not engine_class(verifier).external and given is None
    options = Options(int(seed), candidate, trainer, checkpoint or (SavedState() if races else None), given)
    memory = checkpoint.searches if checkpoint else None
    solver = _solver(question, options, timeout, verifier, workers, address, progress, memory)
    session, race = solver.session, Race(problem, solver, functools.partial(_run_seed, problem) if races else None)
    reason = _solve(session, race.run)
    if solver.witness:
        return session.result(Verdict.REFUTED, witness=solver.witness, reason=reason)
    if race.certificate:
        return session.result(Verdict.CERTIFIED, certificate=race.certificate, reason=reason)
    if solver.observations:
        seen = solver.observations[0]
        return session.result(Verdict.UNDECIDED, reason=f"{seen.description} {reason}", observation=seen)
    return session.result(Verdict.UNDECIDED, reason=reason)


def _solver(question: Question, options: Options, *settings: Any) -> Solver:
    """The solver of the question, in a new session with those settings."""
    kind: type[Solver] = pkgutil.resolve_name(SOLVERS[type(question)])
    if question.system.inputs:
        from lyapswitch.synthesis.controllers.designer import Designer, first_loop

        return Designer(question, Session(first_loop(question), *settings), options, kind)
    question = kind.prepared(question)
    return kind(question, Session(question, *settings), options)


def _solve(session: Session, solve: Callable[[], str]) -> str:
    try:
        with session, one_blas_thread(), np.errstate(all="ignore"):
            return solve()
    except OutOfTimeError:
        return session.out_of_time()


def _run_seed(problem: Problem, options: Options, timeout: float, send: Callable[[Report], None]) -> None:
    """One seed of a race, as its actor runs it."""
    _load_kernels()
    solver = _solver(problem.question, options, timeout, "native", 0)
    reporter = Reporter(solver, send)
    solver.session.on_step = reporter.report
    _solve(solver.session, solver.solve)
    reporter.report()
