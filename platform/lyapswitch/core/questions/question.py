"""What every question and every proof has. Nothing that reads these knows a question by name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from lyapswitch.core.model.reader import Reader
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation


class Statement(NamedTuple):
    """A problem as the user wrote it: its name, its document with every value as text, and its system."""

    name: str
    source: dict[str, Any]
    system: System


@dataclass(frozen=True, eq=False)
class Question(ABC):
    """A question about a system. `system` is the statement's, in the coordinates that suit the question.

    `name` is what files and tables call this kind of question, and `keys` are its keys in a problem file.
    """

    name: ClassVar[str]
    keys: ClassVar[tuple[str, ...]]
    statement: Statement
    system: System

    @property
    def title(self) -> str:
        """What is asked, as the tables say it."""
        return self.name

    @classmethod
    @abstractmethod
    def read(cls, statement: Statement, reader: Reader) -> Self | None:
        """The question, or None if the document does not ask one of this kind. Raises InputError for a bad value."""


@dataclass(frozen=True, eq=False)
class Proof(ABC):
    """Values for a question's unknowns. They answer the question once their obligations are proved."""

    question: Question

    @property
    def system(self) -> System:
        return self.question.system

    @abstractmethod
    def obligations(self) -> list[Obligation]:
        """All that must hold for the claim to be true."""

    def exported(self) -> list[Obligation]:
        """The obligations for another solver. Raises InputError if they cannot be stated as formulas."""
        return self.obligations()

    @abstractmethod
    def emptiness(self) -> list[Obligation] | None:
        """Obligations that all hold only if the region is empty, so one must fail. None if it plainly is not empty."""

    @abstractmethod
    def encode(self) -> dict[str, Any]:
        """The unknowns, as the JSON values of a certificate's file."""

    @classmethod
    @abstractmethod
    def decode(cls, question: Any, data: dict[str, Any]) -> Self:
        """The inverse of `encode`. Raises InputError if the values are malformed; it proves nothing."""
