"""What a verifier is asked: an obligation as it stands, or lemmas that imply it and are easier to prove."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lyapswitch.arithmetic.tape import approximate, bounds
from lyapswitch.deadline import check_time
from lyapswitch.expressions.conditions import Atom, Conjunction
from lyapswitch.expressions.expansion import Expansion, NoExpansionError
from lyapswitch.expressions.graph import ONE, ZERO, Expr, dot, total
from lyapswitch.obligations.obligation import Obligation
from lyapswitch.obligations.places import Place
from lyapswitch.systems.problem import Problem


@dataclass(frozen=True)
class Query:
    """`quantity < 0` at each point of the boxes where the atoms hold, `<` being read as `<=`.

    `boxes` has shape (count, 2, variables): low ends, then high ends. If `polar`, the states' variables are a direction
    u and the last variable is r, for the point y = r·u.
    """

    quantity: Expr
    atoms: Conjunction
    boxes: np.ndarray = field(compare=False)
    polar: bool = False

    @cached_property
    def variables(self) -> list[int]:
        """The variables that matter."""
        free = self.quantity.free
        for atom in self.atoms:
            free |= atom.expr.free
        return [i for i in range(free.bit_length()) if free >> i & 1]

    @cached_property
    def key(self) -> tuple[Expr, Conjunction, bytes]:
        return self.quantity, self.atoms, self.boxes[:, :, self.variables].tobytes()


class Translator:
    """Turns one problem's obligations into queries."""

    def __init__(self, problem: Problem, check_time: Callable[[], object] = lambda: None) -> None:
        self.problem, self.check_time = problem, check_time
        self.expansion = Expansion(problem.n, problem.radius)

    def direct(self, obligation: Obligation) -> Query:
        """The obligation itself. One that reaches the origin is put in polar form, its vanishing divided out."""
        check_time()
        place = obligation.place
        if place.inner is ZERO:
            try:
                return self._polar(obligation)
            except NoExpansionError:
                pass  # the origin is then included, which asks for more
        return Query(obligation.quantity, place.constraints(self.problem), place.box(self.problem)[None])

    def point(self, query: Query, values: np.ndarray) -> np.ndarray:
        """The full row for a point given by its `query.variables`."""
        row = query.boxes[0].mean(axis=0)
        row[query.variables] = values
        if query.polar:
            row[: self.problem.n] *= row[-1]
        return row

    def midway(self, place: Place, row: np.ndarray) -> np.ndarray:
        """The full row, moved along its ray to halfway between the place's hole and its outer radius."""
        outer = min(map(approximate, [*place.radii(self.problem), self.problem.domain.inradius]))
        y, rest = np.split(row, [self.problem.n])
        return np.concatenate([y * ((approximate(place.inner or ZERO) + outer) / (2 * np.linalg.norm(y))), rest])

    def _polar(self, obligation: Obligation) -> Query:
        """Every y ≠ 0 of the domain is r·u for a u on a side of the domain's box and 0 < r ≤ 1."""
        problem, place = self.problem, obligation.place
        quantity = self.expansion.leading(obligation.quantity)[1]
        atoms = [Atom(self.expansion.leading(expr)[1], relation) for expr, relation in place.atoms]
        if any(expr.free & problem.radius.free for expr in (quantity, *(atom.expr for atom in atoms))):
            atoms += [Atom(problem.radius**2 * dot(problem.y, problem.y) - r**2) for r in place.radii(problem)]
        box = Place().box(problem)
        nearest = np.abs(box[:, : problem.n]).min()
        box[1, -1] = 1.0 if place.outer is None else min(1.0, bounds(place.outer)[1] / nearest * (1 + 1e-12))
        boxes = np.repeat(box[None], 2 * problem.n, axis=0)
        for k, face in enumerate(boxes):
            face[:, k // 2] = box[k % 2, k // 2]
        return Query(quantity, tuple(atoms), boxes, polar=True)

    def lemmas(self, obligation: Obligation) -> Iterator[list[Query]]:
        """Lists of queries, each list of which implies the obligation."""
        if obligation.neural or obligation.condition == "defined":
            return
        place, excluded = obligation.place, obligation.place.inner is not None
        try:
            offset = self.expansion.origin(obligation.quantity)
            if offset is ZERO and excluded and (pivots := self._definite(obligation.quantity, place)):
                yield pivots
            if offset is ZERO and excluded:
                polar = self._polar(obligation)
                if self.problem.radius.data not in polar.variables:  # homogeneous: one sphere stands for all
                    yield [polar]
                    return
            for atom in place.constraints(self.problem) if offset is not ZERO and not offset.free else ():
                yield from self._multiplied(obligation, offset, atom)
        except NoExpansionError:
            pass
        if place.inner is ZERO and place.outer is not None:  # an expansion about the origin is loose far from it
            near, far = replace(place, outer=place.outer / 16), replace(place, inner=place.outer / 16)
            yield [self.direct(replace(obligation, place=part)) for part in (near, far)]

    def _multiplied(self, obligation: Obligation, offset: Expr, atom: Atom) -> Iterator[list[Query]]:
        """The S-procedure: where h ≤ 0, q ≤ q − λh for λ > 0, and λ = q(0)/h(0) leaves a form that vanishes at 0.

        At the origin itself, either q(0) < 0, or h(0) > 0 and it is not in the set.
        """
        for h in (atom.expr, -atom.expr) if atom.relation == "==" else (atom.expr,):
            start = self.expansion.origin(h)
            if not start.free and start is not ZERO and bounds(offset / start)[0] > 0:
                form = obligation.quantity - offset - offset / start * (h - start)
                if pivots := self._definite(form, obligation.place):
                    yield pivots

    def _definite(self, form: Expr, place: Place) -> list[Query] | None:
        """form = yᵀM(y)y is negative for y ≠ 0 if each pivot of M(y)'s LDLᵀ factorisation is negative.

        M often depends on few of the states or none, and only those are searched.
        """
        try:
            problem, matrix = self.problem, self.expansion.matrix(form)
        except NoExpansionError:
            return None
        queries = []
        while matrix:
            self.check_time()
            (pivot, *row), *rest = matrix
            used = [y for y in problem.y if y.free & pivot.free]
            atoms = [Atom(total(y * y for y in used) - radius**2) for radius in place.radii(problem)] if used else []
            queries.append(Query(pivot, tuple(atoms), place.box(problem)[None]))
            if pivot.rational is not None and pivot.rational >= 0:
                return None
            ratios = [entry * (ONE / pivot) for entry in row]
            upper = [[rest[i][1 + j] - ratios[i] * row[j] for j in range(i, len(row))] for i in range(len(row))]
            matrix = [[upper[min(i, j)][abs(i - j)] for j in range(len(row))] for i in range(len(row))]
        return queries
