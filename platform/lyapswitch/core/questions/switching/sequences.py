"""The law that looks ahead: of a set of sequences of modes, it starts the one that ends lowest.

Each sequence has a quadratic, its cost. One hold of its first mode takes the state to where the rest of the sequence
costs less. After the last comes the terminal cost, than which some sequence costs less again.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.calculus import derivative
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Vector, affine, number, substitute, total
from lyapswitch.core.functions.storage import stored_array
from lyapswitch.core.model.sets import ClosedSet, edge, leaves
from lyapswitch.core.proof.family import stored_number
from lyapswitch.core.questions.switching.levels import Demand, Kind, LevelLaw, square
from lyapswitch.core.questions.switching.question import SwitchingDesign

MAX_COSTS = 2000
MAX_FLOW_TERMS = 40


class ModeSequence(NamedTuple):
    """A hold of `mode`, and then the sequence numbered `rest`, counting from 1; 0 is the end.

    `factors` give its cost, |factor · (y, 1)|²: one for each step of a hold in discrete time, and else one. `weight` is
    its part in the average cost, which the least cost does not exceed.
    """

    mode: str
    rest: int
    factors: np.ndarray
    weight: float = 0.0


@dataclass(frozen=True, eq=False)
class SequenceLaw(LevelLaw):
    """`terminal` is the factor of the terminal cost.

    In continuous time, when a share w of a hold is left, the function in force is (1 + `slack` · w) times the cost of
    the rest at y + Σ wʲ flows[mode][j − 1] · (y, 1), which is about where the hold will end.
    """

    kind = "sequences"
    terminal: np.ndarray
    sequences: tuple[ModeSequence, ...]
    flows: dict[str, np.ndarray]
    slack: float

    def __post_init__(self) -> None:
        if self.hold is ZERO or not self.sequences or self.slack < 0:
            raise InputError("this law needs a 'hold', at least one sequence, and a 'slack' that is not negative")
        if any(not 0 <= own.rest <= k or own.weight < 0 for k, own in enumerate(self.sequences)):
            raise InputError("the rest of a sequence must come before it, and its weight cannot be negative")
        if not any(own.weight for own in self.sequences):
            raise InputError("some sequence must have a weight")

    def __str__(self) -> str:
        return f"the mode of the least of {len(self.sequences)} quadratics" if self.sequences[1:] else "one mode"

    def _cost(self, k: int, point: Vector) -> Expr:
        return square(self.sequences[k - 1].factors[0] if k else self.terminal, point)

    @cached_property
    def values(self) -> list[Expr]:
        return [square(own.factors[0], self.question.system.y) for own in self.sequences]

    @property
    def scores(self) -> list[tuple[Expr, str]]:
        return [(value, own.mode) for value, own in zip(self.values, self.sequences, strict=True)]

    @cached_property
    def _during(self) -> list[list[Expr]]:
        """For each sequence, the functions in force during its first hold."""
        system = self.question.system
        if system.discrete:
            later = ([square(factor, system.y) for factor in own.factors[1:]] for own in self.sequences)
            return [[first, *others] for first, others in zip(self.values, later, strict=True)]
        ends, left = {}, system.clock
        for mode, flow in self.flows.items():
            ends[mode] = tuple(
                y + total(left**j * affine(row[:-1], system.y, float(row[-1])) for j, row in enumerate(rows, 1))
                for y, rows in zip(system.y, flow.swapaxes(0, 1), strict=True)
            )
        return [[(1 + number(self.slack) * left) * self._cost(own.rest, ends[own.mode])] for own in self.sequences]

    @property
    def in_force(self) -> list[Expr]:
        return [value for own in self._during for value in own]

    @property
    def rests(self) -> bool:
        system, arrays = self.question.system, [self.terminal, *(own.factors for own in self.sequences)]
        linear = not any(part[..., -1].any() for part in (*arrays, *self.flows.values()))
        return linear and all(system.rests(system.modes[own.mode].field) for own in self.sequences)

    def descent(self) -> list[Demand]:
        terminal = self._cost(0, self.question.system.y)
        return [*self._cover(terminal), *(demand for k in range(len(self.sequences)) for demand in self._hold(k))]

    def _cover(self, terminal: Expr) -> list[Demand]:
        """Some sequence costs less than the terminal cost or, where that is under `inner`, than `inner`."""
        weights = [number(own.weight) for own in self.sequences]
        average = total(w * value for w, value in zip(weights, self.values, strict=True)) / total(weights)
        return [Demand(Kind.LOWERS, "cover", "", terminal, average, choices=tuple(self.values))]

    def _hold(self, k: int) -> list[Demand]:
        system, own, during = self.question.system, self.sequences[k], self._during[k]
        mode, field = own.mode, system.modes[own.mode].field
        if system.discrete:
            landings = [*(square(factor, field) for factor in own.factors[1:]), self._cost(own.rest, field)]
            steps = [Demand(Kind.LOWERS, "decrease", mode, *pair) for pair in zip(during, landings, strict=True)]
            outward = ClosedSet().cases(leaves(system, field))
            return steps + [Demand(Kind.MISSES, "stay", mode, v, where=case) for v in during for case in outward]
        (value,), clock = during, system.clock.data
        (start,) = substitute([value], {clock: ONE})
        (rate,) = derivative([value], dict(enumerate(field)) | {clock: -(ONE / self.hold)})
        demands = [
            Demand(Kind.LOWERS, "start", mode, self.values[k], start),
            Demand(Kind.FALLS, "decrease", mode, value, rate),
        ]
        return demands + [Demand(Kind.MISSES, "edge", mode, value, where=side) for side in edge(system)]

    def encode(self) -> dict[str, Any]:
        sequences = [own._replace(factors=own.factors.tolist())._asdict() for own in self.sequences]
        flows = {mode: flow.tolist() for mode, flow in self.flows.items()}
        parts = {"terminal": self.terminal.tolist(), "sequences": sequences, "flows": flows, "slack": self.slack}
        return super().encode() | parts

    @classmethod
    def decode(cls, question: SwitchingDesign, hold: Expr, data: dict[str, Any]) -> Self:
        system, stored, flows = question.system, data.get("sequences"), data.get("flows")
        n, steps = system.n, int(hold.rational or 1) if system.discrete else 1
        if not isinstance(stored, list) or len(stored) * steps > MAX_COSTS or not isinstance(flows, dict):
            raise InputError(f"'sequences' must be a list, with {MAX_COSTS:,} costs at most, and 'flows' an object")
        sequences = []
        for own in stored:
            if not isinstance(own, dict) or type(own.get("rest")) is not int:
                raise InputError("a sequence needs its 'mode', 'rest', 'factors' and 'weight'")
            factors = stored_array(own.get("factors"), "factors", steps, None, n + 1)
            weight = stored_number(own, "weight")
            sequences.append(ModeSequence(system.mode(own.get("mode", "")).name, own["rest"], factors, weight))
        used = () if system.discrete else dict.fromkeys(own.mode for own in sequences)
        flows = {mode: stored_array(flows.get(mode), "flows", None, n, n + 1)[:MAX_FLOW_TERMS] for mode in used}
        terminal, slack = stored_array(data.get("terminal"), "terminal", n, n + 1), stored_number(data, "slack")
        return cls(question, hold, *cls.stored_levels(question, data), terminal, tuple(sequences), flows, slack)
