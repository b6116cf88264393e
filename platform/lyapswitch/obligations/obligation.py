"""An obligation: this quantity is negative on this set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from lyapswitch.candidates.functions import Function, Network
from lyapswitch.deadline import check_time
from lyapswitch.expressions.conditions import Atom
from lyapswitch.expressions.graph import ZERO, Expr
from lyapswitch.obligations.clauses import Clause, Term
from lyapswitch.obligations.places import Place


@dataclass(frozen=True)
class Obligation:
    """`quantity < 0` on `place`. `neural` says that looking for algebraic structure in it is not worth while."""

    condition: str
    mode: str
    quantity: Expr
    place: Place
    target: str | None = None
    neural: bool = field(default=False, compare=False)

    @property
    def scope(self) -> str:
        if self.target is not None:
            return f" from '{self.mode}' to '{self.target}'"
        return f" in mode '{self.mode}'" * bool(self.mode)

    def __str__(self) -> str:
        return self.condition + self.scope


def evaluate(term: Term, functions: Sequence[Function]) -> Expr:
    function = functions[term.function]
    return function.rate(term.point, term.direction) if term.direction else function.value(term.point)


def oblige(clause: Clause, functions: Sequence[Function], level: Expr = ZERO, under: Expr | None = None) -> Obligation:
    """The clause for these functions. `level` stands for a missing side; `under` asks for it only where V ≤ that."""
    check_time()
    plus, minus = (evaluate(term, functions) if term else level for term in (clause.plus, clause.minus))
    place = clause.place
    if under is not None:
        (place,) = place.cases(((Atom(evaluate(clause.now, functions) - under),),))
    neural = any(isinstance(functions[term.function], Network) for term in (clause.plus, clause.minus) if term)
    return Obligation(
        clause.condition, clause.mode, plus if minus is ZERO else plus - minus, place, clause.target, neural
    )
