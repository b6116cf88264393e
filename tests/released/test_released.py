"""All that a release stored opens whole. The files come from `make.py`; never write them again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import lyapswitch as ls
from lyapswitch.cli import main
from lyapswitch.results import certification, study
from lyapswitch.results.folder import Folder
from lyapswitch.results.survey import SURVEY

STORED = Path(__file__).parent / "0.1.0"
CERTIFICATES = json.loads((STORED / "certificates.json").read_text())
WITNESSES = sorted(path.stem for path in (STORED / "witnesses").iterdir())
TABLES = [
    *(
        ("certification", table)
        for table in (certification.SUMMARY, certification.ROUNDS, certification.COUNTEREXAMPLES)
    ),
    ("survey", SURVEY),
    *(("study", table) for table in study.TABLES),
]


def copied(name, tmp_path):
    return shutil.copytree(STORED / name, tmp_path / name)


def assert_holds_all_of(new, old):
    assert len(old)
    pd.testing.assert_frame_equal(new[old.columns], old)


@pytest.mark.parametrize("name", CERTIFICATES)
def test_a_certificate_means_the_same_and_still_proves(name, tmp_path):
    expected, opened = CERTIFICATES[name], ls.Certificate.load(STORED / f"certificates/{name}.json")
    opened.save(tmp_path / "again.json")
    for certificate in (opened, ls.Certificate.load(tmp_path / "again.json")):
        assert (certificate.bound, certificate.dwell) == (expected["bound"], expected["dwell"])
        for mode, values in expected["values"].items():
            assert certificate.value(mode, expected["points"]) == pytest.approx(values, rel=1e-9)
            assert certificate.contains(mode, expected["points"]).tolist() == expected["contains"][mode]
        assert certificate.check(workers=0).verdict == "certified"


@pytest.mark.parametrize(("name", "table"), [("certification", certification.SUMMARY), ("survey", SURVEY)])
def test_an_old_table_answered_the_question_of_stability(name, table):
    assert set(table.read(Folder(STORED / name))["question"].to_pylist()) == {"stability"}


def test_a_results_folder_is_checked_and_exported(capsys):
    assert main(["check", str(STORED / "certification"), "--workers", "0"]) == 0
    assert main(["export", str(STORED / "certification")]) == 0
    assert "(check-sat)" in capsys.readouterr().out


@pytest.mark.parametrize("name", WITNESSES)
def test_a_witness_still_replays(name, tmp_path):
    opened = ls.Witness.load(STORED / f"witnesses/{name}.json")
    opened.save(tmp_path / "again.json")
    for witness in (opened, ls.Witness.load(tmp_path / "again.json")):
        assert witness.kind == name.partition("-")[0].replace("_", " ")
        assert witness.replay()
    assert opened.description
    assert len(opened.trajectory.times)


@pytest.mark.parametrize(
    ("rate", "point", "refutes"),
    [("-(x - 1)*(x - 2)*(x - 4)", "4", True), ("(x^2 - 2)*(4 - x)", "4", True), ("2 - x^3", "1.259921", False)],
)
def test_a_witness_keeps_its_place_when_the_true_equilibrium_is_found(rate, point, refutes, tmp_path):
    """The release measured `point` from the origin. The true equilibrium itself refutes nothing."""
    problem = {"states": ["x"], "domain": {"box": {"x": ["-0.5", "6"]}}, "modes": {"a": {"dynamics": [rate]}}}
    stored = json.loads((STORED / "witnesses/equilibrium.json").read_text()) | {"problem": problem, "point": [point]}
    (tmp_path / "old.json").write_text(json.dumps(stored))
    ls.Witness.load(tmp_path / "old.json").save(tmp_path / "again.json")
    for witness in map(ls.Witness.load, (tmp_path / "old.json", tmp_path / "again.json")):
        assert witness.problem.question.system.centre.any() and f"x = {point}" in witness.description
        assert witness.trajectory.states[0] == pytest.approx([float(point)]) and witness.replay() == refutes


def test_a_killed_run_carries_on_from_its_checkpoint(tmp_path, capsys):
    out = copied("checkpoint", tmp_path)
    (checkpoint,) = out.glob("checkpoint-*")
    assert main(["certify", str(out / "slow.yaml"), "--workers", "0", "--out", str(out)]) == 0
    assert f"carrying on from {checkpoint}" in capsys.readouterr().err
    assert not list(out.glob("checkpoint-*"))


@pytest.mark.parametrize(("folder", "table"), TABLES, ids=[table.name for _, table in TABLES])
def test_a_table_keeps_every_value(folder, table):
    for path in list((STORED / folder / table.name).glob("*")) or [STORED / folder / table.file]:
        assert_holds_all_of(table.read(Folder(path.parent), path.name).to_pandas(), pd.read_parquet(path))


def test_a_survey_keeps_its_points_and_adds_new_ones(tmp_path):
    out = copied("survey", tmp_path)
    rows = ls.survey(ls.load(STORED / "damper.yaml"), out, {"c": ["-1", "1", "2"]}, workers=0).to_pandas()
    assert rows["verdict"].tolist() == ["refuted", "certified", "certified"]
    assert_holds_all_of(rows[:2], pd.read_parquet(STORED / "survey/survey.parquet"))
    assert len(pd.read_parquet(out / "rows")) == 3


def test_a_study_resumes_with_nothing_to_do_and_gives_its_report(tmp_path):
    out = copied("study", tmp_path)
    assert main(["report", str(out)]) == 0
    assert "Claim 3" in (out / "report.html").read_text("utf-8")
    assert main(["sweep", str(STORED / "study.yaml"), "--out", str(out)]) == 0
    for name in ("trials.parquet", "models.parquet", "predictions.parquet", "thresholds.parquet", "steps"):
        assert_holds_all_of(pd.read_parquet(out / name), pd.read_parquet(STORED / "study" / name))
