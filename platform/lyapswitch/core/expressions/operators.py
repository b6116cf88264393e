"""The functions of one argument, each with its value, derivative, enclosure and exports.

Sums, products and leaves are the structure of the graph, and every reader of it handles them itself. For any other
node it looks here. An operator with no entry is an error in Python, and NaN in compiled code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

from lyapswitch.core.arithmetic import elementary
from lyapswitch.core.arithmetic.kernels import inlined
from lyapswitch.core.expressions.graph import ONE, PI, Expr, Op, apply

Restriction = Literal["nonzero", "positive", "nonnegative"]
_TANH = "(- 1.0 (/ 2.0 (+ 1.0 (exp (* 2.0 {u})))))"


@dataclass(frozen=True)
class Operator:
    """A function g(u). Only the power uses p, its exponent.

    Attributes:
        value: given a library with `exp`, `sin` and so on, such as `math` or SymPy, the function (u, p) ↦ g(u).
        slope: g′(u), from the node g(u) and from u.
        enclosure: the compiled expansion of g over an interval, as `lyapswitch.core.arithmetic.elementary` defines it.
        smtlib: g(u) in SMT-LIB, or an assertion that fixes the new constant `@` at g(u). None if there is no such term.
        dreal: dReal's name for g. None if it has none.
        name: what a problem file calls g. None if it cannot be written as a call.
        restriction: what u must be for g to be defined.
        integral: a function of u, defined everywhere, whose derivative is g(u). None if none is known.
    """

    value: Callable[[Any], Callable[[Any, Any], Any]]
    slope: Callable[[Expr, Expr], Expr]
    enclosure: Callable[..., Any]
    smtlib: str | None = None
    dreal: str | None = None
    name: str | None = None
    restriction: Restriction | None = None
    integral: Callable[[Expr], Expr] | None = None


OPERATORS = {
    Op.TANH: Operator(
        value=lambda library: lambda u, p: library.tanh(u),
        slope=lambda g, u: apply(Op.SECH2, u),
        enclosure=elementary.tanh,
        smtlib=_TANH,
        dreal="tanh",
        name="tanh",
        integral=lambda u: apply(Op.LOG, apply(Op.EXP, u) + apply(Op.EXP, -u)),
    ),
    Op.SECH2: Operator(
        value=lambda library: lambda u, p: 1 - library.tanh(u) * library.tanh(u),
        slope=lambda g, u: -2 * g * apply(Op.TANH, u),
        enclosure=elementary.sech_squared,
        smtlib=f"(- 1.0 (* {_TANH} {_TANH}))",
    ),
    Op.SIN: Operator(
        value=lambda library: lambda u, p: library.sin(u),
        slope=lambda g, u: apply(Op.COS, u),
        enclosure=elementary.sine,
        smtlib="(sin {u})",
        dreal="sin",
        name="sin",
        integral=lambda u: -apply(Op.COS, u),
    ),
    Op.COS: Operator(
        value=lambda library: lambda u, p: library.cos(u),
        slope=lambda g, u: -apply(Op.SIN, u),
        enclosure=elementary.cosine,
        smtlib="(cos {u})",
        dreal="cos",
        name="cos",
        integral=lambda u: apply(Op.SIN, u),
    ),
    Op.ABS: Operator(
        value=lambda library: lambda u, p: abs(u),
        slope=lambda g, u: u / g,  # undefined at the kink, as it should be
        enclosure=elementary.absolute,
        smtlib="(ite (< {u} 0.0) (- {u}) {u})",
        dreal="abs",
        name="abs",
        integral=lambda u: u * apply(Op.ABS, u) / 2,
    ),
    Op.RECIPROCAL: Operator(
        value=lambda library: lambda u, p: 1 / u,
        slope=lambda g, u: -(g * g),
        enclosure=elementary.reciprocal,
        smtlib="(/ 1.0 {u})",
        restriction="nonzero",
    ),
    Op.EXP: Operator(
        value=lambda library: lambda u, p: library.exp(u),
        slope=lambda g, u: g,
        enclosure=elementary.exponential,
        smtlib="(exp {u})",
        dreal="exp",
        name="exp",
        integral=lambda u: apply(Op.EXP, u),
    ),
    Op.LOG: Operator(
        value=lambda library: lambda u, p: library.log(u),
        slope=lambda g, u: ONE / u,
        enclosure=elementary.logarithm,
        smtlib="(=> (> {u} 0.0) (= (exp @) {u}))",
        dreal="log",
        name="log",
        restriction="positive",
    ),
    Op.POWER: Operator(  # its exports and its restriction depend on the exponent
        value=lambda library: lambda u, p: ((u + abs(u)) / 2) ** p,
        slope=lambda g, u: g.data * u ** (g.data - 1),
        enclosure=elementary.fractional_power,
    ),
    Op.ERF: Operator(
        value=lambda library: lambda u, p: library.erf(u),
        slope=lambda g, u: 2 * PI ** Fraction(-1, 2) * apply(Op.EXP, -(u * u)),
        enclosure=elementary.error_function,
    ),
    Op.ATAN: Operator(
        value=lambda library: lambda u, p: library.atan(u),
        slope=lambda g, u: ONE / (u * u + 1),
        enclosure=elementary.arctangent,
        smtlib="(and (< (- 2.0) @) (< @ 2.0) (> (cos @) 0.0) (= (sin @) (* {u} (cos @))))",
        dreal="atan",
        name="atan",
        integral=lambda u: u * apply(Op.ATAN, u) - apply(Op.LOG, u * u + 1) / 2,
    ),
}


def slope(node: Expr) -> Expr:
    """g′(u) for a node g(u)."""
    return OPERATORS[node.op].slope(node, *node.args)


def compiled_dispatch(kernel_of: Callable[[Operator], Callable[..., Any]], unknown: Callable[..., Any]) -> Any:
    """The compiled function (code, arguments) ↦ kernel(*arguments), for the kernel of the operator with that code.

    It tries the operators in the order of the table, and calls `unknown` for any other code.
    """

    def link(code: int, kernel: Callable[..., Any], otherwise: Callable[..., Any]) -> Any:
        return inlined(lambda op, arguments: kernel(*arguments) if op == code else otherwise(op, arguments))

    dispatch = inlined(lambda op, arguments: unknown(*arguments))
    for op, operator in reversed(OPERATORS.items()):
        dispatch = link(int(op), kernel_of(operator), dispatch)
    return dispatch
