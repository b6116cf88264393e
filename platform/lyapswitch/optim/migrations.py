"""Reading what earlier releases saved. Each format has a list of steps, and step i turns version i + 1 into i + 2."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.optim.log import as_text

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


def _state_as_json(entry: Saved) -> Saved:
    """Version 2 is one JSON document. Its auto preset takes other steps, to which the old gain does not apply."""
    controller = entry["controller"]
    rows, window = controller["log"]["rows"].cpu().numpy(), np.array(controller["window"], "<f8")
    contents = {
        "preset": entry["preset"],
        "memory": entry["memory"] | ({"gain": 0.0} if entry["preset"] == "auto" else {}),
        "controller": controller | {"log": {"rows": as_text(rows)}, "window": as_text(window)},
    }
    return {"json": json.dumps(contents).encode()}


def _model_with_risk(model: Saved) -> Saved:
    """Every certificate of version 1 is for the worst case."""
    return model | {"certificate": model["certificate"] | {"risk": None}}


STATE = Format("the state of a SwitchedOptimizer", (_state_as_json,))
MODEL = Format("a switched model", (_model_with_risk,))
