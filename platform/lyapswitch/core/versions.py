"""Bringing what an earlier release stored up to today's format."""

from collections.abc import Callable, Mapping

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
