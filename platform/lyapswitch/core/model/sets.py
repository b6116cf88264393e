"""The closed sets on which things are proved."""

import functools
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from lyapswitch.core.expressions.formulas import Atom, Conjunction, Formula
from lyapswitch.core.expressions.graph import ZERO, Expr, Vector, number
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape, bounds, sign_of

Box = tuple[tuple[float, ...], tuple[float, ...]]


@dataclass(frozen=True)
class ClosedSet:
    """The points of the domain where the atoms hold and inner ≤ |y| ≤ outer, for all values of the parameters.

    `inner` is None for no hole, and ZERO for a hole that is the origin alone. `face` is (state, 0 for low or 1 for
    high) on a side of a box domain. `within` has the low and the high ends of a box that cuts the set down. The
    clock is anywhere in [0, 1]. Distances are in the system's norm.
    """

    atoms: Conjunction = ()
    inner: Expr | None = None
    outer: Expr | None = None
    face: tuple[int, int] | None = None
    within: Box | None = None
    near: tuple[int, int] | None = None  # a face that the set lies along; it only guides the choice of boxes

    def cases(self, formula: Formula) -> list[ClosedSet]:
        """The parts of the set in which the formula holds."""
        return [replace(self, atoms=self.atoms + case) if case else self for case in formula]

    def radii(self, system: System) -> list[Expr]:
        """The radii of the balls round the origin that hold the set."""
        return [radius for radius in (self.outer, _domain_radius(system)) if radius is not None]

    def irregular(self, system: System) -> Conjunction:
        """The constraints that are not a box, nor a ball round the origin."""
        if system.domain.radius is _domain_radius(system):
            return self.atoms
        return self.atoms + inside(system, system.y)

    def constraints(self, system: System) -> Conjunction:
        """All that must hold beside being in `box`."""
        atoms = self.irregular(system) + _shell(system.norm.square(system.y), self.inner, tuple(self.radii(system)))
        if self.within:
            for y, low, high in zip(system.y, *self.within, strict=True):
                atoms += (Atom(number(low) - y), Atom(y - number(high)))
        return atoms

    def box(self, system: System) -> np.ndarray:
        """Two rows of doubles that hold the set."""
        box = system.box.copy()
        box[0, system.clock.data] = 0.0
        if self.outer is not None:
            reach = system.norm.reach(bounds(self.outer)[1], system.domain.box)
            box[:, : system.n] = np.minimum(np.maximum(box[:, : system.n], -reach), reach)
        if self.within is not None:
            box[:, : system.n] = box[:, : system.n].clip(*self.within)
        if self.face is not None:
            state, side = self.face
            box[1 - side, state] = system.domain.inner_box[side, state]
        return box


def as_box(ends: np.ndarray) -> Box:
    low, high = ends.tolist()
    return tuple(low), tuple(high)


def _domain_radius(system: System) -> Expr | None:
    return system.domain.centred_radius if system.norm.euclidean else None


@functools.lru_cache(maxsize=256)
def _shell(square: Expr, inner: Expr | None, radii: Vector) -> Conjunction:
    atoms = [Atom(square - radius**2, "==" if radius is inner else "<=") for radius in dict.fromkeys(radii)]
    if inner is not None and inner is not ZERO and inner not in radii:
        atoms.append(Atom(inner**2 - square))
    return tuple(atoms)


def edge(system: System) -> list[ClosedSet]:
    """The boundary of the domain: a set for each of `Domain.walls`."""
    if _domain_radius(system) is not None:
        return [ClosedSet(inner=system.domain.radius)]
    if system.domain.radius is not None:
        return [ClosedSet((Atom(system.domain.walls(system.y)[0], "=="),))]
    sides = (system.domain.low, system.domain.high)
    return [ClosedSet((_as_far(y, sides[side][i]),), face=(i, side)) for i, y in enumerate(system.y) for side in (0, 1)]


def _as_far(value: Expr, limit: Expr) -> Atom:
    """A square that follows from reaching a side of a box, and lets a quadratic's level be proved by a matrix."""
    return Atom(limit**2 * Fraction(9999, 10000) - value**2)


def leaves(system: System, image: Vector) -> Formula:
    """Where the image is not strictly inside the domain: a case for each of `Domain.walls`."""
    domain = system.domain
    if domain.radius is not None:
        return tuple((Atom(-wall),) for wall in domain.walls(image))
    return tuple(
        (Atom(gap), _as_far(part, limit)) if sign_of(limit) == outward else (Atom(gap),)
        for part, low, high in zip(image, domain.low, domain.high, strict=True)
        for gap, limit, outward in ((part - low, low, -1), (high - part, high, 1))
    )


def inside(system: System, image: Vector) -> Conjunction:
    """Where the image is in the domain."""
    return tuple(map(Atom, system.domain.walls(image)))


def satisfied(formula: Formula, points: np.ndarray, tolerance: float | np.ndarray = 0.0) -> np.ndarray:
    """Which points meet the closed formula, in floating point."""
    result = np.full(len(points), () in formula)
    for case in filter(None, formula):
        values = Tape([atom.expr for atom in case])(points)
        values = np.where([atom.relation == "==" for atom in case], np.abs(values), values)
        result |= (values <= np.reshape(tolerance, (-1, 1))).all(axis=1)
    return result


def may_hold(formula: Formula, points: np.ndarray) -> np.ndarray:
    """Which points are not shown, with rounding allowed for, to miss the closed formula."""
    result = np.full(len(points), () in formula)
    for case in filter(None, formula):
        values, errors = Tape([atom.expr for atom in case]).enclose(points)
        values = np.where([atom.relation == "==" for atom in case], np.abs(values), values)
        result |= ~(values > errors).any(axis=1)
    return result
