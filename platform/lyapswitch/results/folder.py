"""A folder of results, on the local disk or behind any URI that pyarrow knows."""

from __future__ import annotations

import copy
import os
import posixpath
import sys
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from lyapswitch.errors import InputError

OBJECT_STORES = ("s3", "gcs", "abfs")


class Folder:
    """`Folder("my results")` or `Folder("s3://bucket/run")`. Names may hold `/`. Nothing is created until a write."""

    def __init__(self, location: str | os.PathLike[str] | Folder) -> None:
        self._location = str(location)
        if not self._location:
            raise InputError("the results folder's name is empty")
        if isinstance(location, Folder):
            self.filesystem: fs.FileSystem = location.filesystem
            self.path: str = location.path
        elif "://" in self._location:
            try:
                self.filesystem, self.path = fs.FileSystem.from_uri(self._location)
            except (pa.ArrowException, OSError) as error:
                raise InputError(f"{location}: cannot be opened: {error}") from None
        else:
            self.filesystem, self.path = fs.LocalFileSystem(), Path(location).expanduser().resolve().as_posix()

    def __str__(self) -> str:
        return self._location

    def __repr__(self) -> str:
        return f"Folder({self._location!r})"

    def __truediv__(self, name: str) -> Folder:
        child = copy.copy(self)
        base, mark, options = self._location.partition("?") if "://" in self._location else (self._location, "", "")
        child.path, child._location = self._at(name), posixpath.join(base, name) + mark + options
        return child

    @property
    def is_local(self) -> bool:
        return self.filesystem.type_name == "local"

    def exists(self, name: str = "") -> bool:
        return self.filesystem.get_file_info(self._at(name)).type != fs.FileType.NotFound

    def names(self) -> list[str]:
        """What the folder holds, sorted, without hidden files. A folder that does not exist holds nothing."""
        entries = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(entry.base_name for entry in entries if not entry.base_name.startswith("."))

    def read_bytes(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(self._at(name), compression=None) as stream:
            return stream.read()

    def write_bytes(self, name: str, data: bytes) -> None:
        """Whoever reads the file, even after this process is killed, finds the old content or the new."""
        target = self._at(name)
        if self.filesystem.type_name in OBJECT_STORES:  # an object appears whole, and needs no parent
            self._put(target, data)
            return
        parent = posixpath.dirname(target)
        self.filesystem.create_dir(parent)
        draft = posixpath.join(parent, f".{uuid.uuid4().hex}.tmp")
        try:
            self._put(draft, data)
            self.filesystem.move(draft, target)
        except BaseException:
            self._delete(draft)
            raise

    def move(self, name: str, new: str) -> None:
        """Rename a file, replacing any of the new name."""
        if self.filesystem.type_name not in OBJECT_STORES:
            self.filesystem.create_dir(posixpath.dirname(self._at(new)))
        self.filesystem.move(self._at(name), self._at(new))

    def set_aside(self, *names: str) -> Folder | None:
        """Move those of the files that exist, in order, to a new folder under `earlier`, and return it."""
        earlier, present = f"earlier/{datetime.now(UTC):%Y%m%d-%H%M%S-%f}", list(filter(self.exists, names))
        for name in present:
            self.move(name, f"{earlier}/{name}")
        return self / earlier if present else None

    def remove(self, name: str) -> None:
        """Delete a file, or a subfolder and all in it, if it is there."""
        if not name:
            raise ValueError("name what to remove")
        self._delete(self._at(name))

    def _at(self, name: str) -> str:
        return posixpath.join(self.path, name) if name else self.path

    def _put(self, path: str, data: bytes) -> None:
        with self.filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(data)

    def _delete(self, path: str) -> None:
        kind = self.filesystem.get_file_info(path).type
        if kind == fs.FileType.Directory:
            self.filesystem.delete_dir(path)
        elif kind == fs.FileType.File:
            self.filesystem.delete_file(path)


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
