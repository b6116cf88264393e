"""The three conditions as one would put them to dReal by hand: in doubles, with its own derivatives, one call each.

This is not rigorous. It shows what our encoding for dReal costs. It runs under dReal's own interpreter.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import dreal
from benchmarks.certifier.protocol import Row, Timed, serve

DELTA = 1e-9  # small enough that no call is repeated; a proof costs the same at any δ
LIBRARY = {"pi": math.pi, **{name: getattr(dreal, name) for name in ("exp", "log", "sin", "cos", "tanh")}}


def output(layers: Sequence[Any], signal: Sequence[Any], tanh: Callable[[Any], Any]) -> Any:
    for weights, biases in layers:
        sums = [sum(map(operator.mul, row, signal), bias) for row, bias in zip(weights, biases, strict=True)]
        signal = list(map(tanh, sums))
    return sums[0]


def holds(states: int, networks: Sequence[Any], conditions: Sequence[Row]) -> bool:
    """The arguments are those that `tasks.plainly` wrote."""
    x = [dreal.Variable(f"x{i}") for i in range(states)]

    def plain(text: str) -> Any:
        return dreal.Expression(0.0) + eval(text, LIBRARY | {str(state): 1.0 * state for state in x})

    def side(weight: float, function: int, point: Sequence[str], direction: Sequence[str]) -> Any:
        value = output(networks[function], list(map(plain, point)), dreal.tanh)
        if not direction:
            return weight * (value - output(networks[function], [0.0] * states, math.tanh))
        return weight * sum(value.Differentiate(state) * plain(rate) for state, rate in zip(x, direction, strict=True))

    for condition in conditions:
        box = zip(x, condition["box"], strict=True)
        parts = [dreal.And(state >= low, state <= high) for state, (low, high) in box]
        parts += [plain(text) == 0 if relation == "==" else plain(text) <= 0 for text, relation in condition["atoms"]]
        quantity = sum(side(*term) for term in condition["terms"])
        if dreal.CheckSatisfiability(dreal.And(*parts, quantity >= 0), DELTA) is not None:
            return False
    return True


def work(job: Row, timed: Timed) -> Row:
    with timed():
        proved = holds(**job["plain"])
    return {"outcome": "holds" if proved else "undecided"}


if __name__ == "__main__":
    serve(work)
