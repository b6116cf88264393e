"""The three conditions as one would put them to dReal by hand: in doubles, with its own derivatives, one call each.

This is not rigorous. It shows what our encoding for dReal costs.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import dreal

from lyapswitch.candidates.functions import Network
from lyapswitch.expressions.exact import interpret
from lyapswitch.expressions.graph import ZERO, Expr
from lyapswitch.obligations.clauses import Layout, Location, Term
from lyapswitch.systems.problem import Problem

DELTA = 1e-9  # small enough that no call is repeated; a proof costs the same at any δ
LIBRARY = SimpleNamespace(pi=math.pi, **{name: getattr(dreal, name) for name in ("exp", "log", "sin", "cos", "tanh")})


def holds(problem: Problem, networks: Sequence[Network], serving: Mapping[str, int]) -> bool:
    x = [dreal.Variable(f"x{i}") for i in range(problem.n)]

    def plain(expr: Expr) -> Any:
        return interpret(expr, LIBRARY, float, lambda node: 1.0 * x[node.data])

    def output(network: Network, signal: Sequence[Any], tanh: Any) -> Any:
        for weights, biases in zip(network.weights, network.biases, strict=True):
            sums = [
                sum(map(operator.mul, row, signal), b) for row, b in zip(weights.tolist(), biases.tolist(), strict=True)
            ]
            signal = list(map(tanh, sums))
        return sums[0]

    def side(term: Term | None) -> Any:
        if term is None:
            return 0.0
        network = networks[term.function]
        value = output(network, list(map(plain, term.point[:-1])), dreal.tanh)
        if term.direction is None:
            return value - output(network, [0.0] * problem.n, math.tanh)
        return sum(value.Differentiate(state) * plain(rate) for state, rate in zip(x, term.direction, strict=False))

    for clause in Layout(problem, ZERO, {Location(mode): i for mode, i in serving.items()}).decay(problem.exclude):
        box = zip(x, *clause.place.box(problem).tolist(), strict=False)
        parts = [dreal.And(state >= low, state <= high) for state, low, high in box]
        parts += [plain(e) == 0 if r == "==" else plain(e) <= 0 for e, r in clause.place.constraints(problem)]
        if dreal.CheckSatisfiability(dreal.And(*parts, side(clause.plus) - side(clause.minus) >= 0), DELTA) is not None:
            return False
    return True
