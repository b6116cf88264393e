"""Safety and reachability: do all motions from a region avoid one set, reach another, and remain in a third?

The conditions are those of the theorem in docs/safety.md.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

from lyapswitch.core.documents import Node, suggestion
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS, Atom, Formula, at, without
from lyapswitch.core.expressions.graph import Expr, Op, apply, number
from lyapswitch.core.model.reader import Reader
from lyapswitch.core.proof.conditions import Condition, Obligation, fact
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.proof.family import Family, stored_dwell, stored_number
from lyapswitch.core.questions import barriers
from lyapswitch.core.questions.barriers import Scope, signed
from lyapswitch.core.questions.question import Proof, Question, Statement
from lyapswitch.core.questions.stability import Stability, StabilityProof
from lyapswitch.core.taylor.tape import approximate, bounds, sign_of

SETS = {"unsafe": "safety", "target": "reach", "remain": "remain"}  # each key, and the question that it asks


def complement(formula: Formula) -> Formula:
    return without(ALWAYS, formula)


@dataclass(frozen=True, eq=False)
class Safety(Question):
    """`unsafe`, `target`, `remain` and, by mode, `initial` are the typed sets in the system's coordinates, or None.

    If `confined`, leaving the domain is a failure. `stability` is the question of convergence, if that is asked too.
    """

    name = "safety"
    keys = ("initial", *SETS, "outside")
    typed_sets: Mapping[str, Formula]
    typed_initial: Mapping[str, Formula] | None
    confined: bool
    stability: Stability | None

    @classmethod
    def read(cls, statement: Statement, reader: Reader) -> Self | None:
        keys, system, known = reader.keys, statement.system, len(reader.requirements)
        confined = "outside" not in keys or keys["outside"].choice(("unsafe", "ignore")) == "unsafe"
        sets = {key: _condition(reader, keys[key]) for key in SETS if key in keys}
        initial = _initial(reader, keys["initial"]) if "initial" in keys else None
        if not sets and (initial is None or system.is_global):  # a global claim holds from every initial set
            return None
        if "converge" in keys:
            keys["converge"].fail("cannot go with `initial`, `unsafe`, `target` or `remain`; ask with `remain` instead")
        if system.is_global:
            keys[next(iter(sets))].fail("this question needs a `domain`")
        system = replace(system, requirements=(*system.requirements, *reader.requirements[known:]))
        statement, stability = statement._replace(system=system), None
        if "goal" in keys or not sets:
            stability = Stability.read(statement, reader)
            stability = stability if "goal" in keys else replace(stability, regional=True)
            system = stability.system
        else:
            for key in keys.keys() & set(Stability.keys):
                keys[key].fail("concerns convergence, which with these keys is asked only if `goal` is given too")
            sides = zip(system.domain.low, reader.equilibrium, system.domain.high, strict=True)
            central = all(sign_of(part - low) > 0 and sign_of(high - part) > 0 for low, part, high in sides)
            system = system.about(reader.equilibrium if central else system.domain.middle)
        return cls(statement, system, sets, initial, confined, stability)

    def beside(self, stability: Stability) -> Self:
        """The same question, in the coordinates and the norm that its part on convergence has been given."""
        return self if stability is self.stability else replace(self, system=stability.system, stability=stability)

    def _moved(self, formula: Formula) -> Formula:
        return at(formula, [y + part for y, part in zip(self.system.y, self.system.origin, strict=True)])

    @cached_property
    def initial(self) -> Mapping[str, Formula] | None:
        return self.typed_initial and {mode: self._moved(formula) for mode, formula in self.typed_initial.items()}

    @cached_property
    def unsafe(self) -> Formula | None:
        return self._moved(self.typed_sets["unsafe"]) if "unsafe" in self.typed_sets else None

    @cached_property
    def target(self) -> Formula | None:
        return self._moved(self.typed_sets["target"]) if "target" in self.typed_sets else None

    @cached_property
    def remain(self) -> Formula | None:
        return self._moved(self.typed_sets["remain"]) if "remain" in self.typed_sets else None

    @property
    def title(self) -> str:
        asked = [word for key, word in SETS.items() if getattr(self, key) is not None]
        return "+".join([*asked, "stability"] if self.stability else asked)

    @property
    def destination(self) -> Formula | None:
        """The set that every motion must meet, if there is one."""
        return self.remain if self.target is None else self.target

    @cached_property
    def unfinished(self) -> Formula:
        """Where the question is still open. With a target and nothing else, it is settled on arrival."""
        return complement(self.target) if self.target is not None and self.title == "reach" else ALWAYS

    @property
    def remain_is_plain(self) -> bool:
        """Whether `remain` is one conjunction of `<=`, so that it can be shown to be invariant as it stands."""
        return len(self.remain or ()) == 1 and all(atom.relation == "<=" for case in self.remain or () for atom in case)

    def at_starts(self, name: str, scope: Scope, offset: Expr | int = 0) -> list[Condition]:
        """The function + offset < 0 at each start in the scope: in `initial`, or else anywhere."""
        starts = scope.assignment.starts
        sets = dict.fromkeys(starts, ALWAYS) if self.initial is None else self.initial
        any_first = scope.assignment.relaxed and self.system.discrete  # the function of every active mode counts
        sites = {mode: list(starts.values()) if any_first else [starts[mode]] for mode in sets}
        return [c for mode, where in sets.items() for c in signed(name, scope.where(where), sites[mode], 1, offset)]

    def fence(self, whole: Scope) -> list[Condition]:
        """Within the scope, the set B ≤ 0 holds `initial` and is invariant."""
        holding = self.at_starts("initial", whole) if self.initial else []
        return list(dict.fromkeys(holding + barriers.invariance(whole.where(self.unfinished))))

    def barrier(self, whole: Scope, has_core: bool) -> list[Condition]:
        """B is a fence that keeps motions from `unsafe` and the domain's edge and, with no core, in `remain`."""
        assignment, scope, conditions = whole.assignment, whole.where(self.unfinished), self.fence(whole)
        if self.unsafe is not None:
            conditions += signed("unsafe", whole.where(self.unsafe), assignment.sites, -1)
        if self.remain is not None and not has_core:
            if not self.remain_is_plain:
                raise InputError("this `remain` needs a 'core'")
            conditions += signed("remain", whole.where(without(self.target or (), self.remain)), assignment.sites, -1)
            conditions += barriers.enclosure(whole, self.remain[0])
        conditions += barriers.confinement(scope) if self.confined else []
        return list(dict.fromkeys(conditions + barriers.lasting(scope)))

    def core(self, region: Scope) -> list[Condition]:
        """Within the region, the set C ≤ 0 holds `target`, is invariant, and lies in `remain`."""
        sites = region.assignment.sites
        conditions = signed("arrival", region.where(self.target or ()), sites, 1)
        conditions += signed("remain", region.where(complement(self.remain or ())), sites, -1)
        return list(dict.fromkeys(conditions + barriers.invariance(region)))

    def travel(self, region: Scope, core: Family | None) -> Scope:
        """The states of the region that have not arrived: at `target`, or else at the invariant part of `remain`."""
        if self.target is None and core:
            return region.within(core, -1)
        return region.where(complement(self.destination or ()))


def _condition(reader: Reader, node: Node) -> Formula:
    formula = reader.formula(node)
    if any(atom.expr.free >> len(reader.states) for case in formula for atom in case):
        node.fail("cannot depend on a parameter with a range, which may change at any moment")
    return formula


def _initial(reader: Reader, node: Node) -> dict[str, Formula]:
    if not isinstance(node.value, dict):
        return dict.fromkeys(reader.modes, _condition(reader, node))
    if not node.mapping():
        node.fail("give a condition, or `mode: condition` for at least one mode")
    for name, child in node.mapping().items():
        if name not in reader.modes:
            child.fail(f"unknown mode '{name}'; {suggestion(name, reader.modes)}")
    return {name: _condition(reader, child) for name, child in node.mapping().items()}


def approach_scope(region: Scope, stability: StabilityProof) -> Scope:
    """The states of the region that are not strictly inside the stability proof's. Neither may depend on a clock."""
    (assignment, functions), level = stability.family, number(stability.level)
    if any(one.clocked or len(one.serves) > len(one.system.modes) for one in (assignment, region.assignment)):
        raise InputError("an 'approach' cannot go with functions that depend on the time since a switch")
    if assignment.relaxed and assignment.system.discrete:
        raise InputError("an 'approach' cannot go with functions that depend on the mode that steps next")
    return replace(
        region, bounds=(*region.bounds, lambda at: level - assignment.starts[at.mode].present.value(functions))
    )


class Ranking(NamedTuple):
    """Functions that shrink at the exponential `rate` in a scope, so that every start leaves it within `time`."""

    family: Family
    rate: float
    time: float

    def deadline(self, question: Safety, scope: Scope) -> list[Condition]:
        return question.at_starts("time", scope, -apply(Op.EXP, number(self.rate) * number(self.time)))

    def obligations(self, question: Safety, scope: Scope) -> list[Obligation]:
        sensible = self.rate > 0 and self.time >= 0 and not (scope.system.discrete and self.time % 1)
        conditions = barriers.ranking(scope, number(self.rate)) + self.deadline(question, scope)
        return [fact("the rate and the time", sensible), *self.family.obligations(conditions)]

    def encode(self) -> dict[str, Any]:
        return {"rate": self.rate, "time": self.time, "functions": self.family.encode()["functions"]}


@dataclass(frozen=True, eq=False)
class SafetyProof(Proof):
    """The region is where the `barrier` and the `fences` are at most zero. It is tied to that of `stability`.

    With an `approach`, every motion from the barrier's region enters the stability proof's. Without one, the region is
    what the two have in common, and there need be no barrier if nothing but convergence is asked.
    `arrival` bounds the time to the target. `core` marks an invariant part of `remain`, if it is not all.
    """

    stability_kind: ClassVar[type[StabilityProof]] = StabilityProof
    question: Safety
    barrier: Family | None
    core: Family | None = None
    arrival: Ranking | None = None
    stability: StabilityProof | None = None
    approach: Ranking | None = None
    fences: tuple[Family, ...] = ()

    def __post_init__(self) -> None:
        question, barrier = self.question, self.barrier
        if (self.stability and self.stability.question) is not question.stability:
            raise InputError("there must be a 'stability' certificate exactly when the problem asks for convergence")
        if (self.arrival is None) != (question.destination is None) or (self.core and question.remain is None):
            raise InputError("an 'arrival' goes with `target` or `remain`, and a 'core' with `remain`")
        if (not barrier and (question.title != "stability" or self.approach)) or (self.approach and not self.stability):
            raise InputError("the certificate lacks its 'barrier', or its 'stability'")
        if barrier and barrier.assignment.relaxed:
            raise InputError("a barrier's conditions cannot be 'relaxed'")
        families = filter(
            None, (self.core, *self.fences, *(part and part.family for part in (self.arrival, self.approach)))
        )
        if barrier and (
            barrier.assignment.system is not self.system
            or self.system.dwell not in (None, barrier.assignment.dwell)
            or any(family.assignment is not barrier.assignment for family in families)
        ):
            raise InputError("the certificate's functions belong to another problem, or to another dwell time")

    @property
    def layers(self) -> tuple[Family, ...]:
        """The fences and then the barrier. Each is invariant within those before it."""
        return (*self.fences, self.barrier) if self.barrier else ()

    def _attraction(self) -> list[Obligation]:
        """Every motion from the region is, or comes to be, in the region of the stability proof."""
        if not (proof := self.stability):
            return []
        obligations, assignment = proof.obligations(), proof.family.assignment
        if self.barrier and self.barrier.assignment.dwell is not assignment.dwell:
            obligations.append(
                fact("the dwell times", bounds(self.barrier.assignment.dwell - assignment.dwell)[0] >= 0)
            )
        if self.barrier and self.approach:
            return obligations + self.approach.obligations(
                self.question, approach_scope(Scope(self.barrier.assignment).within_all(self.layers), proof)
            )
        held = self.question.at_starts("initial", Scope(assignment), -number(proof.level))
        return obligations + proof.family.obligations(held if self.question.initial else [])

    def obligations(self) -> list[Obligation]:
        question, system, barrier = self.question, self.system, self.barrier
        obligations = [*definedness(system), *self._attraction()]
        if not barrier:
            return obligations
        scope = Scope(barrier.assignment)
        for fence in self.fences:
            obligations += barriers.unless_conserved(fence, question.fence(scope))
            scope = scope.within(fence)
        obligations += barrier.obligations(question.barrier(scope, bool(self.core)))
        if self.core:
            obligations += self.core.obligations(question.core(scope.within(barrier)))
        if self.arrival:
            obligations += self.arrival.obligations(question, question.travel(scope.within(barrier), self.core))
        return obligations

    def emptiness(self) -> list[Obligation] | None:
        if not self.barrier:
            return self.stability.emptiness() if self.stability else []
        scope, obligations = Scope(self.barrier.assignment).within_all(self.fences), []
        for mode, site in self.barrier.assignment.starts.items():
            shared: Formula = ALWAYS
            if (proof := self.stability) and not self.approach:
                value = proof.family.assignment.starts[mode].present.value(proof.family.functions)
                shared = ((Atom(value - number(proof.level)),),)
            obligations += self.barrier.obligations(signed("empty", scope.where(shared), [site], -1))
        return obligations

    def encode(self) -> dict[str, Any]:
        timed = self.barrier and "dwell" in self.question.statement.source
        parts = {name: getattr(self, name) for name in ("barrier", "arrival", "stability", "approach")}
        return {
            "dwell": approximate(self.barrier.assignment.dwell) if self.barrier and timed else None,
            "fences": [{"functions": fence.encode()["functions"]} for fence in self.fences],
            "core": self.core and {"functions": self.core.encode()["functions"]},
            **{name: part and part.encode() for name, part in parts.items()},
        }

    @classmethod
    def decode(cls, question: Safety, data: dict[str, Any]) -> Self:
        parts = {}
        for name in ("barrier", "core", "arrival", "stability", "approach"):
            if not isinstance(data.get(name), dict | None):
                raise InputError(f"'{name}' must be null or an object")
            parts[name] = data.get(name) or {}
        asked = question.stability
        stability = cls.stability_kind.decode(asked, parts["stability"]) if asked else None
        question = question.beside(stability.question) if stability else question
        system = question.system
        if not parts["barrier"]:
            return cls(question, None, stability=stability)
        barrier = Family.decode(system, stored_dwell(system, data), parts["barrier"], offsets=True)

        def family(own: dict[str, Any]) -> Family:
            stored = parts["barrier"] | {"functions": own.get("functions")}
            return barrier._replace(functions=Family.decode(system, barrier.assignment.dwell, stored, True).functions)

        def ranking(name: str) -> Ranking | None:
            own = parts[name]
            return Ranking(family(own), stored_number(own, "rate"), stored_number(own, "time")) if own else None

        core = family(parts["core"]) if parts["core"] else None
        if not isinstance(fences := data.get("fences", []), list) or not all(isinstance(one, dict) for one in fences):
            raise InputError("'fences' must be a list, each with its functions")
        return cls(
            question, barrier, core, ranking("arrival"), stability, ranking("approach"), tuple(map(family, fences))
        )
