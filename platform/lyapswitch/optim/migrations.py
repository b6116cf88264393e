"""Reading what earlier releases saved. Each format has a list of steps, and step i turns version i + 1 into i + 2."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from lyapswitch.core.errors import InputError

Saved = dict[str, Any]


@dataclass(frozen=True)
class Format:
    """A stored format: its name in messages, and the steps from its first version to today's."""

    name: str
    steps: tuple[Callable[[Saved], Saved], ...] = ()

    @property
    def version(self) -> int:
        """The version that is written."""
        return len(self.steps) + 1

    def upgrade(self, saved: Mapping[str, Any], version: object) -> Saved:
        """`saved`, which was written at `version`, in today's form. The argument is not changed.

        Raises:
            InputError: if the version is missing or newer than this release's, or a step finds the data damaged.
        """
        if not isinstance(version, int) or version < 1:
            raise InputError(f"expected {self.name}, but found no format version")
        if version > self.version:
            raise InputError(
                f"{self.name} has format version {version}, and this release reads up to {self.version}; "
                "upgrade lyapswitch"
            )
        upgraded = dict(saved)
        try:
            for step in self.steps[version - 1 :]:
                upgraded = step(upgraded)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{self.name} is damaged: {error!r}") from None
        return upgraded


STATE = Format("the state of a SwitchedOptimizer")
MODEL = Format("a switched model")
