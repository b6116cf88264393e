"""The pointwise maximum of quadratics, whose level sets are intersections and can fill the corners of a box.

Beside the states, the quadratics may read deadzones: by how much a linear signal is outside a range round zero. With
them V bends where a saturation begins to act.
"""

import itertools
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import Atom, Conjunction
from lyapswitch.core.expressions.graph import ZERO, Expr, Vector, affine, clipped, combine, dot, greatest
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.storage import stored_array

MAX_PIECES, MAX_ZONES = 128, 3  # in a file

type Cell = tuple[int, ...]  # for each deadzone, −1, 0 or 1: its signal is under its range, in it or over it


@dataclass(eq=False)
class Maximum(Function):
    """The greatest of the pieces. It has no derivative: see `proof.cases`.

    Attributes:
        weights: for each piece, a weight for each product ξ_i · ξ_j with i ≤ j. ξ is the states, the deadzones and 1.
        zones: for each deadzone, its signal's weights, and the ends of its range.
    """

    opaque = piecewise = True
    weights: np.ndarray
    zones: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    _heights: dict[tuple[Vector, Cell | None], list[Expr]] = field(default_factory=dict, init=False, repr=False)
    _piece_rates: dict[tuple[Vector, Vector, Cell], list[Expr]] = field(default_factory=dict, init=False, repr=False)

    @property
    def vanishes_at_origin(self) -> bool:
        return bool(self.weights[:, -1].max() == 0 and all(low <= 0 <= high for *_, low, high in self.zones))

    @property
    def cells(self) -> list[Cell]:
        return list(itertools.product((0, -1, 1), repeat=len(self.zones)))

    def _signals(self, vector: Vector) -> list[tuple[Expr, Expr, Expr]]:
        """Each deadzone's signal at the states in `vector`, and the ends of its range."""
        rows = [list(map(Fraction, row)) for row in self.zones.tolist()]
        return [
            (combine(zip(weights, vector[:-1], strict=True)), combine((), low), combine((), high))
            for *weights, low, high in rows
        ]

    def inside(self, inputs: Vector, cell: Cell) -> Conjunction:
        """The closed set in which the signals are on those sides."""
        atoms = []
        for (signal, low, high), side in zip(self._signals(inputs), cell, strict=True):
            atoms += {-1: [signal - low], 0: [low - signal, signal - high], 1: [high - signal]}[side]
        return tuple(map(Atom, atoms))

    def _features(self, inputs: Vector, cell: Cell | None) -> Vector:
        signals = self._signals(inputs)
        if cell is None:
            return (*inputs[:-1], *(signal - clipped(signal, low, high) for signal, low, high in signals))
        pairs = zip(signals, cell, strict=True)
        return (*inputs[:-1], *(signal - {-1: low, 0: signal, 1: high}[side] for (signal, low, high), side in pairs))

    def heights(self, inputs: Vector, cell: Cell | None = None) -> list[Expr]:
        """Each piece or, with a `cell`, the polynomial that it equals there."""
        if (inputs, cell) not in self._heights:
            xi = self._features(inputs, cell)
            products = [term for i, part in enumerate(xi) for term in (*(part * other for other in xi[i:]), part)]
            self._heights[inputs, cell] = [_weighted(row[:-1], products, row[-1]) for row in self.weights]
        return self._heights[inputs, cell]

    def rates(self, inputs: Vector, direction: Vector, cell: Cell) -> list[Expr]:
        """The rates of those polynomials."""
        if (key := (inputs, direction, cell)) not in self._piece_rates:
            xi, sides = self._features(inputs, cell), zip(self._signals(direction), cell, strict=True)
            motion = (*direction[:-1], *(rate if side else ZERO for (rate, _, _), side in sides))
            gradients = [[_weighted(row[:-1], xi, row[-1]) for row in rows[:-1]] for rows in self._hessians]
            self._piece_rates[key] = [dot(gradient, motion) for gradient in gradients]
        return self._piece_rates[key]

    @cached_property
    def _hessians(self) -> np.ndarray:
        """Each piece's second derivatives by ξ. They are exact: a weight is added to zero, or to itself."""
        size = int(np.sqrt(2 * self.weights.shape[1]))
        upper = np.zeros((len(self.weights), size, size))
        upper[:, *np.triu_indices(size)] = self.weights
        return upper + upper.swapaxes(1, 2)

    def _build(self, inputs: Vector) -> Expr:
        return greatest(self.heights(inputs))

    def _build_rate(self, inputs: Vector, direction: Vector) -> Expr:
        raise InputError("a maximum of quadratics can only be a Lyapunov function")

    def encode(self) -> dict[str, Any]:
        return {"kind": "maximum", "weights": self.weights.tolist(), "zones": self.zones.tolist()}

    @classmethod
    def decode(cls, data: dict[str, Any], n: int) -> Self:
        zones = stored_array(data["zones"], "zones", None, n + 2) if data.get("zones") else np.zeros((0, n + 2))
        size = n + len(zones)
        maximum = cls(stored_array(data["weights"], "weights", None, (size + 1) * (size + 2) // 2), zones)
        if len(maximum.weights) > MAX_PIECES or len(zones) > MAX_ZONES or not maximum.vanishes_at_origin:
            limits = f"at most {MAX_PIECES} pieces and {MAX_ZONES} deadzones"
            raise InputError(f"a maximum has {limits}, and it and they are zero at the equilibrium")
        return maximum

    def __str__(self) -> str:
        return f"maximum of {len(self.weights)} quadratics" + (" with deadzones" if len(self.zones) else "")


def _weighted(weights: np.ndarray, terms: list[Expr] | Vector, constant: float) -> Expr:
    """constant + Σ weight · term, with no work spent on terms that are zero."""
    kept = [i for i, term in enumerate(terms) if term is not ZERO] or [0]
    return affine(weights[kept], [terms[i] for i in kept], float(constant))
