"""Writing single files, named by a path or a URI."""

import os
import re
import uuid
from contextlib import suppress
from pathlib import Path

from lyapswitch.core.errors import InputError
from lyapswitch.results.folder import Folder
from lyapswitch.results.reading import local_path, read_bytes

_DESCRIPTOR = re.compile(r"/dev/std(in|out|err)|/(dev|proc/\w+)/fd/\d+")
_RESULT = re.compile(rb'\APAR1|"format"\s*:\s*"lyapswitch ')
LARGEST_RESULT = 64_000_000


def _stream(path: str | os.PathLike[str]) -> Path | None:
    """The pipe, device or open descriptor that `path` names, if it does. It is used in place, and never replaced."""
    local = local_path(path)
    if local and (_DESCRIPTOR.fullmatch(str(local)) or (local.exists() and not (local.is_file() or local.is_dir()))):
        return local
    return None


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file whole or not at all, or write into a pipe or a device."""
    if stream := _stream(path):
        with stream.open("ab") as sink:
            sink.write(content)
        return
    file = Folder(local_path(path) or path)
    if file.is_folder():
        raise InputError(f"{path}: is a folder; name a file in it")
    file.write_bytes("", content)


def is_result(path: str | os.PathLike[str]) -> bool:
    """Whether the file is a Parquet table or one of lyapswitch's JSON documents, by whatever name it is reached."""
    local = local_path(path)
    if local is None or local.is_file():
        with suppress(OSError):
            return bool(_RESULT.search(read_bytes(path, LARGEST_RESULT)))
    return False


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
