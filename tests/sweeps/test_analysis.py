"""The verdicts, on made-up studies whose answers are known."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lyapswitch.cli import main
from lyapswitch.results import study as tables
from lyapswitch.results.folder import Folder
from lyapswitch.sweeps.analysis import Results, comparisons, drift_by_seed, safety, scores, verdicts
from lyapswitch.sweeps.analysis.thresholds import radius_crossing


def invent(path, *, seeds=3, crossing=1.0, auto=None, factor=0.8, start=30.0, text="mnist"):
    """SGD collapses at 1, and its radius reaches 1 at `crossing`. In auto's run the distance changes by `factor`."""
    folder, trials, thresholds, predictions = Folder(path), [], [], []
    for seed in range(seeds):
        common = {"seed": seed, "stage": "grid", "accuracy": 0.9, "diverged": False, "steps": 40, "cpu_seconds": 1}
        sgd = {"method": "sgd", "seed": seed}
        trials += [common | sgd | {"lr": lr, "spectral_radius": 1 + np.log(lr / crossing) / 9} for lr in (0.01, 100)]
        key = {"trial": f"auto{seed}", "method": "auto", "lr": 100, "seed": seed}
        trials.append(common | key | {"versions": text})
        logged = key | {"mode": text, "fit": 0, "violation": factor > 1, "covered": True}
        distances = enumerate(start * (factor + seed / 1000) ** np.arange(40))
        steps = [logged | {"step": step, "distance": d, "lyapunov": d**2} for step, d in distances]
        tables.STEPS.write(folder, steps, f"steps/auto{seed}.parquet")
        for event in tables.EVENTS:
            thresholds.append(sgd | {"event": event, "below": 0.98, "above": 1 / 0.98})
            thresholds.append({"method": "auto", "seed": seed, "event": event, "below": auto or 100, "above": auto})
        made = [("twin", 1.1, 0.5), ("climb", 1.1, 1.05), ("safe", 0.25, 0.5)]
        predictions += [sgd | {"predictor": name, "rate": rate, "highest_rate": top} for name, rate, top in made]
    config = json.dumps({"dataset": text, text: [text], "refine": tables.EVENTS})
    tables.STUDY.write(folder, [{"config": config}])
    tables.TRIALS.write(folder, trials)
    tables.THRESHOLDS.write(folder, thresholds)
    tables.PREDICTIONS.write(folder, predictions)
    tables.MODELS.write(folder, [])
    return Results(folder)


@pytest.mark.parametrize(
    ("study", "expected"),
    [
        ({}, ["supported"] * 3),
        ({"crossing": 1.3, "auto": 0.5, "factor": 1.1}, ["not supported"] * 3),
        ({"seeds": 1}, ["inconclusive"] * 3),
        ({"start": 0.5}, ["supported", "supported", "inconclusive"]),
    ],
)
def test_verdicts(tmp_path, study, expected):
    found = verdicts(invent(tmp_path, **study))
    assert [row.verdict for row in found if row.subject != "classic"] == expected
    assert [row.verdict for row in found if row.subject == "classic"] == ["not tested"] * 2


def test_drift_and_decay_recover_a_geometric_fall(tmp_path):
    first = drift_by_seed(invent(tmp_path)).loc["auto", 0]
    assert (first["decay"], first["drift"], first["outside"]) == pytest.approx((0.8, 0.64, 16 / 40))


def test_a_pilot_that_crossed_the_threshold_earns_nothing(tmp_path):
    results = invent(tmp_path)
    hits = scores(results).xs("spike", level="event")["within_20_percent"]
    assert list(hits.items()) == [("spectral_radius", 3), ("twin", 3), ("scaled", 0), ("climb", 0), ("other_seed", 3)]
    assert safety(results).loc["sgd"].tolist() == pytest.approx([3, 3, 4])


def test_the_ceiling_is_another_seeds_threshold_and_refined_runs_move_no_crossing(tmp_path):
    results = invent(tmp_path)
    results.thresholds["threshold"] *= results.thresholds["seed"].map({0: 1, 1: 1.1, 2: 2})
    results.trials = pd.concat([results.trials, results.trials.assign(stage="refine", spectral_radius=9.0)])
    table = comparisons(results).query("event == 'collapse'").set_index("predictor")
    assert table.loc["other_seed", "ratio"].tolist() == pytest.approx([1.1, 2 / 1.1, 0.5])
    assert table.loc["spectral_radius", "rate"].tolist() == pytest.approx([1, 1, 1])


def test_claim_3_is_judged_after_the_shocks(tmp_path):
    """V never leaves its floor by itself."""
    calm = invent(tmp_path, start=0.5)
    rows = [
        {"trial": f"shock{seed}", "method": "auto", "seed": seed, "size": 4, "step": step, "shocked": step >= 5}
        | {"fit": 0, "distance": d, "lyapunov": d**2, "violation": False, "covered": False, "floor": 5}
        for seed in range(3)
        for step, d in enumerate([*0.1 * 2.0 ** np.arange(5), *40 * (0.8 + seed / 1000) ** np.arange(30)])
    ]
    tables.SHOCKS.write(calm.folder, rows)
    tables.STUDY.write(calm.folder, [{"config": json.dumps(calm.config | {"shocks": [4]})}])
    verdict = verdicts(Results(tmp_path))[-1]
    assert (verdict.verdict, verdict.estimate) == ("supported", pytest.approx(0.64, abs=0.01))


def test_the_map_of_regimes(tmp_path, monkeypatch, capsys):
    invent(tmp_path / "near"), invent(tmp_path / "far", crossing=2.0)
    monkeypatch.setattr(sys, "argv", ["regimes", str(tmp_path)])
    runpy.run_path(str(Path(__file__).parents[2] / "analysis/regimes.py"))
    rows = [line.split()[:3] for line in capsys.readouterr().out.splitlines()]
    assert ["predictor", "spectral_radius", "twin"] in rows
    assert ["far", "0/3", "(2.00×)"] in rows and ["near", "3/3", "(1.00×)"] in rows
    assert (tmp_path / "regimes.png").stat().st_size


@pytest.mark.parametrize(
    ("radii", "rate"),
    [([0.5, 0.9, 1.1], 10**1.5), ([1.2, 0.9, 1.1], 1), ([0.5, 0.9, 0.2], np.nan), ([np.nan] * 3, np.nan)],
)
def test_radius_crossing(radii, rate):
    assert radius_crossing(pd.Series([1.0, 10, 100]), pd.Series(radii)) == pytest.approx(rate, nan_ok=True)


def test_names_stay_text_in_a_page_that_loads_nothing(tmp_path):
    invent(tmp_path, text=r"<script src='x'>$\bad{$ {{ 7 * 191 }}")
    assert main(["report", str(tmp_path)]) == 0
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script" in page
    assert "{{ 7 * 191 }}" in page
    assert page.count(' src="') == page.count(' src="data:image/png') == 5


def test_report_on_the_wrong_folder_or_an_unfinished_study(tmp_path, capsys):
    assert main(["report", str(tmp_path)]) == 2
    assert "holds no result" in capsys.readouterr().err
    invent(tmp_path).folder.remove("thresholds.parquet")
    assert main(["report", str(tmp_path)]) == 2
    assert "resumes" in capsys.readouterr().err


@pytest.mark.parametrize("table", [*tables.TABLES, tables.SHOCKS], ids=lambda table: table.name)
def test_the_manual_gives_every_column(table):
    manual = (Path(__file__).parents[2] / "docs/study-tables.md").read_text("utf-8")
    assert f"Version {table.version}.\n\n{table.markdown()}" in manual
