"""The three conditions as one would put them to dReal by hand: in doubles, with its own derivatives, one call each.

This is not rigorous. It shows what our encoding for dReal costs.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import dreal

from lyapswitch.core.expressions.exact import interpret
from lyapswitch.core.expressions.graph import ZERO, Expr
from lyapswitch.core.functions.network import Network
from lyapswitch.core.proof.assignment import FunctionAssignment, Location
from lyapswitch.core.proof.conditions import Term
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.stability import decay

DELTA = 1e-9  # small enough that no call is repeated; a proof costs the same at any δ
LIBRARY = SimpleNamespace(pi=math.pi, **{name: getattr(dreal, name) for name in ("exp", "log", "sin", "cos", "tanh")})


def holds(problem: Problem, networks: Sequence[Network], serving: Mapping[str, int]) -> bool:
    x = [dreal.Variable(f"x{i}") for i in range(problem.question.system.n)]

    def plain(expr: Expr) -> Any:
        return interpret(expr, LIBRARY, float, lambda node: 1.0 * x[node.data])

    def output(network: Network, signal: Sequence[Any], tanh: Any) -> Any:
        for weights, biases in zip(network.weights, network.biases, strict=True):
            sums = [
                sum(map(operator.mul, row, signal, strict=True), b)
                for row, b in zip(weights.tolist(), biases.tolist(), strict=True)
            ]
            signal = list(map(tanh, sums))
        return sums[0]

    def side(term: Term) -> Any:
        network = networks[term.function]
        value = output(network, list(map(plain, term.point[:-1])), dreal.tanh)
        if term.direction is None:
            return value - output(network, [0.0] * problem.question.system.n, math.tanh)
        return sum(value.Differentiate(state) * plain(rate) for state, rate in zip(x, term.direction, strict=False))

    system = problem.question.system
    assignment = FunctionAssignment(system, ZERO, {Location(mode): i for mode, i in serving.items()})
    for condition in decay(assignment, problem.question.exclude):
        box = zip(x, *condition.where.box(system).tolist(), strict=False)
        parts = [dreal.And(state >= low, state <= high) for state, low, high in box]
        parts += [plain(e) == 0 if r == "==" else plain(e) <= 0 for e, r in condition.where.constraints(system)]
        quantity = sum(float(term.weight.rational) * side(term) for term in condition.terms)
        if dreal.CheckSatisfiability(dreal.And(*parts, quantity >= 0), DELTA) is not None:
            return False
    return True
