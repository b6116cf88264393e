"""The answer to `switching: design`: a law of one of three kinds."""

from dataclasses import dataclass
from typing import Any, Self

from lyapswitch.core.errors import InputError
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.questions.question import Proof
from lyapswitch.core.questions.switching.question import Law, SwitchingDesign, decode_hold, encode_hold
from lyapswitch.core.questions.switching.sequences import SequenceLaw
from lyapswitch.core.questions.switching.steepest import SteepestLaw
from lyapswitch.core.questions.switching.table import TableLaw

LAWS: dict[str, type[Law]] = {law.kind: law for law in (SteepestLaw, SequenceLaw, TableLaw)}


@dataclass(frozen=True, eq=False)
class SwitchingProof(Proof):
    question: SwitchingDesign
    design: Law

    def __post_init__(self) -> None:
        if self.design.question is not self.question:
            raise InputError("the law belongs to another problem")

    def obligations(self) -> list[Obligation]:
        return [*definedness(self.system), *self.design.obligations()]

    def exported(self) -> list[Obligation]:
        if isinstance(self.design, TableLaw):
            raise InputError("a law that is a table is checked cell by cell, by the native verifier only")
        return self.obligations()

    def emptiness(self) -> list[Obligation] | None:
        return self.design.emptiness()

    def encode(self) -> dict[str, Any]:
        return {"law": {"kind": self.design.kind, "hold": encode_hold(self.design), **self.design.encode()}}

    @classmethod
    def decode(cls, question: SwitchingDesign, data: dict[str, Any]) -> Self:
        if not isinstance(law := data.get("law"), dict) or str(law.get("kind")) not in LAWS:
            raise InputError(f"'law' must be an object whose 'kind' is one of {list(LAWS)}")
        return cls(question, LAWS[law["kind"]].decode(question, decode_hold(question, law), law))
