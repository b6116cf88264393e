"""Where the package plugs in its importers, which turn the files and Python objects in a problem into plain text.

They see only what a user loads or passes. A certificate's or a witness's problem is read as it stands, so checking one
opens no other file and rests on no importer.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

IMPORTERS: list[Callable[[Any, Path], Any]] = []


def embedded(document: Any, folder: Path = Path()) -> Any:
    """The document with all that it refers to written into it. Files are named relative to `folder`."""
    for importer in IMPORTERS:
        document = importer(document, folder)
    return document
