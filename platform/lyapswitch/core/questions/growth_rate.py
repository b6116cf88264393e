"""Growth rate: a number U with |y(t)| ≤ C·exp(U·t)·|y(0)|, or C·Uᵗ·|y(0)| in discrete time, for every motion.

A linear system has a norm for its proof, and any other has Lyapunov functions. See docs/growth-rates.md.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np
from flint import arb_mat, ctx, fmpq, fmpq_mat

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.expansion import NoExpansionError
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, dot, number
from lyapswitch.core.model.norm import Norm
from lyapswitch.core.model.reader import Reader
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment, conditions_at
from lyapswitch.core.proof.conditions import Condition, Obligation
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.proof.family import Family, stored_number
from lyapswitch.core.questions.question import Proof, Question, Statement
from lyapswitch.core.questions.stability import Stability, containment
from lyapswitch.core.rates import storage
from lyapswitch.core.rates.graph import Graph
from lyapswitch.core.rates.matrices import NotLinearError
from lyapswitch.core.rates.norms import Norms, excess

Basis = list[list[Fraction]]


@dataclass(frozen=True, eq=False)
class GrowthRate(Question):
    """No key of a file asks it. It is asked, by a call, of the system of a question of `stability`."""

    name = "growth rate"
    keys = ()
    stability: Stability

    @classmethod
    def read(cls, statement: Statement, reader: Reader) -> None:
        return None

    @classmethod
    def of(cls, question: Question) -> GrowthRate:
        """The growth rate of that question's system. Raises InputError if it has none."""
        if isinstance(question, GrowthRate):
            return question
        question.statement.system.require_closed()
        if not isinstance(question, Stability):
            raise InputError(
                "a growth rate needs a plain problem of stability; remove `initial`, `unsafe` and the like"
            )
        if not question.system.norm.euclidean:  # as in the problem of a certificate of stability
            question = question.measured(Norm())
        system = question.system
        if "converge" in question.statement.source:
            raise InputError("a growth rate is that of the whole state; remove `converge`")
        if system.dwell is None:
            raise InputError("a growth rate needs a given dwell time; replace `minimize` with a number")
        if not system.rests(system.motions):
            raise InputError("a growth rate needs an exact equilibrium, at which every mode and reset is shown to rest")
        if system.domain.origin_on_a_side:
            raise InputError("a growth rate needs the equilibrium strictly inside the domain; widen the box")
        return cls(question.statement, system, question)

    @cached_property
    def scales(self) -> bool:
        """Whether the problem has no domain, and each positive multiple of a motion is a motion too."""
        system = self.system
        try:
            forms = [system.expansion.leading(part) for part in system.motions if part is not ZERO]
        except NoExpansionError:
            return False
        return system.is_global and all(order == 1 and not form.free & system.radius.free for order, form in forms)


def precision(blocks: int) -> Any:
    """The context in which a graph with that many blocks is built and used."""
    return ctx.workprec(192 + 80 * min(blocks, 64))


def graph_in(system: System, basis: Basis) -> Graph:
    return Graph(system, arb_mat(fmpq_mat([[fmpq(*entry.as_integer_ratio()) for entry in row] for row in basis])))


@dataclass(frozen=True, eq=False)
class RateProof(Proof):
    """The growth rate is at most `rate`."""

    question: GrowthRate
    rate: float

    def emptiness(self) -> list[Obligation] | None:
        return None  # the claim is of all motions that start near the equilibrium


@dataclass(frozen=True, eq=False)
class NormProof(RateProof):
    """No arc of the system's graph lengthens z = basis⁻¹·y. Its norm is the sum of `norms`, each on a block of z.

    In continuous time, stays with a dwell time are cut into pieces of the length `piece`.
    """

    basis: Basis
    piece: float
    norms: list[Norms]

    def excess(self) -> float:
        """Negative only if the claim is true."""
        try:
            with precision(len(self.norms)), np.errstate(all="ignore"):
                return excess(self.norms, graph_in(self.system, self.basis).arcs(self.rate, self.piece))
        except ZeroDivisionError, NotLinearError:
            return math.nan

    def obligations(self) -> list[Obligation]:
        quantity = -ONE if self.excess() < 0 else ONE
        return [*definedness(self.system), Obligation("no step lengthens the norm", "", quantity, ClosedSet())]

    def exported(self) -> list[Obligation]:
        raise InputError("a norm has no obligations for an SMT solver; prove it again with `lyapswitch check`")

    def encode(self) -> dict[str, Any]:
        basis = [list(map(str, row)) for row in self.basis]
        return {"rate": self.rate, "basis": basis, "piece": self.piece, "norms": list(map(storage.encode, self.norms))}

    @classmethod
    def decode(cls, question: GrowthRate, data: dict[str, Any]) -> Self:
        system, stored = question.system, data.get("norms")
        rate, piece = _stored_rate(system, data), stored_number(data, "piece")
        basis = storage.decode_basis(data.get("basis"), system.n)
        if not piece > 0 or not isinstance(stored, list):
            raise InputError("'piece' must be positive, and 'norms' must be a list")
        try:
            with precision(len(stored)):
                graph = graph_in(system, basis)
                ends = [(arc.source, arc.target) for arc in graph.arcs(rate, piece)]
        except ZeroDivisionError:
            raise InputError("'basis' is not invertible") from None
        except NotLinearError as error:
            raise InputError(f"'norms' prove nothing here, since {error}") from None
        norms = [storage.decode(item, graph.count, ends) for item in stored]
        if sum(norm.size for norm in norms) != system.n:
            raise InputError(f"the sizes of 'norms' must add up to the {system.n} states")
        return cls(question, rate, basis, piece, norms)


def growth(assignment: FunctionAssignment, rate: float, degree: int, radius: Expr | None = None) -> list[Condition]:
    """Within that radius V is positive, and grows more slowly than |y|^degree would at that rate."""
    ball, conditions = [ClosedSet(inner=ZERO, outer=radius)], []
    factor = number(rate) ** degree if assignment.system.discrete else ONE
    for site in assignment.sites:
        conditions += conditions_at("positive", site, ball, [-site.present])
    for flow in assignment.flows:
        conditions += conditions_at("growth", flow, ball, [flow.rate, -flow.present.times(number(rate) * degree)])
    for move in assignment.moves:
        name = "growth" if move.target is None else "switch"
        conditions += conditions_at(name, move, ball, [move.landing, -move.present.times(factor)])
    return list(dict.fromkeys(conditions))


def sandwich(
    assignment: FunctionAssignment, degree: int, radius: Expr | None, low: Expr | None, high: Expr | None
) -> list[Condition]:
    """Within that radius V is above low·|y|^degree and, where a motion starts, below high·|y|^degree, if given."""
    y, ball, conditions = assignment.system.y, [ClosedSet(inner=ZERO, outer=radius)], []
    size = dot(y, y) ** (degree // 2)
    if low is not None:
        conditions += [c for s in assignment.sites for c in conditions_at("floor", s, ball, [-s.present], low * size)]
    if high is not None:
        starts = assignment.starts.values()
        conditions += [c for s in starts for c in conditions_at("overshoot", s, ball, [s.present], -high * size)]
    return list(dict.fromkeys(conditions))


def walls(assignment: FunctionAssignment, radius: Expr | None, level: Expr) -> list[Condition]:
    """V is above the level wherever a motion could leave the domain, or the ball of that radius."""
    if radius is None:
        return containment(assignment, level)
    within = (Atom(dot(y := assignment.system.y, y) - radius**2),)
    conditions = [replace(c, where=case) for c in containment(assignment, level) for case in c.where.cases((within,))]
    for site in assignment.sites:
        conditions += conditions_at("ball", site, [ClosedSet(inner=radius, outer=radius)], [-site.present], level)
    for move in assignment.moves:
        beyond = [ClosedSet((Atom(radius**2 - dot(image, image)),), outer=radius) for image in move.images]
        conditions += conditions_at("ball", move, beyond, [-move.present], level)
    return list(dict.fromkeys(conditions))


@dataclass(frozen=True, eq=False)
class LyapunovProof(RateProof):
    """|y| is at most `overshoot` times what the rate makes of |y(0)|. V is at least `floor`·|y|^`degree`.

    With a `level`, that is so for ever from where V is at most the level and |y| at most any `radius`.
    With none, it is so until the motion leaves the domain.
    """

    family: Family
    degree: int
    floor: float
    overshoot: float
    level: float | None = None
    radius: float | None = None

    def __post_init__(self) -> None:
        if self.family.assignment.system is not self.system:
            raise InputError("the certificate's functions belong to another problem")
        if not self.system.rests(
            tuple(site.present.value(self.family.functions) for site in self.family.assignment.sites)
        ):
            raise InputError("the functions must vanish at the equilibrium")
        if not (self.degree in range(2, 65, 2) and self.floor > 0 and self.overshoot > 0):
            raise InputError("'degree' must be even and from 2 to 64, and 'floor' and 'overshoot' positive")
        if self.level is None and self.radius is not None:
            raise InputError("a 'radius' needs a 'level'")
        if self.level is not None and not (self.level > 0 and self.rate <= self.system.discrete):
            raise InputError("a 'level' must be positive, and needs a rate at which nothing grows")

    def obligations(self) -> list[Obligation]:
        assignment, radius = self.family.assignment, None if self.radius is None else number(self.radius)
        low, high = number(self.floor), number(self.floor) * number(self.overshoot) ** self.degree
        conditions = growth(assignment, self.rate, self.degree, radius)
        conditions += sandwich(assignment, self.degree, radius, low, high)
        if self.level is not None:
            conditions += walls(assignment, radius, number(self.level))
        return [*definedness(self.system), *self.family.obligations(conditions)]

    def encode(self) -> dict[str, Any]:
        names = ("rate", "degree", "floor", "overshoot", "level", "radius")
        return {name: getattr(self, name) for name in names} | self.family.encode()

    @classmethod
    def decode(cls, question: GrowthRate, data: dict[str, Any]) -> Self:
        system = question.system
        degree, floor, overshoot = (stored_number(data, key) for key in ("degree", "floor", "overshoot"))
        level, radius = (None if data.get(key) is None else stored_number(data, key) for key in ("level", "radius"))
        if radius is not None and radius <= 0:
            raise InputError("'radius' must be positive")
        family = Family.decode(system, system.dwell or ZERO, data)
        return cls(question, _stored_rate(system, data), family, int(degree), floor, overshoot, level, radius)


def _stored_rate(system: System, data: dict[str, Any]) -> float:
    if (rate := stored_number(data, "rate")) <= 0 and system.discrete:
        raise InputError("'rate' must be positive in discrete time")
    return rate
