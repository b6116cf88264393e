"""`lyapswitch certify` and `lyapswitch check`, as a user calls them."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import lyapswitch as ls
from lyapswitch.cli import main
from lyapswitch.synthesis import run


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_certify_then_check(tmp_path, capsys):
    out = tmp_path / "my results"
    assert main(["certify", "pendulum", "--out", str(out), "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["verdict"], answer["bound"], answer["dwell"]) == ("certified", 0, None)
    assert answer["share"] == ls.Certificate.load(out).share > 0.35
    assert pd.read_parquet(out / "rounds.parquet").outcome.iloc[-1] == "proved"
    assert list(pd.read_parquet(out / "summary.parquet").states[0]) == ["s", "v"]
    assert {"condition", "mode", "point"} <= set(pd.read_parquet(out / "counterexamples.parquet"))
    assert (out / "picture.png").read_bytes().startswith(b"\x89PNG")
    assert main(["check", str(out / "certificate.json")]) == 0
    assert "converges to the equilibrium" in capsys.readouterr().out

    saved = json.loads((out / "certificate.json").read_text())
    (out / "edited.json").write_text(json.dumps(saved | {"level": 2 * saved["level"]}))
    assert main(["check", str(out / "edited.json")]) == 1
    assert "'edge'" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "status", "extra"),
    [(["jsr_unstable"], 1, {"witness.json"}), (["pendulum", "--candidate", "quadratic"], 3, {"problem.json"})],
)
def test_a_worse_verdict_leaves_no_stale_certificate_and_destroys_nothing(arguments, status, extra, tmp_path):
    assert main(["certify", "linear_pair", "--out", str(tmp_path)]) == 0
    before = snapshot(tmp_path)
    assert main(["certify", *arguments, "--out", str(tmp_path)]) == status
    assert set(snapshot(tmp_path)) == set(before) - {"certificate.json"} | extra
    (earlier,) = (tmp_path / "earlier").iterdir()
    assert snapshot(earlier) == before


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (MemoryError, 3)])
def test_an_interrupted_run_leaves_the_earlier_result_as_it_was(error, status, tmp_path, monkeypatch):
    assert main(["certify", "linear_pair", "--out", str(tmp_path)]) == 0
    before = snapshot(tmp_path)

    def interrupt(*args, **settings):
        raise error

    monkeypatch.setattr(run, "certify", interrupt)
    assert main(["certify", "pendulum", "--out", str(tmp_path)]) == status
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("dynamics", "words"),
    [("-2x", ["line 6", "modes.m.dynamics.x", "2*x"]), ("-x/(x - 0.5)", ["line 6", "undefined", "x = 0.5"])],
)
def test_bad_input_names_the_file_the_key_and_the_cause(dynamics, words, tmp_path, capsys):
    file = tmp_path / "my system.yaml"
    file.write_text(f"states: [x]\ndomain: {{ball: 1}}\nmodes:\n  m:\n    dynamics:\n      x: {dynamics}\n")
    assert main(["certify", str(file), "--out", str(tmp_path / "out")]) == 2
    said = capsys.readouterr()
    assert all(word in said.err for word in [str(file), *words]), said.err
    assert "Traceback" not in said.err
    assert not said.out
    assert not (tmp_path / "out").exists()


def test_an_unusable_folder_and_a_missing_certificate_are_bad_input(tmp_path, capsys):
    (tmp_path / "file").write_text("mine")
    assert main(["certify", "pendulum", "--out", str(tmp_path / "file")]) == 2
    assert main(["check", str(tmp_path / "none.json")]) == 2
    assert (tmp_path / "file").read_text() == "mine"
    assert "none.json" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [(["certify", "pendulum"], {"torch", "ray", "cvxpy", "sympy"}), (["--help"], {"numpy", "yaml"})],
)
def test_heavy_libraries_load_only_when_needed(arguments, unwanted, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "lyapswitch", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "lyapswitch.cli" in loaded
    assert not loaded & unwanted


def test_a_terminal_shows_progress(tmp_path):
    pty = pytest.importorskip("pty")
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "lyapswitch", "certify", "pendulum", "--json"]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError), open(reader, "rb", buffering=0) as screen:  # noqa: PTH123
            while chunk := screen.read(4096):
                shown += chunk
            raise OSError("the terminal was closed")
        assert json.load(process.stdout)["verdict"] == "certified"
    assert b"round " in shown


def test_a_folder_with_a_witness_is_said_to_hold_no_certificate(tmp_path, capsys):
    assert main(["certify", "jsr_unstable", "--out", str(tmp_path)]) == 1
    assert main(["check", str(tmp_path)]) == 2
    assert "holds no certificate.json" in capsys.readouterr().err


def test_a_file_cannot_steer_the_terminal(tmp_path, capsys):
    (tmp_path / "p.yaml").write_text('{states: [x], domain: {ball: 1}, modes: {m: {dynamics: ["-x\\e[2J"]}}}')
    assert main(["certify", str(tmp_path / "p.yaml")]) == 2
    assert "-x\\x1b[2J" in capsys.readouterr().err


def test_neither_a_narrow_encoding_nor_an_odd_file_name_changes_the_verdict(tmp_path):
    file = tmp_path / os.fsdecode(b"\xce\xb8" + b"\xff" * (sys.platform == "linux") + b".yaml")
    file.write_text("{states: [x], domain: {ball: 1}, modes: {m: {dynamics: [-x]}}}")
    command, environment = [sys.executable, "-m", "lyapswitch", "certify", file], {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | environment, capture_output=True, check=True)
    assert done.stdout.startswith(b"\\u03b8: certified")
    assert pd.read_parquet(tmp_path / "results/θ/summary.parquet")["problem"].item() == "θ"


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_has_left_changes_no_status(unbuffered, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    settings = {"cwd": tmp_path, "env": os.environ | {"PYTHONUNBUFFERED": unbuffered}, "stderr": subprocess.PIPE}
    with os.fdopen(writer, "wb") as pipe:
        for line, status in [
            ("certify linear_pair", 0),
            ("export results/linear_pair", 0),
            ("certify jsr_unstable", 1),
        ]:
            done = subprocess.run([sys.executable, "-m", "lyapswitch", *line.split()], stdout=pipe, **settings)
            assert done.returncode == status
            assert b"Broken pipe" not in done.stderr
