"""Functions that the user gives."""

from dataclasses import dataclass

from lyapswitch.core.expressions.graph import ZERO, Expr, Vector, substitute
from lyapswitch.core.expressions.parser import Requirement
from lyapswitch.core.functions.function import Function


@dataclass(eq=False)
class Symbolic(Function):
    """expr(y) − expr(0), for an expression of the user's."""

    expr: Expr
    requirements: tuple[Requirement, ...] = ()

    def _build(self, inputs: Vector) -> Expr:
        here, origin = (
            substitute([self.expr], dict(enumerate(y)))[0] for y in (inputs[:-1], [ZERO] * len(inputs[:-1]))
        )
        return here - origin

    def __str__(self) -> str:
        return "given function"
