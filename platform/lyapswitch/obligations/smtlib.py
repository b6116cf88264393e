"""Obligations as SMT-LIB 2 text, as they are stated: no lemma, no polar form and no rounded number."""

import json
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

from lyapswitch.expressions.conditions import Atom
from lyapswitch.expressions.graph import ONE, ZERO, Expr, Op, coefficients, walk
from lyapswitch.obligations.obligation import Obligation
from lyapswitch.obligations.places import Place
from lyapswitch.systems.problem import Problem

MAX_ALGEBRAIC = 16  # a power whose numerator and denominator are no larger is stated by a polynomial equation


def export(problem: Problem, obligations: Sequence[Obligation]) -> str:
    """One whole script for each obligation, with `(reset)` between them. Each is `unsat` exactly if it holds.

    The user's names appear only in comments, escaped.
    """
    meanings = [f"{_quoted(state)} less its value at the equilibrium" for state in problem.states]
    meanings += [f"the parameter {_quoted(name)}" for name in problem.ranges]
    meanings.append("the time since the last switch, over the dwell time")
    header = [
        f"; The {len(obligations)} obligations of a certificate for {_quoted(problem.name)}.",
        "; Each check asks for a point at which one fails, so the certificate holds if every answer is unsat.",
        *(f"; x{index} is {meaning}." for index, meaning in enumerate(meanings)),
    ]
    scripts = [
        f"\n; {count}: {_quoted(str(obligation))}\n{_script(problem, obligation)}"
        for count, obligation in enumerate(obligations, 1)
    ]
    return "\n".join(header) + "\n" + "(reset)\n".join(scripts)


def _quoted(text: str) -> str:
    """Printable ASCII on one line, so that nothing can end the comment that holds it."""
    return json.dumps(text)


def _rational(value: Fraction) -> str:
    top, bottom = (f"{Decimal(part):f}.0" for part in (abs(value.numerator), value.denominator))
    text = top if value.denominator == 1 else f"(/ {top} {bottom})"
    return f"(- {text})" if value < 0 else text


def _joined(operator: str, parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({operator} {' '.join(parts)})"


def _limits(problem: Problem, place: Place, free: int) -> list[Atom]:
    """The exact box of the states, and of the other variables in the bit mask `free`."""
    sides = [*problem.limits, (problem.clock, ZERO, ONE)]
    atoms = [Atom(gap) for x, low, high in sides if x in problem.y or x.free & free for gap in (low - x, x - high)]
    if place.face is not None:
        state, side = place.face
        atoms.append(Atom(problem.y[state] - sides[state][1 + side], "=="))
    return atoms


def _script(problem: Problem, obligation: Obligation) -> str:
    place, free = obligation.place, obligation.quantity.free
    for atom in place.atoms:
        free |= atom.expr.free
    atoms = [*_limits(problem, place, free), *place.constraints(problem)]
    writer = _Writer([*(atom.expr for atom in atoms), obligation.quantity])
    claims = [f"({'=' if relation == '==' else '<='} {writer.text[expr]} 0.0)" for expr, relation in atoms]
    if place.inner is ZERO:
        claims.append(f"(not {_joined('and', [f'(= {writer.text[y]} 0.0)' for y in problem.y])})")
    claims.append(f"(>= {writer.text[obligation.quantity]} 0.0)")
    logic = f"(set-logic {'ALL' if writer.transcendental else 'QF_NRA'})"
    return "\n".join([logic, *writer.lines, *(f"(assert {claim})" for claim in claims), "(check-sat)", ""])


class _Writer:
    """`text` has each node's term, and `lines` the commands that must come first.

    Beyond arithmetic only `exp`, `sin` and `cos` are used. A root, a logarithm or π is a constant with the equation
    that fixes it; where such a term is undefined it is left free, as division by zero is in SMT-LIB.
    """

    def __init__(self, roots: Sequence[Expr]) -> None:
        self.lines: list[str] = []
        self.text: dict[Expr, str] = {}
        self.transcendental = False
        nodes = walk(roots)
        uses = Counter([*roots, *(arg for node in nodes for arg in node.args)])
        for node in nodes:
            term = self._term(node, [self.text[arg] for arg in node.args])
            self.text[node] = self._named(term) if uses[node] > 1 and node.args else term

    def _named(self, term: str) -> str:
        if not term.startswith("("):
            return term
        name = f"t{len(self.lines)}"
        self.lines.append(f"(define-fun {name} () Real {term})")
        return name

    def _such_that(self, condition: str) -> str:
        """A new constant, for which `@` stands in the condition."""
        name = f"t{len(self.lines)}"
        self.lines += [f"(declare-const {name} Real)", f"(assert {condition.replace('@', name)})"]
        return name

    def _call(self, function: str, argument: str) -> str:
        self.transcendental = True
        return f"({function} {argument})"

    def _log(self, x: str) -> str:
        return self._such_that(f"(=> (> {x} 0.0) (= {self._call('exp', '@')} {x}))")

    def _power(self, x: str, exponent: Fraction) -> str:
        top, bottom = abs(exponent).as_integer_ratio()
        if max(top, bottom) <= MAX_ALGEBRAIC:
            root = self._such_that(f"(and (>= @ 0.0) (= {_joined('*', ['@'] * bottom)} (ite (> {x} 0.0) {x} 0.0)))")
            value = _joined("*", [root] * top)
        else:
            value = f"(ite (> {x} 0.0) (exp (* {_rational(abs(exponent))} {self._log(x)})) 0.0)"
        return value if exponent > 0 else f"(/ 1.0 {value})"

    def _tanh(self, x: str) -> str:
        return f"(- 1.0 (/ 2.0 (+ 1.0 {self._call('exp', f'(* 2.0 {x})')})))"

    def _term(self, node: Expr, args: list[str]) -> str:
        match node.op:
            case Op.VARIABLE:
                self.lines.append(f"(declare-const x{node.data} Real)")
                return f"x{node.data}"
            case Op.SUM | Op.AFFINE:
                constant, weights = coefficients(node)
                parts = [x if w == 1 else f"(* {_rational(w)} {x})" for w, x in zip(weights, args, strict=True)]
                return _joined("+", parts + [_rational(constant)] * (bool(constant) or not parts))
            case Op.PRODUCT:
                return _joined("*", args)
            case Op.PI:
                return self._such_that(f"(and (< 3.0 @) (< @ 4.0) (= {self._call('sin', '@')} 0.0))")
            case Op.UNKNOWN:
                return self._such_that("(and (<= 0.0 @) (<= @ 1.0))")
            case Op.RECIPROCAL:
                return f"(/ 1.0 {args[0]})"
            case Op.POWER:
                return self._power(self._named(args[0]), node.data)
            case Op.ABS:
                x = self._named(args[0])
                return f"(ite (< {x} 0.0) (- {x}) {x})"
            case Op.LOG:
                return self._log(self._named(args[0]))
            case Op.TANH:
                return self._tanh(args[0])
            case Op.SECH2:
                tanh = self._named(self._tanh(args[0]))
                return f"(- 1.0 (* {tanh} {tanh}))"
            case _:
                return self._call(node.op.name.lower(), args[0])
