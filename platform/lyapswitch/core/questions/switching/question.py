"""Is there a switching law under which the motions from a region do what is asked?"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, Self

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS, Formula, either
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, number
from lyapswitch.core.model.reader import Reader
from lyapswitch.core.model.system import MAX_DWELL_STEPS, System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.family import stored_number
from lyapswitch.core.questions.question import Question, Statement
from lyapswitch.core.questions.safety import Safety
from lyapswitch.core.questions.stability import Stability
from lyapswitch.core.taylor.tape import approximate, bounds

Box = tuple[tuple[float, ...], tuple[float, ...]]


@dataclass(frozen=True, eq=False)
class SwitchingDesign(Question):
    """The sets are in the system's coordinates, and None if they are not given. So is `stability` unless it is asked.

    In `system` any switch is allowed once the dwell time has passed: the law chooses among them. It may switch at time
    zero, so the mode in which a motion starts does not matter.
    """

    name = "switching"
    keys = ()
    safety: Safety | None
    stability: Stability | None

    @classmethod
    def read(cls, statement: Statement, reader: Reader) -> Self | None:
        if not statement.system.needs_law:
            return None
        _require_plain(statement.system, reader)
        free = statement._replace(system=replace(statement.system, needs_law=False))
        if safety := Safety.read(free, reader):
            return cls(statement, safety.system, safety, safety.stability)
        stability = Stability.read(free, reader)
        return cls(statement, stability.system, None, stability)

    @property
    def converges(self) -> bool:
        return self.stability is not None

    @cached_property
    def initial(self) -> Formula | None:
        return either(self.safety.initial.values()) if self.safety and self.safety.initial else None

    @property
    def unsafe(self) -> Formula | None:
        return self.safety.unsafe if self.safety else None

    @property
    def target(self) -> Formula | None:
        return self.safety.target if self.safety else None

    @property
    def remain(self) -> Formula | None:
        return self.safety.remain if self.safety else None

    @property
    def title(self) -> str:
        return self.safety.title if self.safety else Stability.name

    @property
    def least_hold(self) -> Expr:
        """The least time for which a law must keep a mode."""
        dwell = self.system.dwell or ZERO
        return ONE if self.system.discrete and dwell is ZERO else dwell


def _require_plain(system: System, reader: Reader) -> None:
    others = {
        "a mode's `where`": any(mode.where != ALWAYS for mode in system.modes.values()),
        "`inputs` that have no `controller`": system.inputs,
        "`sign`": system.signs,
        "`converge`": "converge" in reader.keys,
        "`exclude`, since the ultimate bound is made as small as the search can": "exclude" in reader.keys,
        "any dwell time but one number for all modes": system.dwell is None or system.timed,
    }
    for name, found in others.items():
        if found:
            reader.keys["switching"].fail(f"a law cannot be designed for a problem with {name}")


class Law(ABC):
    """A switching law, with what proves it. It is asked every `hold` for the mode to keep until then.

    `hold` is ZERO for a law that is followed at every instant. `kind` is what a certificate's file calls it.
    """

    kind: ClassVar[str]
    question: SwitchingDesign
    hold: Expr

    @property
    @abstractmethod
    def ultimate(self) -> Box | None:
        """Where stability is asked: a box in which every motion ends up, or None if they converge."""

    @abstractmethod
    def obligations(self) -> list[Obligation]: ...

    @abstractmethod
    def emptiness(self) -> list[Obligation] | None:
        """As `Proof.emptiness`."""

    @abstractmethod
    def encode(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def decode(cls, question: SwitchingDesign, hold: Expr, data: dict[str, Any]) -> Self: ...


def encode_hold(law: Law) -> float | None:
    return None if law.hold is law.question.least_hold else approximate(law.hold)


def decode_hold(question: SwitchingDesign, data: dict[str, Any]) -> Expr:
    """Null means the dwell time, and a number the decimal that is written."""
    if data.get("hold") is None:
        return question.least_hold
    hold = stored_number(data, "hold")
    if question.system.discrete and (hold % 1 or hold > MAX_DWELL_STEPS):
        raise InputError(f"in discrete time 'hold' is at most {MAX_DWELL_STEPS} whole steps")
    if not bounds(number(Fraction(repr(hold))) - question.least_hold)[0] >= 0:
        raise InputError("'hold' is less than the dwell time")
    return number(Fraction(repr(hold)))
