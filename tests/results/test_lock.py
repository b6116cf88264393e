import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lyapswitch.core.errors import InputError
from lyapswitch.results import lock
from lyapswitch.results.folder import Folder
from lyapswitch.results.lock import exclusive

HOLDER = """
import sys
from lyapswitch.results import lock
from lyapswitch.results.folder import Folder
with lock.exclusive(Folder(sys.argv[1]), "sweep"):
    print(flush=True)
    input()
"""


def test_runs_take_turns_and_leave_nothing_behind(tmp_path):
    def count(_):
        with exclusive(Folder(tmp_path), "certify", patience=600) as folder:
            before = folder.read_bytes("count")
            time.sleep(0.005)
            folder.write_bytes("count", before + b"1")

    (tmp_path / "count").touch()
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(count, range(18)))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"1" * 18]


def test_a_live_holder_is_named_and_a_killed_one_is_not_waited_for(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match=f"process {holder.pid}"), exclusive(Folder(tmp_path), "sweep", 0):
            pass
        with exclusive(Folder(tmp_path), "survey", 0):
            holder.kill()
    with exclusive(Folder(tmp_path), "sweep", 0):
        assert len(list(tmp_path.iterdir())) == 1


def test_a_holder_on_another_machine_is_known_by_its_renewals(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "RENEWALS", 600)
    with exclusive(Folder(tmp_path), "sweep"):
        monkeypatch.setattr(lock, "_machine", lambda: "another")
        with pytest.raises(InputError, match="on another machine"), exclusive(Folder(tmp_path), "sweep", 0):
            pass


def test_a_silent_holder_loses_the_folder_and_writes_no_more(tmp_path, monkeypatch):
    monkeypatch.setattr(lock._Claim, "keep", lambda claim, done: None)
    with exclusive(Folder(tmp_path), "sweep") as first:
        (claim,) = tmp_path.iterdir()
        os.utime(claim, (0, 0))
        monkeypatch.setattr(lock, "_machine", lambda: "another")
        with exclusive(Folder(tmp_path), "sweep", 0) as second:
            second.write_bytes("steps/file", b"second")
        monkeypatch.setattr(lock, "LEASE", 0)
        with pytest.raises(OSError, match="taken over"):
            (first / "steps").write_bytes("file", b"first")
    assert (tmp_path / "steps/file").read_bytes() == b"second"


def test_only_the_folders_made_for_the_claim_are_removed(tmp_path):
    with exclusive(Folder(tmp_path / "a/b"), "sweep"):
        assert (tmp_path / "a/b").is_dir()
    assert list(tmp_path.iterdir()) == []
