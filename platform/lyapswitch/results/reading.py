"""Reading a certificate or a witness from a path or a URI. A local one needs no pyarrow."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lyapswitch.core.documents import user_path
from lyapswitch.core.errors import InputError
from lyapswitch.core.versions import Migrations, parse_stored

if TYPE_CHECKING:
    from lyapswitch.results.folder import Folder

SUMMARY_FILE = "summary.parquet"


def _remote(uri: str | os.PathLike[str]) -> Folder:
    from lyapswitch.results.folder import Folder

    return Folder(uri)


def local_path(path: str | os.PathLike[str]) -> Path | None:
    """The path on this machine that a path or a URI names, with its links not yet followed."""
    if "://" not in str(path):
        return user_path(path).absolute()
    return Path(place.path) if (place := _remote(path)).is_local else None


def _inside(path: str | os.PathLike[str], name: str) -> str | None:
    """The file of that name, if `path` is a folder that holds one."""
    file = (local_path(path) or _remote(path)) / name
    return str(file) if file.exists() else None


def read_bytes(path: str | os.PathLike[str], most_bytes: int) -> bytes:
    if local := local_path(path):
        with local.open("rb") as source:
            return source.read(most_bytes)
    file = _remote(path)
    with file.filesystem.open_input_file(file.path) as source:
        return source.read(min(most_bytes, source.size()))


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
        content = read_bytes(file, most_bytes + 1)
    except OSError:
        raise InputError(f"{path}: no such file, or it cannot be read") from None
    if len(content) > most_bytes:
        raise InputError(f"{path}: is larger than the limit of {most_bytes:,} bytes")
    return parse_stored(content, kind, version, migrations or {}, path)
