"""Results and checkpoints behind a URI."""

import os
import signal
import time
from types import SimpleNamespace

import pytest

from lyapswitch.cli import main
from lyapswitch.core.errors import InputError
from lyapswitch.results.folder import Folder
from lyapswitch.results.lock import exclusive
from lyapswitch.surveys import survey
from lyapswitch.synthesis.checkpoint import Checkpoint


def test_a_checkpoint_comes_back_and_is_cleared(s3):
    Checkpoint(s3("run"), {"seed": 0}, every=0).save({"round": 3})
    checkpoint = Checkpoint(s3("run"), {"seed": 0})
    assert checkpoint.load() == {"round": 3}
    checkpoint.clear()
    assert Folder(s3("run")).names() == []


def test_a_survey_is_not_solved_twice(s3, monkeypatch):
    command = ["survey", "linear_pair", "--workers", "0", "--out", s3("survey")]
    assert main(command) == 0
    monkeypatch.setattr(survey, "solve", pytest.fail)
    assert main(command) == 0
    assert Folder(s3("survey")).names() == ["certificates", "rows", "survey.parquet"]


@pytest.mark.parametrize("command", ["certify", "survey"])
def test_a_missing_bucket_is_refused_before_the_work(s3, capsys, command):
    assert main([command, "pendulum", "--out", s3("run", bucket="missing")]) == 2
    assert "cannot hold the results" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["", "my%20run", "a/100%25"])
def test_check_reads_wherever_certify_wrote(s3, name):
    uri = s3(name).replace("/?", "?")
    for _ in range(2):
        assert main(["certify", "linear_pair", "--out", uri]) == 0
    assert main(["check", uri]) == main(["check", file := str(Folder(uri) / "certificate.json")]) == 0
    assert main(["export", uri, "--out", file]) == 2
    (earlier,) = (Folder(uri) / "earlier").names()
    assert main(["check", str(Folder(uri) / "earlier" / earlier)]) == 0
    assert not [name for name in Folder(uri).times() if name.startswith(".")]


def test_ctrl_c_during_a_write_leaves_a_whole_object(s3):
    def interrupted_open(*arguments, **options):
        stream = real.open_output_stream(*arguments, **options)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.05)
        return stream

    folder = Folder(s3("interrupted"))
    folder.write_bytes("file", b"old")
    real, folder.filesystem = folder.filesystem, SimpleNamespace(type_name="s3", open_output_stream=interrupted_open)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            folder.write_bytes("file", b"new")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert Folder(s3("interrupted")).read_bytes("file") in (b"old", b"new")


def test_a_second_run_is_kept_out(s3):
    folder = Folder(s3("busy"))
    with exclusive(folder, "sweep"), pytest.raises(InputError, match="in use"), exclusive(folder, "sweep", 0):
        pass
    assert not folder.times()
