"""A function of the states, as an exact expression. That expression is what is proved."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.graph import ONE, Expr, Vector


def describe(kind: str, clocked: bool) -> str:
    return f"{kind} with a clock" if clocked else kind


@dataclass(eq=False)
class Function(ABC):
    """V(y, s), where y = x − x* and s is the clock. Its `inputs` are expressions for the n states and then for s."""

    opaque: ClassVar[bool] = False  # whether it has no algebraic structure that a lemma could use
    piecewise: ClassVar[bool] = False  # whether its conditions must be taken by cases
    _values: dict[Vector, Expr] = field(default_factory=dict, init=False, repr=False)
    _rates: dict[tuple[Vector, Vector], Expr] = field(default_factory=dict, init=False, repr=False)

    @property
    def clocked(self) -> bool:
        """Whether V depends on s."""
        return False

    @property
    def vanishes_at_origin(self) -> bool:
        """Whether V(0, s) = 0 by its form."""
        return True

    @abstractmethod
    def _build(self, inputs: Vector) -> Expr: ...

    def encode(self) -> dict[str, Any]:
        """As JSON values. Each of `storage.KINDS` has this, and `decode(data, states)` as its inverse."""
        raise TypeError(f"a {type(self).__name__} has no stored form")

    def value(self, inputs: Vector) -> Expr:
        inputs = inputs if self.clocked else (*inputs[:-1], ONE)
        if inputs not in self._values:
            self._values[inputs] = self._build(inputs)
        return self._values[inputs]

    def rate(self, inputs: Vector, direction: Vector) -> Expr:
        """dV/dt when the inputs, each a variable or a constant, change at the rates `direction`."""
        if (inputs, direction) not in self._rates:
            self._rates[inputs, direction] = self._build_rate(inputs, direction)
        return self._rates[inputs, direction]

    def _build_rate(self, inputs: Vector, direction: Vector) -> Expr:
        rates = {part.data: rate for part, rate in zip(inputs, direction, strict=True) if part.free}
        return derivative([self.value(inputs)], rates)[0]
