"""A witness: a claim about a problem that can be saved, drawn and confirmed again."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from lyapswitch.core import documents
from lyapswitch.core.errors import InputError
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.stability import Stability
from lyapswitch.core.taylor.tape import approximate, bounds
from lyapswitch.falsification import description
from lyapswitch.falsification.confirm.kinds import CONFIRMATIONS, confirmed, held, is_defined
from lyapswitch.falsification.confirm.safety import instability_refutes
from lyapswitch.falsification.confirm.sides import by_sides, whole_mode
from lyapswitch.falsification.confirm.witness_data import Claim, Leg, constant
from lyapswitch.falsification.search import escapes
from lyapswitch.results.files import write_text
from lyapswitch.results.reading import read_json
from lyapswitch.simulation.trajectory import Trajectory

FORMAT, VERSION = "lyapswitch witness", 2
MAX_LEGS, MAX_BYTES = 200, 100_000_000


class Evidence:
    """A claim that `problem` does not converge. `parameters` holds each one that has a range at a value, as text."""

    proved = False

    def __init__(self, problem: Problem, claim: Claim, parameters: Mapping[str, str] | None = None) -> None:
        self.problem, self.claim, self.parameters = problem, claim, dict(parameters or {})
        self.kind = claim.kind

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {self.problem.name}: {self.kind}>"

    @cached_property
    def description(self) -> str:
        """What it shows, in plain words."""
        values = ", ".join(f"{name} = {value}" for name, value in self.parameters.items())
        with np.errstate(all="ignore"):
            words = description.describe(held(self.problem, self.parameters), self.claim, self.proved)
        return f"With {values}: {words[0].lower()}{words[1:]}" if values else words

    @cached_property
    def trajectory(self) -> Trajectory:
        """A run that shows it. It is an illustration: no proof rests on it."""
        with np.errstate(all="ignore"):
            run = description.trace(held(self.problem, self.parameters), self.claim)
        whole = np.vectorize(partial(whole_mode, self.problem.system), [str])
        return replace(run, modes=whole(run.modes), sliding=whole(run.sliding))


class Observation(Evidence):
    """A closed orbit or an escape that simulation shows and that could not be proved. It refutes nothing."""


class Witness(Evidence):
    """A claim that comes with a proof, which `replay` makes again."""

    proved = True
    readers: ClassVar[dict[str, Callable[[dict[str, Any], str], Witness]]] = {}  # for the kinds that subclasses add

    def replay(self) -> bool:
        """Prove the witness from scratch, trusting nothing that the search computed."""
        if not instability_refutes(self.problem.question):
            return False
        if self.parameters.keys() != self.problem.system.parameters.keys():
            return False
        for name, (low, high) in self.problem.system.parameters.items():
            value = constant(self.parameters[name])
            if not (bounds(value - low)[0] >= 0 and bounds(high - value)[0] >= 0):
                return False
        try:
            tangent = held(self.problem, self.parameters)
        except InputError:
            return False
        claims: Iterable[Claim] = [self.claim]
        (mode, duration, *_), point = self.claim.legs[0], self.claim.start
        only_start_is_given = self.kind == "escape" and point and not duration
        if only_start_is_given and not self.problem.system.discrete:
            claims = escapes.settled(tangent, mode, np.array(point))
        with np.errstate(all="ignore"):
            return is_defined(tangent.system) and any(confirmed(tangent, claim) for claim in claims)

    def to_json(self) -> str:
        """The text of the witness's file."""
        legs = [leg._asdict() for leg in self.claim.legs]
        return self._document(parameters=self.parameters, legs=legs, point=self.claim.point)

    def _document(self, **evidence: Any) -> str:
        head = {"format": FORMAT, "format_version": VERSION, "kind": self.kind, "description": self.description}
        source = {"name": self.problem.name, "problem": self.problem.source}
        return json.dumps(head | evidence | source, indent=1, ensure_ascii=False) + "\n"

    def save(self, path: str | Path) -> None:
        """Write the witness, whole or not at all, to a file or a URI."""
        write_text(path, self.to_json())

    @classmethod
    def load(cls, path: str | Path) -> Witness:
        """The witness in a file, read as data. It is not trusted until `replay` confirms it."""
        content = read_json(path, "witness", VERSION, MAX_BYTES, {1: lambda old: old | {"from_typed": True}})
        if reader := cls.readers.get(str(content.get("kind"))):
            return reader(content, str(path))
        keys = documents.wrap(content, str(path)).mapping(required=("kind", "parameters", "legs", "point", "problem"))
        problem = Problem(keys["problem"], content.get("name") or "")
        problem.system.require_closed()
        claim = read_claim(problem, keys, content)
        if content.get("from_typed"):
            claim = _from_true_equilibrium(problem, claim)
        return cls(problem, claim, {name: stored_number(node) for name, node in keys["parameters"].mapping().items()})


def _from_true_equilibrium(problem: Problem, claim: Claim) -> Claim:
    """Version 1 measured a state from the equilibrium as typed. A direction stays as it is."""
    question = problem.question
    is_state = claim.point and claim.kind.endswith(("equilibrium", "periodic point", "closed orbit"))
    if not is_state or not isinstance(question, Stability) or question.system.origin == question.typed.origin:
        return claim
    parts = zip(claim.exact, question.typed.origin, question.system.origin, strict=True)
    point = [y + typed - true for y, typed, true in parts]
    return claim._replace(point=tuple(str(approximate(y) if y.rational is None else y.rational) for y in point))


def read_claim(problem: Problem, keys: Mapping[str, documents.Node], content: Mapping[str, Any]) -> Claim:
    """The claim from its `kind`, `legs` and `point`, as nodes and as plain values. Raises InputError for a bad one."""
    if not 1 <= len(keys["legs"].items()) <= MAX_LEGS:
        keys["legs"].fail(f"there must be at least one leg, and the limit is {MAX_LEGS}")
    if len(keys["point"].items()) not in (0, problem.question.system.n):
        keys["point"].fail(f"expected {problem.question.system.n} numbers or none")
    system = by_sides(problem.system)
    legs = tuple(_leg(system, *pair) for pair in zip(keys["legs"].items(), content["legs"], strict=True))
    return Claim(keys["kind"].choice(CONFIRMATIONS), legs, tuple(map(stored_number, keys["point"].items())))


def stored_number(node: documents.Node) -> str:
    try:
        finite = all(map(math.isfinite, bounds(constant(node.text()))))
    except InputError:
        finite = False
    return node.text() if finite else node.fail("expected a number")


def _leg(system: System, node: documents.Node, raw: Any) -> Leg:
    keys = node.mapping(Leg._fields, required=Leg._fields)
    leg = Leg(*(raw.get(field) for field in Leg._fields))
    if not isinstance(leg.mode, str) or leg.mode not in system.modes:
        keys["mode"].fail(f"unknown mode; {documents.suggestion(str(leg.mode), system.modes)}")
    if type(leg.duration) not in (int, float) or not 0 <= leg.duration < (1e4 if system.discrete else 1e30):
        keys["duration"].fail("expected a time, or a count of steps under 10,000")
    if leg.switch is not None and (type(leg.switch) is not int or not 0 <= leg.switch < len(system.switches)):
        keys["switch"].fail("expected null or the index of one of the problem's switches")
    return leg._replace(surface=bool(leg.surface))
