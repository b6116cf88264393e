"""A switching law as a function of the states."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.questions.switching.levels import LevelLaw
from lyapswitch.core.questions.switching.question import Law
from lyapswitch.core.questions.switching.table import TableLaw
from lyapswitch.exporters.functions import Exportable
from lyapswitch.exporters.program import Library


@dataclass(frozen=True)
class _Least:
    """The mode of the least score."""

    modes: np.ndarray

    def __call__(self, library: Library, scores: Any) -> Any:
        return library.lookup(library.argmin(scores), self.modes)


@dataclass(frozen=True)
class _Entry:
    """The mode in a table that has a border of −1, from the states measured in cells."""

    table: np.ndarray

    def __call__(self, library: Library, places: Any) -> Any:
        last = np.array(self.table.shape) - 1.0
        strides = np.array([self.table.strides]) / self.table.itemsize
        index = library.clip(library.floor(places), 0 * last, last)
        return library.lookup(library.linear(index, strides, np.zeros(1)), self.table.ravel())


class SwitchingLaw(Exportable):
    """From rows of states to the number of the mode to take, counted from 0 in `modes`. −1 means: keep the mode."""

    name = "law"

    def __init__(self, law: Law, timing: str) -> None:
        system = law.question.system
        self.modes = tuple(system.modes)
        legend = ", ".join(f"{k} for '{mode}'" for k, mode in enumerate(self.modes))
        description = f"The mode to take: {legend}, or -1 to keep the present one. {timing}"
        if isinstance(law, LevelLaw):
            scores, modes = zip(*law.scores, strict=True)
            super().__init__(
                system, scores, description, _Least(np.array(list(map(self.modes.index, modes)), np.int32))
            )
            return
        assert isinstance(law, TableLaw)
        sides = zip(system.y, map(Fraction, law.grid.low), map(Fraction, law.grid.high), law.grid.counts, strict=True)
        places = [(y - low) * count / (high - low) + 1 for y, low, high, count in sides]
        table = np.pad(law.choices.astype(np.int8 if len(self.modes) < 128 else np.int16) - 1, 1, constant_values=-1)
        super().__init__(system, places, description, _Entry(np.ascontiguousarray(table)))

    def __call__(self, x: Any) -> np.ndarray:
        if not np.isfinite(self.system.deviations(x)).all():
            raise InputError("the states must be finite numbers")
        return super().__call__(x)

    def _symbolic(self, roots: list[Any]) -> Any:
        import sympy

        if not isinstance(self._finish, _Least):
            raise InputError("this law is a table, which has no formula; export it to C, ONNX or torch")
        later = [[sympy.Le(score, other, evaluate=False) for other in roots[k + 1 :]] for k, score in enumerate(roots)]
        cases = zip(self._finish.modes.tolist(), later, strict=True)
        return sympy.Piecewise(
            *((mode, sympy.And(*tests, evaluate=False) if tests else True) for mode, tests in cases), evaluate=False
        )
