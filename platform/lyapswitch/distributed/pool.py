"""A run's actors: when they are hired, which are free, and what becomes of work that one of them loses."""

from __future__ import annotations

import math
import numbers
import pickle
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from lyapswitch.core.errors import InputError, say
from lyapswitch.distributed.broker_client import Crew, has_ray, hire
from lyapswitch.distributed.cluster import MAX_WORKERS, cores, in_job
from lyapswitch.distributed.messages import Order
from lyapswitch.distributed.portable import code_digest

RAY_START = 4.0  # seconds of work after which a local Ray is worth starting
PATIENCE = 60.0  # seconds with no actor, after which this process does the work until one comes
LEAST_PATIENCE = 10.0  # however little time the run has
OVERDUE = 30.0  # seconds past its time after which a silent actor's work counts as lost
LOSSES = 10  # actors lost in a row with no answer, beyond twice their number, before they are given up
ACTORS_A_CORE = 4


class Report(NamedTuple):
    """The end of one piece of work. `result` is None if the work was lost."""

    ticket: Any
    node: str
    result: Any


def _check(workers: int | None, address: str | None) -> None:
    if address is not None and not (isinstance(address, str) and address.strip()):
        raise InputError(f"the address of a Ray cluster is HOST:PORT or auto, not {address!r}")
    if workers is None:
        return
    if isinstance(workers, bool) or not isinstance(workers, numbers.Integral) or not 0 <= workers <= MAX_WORKERS:
        raise InputError(f"the number of workers must be a whole number from 0 to {MAX_WORKERS}, not {workers!r}")
    if address and not workers:
        raise InputError("0 workers means that Ray is never used, so give no address with it")
    if not (address or in_job() or has_ray()) and workers > (most := max(16, ACTORS_A_CORE * cores())):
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
        self.busy: dict[int, tuple[Any, float]] = {}  # its ticket, and when it is overdue
        self.peak = self._losses = 0
        self._may_hire = self.asked or (workers is None and (cores() > 1 or has_ray()))
        self._crew: Crew | None = None
        self._waited, self._patience = 0.0, min(PATIENCE, max(LEAST_PATIENCE, seconds / 2))

    @property
    def staffed(self) -> bool:
        return bool(self.idle or self.busy)

    @property
    def awaited(self) -> bool:
        """Whether actors were hired, and are still worth waiting for."""
        return self._crew is not None and self._waited <= self._patience

    def start(self, work: float = 0.0) -> None:
        """Hire in the background, if actors were asked for or that many seconds of work are worth their start-up."""
        if self._may_hire and (self.asked or work > RAY_START):
            self._may_hire = False
            self._crew = hire(Order(self.verifier, code_digest(), self.workers, self.address))

    def close(self) -> None:
        crew, self._crew, self.nodes, self.idle, self.busy = self._crew, None, {}, [], {}
        if crew:
            crew.close()

    def brief(self, make: Callable[[], Callable[..., Any]]) -> None:
        """Each actor calls `make` once, for the function that does the work submitted from now on."""
        assert self._crew
        self._crew.send(("brief", pickle.dumps(make)))

    def submit(self, ticket: Any, arguments: tuple[Any, ...], seconds: float) -> None:
        """Give an idle actor work that should take no more than `seconds`. It will be reported exactly once."""
        assert self._crew
        actor = self.idle.pop(0)
        self.busy[actor] = ticket, time.monotonic() + seconds + OVERDUE
        self._crew.send(("work", actor, pickle.dumps(arguments)))

    def collect(self, seconds: float = 0.0) -> list[Report]:
        """The work that has ended, after waiting up to that long for any news. Raises what an actor raised."""
        start, waiting = time.monotonic(), not self.staffed and self.awaited
        reports: list[Report] = []
        while self._crew and (message := self._crew.receive(seconds)):
            reports += self._take(*message)
            seconds = 0.0
        now = time.monotonic()
        if self.staffed:
            self._waited = 0.0
        elif waiting:
            self._waited += now - start
            if self._waited > self._patience:
                say(f"Ray has had no worker ready for {self._patience:.0f} s; working in this process until it has one")
        return reports + self._end([actor for actor, (_, due) in self.busy.items() if due < now])

    def _take(self, what: str, subject: Any, detail: Any = None) -> list[Report]:
        if what == "error":
            raise subject
        if what == "ended":
            return self._abandon(subject)
        if what == "lost":
            reports = self._end([subject])
            self.nodes.pop(subject, None)
            self._losses += 1
            hopeless = self._losses > LOSSES + 2 * (self.peak or self.workers or 0)
            return reports + (self._abandon(RuntimeError("Ray's actors keep dying")) if hopeless else [])
        self.idle.append(subject)
        if what == "ready":
            self.nodes[subject] = detail
            self.peak = max(self.peak, len(self.nodes))
            return []
        self._losses = 0
        return self._end([subject], pickle.loads(detail))

    def _end(self, actors: list[int], result: Any = None) -> list[Report]:
        return [Report(self.busy.pop(actor)[0], self.nodes[actor], result) for actor in actors if actor in self.busy]

    def _abandon(self, cause: Exception) -> list[Report]:
        reports = self._end(list(self.busy))
        self.close()
        if self.asked and not self.peak:
            raise cause
        say(f"carrying on in this process, without Ray: {cause}")
        return reports
