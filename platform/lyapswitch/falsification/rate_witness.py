"""A witness that the growth rate is at least some number."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from lyapswitch.core import documents
from lyapswitch.core.errors import InputError
from lyapswitch.core.proof.family import stored_number
from lyapswitch.core.questions.growth_rate import GrowthRate
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.safety import Safety
from lyapswitch.core.rounding import downward
from lyapswitch.falsification.confirm.kinds import is_defined
from lyapswitch.falsification.confirm.safety import instability_refutes
from lyapswitch.falsification.confirm.witness_data import Claim, Leg
from lyapswitch.falsification.confirm.worst_cycle import Linearised, Phase, is_conic, slowed
from lyapswitch.falsification.search.worst_cycle import CycleSearch, orbit
from lyapswitch.falsification.witness import Witness, read_claim
from lyapswitch.simulation.trajectory import End, Piece, Trajectory

MAX_PHASES, MOST_LISTED = 10_000, 12
MOST_EXPONENT = 200  # of the growth in a trajectory, which ends there and so stays finite
VARYING = "parameter cycle"


class RateWitness(Witness):
    """Some motion grows at `rate` or faster, however near the equilibrium it starts."""

    def __init__(self, problem: Problem, rate: float) -> None:
        self.problem, self.rate, self.kind, self.parameters = problem, rate, GrowthRate.name, {}
        self._question = GrowthRate.of(problem.question)

    @property
    def _bound(self) -> str:
        return f"{'a factor' if self.problem.system.discrete else 'an exponent'} of at least {downward(self.rate, 10)}"


class CycleWitness(RateWitness):
    """The motion repeats `phases`, whatever the state."""

    def __init__(self, problem: Problem, phases: Sequence[Phase], rate: float) -> None:
        super().__init__(problem, rate)
        self.phases = tuple(phases)

    def replay(self) -> bool:
        return is_defined(self._question.system) and self.rate <= Linearised(self._question).growth(self.phases)

    @cached_property
    def description(self) -> str:
        discrete, first = self.problem.system.discrete, self.phases[0]
        if len(self.phases) == 1 and first.switch is None:
            what = f"Staying in {self._named(first)}"
        else:
            stays = [f"{self._named(phase)} for {phase.duration:.6g}" for phase in self.phases[:MOST_LISTED]]
            length = f" of {sum(phase.duration for phase in self.phases):g} steps" if discrete else ""
            what = f"Repeating the cycle{length} ({', '.join(stays)}{', ...' if self.phases[MOST_LISTED:] else ''})"
        return f"{what} gives {self._bound}."

    def _named(self, phase: Phase) -> str:
        system = self.problem.system
        values = zip(system.parameters, system.box.T[system.n :], phase.shares, strict=False)
        held = " and ".join(f"{name} = {low + (high - low) * share:.6g}" for name, (low, high), share in values)
        return f"'{phase.mode}' with {held}" if held else f"'{phase.mode}'"

    @cached_property
    def trajectory(self) -> Trajectory:
        """Three turns of the linearised cycle, from its fastest direction. No proof rests on it."""
        system, pieces = self._question.system, orbit(Linearised(self._question), self.phases * 3)
        size = 2 * max(np.abs(rows[:, 1:] / system.domain.scale).max() for _, rows in pieces)
        scale = np.append(1.0, np.full(system.n, 1 / size))
        return Trajectory.join(system, [Piece(rows * scale, mode) for mode, rows in pieces], End.DURATION)

    def to_json(self) -> str:
        return self._document(rate=self.rate, phases=[phase._asdict() for phase in self.phases])


class VaryingWitness(CycleWitness):
    """Against stability: a cycle that grows, in which the parameters may change from phase to phase."""

    def __init__(self, problem: Problem, phases: Sequence[Phase], rate: float) -> None:
        super().__init__(problem, phases, rate)
        self.kind = VARYING
        self.claim = Claim(VARYING, tuple(Leg(phase.mode, phase.duration, phase.switch) for phase in phases))

    def replay(self) -> bool:
        grows = self.rate > self.problem.system.discrete
        return grows and instability_refutes(self.problem.question) and super().replay()

    @cached_property
    def description(self) -> str:
        return f"The equilibrium is unstable if the parameters vary. {super().description}"


def varying_witness(problem: Problem) -> VaryingWitness | None:
    """A confirmed one, or None, which proves nothing."""
    if problem.source.keys() & Safety.keys:  # its file would ask another question
        return None
    try:
        linearised = Linearised(GrowthRate.of(problem.question))
    except InputError:
        return None
    exponent, phases = CycleSearch(linearised).search(1)
    found = VaryingWitness(problem, phases, linearised.growth(phases)) if exponent > 0 else None
    return found if found and found.replay() else None


class SteeredWitness(RateWitness):
    """The state decides the switches. With the growth at `rate` divided out, `claim` shows the system unstable."""

    def __init__(self, problem: Problem, claim: Claim, rate: float) -> None:
        super().__init__(problem, rate)
        self.claim = claim

    @cached_property
    def _slowed(self) -> Witness:
        return Witness(slowed(self._question, self.rate), self.claim)

    def replay(self) -> bool:
        return is_conic(self._question) and self._slowed.replay()

    @cached_property
    def description(self) -> str:
        modes = ", ".join(f"'{mode}'" for mode in dict.fromkeys(leg.mode for leg in self.claim.legs))
        return f"A motion in {modes} gives {self._bound}: the system is unstable with that growth divided out."

    @cached_property
    def trajectory(self) -> Trajectory:
        """A run of the system itself. No proof rests on it."""
        run, system = self._slowed.trajectory, self._question.system
        exponents = run.times * (np.log(self.rate) if system.discrete else self.rate)
        kept = exponents < MOST_EXPONENT
        states = system.centre + (run.states[kept] - system.centre) * np.exp(exponents[kept, None])
        return replace(run, times=run.times[kept], states=states, modes=run.modes[kept], sliding=run.sliding[kept])

    def to_json(self) -> str:
        legs = [leg._asdict() for leg in self.claim.legs]
        return self._document(rate=self.rate, slowed=self.claim._asdict() | {"legs": legs})


def decode(content: dict[str, Any], path: object) -> RateWitness:
    """The witness from the values of its file. Raises InputError if they are malformed; it proves nothing."""
    problem = Problem(documents.wrap(content.get("problem"), f"{path}: problem"), content.get("name") or "")
    rate, stored = stored_number(content, "rate"), content.get("phases")
    if problem.system.discrete and rate <= 0:
        raise InputError(f"{path}: 'rate' must be positive in discrete time")
    if "slowed" in content and content.get("kind") != VARYING:
        keys = documents.wrap(content["slowed"], f"{path}: slowed").mapping(required=Claim._fields)
        return SteeredWitness(problem, read_claim(problem, keys, content["slowed"]), rate)
    if not isinstance(stored, list) or not 1 <= len(stored) <= MAX_PHASES:
        raise InputError(f"{path}: 'phases' must list at least one phase, and the limit is {MAX_PHASES:,}")
    kind = VaryingWitness if content.get("kind") == VARYING else CycleWitness
    return kind(problem, [_phase(problem, item) for item in stored], rate)


def _phase(problem: Problem, data: Any) -> Phase:
    match data:
        case {"switch": None | int() as switch, "mode": str(mode), "shares": list(shares)}:
            known = mode in problem.modes and switch in (None, *range(len(problem.switches)))
            if known and len(shares) == len(problem.system.parameters):
                numbers = tuple(stored_number({"shares": share}, "shares") for share in shares)
                return Phase(switch, mode, stored_number(data, "duration"), numbers)
    raise InputError("a phase needs a 'switch' or null, a 'mode', a 'duration', and 'shares' with one for each range")


Witness.readers.update(dict.fromkeys((GrowthRate.name, VARYING), decode))
