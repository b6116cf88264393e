"""A run's actors: when they are started, which are free, and what becomes of a task that one of them loses."""

import math
import numbers
import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lyapswitch.core.errors import InputError, say
from lyapswitch.distributed import in_job
from lyapswitch.distributed.broker_client import BrokerClient, has_ray, start_broker
from lyapswitch.distributed.cluster import MAX_WORKERS, cores
from lyapswitch.distributed.messages import (
    Cancel,
    Done,
    Ended,
    Launch,
    Lost,
    Ready,
    Reply,
    Reported,
    SetFunction,
    Start,
    Task,
)
from lyapswitch.distributed.portable import code_digest

RAY_START = 4.0  # seconds of work after which a local Ray is worth starting
MOST_WAIT = 60.0  # seconds with no actor, after which this process does the work until one comes
LEAST_WAIT = 10.0  # however little time the run has
OVERDUE = 30.0  # seconds past its time after which a silent actor's task counts as lost
LOSSES = 10  # actors lost in a row with no answer, beyond twice their number, before they are given up
ACTORS_PER_CORE = 4
NICENESS = 19  # of a background job, so that it takes only the processor time that the rest of the run leaves


class Finished(NamedTuple):
    """The end of a task. `result` is None if the task was lost."""

    key: Any
    node: str
    result: Any


@dataclass(eq=False)
class Job:
    """A background job. Its `reports` gather here as the pool collects them. `error` says why it failed, if it did."""

    number: int
    reports: list[Any] = field(default_factory=list)
    running: bool = True
    error: str = ""


def _check(workers: int | None, address: str | None) -> None:
    if address is not None and not (isinstance(address, str) and address.strip()):
        raise InputError(f"the address of a Ray cluster is HOST:PORT or auto, not {address!r}")
    if workers is None:
        return
    if isinstance(workers, bool) or not isinstance(workers, numbers.Integral) or not 0 <= workers <= MAX_WORKERS:
        raise InputError(f"the number of workers must be a whole number from 0 to {MAX_WORKERS}, not {workers!r}")
    if address and not workers:
        raise InputError("0 workers means that Ray is never used, so give no address with it")
    if not (address or in_job() or has_ray()) and workers > (most := max(16, ACTORS_PER_CORE * cores())):
        raise InputError(f"{workers} workers would swamp this machine; ask for {most} at most, or use a cluster")


class Pool:
    """`asked` says whether the actors are wanted from the start, and `peak` is the most there have been.

    `seconds` is the time that the run has; waiting for actors does not use it all up.
    """

    def __init__(self, verifier: str, workers: int | None, address: str | None, seconds: float = math.inf) -> None:
        _check(workers, address)
        self.verifier, self.workers, self.address = verifier, workers and int(workers), address
        self.asked = workers != 0 and bool(workers or address or in_job())
        self.nodes: dict[int, str] = {}  # of each actor
        self.idle: list[int] = []
        self.busy: dict[int, tuple[Any, float]] = {}  # its key, and when it is overdue
        self.peak = self._losses = 0
        self._may_start = self.asked or (workers is None and (cores() > 1 or has_ray()))
        self._broker: BrokerClient | None = None
        self._jobs: list[Job] = []
        self._waited, self._most_wait = 0.0, min(MOST_WAIT, max(LEAST_WAIT, seconds / 2))

    @property
    def has_actors(self) -> bool:
        return bool(self.idle or self.busy)

    @property
    def started(self) -> bool:
        return self._broker is not None

    @property
    def worth_waiting(self) -> bool:
        """Whether actors were started, and are still worth waiting for."""
        return self.started and self._waited <= self._most_wait

    def start(self, work: float = 0.0) -> None:
        """Start actors in the background, if they were asked for or that many seconds of work are worth it."""
        if self._may_start and (self.asked or work > RAY_START):
            self._may_start = False
            self._broker = start_broker(Start(self.verifier, code_digest(), self.workers, self.address))

    def close(self) -> None:
        broker, self._broker, self.nodes, self.idle, self.busy = self._broker, None, {}, [], {}
        for job in self._jobs:
            job.running = False
        if broker:
            broker.close()

    def set_function(self, factory: Callable[[], Callable[..., Any]]) -> None:
        """Each actor calls `factory` once, for the function that runs the tasks submitted from now on."""
        assert self._broker
        self._broker.send(SetFunction(pickle.dumps(factory)))

    def submit(self, key: Any, arguments: tuple[Any, ...], seconds: float) -> None:
        """Give an idle actor a task that should take no more than `seconds`. It will be reported exactly once."""
        assert self._broker
        actor = self.idle.pop(0)
        self.busy[actor] = key, time.monotonic() + seconds + OVERDUE
        self._broker.send(Task(actor, pickle.dumps(arguments)))

    def launch(self, function: Callable[[Callable[[Any], None]], object]) -> Job:
        """Call `function(report)` in the background, beside the actors. Each call of `report` sends a value here."""
        assert self._broker
        self._jobs.append(job := Job(len(self._jobs)))
        self._broker.send(Launch(job.number, pickle.dumps(function), NICENESS))
        return job

    def cancel(self, job: Job) -> None:
        if self._broker and job.running:
            job.running = False
            self._broker.send(Cancel(job.number))

    def collect(self, seconds: float = 0.0) -> list[Finished]:
        """The tasks that have ended, after waiting up to that long for any news. Raises what an actor raised."""
        start, waiting = time.monotonic(), not self.has_actors and self.worth_waiting
        finished: list[Finished] = []
        while self._broker and (message := self._broker.receive(seconds)):
            finished += self._handle(message)
            seconds = 0.0
        now = time.monotonic()
        if self.has_actors:
            self._waited = 0.0
        elif waiting:
            self._waited += now - start
            if self._waited > self._most_wait:
                say(
                    f"Ray has had no worker ready for {self._most_wait:.0f} s; working in this process until it has one"
                )
        return finished + self._end([actor for actor, (_, due) in self.busy.items() if due < now])

    def _handle(self, message: Reply) -> list[Finished]:
        match message:
            case Ready(actor, node):
                self.idle.append(actor)
                self.nodes[actor] = node
                self.peak = max(self.peak, len(self.nodes))
                return []
            case Done(actor, result):
                self.idle.append(actor)
                self._losses = 0
                return self._end([actor], pickle.loads(result))
            case Reported(number, value):
                self._jobs[number].reports.append(pickle.loads(value))
                return []
            case Ended(number, error):
                self._jobs[number].running, self._jobs[number].error = False, error
                return []
            case Lost(actor):
                finished = self._end([actor])
                self.nodes.pop(actor, None)
                self._losses += 1
                if self._losses > LOSSES + 2 * (self.peak or self.workers or 0):
                    finished += self._abandon(RuntimeError("Ray's actors keep dying"))
                return finished
        if not message.fatal:
            raise message.error
        return self._abandon(message.error)

    def _end(self, actors: list[int], result: Any = None) -> list[Finished]:
        return [Finished(self.busy.pop(actor)[0], self.nodes[actor], result) for actor in actors if actor in self.busy]

    def _abandon(self, cause: Exception) -> list[Finished]:
        finished = self._end(list(self.busy))
        self.close()
        if self.asked and not self.peak:
            raise cause
        say(f"carrying on in this process, without Ray: {cause}")
        return finished
