"""A plant whose inputs have no controller: its inputs at rest, its linearisation, and its closed loops."""

from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from lyapswitch.core.expressions.graph import ONE, Vector, number, substitute, variable
from lyapswitch.core.model.layers import Layer
from lyapswitch.core.model.system import System
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.synthesis.learners.feedback import Feedback, Law

PROBE = 1e-6  # the step of finite differences, as a share of a variable's size
NEWTON_STEPS = 30
DIGITS = 6  # of a linear feedback's gains
DENOMINATOR = 10**6  # the largest tried for an input at rest


def _written(value: Fraction) -> str:
    """As a decimal, if a short one is exact."""
    decimal = repr(float(value)).removesuffix(".0")
    return decimal if Fraction(decimal) == value else str(value)


class Plant:
    """`system` is the open loop in coordinates about `point`, with each input as one more parameter.

    The inputs are then the `columns` of a point, so conditions, samplers and tapes take it as they take any system.
    `limits` has the inputs' low and high ends, which are infinite for a free one.
    """

    def __init__(self, problem: Problem, point: Vector) -> None:
        self.problem, self.open = problem, problem.system.about(point)
        inputs, first = self.open.inputs, self.open.n + len(self.open.ranges)
        self.names, self.columns = list(inputs), slice(first, first + len(inputs))
        self.limits = np.array(
            [list(map(approximate, ends)) if ends else [-np.inf, np.inf] for ends in inputs.values()]
        ).T
        values = {self.open.width + k: variable(first + k) for k in range(len(inputs))}
        modes = {
            name: replace(mode, field=tuple(substitute(mode.field, values)), requirements=())
            for name, mode in self.open.modes.items()
        }
        self.system: System = replace(
            self.open,
            modes=modes,
            ranges={**self.open.ranges, **{name: ends or (-ONE, ONE) for name, ends in inputs.items()}},
            names={**self.open.names, **dict(zip(inputs, values.values(), strict=True))},
            inputs={},
        )
        self.fields = {name: Tape(mode.field) for name, mode in modes.items()}
        self._sizes = np.diff(self.system.box[:, self.columns], axis=0)[0] / 2

    def field(self, mode: str, y: np.ndarray, u: np.ndarray) -> np.ndarray:
        """At rows of states and inputs, with each parameter in the middle of its range."""
        points = self.system.points(y)
        points[:, self.columns] = u
        return self.fields[mode](points)

    def jacobians(self, mode: str, u: np.ndarray, y: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """A and B at those inputs and states, by central differences."""
        n, steps = self.system.n, PROBE * np.append(self.system.domain.scale, self._sizes + np.abs(u))
        ahead, behind = (
            self.field(mode, y + step[:, :n], u + step[:, n:]) for step in (np.diag(steps), -np.diag(steps))
        )
        matrix = np.nan_to_num((ahead - behind).T / (2 * steps), posinf=0, neginf=0)
        return matrix[:, :n], matrix[:, n:]

    @cached_property
    def rest(self) -> dict[str, np.ndarray]:
        """For each mode, the inputs in their ranges that come nearest to holding the state at the origin."""
        return {mode: self._at_rest(mode) for mode in self.system.modes}

    @cached_property
    def linearisations(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each mode's A and B at the origin and its inputs at rest."""
        return {mode: self.jacobians(mode, rest) for mode, rest in self.rest.items()}

    def holds(self, mode: str) -> bool:
        """Whether the inputs at rest do hold the state at the origin, to within rounding."""
        (a, b), scale = self.linearisations[mode], self.system.domain.scale
        drift = self.field(mode, np.zeros((1, self.system.n)), self.rest[mode])[0]
        return bool((np.abs(drift) <= 1e-6 * (np.abs(a) @ scale + np.abs(b) @ self._sizes)).all())

    def _at_rest(self, mode: str) -> np.ndarray:
        """By Newton's steps of least norm, from zero if that is well inside the range and else from its middle."""
        origin, scale = np.zeros((1, self.system.n)), self.system.domain.scale
        middle = self.system.box[:, self.columns].mean(axis=0)
        u = np.where(np.abs(middle) < 0.9 * self._sizes, 0.0, middle)
        for _ in range(NEWTON_STEPS):
            drift = np.nan_to_num(self.field(mode, origin, u)[0]) / scale
            slopes = self.jacobians(mode, u)[1] / scale[:, None] * self._sizes
            u, before = (u - np.linalg.lstsq(slopes, drift, rcond=1e-9)[0] * self._sizes).clip(*self.limits), u
            if (u == before).all():
                break
        return u

    def _exact(self, mode: str, rest: np.ndarray) -> list[str]:
        """The inputs at rest as text: simple fractions, if with those the mode rests exactly."""
        for simple in (
            [
                Fraction(f"{value:.12g}") if abs(value) > 1e-12 * size else Fraction(0)
                for value, size in zip(rest, self._sizes, strict=True)
            ],
            [Fraction(value).limit_denominator(DENOMINATOR) for value in rest],
        ):
            values = {self.columns.start + k: number(value) for k, value in enumerate(simple)}
            if self.system.rests(tuple(substitute(self.system.modes[mode].field, values))):
                return list(map(_written, simple))
        return list(map(repr, rest.tolist()))

    @cached_property
    def _deviations(self) -> list[str]:
        """x − x* as text, in the user's own words for x*."""
        given = self.problem.source.get("equilibrium") or {}
        stated = given if isinstance(given, dict) else dict(zip(self.open.states, given, strict=True))
        texts = []
        for state, part, centre in zip(self.open.states, self.open.origin, self.open.centre.tolist(), strict=True):
            if part.rational is None:
                texts.append(f"({state} - ({stated.get(state, repr(centre))}))")
            else:
                sign = "+" if part.rational < 0 else "-"
                texts.append(f"({state} {sign} {_written(abs(part.rational))})" if part.rational else state)
        return texts

    def _controller(self, mode: str, law: Law) -> dict[str, Any]:
        entry: dict[str, Any] = {}
        for k, (name, rest) in enumerate(zip(self.names, self._exact(mode, law.rest), strict=True)):
            terms = [] if float(Fraction(rest)) == 0 else [rest]
            terms += [f"{gain:.{DIGITS}g}*{y}" for gain, y in zip(law.gain[k], self._deviations, strict=True) if gain]
            terms += [f"output{k + 1}"] if len(law.biases) else []
            entry[name] = " + ".join(terms).replace("+ -", "- ") or "0"
        if len(law.biases):
            layers = [Layer(law.weights, law.biases, "tanh").document(), Layer(law.output).document()]
            entry |= {"network": layers, "reads": self._deviations, "centred": True}
        return entry

    def closed(self, feedback: Feedback) -> Problem:
        """The problem with that feedback as its controller."""
        laws = {mode: self._controller(mode, feedback.laws[number]) for mode, number in feedback.serves.items()}
        if len(feedback.laws) == 1:
            return self.problem.replace(controller=laws[next(iter(laws))])
        modes = self.problem.source["modes"]
        return self.problem.replace(modes={name: keys | {"controller": laws[name]} for name, keys in modes.items()})
