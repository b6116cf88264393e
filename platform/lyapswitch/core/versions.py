"""Reading what was stored, and bringing it up to today's format if an earlier release wrote it."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from lyapswitch.core.errors import InputError

type Migrations[Content] = Mapping[int, Callable[[Content], Content]]
"""For each earlier version, the function that turns content of that version into content of the next."""


def migrate[Content](
    content: Content, found: object, version: int, migrations: Migrations[Content], source: object
) -> Content:
    """Bring `content` from the version `found` in its file to `version`.

    Raises:
        InputError: naming `source`, if `found` is newer or is no version, or the content is not of that version.
    """
    if type(found) is not int or found < 1:
        raise InputError(f"{source}: its format version must be a whole number from 1, not {found!r:.40}")
    if found > version:
        raise InputError(
            f"{source}: has format version {found}, and this release reads version {version} at most; "
            "a newer lyapswitch wrote it, so upgrade to open it"
        )
    for step in [migrations[earlier] for earlier in range(found, version)]:
        try:
            content = step(content)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{source}: is not valid at its format version, {found}: {error}") from None
    return content


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return result


def parse_stored(
    content: bytes, kind: str, version: int, migrations: Migrations[dict[str, Any]], source: object
) -> dict[str, Any]:
    """The JSON object whose `format` is "lyapswitch <kind>", at `version`. Raises InputError for anything else.

    A key that is given twice is refused, since a person and the checker could read different values of it.
    """
    try:
        data = json.loads(content, object_pairs_hook=_unique)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: is not a {kind}, as it is not JSON: {error}") from None
    if not isinstance(data, dict) or data.get("format") != f"lyapswitch {kind}":
        raise InputError(f"{source}: is not a {kind}; `lyapswitch certify` writes one, as {kind}.json")
    return migrate(data, data.get("format_version"), version, migrations, source) | {"format_version": version}
