"""Racing seeds, with jobs that are simulated in this process. tests/distributed has jobs on real actors."""

import pickle
import time
from collections import deque
from functools import cache, partial

import pytest

import lyapswitch as ls
from lyapswitch.core.deadline import check_time
from lyapswitch.core.questions import certificate_file
from lyapswitch.distributed import pool
from lyapswitch.distributed.messages import Cancel, Ended, Launch, Reported
from lyapswitch.synthesis import race
from lyapswitch.synthesis.checkpoint import Checkpoint
from lyapswitch.synthesis.controllers.stabilising import Design
from lyapswitch.synthesis.race import Claim, Report
from lyapswitch.synthesis.solver import merit

KEYS = {"states": ["x"], "inputs": {"u": [-1, 1]}, "domain": {"ball": 3}, "goal": "region"}
PLANT = ls.Problem(**KEYS, modes={"m": {"dynamics": {"x": "x + u"}}})  # it can be brought back from |x| < 1


class FakeBroker:
    """It has no actors to search. `script(job, function)` gives the messages of a job."""

    def __init__(self, script):
        self.script, self.messages, self.launched, self.cancelled = script, deque(), [], []

    def send(self, message):
        if isinstance(message, Launch):
            self.launched.append(pickle.loads(message.function))
            self.messages += self.script(message.job, self.launched[-1])
        elif isinstance(message, Cancel):
            self.cancelled.append(message.job)

    def receive(self, seconds):
        if self.messages:
            return self.messages.popleft()
        time.sleep(max(0, min(seconds, 0.01)))

    def close(self):
        pass


@pytest.fixture
def racing(monkeypatch):
    """The run's own seed is a poor one: it proves a small region, and then fails to grow it."""

    def stall(design):
        design.loops.offer(poor(), None)
        for _ in range(6):
            design.session.say("stalling")

    def racing(script, own=stall):
        broker = FakeBroker(script)
        monkeypatch.setattr(pool, "start_broker", lambda start: broker)
        monkeypatch.setattr(Design, "run", own)
        return broker

    for module, name, value in [(race, "LONG", 0), (pool, "RAY_START", -1), (pool, "cores", lambda: 2)]:
        monkeypatch.setattr(module, name, value)
    return racing


@cache
def closed(law, problem=PLANT):
    return ls.certify(problem.replace(controller={"u": law}), candidate="quadratic", workers=0).certificate


poor, good = partial(closed, "-2*x + 30*x^3"), partial(closed, "-3*x")


def claim(job, certificate, seconds=1.0, state=None, **changes):
    values = certificate_file.encode(certificate) | changes
    return Reported(job, pickle.dumps(Report(seconds, Claim(job + 1, merit(certificate), values, state))))


def only_first(*messages):
    return lambda job, function: [] if job else messages


def test_a_better_seed_wins_and_its_certificate_checks(racing):
    design = Design.run

    def script(job, function):
        reports = []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Design, "run", design)
            if job == 0:
                function(reports.append)
        return [*(Reported(job, pickle.dumps(report)) for report in reports), Ended(job, "")]

    racing(script)
    lines = []
    result = ls.certify(PLANT, seed=4, candidate="quadratic", progress=lines.append)
    assert result.certificate.contains("m", [[0.85], [1.001]]).tolist() == [True, False]
    assert result.problem.source == result.certificate.problem.source
    assert (result.rounds[-1].stage, result.rounds[-1].outcome) == ("seed 5", "proved")
    assert any(line.startswith("seed 5 has grown its region to") for line in lines)
    assert result.certificate.check(workers=0).verdict == "certified"


def test_a_worse_seed_costs_no_proof(racing):
    def own(design):
        design.session.say("starting")
        design.loops.offer(good(), None)
        design.session.say("going on")

    racing(only_first(claim(0, poor())), own)
    result = ls.certify(PLANT)
    assert result.certificate is good()
    assert not result.rounds


@pytest.mark.parametrize("lie", ["level", "plant", "domain", "malformed"])
def test_a_false_claim_is_not_returned(racing, capsys, lie):
    easier = {"plant": {"modes": {"m": {"dynamics": {"x": "0.5*x + u"}}}}, "domain": {"domain": {"ball": 2}}}
    if lie in easier:
        false = claim(0, closed("-3*x", PLANT.replace(**easier[lie])))
    else:
        false = claim(0, good(), level=4 * good().level if lie == "level" else "high")
    racing(only_first(false))
    assert ls.certify(PLANT).certificate is poor()
    assert "seed 1 could not be proved" in capsys.readouterr().err


def test_a_dead_actor_loses_nothing_and_is_replaced_a_few_times(racing, capsys):
    found = claim(0, good(), state={"key": 1})
    broker = racing(lambda job, function: [*([] if job else [found]), Ended(job, "its actor died")])
    assert ls.certify(PLANT).certificate.share == good().share
    starts = [(function.args[1].seed, function.args[1].checkpoint.load()) for function in broker.launched]
    assert starts == [(1, None), (2, {"key": 1}), (3, {"key": 1})]  # the later ones carry on from the leader
    assert "seed 1 left the race, since its actor died" in capsys.readouterr().err


@pytest.mark.parametrize(("seconds", "launches"), [(race.GRACE / 2, 1), (2 * race.GRACE, 2)])
def test_a_seed_that_is_behind_is_replaced_once_it_has_had_its_chance(racing, seconds, launches):
    broker = racing(only_first(Reported(0, pickle.dumps(Report(seconds, None)))))
    assert ls.certify(PLANT).certificate is poor()
    assert broker.cancelled == list(range(launches))


def test_a_claim_is_proved_before_the_time_limit(racing, monkeypatch):
    def endless(design):
        while check_time():
            design.session.say("stalling")
            time.sleep(0.01)

    monkeypatch.setattr(race, "WORTH_STARTING", 0)
    racing(only_first(claim(0, good())), endless)
    result = ls.certify(PLANT, timeout=1)
    assert result.certificate.share == good().share
    assert "time limit" in result.reason


def test_the_first_proof_ends_a_race_for_the_whole_domain(racing):
    def endless(design):
        for _ in range(3):
            design.session.say("stalling")
        pytest.fail("the race was won")

    whole = PLANT.replace(goal="domain", domain={"ball": 0.5})
    racing(only_first(claim(0, closed("-3*x", whole))), endless)
    assert ls.certify(whole).verdict == "certified"


def test_a_checkpoint_holds_the_leader(racing, tmp_path):
    racing(only_first(claim(0, good(), state={"key": 1})))
    checkpoint = Checkpoint(tmp_path, {}, every=0)
    ls.certify(PLANT, checkpoint=checkpoint)
    checkpoint.flush()
    assert Checkpoint(tmp_path, {}).load() == {"key": 1}
    assert ls.certify(PLANT, checkpoint=Checkpoint(tmp_path, {}), workers=0).certificate.share == good().share


def test_the_growth_of_a_given_loop_is_raced_only_while_much_time_is_left(racing, monkeypatch):
    broker, loop = racing(only_first()), PLANT.replace(controller={"u": "-3*x"})
    ls.certify(loop, candidate="quadratic")
    assert not broker.launched
    monkeypatch.setattr(race, "WORTH_STARTING", 1)
    ls.certify(loop, candidate="quadratic")
    assert len(broker.launched) == 1
