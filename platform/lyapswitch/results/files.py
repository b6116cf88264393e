"""Single files, named by a path or a URI. Reading a local one does not load pyarrow."""

import json
import os
import re
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from lyapswitch.core.documents import user_path
from lyapswitch.core.errors import InputError
from lyapswitch.core.versions import Migrations, migrate
from lyapswitch.results.folder import Folder

_DESCRIPTOR = re.compile(r"/dev/std(in|out|err)|/(dev|proc/\w+)/fd/\d+")
_RESULT = re.compile(rb'\APAR1|"format"\s*:\s*"lyapswitch ')
SUMMARY_FILE = "summary.parquet"
LARGEST_RESULT = 64_000_000


def _local(path: str | os.PathLike[str]) -> Path | None:
    """The path on this machine that a path or a URI names, with its links not yet followed."""
    if "://" not in str(path):
        return user_path(path).absolute()
    return Path(place.path) if (place := Folder(path)).is_local else None


def _stream(path: str | os.PathLike[str]) -> Path | None:
    """The pipe, device or open descriptor that `path` names, if it does. It is used in place, and never replaced."""
    local = _local(path)
    if local and (_DESCRIPTOR.fullmatch(str(local)) or (local.exists() and not (local.is_file() or local.is_dir()))):
        return local
    return None


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write a file whole or not at all, or write into a pipe or a device."""
    if stream := _stream(path):
        with stream.open("ab") as sink:
            sink.write(text.encode())
        return
    file = Folder(_local(path) or path)
    if file.is_folder():
        raise InputError(f"{path}: is a folder; name a file in it")
    file.write_bytes("", text.encode())


def is_result(path: str | os.PathLike[str]) -> bool:
    """Whether the file is a Parquet table or one of lyapswitch's JSON documents, by whatever name it is reached."""
    local = _local(path)
    if local is None or local.is_file():
        with suppress(OSError):
            return bool(_RESULT.search(_read(path, LARGEST_RESULT)))
    return False


def _inside(path: str | os.PathLike[str], name: str) -> str | None:
    """The file of that name, if `path` is a folder that holds one."""
    if local := _local(path):
        return str(local / name) if (local / name).exists() else None
    return str(file) if (file := Folder(path) / name).exists() else None


def _read(path: str | os.PathLike[str], most_bytes: int) -> bytes:
    if local := _local(path):
        with local.open("rb") as source:
            return source.read(most_bytes)
    file = Folder(path)
    with file.filesystem.open_input_file(file.path) as source:
        return source.read(min(most_bytes, source.size()))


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


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return result


def read_json(
    path: str | os.PathLike[str],
    kind: str,
    version: int,
    most_bytes: int,
    migrations: Migrations[dict[str, Any]] | None = None,
) -> dict[str, Any]:
    """The object in a file whose `format` is "lyapswitch <kind>", brought up to `version` by `migrations`.

    The path may be that of the results folder. Raises `InputError` for any other file, or one of a newer version.
    """
    file = _inside(path, f"{kind}.json") or path
    if file is path and _inside(path, SUMMARY_FILE):
        raise InputError(f"{path}: holds no {kind}.json; see the verdict in its {SUMMARY_FILE}")
    try:
        content = _read(file, most_bytes + 1)
    except OSError:
        raise InputError(f"{path}: no such file, or it cannot be read") from None
    if len(content) > most_bytes:
        raise InputError(f"{path}: is larger than the limit of {most_bytes:,} bytes")
    try:
        data = json.loads(content, object_pairs_hook=_unique)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a {kind}, as it is not JSON: {error}") from None
    if not isinstance(data, dict) or data.get("format") != f"lyapswitch {kind}":
        raise InputError(f"{path}: is not a {kind}; `lyapswitch certify` writes one, as {kind}.json")
    return migrate(data, data.get("format_version"), version, migrations or {}, path) | {"format_version": version}
