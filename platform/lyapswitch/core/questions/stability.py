"""Stability: from which region does every motion reach the equilibrium, or a small set round it?

The conditions are those of the first theorem in docs/proofs.md. The system is taken about the equilibrium.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import closure
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, number
from lyapswitch.core.model.reader import Reader
from lyapswitch.core.model.sets import ClosedSet, edge, leaves
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment, conditions_at
from lyapswitch.core.proof.conditions import Condition, Obligation
from lyapswitch.core.proof.continuation import continuation
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.proof.family import Family, stored_dwell, stored_number
from lyapswitch.core.questions.question import Proof, Question, Statement
from lyapswitch.core.taylor.tape import approximate, bounds


@dataclass(frozen=True, eq=False)
class Stability(Question):
    """`exclude` is the largest radius allowed for the hole round the equilibrium, in which V need not decrease.

    If `regional`, V need decrease only inside the region of attraction that is certified, and not all over the domain.
    """

    name = "stability"
    keys = ("goal", "exclude")
    exclude: Expr
    regional: bool

    @classmethod
    def read(cls, statement: Statement, reader: Reader) -> Self:
        keys, system = reader.keys, statement.system.about(reader.equilibrium)
        domain = system.domain
        if domain.radius is None:
            entries = filter(None, reader.by_state(keys["domain"].mapping()["box"], True))
            for entry, low, high in zip(entries, domain.low, domain.high, strict=True):
                for gap in (-low, high):
                    reader.require_size(gap, entry, "the equilibrium must lie strictly inside the domain")
        exclude = domain.inradius / 100
        if "exclude" in keys:
            exclude = reader.constant(keys["exclude"])
            reader.require_size(exclude, keys["exclude"], "the hole's radius must be positive")
            if not bounds(exclude)[1] < min(domain.inner_box[1].min(), -domain.inner_box[0].max()):
                keys["exclude"].fail("the hole must lie strictly inside the domain; make `exclude` smaller")
        regional = "goal" in keys and keys["goal"].choice(("domain", "region")) == "region"
        return cls(statement, system, exclude, regional)


def decay(assignment: FunctionAssignment, inner: Expr, outer: Expr | None = None) -> list[Condition]:
    """Between those radii V is positive, decreases along each mode, and falls at each switch that changes it."""
    shell, conditions = [ClosedSet(inner=inner, outer=outer)], []
    for site in assignment.sites:
        conditions += conditions_at("positive", site, shell, [-site.present])
    for flow in assignment.flows:
        conditions += conditions_at("decrease", flow, shell, [flow.rate])
    for move in assignment.moves:
        name = "decrease" if move.target is None else "switch"
        conditions += conditions_at(name, move, shell, [move.landing, -move.present])
    return list(dict.fromkeys(conditions))


def confinement(assignment: FunctionAssignment, level: Expr = ZERO) -> list[Condition]:
    """V is above the level on the edge of the domain, and wherever a move would leave it."""
    system, conditions = assignment.system, []
    for site in assignment.sites:
        conditions += conditions_at("edge", site, edge(system), [-site.present], level)
    for move in assignment.moves:
        outward = [case for image in move.images for case in ClosedSet().cases(leaves(system, image))]
        conditions += conditions_at("stay", move, outward, [-move.present], level)
    return list(dict.fromkeys(conditions))


def trapping(assignment: FunctionAssignment, hole: Expr, level: Expr = ZERO) -> list[Condition]:
    """V is below the level in the hole, and after any move from it."""
    ball, conditions = [ClosedSet(outer=hole)], []
    for site in assignment.sites:
        conditions += conditions_at("hole", site, ball, [site.present], -level)
    for move in assignment.moves:
        if move.images:
            conditions += conditions_at("hole", move, ball, [move.landing], -level)
    return list(dict.fromkeys(conditions))


def bounding(assignment: FunctionAssignment, radius: Expr, level: Expr = ZERO) -> list[Condition]:
    """V is above the level outside the ball of that radius."""
    far = [ClosedSet(inner=radius)]
    return list(dict.fromkeys(c for s in assignment.sites for c in conditions_at("bound", s, far, [-s.present], level)))


def rest(system: System, radius: Expr) -> list[Obligation]:
    """A mode or a reset that is not shown to rest at the equilibrium cannot act within that distance of it."""
    ball, obligations = ClosedSet(outer=radius), []
    for mode in system.modes.values():
        if not system.rests(mode.field):
            obligations += [Obligation("rest", mode.name, ONE, case) for case in ball.cases(closure(mode.where))]
    for switch in system.switches:
        if switch.reset and not system.rests(switch.reset):
            cases = ball.cases(system.allowed(switch))
            obligations += [Obligation("rest", switch.source, ONE, case, switch.target) for case in cases]
    return obligations


@dataclass(frozen=True, eq=False)
class StabilityProof(Proof):
    """Motions that start in the domain with V ≤ `level` stay there, and end up with V ≤ `inner_level`.

    That inner set, and the hole (a ball of radius `hole`), lie within `radius` of the equilibrium. If there is a
    `local` family, it decays throughout that ball, so motions converge.
    """

    question: Stability
    family: Family
    hole: float
    level: float
    inner_level: float
    radius: float
    local: Family | None = None

    def __post_init__(self) -> None:
        dwell = self.family.assignment.dwell if self.system.dwell is None else self.system.dwell
        for family in filter(None, (self.family, self.local)):
            if family.assignment.system is not self.system or family.assignment.dwell is not dwell:
                raise InputError("the certificate's functions belong to another problem, or to another dwell time")

    @property
    def bound(self) -> float:
        """The ultimate bound: motions end up within this distance of the equilibrium. 0 means that they converge."""
        return 0.0 if self.local else self.radius

    def obligations(self) -> list[Obligation]:
        system, assignment = self.system, self.family.assignment
        hole, level, inner, radius = map(number, (self.hole, self.level, self.inner_level, self.radius))
        # These are comparisons of saved numbers, stated as obligations so that every verifier sees them.
        small_hole = self.hole <= min(self.radius, bounds(self.question.exclude)[1])
        gaps = [-hole, inner - level, -ONE if small_hole else ONE]
        conditions = [c.under(level) if self.question.regional else c for c in decay(assignment, hole)]
        conditions += confinement(assignment, level)
        conditions += trapping(assignment, hole, inner) + bounding(assignment, radius, inner)
        obligations = [
            *(Obligation("order of the radii and levels", "", gap, ClosedSet()) for gap in gaps),
            *definedness(system),
            *continuation(system, assignment.dwell),
            *self.family.obligations(conditions),
        ]
        if self.local:
            obligations += rest(system, radius) + self.local.obligations(decay(self.local.assignment, ZERO, radius))
        return obligations

    def emptiness(self) -> list[Obligation] | None:
        if self.level > 0 and any(map(self.system.active_at_origin, self.system.modes)):
            return None  # V is zero there
        starts, level = self.family.assignment.starts.values(), number(self.level)
        conditions = [c for site in starts for c in conditions_at("empty", site, [ClosedSet()], [-site.present], level)]
        return self.family.obligations(conditions)

    def encode(self) -> dict[str, Any]:
        dwell = approximate(self.family.assignment.dwell) if "dwell" in self.question.statement.source else None
        numbers = {"level": self.level, "inner_level": self.inner_level, "hole": self.hole}
        local = self.local and {"radius": self.radius, **self.local.encode()}
        return {"bound": self.bound, "dwell": dwell, **numbers, **self.family.encode(), "local": local}

    @classmethod
    def decode(cls, question: Stability, data: dict[str, Any]) -> Self:
        system, local = question.system, data.get("local")
        dwell = stored_dwell(system, data)
        hole, level, inner, bound = (stored_number(data, key) for key in ("hole", "level", "inner_level", "bound"))
        if (bound == 0) != isinstance(local, dict):
            raise InputError("'bound' is 0 exactly when there is a 'local' certificate, which proves convergence")
        family = Family.decode(system, dwell, data)
        if not isinstance(local, dict):
            return cls(question, family, hole, level, inner, bound)
        radius = stored_number(local, "radius")
        return cls(question, family, hole, level, inner, radius, Family.decode(system, dwell, local))
