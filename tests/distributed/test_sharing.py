"""The driver's side of a shared search, against actors that are simulated in this process."""

import pickle
import runpy
import time
from collections import deque
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from lyapswitch.core.deadline import OutOfTimeError
from lyapswitch.core.errors import InputError
from lyapswitch.core.proof.coverage import Answer, CoverageError, Search, partition, roots, spans, weigh
from lyapswitch.core.proof.native import NativeEngine
from lyapswitch.core.proof.prover import UNLIMITED
from lyapswitch.distributed import dispatch, pool
from lyapswitch.distributed.dispatch import Dispatcher
from lyapswitch.distributed.messages import Done, Failed, Lost, Ready, SetFunction

SHARED = runpy.run_path(str(Path(__file__).parents[1] / "long_searches.py"))
ripple = SHARED["ripple"]


class FakeBroker:
    """Actors that each look at 200 boxes a chunk. `fault(actor, answer)` gives the messages that end a chunk."""

    def __init__(self, size, fault=None, first=()):
        self.messages = deque([*first, *(Ready(actor, f"node {actor}") for actor in range(size))])
        self.fault = fault or (lambda actor, answer: [Done(actor, pickle.dumps(answer))])
        self.queue, self.closed, self.chunks = deque(), False, 0

    def send(self, message):
        if isinstance(message, SetFunction):
            self.explore = pickle.loads(message.factory)()
        else:
            self.queue.append((self.explore, message.actor, *pickle.loads(message.arguments)))

    def receive(self, seconds):
        if not self.messages and seconds and self.queue:
            explore, actor, boxes, _, budget = self.queue.popleft()
            self.chunks += 1
            self.messages += self.fault(actor, explore(boxes, 60, min(budget, 200)))
        if self.messages:
            return self.messages.popleft()
        time.sleep(min(seconds, 0.01))

    def close(self):
        self.closed = True


@pytest.fixture
def fake_actors(monkeypatch):
    def fake_actors(*arguments, **options):
        broker = FakeBroker(*arguments, **options)
        monkeypatch.setattr(pool, "start_broker", lambda start: broker)
        return broker

    return fake_actors


def run(query, **options):
    search = Search(query)
    with Dispatcher(**{"workers": 2} | options) as dispatcher:
        dispatcher.advance(search, UNLIMITED)
    return search, dispatcher


def test_a_partition_tiles_the_roots_exactly():
    query = ripple(1)
    boxes = partition(roots(query), spans(query), 100)
    volumes = [np.prod([Fraction(box[3 + i]) - Fraction(box[i]) for i in range(3)]) for box in boxes]
    assert len(boxes) >= 100
    assert sum(volumes) == 8
    assert weigh(boxes) == weigh(roots(query))
    overlaps = (np.maximum(boxes[:, None, :3], boxes[:, :3]) < np.minimum(boxes[:, None, 3:6], boxes[:, 3:6])).all(-1)
    assert (overlaps == np.eye(len(boxes))).all()


def test_256_actors_all_work_and_the_driver_holds_few_boxes(fake_actors):
    held, search = [], Search(ripple(1e-7), seconds=1.0)
    broker = fake_actors(256)
    with Dispatcher(address="auto") as dispatcher:
        for _ in range(6):
            dispatcher.advance(search, 200_000)
            held.append(len(search.pending))
    assert len(dispatcher.counts.boxes) == 256
    assert search.closed + weigh(search.pending) == search.whole
    assert search.seen >= 1_200_000
    assert max(held) < 256 * 400
    assert held[-1] < 1.5 * held[2]
    assert broker.closed


@pytest.mark.parametrize("needle", [False, True])
def test_lost_chunks_are_redone(fake_actors, needle):
    names, sightings = iter(range(2, 10**6)), []

    def fault(actor, answer):
        first_sight = answer.findings and not sightings
        sightings.extend(answer.findings)
        if first_sight or broker.chunks % 7 == 0:
            return [Lost(actor), Ready(next(names), "new")]
        return [Done(actor, pickle.dumps(answer))]

    broker = fake_actors(2, fault)
    search, dispatcher = run(ripple(3e-3, needle))
    assert dispatcher.counts.redone > 0
    assert search.proved != needle
    assert any(finding.sure for finding in search.findings) == needle


def test_a_silent_actors_chunk_goes_to_another_and_its_late_answer_is_dropped(fake_actors, monkeypatch):
    late = []

    def fault(actor, answer):
        message = Done(actor, pickle.dumps(answer))
        if broker.chunks == 1:
            late.append(message)
            dispatcher.pool.busy[actor] = dispatcher.pool.busy[actor][0], 0.0
            return []
        return [late.pop(), message] if broker.chunks == 9 else [message]

    broker, search = fake_actors(2, fault), Search(ripple(1e-2))
    with Dispatcher(workers=2) as dispatcher:
        dispatcher.advance(search, UNLIMITED)
    assert (search.proved, search.closed, dispatcher.counts.redone, late) == (True, search.whole, 1, [])


def test_an_answer_that_drops_a_box_is_refused(fake_actors):
    fake_actors(2, lambda actor, answer: [Done(actor, pickle.dumps(answer._replace(remaining=answer.remaining[1:])))])
    with pytest.raises(CoverageError):
        run(ripple(1e-3))


def test_an_answer_counts_once():
    search = Search(ripple(1))
    given = search.lend()
    assert not search.proved
    search.record(given, Answer(search.whole, given[:0], [], 1))
    with pytest.raises(CoverageError):
        search.record(given, Answer(search.whole, given[:0], [], 1))


@pytest.mark.parametrize("stop", [KeyboardInterrupt, OutOfTimeError, RuntimeError])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_search_that_is_cut_short_can_be_finished(fake_actors, monkeypatch, stop, workers):
    calls, explore = iter(range(10**6)), NativeEngine.explore

    def failing(self, boxes, seconds, budget):
        if next(calls) == 5:
            raise stop
        return explore(self, boxes, seconds, min(budget, 200))

    monkeypatch.setattr(NativeEngine, "explore", failing)
    fake_actors(2)
    search = Search(ripple(1e-2))
    with pytest.raises(stop), Dispatcher(workers=workers) as dispatcher:
        dispatcher.advance(search, UNLIMITED)
    assert search.seen > 0 and not search.lent and search.open
    assert search.closed + weigh(search.pending) == search.whole
    Dispatcher(workers=0).advance(search, UNLIMITED)
    assert search.proved


def test_by_default_only_a_long_search_moves_to_actors(fake_actors, monkeypatch):
    monkeypatch.setattr(pool, "cores", lambda: 2)
    monkeypatch.setattr(pool, "RAY_START", 0.0)
    broker, search = fake_actors(2), Search(ripple(1e-9), seconds=1.0)
    with Dispatcher() as dispatcher:
        dispatcher.advance(search, 100)
        assert search.seen and not broker.chunks
        dispatcher.advance(search, 1000)
        assert (chunks := broker.chunks)
        dispatcher.advance(small := Search(ripple(1)), UNLIMITED)
        assert small.proved and broker.chunks == chunks


def test_thousands_of_short_searches_do_not_each_wait_for_an_actor(fake_actors, monkeypatch):
    monkeypatch.setattr(dispatch, "MOST_SHORT", 2)
    monkeypatch.setattr(dispatch, "LONG", 1e6)
    broker, counts = fake_actors(2), []
    with Dispatcher(workers=2) as dispatcher:
        for search in [*(Search(ripple(1)) for _ in range(3)), Search(ripple(1), seconds=2e6)]:
            dispatcher.advance(search, UNLIMITED)
            assert search.proved
            counts.append(broker.chunks)
    assert 0 < counts[0] < counts[1] == counts[2] < counts[3]


def test_by_default_one_core_starts_no_ray(monkeypatch):
    for name, value in {"cores": lambda: 1, "has_ray": bool, "RAY_START": -1.0, "start_broker": pytest.fail}.items():
        monkeypatch.setattr(pool, name, value)
    assert run(ripple(1e-2), workers=None)[0].proved


def test_a_ray_that_cannot_start_is_an_error_only_if_asked_for(fake_actors, monkeypatch, capsys):
    monkeypatch.setattr(pool, "cores", lambda: 2)
    monkeypatch.setattr(pool, "RAY_START", -1.0)
    fake_actors(0, first=[Failed(RuntimeError("no room"), fatal=True)])
    assert run(ripple(1e-2), workers=None)[0].proved
    assert "without Ray: no room" in capsys.readouterr().err
    fake_actors(0, first=[Failed(RuntimeError("no room"), fatal=True)])
    with pytest.raises(RuntimeError, match="no room"):
        run(ripple(1e-2))


@pytest.mark.parametrize("trouble", ["no worker ready", "keep dying", "head is gone"])
def test_the_driver_searches_when_no_actor_can(fake_actors, monkeypatch, capsys, trouble):
    monkeypatch.setattr(pool, "MOST_WAIT", 0.05)
    faults = {
        "keep dying": lambda actor, answer: [Lost(actor), Ready(actor + 2, "new")],
        "head is gone": lambda actor, answer: [Failed(RuntimeError(trouble), fatal=True)],
    }
    fake_actors(2 * (trouble in faults), faults.get(trouble))
    assert run(ripple(1e-2))[0].proved
    assert trouble in capsys.readouterr().err


@pytest.mark.parametrize(
    ("workers", "address"), [(-1, None), (1.5, None), ("2", None), (True, None), (10**6, "auto"), (0, "auto"), (1, "")]
)
def test_bad_workers_and_addresses_are_refused(workers, address):
    with pytest.raises(InputError, match=r"workers|address"):
        Dispatcher(workers=workers, address=address)
