"""Single files, named by a path or a URI."""

import os
import posixpath
import uuid
from pathlib import Path

from lyapswitch.errors import InputError
from lyapswitch.results.folder import Folder


def locate(path: str | os.PathLike[str]) -> tuple[Folder, str]:
    """The folder that holds the file, and its name there."""
    if "://" not in str(path):
        whole = Path(path).expanduser().resolve()
        return Folder(whole.parent), whole.name
    base, mark, options = str(path).partition("?")
    parent, name = posixpath.split(base.rstrip("/"))
    return Folder(parent + mark + options), name


def size(folder: Folder, name: str) -> int:
    """In bytes; 0 if there is no such file."""
    return folder.filesystem.get_file_info((folder / name).path).size or 0


def require_writable(folder: Folder) -> None:
    """Refuse now, not after the work is done. A local folder is not created by this."""
    if folder.is_local:
        nearest = next(path for path in (Path(folder.path), *Path(folder.path).parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"{folder}: cannot hold the results, as {nearest} is not a folder that can be written to")
        return
    probe = f".{uuid.uuid4().hex}.tmp"
    try:
        folder.write_bytes(probe, b"")
        folder.remove(probe)
    except OSError as error:
        raise InputError(f"{folder}: cannot hold the results: {error}") from None
