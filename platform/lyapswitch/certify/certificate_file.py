"""The format of certificate.json."""

import math
from fractions import Fraction
from pathlib import Path
from typing import Any

from lyapswitch import documents
from lyapswitch.arithmetic.tape import approximate
from lyapswitch.candidates import storage
from lyapswitch.certify.certificate import Certificate, Family
from lyapswitch.errors import InputError
from lyapswitch.expressions.graph import ZERO, Expr, number
from lyapswitch.obligations.clauses import Layout, locations
from lyapswitch.results.files import read_json
from lyapswitch.systems.problem import Problem
from lyapswitch.systems.reader import MAX_DWELL_STEPS

FORMAT, VERSION = "lyapswitch certificate", 1
FILE = "certificate.json"
MAX_BYTES = 64_000_000


def _encode_family(family: Family) -> dict[str, Any]:
    serves: dict[str, list[int]] = {}
    for location, index in family.layout.assignment.items():
        serves.setdefault(location.mode, []).append(index)
    return {"modes": serves, "functions": list(map(storage.encode, family.functions))}


def encode(certificate: Certificate) -> dict[str, Any]:
    local = certificate.local and {"radius": certificate.radius, **_encode_family(certificate.local)}
    return {
        "format": FORMAT,
        "format_version": VERSION,
        "name": certificate.problem.name,
        "problem": certificate.problem.source,
        **{key: getattr(certificate, key) for key in ("bound", "dwell", "level", "inner_level", "hole")},
        **_encode_family(certificate.family),
        "local": local,
    }


def _number(data: dict[str, Any], key: str) -> float:
    value = data.get(key)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        raise InputError(f"'{key}' must be a finite number")
    return float(value)


def _dwell(problem: Problem, data: dict[str, Any]) -> Expr:
    """A dwell time that was minimised means the decimal that is written."""
    if problem.dwell is not None:
        stated = 0.0 if data.get("dwell") is None else _number(data, "dwell")
        if not math.isclose(stated, approximate(problem.dwell), rel_tol=1e-13):
            raise InputError("'dwell' is not the dwell time of the certificate's problem")
        return problem.dwell
    dwell = _number(data, "dwell")
    if dwell < 0 or (problem.discrete and (dwell % 1 or dwell > MAX_DWELL_STEPS)):
        raise InputError(f"'dwell' cannot be negative and, in discrete time, is at most {MAX_DWELL_STEPS} whole steps")
    return number(Fraction(repr(dwell)))


def _family(problem: Problem, dwell: Expr, data: dict[str, Any]) -> Family:
    stored, serves = data.get("functions"), data.get("modes")
    if not isinstance(stored, list) or not isinstance(serves, dict):
        raise InputError("'functions' must be a list, and 'modes' must say which of them serves each mode")
    functions = [storage.decode(function, problem.n) for function in stored]
    assignment = {}
    for location in locations(problem, dwell):
        indices = serves.get(location.mode)
        index = indices[location.wait] if isinstance(indices, list) and location.wait < len(indices) else None
        if type(index) is not int or not 0 <= index < len(functions):
            raise InputError(f"'modes' gives no function to the mode '{location.mode}'")
        assignment[location] = index
    clocked = any(function.clocked for function in functions)
    if clocked and (problem.discrete or dwell is ZERO):
        raise InputError("a function has a clock, but there is no dwell time in continuous time")
    return Family(Layout(problem, dwell, assignment, clocked), functions)


def read(path: str | Path) -> Certificate:
    """The certificate in that file, or in the results folder of that name."""
    data = read_json(path, "certificate", VERSION, MAX_BYTES)
    problem = Problem(documents.wrap(data.get("problem"), "problem"), data.get("name") or "")
    dwell, local = _dwell(problem, data), data.get("local")
    hole, level, inner_level, bound = (_number(data, key) for key in ("hole", "level", "inner_level", "bound"))
    if (bound == 0) != isinstance(local, dict):
        raise InputError("'bound' is 0 exactly when there is a 'local' certificate, which proves convergence")
    family = _family(problem, dwell, data)
    if not isinstance(local, dict):
        return Certificate(family, hole, level, inner_level, bound)
    return Certificate(family, hole, level, inner_level, _number(local, "radius"), _family(problem, dwell, local))
