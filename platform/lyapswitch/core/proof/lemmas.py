"""What a verifier is asked: an obligation as it stands, or lemmas that imply it and are easier to prove."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.expansion import Expansion, NoExpansionError, is_neuron
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, number, total, walk
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.coverage import Query
from lyapswitch.core.taylor.tape import Tape, approximate, bounds

MOST_SEARCHED, FEWEST_TURNED = 3, 3  # states
MOST_MULTIPLIED, MOST_NODES = 6, 1500  # states, and nodes of a quantity that is multiplied out


def _sides(box: np.ndarray, n: int) -> np.ndarray:
    """The sides of the box, across the first n variables, that miss the origin."""
    sides = [(end, state) for state in range(n) for end in (0, 1) if box[end, state]]
    boxes = np.repeat(box[None], len(sides), axis=0)
    for face, (end, state) in zip(boxes, sides, strict=True):
        face[:, state] = box[end, state]
    return boxes


class Translator:
    """Turns one system's obligations into queries."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.expansion = Expansion(system.n, system.radius)
        self._turned: dict[Obligation, Query | None] = {}

    def direct(self, obligation: Obligation) -> Query:
        """The obligation itself. One that reaches the origin is put in polar form, its vanishing divided out."""
        check_time()
        where = obligation.where
        if where.inner is ZERO:
            try:
                return self._polar(obligation)
            except NoExpansionError:
                pass  # the origin is then included, which asks for more
        return Query(obligation.quantity, where.constraints(self.system), where.box(self.system)[None])

    def turned(self, obligation: Obligation) -> Query | None:
        """The obligation along the axes of the level set that bounds it, or that it bounds, if those suit it better."""
        system, where = self.system, obligation.where
        if obligation not in self._turned and system.n >= FEWEST_TURNED and where.inner is not ZERO:
            from lyapswitch.core.proof.axes import along, principal_axes

            face, query = where.face or where.near, None
            held = face[0] if face else None
            for level in (*(atom.expr for atom in where.atoms[-1:]), -obligation.quantity):  # V − c, if either is
                if (axes := principal_axes(system, level, obligation.quantity, held)) is not None:
                    query = along(self.direct(obligation), system, axes)
                    break
            self._turned[obligation] = query
        return self._turned.get(obligation)

    def point(self, query: Query, values: np.ndarray) -> np.ndarray:
        """The full row for a point given by its `query.variables`, or a row for each of several."""
        row = np.tile((query.boxes[0, 0] + query.boxes[0, 1]) / 2, (*values.shape[:-1], 1))
        row[..., query.variables] = values
        if query.polar:
            row[..., : self.system.n] *= row[..., -1:]
        if query.axes is not None:
            row[..., : self.system.n] = row[..., : self.system.n] @ query.axes.T
        return row

    def midway(self, where: ClosedSet, row: np.ndarray) -> np.ndarray:
        """The full row, moved along its ray to halfway between the set's hole and its outer radius."""
        outer = min([*map(approximate, where.radii(self.system)), self.system.inradius])
        y, rest = np.split(row, [self.system.n])
        factor = (approximate(where.inner or ZERO) + outer) / (2 * self.system.norm.lengths(y))
        return np.concatenate([y * factor, rest])

    def _polar(self, obligation: Obligation) -> Query:
        """Every y ≠ 0 of the domain is r·u for 0 < r ≤ 1 and a u on a side of its box that misses the origin."""
        system, where = self.system, obligation.where
        box = ClosedSet().box(system)
        ends = box[:, : system.n]
        if (ends[0] > 0).any() or (ends[1] < 0).any():
            raise NoExpansionError  # the origin is outside the box
        quantity = self.expansion.leading(obligation.quantity)[1]
        atoms = [Atom(self.expansion.leading(expr)[1], relation) for expr, relation in where.irregular(system)]
        if any(expr.free & system.radius.free for expr in (quantity, *(atom.expr for atom in atoms))):
            square = system.radius**2 * system.norm.square(system.y)
            atoms += [Atom(square - radius**2) for radius in where.radii(system)]
        sides = [(side, state) for state in range(system.n) for side in (0, 1) if ends[side, state]]
        reach = np.abs(ClosedSet(outer=where.outer).box(system))
        box[1, -1] = min(1.0, max(reach[side] / abs(ends[side]) for side in sides) * (1 + 1e-12))
        return Query(quantity, tuple(atoms), _sides(box, system.n), polar=True)

    def _weighted(self, obligation: Obligation) -> Query | None:
        """The polar form along curves y_i = r^w_i · u_i, for a quantity that is of a higher order in some states.

        Every y ≠ 0 of the set's box lies on such a curve, from a u on a side of that box.
        """
        system, where = self.system, obligation.where
        if system.n > MOST_MULTIPLIED or len(walk([obligation.quantity])) > MOST_NODES:
            return None
        steps = 1e-5 * np.diag(system.domain.scale)
        values, errors = Tape([obligation.quantity]).enclose(system.points(np.vstack([steps, 2 * steps])))
        near, far = np.abs(values).reshape(2, -1)
        if (near > 100 * errors[: system.n, 0]).all() and (far < 5 * near).all():
            return None  # it is of the second order in every state, and a network's series takes seconds to show that
        from lyapswitch.core.expressions.polynomials import series, summed

        terms = series(obligation.quantity, system.n)
        kinks = {p: int(self.expansion.leading(coefficient)[0]) for p, coefficient in terms.items()}  # as in |v|·v²
        orders = [min((p[i] + kinks[p] for p in terms if p[i] == sum(p) > 0), default=0) for i in range(system.n)]
        box = ClosedSet(outer=where.outer).box(system)
        if min(orders) < 1 or max(orders) <= 2 or (box[0, : system.n] > 0).any() or (box[1, : system.n] < 0).any():
            return None
        expansion = Expansion(system.n, system.radius, [math.lcm(*orders) // order for order in orders])
        quantity = summed(terms)
        atoms = [Atom(expansion.leading(expr)[1], relation) for expr, relation in where.constraints(system)]
        box[1, -1] = 1.0
        return Query(expansion.leading(quantity)[1], tuple(atoms), _sides(box, system.n), polar=True)

    def lemmas(self, obligation: Obligation) -> Iterator[list[Query]]:
        """Lists of queries, each list of which implies the obligation."""
        if obligation.opaque or obligation.literal:
            return
        where, excluded = obligation.where, obligation.where.inner is not None
        try:
            offset = self.expansion.origin(obligation.quantity)
            if offset is ZERO and excluded and (pivots := self._definite(obligation.quantity, where)):
                yield pivots
            if offset is ZERO and excluded:
                polar = self._polar(obligation)
                if self.system.radius.data not in polar.variables:  # homogeneous: one sphere stands for all
                    yield [polar]
                    return
            if offset is not ZERO and not offset.free:
                for atom in where.constraints(self.system):
                    yield from self._multiplied(obligation, offset, atom)
            if where.inner is ZERO and (weighted := self._weighted(obligation)):
                yield [weighted]
        except NoExpansionError:
            pass
        if where.inner is ZERO and where.outer is not None:  # an expansion about the origin is loose far from it
            split = self._short_of_kinks(obligation.quantity, where.outer / 16)
            near, far = replace(where, outer=split), replace(where, inner=split)
            yield [self.direct(replace(obligation, where=part)) for part in (near, far)]

    def _short_of_kinks(self, quantity: Expr, radius: Expr) -> Expr:
        """The radius or, if a kink passes within it but not through the origin, one that falls short of that kink."""
        n, step = self.system.n, approximate(radius)
        if not (kinks := [node.args[0] for node in walk([quantity]) if node.op is Op.ABS and node.free]):
            return radius
        values, errors = Tape(kinks).enclose(self.system.points(np.vstack([np.zeros(n), step * np.eye(n)])))
        gaps, changes = np.abs(values[0]), np.linalg.norm(values[1:] - values[0], axis=0)
        close = (gaps > 100 * errors[0]) & (gaps < changes)
        return number(step * (gaps[close] / changes[close]).min() / 4) if close.any() else radius

    def _multiplied(self, obligation: Obligation, offset: Expr, atom: Atom) -> Iterator[list[Query]]:
        """The S-procedure: where h ≤ 0, q ≤ q − λh for λ > 0, and λ = q(0)/h(0) leaves a form that vanishes at 0.

        At the origin itself, either q(0) < 0, or h(0) > 0 and it is not in the set.
        """
        for h in (atom.expr, -atom.expr) if atom.relation == "==" else (atom.expr,):
            start = self.expansion.origin(h)
            if not start.free and start is not ZERO and bounds(offset / start)[0] > 0:
                form = obligation.quantity - offset - offset / start * (h - start)
                if pivots := self._definite(form, obligation.where):
                    yield pivots

    def _definite(self, form: Expr, where: ClosedSet) -> list[Query] | None:
        """form = yᵀM(y)y is negative for y ≠ 0 if each pivot of M(y)'s LDLᵀ factorisation is negative.

        M often depends on few of the states or none, and only those are searched.
        """
        if self.system.n <= MOST_SEARCHED and any(map(is_neuron, walk(self.system.motions))):
            return None  # with a network in the loop, M reads every state, and is far larger than the form
        try:
            system, matrix = self.system, self.expansion.matrix(form)
        except NoExpansionError:
            return None
        queries = []
        radii = (where.outer if system.norm.euclidean else None, system.domain.centred_radius)
        while matrix:
            check_time()
            (pivot, *row), *rest = matrix
            used = [y for y in system.y if y.free & pivot.free]
            atoms = [Atom(total(y * y for y in used) - radius**2) for radius in radii if radius] if used else []
            queries.append(Query(pivot, tuple(atoms), where.box(system)[None]))
            if pivot.rational is not None and pivot.rational >= 0:
                return None
            ratios = [entry * (ONE / pivot) for entry in row]
            upper = [[rest[i][1 + j] - ratios[i] * row[j] for j in range(i, len(row))] for i in range(len(row))]
            matrix = [[upper[min(i, j)][abs(i - j)] for j in range(len(row))] for i in range(len(row))]
        return queries
