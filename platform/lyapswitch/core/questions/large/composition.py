"""Stability of a network, by one function for each subsystem. The theorem is in docs/large-systems.md."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

import numpy as np

from lyapswitch.core.documents import wrap
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, greatest, number, substitute, variable
from lyapswitch.core.functions import storage
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.polynomial import Polynomial
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.subsystems import Signal, Split, Subsystem, read_split, subsystem
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.family import Family, stored_dwell, stored_number
from lyapswitch.core.proof.parts import Local, local, small_system
from lyapswitch.core.questions.large.structured import StructuredProof, length, orthant
from lyapswitch.core.questions.stability import Stability

NEAR = number(Fraction(1, 4))  # of the reaches: the ball in which a decrease is proved in polar form


@functools.lru_cache(maxsize=2)
def subsystems_of(system: System, split: Split) -> list[Subsystem]:
    """Raises InputError if a switch has a reset, or a subsystem reads too many signals."""
    if any(switch.reset for switch in system.switches):
        raise InputError("it does not allow for resets")
    fields = {name: mode.field for name, mode in system.modes.items()}
    return [subsystem(states, fields, system.n, len(system.ranges)) for states in split]


def sign_kept(signal: Signal, signs: np.ndarray) -> int:
    """The sign that all the signal's terms keep in the `orthant` with those signs; 0 if there is none."""
    first, *others = {int(signs[state]) * (1 if weight > 0 else -1) for state, weight in signal}
    return 0 if others else first


def _unit_range(sign: int) -> tuple[Expr, Expr]:
    """The part of [−1, 1] that has that sign; all of it for 0."""
    return ZERO if sign > 0 else -ONE, ZERO if sign < 0 else ONE


@dataclass(eq=False)
class Maximum(Function):
    """max H_i^(2/d_i), where H_i is a form of degree d_i in the states of one subsystem."""

    split: Split
    forms: Sequence[Polynomial]

    def _build(self, inputs: Vector) -> Expr:
        values = [
            form.value((*(inputs[i] for i in states), ONE)) ** Fraction(2, int(form.degrees[0]))
            for states, form in zip(self.split, self.forms, strict=True)
        ]
        return greatest(values)

    def __str__(self) -> str:
        degree = max(int(form.degrees[0]) for form in self.forms)
        kind = "quadratics" if degree == 2 else f"forms of degree up to {degree}"
        return f"maximum of {len(self.forms)} {kind}, one for each subsystem"


@dataclass(frozen=True, eq=False)
class CompositeProof(StructuredProof):
    """V is the `Maximum` of `forms` in every mode. Each state keeps to |y_j| ≤ reach_j · √V."""

    method, on_a_side = "subsystems", True
    split: Split
    forms: tuple[Polynomial, ...]
    reaches: np.ndarray

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.reaches.min() > 0:
            raise InputError("'reaches' must be positive")
        if not all(map(_is_even_form, self.forms)):
            raise InputError("a subsystem's function must be a polynomial whose terms all have one even degree")
        subsystems_of(self.system, self.split)

    @functools.cached_property
    def signs(self) -> np.ndarray:
        return orthant(self.system.domain)

    def obligations(self) -> list[Obligation]:
        domain, corner = self.system.domain, tuple(map(number, self.reaches.tolist()))
        if domain.radius is None:
            gaps = [corner[i] - domain.high[i] for i in np.flatnonzero(self.signs >= 0)]
            gaps += [corner[i] + domain.low[i] for i in np.flatnonzero(self.signs <= 0)]
        else:
            gaps = [length(corner) + length(domain.middle) - domain.radius]
        gaps.append(-ONE if self.level <= 1 else ONE)
        edges = local(small_system((-ONE,), (ONE,), ()), [Obligation("edge", "", gap, ClosedSet()) for gap in gaps])
        parts = [item for k in range(len(self.split)) for item in self.obligations_of(k)]
        return [edges, *parts, *super().obligations()]

    def obligations_of(self, index: int) -> Iterator[Local]:
        """One subsystem's: its `reach`, and then a `decrease` for each of its fields.

        The variables are its states over their reaches; in discrete time √V; the parameters; and for each signal, its
        share of the most that √V allows.
        """
        system, form = self.system, self.forms[index]
        states, fields, signals = subsystems_of(system, self.split)[index]
        k, degree, scales = len(states), int(form.degrees[0]), [Fraction(self.reaches[i]) for i in states]
        v = tuple(map(variable, range(k)))
        y = tuple(part * scale for part, scale in zip(v, scales, strict=True))
        H = form.value((*y, ONE))
        reach = [Obligation("reach", "", part**degree - H, ClosedSet(inner=ZERO)) for part in v]
        yield local(small_system((-ONE,) * k, (ONE,) * k, ()), reach)

        sides = [_unit_range(self.signs[i]) for i in states] + ([(ZERO, ONE)] if system.discrete else [])
        shares = [_unit_range(sign_kept(signal, self.signs)) for signal in signals]
        (low, high), size = zip(*sides, strict=True), len(sides)
        small = small_system(low, high, (*system.ranges.values(), *shares))
        root = variable(k) if system.discrete else H ** Fraction(1, degree)
        parameters = [variable(size + j) for j in range(len(system.ranges))]
        most = [sum(abs(weight) * Fraction(self.reaches[i]) for i, weight in signal) for signal in signals]
        heard = [variable(size + len(parameters) + j) * root * bound for j, bound in enumerate(most)]
        for mode, field in fields.items():
            motion = substitute(field, dict(enumerate([*y, *parameters, *heard])))
            if system.discrete:
                change, within = form.value((*motion, ONE)) - root**degree, Atom(H - root**degree)
            else:
                rates = {j: rate / scale for j, (rate, scale) in enumerate(zip(motion, scales, strict=True))}
                change, within = derivative([H], rates)[0], Atom(H - 1)
            shells = ClosedSet((within,), inner=ZERO, outer=NEAR), ClosedSet((within,), inner=NEAR)
            yield local(small, [Obligation("decrease", mode, change, shell) for shell in shells])

    @functools.cached_property
    def family(self) -> Family:
        return Family(FunctionAssignment.shared(self.system, self.wait), [Maximum(self.split, self.forms)])

    def encode(self) -> dict[str, Any]:
        return super().encode() | {
            "subsystems": [[self.system.states[i] for i in states] for states in self.split],
            "functions": list(map(storage.encode, self.forms)),
            "reaches": self.reaches.tolist(),
        }

    @classmethod
    def decode(cls, question: Stability, data: dict[str, Any]) -> Self:
        system, stored = question.system, data.get("functions")
        split = read_split(wrap(data.get("subsystems"), "subsystems"), system.states)
        if not isinstance(stored, list) or len(stored) != len(split):
            raise InputError("'functions' must have one entry for each subsystem")
        forms: Any = tuple(storage.decode(item, len(states)) for item, states in zip(stored, split, strict=True))
        reaches = storage.stored_array(data.get("reaches"), "reaches", system.n)
        return cls(question, stored_dwell(system, data), stored_number(data, "level"), split, forms, reaches)


def _is_even_form(function: Function) -> bool:
    if not isinstance(function, Polynomial) or function.powers[:, -2:].any():
        return False
    degree, *others = set(function.degrees.tolist())
    return not others and degree > 0 and degree % 2 == 0
