import itertools
import os
import shutil

import pandas as pd
import pytest

from lyapswitch.core.errors import InputError
from lyapswitch.results.folder import Folder
from lyapswitch.results.study import STEPS
from lyapswitch.sweeps.config import read_config
from lyapswitch.sweeps.plan import Plan
from lyapswitch.sweeps.store import Outcome, Store

CONFIG = {"methods": ["sgd"], "rates": [0.1, 1], "seeds": 1, "tolerance": 1}


class Killed(BaseException):
    pass


def finish(path, config=CONFIG, task="checksum"):
    store = Store(Folder(path), read_config(config))
    store.begin(task, 0.1)
    plan = Plan(store)
    while plan.queue:
        job = plan.queue.popleft()
        key = {"method": job.method, "seed": job.seed}
        outcome = Outcome(predictions=[key | {"predictor": name} for name in ("twin", "safe")])
        if job.lr:
            key |= {"lr": job.lr, "trial": job.name}
            trial = {"stage": job.stage, "accuracy": 0.9 if job.lr < 0.5 else 0.1}
            trial |= dict.fromkeys(["stopped", "spike_step", "onset_step"])
            outcome = Outcome([key | trial], [key | {"mode": "a"}, key | {"mode": "b"}], [], STEPS.from_rows([key]))
        plan.complete(job, outcome)
    store.gather(plan.finished)
    names = ("trials.parquet", "models.parquet", "predictions.parquet", "thresholds.parquet", "steps")
    return [pd.read_parquet(path / name).to_csv() for name in names]


def killed_before(fatal, path, monkeypatch):
    """Whether the study came to that many changes of its folder."""
    changes = itertools.count()

    def mortal(action):
        def act(*arguments):
            if next(changes) >= fatal:
                raise Killed
            action(*arguments)

        return act

    with monkeypatch.context() as patch:
        for name in ("write_bytes", "remove", "move"):
            patch.setattr(Folder, name, mortal(getattr(Folder, name)))
        try:
            finish(path)
        except Killed:
            return True
    return False


def test_a_kill_before_any_one_write_neither_loses_nor_doubles_a_row(tmp_path, monkeypatch):
    expected = finish(tmp_path / "whole")
    for fatal in itertools.count():
        if not killed_before(fatal, tmp_path / str(fatal), monkeypatch):
            break
        assert finish(tmp_path / str(fatal)) == expected
    assert fatal > 15


@pytest.mark.parametrize("changes", [12, 1000], ids=["in the journal", "finished"])
def test_any_truncated_file_is_made_again(tmp_path, monkeypatch, changes):
    expected = finish(tmp_path / "whole")
    killed_before(changes, first := tmp_path / "first", monkeypatch)
    files = [path.relative_to(first) for path in first.rglob("*.parquet") if path.name != "study.parquet"]
    assert len(files) >= 8
    for number, file in enumerate(files):
        copy = shutil.copytree(first, tmp_path / str(number))
        os.truncate(copy / file, 100)
        assert finish(copy) == expected, file


def test_a_kill_during_a_repair_loses_no_row(tmp_path, monkeypatch):
    expected = finish(tmp_path / "whole")
    os.truncate(tmp_path / "whole/models.parquet", 100)
    for fatal in range(18):
        assert killed_before(fatal, copy := shutil.copytree(tmp_path / "whole", tmp_path / str(fatal)), monkeypatch)
        assert finish(copy) == expected


def test_only_the_job_with_a_damaged_file_is_run_again(tmp_path):
    finish(tmp_path)
    os.truncate(tmp_path / "steps/sgd-seed0-lr0.1.parquet", 100)
    store = Store(Folder(tmp_path), read_config(CONFIG))
    assert [job.name for job in Plan(store).queue] == ["sgd-seed0-lr0.1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"config": CONFIG | {"steps": 9}}, "steps was 600, and is now 9"), ({"task": "other"}, "other data")],
)
def test_another_study_is_refused_and_nothing_is_touched(tmp_path, change, message):
    expected = finish(tmp_path)
    with pytest.raises(InputError, match=message):
        finish(tmp_path, **change)
    assert finish(tmp_path) == expected


def test_someone_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match=r"holds report\.html"):
        finish(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
