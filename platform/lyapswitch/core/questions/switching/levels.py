"""What laws that rest on Lyapunov functions share: a level, an inner level, and what those sets hold or miss."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from lyapswitch.core.expressions.formulas import ALWAYS, NEVER, Atom, Formula, without
from lyapswitch.core.expressions.graph import ZERO, Expr, Vector, affine, dot, number
from lyapswitch.core.functions.storage import stored_array
from lyapswitch.core.model.homogeneity import degree
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.proof.conditions import Obligation, fact
from lyapswitch.core.proof.family import stored_number
from lyapswitch.core.questions.switching.question import Box, Law, SwitchingDesign


class Kind(Enum):
    FALLS = auto()  # other < 0, where inner ≤ value ≤ level
    LOWERS = auto()  # other < max(value, inner), where value ≤ level
    MISSES = auto()  # value > level
    SETTLES = auto()  # value > inner


class Demand(NamedTuple):
    """What is asked of a Lyapunov function's `value`, and of its rate or its next value, `other`, on a set.

    With `choices`, the next value is the least of them, and `other` is an average of them.
    """

    kind: Kind
    name: str
    mode: str
    value: Expr
    other: Expr = ZERO
    where: ClosedSet = ClosedSet()
    choices: Vector = ()


def square(factor: np.ndarray, point: Vector) -> Expr:
    """|factor · (point, 1)|²."""
    rows = [affine(row[:-1], point, float(row[-1])) for row in factor]
    return dot(rows, rows)


@dataclass(frozen=True, eq=False)
class LevelLaw(Law):
    """The region is the part of the domain where the least of `values` is at most `level`.

    Motions from it end up where the function in force is at most `inner`, which is in `box`. With `inner` 0, they
    converge.
    """

    question: SwitchingDesign
    hold: Expr
    level: float
    inner: float
    box: Box | None

    @property
    @abstractmethod
    def values(self) -> Sequence[Expr]: ...

    @property
    @abstractmethod
    def in_force(self) -> Sequence[Expr]:
        """Functions of which one is at most the level at every moment, and in the end at most about `inner`."""

    @property
    @abstractmethod
    def scores(self) -> Sequence[tuple[Expr, str]]:
        """The law takes the mode whose score is least."""

    @property
    @abstractmethod
    def rests(self) -> bool:
        """Whether every function is zero at the equilibrium, and the law keeps the state there."""

    @abstractmethod
    def descent(self) -> list[Demand]:
        """The demands that keep the region invariant and lead motions to the inner level."""

    @property
    def ultimate(self) -> Box | None:
        return self.box if self.inner else None

    def _avoiding(self, kind: Kind, name: str, formula: Formula) -> Iterable[Demand]:
        return (Demand(kind, name, "", value, where=ClosedSet(case)) for value in self.in_force for case in formula)

    def demands(self) -> list[Demand]:
        """All but those on `box` and on `initial`."""
        question = self.question
        demands = [*self.descent(), *self._avoiding(Kind.MISSES, "unsafe", question.unsafe or NEVER)]
        for name, goal in (("target", question.target), ("remain", question.remain)):
            # With a target, `remain` is asked from the first arrival, whenever that is: so it is proved from the start.
            kind = Kind.MISSES if name == "remain" and question.target is not None else Kind.SETTLES
            demands += self._avoiding(kind, name, NEVER if goal is None else without(ALWAYS, goal))
        return demands

    def stated(self, demand: Demand) -> list[Obligation]:
        kind, name, mode, value, other, where, choices = demand
        level, inner = number(self.level), number(self.inner)
        if kind in (Kind.MISSES, Kind.SETTLES):
            return [Obligation(name, mode, (level if kind is Kind.MISSES else inner) - value, where)]
        change, under = other if kind is Kind.FALLS else other - value, (*where.atoms, Atom(value - level))
        under += tuple(Atom(value - choice) for choice in choices)  # anywhere else, a choice is lower
        if not self.inner:
            return [Obligation(name, mode, change, ClosedSet(under, inner=ZERO))]
        band = Obligation(name, mode, change, ClosedSet((*under, Atom(inner - value))))
        within = (*where.atoms, Atom(value - inner), *(Atom(inner - choice) for choice in choices))
        trap = Obligation(name, mode, other - inner, ClosedSet(within))
        return [band] if kind is Kind.FALLS else [band, trap]

    def enclosure(self) -> list[Obligation]:
        """The inner set is in the box or, with `inner` 0, is the equilibrium."""
        system = self.question.system
        if not self.inner:
            positive = [Obligation("positive", "", -value, ClosedSet(inner=ZERO)) for value in self.in_force]
            return [fact("rest", self.rests), *positive]
        sides = zip(system.y, *(map(number, ends) for ends in self.box or system.domain.box.tolist()), strict=True)
        beyond = tuple((Atom(gap),) for y, low, high in sides for gap in (y - low, high - y))
        return [one for demand in self._avoiding(Kind.SETTLES, "bound", beyond) for one in self.stated(demand)]

    def starts(self) -> list[Obligation]:
        """No point of `initial` has all its values at or over the level."""
        first, *others = (value - number(self.level) for value in self.values)
        over = tuple(Atom(-other) for other in others)
        return [Obligation("initial", "", first, ClosedSet(case + over)) for case in self.question.initial or NEVER]

    def obligations(self) -> list[Obligation]:
        system = self.question.system
        facts = [fact("order of the levels", 0 <= self.inner < self.level and bool(self.box) == bool(self.inner))]
        if system.is_global:  # the law and the motions then scale with the state
            linear = all(part is ZERO or degree(system, part) == 1 for part in system.motions)
            facts.append(fact("homogeneity", linear and not self.inner))
        stated = (one for demand in self.demands() for one in self.stated(demand))
        return list(dict.fromkeys([*facts, *stated, *self.enclosure(), *self.starts()]))

    def emptiness(self) -> list[Obligation] | None:
        if self.rests:
            return None
        return [Obligation("empty", "", number(self.level) - value, ClosedSet()) for value in self.values]

    def encode(self) -> dict[str, Any]:
        return {"level": self.level, "inner_level": self.inner, "box": self.box}

    @staticmethod
    def stored_levels(question: SwitchingDesign, data: dict[str, Any]) -> tuple[float, float, Any]:
        box = None if data.get("box") is None else stored_array(data["box"], "box", 2, question.system.n).tolist()
        return stored_number(data, "level"), stored_number(data, "inner_level"), box and tuple(map(tuple, box))
