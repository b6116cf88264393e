"""The Ray side of a pool: the actors, and the broker that keeps them alive and passes their messages on.

The broker is sent `("brief", bytes)`, `("work", actor, bytes)` and `("stop",)`. It sends `("ready", actor, node)`,
`("answer", actor, bytes)`, `("lost", actor)`, `("error", exception)` for work that raised, and `("ended", exception)`
if it cannot go on. `lyapswitch.distributed.pool` is the other end.
"""

from __future__ import annotations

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
from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError, RuntimeEnvSetupError

from lyapswitch.core.errors import InputError
from lyapswitch.distributed.cluster import MAX_WORKERS, connect, importing
from lyapswitch.distributed.messages import Message, Order, pump

LOOK_EVERY = 1.0  # seconds between looks at the cluster's size
GROW_AFTER = 10.0  # seconds of work before the autoscaler is asked for more


class Searcher:
    """An actor. It holds one brief at a time, such as the engine of a query. One that raises is replaced."""

    @importing()
    def prepare(self, verifier: str, code: str) -> str:
        """Load the verifier, compiling it if this node never has, before any box waits on that. Returns the node."""
        from lyapswitch.backends.engines import engine_class
        from lyapswitch.core.proof.native import warm_up
        from lyapswitch.distributed.portable import code_digest

        if code_digest() != code:
            raise InputError("its lyapswitch is not the driver's version")
        warm_up(engine_class(verifier))
        return ray.get_runtime_context().get_node_id()

    def work(self, brief: bytes | None, arguments: bytes) -> bytes:
        if brief is not None:
            self._function = pickle.loads(brief)()
        return pickle.dumps(self._function(*pickle.loads(arguments)))


class _Broker:
    def __init__(self, order: Order, inbox: queue.SimpleQueue[Message], send: Callable[[Message], None]) -> None:
        self.order, self.inbox, self.send = order, inbox, send
        self.kind = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Searcher)
        self.actors: dict[int, Any] = {}
        self.results: dict[int, ray.ObjectRef[Any]] = {}
        self.names = itertools.count()
        self.brief: Any = None
        self.informed: set[int] = set()  # the actors that hold `brief`
        self.began = self.lasted = 0.0  # when it came, and for how long there has been work under it

    def run(self) -> None:
        look = 0.0
        try:
            while True:
                if time.monotonic() >= look:
                    self.hire()
                    look = time.monotonic() + LOOK_EVERY
                with suppress(queue.Empty):
                    what, *details = self.inbox.get(timeout=LOOK_EVERY)
                    if what == "stop":
                        return
                    getattr(self, f"on_{what}")(*details)
        finally:
            for actor in self.actors.values() if ray.is_initialized() else ():
                ray.kill(actor)

    def hire(self) -> None:
        """An actor that has no CPU waits in Ray for one. That takes on nodes as they join, and tells the autoscaler."""
        wanted = self.order.workers
        if wanted is None:
            cpus = int(ray.cluster_resources().get("CPU", 0))
            wanted = min(MAX_WORKERS, max(1, 2 * cpus if self.lasted > GROW_AFTER else cpus))
        while len(self.actors) < wanted:
            name = next(self.names)
            self.actors[name] = self.kind.remote()
            self.expect("prepared", name, self.actors[name].prepare.remote(self.order.verifier, self.order.code))

    def expect(self, what: str, name: int, result: ray.ObjectRef[Any]) -> None:
        """A callback costs the same however many actors there are, which `ray.wait` does not."""
        self.results[name] = result  # Ray may drop a result that nothing refers to
        result.future().add_done_callback(lambda future: self.inbox.put((what, name, future)))

    def on_brief(self, brief: bytes) -> None:
        self.brief, self.informed = brief, set()
        self.began = time.monotonic()

    def on_work(self, name: int, arguments: bytes) -> None:
        if isinstance(self.brief, bytes) and len(self.informed) > 2:  # many need it, so store it once
            self.brief = ray.put(self.brief)
        brief = None if name in self.informed else self.brief
        self.informed.add(name)
        self.lasted = time.monotonic() - self.began
        self.expect("worked", name, self.actors[name].work.remote(brief, arguments))

    def on_prepared(self, name: int, future: Future[str]) -> None:
        error = future.exception()
        if error is None:
            self.send(("ready", name, future.result()))
        elif isinstance(error, RayTaskError | RuntimeEnvSetupError) or (
            isinstance(error, RayActorError) and error.actor_init_failed
        ):
            raise InputError(
                f"a Ray worker cannot run the verifier ({str(error).strip().splitlines()[-1]}); install the same "
                "lyapswitch on every node, or submit a job with `--runtime-env jobs/runtime-env.yaml`"
            )
        else:
            self.lose(name)

    def on_worked(self, name: int, future: Future[bytes]) -> None:
        error = future.exception()
        if error is None:
            self.send(("answer", name, future.result()))
            return
        if isinstance(error, RayTaskError):
            cause = error.cause
            self.send(("error", cause if isinstance(cause, InputError) else RuntimeError(f"an actor failed: {error}")))
        self.lose(name)

    def lose(self, name: int) -> None:
        ray.kill(self.actors.pop(name))
        del self.results[name]
        self.send(("lost", name))


def serve(order: Order, inbox: queue.SimpleQueue[Message], send: Callable[[Message], None]) -> None:
    """Keep actors for `order` until told to stop."""
    try:
        with connect(order.address, order.workers):
            _Broker(order, inbox, send).run()
    except Exception as error:
        send(("ended", error if isinstance(error, InputError) else RuntimeError(f"{type(error).__name__}: {error}")))


def main() -> None:
    """Serve over standard input and output, and stop when the process at their other end is gone."""
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(sys.stderr.fileno(), 1)
    order = pickle.load(source)
    inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
    threading.Thread(target=pump, args=(source, inbox, ("stop",)), daemon=True).start()

    def send(message: Message) -> None:
        with suppress(BrokenPipeError):
            pickle.dump(message, sink)
            sink.flush()

    serve(order, inbox, send)
