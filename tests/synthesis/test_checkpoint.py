import json
import runpy
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.cli import main
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import Op, affine, apply, variable
from lyapswitch.core.proof.coverage import Query, Search
from lyapswitch.core.proof.prover import UNLIMITED
from lyapswitch.distributed import memory
from lyapswitch.distributed.dispatch import Dispatcher
from lyapswitch.distributed.portable import digest, pack, unpack
from lyapswitch.synthesis import checkpoint as module
from lyapswitch.synthesis.checkpoint import Checkpoint

SHARED = runpy.run_path(str(Path(__file__).parents[1] / "long_searches.py"))
ripple, slow_problem = SHARED["ripple"], SHARED["slow_problem"]

RUN = {"problem": "p", "seed": 0}
DOOMED = """
import os, signal, sys
from lyapswitch.synthesis import checkpoint
from lyapswitch.cli import main
from lyapswitch.results.folder import Folder
checkpoint.EVERY = checkpoint.THRIFT = 0
write = Folder.write_bytes
def write_and_die(folder, name, data):
    write(folder, name, data)
    if b'"closed"' in data:
        os.kill(os.getpid(), signal.SIGKILL)
Folder.write_bytes = write_and_die
main(sys.argv[1:])
"""


def halfway(folder, query):
    checkpoint, search = Checkpoint(folder, RUN, every=0), Search(query, seconds=1.0)
    checkpoint.save({"weights": np.array([0.1, 1e-300])})
    Dispatcher(workers=0, memory=checkpoint.searches).advance(search, 3000)
    checkpoint.flush()
    assert search.open and search.closed
    return search, folder / checkpoint.name


def resumed(folder, query, verifier="native"):
    checkpoint, search = Checkpoint(folder, RUN), Search(query)
    checkpoint.load()
    checkpoint.searches.restore(search, verifier)
    return search


def test_a_short_run_writes_nothing(tmp_path):
    checkpoint = Checkpoint(tmp_path / "out", RUN, every=1e6)
    assert ls.certify(ls.load("pendulum"), checkpoint=checkpoint, workers=0).verdict == "certified"
    checkpoint.flush()
    assert not (tmp_path / "out").exists()


def test_a_search_and_a_state_come_back_exactly(tmp_path):
    before, path = halfway(tmp_path, ripple(3e-3))
    after = resumed(tmp_path, ripple(3e-3))
    assert (after.closed, after.seen) == (before.closed, before.seen)
    assert np.array_equal(after.pending, before.pending)
    Dispatcher(workers=0).advance(after, UNLIMITED)
    assert after.proved
    checkpoint = Checkpoint(tmp_path, RUN)
    assert checkpoint.load() == {"weights": [0.1, 1e-300]}
    checkpoint.clear()
    assert not path.exists()


def test_another_runs_checkpoint_is_neither_used_nor_touched(tmp_path):
    _, path = halfway(tmp_path, ripple(3e-3))
    content, other = path.read_bytes(), Checkpoint(tmp_path, RUN | {"seed": 1}, every=0)
    assert other.load() is None
    other.save({})
    other.clear()
    assert path.read_bytes() == content
    path.rename(tmp_path / other.name)
    assert other.load() is None
    assert [kept.read_bytes() for kept in tmp_path.iterdir()] == [content]


def test_a_search_is_not_taken_up_for_another_query_verifier_or_code(tmp_path, monkeypatch):
    halfway(tmp_path, ripple(3e-3))
    assert not resumed(tmp_path, ripple(3e-3, needle=True)).closed
    assert not resumed(tmp_path, ripple(3e-3), "dreal").closed
    monkeypatch.setattr(memory, "code_digest", lambda: "another")
    assert not resumed(tmp_path, ripple(3e-3)).closed


def test_damage_anywhere_is_noticed_and_the_file_kept(tmp_path, capsys):
    _, path = halfway(tmp_path, ripple(3e-3))
    good = path.read_bytes()
    flips = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(0, len(good), len(good) // 60)]
    for count, damaged in enumerate([b"", b"[]", b"7", good[:-9], *flips], 1):
        path.write_bytes(damaged)
        assert not resumed(tmp_path, ripple(3e-3)).closed
        assert len(list(tmp_path.glob("*.damaged"))) == count
    assert "is damaged" in capsys.readouterr().err


@pytest.mark.parametrize("fault", ["a box short", "too much closed", "outside", "nan", "depth"])
def test_a_search_whose_account_is_wrong_is_not_taken_up(tmp_path, fault):
    search, _ = halfway(tmp_path, ripple(3e-3))
    if fault == "a box short":
        search.pending = search.pending[1:]
    elif fault == "too much closed":
        search.closed = search.whole
    else:
        column, value = {"outside": (0, -2), "nan": (1, np.nan), "depth": (-2, -1)}[fault]
        search.pending[0, column] = value
    Checkpoint(tmp_path, RUN, every=0).searches.note(search, "native")
    assert not resumed(tmp_path, ripple(3e-3)).closed


def test_the_digest_sees_every_part_of_a_query_and_survives_transport():
    def query(weight=0.5, op=Op.TANH, constant=1, relation="<=", high=1.0, polar=False, axes=None):
        neuron = apply(op, affine(np.array([weight, 1.0]), [variable(0), variable(1)]))
        return Query(neuron - constant, (Atom(neuron, relation),), np.array([[[0.0, 0.0], [1.0, high]]]), polar, axes)

    changes = {"weight": np.nextafter(0.5, 1), "op": Op.SECH2, "constant": 1 + Fraction(1, 10**30), "relation": "=="}
    changes |= {"high": np.nextafter(1, 2), "polar": True, "axes": np.eye(2)}
    assert len({digest(query()), *(digest(query(**{key: value})) for key, value in changes.items())}) == 8
    assert digest(query(**changes)) == digest(unpack(pack(query(**changes))))
    # A new field must join both.
    assert list(Query.__dataclass_fields__) == ["quantity", "atoms", "boxes", "polar", "axes"]


def test_a_folder_that_cannot_be_written_does_not_stop_the_run(tmp_path, capsys):
    (tmp_path / "file").write_text("")
    Checkpoint(tmp_path / "file", RUN, every=0).save({})
    assert "the run goes on" in capsys.readouterr().err


def test_the_same_command_carries_on_after_the_driver_is_killed(tmp_path, monkeypatch, capsys):
    command = ["certify", slow_problem(tmp_path, 1e-5), "--workers", "0", "--out", str(tmp_path / "out")]
    assert subprocess.run([sys.executable, "-c", DOOMED, *command]).returncode == -9
    (path,) = (tmp_path / "out").iterdir()
    saved, decode, taken = json.loads(path.read_text())["searches"], memory._decode, []
    monkeypatch.setattr(memory, "_decode", lambda *arguments: taken.append(decode(*arguments)) or taken[-1])
    assert main(command) == 0
    assert [seen for _, _, seen in taken] == [entry["seen"] for entry in saved.values()]
    assert "carrying on from" in capsys.readouterr().err
    assert not path.exists()


def test_a_checkpoint_outlives_a_change_of_format_and_a_newer_one_is_left_alone(tmp_path, monkeypatch):
    Checkpoint(tmp_path, RUN, every=0).save({"old": 1})
    with monkeypatch.context() as patch:
        patch.setattr(module, "MIGRATIONS", {module.VERSION: lambda old: old | {"state": {"new": old["state"]["old"]}}})
        patch.setattr(module, "VERSION", module.VERSION + 1)
        later = Checkpoint(tmp_path, RUN, every=0)
        assert later.load() == {"new": 1}
        later.save({"new": 2})
    with pytest.raises(ls.InputError, match="newer lyapswitch"):
        Checkpoint(tmp_path, RUN).load()
    assert [path.name for path in tmp_path.iterdir()] == [later.name]
