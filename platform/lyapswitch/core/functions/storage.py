"""Learned functions as JSON values, and back. A double's shortest decimal reads back as the same double."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ZERO, Expr, Op, flatten, rebuild, substitute
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.maximum import Maximum
from lyapswitch.core.functions.network import Network
from lyapswitch.core.functions.offset import Offset
from lyapswitch.core.functions.polynomial import Polynomial, Quadratic
from lyapswitch.core.functions.symbolic import Symbolic

MAX_DEGREE = 64
MAX_MONOMIALS = 10_000
MAX_EXPRESSION_DEGREE = 400
MAX_PIECES, MAX_ZONES = 128, 3
MAX_LAYERS = 32
MAX_WEIGHTS = 250_000


def encode(function: Function) -> dict[str, Any]:
    match function:
        case Offset():
            parts = {"centre": function.centre.tolist(), "constant": float(function.constant)}
            return {"kind": "offset", "inner": encode(function.inner), **parts}
        case Quadratic():
            return {"kind": "quadratic", "weights": function.matrix.tolist()}
        case Polynomial():
            parts = {name: getattr(function, name).tolist() for name in ("basis", "powers", "flow", "weights")}
            return {"kind": "polynomial", **parts, "flow_terms": function.flow_terms}
        case Network(shift=None):
            parts = {name: [layer.tolist() for layer in getattr(function, name)] for name in ("weights", "biases")}
            return {"kind": "network", **parts}
        case Maximum():
            return {"kind": "maximum", "weights": function.weights.tolist(), "zones": function.zones.tolist()}
        case Symbolic():
            return {"kind": "expression", "nodes": [_encode_node(*row) for row in flatten([function.expr])[0]]}
    raise TypeError("a network's shift must be folded into its biases before it is stored")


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
        if len(args) != arity or not smooth or degree > MAX_EXPRESSION_DEGREE:
            raise ValueError
        nodes.append(rebuild(op, args, data))
        degrees.append(degree)
    substitute(nodes[-1:], dict.fromkeys(range(n), ZERO))  # it must be defined at the origin
    return nodes[-1]


def _fraction(text: str) -> Fraction:
    return Fraction(*map(int, text.split("/")))


def stored_array(value: Any, name: str, *shape: int | None) -> np.ndarray:
    """A finite array of that shape, in which None is any length."""
    try:
        array = np.array(value)
    except ValueError, OverflowError:
        array = np.array(None)
    fits = array.ndim == len(shape) and all(want in (None, has) for want, has in zip(shape, array.shape, strict=True))
    if not (fits and array.size and array.dtype.kind in "if" and np.isfinite(array).all()):
        raise InputError(f"'{name}' must be finite numbers, in the shape {shape}")
    return array.astype(float)


def decode(data: Any, n: int, offsets: bool = False) -> Function:
    """The function over `n` states. It vanishes at the origin, unless `offsets` allows one that need not."""
    match data:
        case {"kind": "offset", "inner": inner, "centre": centre, "constant": constant} if offsets:
            centre = stored_array(centre, "centre", None)
            if len(centre) not in (n, n + 1) or ((inner := decode(inner, len(centre))).clocked and len(centre) > n):
                raise InputError("'centre' must have a number for each state, and one more if there is a clock")
            return Offset(inner, centre, stored_array([constant], "constant", 1).item(), n)
        case {"kind": "quadratic", "weights": weights}:
            return Quadratic(stored_array(weights, "weights", n, n))
        case {"kind": "polynomial", "basis": basis, "powers": powers, "flow": flow, "weights": weights}:
            powers, flow = stored_array(powers, "powers", None, n + 2), stored_array(flow, "flow", n, n)
            if (powers % 1).any() or powers.min() < 0 or powers[:, -1].max() > 3:
                raise InputError("'powers' must be whole numbers, none negative")
            if powers.sum(axis=1).max() > MAX_DEGREE or len(powers) > MAX_MONOMIALS or np.abs(flow).max() > 1e4:
                raise InputError(f"a polynomial is past the limit of degree {MAX_DEGREE} or {MAX_MONOMIALS:,} terms")
            basis, weights = stored_array(basis, "basis", n, n), stored_array(weights, "weights", len(powers))
            if type(terms := data.get("flow_terms")) is not int or not 1 <= terms <= MAX_DEGREE:
                raise InputError(f"'flow_terms' must be a whole number from 1 to {MAX_DEGREE}")
            return Polynomial(basis, powers.astype(int), flow, weights, terms)
        case {"kind": "network", "weights": list(weights), "biases": list(biases)} if len(weights) == len(biases) > 1:
            layers = [stored_array(layer, "weights", None, None) for layer in weights[:MAX_LAYERS]]
            if len(weights) > MAX_LAYERS or sum(layer.size for layer in layers) > MAX_WEIGHTS:
                raise InputError(f"a network is past the limit of {MAX_LAYERS} layers or {MAX_WEIGHTS:,} weights")
            inputs, outputs = [layer.shape[1] for layer in layers], [len(layer) for layer in layers]
            if inputs[0] not in (n, n + 1) or [*inputs[1:], 1] != outputs:
                raise InputError("a network's layers do not fit one another, the states and one output")
            return Network(
                layers, [stored_array(b, "biases", size) for b, size in zip(biases, outputs, strict=True)], n
            )
        case {"kind": "maximum", "weights": weights} if not offsets:
            zones = stored_array(data["zones"], "zones", None, n + 2) if data.get("zones") else np.zeros((0, n + 2))
            size = n + len(zones)
            maximum = Maximum(stored_array(weights, "weights", None, (size + 1) * (size + 2) // 2), zones)
            if len(maximum.weights) > MAX_PIECES or len(zones) > MAX_ZONES or not maximum.vanishes_at_origin:
                limits = f"at most {MAX_PIECES} pieces and {MAX_ZONES} deadzones"
                raise InputError(f"a maximum has {limits}, and it and they are zero at the equilibrium")
            return maximum
        case {"kind": "expression", "nodes": list(rows)} if 0 < len(rows) <= MAX_WEIGHTS:
            try:
                expr = _decode_expression(rows, n)
                return Symbolic(expr, timed=bool(expr.free >> n))
            except ArithmeticError, AttributeError, LookupError, TypeError, ValueError:
                raise InputError("'nodes' must be those of a smooth expression in the states and the clock") from None
    raise InputError("a function must be a quadratic, a polynomial, an expression or a network, with all its parts")
