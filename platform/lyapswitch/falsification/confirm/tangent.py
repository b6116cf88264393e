"""The system as it looks from very near x*: linear fields and resets, and cones for guards and `where`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from lyapswitch.core.expressions.calculus import jacobian
from lyapswitch.core.expressions.expansion import NoExpansionError
from lyapswitch.core.expressions.formulas import ALWAYS, NEVER, Atom, Formula, at, both, either, without
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, Vector, dot, linear_form, substitute, walk
from lyapswitch.core.model.domain import Domain
from lyapswitch.core.model.system import Mode, Switch, System
from lyapswitch.core.questions.stability import Stability
from lyapswitch.core.taylor.tape import approximate, sign_of
from lyapswitch.falsification.confirm.boundaries import within
from lyapswitch.simulation.charts import Atlas

Matrix = list[list[Expr]]
ROOM = 10**9  # how much larger the tangent system's domain is than the problem's


def floats(matrix: Matrix) -> np.ndarray:
    return np.array([[approximate(entry) for entry in row] for row in matrix])


def times(matrix: Matrix, vector: Sequence[Expr]) -> Vector:
    return tuple(dot(row, vector) for row in matrix)


def enabled(system: System, switch: Switch) -> Formula:
    """Where a switch may be taken, with strict inequalities kept strict."""
    landing = system.modes[switch.target].where
    return both([switch.guard, at(landing, switch.reset) if switch.reset else landing])


class Tangent:
    """The tangent system of a problem whose parameters are all fixed.

    `rests` says whether every mode and reset keeps x* where it is, for all values that the parameters could have had.
    """

    def __init__(self, question: Stability, rests: bool) -> None:
        self.question, self.system, self.rests, self.atlas = question, question.system, rests, Atlas(question.system)
        self.excluded = ZERO if rests else question.exclude  # staying within this distance of x* refutes nothing

    def changed(self, modes: Mapping[str, Mode], switches: tuple[Switch, ...]) -> Tangent:
        """The same question, of a system with other modes and switches."""
        return Tangent(replace(self.question, system=replace(self.system, modes=modes, switches=switches)), self.rests)

    def leading(self, expr: Expr) -> tuple[Fraction, Expr] | None:
        """(k, e₀) with e(r·u) = r^k (e₀(u) + o(1)) as r → 0, if there is such a form."""
        try:
            order, form = self.system.expansion.leading(expr)
            (limit,) = substitute([form], {self.system.radius.data: ZERO})
        except NoExpansionError, ZeroDivisionError:
            return None
        remainders = {node for node in walk([limit]) if node.op is Op.UNKNOWN} - set(walk(self.system.origin))
        return None if remainders else (order, limit)

    def form(self, expr: Expr) -> Expr:
        """The leading form, which is zero where the sign near x* is not known."""
        return lead[1] if (lead := self.leading(expr)) else ZERO

    def first_order(self, image: Vector) -> Vector | None:
        """The g with g(r·u) = r·g(u) and image(y) = g(y) + O(|y|^k) for some k > 1, if there is one."""
        if not self.system.rests(image):
            return None
        leads = [(2, ZERO) if part is ZERO else self.leading(part) or (0, ZERO) for part in image]
        return None if min(k for k, _ in leads) < 1 else tuple(form if k == 1 else ZERO for k, form in leads)

    def matrix(self, image: Vector) -> Matrix | None:
        """The matrix of `first_order`, if that is linear."""
        linear = all(
            not (form := linear_form(part))[0]
            and all(term.op is Op.VARIABLE and term.data < self.system.n for term in form[1])
            for part in image
        )
        if (parts := image if linear else self.first_order(image)) is None:
            return None
        rows = [jacobian([part], self.system.n) for part in parts]
        return None if any(entry.free or math.isnan(approximate(entry)) for row in rows for entry in row) else rows

    @cached_property
    def fields(self) -> dict[str, Matrix]:
        """The linearisation of each mode that has one."""
        found = {name: self.matrix(mode.field) for name, mode in self.system.modes.items()}
        return {name: matrix for name, matrix in found.items() if matrix is not None}

    @cached_property
    def resets(self) -> dict[int, Matrix]:
        """The linearised reset of each switch that has one, joins two of `fields`, and may be taken near x*."""
        identity = [[ONE if i == j else ZERO for j in range(self.system.n)] for i in range(self.system.n)]
        found = {
            index: self.matrix(switch.reset) if switch.reset else identity
            for index, switch in enumerate(self.system.switches)
            if switch.source in self.fields and switch.target in self.fields and self.near(switch.guard) != NEVER
        }
        return {index: matrix for index, matrix in found.items() if matrix is not None}

    def _sign(self, expr: Expr) -> int:
        """The sign at x*, or 0 if it is zero or in doubt."""
        try:
            return sign_of(self.system.expansion.origin(expr))
        except NoExpansionError:
            return 0

    def near(self, condition: Formula) -> Formula:
        """The condition near x*: only the atoms that are not settled there remain."""
        cases = []
        for case in condition:
            signs = [self._sign(atom.expr) for atom in case]
            if not any(sign > 0 or (sign and atom.relation == "==") for sign, atom in zip(signs, case, strict=True)):
                cases.append((tuple(atom for sign, atom in zip(signs, case, strict=True) if not sign),))
        return either(cases)

    @cached_property
    def inward(self) -> Formula:
        """The domain near x*: the walls on which x* may lie."""
        return self.near(within(self.system.domain.walls(self.system.y)))

    @cached_property
    def confined(self) -> Tangent:
        """The same question, with no mode active beyond those walls."""
        if self.inward == ALWAYS:
            return self
        modes = {name: replace(mode, where=both([mode.where, self.inward])) for name, mode in self.system.modes.items()}
        return self.changed(modes, self.system.switches)

    def all_round(self, condition: Formula) -> bool:
        """Whether the condition holds on a whole neighbourhood of x*."""
        near = self.near(condition)
        return near == ALWAYS or (1 < len(near) <= 4 and without(ALWAYS, near) == NEVER)

    def cone(self, condition: Formula) -> Formula:
        """The condition near x*, with each atom replaced by its leading form."""
        cases = []
        for case in self.near(condition):
            leads = [self.leading(atom.expr) for atom in case]
            atoms = [Atom(lead[1], atom.relation) for atom, lead in zip(case, leads, strict=True) if lead and lead[0]]
            if len(atoms) == len(case):
                cases.append((tuple(atoms),))
        return either(cases)

    def scales(self, images: Iterable[Vector], conditions: Iterable[Formula]) -> bool:
        """Whether each image has g(r·y) = r·g(y), and each atom of the conditions keeps its sign along every ray."""
        atoms = [atom.expr for condition in conditions for case in condition for atom in case]
        return all(self.first_order(image) == image for image in images) and all(self.form(g) is g for g in atoms)

    @cached_property
    def free_modes(self) -> list[str]:
        """The modes with a linearisation that may stay active all round x*."""
        return [name for name in self.fields if self.all_round(self.system.modes[name].where)]

    @cached_property
    def free_switches(self) -> list[int]:
        """The switches between free modes that may be taken all round x*."""
        switches, free = self.system.switches, set(self.free_modes)
        joined = [i for i in self.resets if switches[i].source in free and switches[i].target in free]
        return [i for i in joined if self.all_round(switches[i].guard)]

    @cached_property
    def limit_system(self) -> tuple[System, dict[Switch, int]]:
        """The tangent system as a problem to simulate, and the index in this problem of each of its switches."""
        domain, modes, indices = self.system.domain, {}, {}
        for name, mode in self.system.modes.items():
            if (where := self.cone(mode.where)) and (field := self.first_order(mode.field)):
                modes[name] = Mode(name, field, where, stay=mode.stay)
        for index, switch in enumerate(self.system.switches):
            if switch.source in modes and switch.target in modes and (guard := self.cone(switch.guard)):
                reset = self.first_order(switch.reset) if switch.reset else None
                if reset or not switch.reset:
                    indices[Switch(switch.source, switch.target, guard, reset)] = index
        wide = Domain(tuple(ROOM * side for side in domain.low), tuple(ROOM * side for side in domain.high))
        return replace(self.system, modes=modes, switches=tuple(indices), domain=wide), indices

    @cached_property
    def exact(self) -> bool:
        """Whether `limit_system` is the problem itself near x*, and has no strict inequality."""
        system, (limit_system, indices) = self.system, self.limit_system
        pairs = [(mode.field, system.modes[name].field) for name, mode in limit_system.modes.items()]
        pairs += [(switch.reset, system.switches[index].reset) for switch, index in indices.items() if switch.reset]  # type: ignore[misc]
        conditions = [system.modes[name].where for name in limit_system.modes]
        conditions += [system.switches[index].guard for index in indices.values()]
        atoms = [atom for condition in conditions for case in self.near(condition) for atom in case]
        return all(a == b for a, b in pairs) and all(self.form(g) is g and relation != "<" for g, relation in atoms)

    @cached_property
    def homogeneous(self) -> bool:
        """Whether `limit_system` is the problem itself everywhere, so that no orbit is isolated."""
        system, limit_system = self.system, self.limit_system[0]
        if (len(limit_system.modes), len(limit_system.switches)) != (len(system.modes), len(system.switches)):
            return False
        return self.exact and all(self.near(condition) == condition for condition in set(system.formulas))
