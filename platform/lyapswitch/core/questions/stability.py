"""Stability: from which region does every motion reach the equilibrium, or a small set round it?

The conditions are those of the first theorem in docs/proofs.md. The system is taken about the equilibrium.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS, closure
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, number
from lyapswitch.core.functions import storage
from lyapswitch.core.model.norm import Norm
from lyapswitch.core.model.reader import Reader
from lyapswitch.core.model.sets import Box, ClosedSet, as_box, edge, leaves
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment, Move, conditions_at
from lyapswitch.core.proof.conditions import Condition, Obligation
from lyapswitch.core.proof.continuation import continuation, dead_ends
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.proof.family import Family, stored_dwell, stored_number
from lyapswitch.core.questions.question import Proof, Question, Statement
from lyapswitch.core.questions.ultimate import Refinement, absorption, decode_box, enclosure
from lyapswitch.core.taylor.tape import approximate, bounds

if TYPE_CHECKING:
    from lyapswitch.core.questions.sliding import Sliding

EARLY = ONE / 8  # a reading of a sampler's clock


@dataclass(frozen=True, eq=False)
class Stability(Question):
    """`exclude` is the largest radius allowed for the hole round the equilibrium, in which V need not decrease.

    If `regional`, V need decrease only inside the region of attraction that is certified, and not all over the domain.
    `typed` is the system about the equilibrium as the user typed it, and `system` about the true one, if one is proved
    to lie close by. If that is a sliding equilibrium, `sliding` says on which surface.
    """

    name = "stability"
    keys = ("goal", "exclude", "converge")
    exclude: Expr
    regional: bool
    typed: System
    sliding: Sliding | None = None

    @classmethod
    def read(cls, statement: Statement, reader: Reader) -> Self:
        keys, domain, guess = reader.keys, statement.system.domain, reader.equilibrium
        if "equilibrium" not in keys and not domain.contains(np.zeros((1, len(guess))))[0]:
            guess = domain.middle
        if "converge" in keys:
            from lyapswitch.core.model.projection import projected

            typed = projected(reader, guess)
        else:
            typed = statement.system.about(guess)
        if typed.is_global and "exclude" not in keys:
            from lyapswitch.core.model.homogeneity import balanced

            typed = balanced(typed)
        domain = typed.domain
        if domain.radius is None and not (typed.projection or typed.is_global):
            entries = filter(None, reader.by_state(keys["domain"].mapping()["box"], True))
            for entry, low, high in zip(entries, domain.low, domain.high, strict=True):
                for gap in (gap for gap in (-low, high) if gap is not ZERO):
                    reader.require_size(gap, entry, "the equilibrium must lie in the domain")
        exclude = domain.inradius / 100
        if "exclude" in keys:
            exclude = reader.constant(keys["exclude"])
            reader.require_size(exclude, keys["exclude"], "the hole's radius must be positive")
            if not bounds(exclude)[1] < bounds(domain.inradius)[0]:
                keys["exclude"].fail("the hole must lie strictly inside the domain; make `exclude` smaller")
        regional = "goal" in keys and keys["goal"].choice(("domain", "region")) == "region"
        if typed.inputs or (any(map(typed.active_at_origin, typed.modes)) and typed.rests(typed.motions)):
            return cls(statement, typed, exclude, regional, typed)
        from lyapswitch.core.questions.equilibrium import about_true_equilibrium

        system, sliding = about_true_equilibrium(typed, "equilibrium" in keys)
        moved = typed.is_global and system.origin != typed.origin
        if moved or (typed.projection and not typed.projection.met_at(system.origin)):
            system, sliding = typed, None
        return cls(statement, system, exclude, regional, typed, sliding)

    @property
    def may_grow(self) -> bool:
        """Whether no `goal` is stated, so that a larger region may replace one that is proved on the whole domain."""
        return "goal" not in self.statement.source and not self.system.is_global

    @property
    def whole_domain(self) -> bool:
        """Whether only conditions that hold on all the domain will do."""
        return not (self.regional or self.may_grow)

    def as_typed(self) -> Self:
        """The question about the point that the user typed."""
        return self if self.system.origin == self.typed.origin else replace(self, system=self.typed, sliding=None)

    def measured(self, norm: Norm) -> Self:
        """The same question, with distances in that norm. It must be nowhere less than the Euclidean one."""
        system = replace(self.system, norm=norm)
        exclude = self.exclude if "exclude" in self.statement.source else number(float(f"{system.inradius / 100:.4g}"))
        return replace(self, system=system, exclude=exclude)

    @cached_property
    def local_system(self) -> System:
        """That on which local Lyapunov functions must decay."""
        return self.sliding.motion(self.system) if self.sliding else self.system

    def settling(self, radius: Expr) -> list[Obligation]:
        """What the system alone must do within that distance, for motions there to converge."""
        return self.sliding.attraction(self.system, radius) if self.sliding else rest(self.system, radius)


def decay(assignment: FunctionAssignment, inner: Expr, outer: Expr | None = None) -> list[Condition]:
    """Between those radii V is positive, decreases along each mode, and falls at each switch that changes it."""
    shell, conditions = [ClosedSet(inner=inner, outer=outer)], []
    for site in assignment.sites:
        conditions += conditions_at("positive", site, shell, [-site.present])
    for flow in assignment.flows:
        conditions += conditions_at("decrease", flow, shell, [flow.rate])
    for move in assignment.moves:
        name = "decrease" if move.target is None else "switch"
        if move.may_idle and move.mode in assignment.clocks:
            conditions += _resampling(assignment.system, move, shell)
            continue
        falls = conditions_at(name, move, shell, [move.landing, -move.present])
        conditions += [replace(condition, strict=not move.may_idle) for condition in falls]
    return list(dict.fromkeys(conditions))


def _resampling(system: System, move: Move, shell: list[ClosedSet]) -> list[Condition]:
    """V does not rise at a sample: with the clock at 0, up to `EARLY` by the mean value theorem, and from there on."""
    start, late = (move.present._replace(point=(*system.y, s)) for s in (ZERO, EARLY + (1 - EARLY) * system.clock))
    growth = move.present._replace(direction=(*[ZERO] * system.n, EARLY))
    early = conditions_at("switch", move, shell, [move.landing, -start, -growth])
    return [
        *(replace(c, strict=False) for c in conditions_at("switch", move, shell, [move.landing, -start])),
        *(replace(c, any_level=True) for c in early),  # the mean value is at another reading, where V may be higher
        *conditions_at("switch", move._replace(present=late), shell, [move.landing, -late]),
    ]


def confinement(assignment: FunctionAssignment, level: Expr = ZERO, touching: bool = False) -> list[Condition]:
    """V is above the level wherever a motion may leave the domain, or a mode's own dwell times may leave it stuck."""
    system, conditions = assignment.system, containment(assignment, level, touching)
    for name, start in assignment.starts.items():
        for condition, part, at_the_end in dead_ends(system, system.modes[name]):
            present = start.present._replace(point=(*system.y, ONE)) if at_the_end else start.present
            conditions += conditions_at(condition, start._replace(present=present), [part], [-present], level)
    return list(dict.fromkeys(conditions))


def containment(assignment: FunctionAssignment, level: Expr, touching: bool = False) -> list[Condition]:
    """V is above the level on the edge of the domain, and wherever a move would reach or cross it.

    If the region may be `touching` the edge, that is asked only where a motion can leave the domain.
    """
    system, conditions = assignment.system, []
    if touching:
        for way, parts in assignment.departures:
            name = "stay" if isinstance(way, Move) else "edge"
            conditions += conditions_at(name, way._replace(allowed=ALWAYS), parts, [-way.present], level)
    else:
        for site in assignment.sites:
            conditions += conditions_at("edge", site, edge(system), [-site.present], level)
        for move in assignment.moves:
            outward = [part for image in move.images for part in ClosedSet().cases(leaves(system, image))]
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
    """A mode or a reset that is not shown to rest at the equilibrium cannot act within that distance of it.

    A flow cannot leave the equilibrium anyway, if V falls all round it. That can happen with a relay for each state.
    """
    ball, obligations = ClosedSet(outer=radius), []
    for mode in system.modes.values():
        relays = [] if system.discrete else [system.signs[name] for name in system.signs_in(mode.field)]
        if not system.rests(mode.field) and sum(system.rests((surface,)) for surface in relays) < system.n:
            for there, field in system.pieces(mode.field, closure(mode.where), convex=not system.discrete):
                cases = [] if system.rests(field) else ball.cases(there)
                obligations += [Obligation("rest", mode.name, ONE, case) for case in cases]
    for switch in system.switches:
        if switch.reset and not system.rests(switch.reset):
            cases = ball.cases(system.allowed(switch))
            obligations += [Obligation("rest", switch.source, ONE, case, switch.target) for case in cases]
    return obligations


@dataclass(frozen=True, eq=False)
class StabilityProof(Proof):
    """Motions that start in the domain with V ≤ `level` stay there, and end up with V ≤ `inner_level`.

    That inner set lies within `radius` of the equilibrium, and in `box` if there is one. V decreases outside the ball
    of radius `hole` or, with no hole, outside the inner set itself. Each of the `refinements` proves a smaller box. If
    there is a `local` family, it decays throughout the ball of `radius`, so motions converge.
    """

    question: Stability
    family: Family
    hole: float | None
    level: float
    inner_level: float
    radius: float
    local: Family | None = None
    touching: bool = False
    box: Box | None = None
    refinements: tuple[Refinement, ...] = ()

    def __post_init__(self) -> None:
        dwell = self.family.assignment.dwell if self.system.dwell is None else self.system.dwell
        pairs = [(family, self.system) for family in (self.family, *(part.family for part in self.refinements))]
        for family, system in [*pairs, (self.local, self.question.local_system)] if self.local else pairs:
            if family.assignment.system is not system or family.assignment.dwell is not dwell:
                raise InputError("the certificate's functions belong to another problem, or to another dwell time")
        if self.local and not all(function.vanishes_at_origin for function in self.local.functions):
            raise InputError("the local functions must vanish at the equilibrium")

    @property
    def boxes(self) -> list[Box]:
        """Boxes in y, each inside the last, in all of which every motion ends up."""
        first = self.box or as_box(ClosedSet(outer=number(self.radius)).box(self.system)[:, : self.system.n])
        return [first, *(refinement.box for refinement in self.refinements)]

    @property
    def bound(self) -> float:
        """The ultimate bound: motions end up within this distance of the equilibrium. 0 means that they converge."""
        if self.local:
            return 0.0
        if self.system.norm.euclidean and not (self.box or self.refinements):
            return self.radius
        corner = math.hypot(*np.abs(self.boxes[-1]).max(axis=0)) * (1 + 1e-12)
        return min(self.radius, corner) if self.system.norm.euclidean else corner

    def obligations(self) -> list[Obligation]:
        system, assignment = self.system, self.family.assignment
        level, inner, radius = map(number, (self.level, self.inner_level, self.radius))
        # These are comparisons of saved numbers, stated as obligations so that every verifier sees them.
        gaps = [-radius, inner - level]
        if self.hole is None:
            falling, conditions = absorption(assignment, inner, ClosedSet()), []
        else:
            small_hole = self.hole <= min(self.radius, bounds(self.question.exclude)[1])
            gaps += [-number(self.hole), -ONE if small_hole else ONE]
            falling, conditions = decay(assignment, number(self.hole)), trapping(assignment, number(self.hole), inner)
        conditions += confinement(assignment, level, self.touching) + bounding(assignment, radius, inner)
        conditions += enclosure(assignment, inner, ClosedSet(), self.box) if self.box else []
        obligations = [
            *(Obligation("order of the radii and levels", "", gap, ClosedSet()) for gap in gaps),
            *definedness(system),
            *continuation(system, assignment.dwell, but_dead_ends=True),
            *self.family.obligations([c.under(level) if self.question.regional else c for c in falling] + conditions),
        ]
        for (family, box), earlier in zip(self.refinements, self.boxes, strict=False) if self.refinements else ():
            where = ClosedSet(within=earlier)
            narrowing = absorption(family.assignment, ZERO, where) + enclosure(family.assignment, ZERO, where, box)
            obligations += family.obligations(narrowing)
        if any(move.may_idle for family in (self.family, self.local) if family for move in family.assignment.moves):
            from lyapswitch.core.proof.idle_resets import flowing_when_idle

            obligations += flowing_when_idle(system)
        if self.local:
            obligations += self.question.settling(radius)
            obligations += self.local.obligations(decay(self.local.assignment, ZERO, radius))
        elif system.is_global:  # only convergence carries over to every scale
            obligations.append(Obligation("convergence", "", ONE, ClosedSet()))
        return obligations

    def emptiness(self) -> list[Obligation] | None:
        vanishing = all(function.vanishes_at_origin for function in self.family.functions)
        if vanishing and self.level > 0 and any(map(self.system.active_at_origin, self.system.modes)):
            return None  # V is zero there
        starts, level = self.family.assignment.starts.values(), number(self.level)
        conditions = [c for site in starts for c in conditions_at("empty", site, [ClosedSet()], [-site.present], level)]
        return self.family.obligations(conditions)

    def encode(self) -> dict[str, Any]:
        dwell = approximate(self.family.assignment.dwell) if "dwell" in self.question.statement.source else None
        numbers = {"level": self.level, "inner_level": self.inner_level, "hole": self.hole}
        norm = self.system.norm.matrix
        return {
            "bound": self.bound,
            "dwell": dwell,
            **numbers,
            "equilibrium": None if self.system.origin == self.question.typed.origin else self.system.centre.tolist(),
            "norm": None if norm is None else norm.tolist(),
            "touching": self.touching,
            "regional": self.question.regional,
            **self.family.encode(),
            "radius": None if self.local else self.radius,
            "box": self.box,
            "refinements": [{"box": box, **family.encode()} for family, box in self.refinements],
            "local": self.local and {"radius": self.radius, **self.local.encode()},
        }

    @classmethod
    def decode(cls, question: Stability, data: dict[str, Any]) -> Self:
        question, local, refinements = _stored_frame(question, data), data.get("local"), data.get("refinements") or []
        system, dwell = question.system, stored_dwell(question.system, data)
        level, inner, bound = (stored_number(data, key) for key in ("level", "inner_level", "bound"))
        if (bound == 0) != isinstance(local, dict):
            raise InputError("'bound' is 0 exactly when there is a 'local' certificate, which proves convergence")
        if not isinstance(refinements, list) or not all(isinstance(part, dict) for part in refinements):
            raise InputError("'refinements' must be a list, each with its box and its functions")
        proof = cls(
            question,
            Family.decode(system, dwell, data),
            None if data.get("hole", 0) is None else stored_number(data, "hole"),
            level,
            inner,
            stored_number(local if isinstance(local, dict) else data, "radius"),
            Family.decode(question.local_system, dwell, local) if isinstance(local, dict) else None,
            data.get("touching") is True,
            None if data.get("box") is None else decode_box(system, data["box"]),
            tuple(Refinement(Family.decode(system, dwell, p), decode_box(system, p.get("box"))) for p in refinements),
        )
        if not math.isclose(bound, proof.bound, rel_tol=1e-9):
            raise InputError(f"'bound' must be {proof.bound!r}, which is what 'radius' and the boxes give")
        return proof


def _stored_frame(question: Stability, data: dict[str, Any]) -> Stability:
    """The question about the point, and in the norm, that the certificate was made with."""
    system, n = question.system, question.system.n
    if data.get("regional") is True and not question.regional:
        if not question.may_grow:
            raise InputError("the certificate is 'regional', but its problem asks for the whole domain")
        question = replace(question, regional=True)
    if data.get("equilibrium") is None:
        question = question.as_typed()
    else:
        gaps = np.abs(storage.stored_array(data["equilibrium"], "equilibrium", n) - system.centre)
        if (gaps > 1e-6 * system.domain.scale).any():
            raise InputError("'equilibrium' is not the equilibrium of the certificate's problem")
    if data.get("norm") is None:
        return question
    matrix = storage.stored_array(data["norm"], "norm", n, n)
    if not np.linalg.cond(matrix * system.domain.scale) < 1e12:
        raise InputError("'norm' must be a matrix that can be inverted")
    return question.measured(Norm(matrix))
