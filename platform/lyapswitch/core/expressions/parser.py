"""From the user's text to expressions and conditions. The text is parsed, never executed."""

import functools
import math
import re
import unicodedata
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, NoReturn

from lyapswitch.core.documents import Node, suggestion
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.formulas import ALWAYS, Formula, both, compare, either
from lyapswitch.core.expressions.graph import (
    PI,
    ZERO,
    Expr,
    Op,
    apply,
    clipped,
    combine,
    fold,
    linear_form,
    never_negative,
    number,
    substitute,
)
from lyapswitch.core.expressions.operators import OPERATORS, Restriction

MAX_LENGTH = 100_000
MAX_DEPTH = 100
MAX_EXPONENT = 100
MAX_DEGREE = 400
MAX_BITS = 4096
MAX_TERMS = 1_000_000  # handled by one parser, over all its texts

NAME = re.compile(r"[^\W\d]\w*")
_TOKEN = re.compile(rf"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|{NAME.pattern}|\*\*|[<>=!]=|\S")
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]{0,30})?([eE][-+]?[0-9]{1,2})?")
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "≤": "<=", "≥": ">="})
_NAMED = {operator.name: op for op, operator in OPERATORS.items() if operator.name}
_FORMULAS: dict[str, Callable[[Expr], Expr]] = {
    "sigmoid": lambda u: (apply(Op.TANH, u / 2) + 1) / 2,
    "sinh": lambda u: (apply(Op.EXP, u) - apply(Op.EXP, -u)) / 2,
    "cosh": lambda u: (apply(Op.EXP, u) + apply(Op.EXP, -u)) / 2,
}
_NOT_SMOOTH = ("abs", "min", "max", "sat", "relu")
_FUNCTIONS = tuple(sorted({*_NAMED, *_FORMULAS, *_NOT_SMOOTH, "tan", "sqrt", "asin", "acos", "sign"}))
_SPELLINGS = {  # only what means the same: a function with a similar name would be another model
    **{name: f"{name}(...)" for name in _FUNCTIONS},
    **dict.fromkeys(("clip", "clamp", "saturate", "saturation"), "sat(x, low, high)"),
    **{f"arc{name}": f"a{name}(...)" for name in ("sin", "cos", "tan")},
    "sgn": "sign(...)",
    "ln": "log(...)",
    "log10": "log(x)/log(10)",
    "log2": "log(x)/log(2)",
    "pow": "x^y",
    "fabs": "abs(...)",
    "expit": "sigmoid(...)",
    "maximum": "max(...)",
    "minimum": "min(...)",
}
_COMPARISONS = ("<", "<=", ">", ">=", "==")
_HINTS = {
    ",": "if that is a decimal comma, write a point instead",
    "=": "write `==` to compare, and leave out any left-hand side",
    "&": "write `and`",
    "|": "write `or`, or abs(...)",
    "!=": "write `a < b or a > b`",
    "[": "group with round brackets",
    ")": "it closes no bracket",
    "%": "write a percentage as a fraction, such as 0.05",
    **dict.fromkeys(("if", "?"), "give each case a mode with its `where`, or use sat, min, max or sign"),
}


class Requirement(NamedTuple):
    """What a part of the text needs in order to be defined. It is noted here because simplifying may drop the part."""

    kind: Restriction
    expr: Expr
    text: str
    node: Node

    def at(self, values: Mapping[int, Expr]) -> Requirement:
        """The requirement with those variables replaced."""
        return self._replace(expr=substitute([self.expr], values)[0])


def normal(text: str) -> str:
    """One spelling for names that look the same."""
    return unicodedata.normalize("NFC", text).replace("\N{MICRO SIGN}", "μ").strip()


def checked_name(text: str, node: Node) -> str:
    """The text as a name that an expression can use. Raises InputError, at that node, if it is none."""
    if not NAME.fullmatch(name := normal(text)):
        node.fail(f"'{name}' cannot be used in an expression; a name is a letter and then letters, digits or _")
    return name


def calls(text: str, function: str) -> Iterator[str]:
    """The text of each call of the function, with no spaces, found without parsing."""
    tokens = _TOKEN.findall(normal(text[:MAX_LENGTH]).translate(_TYPOGRAPHY)) if function in text else []
    opened = []
    for k, token in enumerate(tokens):
        if token == "(":
            opened.append(k)
        elif token == ")" and opened and (start := opened.pop()) and tokens[start - 1] == function:
            yield "".join(tokens[start - 1 : k + 1]) if len(opened) < MAX_DEPTH else ""


class Parser:
    """Reads texts over `names`, which may grow meanwhile, and gathers what they need in order to be defined."""

    def __init__(self, names: dict[str, Expr], smooth: bool = False) -> None:
        self.names = ChainMap(names, {"pi": PI, "π": PI})
        self.smooth = smooth
        self._needs: list[Requirement] = []
        self._terms = 0
        self.sign: Callable[[str, Expr], Expr] | None = None  # what stands for a call of sign, where one is allowed
        self.definitions: dict[str, tuple[Expr, tuple[Requirement, ...]]] = {}

    def define(self, name: str, node: Node) -> None:
        """Let the name stand for that text. What the text needs in order to be defined is needed where it is used."""
        self.definitions[name] = self.expression(node), self.requirements()

    def requirements(self) -> tuple[Requirement, ...]:
        """Those of the texts read since the last call."""
        needs, self._needs = self._needs, []
        return tuple(dict.fromkeys(needs))

    def expression(self, node: Node) -> Expr:
        value = self._read(node)
        return value if isinstance(value, Expr) else node.fail("expected an expression, found a comparison")

    def combination(self, entries: Sequence[Node], terms: Sequence[Expr]) -> Expr:
        """Σ entry · term, for a row of a matrix. A plain number needs no parsing, and a matrix may have a million."""
        return combine(
            (Fraction(*Decimal(entry.text()).as_integer_ratio()), term)
            if _PLAIN_NUMBER.fullmatch(entry.text())
            else (1, self.expression(entry) * term)
            for entry, term in zip(entries, terms, strict=True)
            if entry.value not in ("0", "0.0")
        )

    def condition(self, node: Node) -> Formula:
        if isinstance(node.value, list | dict):
            node.fail("expected one condition, such as `0 <= x <= 1 and y >= 2`; join its parts with `and` or `or`")
        value = self._read(node)
        return node.fail("expected a comparison such as `x <= 1`") if isinstance(value, Expr) else value

    def _read(self, node: Node) -> Expr | Formula:
        if len(node.text()) > MAX_LENGTH:
            node.fail(f"is longer than the limit of {MAX_LENGTH:,} characters")
        self.node, self.text = node, normal(node.text()).translate(_TYPOGRAPHY)
        self.matches = list(_TOKEN.finditer(self.text))
        self.tokens = [*(match.group() for match in self.matches), ""]
        self.position = self.depth = 0
        known = len(self._needs)
        try:
            value = self._logic()
            self._expect("")
            exprs = [value] if isinstance(value, Expr) else [atom.expr for case in value for atom in case]
            exprs += [need.expr for need in self._needs[known:]]
            if max(fold(exprs, self._degree), default=0) > MAX_DEGREE:
                raise InputError(f"its degree is past the limit of {MAX_DEGREE}")
        except InputError as error:
            quoted = self.text if len(self.text) <= 80 else self.text[:80] + "..."
            node.fail(f"{error} (in `{quoted}`)")
        return value

    def _take(self, *tokens: str) -> str | None:
        if (token := self.tokens[self.position]) not in tokens:
            return None
        self.position += 1
        return token

    def _expect(self, token: str) -> None:
        if self._take(token) is None:
            self._unexpected()

    def _unexpected(self) -> NoReturn:
        token, before = self.tokens[self.position], self.tokens[self.position - 1]
        if not token:
            raise InputError("the text ends too early; is a bracket or a term missing?")
        if token == "." and self.tokens[self.position + 1].lower() in ("inf", "nan"):
            raise InputError("expected a finite number")
        if before and token not in _HINTS and (token[0].isalnum() or token[0] in "(._"):
            raise InputError(f"an operator is missing before '{token}'; write {before}*{token} to multiply")
        raise InputError(f"unexpected '{token}'" + (f"; {_HINTS[token]}" if token in _HINTS else ""))

    def _logic(self) -> Expr | Formula:
        groups = [[self._comparison()]]
        while word := self._take("and", "or", "AND", "OR"):
            if word.lower() == "or":
                groups.append([])
            groups[-1].append(self._comparison())
        if len(groups) == len(groups[0]) == 1:
            return groups[0][0]
        return either(self._all_of(list(map(_truth, group))) for group in groups)

    def _all_of(self, conditions: list[Formula]) -> Formula:
        result = ALWAYS
        for condition in conditions:
            self._count(len(condition) * sum(len(case) + 10 for case in result))
            result = both([result, condition])
        return result

    def _comparison(self) -> Expr | Formula:
        left, links = self._sum(), []
        while sign := self._take(*_COMPARISONS):
            right = self._sum()
            gap = _value(right) - _value(left) if ">" in sign else _value(left) - _value(right)
            links.append(compare(gap, "==" if sign == "==" else "<=" if "=" in sign else "<"))
            self._count(sum(len(atom.expr.args) + 5 for case in links[-1] for atom in case))
            left = right
        return self._all_of(links) if links else left

    def _sum(self) -> Expr | Formula:
        terms = [(1, self._product())]
        while sign := self._take("+", "-"):
            terms.append((1 if sign == "+" else -1, self._product()))
        return terms[0][1] if len(terms) == 1 else self._modest(combine((sign, _value(term)) for sign, term in terms))

    def _product(self) -> Expr | Formula:
        start, left = self.position, self._signed()
        while sign := self._take("*", "/"):
            right = _value(self._signed())
            if sign == "/":
                self._require("nonzero", right, start)
            left = self._modest(_value(left) * right if sign == "*" else _value(left) / right)
        return left

    def _signed(self) -> Expr | Formula:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise InputError(f"nested deeper than the limit of {MAX_DEPTH} levels")
        start = self.position
        value: Expr | Formula
        if sign := self._take("+", "-"):
            value = self._modest(_value(self._signed()) * (1 if sign == "+" else -1))
        else:
            value = self._primary()
            if self._take("^", "**"):
                value = self._modest(self._power(_value(value), _value(self._signed()), start))
        self.depth -= 1
        return value

    def _power(self, base: Expr, exponent: Expr, start: int) -> Expr:
        if (p := exponent.rational) is None:
            self._require("positive", base, start)
            return apply(Op.EXP, exponent * apply(Op.LOG, base))
        if abs(p) > MAX_EXPONENT:
            raise InputError(f"an exponent is past the limit of {MAX_EXPONENT}")
        if p.denominator != 1:
            self._require("nonnegative" if p > 0 else "positive", base, start)
        elif p < 0:
            self._require("nonzero", base, start)
        return base**p

    def _primary(self) -> Expr | Formula:
        start, token = self.position, self.tokens[self.position]
        if self._take("("):
            inner = self._logic()
            self._expect(")")
            return inner
        if re.match(r"\.?[0-9]", token):
            self.position += 1
            if len(token) > 400 or abs(int(token.lower().partition("e")[2] or 0)) > 400:
                raise InputError("a number is past the limit of 400 digits")
            return self._modest(number(Fraction(token)))
        if not NAME.fullmatch(token):
            self._unexpected()
        self.position += 1
        if token in _FUNCTIONS and self._take("("):
            args = [_value(self._logic())]
            while self._take(","):
                args.append(_value(self._logic()))
            self._expect(")")
            return self._call(token, args, start)
        if token in self.definitions:
            value, needs = self.definitions[token]
            self._count(len(needs))
            self._needs += needs
            return value
        if token in self.names:
            return self.names[token]
        if token in _FUNCTIONS:
            raise InputError(f"write {token}(...), with brackets, and any power after them")
        if token == "not":
            raise InputError("there is no `not`; reverse the comparison")
        if self._take("("):
            same = _SPELLINGS.get(token.lower())
            hint = f"write {same}" if same else f"the functions are {', '.join(_FUNCTIONS)}"
            raise InputError(f"unknown function '{token}'; {hint}")
        if token[-1] in "²³":
            raise InputError(f"unknown name '{token}'; write a power with ^")
        if token == "t":
            raise InputError("unknown name 't'; for a term that varies in time, give a parameter with its range")
        known = filter(NAME.fullmatch, [*self.names, *self.definitions])
        raise InputError(f"unknown name '{token}'; {suggestion(token, known)}")

    def _call(self, name: str, args: list[Expr], start: int) -> Expr:
        if self.smooth and name in _NOT_SMOOTH:
            raise InputError(f"{name} is not smooth, and a candidate must be")
        if name in ("min", "max"):
            if not 2 <= len(args) <= 16:
                raise InputError(f"{name} takes from 2 to 16 arguments")
            if len(args) > 2 and re.search(r"[(,]\s*-?[0-9]+,[0-9]+\s*[,)]", self._since(start)):
                raise InputError(f"two numbers stand side by side in {name}; {_HINTS[',']}")
            return _extreme(args, 1 if name == "max" else -1)
        if name == "sat":
            if len(args) != 3:
                raise InputError("write sat(x, low, high), with three arguments")
            if ((args[2] - args[1]).rational or 0) < 0:
                raise InputError("the low end is above the high end; write sat(x, low, high)")
            self._require("nonnegative", args[2] - args[1], start)
            return clipped(*args)
        if len(args) != 1:
            raise InputError(f"{name} takes one argument; {_HINTS[',']}")
        (arg,) = args
        if name in _FORMULAS:
            return _FORMULAS[name](arg)
        if name == "relu":
            return _extreme([arg, ZERO], 1)
        if name == "sqrt":
            return self._power(arg, number(0.5), start)
        if name in ("asin", "acos"):
            self._require("nonnegative", 1 - arg, start)
            self._require("nonnegative", arg + 1, start)
            angle = 2 * apply(Op.ATAN, arg / ((1 - arg * arg) ** Fraction(1, 2) + 1))
            return angle if name == "asin" else PI / 2 - angle
        if name == "sign":
            if arg.rational:
                return number(1 if arg.rational > 0 else -1)
            if self.sign is None:
                raise InputError("sign may stand only in dynamics, `let`, controllers and resets")
            return self.sign("".join(self.tokens[start : self.position]), arg)
        if name == "tan":
            self._require("nonzero", apply(Op.COS, arg), start)
            return apply(Op.SIN, arg) / apply(Op.COS, arg)
        if restriction := OPERATORS[_NAMED[name]].restriction:
            self._require(restriction, arg, start)
        return apply(_NAMED[name], arg)

    def _since(self, start: int) -> str:
        return self.text[self.matches[start].start() : self.matches[self.position - 1].end()]

    def _count(self, terms: int) -> None:
        self._terms += terms
        if self._terms > MAX_TERMS:
            raise InputError(f"the expressions are past the limit of {MAX_TERMS:,} terms in all once multiplied out")

    def _modest(self, expr: Expr) -> Expr:
        constant, terms = linear_form(expr)
        self._count(len(terms))
        for value in (constant, *terms.values()):
            above, below = value.numerator.bit_length(), value.denominator.bit_length()
            if max(above, below) > MAX_BITS or above - below > 1000:
                raise InputError(f"a constant is past the limit of 1e300 in size or {MAX_BITS} bits in precision")
        return expr

    def _degree(self, node: Expr, degrees: list[int]) -> int:
        """As a polynomial, each function taken for the identity. It bounds the size of the exact value at a point."""
        self._count(1)
        if node.op is Op.PRODUCT:
            return sum(degrees)
        return max(degrees, default=1) * (math.ceil(abs(node.data)) if node.op is Op.POWER else 1)

    def _require(self, kind: Restriction, expr: Expr, start: int) -> None:
        text = self._since(start)[-80:]
        if (value := expr.rational) is not None:
            if not {"nonzero": value != 0, "positive": value > 0, "nonnegative": value >= 0}[kind]:
                raise InputError(f"`{text}` is undefined")
        elif kind != "nonnegative" or not never_negative(expr):
            self._needs.append(Requirement(kind, expr, text, self.node))


def _extreme(args: list[Expr], sign: int) -> Expr:
    """The largest if `sign` is 1, and the least if it is −1."""
    extreme = functools.reduce(lambda a, b: (a + b + sign * apply(Op.ABS, a - b)) / 2, args)
    return apply(Op.ABS, extreme) if sign > 0 and any(map(never_negative, args)) else extreme


def _value(item: Expr | Formula) -> Expr:
    if not isinstance(item, Expr):
        raise InputError("a comparison stands where a number is needed")
    return item


def _truth(item: Expr | Formula) -> Formula:
    if isinstance(item, Expr):
        raise InputError("`and` and `or` join comparisons, such as `x > 0 and y > 0`")
    return item
