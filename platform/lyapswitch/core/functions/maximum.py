"""The pointwise maximum of quadratics, whose level sets are intersections and can fill the corners of a box."""

from dataclasses import dataclass, field

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr, Vector, affine, greatest
from lyapswitch.core.functions.function import Function


@dataclass(eq=False)
class Quadric(Function):
    """A polynomial of degree two: a weight for each product y_i · y_j with i ≤ j ≤ n, where y_n is 1."""

    weights: np.ndarray

    def _build(self, inputs: Vector) -> Expr:
        y = inputs[:-1]
        products = [term for i, part in enumerate(y) for term in (*(part * other for other in y[i:]), part)]
        return affine(self.weights[:-1], products, float(self.weights[-1]))


@dataclass(eq=False)
class Maximum(Function):
    """The greatest of the quadrics whose weights are the rows. It has no derivative: see `Condition.obligations`."""

    opaque = True
    weights: np.ndarray
    pieces: list[Quadric] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.pieces = list(map(Quadric, self.weights))

    @property
    def vanishes_at_origin(self) -> bool:
        return bool(self.weights[:, -1].max() == 0)

    def _build(self, inputs: Vector) -> Expr:
        return greatest([piece.value(inputs) for piece in self.pieces])

    def _build_rate(self, inputs: Vector, direction: Vector) -> Expr:
        raise InputError("a maximum of quadratics can only be a Lyapunov function")

    def __str__(self) -> str:
        return f"maximum of {len(self.pieces)} quadratics"
