"""A field in Lur'e form: a matrix, and nonlinear terms that each read a few linear combinations of the states."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from lyapswitch.core.arithmetic.matrices import Enclosure
from lyapswitch.core.deadline import check_time
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import (
    ZERO,
    Expr,
    Op,
    Vector,
    apply,
    coefficients,
    combine,
    fold,
    linear_form,
    rebuild,
    substitute,
    variable,
)
from lyapswitch.core.model.system import System

MAX_ARGUMENTS = 6  # of one nonlinear term
MAX_CHANNELS = 2000
_PARITY = {Op.SIN: -1, Op.TANH: -1, Op.COS: 1, Op.ABS: 1}
Form = tuple[tuple[int, Fraction], ...]  # (state, coefficient) in order; the first coefficient is 1


class Channel(NamedTuple):
    """A nonlinear term. Its variables are its arguments, the rows `ports` of C, and then the ranged parameters."""

    function: Expr
    ports: range


class Lure(NamedTuple):
    """f(y) − f(0) = A·y + B·(φ(C·y) − φ(0)), exactly, where φ lists the channels' functions. `forms` are C's rows.

    If there are `offsets`, which read no state, then also f(y) = A·y + B·φ(C·y) + offsets.
    """

    A: Enclosure
    B: Enclosure
    C: Enclosure
    channels: list[Channel]
    forms: list[Form]
    offsets: Vector = ()

    @property
    def owners(self) -> np.ndarray:
        """The matrix of ones that has a row for each channel, and marks its ports."""
        return np.repeat(np.eye(len(self.channels)), [len(channel.ports) for channel in self.channels], axis=1)

    def rows(self, kept: slice) -> Lure:
        """Those parts of the field, with all the channels."""
        return self._replace(A=self.A[kept], B=self.B[kept], offsets=self.offsets[kept])

    def arguments(self, y: Vector) -> list[Expr]:
        """C·y, exactly."""
        return [combine((weight, y[state]) for state, weight in form) for form in self.forms]


def indices(mask: int) -> list[int]:
    """The variables in a bit mask."""
    found = []
    while mask:
        found.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return found


def lure_form(system: System, field: Vector, combined: bool = True) -> Lure:
    """Split a field or a reset. Terms of a row that have the same arguments make one channel, which rows may share.

    The arguments are the linear combinations of the states that a term reads or, if not `combined`, those states.

    Raises:
        InputError: if it has too many nonlinear terms, or one has too many arguments.
    """
    n, states, forms = system.n, (1 << system.n) - 1, _Forms(system, combined)
    matrix, offsets = np.zeros((len(field), n)), []
    columns: dict[tuple[tuple[Form, ...], Expr], np.ndarray] = {}
    for row, part in enumerate(field):
        check_time()
        (constant, summands), nonlinear, stateless = linear_form(part), [], []
        for term, weight in summands.items():
            if term.op is Op.VARIABLE and term.data < n:
                matrix[row, term.data] = weight.numerator / weight.denominator
            elif term.free & states:
                nonlinear.append((weight, term))
            else:
                stateless.append((weight, term))
        if nonlinear and any(term.op is Op.AFFINE for _, term in nonlinear):
            matrix[row], nonlinear = 0.0, [(Fraction(1), part)]  # so that each entry is rounded only once
            constant, stateless = Fraction(0), []
        groups: dict[tuple[Form, ...], list[tuple[Fraction, Expr]]] = {}
        more, summands = linear_form(forms.rewritten(combine(nonlinear)))
        for term, weight in summands.items():
            groups.setdefault(forms.read_by(term), []).append((weight, term))
        offsets.append(combine(stateless + groups.pop((), []), constant + more))
        for arguments, terms in sorted(groups.items(), key=lambda item: item[0]):
            scale = max(abs(weight) for weight, _ in terms)
            function = forms.renumbered(combine(terms) / scale, arguments)
            if (arguments, -function) in columns:
                function, scale = -function, -scale
            columns.setdefault((arguments, function), np.zeros(len(field)))[row] = scale
            if len(arguments) > MAX_ARGUMENTS or len(columns) > MAX_CHANNELS:
                raise InputError(
                    f"the limits are {MAX_CHANNELS:,} nonlinear terms in a mode, with {MAX_ARGUMENTS} arguments each"
                )
    ports: list[Form] = []
    channels = []
    for arguments, function in columns:
        channels.append(Channel(function, range(len(ports), len(ports) + len(arguments))))
        ports += arguments
    inputs = np.array(list(columns.values())).reshape(-1, len(field)).T
    A, B, C = map(Enclosure.rounded, (matrix, inputs, form_rows(ports, n)))
    return Lure(A, B, C, channels, ports, tuple(offsets))


def form_rows(forms: list[Form], n: int) -> np.ndarray:
    rows = np.zeros((len(forms), n))
    for row, form in zip(rows, forms, strict=True):
        for state, weight in form:
            row[state] = weight
    return rows


class _Forms:
    """Gives each linear combination of the states a variable of its own, numbered after the system's."""

    def __init__(self, system: System, combined: bool) -> None:
        self.n, self.first, self.combined = system.n, system.n + len(system.ranges), combined
        self.numbers: dict[Form, int] = {}
        self.forms: list[Form] = []

    def _named(self, terms: Iterable[tuple[int, Fraction]]) -> Expr:
        if not (ordered := sorted(term for term in terms if term[1])):
            return ZERO
        form = tuple((state, weight / ordered[0][1]) for state, weight in ordered)
        if form not in self.numbers:
            self.numbers[form] = self.first + len(self.forms)
            self.forms.append(form)
        return variable(self.numbers[form]) * ordered[0][1]

    def _is_state(self, node: Expr) -> bool:
        return node.op is Op.VARIABLE and node.data < self.n

    def _rule(self, node: Expr, args: list[Expr]) -> Expr:
        if node.op is Op.VARIABLE and node.data >= self.first:
            raise InputError("the dynamics read something other than states and parameters")
        if not node.free & ((1 << self.n) - 1):
            return node
        if node.op is Op.VARIABLE:
            return self._named([(node.data, Fraction(1))])
        if self.combined and (node.op is Op.SUM or node.op is Op.AFFINE):
            constant, weights = coefficients(node)
            terms = list(zip(weights, node.args, args, strict=True))
            linear = self._named((old.data, weight) for weight, old, _ in terms if self._is_state(old))
            return linear + combine(((weight, new) for weight, old, new in terms if not self._is_state(old)), constant)
        if node.op in _PARITY:  # sin(b − a) and sin(a − b) are one channel
            slopes = [weight for term, weight in linear_form(args[0])[1].items() if term.free >> self.first]
            if len(slopes) == 1 and slopes[0] < 0:
                return apply(node.op, -args[0]) * _PARITY[node.op]
        return rebuild(node.op, args, node.data)

    def rewritten(self, expr: Expr) -> Expr:
        return fold([expr], self._rule)[0]

    def read_by(self, expr: Expr) -> tuple[Form, ...]:
        return tuple(sorted(self.forms[i] for i in indices(expr.free >> self.first)))

    def renumbered(self, expr: Expr, arguments: tuple[Form, ...]) -> Expr:
        order = [*map(self.numbers.__getitem__, arguments), *range(self.n, self.first)]
        return substitute([expr], {old: variable(new) for new, old in enumerate(order)})[0]
