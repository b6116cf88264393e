"""Obligations as SMT-LIB 2 text, as they are stated: no lemma, no polar form and no rounded number."""

import json
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, coefficients, walk
from lyapswitch.core.expressions.operators import OPERATORS
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.parts import unpacked

MAX_ALGEBRAIC = 16  # a power whose numerator and denominator are no larger is stated by a polynomial equation
LOCAL = ", in variables of its own: see docs/large-systems.md"


def export(system: System, obligations: Sequence[Obligation], name: str) -> str:
    """One whole script for each obligation, with `(reset)` between them. Each is `unsat` exactly if it holds.

    The user's names appear only in comments, escaped.
    """
    header, scripts = header_and_scripts(system, obligations, name)
    return header + "(reset)\n".join(scripts)


def header_and_scripts(system: System, obligations: Sequence[Obligation], name: str) -> tuple[str, list[str]]:
    """The comments that say what the variables are, and the script of each obligation."""
    stated = [pair for obligation in obligations for pair in unpacked(system, obligation)]
    meanings = [f"{_quoted(state)} less its value at the equilibrium" for state in system.states]
    meanings += [f"the parameter {_quoted(name)}" for name in system.ranges]
    meanings.append("the time since the last switch, over the dwell time")
    header = [
        f"; The {len(stated)} obligations of a certificate for {_quoted(name)}.",
        "; Each check asks for a point at which one fails, so the certificate holds if every answer is unsat.",
        *(f"; x{index} is {meaning}." for index, meaning in enumerate(meanings)),
    ]
    scripts = [
        f"\n; {count}: {_quoted(str(obligation))}{'' if own is system else LOCAL}\n{_script(own, obligation)}"
        for count, (own, obligation) in enumerate(stated, 1)
    ]
    return "\n".join(header) + "\n", scripts


def _quoted(text: str) -> str:
    """Printable ASCII on one line, so that nothing can end the comment that holds it."""
    return json.dumps(text)


def _rational(value: Fraction) -> str:
    top, bottom = (f"{Decimal(part):f}.0" for part in (abs(value.numerator), value.denominator))
    text = top if value.denominator == 1 else f"(/ {top} {bottom})"
    return f"(- {text})" if value < 0 else text


def _joined(operator: str, parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"({operator} {' '.join(parts)})"


def _limits(system: System, where: ClosedSet, free: int) -> list[Atom]:
    """The exact box of the states, and of the other variables in the bit mask `free`."""
    sides = [*system.limits, (system.clock, ZERO, ONE)]
    atoms = [Atom(gap) for x, low, high in sides if x in system.y or x.free & free for gap in (low - x, x - high)]
    if where.face is not None:
        state, side = where.face
        atoms.append(Atom(system.y[state] - sides[state][1 + side], "=="))
    return atoms


def _script(system: System, obligation: Obligation) -> str:
    where, free = obligation.where, obligation.quantity.free
    for atom in where.atoms:
        free |= atom.expr.free
    atoms = [*_limits(system, where, free), *where.constraints(system)]
    writer = _Writer([*(atom.expr for atom in atoms), obligation.quantity])
    claims = [f"({'=' if relation == '==' else '<='} {writer.text[expr]} 0.0)" for expr, relation in atoms]
    if where.inner is ZERO:
        claims.append(f"(not {_joined('and', [f'(= {writer.text[y]} 0.0)' for y in system.y])})")
    claims.append(f"({'>=' if obligation.strict else '>'} {writer.text[obligation.quantity]} 0.0)")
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

    def _operator(self, op: Op, argument: str) -> str:
        if (template := OPERATORS[op].smtlib) is None:
            raise InputError(f"SMT-LIB has no term for {op.name.lower()}")
        self.transcendental |= any(f"({function} " in template for function in ("exp", "sin", "cos"))
        term = template.format(u=self._named(argument) if template.count("{u}") > 1 else argument)
        return self._such_that(term) if "@" in template else term

    def _power(self, x: str, exponent: Fraction) -> str:
        top, bottom = abs(exponent).as_integer_ratio()
        if max(top, bottom) <= MAX_ALGEBRAIC:
            root = self._such_that(f"(and (>= @ 0.0) (= {_joined('*', ['@'] * bottom)} (ite (> {x} 0.0) {x} 0.0)))")
            value = _joined("*", [root] * top)
        else:
            value = f"(ite (> {x} 0.0) (exp (* {_rational(abs(exponent))} {self._operator(Op.LOG, x)})) 0.0)"
        return value if exponent > 0 else f"(/ 1.0 {value})"

    def _term(self, node: Expr, args: list[str]) -> str:
        match node.op:
            case Op.VARIABLE:
                self.lines.append(f"(declare-const x{node.data} Real)")
                return f"x{node.data}"
            case Op.SUM | Op.AFFINE:
                constant, weights = coefficients(node)
                parts = [x if w == 1 else f"(* {_rational(w)} {x})" for w, x in zip(weights, args, strict=True)]
                return _joined("+", [*parts, _rational(constant)] if constant or not parts else parts)
            case Op.PRODUCT:
                return _joined("*", args)
            case Op.PI:
                return self._such_that(f"(and (< 3.0 @) (< @ 4.0) (= {self._operator(Op.SIN, '@')} 0.0))")
            case Op.UNKNOWN:
                return self._such_that("(and (<= 0.0 @) (<= @ 1.0))")
            case Op.POWER:
                return self._power(self._named(args[0]), node.data)
        return self._operator(node.op, args[0])
