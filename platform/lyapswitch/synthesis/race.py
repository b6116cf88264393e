"""Racing seeds: while a solver trains, other seeds train in the background, and the best certificate wins.

The run's own seed goes on as it would alone. What the others send are claims, which count only once they are proved
here. The race moves on whenever the solver says what it is doing, so it needs no thread.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from lyapswitch.checking.certificate import Certificate, decode
from lyapswitch.checking.session import Session
from lyapswitch.core.errors import InputError, say
from lyapswitch.core.proof.parts import PartsProver
from lyapswitch.core.questions import certificate_file
from lyapswitch.core.questions.checker import Checker
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.safety import Safety
from lyapswitch.core.questions.stability import Stability
from lyapswitch.synthesis.loop import Options
from lyapswitch.synthesis.own_time import own_time
from lyapswitch.synthesis.saved_state import SavedState, Values
from lyapswitch.synthesis.solver import Merit, Solver, merit

if TYPE_CHECKING:
    from lyapswitch.distributed.pool import Job, Pool

LONG = 1.0  # seconds of processor time, before which nothing is raced
WORTH_STARTING = 20.0  # seconds of training that must be left for a new seed
GRACE = 10.0  # seconds in which a new seed is not judged
MARGIN = 1.05  # the factor by which a region must differ for one seed to be ahead of another
OVERTIME = 0.5  # the most by which waiting for a promising seed lengthens a run, as a share of it
MOST_RIVALS = 3  # at once, to bound the memory
MOST_FAILURES = 3  # of seeds that die or make a false claim, after which no more are started
ENOUGH = 0.97  # of the domain
NOTHING = merit(None)


class Claim(NamedTuple):
    """The values of a certificate's file, the merit that is claimed for it, and the state of the seed that found it."""

    seed: int
    merit: Merit
    certificate: Values
    state: Values | None


class Report(NamedTuple):
    """How long a seed has run, and its best certificate if that is new."""

    seconds: float
    claim: Claim | None


class Reporter:
    """The actor's side of a race."""

    def __init__(self, solver: Solver, send: Callable[[Report], None]) -> None:
        self.solver, self.send = solver, send
        self._sent: Certificate | None = None

    def report(self) -> None:
        certificate, options, claim = self.solver.certificate, self.solver.options, None
        if certificate and certificate is not self._sent:
            state = options.checkpoint.state if options.checkpoint else None
            claim = Claim(options.seed, merit(certificate), certificate_file.encode(certificate), state)
        self._sent = certificate
        self.send(Report(time.monotonic() - self.solver.session.start, claim))


@dataclass(eq=False)
class Rival:
    """Another seed. It has run for `seconds`, from the state that the race had at the time `origin`."""

    seed: int
    job: Job
    origin: float
    seconds: float = 0.0
    merit: Merit = NOTHING


class _Judge(Checker):
    """Proves a certificate on the session's actors, and leaves the session's own prover as it is."""

    def __init__(self, certificate: Certificate, session: Session) -> None:
        self.system, self.prover = certificate.system, PartsProver(certificate.system, session)


class _Won(Exception):
    """Another seed has answered the question, so the run's own need not go on."""


type Entry = Callable[[Options, float, Callable[[Report], None]], None]  # runs a seed for at most that many seconds


class Race:
    """`solver` has the run's own seed. With no `entry`, no other is started, but a checkpoint's leader still counts."""

    def __init__(self, problem: Problem, solver: Solver, entry: Entry | None) -> None:
        self.problem, self.solver, self.session, self.entry = problem, solver, solver.session, entry
        self.saved = solver.options.checkpoint or SavedState()
        self.rivals: list[Rival] = []
        self.claims: dict[int, Claim] = {}  # the best of each seed, until it is put to the proof
        self.winner: Certificate | None = None  # the best of those that were proved
        self._leader: Claim | None = None
        self._history: list[tuple[float, Merit]] = []  # the best merit at each time
        self._launched = self._failures = 0
        self._begun = own_time()
        if self.saved.leader:
            claim = Claim(**self.saved.leader)
            self._receive(claim._replace(merit=(claim.merit[0], claim.merit[1])))  # JSON has no tuples

    @property
    def certificate(self) -> Certificate | None:
        """The best that is proved."""
        own = self.solver.certificate
        return self.winner if self.winner and merit(self.winner) > merit(own) else own

    def run(self) -> str:
        """As `Solver.solve`."""
        session, reason = self.session, ""
        session.on_step = self._step
        try:
            with suppress(_Won):
                reason = self.solver.solve()
                if not self.solver.witness:
                    self._wait_for_the_promising()
                    self._prove_claims()
        finally:
            session.on_step = lambda: None
            if self.winner and self.winner is self.certificate and not self.solver.witness:
                session.turn_to(self.winner.question)
        own = self.solver.certificate
        alike = self.solver.witness or self.certificate is own or (own and merit(own)[0] == merit(self.winner)[0])
        return reason if alike else ""

    @property
    def _now(self) -> float:
        return time.monotonic() - self.session.start

    @property
    def _left(self) -> float:
        return self.session.deadline - time.monotonic()

    @property
    def _pool(self) -> Pool:
        return self.session.dispatcher.pool

    def _step(self) -> None:
        """A proof costs the own seed time, so a claim waits for the end, unless the time limit might come first."""
        if (work := own_time() - self._begun) < LONG:
            return
        self._listen()
        if self._now > self._left or (self._leader and self._settles(self._leader.merit)):
            self._prove_claims()
        for rival in self.rivals:
            if rival.seconds > GRACE and _ahead(self._best_at(rival.origin + rival.seconds / 2), rival.merit):
                self._drop(rival, "it is behind")
        self._fill(work)

    def _fill(self, work: float) -> None:
        """The own seed takes one actor's core, and each other core gets a rival."""
        seconds = min(self.solver.training_time, self._left)
        if not self.entry or seconds < WORTH_STARTING or self._failures >= MOST_FAILURES:
            return
        pool = self._pool
        pool.start(work)
        places = min(MOST_RIVALS, (pool.workers or max(2, len(pool.nodes))) - 1) if pool.started else 0
        while len(self.rivals) < places:
            self._launched += 1
            seed = self.solver.options.seed + self._launched
            fresh = self._launched <= places  # a later one could not catch up, so it carries on from the leader
            state = self.saved.leader["state"] if self.saved.leader else self.saved.state
            options = self.solver.options._replace(seed=seed, checkpoint=SavedState(None if fresh else state))
            job = pool.launch(partial(self.entry, options, seconds))
            self.rivals.append(Rival(seed, job, 0.0 if fresh else self._now))

    def _listen(self, seconds: float = 0.0) -> None:
        if self.rivals:
            self.session.dispatcher.sharing.listen(seconds)
        for rival in self.rivals:
            while rival.job.reports:
                rival.seconds, claim = rival.job.reports.pop(0)
                if claim:
                    rival.merit = claim.merit
                    self._receive(claim)
            if rival.job.error:
                self._failures += 1
                say(f"seed {rival.seed} left the race, since {rival.job.error}; what it had found is kept")
        self.rivals = [rival for rival in self.rivals if rival.job.running]
        if self._leader or self.solver.training_time:
            own, leader = merit(self.solver.certificate), self._leader
            self._history.append((self._now, max(own, leader.merit if leader else NOTHING)))
            self.saved.save_leader(leader._asdict() if leader and leader.merit > own else None)

    def _receive(self, claim: Claim) -> None:
        self.claims[claim.seed] = claim
        if not self._leader or claim.merit > self._leader.merit:
            self._leader = claim
            self._show(f"seed {claim.seed} has grown its region to {100 * claim.merit[1]:.3g}% of the domain")

    def _best_at(self, seconds: float) -> Merit:
        return max((best for when, best in self._history if when <= seconds), default=NOTHING)

    def _drop(self, rival: Rival, cause: str) -> None:
        self._pool.cancel(rival.job)
        self.rivals = [other for other in self.rivals if other is not rival]
        self._show(f"seed {rival.seed} is dropped, since {cause}")

    def _show(self, line: str) -> None:
        if self.session.progress:
            self.session.progress(line)

    def _wait_for_the_promising(self) -> None:
        """A seed that began late gets more time while it is ahead of where the race was at its age."""
        end = self._now + min(OVERTIME * self._now, self._left / 2)
        patience = 0.0
        while self.rivals:
            self._listen(patience)
            patience = min(1.0, end - self._now)
            settled = self._settles(self._best_at(math.inf))
            for rival in self.rivals:
                promising = not self.certificate or _ahead(rival.merit, self._best_at(rival.origin + rival.seconds))
                if settled or not promising or self._now >= end:
                    self._drop(rival, "the race is over")

    def _settles(self, found: Merit) -> bool:
        """Whether no better answer is sought."""
        question = self.problem.question
        if isinstance(question, Stability):
            any_will_do = question.whole_domain
        else:
            any_will_do = isinstance(question, Safety) and bool(question.initial)
        converges, share = found
        return converges and (any_will_do or share > ENOUGH)

    def _prove_claims(self) -> None:
        """Prove the claims that would win, from the best down."""
        for claim in sorted(self.claims.values(), key=lambda claim: claim.merit, reverse=True):
            if claim.merit <= merit(self.certificate):
                break
            certificate = self._proved(claim)
            del self.claims[claim.seed]
            if merit(certificate) > merit(self.winner):
                self.winner = certificate
            if not certificate:
                self._disqualify(claim.seed)
        if self.winner and self.winner is self.certificate and self._settles(merit(self.winner)):
            raise _Won

    def _proved(self, claim: Claim) -> Certificate | None:
        """The certificate, if it answers this problem and all that `check` would ask of it is proved."""
        try:
            certificate = decode(claim.certificate)
        except InputError:
            return None
        if not _answers(certificate, self.problem):
            return None
        self._show(f"verifying the certificate of seed {claim.seed}")
        judge, begun = _Judge(certificate, self.session), time.monotonic()
        holds = judge.accepts(certificate)
        self.session.prover.boxes += judge.prover.boxes
        outcome = "proved" if holds else "violated"
        self.session.record(f"seed {claim.seed}", certificate.candidate, outcome, begun, judge.prover.boxes)
        return certificate if holds else None

    def _disqualify(self, seed: int) -> None:
        self._failures += 1
        say(f"the certificate of seed {seed} could not be proved, and is not used")
        for rival in self.rivals:
            if rival.seed == seed:
                self._drop(rival, "its certificate failed")
        if self._leader and self._leader.seed == seed:
            self._leader = max(self.claims.values(), key=lambda claim: claim.merit, default=None)


def _ahead(first: Merit, second: Merit) -> bool:
    return first > (second[0], MARGIN * max(0.0, second[1]))


def _answers(certificate: Certificate, problem: Problem) -> bool:
    """Whether it is about that problem or, if a controller is to be designed, about one of its closed loops."""
    question, source = certificate.question, certificate.question.statement.source
    same = _plant(source) == _plant(problem.source) if problem.system.inputs else source == problem.source
    return same and type(question) is type(problem.question)


def _plant(source: Values) -> Values:
    """A problem's document without its controllers."""

    def stripped(keys: Values) -> Values:
        return {key: value for key, value in keys.items() if key != "controller" and value is not None}

    return stripped(source) | {"modes": {name: stripped(keys) for name, keys in source["modes"].items()}}
