"""Searches on real actors of a local Ray."""

import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing
from operator import methodcaller
from pathlib import Path

import psutil
import pytest

import lyapswitch as ls
from lyapswitch.cli import main
from lyapswitch.core.deadline import OutOfTimeError
from lyapswitch.core.proof.coverage import Search, weigh
from lyapswitch.core.proof.prover import UNLIMITED
from lyapswitch.distributed import pool
from lyapswitch.distributed.dispatch import Dispatcher

SHARED = runpy.run_path(str(Path(__file__).parents[1] / "long_searches.py"))
ripple, slow_problem, survivors = SHARED["ripple"], SHARED["slow_problem"], SHARED["survivors"]

ENDLESS = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits SIGINT ignored
from lyapswitch.distributed.sharing import Sharing
turn = Sharing.turn
Sharing.turn = lambda *arguments: (print("searching", flush=True), turn(*arguments))
from lyapswitch.cli import main
sys.exit(main(["certify", sys.argv[1], "--workers", "1", "--out", sys.argv[2]]))
"""


class Fatal:
    """Ends the process that unpickles it."""

    def __reduce__(self):
        return os._exit, (1,)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(pool, "MOST_WAIT", 600.0)


def test_a_small_problem_does_not_import_ray():
    code = "import sys, lyapswitch as ls; print(ls.certify(ls.load('pendulum')).verdict, 'ray' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["certified", "False"]


def test_an_unreachable_address_is_bad_input(tmp_path, capsys):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert main(["certify", "pendulum", "--address", address, "--out", str(tmp_path), "--timeout", "120"]) == 2
    assert f"no Ray cluster answers at '{address}'" in capsys.readouterr().err


def test_the_deadline_does_not_wait_for_ray_to_start():
    search, before = Search(ripple(1e-9)), set(psutil.Process().children())
    with pytest.raises(OutOfTimeError), Dispatcher(workers=1) as dispatcher:
        (broker,) = set(psutil.Process().children()) - before
        while not (family := broker.children(recursive=True)):
            time.sleep(0.02)
        broker.suspend()  # a start that never ends
        dispatcher.deadline = time.monotonic() + 0.3
        dispatcher.advance(search, UNLIMITED)
    assert not survivors([broker, *family])
    assert search.open and weigh(search.pending) == search.whole


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_or_a_killed_driver_leaves_no_process(tmp_path, sent):
    command = [sys.executable, "-c", ENDLESS, slow_problem(tmp_path, 1e-12), tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as driver:
        assert driver.stdout.readline() == b"searching\n"
        family = psutil.Process(driver.pid).children(recursive=True)
        os.killpg(driver.pid, sent)  # as a terminal does
        error = driver.communicate(timeout=120)[1]
    assert len(family) > 3
    assert not survivors(family, seconds=20)
    if sent == signal.SIGINT:
        assert (driver.returncode, error.splitlines()[-1]) == (130, b"lyapswitch: interrupted")
    assert not (tmp_path / "out/certificate.json").exists()


def test_workers_2_certifies_through_a_private_ray(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("lyapswitch.core.proof.native.NativeEngine.explore", pytest.fail)  # only the actors may search
    assert main(["certify", "pendulum", "--workers", "2", "--json", "--out", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["bound"] == 0
    monkeypatch.undo()
    assert ls.Certificate.load(tmp_path).check(workers=0).verdict == "certified"


def test_actors_on_the_callers_ray_give_the_same_verdicts(local_ray, monkeypatch):
    import ray

    alone = {name: ls.certify(ls.load(name), workers=0) for name in ("linear_pair", "three_modes")}
    pendulum, wrong = ls.load("pendulum"), {"light": "s^2 + 9*v^2", "heavy": "s^2 + 9*v^2"}
    assert ls.verify(pendulum, wrong, workers=0).verdict == "refuted"
    monkeypatch.setattr("lyapswitch.core.proof.native.NativeEngine.explore", pytest.fail)
    for name, expected in alone.items():
        result = ls.certify(ls.load(name), workers=2)
        assert (result.verdict, result.certificate.bound) == (expected.verdict, expected.certificate.bound)
    assert ls.verify(pendulum, wrong, workers=2).verdict == "refuted"
    assert ray.is_initialized()


def test_a_worker_with_other_code_is_refused(local_ray, monkeypatch):
    monkeypatch.setattr(pool, "code_digest", lambda: "another")
    with pytest.raises(ls.InputError, match="not the driver's version"), Dispatcher(workers=1) as dispatcher:
        dispatcher.advance(Search(ripple(1)), UNLIMITED)


def test_a_background_job_reports_and_its_end_is_known(local_ray, monkeypatch):
    monkeypatch.setattr(pool, "NICENESS", 0)
    with closing(pool.Pool("native", 1, None)) as actors:
        actors.start()
        reports, raises = actors.launch(methodcaller("__call__", "news")), actors.launch(int)
        dies = actors.launch(Fatal())
        actors.cancel(cancelled := actors.launch(int))
        while reports.running or raises.running or dies.running:
            actors.collect(1)
    assert (reports.reports, reports.error) == (["news"], "")
    assert raises.error.startswith("TypeError")
    assert (dies.error, cancelled.error) == ("its actor died", "")
