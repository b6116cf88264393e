"""Conditions on unknown functions, and the obligations that they become once the functions are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.formulas import Atom, Relation
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Rational, Vector, total
from lyapswitch.core.functions.function import Function
from lyapswitch.core.model.sets import ClosedSet


@dataclass(frozen=True)
class Obligation:
    """`quantity < 0` on `where`, or `≤ 0` if it is not `strict`.

    `condition`, `mode` and `target` name it. `opaque` says that a lemma would find no algebraic structure to use,
    and `literal` that none may be used, since its terms are not yet known to be defined.
    """

    condition: str
    mode: str
    quantity: Expr
    where: ClosedSet
    target: str | None = None
    opaque: bool = field(default=False, compare=False)
    strict: bool = True
    literal: bool = False

    @property
    def scope(self) -> str:
        if self.target is not None:
            return f" from '{self.mode}' to '{self.target}'"
        return f" in mode '{self.mode}'" if self.mode else ""

    def __str__(self) -> str:
        return self.condition + self.scope


def fact(name: str, true: bool) -> Obligation:
    """A comparison of saved numbers, stated as an obligation so that every verifier sees it."""
    return Obligation(name, "", -ONE if true else ONE, ClosedSet())


class Term(NamedTuple):
    """`weight` times that function at `point` (the states, then the clock), or its rate along `direction`."""

    function: int
    point: Vector
    direction: Vector | None = None
    weight: Expr = ONE

    def times(self, factor: Expr | Rational) -> Term:
        return self._replace(weight=self.weight * factor)

    def __neg__(self) -> Term:
        return Term(self.function, self.point, self.direction, -self.weight)

    def value(self, functions: Sequence[Function]) -> Expr:
        function = functions[self.function]
        return self.weight * (
            function.rate(self.point, self.direction) if self.direction else function.value(self.point)
        )


class Premise(NamedTuple):
    """Σ terms + offset, `relation` 0."""

    terms: tuple[Term, ...]
    offset: Expr = ZERO
    relation: Relation = "<="


@dataclass(frozen=True)
class Condition:
    """Σ terms + offset < 0, or ≤ 0 if it is not `strict`, at the points of `where` at which the premises hold.

    `present` is V at the state from which the condition looks ahead. `name`, `mode` and, for a switch, `target` only
    label it: conditions that differ in nothing else are equal. One that is needed at `any_level` is about states other
    than the motion's own.
    """

    name: str = field(compare=False)
    mode: str = field(compare=False)
    where: ClosedSet
    present: Term
    terms: tuple[Term, ...]
    offset: Expr = ZERO
    target: str | None = field(default=None, compare=False)
    premises: tuple[Premise, ...] = ()
    strict: bool = True
    any_level: bool = False

    def under(self, level: Expr) -> Condition:
        """The condition, asked only where V is at most that level."""
        return self if self.any_level else replace(self, premises=(*self.premises, Premise((self.present,), -level)))

    def obligation(self, functions: Sequence[Function]) -> Obligation:
        """The condition for these functions."""
        check_time()

        def value(part: Condition | Premise) -> Expr:
            return total([part.offset, *(term.value(functions) for term in part.terms)])

        (where,) = self.where.cases((tuple(Atom(value(premise), premise.relation) for premise in self.premises),))
        opaque = any(functions[term.function].opaque for term in self.terms)
        return Obligation(self.name, self.mode, value(self), where, self.target, opaque, self.strict)
