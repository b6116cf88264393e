"""A SymPy expression or condition as the text of a problem file. SymPy's own `str` rounds floats and writes e as E."""

import itertools
from collections.abc import Collection
from typing import Any, NoReturn

import sympy
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational
from sympy.printing.str import StrPrinter

from lyapswitch.core.documents import Node
from lyapswitch.core.expressions.parser import NAME, normal

MAX_COMPARISONS = 12  # in one Piecewise
_RECIPROCALS = {"sec": "cos", "csc": "sin", "sech": "cosh", "csch": "sinh", "coth": "tanh"}


def to_text(
    value: sympy.Basic,
    node: Node,
    names: Collection[str] = (),
    may_jump: bool = False,
    parameters: Collection[str] = (),
) -> str:
    """The text that means what `value` does.

    Args:
        node: its place in the problem, for messages.
        names: the problem's own names. A function of time with one of them, such as q(t), is that variable.
        may_jump: whether a discontinuous Piecewise is allowed. It is written with `sign`, so solutions may slide.
        parameters: those of the names that are parameters.

    Raises:
        InputError: for a term that a problem cannot hold.
    """
    return ".inf" if value is sympy.oo else _Printer(node, names, may_jump, parameters).doprint(value)


def name_of(symbol: sympy.Basic) -> str:
    """The name of a symbol, or of a function of time such as sympy.physics.mechanics makes."""
    return symbol.name if isinstance(symbol, sympy.Symbol | AppliedUndef) else str(symbol)


class _Printer(StrPrinter):
    def __init__(self, node: Node, names: Collection[str], may_jump: bool, parameters: Collection[str]) -> None:
        super().__init__()
        self.node, self.names, self.may_jump, self.parameters = node, names, may_jump, parameters

    def _refuse(self, value: sympy.Basic) -> NoReturn:
        self.node.fail(f"SymPy's `{str(value)[:60]}` is not a real number or a function that a problem can hold")

    _print_ImaginaryUnit = _print_NaN = _print_ComplexInfinity = _print_Infinity = _print_NegativeInfinity = _refuse
    _print_EulerGamma = _print_GoldenRatio = _print_Catalan = _print_TribonacciConstant = _print_Derivative = _refuse

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        if not NAME.fullmatch(normal(symbol.name)):
            self.node.fail(f"rename the symbol '{symbol.name}'; a name is a letter and then letters, digits or _")
        return symbol.name

    def _print_Float(self, number: sympy.Float) -> str:
        return repr(float(number)) if number._prec <= 53 and float(number) else str(number)

    def _print_Exp1(self, _: sympy.Basic) -> str:
        return "exp(1)"

    def _print_Pi(self, pi: sympy.Basic) -> str:
        return next((name for name in ("pi", "π") if name not in self.names), None) or self._refuse(pi)

    def _print_Function(self, call: sympy.Function) -> str:
        name = call.func.__name__
        if isinstance(call, AppliedUndef) and name in self.names:
            return name if len(call.args) == 1 and _is_time(call.args[0], self.names) else self._refuse(call)
        arguments = self.stringify(call.args, ", ")
        if name == "cot":
            return f"(cos({arguments})/sin({arguments}))"
        if name in _RECIPROCALS:
            return f"(1/{_RECIPROCALS[name]}({arguments}))"
        return f"{'abs' if name == 'Abs' else name}({arguments})"

    def _print_MinMaxBase(self, call: sympy.Expr) -> str:
        return f"{call.func.__name__.lower()}({self.stringify(sympy.ordered(call.args), ', ')})"

    def _print_Heaviside(self, step: sympy.Heaviside) -> str:
        if not (step.args[1].is_number and step.args[1].is_real and 0 <= step.args[1] <= 1):
            self._refuse(step)
        return self._print(sympy.Piecewise((0, step.args[0] < 0), (1, True)))

    def _print_Piecewise(self, pieces: sympy.Piecewise) -> str:
        if len(_comparisons(pieces)) > MAX_COMPARISONS:
            self.node.fail(f"the limit is {MAX_COMPARISONS} comparisons in a Piecewise; write it as modes with `where`")
        exact = pieces.xreplace({number: sympy.Rational(self._print(number)) for number in pieces.atoms(sympy.Float)})
        return f"({self._print(self._closed_form(exact))})"

    def _closed_form(self, value: sympy.Expr) -> sympy.Expr:
        """The lowest piece along some quantity g, plus the change at each threshold of g times a step there."""
        if value is sympy.nan:
            self.node.fail("the Piecewise is undefined somewhere; end it with a piece whose condition is True")
        if not (comparisons := _comparisons(value)):
            return value
        if any(isinstance(comparison, sympy.Eq | sympy.Ne) for comparison in comparisons):
            self.node.fail("the conditions of a Piecewise must be inequalities")
        forms = {comparison: _threshold(comparison) for comparison in comparisons}
        quantity = forms[comparisons[0]][0]
        along = {comparison: form[1:] for comparison, form in forms.items() if form[0] == quantity}
        thresholds = sorted({threshold for _, threshold in along.values()})

        def piece(at: sympy.Expr) -> sympy.Expr:
            truths = {c: c.func(scale * (at - threshold), 0) for c, (scale, threshold) in along.items()}
            return self._closed_form(value.xreplace(truths))

        ends = [thresholds[0] - 1, *thresholds, thresholds[-1] + 1]
        pieces = [piece((low + high) / 2) for low, high in itertools.pairwise(ends)]
        total = pieces[0]
        for threshold, (below, above) in zip(thresholds, itertools.pairwise(pieces), strict=True):
            if piece(threshold) not in (below, above, (below + above) / 2):
                self.node.fail(f"the Piecewise has a value of its own where {quantity} = {threshold}; remove it")
            total += self._change(above - below, quantity, threshold)
        return total

    def _change(self, difference: sympy.Expr, quantity: sympy.Expr, threshold: sympy.Expr) -> sympy.Expr:
        """`difference` above the threshold and zero below: with max if the gap divides it, or else with sign."""
        gap = quantity - threshold
        top, bottom = sympy.fraction(sympy.cancel(difference / gap))
        if not (bottom / sympy.denom(sympy.cancel(difference))).cancel().free_symbols:
            return top / bottom * sympy.Max(gap, 0, evaluate=False)
        jumps = difference.subs(quantity, threshold) != 0
        if jumps and not self.may_jump:
            self.node.fail(
                f"the Piecewise may jump where {gap} = 0, which is allowed only in continuous-time dynamics; "
                "write it as modes with `where`"
            )
        if jumps and _may_be_flat(gap, self.parameters):  # `sign` would allow both pieces all over that set
            self.node.fail(
                f"the Piecewise jumps where {gap} = 0, which may be a whole region and not a surface; compare a state "
                "with its threshold, put in the parameters' values, or write modes with `where`"
            )
        return difference * (1 + sympy.Function("sign")(gap)) / 2

    def _print_Relational(self, relation: Relational) -> str:
        left, right = map(self._print, relation.args)
        if isinstance(relation, sympy.Ne):
            return f"({left} < {right} or {left} > {right})"
        return f"{left} {relation.rel_op} {right}"

    def _print_And(self, condition: sympy.And) -> str:
        return f"({' and '.join(map(self._print, sympy.ordered(condition.args)))})"

    def _print_Or(self, condition: sympy.Or) -> str:
        return f"({' or '.join(map(self._print, sympy.ordered(condition.args)))})"

    def _print_Not(self, condition: Any) -> str:
        return self._refuse(condition) if (plain := condition.to_nnf(False)) == condition else self._print(plain)

    _print_Implies = _print_Xor = _print_ITE = _print_Not

    def _print_BooleanTrue(self, _: sympy.Basic) -> str:
        return "0 <= 1"

    def _print_BooleanFalse(self, _: sympy.Basic) -> str:
        return "1 <= 0"


def _is_time(argument: sympy.Basic, names: Collection[str]) -> bool:
    return isinstance(argument, sympy.Symbol) and argument.name not in names


def _may_be_flat(gap: sympy.Expr, parameters: Collection[str]) -> bool:
    """False only if, on each side of each kink, it has a term that no values of the parameters can cancel."""
    if kinks := gap.atoms(sympy.Abs, sympy.Max, sympy.Min, sympy.sign, sympy.Heaviside):
        kink = next(sympy.ordered(kinks))
        sides = {sympy.Abs: (kink.args[0], -kink.args[0]), sympy.sign: (1, -1), sympy.Heaviside: (0, 1)}
        return any(_may_be_flat(gap.subs(kink, side), parameters) for side in sides.get(kink.func, kink.args))
    held = {symbol for symbol in gap.free_symbols if normal(symbol.name) in parameters}
    terms: dict[sympy.Expr, sympy.Expr] = {}  # by their factors that read a state
    for term in sympy.Add.make_args(sympy.expand(gap)):
        _, factor = term.as_independent(*gap.free_symbols - held, sympy.Dummy(), as_Add=False)
        terms[factor] = terms.get(factor, 0) + term
    return all(term == 0 or term.free_symbols & held for term in terms.values())


def _comparisons(value: sympy.Basic) -> list[Relational]:
    """The innermost first, since a condition may itself hold a Piecewise."""
    return list(sympy.ordered(value.atoms(Relational)))


def _threshold(comparison: Relational) -> tuple[sympy.Expr, sympy.Expr, sympy.Expr]:
    """(g, a, t) such that the left side less the right is a·(g − t), with the same g for all parallel boundaries."""
    gap = sympy.Add(comparison.lhs, -comparison.rhs)
    constant, rest = gap.as_independent(*gap.free_symbols, as_Add=True)
    scale, quantity = rest.as_content_primitive()
    if quantity.could_extract_minus_sign():
        scale, quantity = -scale, -quantity
    return quantity, scale, -constant / scale
