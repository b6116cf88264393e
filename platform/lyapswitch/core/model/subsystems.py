"""A system as a network: each subsystem has a few states, and reads the others only through signals."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from lyapswitch.core.documents import Node, suggestion
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr, Op, Vector, coefficients, combine, fold, rebuild, total, variable
from lyapswitch.core.expressions.parser import normal

MAX_OWN_STATES = 6
MAX_SIGNALS = 16
Split = tuple[tuple[int, ...], ...]  # the states of each subsystem
Signal = tuple[tuple[int, Fraction], ...]  # a linear combination of other subsystems' states, as (state, coefficient)


def read_split(node: Node, states: Sequence[str]) -> Split:
    """The value of `subsystems`. Raises InputError unless it lists every state once."""
    unused = {name: i for i, name in enumerate(states)}
    split = []
    for group in node.items():
        if not 1 <= len(group.items()) <= MAX_OWN_STATES:
            group.fail(f"a subsystem must have at least one state, and the limit is {MAX_OWN_STATES}")
        own = []
        for item in group.items():
            if (name := normal(item.text())) not in states:
                item.fail(f"unknown state '{name}'; {suggestion(name, states)}")
            if name not in unused:
                item.fail(f"'{name}' is given twice; keep one")
            own.append(unused.pop(name))
        split.append(tuple(own))
    if unused:
        node.fail(f"the state '{next(iter(unused))}' is missing; every state belongs to one subsystem")
    return tuple(split)


class Subsystem(NamedTuple):
    """`fields` are in its own variables: its states, then the parameters with a range, then its `signals`."""

    states: tuple[int, ...]
    fields: dict[str, Vector]
    signals: list[Signal]


def subsystem(states: tuple[int, ...], fields: dict[str, Vector], n: int, parameters: int) -> Subsystem:
    """Those states' part of each field over n states. Of modes that move them alike, only the first is kept.

    Raises:
        InputError: if they read too many signals.
    """
    part = _subsystem(states, fields, n, parameters, separately=False)
    if len({state for signal in part.signals for state, _ in signal}) <= len(part.signals):
        part = _subsystem(states, fields, n, parameters, separately=True)  # signals that share a state lose accuracy
    if len(part.signals) > MAX_SIGNALS:
        raise InputError(f"a subsystem reads more signals from the others than the limit of {MAX_SIGNALS}")
    return part


def _subsystem(
    states: tuple[int, ...], fields: dict[str, Vector], n: int, parameters: int, separately: bool
) -> Subsystem:
    """Each sum of other subsystems' states is a signal or, if `separately`, each such state."""
    numbers = {old: new for new, old in enumerate([*states, *range(n, n + parameters)])}
    signals: dict[Signal, Expr] = {}

    def foreign(node: Expr) -> bool:
        return node.op is Op.VARIABLE and node.data not in numbers

    def read(terms: list[tuple[int, Fraction]]) -> Expr:
        if separately and len(terms) > 1:
            return total(read([term]) for term in terms)
        (_, first), *_ = terms = sorted(terms)
        if terms[-1][0] >= n:
            raise InputError("the dynamics read something other than states and parameters")
        signal = tuple((state, weight / first) for state, weight in terms)
        return signals.setdefault(signal, variable(len(numbers) + len(signals))) * first

    def rule(node: Expr, args: list[Expr]) -> Expr:
        """A foreign state is left as it is, for the node above to read."""
        if not node.free or foreign(node):
            return node
        if node.op is Op.VARIABLE:
            return variable(numbers[node.data])
        if node.op is Op.SUM or node.op is Op.AFFINE:
            constant, weights = coefficients(node)
            terms = list(zip(weights, node.args, args, strict=True))
            own = combine(((weight, new) for weight, old, new in terms if not foreign(old)), constant)
            others = [(old.data, weight) for weight, old, _ in terms if weight and foreign(old)]
            return own + read(others) if others else own
        return rebuild(node.op, list(map(resolved, node.args, args, strict=True)), node.data)

    def resolved(old: Expr, new: Expr) -> Expr:
        return read([(old.data, Fraction(1))]) if foreign(old) else new

    distinct = {tuple(field[i] for i in states): name for name, field in reversed(fields.items())}
    own = {name: tuple(map(resolved, rows, fold(rows, rule), strict=True)) for rows, name in distinct.items()}
    return Subsystem(states, own, list(signals))
