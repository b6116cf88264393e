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
from lyapswitch.core.model.subsystems import Split, Subsystem, read_split, subsystem
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment, locations
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.family import Family, stored_dwell, stored_number
from lyapswitch.core.proof.parts import Local, local, small_system
from lyapswitch.core.questions.large.structured import StructuredProof, length
from lyapswitch.core.questions.stability import Stability

NEAR = number(Fraction(1, 4))  # of the reaches: the ball in which a decrease is proved in polar form


@functools.lru_cache(maxsize=2)
def subsystems_of(system: System, split: Split) -> list[Subsystem]:
    """Raises InputError if a switch has a reset, or a subsystem reads too many signals."""
    if any(switch.reset for switch in system.switches):
        raise InputError("it does not allow for resets")
    fields = {name: mode.field for name, mode in system.modes.items()}
    return [subsystem(states, fields, system.n, len(system.ranges)) for states in split]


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

    method = "subsystems"
    split: Split
    forms: tuple[Polynomial, ...]
    reaches: np.ndarray

    def obligations(self) -> list[Obligation]:
        domain, corner = self.system.domain, tuple(map(number, self.reaches.tolist()))
        if domain.radius is None:
            gaps = [*domain.walls(corner), *domain.walls(tuple(-part for part in corner))]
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

        size, ranges = k + system.discrete, (*system.ranges.values(), *[(-ONE, ONE)] * len(signals))
        small = small_system((-ONE,) * size, (ONE,) * size, ranges)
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
        serves = dict.fromkeys(locations(self.system, self.wait), 0)
        return Family(FunctionAssignment(self.system, self.wait, serves), [Maximum(self.split, self.forms)])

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
        forms = tuple(_form(storage.decode(item, len(states))) for item, states in zip(stored, split, strict=True))
        reaches = storage.stored_array(data.get("reaches"), "reaches", system.n)
        if reaches.min() <= 0:
            raise InputError("'reaches' must be positive")
        subsystems_of(system, split)
        return cls(question, stored_dwell(system, data), stored_number(data, "level"), split, forms, reaches)


def _form(function: Function) -> Polynomial:
    if isinstance(function, Polynomial) and not function.powers[:, -2:].any():
        degree, *others = set(function.degrees.tolist())
        if not others and degree > 0 and degree % 2 == 0:
            return function
    raise InputError("a subsystem's function must be a polynomial whose terms all have one even degree")
