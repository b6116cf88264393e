"""The law that takes, at every instant, the mode along which a quadratic falls fastest. It may slide."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ZERO, Expr, Vector, affine, combine, dot, substitute, total
from lyapswitch.core.functions.storage import stored_array
from lyapswitch.core.model.sets import ClosedSet, edge
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.switching.levels import Demand, Kind, LevelLaw, square
from lyapswitch.core.questions.switching.question import SwitchingDesign


def nominal_fields(system: System) -> list[Vector]:
    """Each mode's field, with every parameter in the middle of its range."""
    middle = {system.n + k: (low + high) / 2 for k, (low, high) in enumerate(system.ranges.values())}
    return [tuple(substitute(mode.field, middle)) for mode in system.modes.values()]


@dataclass(frozen=True, eq=False)
class SteepestLaw(LevelLaw):
    """V = |factor · y|². The least of the modes' rates is at most any average of them.

    Here that gives mode j the share duties[j] + gains[j] · y, but for the greatest, which takes what is left of 1.
    If `touching`, the region may touch the edge of the domain wherever the law turns the state back.
    """

    kind = "steepest"
    factor: np.ndarray
    duties: tuple[Fraction, ...]
    gains: np.ndarray
    touching: bool = False

    def __post_init__(self) -> None:
        if self.question.least_hold is not ZERO or self.hold is not ZERO:
            raise InputError("this law may slide, so it needs continuous time and no dwell time")
        if min(self.duties) < 0 or sum(self.duties) != 1 or len(self.duties) != len(self.question.system.modes):
            raise InputError("'duties' must be a fraction for each mode, none negative, that add up to 1")

    def __str__(self) -> str:
        return "the mode along which a quadratic falls fastest"

    @cached_property
    def values(self) -> list[Expr]:
        return [square(np.pad(self.factor, ((0, 0), (0, 1))), self.question.system.y)]

    @property
    def in_force(self) -> list[Expr]:
        return self.values

    def _rate(self, field: Vector) -> Expr:
        here, ahead = ([affine(row, point) for row in self.factor] for point in (self.question.system.y, field))
        return 2 * dot(here, ahead)

    @cached_property
    def scores(self) -> list[tuple[Expr, str]]:
        system = self.question.system
        return list(zip(map(self._rate, nominal_fields(system)), system.modes, strict=True))

    @cached_property
    def _shares(self) -> list[Expr]:
        y, greatest = self.question.system.y, self.duties.index(max(self.duties))
        shares = [
            combine(zip(map(Fraction, row), y, strict=True), duty)
            for row, duty in zip(self.gains.tolist(), self.duties, strict=True)
        ]
        shares[greatest] += 1 - total(shares)
        return shares

    @cached_property
    def _averaged(self) -> dict[Vector, str]:
        """The average field, plus what the parameters add to a mode's: V falls along that mode at least as fast."""
        system = self.question.system
        nominal = nominal_fields(system)
        average = [dot(self._shares, parts) for parts in zip(*nominal, strict=True)]
        return {
            tuple(mean + part - usual for mean, part, usual in zip(average, mode.field, own, strict=True)): name
            for (name, mode), own in zip(system.modes.items(), nominal, strict=True)
        }

    @property
    def rests(self) -> bool:
        return all(map(self.question.system.rests, self._averaged))

    def descent(self) -> list[Demand]:
        (value,) = self.values
        falls = [
            Demand(Kind.FALLS, "decrease", name, value, self._rate(field)) for field, name in self._averaged.items()
        ]
        negative = [ClosedSet((Atom(share),)) for share in self._shares if share.free]
        return [*falls, *(Demand(Kind.MISSES, "duty", "", value, where=part) for part in negative), *self._exits(value)]

    def _exits(self, value: Expr) -> Iterator[Demand]:
        """The edge or, if `touching`, its parts where a mode whose score is least does not point strictly inward."""
        system = self.question.system
        if not self.touching:
            yield from (Demand(Kind.MISSES, "edge", "", value, where=side) for side in edge(system))
            return
        for score, name in self.scores:
            least = tuple(Atom(score - other) for other, _ in self.scores if other is not score)
            outward = derivative(system.domain.walls(system.y), dict(enumerate(system.modes[name].field)))
            for side, rate in zip(edge(system), outward, strict=True):
                yield Demand(
                    Kind.MISSES, "edge", name, value, where=replace(side, atoms=(*side.atoms, *least, Atom(-rate)))
                )

    def encode(self) -> dict[str, Any]:
        return super().encode() | {
            "factor": self.factor.tolist(),
            "duties": list(map(str, self.duties)),
            "gains": self.gains.tolist(),
            "touching": self.touching,
        }

    @classmethod
    def decode(cls, question: SwitchingDesign, hold: Expr, data: dict[str, Any]) -> Self:
        n, duties = question.system.n, data.get("duties")
        form = re.compile(r"[0-9]{1,1000}(/[1-9][0-9]{0,999})?")
        if not isinstance(duties, list) or not duties or not all(form.fullmatch(str(duty)) for duty in duties):
            raise InputError("'duties' must be a list of fractions, such as \"1/3\"")
        factor = stored_array(data.get("factor"), "factor", n, n)
        gains = stored_array(data.get("gains"), "gains", len(duties), n)
        return cls(
            question,
            hold,
            *cls.stored_levels(question, data),
            factor,
            tuple(map(Fraction, duties)),
            gains,
            data.get("touching") is True,
        )
