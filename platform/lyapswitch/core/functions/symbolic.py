"""Functions that are given as an expression: the user's, and those of a sampler."""

from dataclasses import dataclass

from lyapswitch.core.expressions.graph import ZERO, Expr, Vector, substitute
from lyapswitch.core.expressions.parser import Requirement
from lyapswitch.core.functions.function import Function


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

    def __str__(self) -> str:
        return "function with a clock" if self.timed else "given function"
