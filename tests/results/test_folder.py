import pytest

from lyapswitch.core.errors import InputError
from lyapswitch.results.folder import Folder, warn_if_temporary


@pytest.mark.parametrize("as_uri", [False, True])
def test_files_are_written_listed_moved_and_removed(tmp_path, monkeypatch, as_uri):
    monkeypatch.chdir(tmp_path)
    folder = Folder((tmp_path / "my results").as_uri() if as_uri else "my results")
    assert folder.names() == []
    assert not folder.exists()
    folder.write_bytes("a/b.gz", b"one")
    folder.write_bytes("a/b.gz", b"two")
    assert (tmp_path / "my results/a/b.gz").read_bytes() == (folder / "a").read_bytes("b.gz") == b"two"
    folder.move("a/b.gz", "c/d")
    assert (folder / "c").names() == ["d"]
    folder.remove("c")
    folder.remove("never there")
    assert folder.names() == ["a"]


def test_a_failed_write_keeps_the_old_content(tmp_path):
    folder = Folder(tmp_path)
    folder.write_bytes("file", b"old")
    with pytest.raises(TypeError):
        folder.write_bytes("file", object())
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_an_unknown_scheme_is_bad_input():
    with pytest.raises(InputError, match="nonsense://x"):
        Folder("nonsense://x")


def test_only_a_jobs_working_folder_draws_the_warning(tmp_path, monkeypatch, capsys):
    working = tmp_path / "session_1/runtime_resources/working_dir_files/_ray_pkg_0"
    working.mkdir(parents=True)
    monkeypatch.chdir(working)
    assert not warn_if_temporary(Folder(tmp_path / "kept"))
    assert capsys.readouterr().err == ""
    assert warn_if_temporary(Folder("out"))
    assert "LOST" in capsys.readouterr().err


def test_a_store_that_cannot_move_files(tmp_path):
    from pyarrow import ArrowNotImplementedError, fs

    class FlatAzure:
        type_name, local = "abfs", fs.LocalFileSystem()

        def __getattr__(self, name):
            return getattr(self.local, name)

        def move(self, source, target):
            raise ArrowNotImplementedError("no hierarchical namespace")

        def open_output_stream(self, path, compression):
            self.local.create_dir(path.rpartition("/")[0])
            return self.local.open_output_stream(path, compression)

        def copy_file(self, source, target):
            self.local.create_dir(target.rpartition("/")[0])
            self.local.copy_file(source, target)

    folder = Folder(tmp_path)
    folder.filesystem = FlatAzure()
    folder.write_bytes("a", b"old")
    earlier = folder.replace(["a"], {"a": b"new"})
    assert (folder.read_bytes("a"), earlier.read_bytes("a")) == (b"new", b"old")
    assert sorted(folder.times()) == ["a", "earlier"]
