"""The points of a survey: problems, and a grid over their parameters."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.documents import suggestion
from lyapswitch.core.errors import InputError
from lyapswitch.core.questions.problem import Problem

MAX_POINTS = 100_000
_FORM = "write NAME=LOW:HIGH:COUNT or NAME=A,B,C"


class Point(NamedTuple):
    """`values` are text, so that 0.1 means a tenth."""

    problem: Problem
    values: dict[str, str]

    def varied(self) -> Problem:
        """The problem with its parameters at these values."""
        return self.problem.replace(parameters=self.values) if self.values else self.problem

    def digest(self, settings: Mapping[str, Any]) -> str:
        content = [self.problem.name, self.problem.source, list(self.values.items()), sorted(settings.items())]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def parse_axes(texts: Iterable[str]) -> dict[str, list[str]]:
    """Axes from the command line's `NAME=LOW:HIGH:COUNT` and `NAME=A,B,C`."""
    axes: dict[str, list[str]] = {}
    for text in texts:
        name, _, values = (part.strip() for part in text.partition("="))
        if not name or not values or values.count(":") not in (0, 2):
            raise InputError(f"--vary {text}: {_FORM}")
        if name in axes:
            raise InputError(f"--vary {text}: '{name}' is varied twice; keep one")
        if ":" in values:
            low, high, count = (_number(name, part) for part in values.split(":"))
            if count != int(count) or not 2 <= count <= MAX_POINTS:
                raise InputError(f"--vary {text}: the count must be a whole number from 2 to {MAX_POINTS:,}")
            places = 11 - math.floor(math.log10(max(abs(low), abs(high)) or 1))
            axes[name] = [f"{round(x, places) + 0.0:.12g}" for x in np.linspace(low, high, int(count)).tolist()]
        else:
            axes[name] = values.split(",")
    return axes


def points(problems: Sequence[Problem], axes: Mapping[str, Iterable[float | str]]) -> list[Point]:
    """Each problem at each combination of values. A value given twice counts once."""
    values = {name: _distinct(name, axis) for name, axis in axes.items()}
    if not 1 <= (count := len(problems) * math.prod(map(len, values.values()))) <= MAX_POINTS:
        raise InputError(f"a survey has from 1 to {MAX_POINTS:,} points, and this has {count:,}")
    for problem, name in itertools.product(problems, values):
        if name not in (known := problem.source.get("parameters") or {}):
            hint = suggestion(name, known) if known else "name its constants under `parameters`"
            raise InputError(f"{problem.name}: has no parameter '{name}' to vary; {hint}")
    grid = [dict(zip(values, choice, strict=True)) for choice in itertools.product(*values.values())]
    return [Point(problem, choice) for problem in problems for choice in grid]


def _distinct(name: str, axis: Iterable[float | str]) -> list[str]:
    if isinstance(axis, str | bytes) or not isinstance(axis, Iterable):
        raise InputError(f"vary: the values of '{name}' must be a list, not {axis!r}")
    return list({_number(name, value): str(value).strip() for value in axis}.values())


def _number(name: str, text: float | str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except TypeError, ValueError:
        pass
    raise InputError(f"the values of '{name}' must be finite numbers, not '{text}'; {_FORM}")
