"""The Ray side of a pool: the actors, and the broker that keeps them alive and passes their messages on."""

import itertools
import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError, RuntimeEnvSetupError

from lyapswitch.core.errors import InputError
from lyapswitch.distributed.cluster import MAX_WORKERS, connect, importing
from lyapswitch.distributed.messages import (
    Cancel,
    Done,
    Ended,
    Failed,
    Launch,
    Lost,
    Ready,
    Reply,
    Reported,
    Request,
    SetFunction,
    Start,
    Stop,
    Task,
    pump,
)

LOOK_EVERY = 1.0  # seconds between looks at the cluster's size
GROW_AFTER = 10.0  # seconds of work before the autoscaler is asked for more
Inbox = queue.SimpleQueue[Request | Callable[[], None]]


class Searcher:
    """An actor. It holds one function at a time, such as the engine of a query. One that raises is replaced."""

    @importing()
    def prepare(self, verifier: str, code: str) -> str:
        """Load the verifier, compiling it if this node never has, before any box waits on that. Returns the node."""
        from lyapswitch.backends.engines import engine_class
        from lyapswitch.distributed.portable import code_digest

        if code_digest() != code:
            raise InputError("its lyapswitch is not the driver's version")
        engine_class(verifier)
        return ray.get_runtime_context().get_node_id()

    def run(self, factory: bytes | None, arguments: bytes) -> bytes:
        if factory is not None:
            self._function = pickle.loads(factory)()
        return pickle.dumps(self._function(*pickle.loads(arguments)))


class Runner:
    """An actor that runs one background job in a thread, so that its reports can be fetched meanwhile."""

    def __init__(self, launch: Launch) -> None:
        if hasattr(os, "nice"):
            os.nice(launch.niceness)
        self._launch, self._messages = launch, queue.SimpleQueue[Reported | Ended]()
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        job, function, _ = self._launch
        try:
            pickle.loads(function)(lambda value: self._messages.put(Reported(job, pickle.dumps(value))))
        except Exception as error:
            self._messages.put(Ended(job, f"{type(error).__name__}: {error}"))
        else:
            self._messages.put(Ended(job, ""))

    def next_message(self) -> Reported | Ended:
        return self._messages.get()


class _Broker:
    """`inbox` takes the pool's requests, and the handlers of the actors' finished calls, so one thread runs both."""

    def __init__(self, start: Start, inbox: Inbox, send: Callable[[Reply], None]) -> None:
        self.start, self.inbox, self.send = start, inbox, send
        self.actor_class = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Searcher)
        self.actors: dict[int, Any] = {}
        self.results: set[ray.ObjectRef[Any]] = set()
        self.nodes: dict[int, str] = {}  # of the actors that are ready
        self.launches: list[Launch] = []  # that wait for an actor to be ready
        self.runners: dict[int, Any] = {}  # by job
        self.names = itertools.count()
        self.factory: Any = None
        self.informed: set[int] = set()  # the actors that have been sent `factory`
        self.began = self.lasted = 0.0  # when it came, and for how long there have been tasks for it

    def run(self) -> None:
        look = 0.0
        try:
            while True:
                if time.monotonic() >= look:
                    self.scale_up()
                    look = time.monotonic() + LOOK_EVERY
                with suppress(queue.Empty):
                    match self.inbox.get(timeout=LOOK_EVERY):
                        case Stop():
                            return
                        case SetFunction(factory):
                            self.factory, self.informed, self.began = factory, set(), time.monotonic()
                        case Task(name, arguments):
                            self.submit(name, arguments)
                        case Launch() as launch:
                            self.launches.append(launch)
                        case Cancel(job):
                            self.cancel(job)
                        case handler:
                            handler()
                while self.launches and self.nodes:
                    self.launch(self.launches.pop(0))
        finally:
            for actor in [*self.actors.values(), *self.runners.values()] if ray.is_initialized() else ():
                ray.kill(actor)

    def scale_up(self) -> None:
        """An actor that has no CPU waits in Ray for one. That takes on nodes as they join, and tells the autoscaler."""
        wanted = self.start.workers
        if wanted is None:
            cpus = int(ray.cluster_resources().get("CPU", 0))
            wanted = min(MAX_WORKERS, max(1, 2 * cpus if self.lasted > GROW_AFTER else cpus))
        while len(self.actors) < wanted:
            name = next(self.names)
            self.actors[name] = self.actor_class.remote()
            self.expect(self.on_prepared, name, self.actors[name].prepare.remote(self.start.verifier, self.start.code))

    def expect(self, handler: Callable[[int, Future[Any]], None], name: int, result: ray.ObjectRef[Any]) -> None:
        """A callback costs the same however many actors there are, which `ray.wait` does not."""
        self.results.add(result)  # Ray may drop a result that nothing refers to

        def handle(future: Future[Any]) -> None:
            self.results.discard(result)
            handler(name, future)

        result.future().add_done_callback(lambda future: self.inbox.put(partial(handle, future)))

    def submit(self, name: int, arguments: bytes) -> None:
        if isinstance(self.factory, bytes) and len(self.informed) > 2:  # many need it, so store it once
            self.factory = ray.put(self.factory)
        factory = None if name in self.informed else self.factory
        self.informed.add(name)
        self.lasted = time.monotonic() - self.began
        self.expect(self.on_done, name, self.actors[name].run.remote(factory, arguments))

    def on_prepared(self, name: int, future: Future[str]) -> None:
        error = future.exception()
        if error is None:
            self.nodes[name] = future.result()
            self.send(Ready(name, self.nodes[name]))
        elif isinstance(error, RayTaskError | RuntimeEnvSetupError) or (
            isinstance(error, RayActorError) and error.actor_init_failed
        ):
            raise InputError(
                f"a Ray worker cannot run the verifier ({str(error).strip().splitlines()[-1]}); install the same "
                "lyapswitch on every node, or submit a job with `--runtime-env jobs/runtime-env.yaml`"
            )
        else:
            self.lose(name)

    def on_done(self, name: int, future: Future[bytes]) -> None:
        error = future.exception()
        if error is None:
            self.send(Done(name, future.result()))
            return
        if isinstance(error, RayTaskError):
            cause = error.cause if isinstance(error.cause, InputError) else RuntimeError(f"an actor failed: {error}")
            self.send(Failed(cause, fatal=False))
        self.lose(name)

    def lose(self, name: int) -> None:
        ray.kill(self.actors.pop(name))
        self.nodes.pop(name, None)
        self.send(Lost(name))

    def launch(self, launch: Launch) -> None:
        """A runner reserves no CPU. It shares that of an actor, on a node that is known to have the driver's code."""
        nodes = list(self.nodes.values())
        place = {"ray.io/node-id": nodes[launch.job % len(nodes)]}
        runner: Any = ray.remote(num_cpus=0, label_selector=place)(Runner).remote(launch)
        self.runners[launch.job] = runner
        self.expect(self.on_message, launch.job, runner.next_message.remote())

    def on_message(self, job: int, future: Future[Reported | Ended]) -> None:
        if job not in self.runners:
            return
        message = Ended(job, "its actor died") if future.exception() else future.result()
        self.send(message)
        if isinstance(message, Ended):
            self.cancel(job)
        else:
            self.expect(self.on_message, job, self.runners[job].next_message.remote())

    def cancel(self, job: int) -> None:
        self.launches = [launch for launch in self.launches if launch.job != job]
        if job in self.runners:
            ray.kill(self.runners.pop(job))


def serve(start: Start, inbox: Inbox, send: Callable[[Reply], None]) -> None:
    """Keep the actors running until told to stop."""
    try:
        with connect(start.address, start.workers):
            _Broker(start, inbox, send).run()
    except Exception as error:
        cause = error if isinstance(error, InputError) else RuntimeError(f"{type(error).__name__}: {error}")
        send(Failed(cause, fatal=True))


def main() -> None:
    """Serve over standard input and output, and stop when the process at their other end is gone."""
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    start = pickle.load(source)
    inbox = Inbox()
    threading.Thread(target=pump, args=(source, inbox, Stop()), daemon=True).start()

    def send(message: Reply) -> None:
        with suppress(BrokenPipeError):
            pickle.dump(message, sink)
            sink.flush()

    serve(start, inbox, send)
