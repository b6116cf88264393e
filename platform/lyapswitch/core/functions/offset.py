"""Functions that need not vanish anywhere: barriers and ranking functions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr, Vector, number
from lyapswitch.core.functions.function import Function, describe
from lyapswitch.core.functions.storage import decode, stored_array


@dataclass(eq=False)
class Offset(Function):
    """`constant` + `inner`(y − `centre`). If `centre` has an entry more, `inner` reads the clock as its last state."""

    inner: Function
    centre: np.ndarray
    constant: float
    states: int

    def __post_init__(self) -> None:
        vars(self)["opaque"] = self.inner.opaque

    @property
    def clocked(self) -> bool:
        return len(self.centre) > self.states or self.inner.clocked

    @property
    def vanishes_at_origin(self) -> bool:
        return False

    def _moved(self, inputs: Vector) -> Vector:
        return (
            *(part - number(middle) for part, middle in zip(inputs, self.centre.tolist(), strict=False)),
            inputs[-1],
        )

    def _build(self, inputs: Vector) -> Expr:
        return self.inner.value(self._moved(inputs)) + number(self.constant)

    def _build_rate(self, inputs: Vector, direction: Vector) -> Expr:
        if not self.opaque:
            return super()._build_rate(inputs, direction)
        return self.inner.rate(self._moved(inputs), (*direction[: len(self.centre)], direction[-1]))

    def encode(self) -> dict[str, Any]:
        parts = {"centre": self.centre.tolist(), "constant": float(self.constant)}
        return {"kind": "offset", "inner": self.inner.encode(), **parts}

    @classmethod
    def decode(cls, data: dict[str, Any], n: int) -> Self:
        centre = stored_array(data["centre"], "centre", None)
        if len(centre) not in (n, n + 1) or ((inner := decode(data["inner"], len(centre))).clocked and len(centre) > n):
            raise InputError("'centre' must have a number for each state, and one more if there is a clock")
        return cls(inner, centre, stored_array([data["constant"]], "constant", 1).item(), n)

    def __str__(self) -> str:
        return describe(str(self.inner), len(self.centre) > self.states)
