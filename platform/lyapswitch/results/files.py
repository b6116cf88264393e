"""Single files, named by a path or a URI."""

import json
import os
import posixpath
import uuid
from pathlib import Path
from typing import Any

from lyapswitch.errors import InputError
from lyapswitch.results.certification import SUMMARY
from lyapswitch.results.folder import Folder
from lyapswitch.results.versions import Migrations, migrate


def _locate(path: str | os.PathLike[str]) -> tuple[Folder, str]:
    """The folder that holds the file, and its name there."""
    if "://" not in str(path):
        whole = Path(path).expanduser().resolve()
        return Folder(whole.parent), whole.name
    base, mark, options = str(path).partition("?")
    parent, name = posixpath.split(base.rstrip("/"))
    return Folder(parent + mark + options), name


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write the file whole or not at all."""
    folder, name = _locate(path)
    folder.write_bytes(name, text.encode())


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
    folder, name = _locate(path)
    if folder.exists(inner := f"{name}/{kind}.json"):
        name = inner
    elif folder.exists(f"{name}/{SUMMARY.file}"):
        raise InputError(f"{path}: holds no {kind}.json; see the verdict in its {SUMMARY.file}")
    if (folder.filesystem.get_file_info((folder / name).path).size or 0) > most_bytes:
        raise InputError(f"{path}: is larger than the limit of {most_bytes:,} bytes")
    try:
        data = json.loads(folder.read_bytes(name), object_pairs_hook=_unique)
    except OSError:
        raise InputError(f"{path}: no such file, or it cannot be read") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not a {kind}, as it is not JSON: {error}") from None
    if not isinstance(data, dict) or data.get("format") != f"lyapswitch {kind}":
        raise InputError(f"{path}: is not a {kind}; `lyapswitch certify` writes one, as {kind}.json")
    return migrate(data, data.get("format_version"), version, migrations or {}, path) | {"format_version": version}
