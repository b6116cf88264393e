"""Multiple Lyapunov functions: the functions, which of them serves each mode, and their stored form."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr, number
from lyapswitch.core.functions import storage
from lyapswitch.core.functions.function import Function
from lyapswitch.core.model.system import MAX_DWELL_STEPS, System
from lyapswitch.core.proof.assignment import FunctionAssignment, locations
from lyapswitch.core.proof.conditions import Condition, Obligation
from lyapswitch.core.taylor.tape import approximate


class Family(NamedTuple):
    """Functions, and which of them serves each mode."""

    assignment: FunctionAssignment
    functions: Sequence[Function]

    def obligations(self, conditions: Iterable[Condition]) -> list[Obligation]:
        """One for each condition, or several if it reads a function that is `piecewise`."""
        obligations = []
        for condition in conditions:
            if any(self.functions[term.function].piecewise for term in condition.terms):
                from lyapswitch.core.proof.cases import by_cases

                obligations += by_cases(condition, self.functions)
            else:
                obligations.append(condition.obligation(self.functions))
        return obligations

    def __str__(self) -> str:
        if len(self.functions) > 1:
            return f"{len(self.functions)} × {self.functions[0]}"
        return f"shared {self.functions[0]}" if len(self.assignment.system.modes) > 1 else str(self.functions[0])

    def encode(self) -> dict[str, Any]:
        serves: dict[str, list[int]] = {}
        for location, index in self.assignment.serves.items():
            serves.setdefault(location.mode, []).append(index)
        stated = {key: value for key in ("unlimited", "relaxed", "joined") if (value := getattr(self.assignment, key))}
        return {"modes": serves, **stated, "functions": list(map(storage.encode, self.functions))}

    @staticmethod
    def decode(system: System, dwell: Expr, data: dict[str, Any], offsets: bool = False) -> Family:
        stored, modes = data.get("functions"), data.get("modes")
        if not isinstance(stored, list) or not isinstance(modes, dict):
            raise InputError("'functions' must be a list, and 'modes' must say which of them serves each mode")
        functions = [storage.decode(function, system.n, offsets) for function in stored]
        serves = {}
        for location in locations(system, dwell):
            indices = modes.get(location.mode)
            index = indices[location.wait] if isinstance(indices, list) and location.wait < len(indices) else None
            if type(index) is not int or not 0 <= index < len(functions):
                raise InputError(f"'modes' gives no function to the mode '{location.mode}', as a whole number")
            serves[location] = index
        clocked = any(function.clocked for function in functions)
        if not isinstance(unlimited := data.get("unlimited", []), list):
            raise InputError("'unlimited' must be a list of modes")
        relaxed, joined = (data.get(key) is True for key in ("relaxed", "joined"))
        if relaxed and offsets:
            raise InputError("only Lyapunov functions can be 'relaxed'")
        return Family(FunctionAssignment(system, dwell, serves, clocked, unlimited, relaxed, joined), functions)


def stored_number(data: dict[str, Any], key: str) -> float:
    value = data.get(key)
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        raise InputError(f"'{key}' must be a finite number")
    return float(value)


def stored_dwell(system: System, data: dict[str, Any]) -> Expr:
    """A dwell time that was minimised means the decimal that is written."""
    if system.dwell is not None:
        stated = 0.0 if data.get("dwell") is None else stored_number(data, "dwell")
        if not math.isclose(stated, approximate(system.dwell), rel_tol=1e-13):
            raise InputError("'dwell' is not the dwell time of the certificate's problem")
        return system.dwell
    dwell = stored_number(data, "dwell")
    if dwell < 0 or (system.discrete and (dwell % 1 or dwell > MAX_DWELL_STEPS)):
        raise InputError(f"'dwell' cannot be negative and, in discrete time, is at most {MAX_DWELL_STEPS} whole steps")
    return number(Fraction(repr(dwell)))
