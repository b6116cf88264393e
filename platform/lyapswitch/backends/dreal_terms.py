"""A query as terms that dReal cannot round.

dReal simplifies in floating point as an expression is built: it multiplies the constants of a product, and it adds the
constants and the like terms of a sum. Here those same steps are taken first, in exact arithmetic, so that it finds
nothing left to combine. A number that is not a double then reaches it as an enclosure: a variable with a tiny range.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, NamedTuple

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr, Op, coefficients, number, walk
from lyapswitch.core.expressions.operators import OPERATORS
from lyapswitch.core.proof.coverage import Query
from lyapswitch.core.taylor.tape import bounds

MAX_TREE = 2_000_000  # dReal copies a shared subterm for each use, at some hundreds of bytes a node
MAX_GRAPH = 20_000  # operands; exact arithmetic on more would overrun a time limit
FLOOR = 1000  # a power's base is raised to 2^−FLOOR, as dReal takes its logarithm
UNIT = 0  # the row of the empty product

Row = tuple[Any, ...]
Scaled = tuple[Fraction, int]  # a factor, and a row that holds none
Comparison = tuple[int, str]  # row `relation` 0


class Script(NamedTuple):
    """Plain data for the solver's process. The query holds in a box if no question has a solution there.

    A row is `("variable", column)`, `("range", low, high)`, `("sum", constant, [(double, row)])`,
    `("product", [(row, whole power)])`, `("max", row, double)` or `(dReal's function, row)`.
    """

    rows: dict[int, Row]
    questions: list[list[Comparison]]


class BeyondDrealError(Exception):
    """The query is too large, or holds a number past the range of doubles."""


def script(query: Query) -> Script:
    """The first question is the query's negation. dReal drops points at which a term is undefined, so each further
    question asks whether one partial function is the first to be undefined, among the atoms that come before it."""
    roots = [*query.atoms, (query.quantity, ">=")]
    if sum(len(node.args) for node in walk(root for root, _ in roots)) > MAX_GRAPH:
        raise BeyondDrealError
    terms = _Terms(query.variables)
    values: dict[Expr, Scaled] = {}
    atoms: list[Comparison] = []
    undefined = []
    for root, relation in roots:
        for node in walk([root]):
            if node in values or not node.free:
                continue
            args = [values.get(arg) or terms.constant(arg) for arg in node.args]
            restriction = OPERATORS[node.op].restriction if node.op in OPERATORS else None
            if restriction or (node.op is Op.POWER and node.data < 0):
                undefined.append([*atoms, (terms.whole(args[0]), "==" if restriction == "nonzero" else "<=")])
            values[node] = terms.convert(node, args)
        atoms.append((terms.whole(values.get(root) or terms.constant(root)), "<=" if relation == "<" else relation))
    questions = [atoms, *undefined]
    if sum(terms.sizes[row] for row, _ in atoms) > MAX_TREE:
        raise BeyondDrealError
    return Script(terms.rounded(row for question in questions for row, _ in question), questions)


class _Terms:
    """Rows in dReal's normal form. Two rows are one expression to dReal only if they are one row."""

    def __init__(self, variables: list[int]) -> None:
        self.variables = variables
        self.rows: list[Row] = []
        self.sizes: list[int] = []  # of each row, written out as a tree
        self._limits: list[float] = []  # about the most that each row's magnitude can be, and at least 1
        self._constants: dict[Expr, Scaled] = {}
        self._index: dict[Row, int] = {}
        self._row(("product", ()))

    def _row(self, row: Row, *parts: int) -> int:
        if (found := self._index.setdefault(row, len(self.rows))) == len(self.rows):
            self.rows.append(row)
            self.sizes.append(1 + sum(self.sizes[part] for part in parts))
            self._limits.append(max(1.0, self._limit(*row)))
        return found

    def _limit(self, kind: str, *data: Any) -> float:
        if kind == "sum" and all(abs(scale) < 1e9 for _, scale in data[0]):
            limit = sum(self._limits[row] * max(abs(float(scale)), 1e-9) for row, scale in data[0])
        elif kind == "product" and all(0 < power < 9 for _, power in data[0]):
            limit = math.prod(self._limits[row] ** power for row, power in data[0])
        else:
            limit = 1.0 if kind in ("tanh", "sin", "cos") else math.inf
        return limit if limit < 1e3 else math.inf

    def constant(self, node: Expr) -> Scaled:
        """A term with no variable, such as π or a network's value at the origin, as one enclosure."""
        if node.rational is not None:
            return node.rational, UNIT
        if node not in self._constants:
            self._constants[node] = self._range(*((0.0, 1.0) if node.op is Op.UNKNOWN else bounds(node)), node)
        return self._constants[node]

    def _range(self, low: float, high: float, name: object) -> Scaled:
        if not math.isfinite(high - low):
            raise BeyondDrealError
        return Fraction(1), self._row(("range", low, high, name))

    def _number(self, value: Fraction) -> int:
        return self._range(*bounds(number(value)), value)[1]

    def _call(self, name: str, argument: Scaled, *rest: float) -> Scaled:
        row = self.whole(argument)
        return Fraction(1), self._row((name, row, *rest), row)

    def whole(self, value: Scaled) -> int:
        """A row for the value with its factor. A constant is a variable here, or dReal would evaluate what holds it."""
        scale, row = self.sum([value])
        if row == UNIT:
            return self._number(scale)
        return row if scale == 1 else self._row(("sum", ((row, scale),)), row)

    def sum(self, terms: Iterable[Scaled]) -> Scaled:
        merged: dict[int, Fraction] = defaultdict(Fraction)
        for scale, row in terms:
            merged[row] += scale
        while opened := [row for row, scale in merged.items() if self.rows[row][0] == "sum" and abs(scale) == 1]:
            sign = merged.pop(opened[0])
            for row, scale in self.rows[opened[0]][1]:
                merged[row] += sign * scale
        kept = tuple(sorted((row, scale) for row, scale in merged.items() if scale))
        if len(kept) > 1:
            return Fraction(1), self._row(("sum", kept), *(row for row, _ in kept))
        return kept[0][::-1] if kept else (Fraction(0), UNIT)

    def _factors(self, row: int) -> Iterable[tuple[int, int]]:
        return self.rows[row][1] if self.rows[row][0] == "product" else [(row, 1)]

    def product(self, *factors: tuple[Scaled, int]) -> Scaled:
        """The product of each value to its whole power."""
        total, powers = Fraction(1), Counter[int]()
        for (scale, row), exponent in factors:
            if not scale and exponent < 0:
                raise BeyondDrealError
            total *= scale**exponent
            for base, power in self._factors(row):
                powers[base] += power * exponent
        kept = tuple(sorted((base, power) for base, power in powers.items() if power and total))
        if len(kept) == 1 and kept[0][1] == 1:
            return total, kept[0][0]
        return total, self._row(("product", kept), *(base for base, _ in kept))

    def _regrouped(self, terms: list[Scaled]) -> Scaled:
        """Σ_j a_j (Σ_k c_jk b_k) as Σ_k b_k (Σ_j c_jk a_j), if that is far smaller written out.

        This turns a deep network's gradient from the backward form, which suits a graph, to the forward one.
        """
        plain = self.sum(terms)
        groups: dict[int, list[Scaled]] = defaultdict(list)
        for scale, row in terms:
            sums = [base for base, power in self._factors(row) if power == 1 and self.rows[base][0] == "sum"]
            if not sums or self.rows[row][0] != "product":
                return plain
            largest = max(sums, key=self.sizes.__getitem__)
            rest = self.product(((scale, row), 1), ((Fraction(1), largest), -1))
            for part, weight in self.rows[largest][1]:
                groups[part].append((weight * rest[0], rest[1]))
        size = sum(self.sizes[part] + sum(self.sizes[row] for _, row in group) for part, group in groups.items())
        if 2 * size > self.sizes[plain[1]]:
            return plain
        products, slack = [], 0.0  # each enclosure slows dReal, so one serves all the groups
        for part, group in groups.items():
            near = [self._near(scale, self._limits[part] * self._limits[row]) for scale, row in group]
            slack += sum(error for _, error in near)
            inner = self.sum((scale, row) for (scale, _), (_, row) in zip(near, group, strict=True))
            products.append(self.product(((Fraction(1), part), 1), (inner, 1)))
        return self.sum([*products, self._range(-slack, slack, object())])

    @staticmethod
    def _near(scale: Fraction, limit: float) -> tuple[Fraction, float]:
        """For the factor of a bounded term: a double beside it, and a bound on the change. Else the factor and 0.

        The double is never ±1, by which dReal would open a sum.
        """
        low, high = bounds(number(scale))
        error = 2 * (high - low) * limit
        return (Fraction(low), error) if error < math.inf and abs(low) not in (0.0, 1.0) else (scale, 0.0)

    def _power(self, base: Scaled, exponent: Fraction, name: object) -> Scaled:
        if exponent.denominator == 2:
            return self.product((self._call("sqrt", self._call("max", base, 0.0)), exponent.numerator))
        scale, logarithm = self._call("log", self._call("max", base, 2.0**-FLOOR) if exponent > 0 else base)
        value = self._call("exp", (scale * exponent, logarithm))
        excess = 2.0 ** -math.floor(FLOOR * min(exponent, Fraction(1))) if exponent > 0 else 0.0
        return self.sum([value, self._range(-excess, 0.0, name)])

    def convert(self, node: Expr, args: list[Scaled]) -> Scaled:
        match node.op:
            case Op.VARIABLE:
                return Fraction(1), self._row(("variable", self.variables.index(node.data)))
            case Op.SUM | Op.AFFINE:
                constant, weights = coefficients(node)
                terms = [(weight * scale, row) for weight, (scale, row) in zip(weights, args, strict=True) if weight]
                if node.op is Op.AFFINE and not constant:
                    return self._regrouped(terms)
                return self.sum([*terms, (constant, UNIT)])
            case Op.PRODUCT:
                return self.product((args[0], 1), (args[1], 1))
            case Op.RECIPROCAL:
                return self.product((args[0], -1))
            case Op.POWER:
                return self._power(args[0], node.data, node)
            case Op.SECH2:
                square = self.product((self._call("tanh", args[0]), 2))
                return self.sum([(Fraction(1), UNIT), (Fraction(-1), square[1])])
        if (name := OPERATORS[node.op].dreal) is None:
            raise InputError(f"dReal has no {node.op.name.lower()}; use the native verifier")
        return self._call(name, args[0])

    def rounded(self, roots: Iterable[int]) -> dict[int, Row]:
        """The rows under the roots, each after its parts, with doubles alone in them."""
        done: dict[int, Row] = {}
        pending, needed = list(roots), {}
        while pending:
            if (index := pending.pop()) not in needed:
                needed[index] = self._in_doubles(index)
                pending += needed[index][1]
        pending = sorted(needed, reverse=True)
        while pending:
            row, parts = needed[pending[-1]]
            if missing := [part for part in parts if part not in done]:
                pending += missing
            else:
                done[pending.pop()] = row
        return done

    def _in_doubles(self, index: int) -> tuple[Row, list[int]]:
        """The row as `Script` has it, and its parts."""
        kind, *data = row = self.rows[index]
        if kind in ("variable", "range"):
            return row[:3], []
        if kind == "product":
            return row, [base for base, _ in data[0]]
        if kind != "sum":
            return row, [data[0]]
        constant, terms, slack = 0.0, [], 0.0
        for part, exact in data[0]:
            scale, error = self._near(exact, self._limits[part])
            (low, high), slack = bounds(number(scale)), slack + error
            if low != high:
                enclosed = self.product(((Fraction(1), self._number(scale)), 1), ((Fraction(1), part), 1))
                terms.append((1.0, enclosed[1]))
            elif part == UNIT:
                constant = low
            else:
                terms.append((low, part))
        if slack:
            terms.append((1.0, self._range(-slack, slack, ("slack", index))[1]))
        return ("sum", constant, terms), [part for _, part in terms]
