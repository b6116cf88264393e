"""Conditions on unknown functions, and the obligations that they become once the functions are chosen."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lyapswitch.core.deadline import check_time
from lyapswitch.core.expressions.formulas import Atom, Conjunction, Relation
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Rational, Vector, total
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.maximum import Maximum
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
        return self.times(-1)

    def value(self, functions: Sequence[Function]) -> Expr:
        function = functions[self.function]
        return self.weight * (
            function.rate(self.point, self.direction) if self.direction else function.value(self.point)
        )

    def pieces(self, functions: Sequence[Function]) -> list[Expr]:
        """The term for each piece of a `Maximum`. Any other function is its own one piece."""
        function = functions[self.function]
        pieces = function.pieces if isinstance(function, Maximum) else [function]
        return [self._replace(function=0).value([piece]) for piece in pieces]

    def cases(self, functions: Sequence[Function]) -> list[tuple[list[Expr], Conjunction]]:
        """At each point, the atoms of some case hold and the term is the least of that case's values.

        Along a motion, a maximum changes at almost every time at the rate of a piece that attains it.
        """
        values = self.pieces(functions)
        if self.direction or self.weight.rational is None:
            heights = Term(self.function, self.point).pieces(functions)
            return [
                ([value], tuple(Atom(other - own) for other in heights if other is not own))
                for value, own in zip(values, heights, strict=True)
            ]
        return [([value], ()) for value in values] if self.weight.rational > 0 else [(values, ())]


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

    def obligations(self, functions: Sequence[Function]) -> list[Obligation]:
        """The same, by cases for a `Maximum`. In each case the condition fails only where all its sums are ≥ 0."""
        on_a_wall = self.name in ("edge", "stay")  # many pieces meet there, and V as one expression is proved sooner
        if on_a_wall or not any(isinstance(functions[term.function], Maximum) for term in self.terms):
            return [self.obligation(functions)]
        check_time()
        obligations = []
        for number, case in enumerate(itertools.product(*(term.cases(functions) for term in self.terms))):
            sums = [total([self.offset, *values]) for values in itertools.product(*(values for values, _ in case))]
            quantity = sums.pop(number % len(sums))  # any will do, and a piece's own change is the quickest to prove
            atoms = (*(atom for _, atoms in case for atom in atoms), *(Atom(-value) for value in sums))
            for terms, offset, relation in self.premises:
                if relation == "<=" and len(terms) == 1 and terms[0].weight is ONE and not terms[0].direction:
                    pieces = terms[0].pieces(functions)[::-1]  # the first, a quadratic form, gives the boxes' axes
                    if self.terms[0].direction and [term[:2] for term in self.terms] == [terms[0][:2]]:
                        pieces = [pieces[-1 - number], pieces[-1]]  # in this case V is that piece
                    atoms += tuple(Atom(piece + offset) for piece in pieces)
                else:
                    atoms += (Atom(total([offset, *(term.value(functions) for term in terms)]), relation),)
            (where,) = self.where.cases((atoms,))
            obligations.append(Obligation(self.name, self.mode, quantity, where, self.target, True, self.strict))
        return obligations
