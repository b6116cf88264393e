"""No way of saving a result loses one."""

import errno
import itertools
import json
import os
import re
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import lyapswitch as ls
from lyapswitch.cli import main
from lyapswitch.reporting import output
from lyapswitch.reporting.pictures import figure
from lyapswitch.results.folder import Folder

TINY = "{states: [x], domain: {ball: 1}, modes: {m: {dynamics: [-x]}}}"
posix = pytest.mark.skipif(os.name != "posix", reason="needs named pipes and /dev")


@pytest.fixture(scope="module")
def results():
    return [ls.certify(ls.load(name), workers=0) for name in ("linear_pair", "jsr_unstable")]


@pytest.fixture(autouse=True)
def quick(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(ls.Result, "plot", lambda result: result.verdict)
    monkeypatch.setattr(figure, "png", str.encode)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))


@pytest.fixture
def saved(results, tmp_path):
    output.save(results[0], Folder(tmp_path / "my run"))
    return tmp_path / "my run"


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def verdict(folder):
    """The summary's, with which the other files must agree."""
    found = pd.read_parquet(folder / "summary.parquet")["verdict"].item()
    evidence = [path.name for path in folder.glob("*.json")]
    assert evidence == ["certificate.json" if found == "certified" else "witness.json"]
    assert (folder / "picture.png").read_text() == found
    return found


def test_runs_that_save_at_once_each_keep_a_whole_result(results, tmp_path):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda result: output.save(result, Folder(tmp_path)), results * 4))
    verdicts = map(verdict, [tmp_path, *(tmp_path / "earlier").iterdir()])
    assert sorted(verdicts) == ["certified"] * 4 + ["refuted"] * 4


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("step", ["_put", "move"])
def test_a_failure_at_any_step_leaves_the_earlier_result_in_place(results, saved, monkeypatch, step, error):
    before, real = snapshot(saved), getattr(Folder, step)
    for fatal in itertools.count():
        calls = itertools.count()

        def failing(folder, *arguments, calls=calls, fatal=fatal):
            if (saved / "summary.parquet").exists():  # so it would be after a kill here
                verdict(saved)
            if next(calls) == fatal:
                raise error
            real(folder, *arguments)

        monkeypatch.setattr(Folder, step, failing)
        try:
            output.save(results[1], Folder(saved))
            break
        except type(error) as raised:
            assert snapshot(saved) == before
            if isinstance(raised, OSError):
                assert ls.Witness.load(re.search("The result is in (.*)", str(raised))[1]).replay()
    assert fatal >= 5
    assert verdict(saved) == "refuted"


def test_with_no_room_anywhere_the_certificate_is_printed(tmp_path, monkeypatch, capsys):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "_put", full)
        assert main(["certify", "linear_pair", "--out", str(tmp_path / "out")]) == 2
    said = capsys.readouterr().err
    assert "No space left" in said
    (tmp_path / "copied.json").write_text(said[said.index("{") : said.rindex("}") + 1])
    assert main(["check", str(tmp_path / "copied.json")]) == 0


def test_a_picture_that_fails_costs_no_certificate(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(figure, "png", lambda picture: 1 / 0)
    assert main(["certify", "linear_pair", "--out", str(tmp_path)]) == 0
    assert "no picture" in capsys.readouterr().err
    assert main(["check", str(tmp_path)]) == 0


@pytest.mark.parametrize("name", ["...yaml", "..yaml", ".\x01..yaml", ".. .yaml", "..\\up.yaml", "~.yaml"])
def test_any_file_name_gets_a_folder_of_its_own_in_results(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(TINY)
    assert main(["certify", name]) == 0
    (certificate,) = tmp_path.rglob("certificate.json")
    assert certificate.parent.parent == tmp_path / "results"


def test_export_destroys_no_result_by_any_name(saved, tmp_path, capsys):
    before, certificate = snapshot(saved), saved / "certificate.json"
    (tmp_path / "link").symlink_to(certificate)
    for out in [certificate, certificate.as_uri(), tmp_path / "link", saved / "summary.parquet", saved]:
        assert main(["export", str(saved), "--out", str(out)]) == 2
        assert str(out) in capsys.readouterr().err
    assert snapshot(saved) == before


@posix
def test_export_replaces_an_earlier_export_and_keeps_it_private(saved):
    (saved / "proof.smt2").touch(0o600)
    for _ in range(2):
        assert main(["export", str(saved), "--out", str(saved / "proof.smt2")]) == 0
    assert stat.S_IMODE((saved / "proof.smt2").stat().st_mode) == 0o600


@posix
def test_a_pipe_is_written_into_and_read_from(saved, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with subprocess.Popen(["cat", pipe], stdout=subprocess.PIPE) as reader, ThreadPoolExecutor(1) as thread:
        text = thread.submit(reader.stdout.read)
        try:
            assert main(["export", str(saved), "--out", str(pipe)]) == 0
            assert b"(check-sat)" in text.result(60)
        finally:
            reader.kill()
    assert pipe.is_fifo()
    with subprocess.Popen(["cp", saved / "certificate.json", pipe]):
        assert main(["check", str(pipe)]) == 0


@posix
def test_an_open_descriptor_is_added_to(saved, tmp_path):
    with (tmp_path / "log").open("a") as log:
        print("mine", file=log, flush=True)
        assert main(["export", str(saved), "--out", f"/dev/fd/{log.fileno()}"]) == 0
    assert re.match(r"mine\n.*\(check-sat\)", (tmp_path / "log").read_text(), re.S)


def test_check_reads_a_uri_with_escapes(saved, results):
    results[0].certificate.save((saved / "100% sure.json").as_uri())
    assert json.loads((saved / "100% sure.json").read_text())["name"] == "linear_pair"
    for uri in [saved.as_uri(), saved.as_uri() + "/", (saved / "100% sure.json").as_uri()]:
        assert main(["check", uri]) == 0


def test_checking_a_local_folder_does_not_load_pyarrow(saved):
    code = "import sys; from lyapswitch.cli import main; sys.exit(main(sys.argv[1:]) or 'pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, "check", saved]).returncode == 0
