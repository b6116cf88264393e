"""Results and checkpoints behind a URI."""

import pytest

from lyapswitch.certify import survey
from lyapswitch.certify.checkpoint import Checkpoint
from lyapswitch.cli import main
from lyapswitch.results import Folder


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
