import itertools

import pandas as pd
import pytest

from lyapswitch.errors import InputError
from lyapswitch.results import Folder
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


def test_a_kill_before_any_one_write_neither_loses_nor_doubles_a_row(tmp_path, monkeypatch):
    expected = finish(tmp_path / "whole")
    for fatal in itertools.count():
        writes = itertools.count()

        def mortal(action, writes=writes, fatal=fatal):
            def act(*arguments):
                if next(writes) == fatal:
                    raise Killed
                action(*arguments)

            return act

        with monkeypatch.context() as patch:
            for name in ("write_bytes", "remove"):
                patch.setattr(Folder, name, mortal(getattr(Folder, name)))
            try:
                finish(tmp_path / str(fatal))
                break
            except Killed:
                pass
        assert finish(tmp_path / str(fatal)) == expected
    assert fatal > 15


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
