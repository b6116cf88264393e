"""A problem: a system, and a question about it."""

import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lyapswitch.core import documents
from lyapswitch.core.errors import InputError
from lyapswitch.core.importing import embedded
from lyapswitch.core.model.reader import KEYS, Reader
from lyapswitch.core.questions.question import Question, Statement
from lyapswitch.core.questions.stability import Stability

EXAMPLES = Path(__file__).parents[2] / "examples"
# A document asks the first of these that it can be read as.
QUESTIONS = ("switching.question:SwitchingDesign", "safety:Safety", "stability:Stability")


class Problem:
    """A problem, from the same keys as a problem file: `Problem(states=[...], domain={...}, modes={...})`.

    Values may be text, numbers, lists or NumPy arrays. A float means its shortest decimal.

    Attributes:
        system: the system, in the user's coordinates.
        question: what is asked of it.
        source: the document, with every value as its text.

    Raises:
        InputError: for a bad key or value, with its place and the cause.
    """

    def __init__(self, document: documents.Node | Question | None = None, name: object = "problem", /, **keys: Any):
        if not isinstance(document, documents.Node | Question | None):
            raise InputError("give a problem's keys by name, as in Problem(**keys), or read a file with load(path)")
        document = document or embedded(documents.wrap(keys, "problem"))
        self.question = document if isinstance(document, Question) else _read(document, name)
        self.name, self.source, self.system = self.question.statement
        self.states, self.modes, self.switches = self.system.states, self.system.modes, self.system.switches

    def __repr__(self) -> str:
        return f"<Problem {self.name}: states {list(self.states)}, modes {list(self.modes)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, (documents.wrap(self.source, self.name), self.name)

    def replace(self, **keys: Any) -> Problem:
        """The problem with those keys changed (None removes one); `parameters` are changed one by one.

        Raises:
            InputError: for a bad key or value.
        """
        return Problem(self._changed(keys), self.name)

    def held(self, values: Mapping[str, str]) -> Problem:
        """The problem with those parameters held at those values, at which a guard may be empty."""
        return Problem(_read(self._changed({"parameters": dict(values)}), self.name, held=True))

    def _changed(self, keys: dict[str, Any]) -> documents.Node:
        if isinstance(keys.get("parameters"), Mapping):
            keys["parameters"] = (self.source.get("parameters") or {}) | dict(keys["parameters"])
        changed = {key: value for key, value in (self.source | keys).items() if value is not None}
        return embedded(documents.wrap(changed, self.name))


def _questions() -> list[type[Question]]:
    return [pkgutil.resolve_name(f"{__package__}.{name}") for name in QUESTIONS]


def _read(document: documents.Node, name: object, held: bool = False) -> Question:
    """A document that can only ask for stability loads no other question's code."""
    plain = isinstance(document.value, dict) and document.value.keys() <= {*KEYS, *Stability.keys}
    reader = Reader(document, Stability.keys if plain else [key for kind in _questions() for key in kind.keys], held)
    kinds = [Stability] if plain and not reader.system.needs_law else _questions()
    statement = Statement(documents.printable(name), document.plain(), reader.system)
    return next(question for kind in kinds if (question := kind.read(statement, reader)))


def asked_by(problem: Problem) -> Question:
    """The problem's question. Raises InputError if the caller was given something that is not a problem."""
    if not isinstance(problem, Problem):
        raise InputError(f"expected a Problem, from load(...) or Problem(...), not {type(problem).__name__}")
    return problem.question


def examples() -> list[str]:
    """The names of the bundled problems."""
    return sorted(path.stem for path in EXAMPLES.glob("*.yaml"))


def load(problem: str | Path) -> Problem:
    """The problem in a YAML file, or the bundled example of that name. Raises InputError if it cannot be read."""
    from lyapswitch.core import yaml_files

    path = documents.user_path(problem)
    if not path.is_file() and str(problem) in examples():
        path = EXAMPLES / f"{problem}.yaml"
    elif not path.exists():
        hint = documents.suggestion(path.stem, examples())
        raise InputError(f"{problem}: no such file, and no bundled example of that name; {hint}")
    return Problem(embedded(yaml_files.read(path), path.parent), path.stem)
