"""Small real sweeps on Ray Tune."""

import json
import runpy
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import ray

from lyapswitch.cli import main
from lyapswitch.core.errors import InputError
from lyapswitch.sweeps import run_study
from lyapswitch.sweeps.analysis import comparisons
from lyapswitch.sweeps.config import METHODS, read_config
from lyapswitch.sweeps.store import Job
from lyapswitch.sweeps.task import load_task
from lyapswitch.sweeps.tuning import gpu_share
from lyapswitch.sweeps.work import perform

ROOT = Path(__file__).parents[2]
SMALL = (
    "dataset: blobs\nhidden: 8\nsteps: 215\nrates: [0.03, 100]\nseeds: 1\nrefine: collapse\ntolerance: 1\nshocks: 4\n"
)
OWN = """
import os, pathlib, torch, ray
from own_width import WIDTH

def build():
    if ray.is_initialized() and ray.get_runtime_context().get_actor_id() and pathlib.Path({fuse!r}).exists():
        pathlib.Path({fuse!r}).unlink()
        os._exit(1)
    return torch.nn.Sequential(torch.nn.Linear(32, WIDTH), torch.nn.Tanh(), torch.nn.Linear(WIDTH, 10))
"""


def failing_loss():
    calls = []

    def loss(outputs, targets):
        calls.append(1)
        return outputs.mean() if len(calls) == 1 else 1 / 0

    return loss


@pytest.fixture(scope="module")
def study(local_ray, tmp_path_factory):
    """Run with relative paths and spaces, then moved."""
    home = tmp_path_factory.mktemp("study")
    (home / "my study.yaml").write_text(SMALL)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        assert main(["sweep", "my study.yaml", "--out", "first place"]) == 0
    return (home / "first place").rename(home / "moved")


def test_every_method_leaves_its_rows(study):
    trials, steps = pd.read_parquet(study / "trials.parquet"), pd.read_parquet(study / "steps")
    assert set(trials["method"]) == set(METHODS)
    assert not trials.duplicated(["method", "lr", "seed"]).any()
    assert steps.groupby("trial").size().to_dict() == trials.set_index("trial")["steps"].to_dict()
    assert not trials.query("lr == 0.03")["diverged"].any()
    assert trials.query("lr == 100 and method != 'auto'")["diverged"].all()
    assert pd.read_parquet(study / "verdicts.parquet")["claim"].tolist() == [1, 2, 2, 3, 3]
    shocks = pd.read_parquet(study / "shocks.parquet")
    assert set(shocks["trial"]) == {"classic-seed0-shocks-4", "auto-seed0-shocks-4"}
    assert "Claim 3" in (study / "report.html").read_text()


@pytest.mark.parametrize("preset", ["classic", "auto"])
def test_the_stored_models_give_the_logged_lyapunov_values(study, preset):
    steps = pd.read_parquet(study / f"steps/{preset}-seed0-lr0.03.parquet").dropna(subset="fit")
    models = pd.read_parquet(study / "models.parquet").query("method == @preset and lr == 0.03").groupby("fit").first()
    assert len(steps) >= 15
    for step in steps.itertuples():
        model, phase = models.loc[step.fit], int(step.phase)
        x = step.z - model["centres"][phase]
        assert x @ [row @ x for row in model["P"][phase]] == pytest.approx(step.lyapunov, rel=0.02, abs=1e-6)


def test_a_row_holds_what_repeats_it(study):
    row = pd.read_parquet(study / "trials.parquet").query("method == 'cosine'").iloc[0]
    task = load_task(read_config(json.loads(row["config"])))
    (again,) = perform(task, Job(row["method"], int(row["seed"]), row["lr"], row["stage"])).trials
    assert (again["final_loss"], again["versions"]) == (pytest.approx(row["final_loss"], rel=1e-4), row["versions"])


def test_a_moved_study_resumes_with_nothing_to_do(study, capsys):
    before, arguments = pd.read_parquet(study / "trials.parquet"), ["sweep", str(study.parent / "my study.yaml")]
    assert main([*arguments, "--out", study.as_uri()]) == 0
    pd.testing.assert_frame_equal(pd.read_parquet(study / "trials.parquet"), before)
    assert capsys.readouterr().out.startswith("Claim 1")
    assert main(["sweep", "--quick", "--out", str(study)]) == 2
    assert "different config" in capsys.readouterr().err


@pytest.mark.parametrize(("script", "word"), [("thresholds", "climb"), ("boundedness", "cosine"), ("drift", "auto")])
def test_analysis_scripts(study, script, word, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, str(study)])
    runpy.run_path(str(ROOT / f"analysis/{script}.py"))
    assert word in capsys.readouterr().out


def test_a_study_without_ray_finds_the_threshold_of_least_squares_by_its_gradients(tmp_path):
    linear = {"dataset": "blobs", "hidden": 0, "loss": "squared", "batch_size": "full", "train_size": 100, "steps": 60}
    search = {"methods": "sgd", "rates": [0.1, 3], "seeds": 1, "refine": ["onset", "radius"], "tolerance": 0.1}
    results = run_study(linear | search, tmp_path, workers=0)
    inputs = np.c_[load_task(read_config(linear)).data.inputs, np.ones(100)]
    rates = comparisons(results).set_index("predictor")
    edge = 2 / np.linalg.eigvalsh(inputs.T @ inputs / 100)[-1]
    assert rates.loc["gradient_radius", ["rate", "threshold"]].tolist() == pytest.approx([edge, edge], rel=0.05)
    assert "radius" in set(results.trials["stage"])


@pytest.mark.parametrize(("cpus", "gpus", "share"), [(8, 0, 0), (2, 4, 1), (8, 4, 0.5), (12, 4, 0.25), (64, 1, 0.25)])
def test_trials_share_the_gpus_that_the_cluster_has(cpus, gpus, share, monkeypatch):
    monkeypatch.setattr(ray, "cluster_resources", lambda: {"CPU": cpus} | ({"GPU": gpus} if gpus else {}))
    assert gpu_share() == share


def test_trials_that_ask_for_a_gpu_do_not_run_without_one(local_ray, tmp_path):
    with pytest.raises(InputError, match="unless --gpus is 0"):
        run_study({"dataset": "blobs"}, tmp_path, wait=3, gpus=0.5)


def test_reading_results_loads_neither_torch_nor_ray():
    code = "import sys, lyapswitch.sweeps.report; print({'torch', 'ray'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.skipif(not find_spec("triton"), reason="only torch's CUDA build brings Triton")
def test_a_command_that_loaded_triton_reports_no_leaks_at_exit(tmp_path):
    code = f"import triton; from lyapswitch.cli import main; main(['report', {str(tmp_path)!r}])"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert len(ended.stderr.splitlines()) == 1


def test_killing_the_driver_and_then_a_worker_loses_and_doubles_no_row(local_ray, tmp_path):
    config, out, fuse = tmp_path / "study.yaml", tmp_path / "out", tmp_path / "fuse"
    (tmp_path / "own_model.py").write_text(OWN.format(fuse=str(fuse)))
    (tmp_path / "own_width.py").write_text("WIDTH = 8")
    config.write_text("dataset: blobs\nmodel: own_model:build\nmethods: cosine\nsteps: 100\nseeds: 2\nrefine: []\n")
    address = ray.get_runtime_context().gcs_address
    command = [sys.executable, ROOT / "jobs/sweep.py", config, "--out", out, "--address", address]
    with subprocess.Popen(command) as driver:
        while len(done := list(out.glob("journal/*.trials.parquet"))) < 3:
            assert driver.poll() is None
            time.sleep(0.01)
        driver.kill()
    early = pd.concat(map(pd.read_parquet, done))
    assert not (out / "trials.parquet").exists()

    fuse.touch()
    trials = run_study(config, out).trials

    assert not fuse.exists()
    assert len(trials) == trials["trial"].nunique() == 26
    assert len(early.merge(trials, on=["trial", "cpu_seconds"])) == len(early)
    assert len(pd.read_parquet(out / "steps")) == trials["steps"].sum()


def test_an_error_in_a_trial_stops_the_sweep_with_its_cause(local_ray, tmp_path, monkeypatch):
    monkeypatch.setattr("lyapswitch.sweeps.task.LOSSES", {"squared": failing_loss()})
    config = {"dataset": "blobs", "loss": "squared", "methods": ["cosine"], "rates": [1], "seeds": 1}
    with pytest.raises(RuntimeError, match=r"(?s)cosine-seed0-lr1 failed.*ZeroDivisionError"):
        run_study(config, tmp_path)


def test_a_cluster_with_no_free_cpu_is_not_waited_on_for_ever(local_ray, tmp_path):
    everything = ray.util.placement_group([{"CPU": 2}])
    assert everything.wait(60)
    with pytest.raises(InputError, match=r"no worker started in 0\.5 s"):
        run_study({"dataset": "blobs"}, tmp_path, wait=0.5)
    ray.util.remove_placement_group(everything)
    assert not list(tmp_path.iterdir())


def test_a_second_sweep_is_refused_before_the_first_has_written_anything(tmp_path, monkeypatch, capsys):
    def second(*arguments):
        assert main(["sweep", "--quick", "--out", str(tmp_path)]) == 2
        raise KeyboardInterrupt

    monkeypatch.setattr("lyapswitch.sweeps.task.load_task", second)
    with pytest.raises(KeyboardInterrupt):
        run_study({"dataset": "blobs"}, tmp_path)
    assert "in use by another `lyapswitch sweep`" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
