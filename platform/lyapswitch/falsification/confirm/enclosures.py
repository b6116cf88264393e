"""Sets of states, and their images under functions that may have kinks (abs, min, max)."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.expressions.graph import Expr, Op, fold, rebuild, variable, walk
from lyapswitch.falsification.confirm.balls import Program

Box = list[arb]
ROUNDING = 2.0**-52  # the relative error of one operation on doubles, at most


class EnclosureError(ArithmeticError):
    """No finite enclosure was found."""


def sign(value: arb) -> int:
    """The sign all over the ball, or 0 if it is in doubt."""
    return int(value > 0) - int(value < 0)


def _above(total: np.ndarray, terms: int) -> np.ndarray:
    """At least the true value of a sum of that many products, none negative, that was computed in doubles."""
    return total * (1 + 2 * (terms + 2) * ROUNDING) + 1e-290


def doubles(balls: Sequence[arb]) -> tuple[np.ndarray, np.ndarray]:
    """Centres and radii of intervals that hold the balls."""
    centres, radii = np.array([(float(ball.mid()), float(ball.rad())) for ball in balls]).T
    return centres, _above(radii + ROUNDING * np.abs(centres), 2)


class Branch:
    """A function of `n` variables, with some of its kinks |u| written as u or −u.

    That is the function itself wherever no entry of `kinks` is negative. A kink that a box straddles is written as θ·u,
    with θ anywhere in [−1, 1]: this holds both its value and its generalised derivative. The branch is then
    not `smooth`.
    """

    def __init__(self, parts: Sequence[Expr], n: int, kinks: tuple[Expr, ...] = (), straddled: int = 0) -> None:
        self.parts, self.n, self.kinks, self.smooth = tuple(parts), n, kinks, not straddled
        self._signs = [arb(0, 1)] * straddled
        self._next = next((node for node in walk(parts) if node.op is Op.ABS and node.free), None)
        self._argument = Program(self._next.args if self._next else ())
        self._sides: dict[int, Branch] = {}

    def on(self, box: Box) -> Branch:
        """The branch, with no kink left in it, that is the function all over the box."""
        branch = self
        while branch._next is not None:
            branch = branch._side(sign(branch._argument(box + branch._signs)[0]))
        return branch

    def _side(self, side: int) -> Branch:
        if side not in self._sides and (kink := self._next) is not None:
            straddled = len(self._signs)
            written = kink.args[0] * (side or variable(self.n + straddled))
            parts = fold(self.parts, lambda node, args: written if node is kink else rebuild(node.op, args, node.data))
            kinks = (*self.kinks, written) if side else self.kinks
            self._sides[side] = Branch(parts, self.n, kinks, straddled + (not side))
        return self._sides[side]

    @cached_property
    def _values(self) -> Program:
        return Program(self.parts)

    @cached_property
    def _slopes(self) -> Program:
        return Program(jacobian(self.parts, self.n))

    def values(self, point: list) -> list:
        """The parts, on balls or, if the branch is smooth and has no kink left, on power series."""
        return self._values(point + self._signs)

    def slopes(self, point: list) -> list:
        """The partial derivatives of a branch that has no kink left, row after row."""
        return self._slopes(point + self._signs)

    def jacobian(self, box: Box) -> arb_mat:
        """A matrix M with f(a) − f(b) in M·(a − b) for all a and b in the box."""
        return arb_mat(len(self.parts), self.n, self.on(box).slopes(box))


class Zonotope(NamedTuple):
    """The points centre + generators·e, for all e with entries in [−1, 1]. The doubles mean exactly themselves.

    An image keeps the columns in their order and adds its errors as new ones. So each entry of e keeps its meaning from
    a set to its images, and no error grows by being wrapped in a box again and again.
    """

    centre: np.ndarray
    generators: np.ndarray

    @classmethod
    def around(cls, centre: np.ndarray, radii: np.ndarray) -> Zonotope:
        """The box with that centre and those half-widths."""
        return cls(np.array(centre, float), np.diag(np.array(radii, float)))

    @classmethod
    def stack(cls, sets: Sequence[Zonotope]) -> Zonotope:
        """The joint set of several, each of which is an image of the earlier ones or some rows of such an image."""
        width = max(one.generators.shape[1] for one in sets)
        rows = [np.pad(one.generators, ((0, 0), (0, width - one.generators.shape[1]))) for one in sets]
        return cls(np.concatenate([one.centre for one in sets]), np.vstack(rows))

    def rows(self, start: int, stop: int) -> Zonotope:
        return Zonotope(self.centre[start:stop], self.generators[start:stop])

    def radii(self) -> np.ndarray:
        return _above(np.abs(self.generators).sum(axis=1), self.generators.shape[1])

    def point(self) -> Box:
        return [arb(part) for part in self.centre.tolist()]

    def box(self) -> Box:
        return [arb(part, radius) for part, radius in zip(self.centre.tolist(), self.radii().tolist(), strict=True)]

    def affine(self, values: Sequence[arb], slopes: arb_mat) -> Zonotope:
        """A set that holds values + slopes·(x − centre) for each x of this one. Raises EnclosureError if not finite."""
        n, (centre, error) = len(self.centre), doubles(values)
        matrix, spread = (part.reshape(-1, n) for part in doubles(slopes.entries()))
        error = _above(error + (spread + 2 * n * ROUNDING * np.abs(matrix)) @ self.radii(), n + 3)
        if not (np.abs(centre) + error < 1e100).all():
            raise EnclosureError
        return Zonotope(centre, np.hstack([matrix @ self.generators, np.diag(error)]))

    def image(self, function: Sequence[Expr]) -> Zonotope:
        """A set that holds the image, by the mean value theorem. Raises EnclosureError unless that is Lipschitz."""
        branch = Branch(function, len(self.centre))
        return self.affine(branch.values(self.point()), branch.jacobian(self.box()))
