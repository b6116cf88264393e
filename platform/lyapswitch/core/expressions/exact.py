"""Deciding that an expression is exactly zero. No tolerance ever says yes; a test in floats may only say no."""

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from lyapswitch.core.expressions.graph import ZERO, Expr, Op, coefficients, fold
from lyapswitch.core.expressions.operators import OPERATORS

MAX_SYMBOLIC_NODES = 200


def interpret(expr: Expr, library: Any, convert: Callable[[Any], Any], leaf: Callable[[Expr], Any]) -> Any:
    """The expression in another number system.

    `library` has `pi` and the functions that the operators call; `convert` takes a Fraction; `leaf` gives the
    value of a variable or an unknown.
    """

    def rule(node: Expr, args: list[Any]) -> Any:
        match node.op:
            case Op.VARIABLE | Op.UNKNOWN:
                return leaf(node)
            case Op.SUM | Op.AFFINE:
                constant, weights = coefficients(node)
                return sum((convert(w) * arg for w, arg in zip(weights, args, strict=True)), convert(constant))
            case Op.PRODUCT:
                return args[0] * args[1]
            case Op.PI:
                return library.pi
        return OPERATORS[node.op].value(library)(args[0], convert(Fraction(node.data)))

    return fold([expr], rule)[0]


@functools.lru_cache(maxsize=4096)
def is_zero(expr: Expr) -> bool:
    """True only if the expression is zero for every value of its variables. False means "not shown"."""
    if expr.rational is not None:
        return expr is ZERO
    if _is_large(expr):
        return False
    try:
        if not abs(interpret(expr, math, float, lambda node: 0.61 + 0.07 * math.sin(node.data))) <= 1e-7:
            return False
    except ArithmeticError, ValueError:  # undefined or vast, where SymPy would take 1/∞ for zero, or never finish
        return False
    if _expanded_terms(expr) > 10_000:
        return False
    import sympy

    symbolic = interpret(expr, sympy, sympy.Rational, lambda node: sympy.Symbol(f"{node.op}_{node.data}", real=True))
    return bool(sympy.expand(sympy.numer(sympy.together(symbolic))) == 0)


def _is_large(expr: Expr) -> bool:
    seen, stack = {expr}, [expr]
    while stack and len(seen) <= MAX_SYMBOLIC_NODES:
        new = set(stack.pop().args) - seen
        seen |= new
        stack += new
    return len(seen) > MAX_SYMBOLIC_NODES


def _expanded_terms(expr: Expr) -> float:
    """At least the number of terms that multiplying out would make."""

    def rule(node: Expr, sizes: list[float]) -> float:
        return sizes[0] * sizes[1] if node.op is Op.PRODUCT else 1.0 + sum(sizes)

    return fold([expr], rule)[0]
