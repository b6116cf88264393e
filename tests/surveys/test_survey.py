import json
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import lyapswitch as ls
from lyapswitch.cli import main
from lyapswitch.distributed import pool
from lyapswitch.distributed.messages import Done, Lost, Ready, SetFunction
from lyapswitch.results.folder import Folder
from lyapswitch.results.survey import SURVEY
from lyapswitch.surveys import survey as module
from lyapswitch.surveys.grid import parse_axes
from lyapswitch.surveys.survey import survey

SPRING = ls.Problem(
    states=["s", "v"],
    parameters={"damping": 1, "mass": 1},
    domain={"ball": 1},
    modes={"only": {"dynamics": {"s": "v", "v": "(-s - damping*v) / mass"}}},
)
GRID = {"damping": [-1, 1], "mass": [0, 0.1]}


@pytest.fixture
def solved(monkeypatch):
    """The values of each point that is solved from now on."""
    solved, solve = [], module.solve
    monkeypatch.setattr(module, "solve", lambda settings, point: solved.append(point.values) or solve(settings, point))
    return solved


def test_a_grid_gives_a_row_each_with_its_evidence_and_a_map(tmp_path):
    survey(SPRING, tmp_path, GRID, workers=0)
    rows = pd.read_parquet(tmp_path / "survey.parquet")
    assert list(map(list, rows["values"])) == [[-1, 0], [-1, 0.1], [1, 0], [1, 0.1]]
    assert list(rows["verdict"]) == ["invalid", "refuted", "invalid", "certified"]
    assert "zero" in rows["reason"][0] or "undefined" in rows["reason"][0]
    assert (tmp_path / rows["file"][1]).exists()
    certificate = ls.Certificate.load(tmp_path / rows["file"][3])
    assert certificate.problem.source["parameters"] == {"damping": "1", "mass": "0.1"}
    assert certificate.check(workers=0).verdict == "certified"
    rows.assign(problem=r"$\no such maths$").to_parquet(tmp_path / "survey.parquet")
    script = Path(__file__).parents[2] / "analysis/survey_map.py"
    subprocess.run([sys.executable, script, tmp_path, "--out", tmp_path / "map.png"], check=True)
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_many_problems(tmp_path, capsys):
    problems = ["pendulum", "branicky_unstable", "pendulum"]
    assert main(["survey", *problems, "--workers", "0", "--json", "--out", str(tmp_path)]) == 0
    assert json.loads(capsys.readouterr().out)["verdicts"] == {"certified": 1, "refuted": 1}


def test_an_interrupted_survey_carries_on(tmp_path, solved):
    def interrupt(text):
        if text.startswith("2 of"):
            raise KeyboardInterrupt

    grid = {"damping": [1, 2, 3, 4]}
    with pytest.raises(KeyboardInterrupt):
        survey(SPRING, tmp_path, grid, workers=0, progress=interrupt)
    first, _ = pd.read_parquet(tmp_path / "survey.parquet")["point"]
    (tmp_path / f"rows/{first}.parquet").write_bytes(b"damaged")
    assert survey(SPRING, tmp_path, grid, workers=0)["values"].to_pylist() == [[1], [2], [3], [4]]
    assert [values["damping"] for values in solved] == ["1", "2", "1", "3", "4"]
    assert not (tmp_path / "earlier").exists()


def test_only_more_time_reopens_a_point_that_ran_out(tmp_path, solved):
    verdicts = [survey(SPRING, tmp_path, timeout=limit, workers=0)["verdict"][0].as_py() for limit in (1e-9, 1e-9, 600)]
    assert verdicts == ["undecided", "undecided", "certified"]
    assert len(solved) == 2


def test_another_survey_keeps_the_earlier_table(tmp_path):
    survey(SPRING, tmp_path, workers=0)
    before = (tmp_path / "survey.parquet").read_bytes()
    survey(SPRING, tmp_path, seed=1, workers=0)
    assert [path.read_bytes() for path in tmp_path.glob("earlier/*/survey.parquet")] == [before]


def test_an_error_is_a_row_and_status_3_and_is_tried_again(tmp_path, monkeypatch):
    command = ["survey", "pendulum", "--workers", "0", "--out", str(tmp_path)]
    with monkeypatch.context() as patch:
        patch.setattr(module, "certify", lambda *arguments, **options: 1 / 0)
        assert main(command) == 3
    assert "ZeroDivisionError" in pd.read_parquet(tmp_path / "survey.parquet")["reason"][0]
    assert main(command) == 0


def test_a_point_that_keeps_killing_its_worker_fails_alone(tmp_path, monkeypatch):
    news, functions = [Ready(0, "node")], []

    def send(message):
        if isinstance(message, SetFunction):
            functions.append(pickle.loads(message.factory)())
        elif (point := pickle.loads(message.arguments)[0]).values["damping"] == "2":
            news.extend([Lost(message.actor), Ready(message.actor + 1, "node")])
        else:
            news.append(Done(message.actor, pickle.dumps(functions[-1](point))))

    broker = SimpleNamespace(send=send, receive=lambda seconds: news.pop(0) if news else None, close=news.clear)
    monkeypatch.setattr(pool, "start_broker", lambda start: broker)
    rows = survey(SPRING, tmp_path, {"damping": [1, 2, 3]}, workers=1).to_pydict()
    assert rows["verdict"] == ["certified", "failed", "certified"]
    assert rows["node"] == ["node", None, "node"]


def test_a_range_has_the_decimals_that_one_would_write():
    assert parse_axes(["a=-0.3:0.4:8"])["a"] == ["-0.3", "-0.2", "-0.1", "0", "0.1", "0.2", "0.3", "0.4"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--vary m", "NAME=LOW:HIGH:COUNT"),
        ("--vary m=1:2", "NAME=LOW:HIGH:COUNT"),
        ("--vary m=1:2:2.5", "whole number"),
        ("--vary m=1,nan", "finite numbers"),
        ("--vary m=1 --vary m=2", "twice"),
        ("--vary mass=1", "no parameter 'mass'"),
        ("--vary m=1:2:1000 --vary L=1:2:1000", "1,000,000"),
        ("--seed -1", "seed"),
        ("--timeout 0", "timeout"),
        ("missing.yaml", "no such file"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(tmp_path, capsys, arguments, cause):
    assert main(["survey", "pendulum", *arguments.split(), "--out", str(tmp_path / "out")]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_name_with_a_point_stays_whole(tmp_path):
    file = tmp_path / "gain_0.5.yaml"
    file.write_text("{states: [x], parameters: {k: 1}, domain: {ball: 1}, modes: {m: {dynamics: [-k*x]}}}")
    survey(pickle.loads(pickle.dumps(ls.load(file))), tmp_path, {"k": [1, -1]}, workers=0)
    rows = pd.read_parquet(tmp_path / "survey.parquet")
    assert list(rows["problem"]) == ["gain_0.5"] * 2
    assert [json.loads((tmp_path / name).read_text())["name"] for name in rows["file"]] == ["gain_0.5"] * 2


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize("damage", ["emptied", "missing", "a digit"])
def test_damaged_evidence_is_not_counted(tmp_path, solved, damage, checksums):
    rows = survey(SPRING, tmp_path, {"damping": [1, -1, 2]}, workers=0).to_pylist()
    for row in rows if not checksums else ():
        SURVEY.write(Folder(tmp_path / "rows"), [row | {"sha256": None}], f"{row['point']}.parquet")
    certificate, witness = (tmp_path / row["file"] for row in rows[:2])
    for file, digits in [(certificate, ('"level": ', '"level": -')), (witness, ('"-1"', '"1"'))]:
        file.write_text(file.read_text().replace(*digits) if damage == "a digit" else "")
        if damage == "missing":
            file.unlink()
    assert survey(SPRING, tmp_path, {"damping": [1, -1, 2]}, workers=0)["sha256"].null_count == 0
    assert [values["damping"] for values in solved[3:]] == ["1", "-1"]
    assert ls.Certificate.load(certificate).check(workers=0).verdict == "certified"
    assert ls.Witness.load(witness).replay()


def test_a_truncated_table_is_built_again_from_the_rows(tmp_path, solved):
    before, table = survey(SPRING, tmp_path, workers=0), tmp_path / "survey.parquet"
    table.write_bytes(half := table.read_bytes()[:500])
    survey(SPRING, tmp_path, workers=0)
    assert SURVEY.read(Folder(tmp_path)).equals(before)
    assert len(solved) == 1
    assert [path.read_bytes() for path in tmp_path.glob("earlier/*/*")] == [half]


def test_a_second_survey_in_the_folder_is_refused_while_the_first_runs(tmp_path):
    def second(text):
        with pytest.raises(ls.InputError, match="in use by another `lyapswitch survey`"):
            survey(SPRING, tmp_path, seed=1, workers=0)

    survey(SPRING, tmp_path, workers=0, progress=second)
    assert len(list(tmp_path.glob("rows/*"))) == len(pd.read_parquet(tmp_path / "survey.parquet")) == 1


@pytest.mark.parametrize("values", ["12", 12])
def test_the_values_of_a_parameter_are_a_list(values, tmp_path):
    with pytest.raises(ls.InputError, match="must be a list"):
        survey(ls.load("pendulum"), tmp_path, {"m": values})
