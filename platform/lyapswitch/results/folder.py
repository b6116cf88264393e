"""A folder of results, on the local disk or behind any URI that pyarrow knows. pyarrow loads with the first one."""

import copy
import os
import posixpath
import re
import shutil
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import quote

from lyapswitch.core.documents import user_path
from lyapswitch.core.errors import InputError

OBJECT_STORES = ("s3", "gcs", "abfs")
WHOLE_OR_NOTHING = ("s3", "gcs")  # where a file is unchanged until its stream closes


class Folder:
    """`Folder("my results")` or `Folder("s3://bucket/run")`. Names may hold `/`. Nothing is created until a write."""

    def __init__(self, location: str | os.PathLike[str] | Folder) -> None:
        from pyarrow import ArrowException, fs

        self._location = str(location)
        self._guard: Callable[[], None] | None = None
        if not self._location:
            raise InputError("the results folder's name is empty")
        if isinstance(location, Folder):
            self.filesystem: fs.FileSystem = location.filesystem
            self.path: str = location.path
            self._guard = location._guard
        elif "://" in self._location:
            try:
                self.filesystem, self.path = fs.FileSystem.from_uri(_with_delayed_open(self._location))
            except (ArrowException, OSError) as error:
                raise InputError(f"{location}: cannot be opened: {error}") from None
        else:
            self.filesystem, self.path = fs.LocalFileSystem(), user_path(location).resolve().as_posix()

    def __str__(self) -> str:
        return self._location

    def __repr__(self) -> str:
        return f"Folder({self._location!r})"

    def __truediv__(self, name: str) -> Folder:
        child = copy.copy(self)
        child.path, child._location = self._at(name), posixpath.join(self._location, name)
        if "://" in self._location:
            base, mark, options = self._location.partition("?")
            child._location = posixpath.join(base, quote(name)) + mark + options
        return child

    def guarded(self, guard: Callable[[], None]) -> Folder:
        """The same folder, which with its subfolders calls `guard` before each change."""
        same = copy.copy(self)
        same._guard = guard
        return same

    @property
    def is_local(self) -> bool:
        return self.filesystem.type_name == "local"

    def exists(self, name: str = "") -> bool:
        return self._kind(self._at(name)) != "NotFound"

    def is_folder(self) -> bool:
        """Whether a folder, not a file or nothing, is at this place."""
        return self._kind(self.path) == "Directory"

    def names(self) -> list[str]:
        """What the folder holds, sorted, without hidden files. A folder that does not exist holds nothing."""
        return sorted(name for name in self.times() if not name.startswith("."))

    def times(self) -> dict[str, float]:
        """All that the folder holds, and when each was last written, in seconds by the file system's clock."""
        from pyarrow.fs import FileSelector

        entries = self.filesystem.get_file_info(FileSelector(self.path, allow_not_found=True))
        return {entry.base_name: (entry.mtime_ns or 0) / 1e9 for entry in entries}

    def read_bytes(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(self._at(name), compression=None) as stream:
            return stream.read()

    def write_bytes(self, name: str, data: bytes) -> None:
        """Whoever reads the file, even after Ctrl-C or a kill, finds the old content or the new."""
        target, content = self._at(name), memoryview(data)
        self._prepare(target)
        if self.filesystem.type_name in WHOLE_OR_NOTHING:
            # An object appears when its stream closes, however little was written. Ctrl-C cannot reach a thread.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(self._put, target, content).result()
            return
        draft = posixpath.join(posixpath.dirname(target), _draft_name())
        try:
            self._put(draft, content)
            if self.is_local:
                with suppress(OSError):  # a private file stays private
                    shutil.copymode(target, draft)
            self._move(draft, target)
        except BaseException:
            self._delete(draft)
            raise

    def touch(self, name: str) -> None:
        """Write an empty file in place."""
        self._prepare(self._at(name))
        self._put(self._at(name), b"")

    def move(self, name: str, new: str) -> None:
        """Rename a file, replacing any of the new name."""
        self._prepare(self._at(new))
        self._move(self._at(name), self._at(new))

    def set_aside(self, *names: str) -> Folder | None:
        """Move those of the files that exist, in order, to a new folder under `earlier`, and return it."""
        return self.replace(names, {})

    def replace(self, old: Iterable[str], new: Mapping[str, bytes]) -> Folder | None:
        """Set the `old` files aside and bring in the `new`, each in order. Returns where the old went, if any exist.

        Nothing moves until all the new files are written, and an error or Ctrl-C undoes the moves. The old files must
        include any that the new would overwrite.
        """
        draft, earlier = _draft_name(), f"earlier/{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
        leaving = [(name, f"{earlier}/{name}") for name in old if self.exists(name)]
        begun = []
        try:
            for name, data in new.items():
                self.write_bytes(f"{draft}/{name}", data)
            for source, target in [*leaving, *((f"{draft}/{name}", name) for name in new)]:
                begun.append((source, target))
                self.move(source, target)
        except BaseException:
            for source, target in reversed(begun):
                if self.exists(target):
                    self.move(target, source)
            self._delete(self._at(earlier))
            raise
        finally:
            if new:
                with suppress(OSError):
                    self._delete(self._at(draft))
        return self / earlier if leaving else None

    def remove(self, name: str) -> None:
        """Delete a file, or a subfolder and all in it, if it is there."""
        if not name:
            raise ValueError("name what to remove")
        if self._guard:
            self._guard()
        self._delete(self._at(name))

    def _at(self, name: str) -> str:
        return posixpath.join(self.path, name) if name else self.path

    def _kind(self, path: str) -> str:
        return self.filesystem.get_file_info(path).type.name

    def _prepare(self, target: str) -> None:
        if self._guard:
            self._guard()
        if self.filesystem.type_name not in OBJECT_STORES:  # an object needs no parent
            self.filesystem.create_dir(posixpath.dirname(target))

    def _put(self, path: str, data: bytes | memoryview) -> None:
        with self.filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(data)

    def _move(self, source: str, target: str) -> None:
        try:
            self.filesystem.move(source, target)
        except NotImplementedError:  # Azure storage without a hierarchical namespace
            self.filesystem.copy_file(source, target)
            self.filesystem.delete_file(source)

    def _delete(self, path: str) -> None:
        kind = self._kind(path)
        with suppress(FileNotFoundError):  # another run was quicker
            if kind == "Directory":
                self.filesystem.delete_dir(path)
            elif kind == "File":
                self.filesystem.delete_file(path)


def _draft_name() -> str:
    return f".{uuid.uuid4().hex}.tmp"


def _with_delayed_open(uri: str) -> str:
    """S3 then takes a small file in one request, and a killed run leaves no unfinished upload."""
    if not uri.startswith("s3://") or "allow_delayed_open=" in uri:
        return uri
    return f"{uri.rstrip('?&')}{'&' if '?' in uri.rstrip('?') else '?'}allow_delayed_open=true"


def folder_name(name: str) -> str:
    """`name` as the name of one subfolder: never a path, nor `.` or `..`."""
    name = re.sub(r"[/\\]", "_", name)
    return name if name.strip(". ") else "_" * max(1, len(name))


def warn_if_temporary(folder: Folder) -> bool:
    """Warn on standard error if `folder` lies in the copy of `--working-dir` that Ray deletes after a job."""
    temporary = folder.is_local and "/runtime_resources/working_dir_files/" in folder.path
    if temporary:
        rule = "!" * 100
        print(
            f"{rule}\nWARNING: '{folder}' is in this Ray job's temporary working folder, which Ray deletes.\n"
            f"The results will be LOST. Give --out an absolute path or a URI such as s3://bucket/run.\n{rule}",
            file=sys.stderr,
            flush=True,
        )
    return temporary
