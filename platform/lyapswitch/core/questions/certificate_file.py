"""The format of certificate.json, and its migrations. Each question adds its own keys."""

from typing import Any

from lyapswitch.core import documents
from lyapswitch.core.errors import InputError
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.question import Proof, Question

FORMAT, VERSION = "lyapswitch certificate", 2
FILE = "certificate.json"
MAX_BYTES = 256_000_000


def _from_version_1(data: dict[str, Any]) -> dict[str, Any]:
    """Every certificate was of stability, and every polynomial's flow was a series of 14 terms."""

    def with_terms(family: Any) -> Any:
        if not isinstance(family, dict) or not isinstance(family.get("functions"), list):
            return family  # the reader says what is wrong with it
        return family | {
            "functions": [f | {"flow_terms": 14} if isinstance(f, dict) else f for f in family["functions"]]
        }

    return with_terms(data) | {
        "question": "stability",
        "radius": data.get("bound"),
        "local": with_terms(data.get("local")),
    }


MIGRATIONS = {1: _from_version_1}


def encode(proof: Proof) -> dict[str, Any]:
    name, source, _ = proof.question.statement
    header = {"format": FORMAT, "format_version": VERSION, "question": proof.question.name}
    return header | {"name": name, "problem": source} | proof.encode()


def question_of(data: dict[str, Any]) -> Question:
    """The question that a certificate of today's version answers. Raises InputError if it is not its problem's."""
    question = Problem(documents.wrap(data.get("problem"), "problem"), data.get("name") or "").question
    question.system.require_closed()
    if data.get("question") == "growth rate":  # which no key of a problem asks
        from lyapswitch.core.questions.growth_rate import GrowthRate

        return GrowthRate.of(question)
    if data.get("question") != question.name:
        raise InputError(f"'question' must be '{question.name}', which is what the certificate's problem asks")
    return question
