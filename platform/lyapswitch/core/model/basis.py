"""A change of coordinates in which some affine forms of the states take the places of states."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.exact import is_zero
from lyapswitch.core.expressions.graph import (
    ONE,
    ZERO,
    Expr,
    Op,
    Vector,
    apply,
    combine,
    fold,
    linear_form,
    rebuild,
    substitute,
    variable,
    walk,
)
from lyapswitch.core.model.system import System


def weights_in(form: Expr, n: int) -> dict[int, Fraction] | None:
    """The weight of each state, if the expression is affine in them with rational weights and reads nothing else."""
    terms = {term: weight for term, weight in linear_form(form)[1].items() if term.free}
    if all(term.op is Op.VARIABLE and term.data < n for term in terms):
        return {term.data: weight for term, weight in terms.items()}
    return None


def read_by(exprs: Iterable[Expr], among: Iterable[int]) -> list[int]:
    """Those of the variables that any of the expressions reads."""
    free = 0
    for expr in exprs:
        free |= expr.free
    return [i for i in among if free >> i & 1]


class Basis:
    """Independent affine `forms` of the states. Each takes the place, and the variable, of one state: its pivot.

    `states` gives each state in the new variables.
    """

    def __init__(self, system: System) -> None:
        self.system, self.forms, self.labels = system, dict[int, Expr](), dict[int, str]()
        self.states = dict(enumerate(system.y))
        self._expressed: dict[Expr, Expr] = {}

    @property
    def others(self) -> list[int]:
        return [i for i in range(self.system.n) if i not in self.forms]

    def add(self, form: Expr, label: str = "") -> None:
        (known,) = substitute([form], self.states)
        weights, own = weights_in(known, self.system.n) or {}, weights_in(form, self.system.n) or {}
        if pivots := read_by([known], self.others):
            pivot, names, self._expressed = pivots[-1], self.system.states, {}
            solved = variable(pivot) + (variable(pivot) - known) / weights[pivot]
            self.states = dict(enumerate(substitute(list(self.states.values()), {pivot: solved})))
            written = " + ".join(names[i] if w == 1 else f"{w}*{names[i]}" for i, w in sorted(own.items()))
            self.forms[pivot], self.labels[pivot] = form, label or written.replace("+ -", "- ").replace("- 1*", "- ")

    def express(self, exprs: Sequence[Expr]) -> Vector:
        """In the new variables, without the others that can be shown to cancel.

        Each is rewritten only once: a neuron that is built twice is two nodes, and parameters replace nodes.
        """
        fresh = [expr for expr in exprs if expr not in self._expressed]
        for expr, found in zip(fresh, fold(substitute(fresh, self.states), self._separated), strict=True):
            smooth = not any(node.op in (Op.ABS, Op.POWER, Op.RECIPROCAL, Op.LOG) for node in walk([found]))
            for i in read_by([found], self.others):
                if smooth and is_zero(derivative([found], {i: ONE})[0]):
                    (found,) = substitute([found], {i: ZERO})
            self._expressed[expr] = found
        return tuple(self._expressed[expr] for expr in exprs)

    def _separated(self, node: Expr, args: list[Expr]) -> Expr:
        """The sine or cosine of a sum by the angle formulas, so that the others stand in terms of their own."""
        if node.op in (Op.SIN, Op.COS):
            theirs = combine((w, term) for term, w in linear_form(args[0])[1].items() if read_by([term], self.others))
            if theirs is not ZERO and (ours := args[0] - theirs).free:
                a, b, c, d = (apply(op, part) for part in (theirs, ours) for op in (Op.SIN, Op.COS))
                return a * d + b * c if node.op is Op.SIN else b * d - a * c
        return node if tuple(args) == node.args else rebuild(node.op, args, node.data)

    def moved(self, image: Vector, is_rate: bool) -> Vector:
        """The forms' rates along a field, or their values after a step or a reset."""
        forms, values = list(self.forms.values()), dict(enumerate(image))
        return self.express(derivative(forms, values) if is_rate else substitute(forms, values))

    def motions(self) -> Iterator[tuple[Vector, bool]]:
        """Each field and reset, and whether it is a rate."""
        yield from ((mode.field, not self.system.discrete) for mode in self.system.modes.values())
        yield from ((switch.reset, False) for switch in self.system.switches if switch.reset)
