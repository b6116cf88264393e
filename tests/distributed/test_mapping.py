"""A function mapped over items, against actors that are simulated in this process."""

import pickle
import time
from collections import deque

import pytest

import lyapswitch as ls
from lyapswitch.core.deadline import OutOfTimeError, until
from lyapswitch.distributed import pool
from lyapswitch.distributed.dispatch import Dispatcher
from lyapswitch.distributed.messages import Done, Lost, Ready, SetFunction, Task


class FakeBroker:
    """Actors that answer at once, but for the tasks whose numbers are `lost`."""

    def __init__(self, size, lost=()):
        self.messages, self.lost, self.tasks = deque(Ready(actor, "node") for actor in range(size)), lost, []

    def send(self, message):
        match message:
            case SetFunction(factory):
                self.function = pickle.loads(factory)()
            case Task(actor, arguments):
                self.tasks.append(message)
                result = pickle.dumps(self.function(*pickle.loads(arguments)))
                self.messages.append(Lost(actor) if len(self.tasks) in self.lost else Done(actor, result))

    def receive(self, seconds):
        return self.messages.popleft() if self.messages else None

    def close(self):
        pass


@pytest.mark.parametrize(("size", "lost"), [(0, ()), (3, ()), (3, (2,)), (2, (1, 3))])
def test_the_values_come_in_order_whatever_is_lost(size, lost, monkeypatch):
    broker = FakeBroker(size, lost)
    monkeypatch.setattr(pool, "start_broker", lambda start: broker)
    with Dispatcher(workers=3) as dispatcher:
        assert dispatcher.map(str, range(50)) == list(map(str, range(50)))
        assert dispatcher.map(abs, [-2, 1]) == [2, 1] and dispatcher.map(abs, []) == []
        with until(time.monotonic() - 1), pytest.raises(OutOfTimeError):
            dispatcher.map(abs, [1])
    assert {task.actor for task in broker.tasks} == set(range(size))


def test_actors_shape_a_network_to_the_same_certificate(monkeypatch):
    rows = {"p": "v", "v": "-sin(p) - v + 0.3*q*v", "q": "w", "w": "-q - w + p^2"}
    keys = {"domain": {"box": dict.fromkeys(rows, (-2, 2))}, "goal": "region", "subsystems": [["p", "v"], ["q", "w"]]}
    problem, broker = ls.Problem(states=list(rows), modes={"m": {"dynamics": rows}}, **keys), FakeBroker(2)
    monkeypatch.setattr(pool, "start_broker", lambda start: broker)
    alone, shared = (ls.certify(problem, workers=workers, candidate="quadratic").certificate for workers in (0, 2))
    assert shared.slices == pytest.approx(alone.slices, rel=1e-3)
    assert sum(b"Shape" in task.arguments for task in broker.tasks) > 20
