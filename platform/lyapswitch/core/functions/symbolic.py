"""Functions that are given as an expression: the user's, and those of a sampler."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ZERO, Expr, Op, Vector, flatten, rebuild, substitute
from lyapswitch.core.expressions.parser import MAX_DEGREE, Requirement
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.storage import MAX_WEIGHTS, stored_array


@dataclass(eq=False)
class Symbolic(Function):
    """expr(y) − expr(0). If it is `timed`, the variable after the states is the clock."""

    expr: Expr
    requirements: tuple[Requirement, ...] = ()
    timed: bool = False

    @property
    def clocked(self) -> bool:
        return self.timed

    def _build(self, inputs: Vector) -> Expr:
        values = dict(enumerate(inputs if self.timed else inputs[:-1]))
        zeros = dict.fromkeys(range(len(inputs) - 1), ZERO)
        here, origin = (substitute([self.expr], point)[0] for point in (values, values | zeros))
        return here - origin

    def encode(self) -> dict[str, Any]:
        return {"kind": "expression", "nodes": [_encode_node(*row) for row in flatten([self.expr])[0]]}

    @classmethod
    def decode(cls, data: dict[str, Any], n: int) -> Self:
        try:
            if not isinstance(data["nodes"], list) or len(data["nodes"]) > MAX_WEIGHTS:
                raise ValueError
            expr = _decode_expression(data["nodes"], n)
        except ArithmeticError, AttributeError, LookupError, TypeError, ValueError:
            raise InputError("'nodes' must be those of a smooth expression in the states and the clock") from None
        return cls(expr, timed=bool(expr.free >> n))

    def __str__(self) -> str:
        return "function with a clock" if self.timed else "given function"


def _encode_node(op: Op, args: list[int], data: Any) -> list[Any]:
    if op is Op.SUM:
        data = [str(value) for value in (data[0], *data[1])]
    elif op is Op.AFFINE:
        data = [data[0], *data[1].tolist()]
    return [op.name.lower(), args, str(data) if op is Op.POWER else data]


def _decode_expression(rows: list[Any], n: int) -> Expr:
    """Each row is a node's operator, the rows of its arguments and its data. The last row is the expression."""
    nodes: list[Expr] = []
    degrees: list[int] = []
    for name, indices, data in rows:
        op, args = Op[name.upper()], [nodes[i] for i in indices]
        degree = sum(degrees[i] for i in indices) if op is Op.PRODUCT else max((degrees[i] for i in indices), default=1)
        if op is Op.SUM:
            data = _fraction(data[0]), tuple(map(_fraction, data[1:]))
        elif op is Op.AFFINE:
            weights = stored_array(data, "nodes", len(args) + 1)
            data = float(weights[0]), weights[1:]
        elif op is Op.POWER:
            degree *= math.ceil(abs(exponent := _fraction(data)))
            data = exponent
        elif op is not Op.VARIABLE:
            data = 0
        arity = {Op.VARIABLE: 0, Op.PI: 0, Op.PRODUCT: 2}.get(op, len(args) if op in (Op.SUM, Op.AFFINE) else 1)
        smooth = op not in (Op.ABS, Op.UNKNOWN) and (op is not Op.VARIABLE or (type(data) is int and 0 <= data <= n))
        if len(args) != arity or not smooth or degree > MAX_DEGREE:
            raise ValueError
        nodes.append(rebuild(op, args, data))
        degrees.append(degree)
    substitute(nodes[-1:], dict.fromkeys(range(n), ZERO))  # it must be defined at the origin
    return nodes[-1]


def _fraction(text: str) -> Fraction:
    return Fraction(*map(int, text.split("/")))
